"""Moments and sums of squares, with checked certificates."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so that the statistical
# packages, which need only `lasserre.common`, do not pay for sympy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
