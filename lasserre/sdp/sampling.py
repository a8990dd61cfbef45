"""Moments held as signed weights on a unisolvent set of points.

A localizing matrix is then P' diag(g * w) P: every constraint matrix has rank one. See J. Löfberg
and P. Parrilo, "From coefficients to samples: a new approach to SOS optimization".
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg as la

from ..algebra.basis import Basis
from ..common import Array


class Nodes:
    """Points, and the words whose moments are the variables at them: an invertible matrix."""

    def __init__(self, points: Array, basis: Basis) -> None:
        self.points = points
        self.values = np.ascontiguousarray(basis.values(points))
        self._orthonormal: dict[Basis, tuple[Array, Array]] = {}

    def orthonormal(self, basis: Basis) -> tuple[Array, Array]:
        """P with orthonormal columns, and C, such that P is the basis's values times C."""
        if basis not in self._orthonormal:
            columns, triangle = la.qr(
                basis.values(self.points), mode="economic", check_finite=False
            )
            self._orthonormal[basis] = np.ascontiguousarray(columns), la.lapack.dtrtri(triangle)[0]
        return self._orthonormal[basis]

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        return la.lu_factor(self.values.T, check_finite=False)

    def weights(self, moments: Array) -> Array:
        """The weights on the points that have these moments."""
        return la.lu_solve(self._factors, moments, check_finite=False)


@dataclass(frozen=True, eq=False)
class Sampling:
    """For each block: its generator at the nodes, and `Nodes.orthonormal` of its basis."""

    nodes: Nodes
    blocks: list[tuple[Array, Array, Array]]
