"""Presolve, then the loop: relax, solve, extract, verify, climb."""
