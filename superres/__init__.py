"""Super-resolution: spikes from a few of their moments, with a certified duality gap."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so that work on the torus and the
# sphere does not pay for sympy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
