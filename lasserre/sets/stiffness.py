"""How firmly a function holds a point of a set: the second-order conditions for a minimum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..algebra.system import Jet
from ..common import Array
from .scaled import ScaledSet

# A smaller multiplier, beside the gradient, does not hold its constraint.
NO_PRESSURE = 1e-11
# Normals whose singular value is smaller than this are dependent.
DEPENDENT_NORMALS = 1e-8
# With many variables, the least curvature is estimated by this many inverse iterations.
INVERSE_ITERATIONS = 3


@dataclass(frozen=True, eq=False)
class Stiffness:
    """The rise over a unit length, off each active inequality and along the active constraints.

    Attributes:
        curvatures: Half the sizes of the eigenvalues of the Lagrangian's Hessian there, in
            increasing order. With many variables, an estimate of the least one alone.
        directions: Their eigenvectors, as rows.
        pressure: The sum of the sizes of all multipliers.
    """

    multipliers: Array
    curvatures: Array
    directions: Array
    pressure: float

    @property
    def least(self) -> float:
        return float(min([np.inf, *self.multipliers, *self.curvatures]))


@np.errstate(all="ignore")
def stiffness_at(
    scaled: ScaledSet, jet: Callable[[Array], Jet], point: Array, variables: Sequence[int]
) -> Stiffness:
    """Only the `variables` may move."""
    _, gradients, hessians = jet(point[None])
    tangents = scaled.tangents(point[None])
    active, multipliers, _ = scaled.active_set(tangents, gradients)
    firm = active & (scaled.is_equality | (multipliers > NO_PRESSURE * np.abs(gradients).max()))
    own = multipliers[firm & ~scaled.is_equality]
    pressure = float(np.abs(multipliers).sum())
    moving = np.zeros(scaled.dim)
    moving[list(variables)] = 1
    if not scaled.is_dense:
        direction = np.cos(np.arange(scaled.dim) ** 2.0) * moving
        for _ in range(INVERSE_ITERATIONS):
            direction /= np.linalg.norm(direction) or 1.0
            push = np.array([direction])
            direction = tangents.response(firm, tangents.lagrangian(hessians, multipliers), push)[0]
        curvature = np.nan_to_num(0.5 / np.linalg.norm(direction), nan=0.0)
        return Stiffness(own, np.array([curvature]), direction[None], pressure)
    normals = np.nan_to_num(np.vstack([tangents.normals[0, firm[0]], np.diag(1 - moving)]))
    _, sizes, axes = np.linalg.svd(normals)
    along = axes[(sizes > DEPENDENT_NORMALS).sum() :]
    reduced = np.nan_to_num(along @ tangents.lagrangian(hessians, multipliers)[0] @ along.T)
    values, vectors = np.linalg.eigh(reduced)
    order = np.argsort(np.abs(values))
    return Stiffness(own, np.abs(values)[order] / 2, vectors.T[order] @ along, pressure)
