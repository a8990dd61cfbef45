"""A criterion as a function of the information matrix M of the orthonormal regressors g.

M is always given by `rows`, with M = rows' rows, so that its condition number is not squared.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as la
from scipy.linalg import lapack

from lasserre.common import Array, Kiefer, graded_svd, log_power_mean

SINGULAR = 1e-13  # A singular value of the rows below this share of the largest is rounding.
ESTIMABLE = 1e-7  # A vector this near the range of M, relative to its length, lies in it.
NULL = 1e-9  # Below this share of the largest singular value, a direction is outside the range.
LOPSIDED = 1e-5  # Newton's method needs no continuation for weights down to this,
BIASES = tuple(8.0**-k for k in range(1, 11))  # nor for q down to -8.
RIDGES = tuple(10.0**-k for k in range(2, 12))  # The last moves a value by about its own size.


@dataclass(frozen=True, eq=False)
class InformationFunction:
    """The q-mean of some eigenvalues. Times exp(log_scale), it is the user's value.

    They are those of M for q = 0, those of B' M B for q > 0, and the reciprocals of those of
    B' M^-1 B for q < 0, where B is `root`. `ridge` is added to the diagonal of M.
    """

    q: float
    root: Array
    log_scale: float
    ridge: float = 0.0
    bias: float = 0.0  # For a stage: about how far it is from the criterion that it stands in for.

    @classmethod
    def of(cls, q: float, root: Array, log_scale: float = 0.0) -> InformationFunction:
        """With `root` turned into orthogonal columns, which keeps every eigenvalue accurate."""
        if not np.isfinite(root).all() or not root.any():
            raise ValueError(
                "the criterion overflows floating point in these units. Pass units='coded'."
            )
        vectors, sizes = graded_svd(root)
        sizes = np.maximum(sizes, sizes[0] * 1e-140)
        scaling = 2 * math.copysign(1, q) * math.log(sizes[0])
        return cls(q, vectors[:, : len(sizes)] * (sizes / sizes[0]), log_scale + scaling)

    @property
    def may_be_singular(self) -> bool:
        return self.q > 0 or self.root.shape[1] < len(self.root)

    def stages(self, free_weights: bool = True) -> list[InformationFunction]:
        """Smooth objectives that approach this one, each a good start for the next.

        In lopsided units the best weights can be too small for Newton's method. With
        `free_weights`, the stages then give the slighted directions a little more than their due.
        """
        if self.q > 0:
            return [replace(self, ridge=RIDGES[-2])]
        if self.may_be_singular:
            return [replace(self, ridge=ridge, bias=ridge) for ridge in RIDGES]
        sizes = la.norm(self.root, axis=0)
        power = 2 / (1 - 1 / self.q) if self.q else 0.0  # A weight goes like this power of a size.
        lightest = float(sizes.min() / sizes.max()) ** power if free_weights else 1.0
        lightest = lightest if lightest < LOPSIDED else 1.0
        stages: list[InformationFunction] = []
        for bias in BIASES:
            if self.q >= -1 / bias and lightest >= bias:
                return [*stages, replace(self, bias=bias if stages else 0.0)]
            raised = np.maximum(bias ** (1 / power) / sizes, 1) if lightest < bias else 1.0
            stages.append(
                replace(self, q=max(self.q, -1 / bias), root=self.root * raised, bias=bias)
            )
        return stages

    def at(self, rows: Array) -> Kiefer | None:
        """The value and the derivatives of a smooth objective, or None where M is singular."""
        size = len(self.root)
        if self.ridge:
            rows = np.vstack([rows, math.sqrt(self.ridge) * np.eye(size)])
        if len(rows) < size:
            return None
        factor = lapack.dgeqrf(rows)[0][:size]
        pivots = np.abs(factor.diagonal())
        if not pivots.min() > SINGULAR * pivots.max():
            return None
        return Kiefer(self.q, np.triu(factor), self.root if self.q else None)

    def ranked(self, matrices: Array) -> Array:
        """The places of many regular M, best first, for q other than 0. Quick, but rough."""
        inner = matrices if self.q > 0 else np.linalg.inv(matrices)
        values = np.linalg.eigvalsh(self.root.T @ inner @ self.root).clip(1e-300)
        means = np.log(((values / values[:, -1:]) ** abs(self.q)).mean(axis=1)) / abs(self.q)
        return np.argsort(-np.sign(self.q) * (np.log(values[:, -1]) + means), kind="stable")

    def scaled(self, value: float) -> float:
        """A value in the user's units."""
        with np.errstate(over="ignore", divide="ignore"):
            return float(np.exp(self.log_scale + np.log(value)))

    def value(self, rows: Array) -> float:
        """The criterion itself, also where it is not smooth or M is singular."""
        if self.q > 0:
            # Only the range of M counts: a power would magnify the rounding of the rest.
            _, sizes, directions = la.svd(rows, full_matrices=False)
            rank = int((sizes > SINGULAR * sizes[0]).sum())
            graded = (sizes[:rank, None] * directions[:rank]) @ self.root
            kept = graded_svd(graded.T)[1] if rank else sizes[:0]
            if not kept.any():
                return 0.0
            missing = math.log(np.count_nonzero(kept) / len(self.root)) / self.q
            return math.exp(log_power_mean(2 * np.log(kept[kept > 0]), self.q) + missing)
        if self.may_be_singular:
            _, sizes, directions = la.svd(rows, full_matrices=False)
            sizes, directions = sizes[sizes > NULL * sizes[0]], directions[sizes > NULL * sizes[0]]
            inside = directions @ self.root
            if la.norm(self.root - directions.T @ inside) > ESTIMABLE:
                return 0.0
            return 1 / float(((inside.T / sizes) ** 2).sum())
        tangent = self.at(rows)
        return math.exp(tangent.log_value) if tangent else 0.0

    def level(self, tangent: Kiefer, target: InformationFunction) -> float:
        """No design has a value of `target` above this times the largest sensitivity.

        The sensitivity is f' N f, and by Holder's inequality phi_q(M) <= trace(M N) / (p phi_r(N))
        for 1 / q + 1 / r = 1. That is the value itself, if `target` is this objective.
        """
        if not self.bias:
            return math.exp(tangent.log_value)
        columns = tangent.whitener * np.sqrt(tangent.shares)
        sizes = graded_svd(columns.T @ target.root)[1]
        count, r = len(sizes), 1 / (1 - 1 / target.q)
        return 1 / (count * float(np.mean(sizes ** (2 * r))) ** (1 / r))
