"""Hidden Markov models and graphs, beside their peers."""
