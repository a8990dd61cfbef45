"""Optimal designs of experiments on constrained regions, with a proven efficiency."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so that approximate designs do
# not pay for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
