"""The sliding engine: minimise a convex function of finitely many moments over atoms.

Write eta for the derivative of the objective in the direction of a unit mass at t. A measure is
optimal when eta is smallest, and stationary, on its support. `slide` alternates two moves until a
proof says that this holds: add atoms where eta is lowest, then `refine` all places and weights.

A problem supplies the pieces named in `Problem`. The others are shared:

- `Atoms`: places, masses, and signs (1, -1 or complex phases).
- `refine`: damped Newton for any `Fit`, on any `Space`, with free or fixed total mass.
- `Torus`, `Sphere`, `RegionSpace`: the spaces. `RegionSpace.minima` searches eta for peaks.
- `MomentFit`: a `Fit` from features and a loss, for problems with no faster structure.
"""

from .atoms import Atoms
from .fits import Clustered, Derivatives, Fit, MomentFit
from .loop import Outcome, Problem, Proof, slide
from .newton import refine
from .regions import RegionSpace
from .spaces import Space, Sphere, Torus

__all__ = [
    "Atoms",
    "Clustered",
    "Derivatives",
    "Fit",
    "MomentFit",
    "Outcome",
    "Problem",
    "Proof",
    "RegionSpace",
    "Space",
    "Sphere",
    "Torus",
    "refine",
    "slide",
]
