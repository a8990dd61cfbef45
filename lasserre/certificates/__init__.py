"""Safe bounds from a solver's numbers, their exact rounding, the checker, and the gate."""
