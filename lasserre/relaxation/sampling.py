"""Moments held as signed weights on a unisolvent set of points.

A localizing matrix is then P' diag(g * w) P: every constraint matrix has rank one.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy.linalg as la

from ..common import Array
from ..domains.shape import Shape
from ..polynomials import bases

LEAST_PIVOT = 1e-7  # Points that interpolate worse than this have missed part of the variety.


class Nodes:
    """Points, and the basis functions `free` at them: a square invertible matrix."""

    def __init__(self, points: Array, degree: int, chebyshev: bool, free: Array) -> None:
        self.points, self._chebyshev = points, chebyshev
        self._powers = bases.exponents(points.shape[1], degree)
        self.values = np.ascontiguousarray(self.basis(free))
        self._orthonormal: dict[bytes, tuple[Array, Array]] = {}

    def basis(self, indices: Array) -> Array:
        return bases.vandermonde(self.points, self._powers[indices], self._chebyshev)

    def orthonormal(self, indices: Array) -> tuple[Array, Array]:
        """P with orthonormal columns, and C, such that P = basis(indices) @ C."""
        key = indices.tobytes()
        if key not in self._orthonormal:
            columns, triangle = la.qr(self.basis(indices), mode="economic", check_finite=False)
            self._orthonormal[key] = np.ascontiguousarray(columns), la.lapack.dtrtri(triangle)[0]
        return self._orthonormal[key]

    @cached_property
    def _factors(self) -> Any:
        return la.lu_factor(self.values.T, check_finite=False)

    def weights(self, moments: Array) -> Array:
        """The weights on the points that have these moments."""
        return la.lu_solve(self._factors, moments, check_finite=False)


@dataclass(frozen=True, eq=False)
class Sampling:
    """For each block: its weight g at the nodes, and `Nodes.orthonormal` of its basis."""

    nodes: Nodes
    blocks: list[tuple[Array, Array, Array]]


@lru_cache(maxsize=6)
def nodes_in_box(dim: int, degree: int, chebyshev: bool, free: bytes) -> Nodes | None:
    indices = np.frombuffer(free, dtype=int)
    if len(indices) == bases.basis_size(dim, degree):
        return Nodes(bases.box_nodes(dim, degree), degree, chebyshev, indices)
    return _chosen(_candidates(dim, len(indices)), degree, chebyshev, indices)


def nodes_on_variety(variety: Shape, degree: int, chebyshev: bool, free: Array) -> Nodes | None:
    """Nodes that satisfy the equalities, so that weights on them need no constraint."""
    points, arrived = variety.project(_candidates(variety.dim, 2 * len(free)), steps=20)
    points = points[arrived & (np.abs(points).max(axis=1) <= 1 + 0.5 / degree**2)]
    return _chosen(points, degree, chebyshev, free) if len(points) >= len(free) else None


def _candidates(dim: int, size: int) -> Array:
    return bases.box_candidates(dim, bases.CANDIDATES_PER_NODE * size + 50)


def _chosen(candidates: Array, degree: int, chebyshev: bool, free: Array) -> Nodes | None:
    powers = bases.exponents(candidates.shape[1], degree)[free]
    rows, pivot = bases.unisolvent_rows(bases.vandermonde(candidates, powers, chebyshev))
    return Nodes(candidates[rows], degree, chebyshev, free) if pivot > LEAST_PIVOT else None
