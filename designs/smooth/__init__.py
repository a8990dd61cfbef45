"""Terms that are not polynomials: their values, derivatives and rigorous ranges."""
