"""Hidden Markov models whose emission densities have no parametric form."""
