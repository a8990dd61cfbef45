"""Polynomials: sympy in, exact sparse terms, then arrays."""
