"""sympy in; exact polynomials in monomials; bases that know their own products and values."""
