"""Latent structure: nonparametric hidden Markov models, and graphs from eigenspaces."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so that graphs do not pay for
# numba and scikit-learn, nor hidden Markov models for networkx.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
