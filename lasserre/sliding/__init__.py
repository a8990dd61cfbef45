"""The sliding engine: minimise a convex function of finitely many moments over atoms.

Write eta for the derivative of the objective in the direction of a unit mass at t. A measure is
optimal when eta is smallest, and stationary, on its support. `slide` alternates two moves until a
proof says that this holds: add atoms where eta is lowest, then `refine` all places and weights.

A problem supplies the pieces named in `SlidingProblem`. The others are shared:

- `Atoms`: places, masses, and signs (1, -1, complex phases or unit vectors).
- `refine`: damped Newton for any `AtomFit`, on any `Manifold`, with free or fixed total mass.
- `Torus`, `Sphere`, `ProjectivePlane`, `Cuboid`, `RegionSpace`: the manifolds.
  `RegionSpace.minima` searches eta for peaks.
- `MomentFit`: a `AtomFit` from features and a loss, for problems with no faster structure.
"""

from .atoms import Atoms
from .fits import AtomFit, Clustered, Derivatives, MomentFit
from .loop import DualityGap, SlidingProblem, SlidingResult, slide
from .newton import refine
from .regions import RegionSpace
from .spaces import Cuboid, Manifold, ProjectivePlane, Sphere, Torus

__all__ = [
    "AtomFit",
    "Atoms",
    "Clustered",
    "Cuboid",
    "Derivatives",
    "DualityGap",
    "Manifold",
    "MomentFit",
    "ProjectivePlane",
    "RegionSpace",
    "SlidingProblem",
    "SlidingResult",
    "Sphere",
    "Torus",
    "refine",
    "slide",
]
