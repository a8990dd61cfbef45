"""A criterion as a function of the information matrix M of the orthonormal regressors g.

M is always given by `rows`, with M = rows' rows, so that its condition number is not squared.
Under a prior there is one M for each draw, and the criterion is the geometric mean of their values.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as la
from scipy.linalg import lapack

from lasserre.common import Array, Kiefer, graded_svd, log_power_mean, prior_mean

SINGULAR = 1e-13  # A singular value of the rows below this share of the largest is rounding.
ESTIMABLE = 1e-7  # A vector this near the range of M, relative to its length, lies in it.
NULL = 1e-9  # Below this share of the largest singular value, a direction is outside the range.
# Newton's method needs no continuation while the best weights are no smaller than this.
LOPSIDED = 1e-5
# A steep q is approached through q = -1 / bias, for these biases in turn.
BIASES = tuple(8.0**-k for k in range(1, 11))
STEEP = -8  # Below this q, a few eigenvalues make up the criterion, and no trace stands in for it.
STEEP_ENOUGH = 100  # With multipliers, a q below minus this serves for E. A steeper one is slower.
LEAST_MULTIPLIER = 1e-4  # An eigenvalue that E has ignored so far must be able to come back.
# A singular optimum is approached through these ridges. Each moves a value by about its own size.
RIDGES = tuple(10.0**-k for k in range(2, 12))


@dataclass(frozen=True, eq=False)
class InformationFunction:
    """Kiefer's phi_q with the matrix B = `root`. Times exp(log_scale), it is the user's value.

    It is the q-mean of the eigenvalues of B' M B for q > 0, and of the inverse of B' M^-1 B
    otherwise. `ridge` is added to the diagonal of M. A stage of a continuation has a `bias`: about
    how far it is from the criterion that it stands in for.
    """

    q: float
    root: Array
    log_scale: float
    prior: Array | None = None
    ridge: float = 0.0
    bias: float = 0.0

    @classmethod
    def of(
        cls, q: float, root: Array, prior: Array | None, log_scale: float = 0.0
    ) -> InformationFunction:
        """With `root` turned into orthogonal columns, which keeps every eigenvalue accurate."""
        if not np.isfinite(root).all() or not root.any():
            raise ValueError(
                "the criterion overflows floating point in these units. Pass units='coded'."
            )
        vectors, sizes = graded_svd(root)
        sizes = np.maximum(sizes, sizes[..., :1] * 1e-140)
        vectors = vectors[..., : sizes.shape[-1]]
        if q == 0:
            # A determinant splits into that of the sizes, and that on an orthonormal basis.
            scaling = -2 * prior_mean(np.log(sizes).mean(axis=-1), prior)
            return cls(q, vectors, log_scale + float(scaling), prior)
        scaling = math.copysign(2, q) * prior_mean(np.log(sizes[..., 0]), prior)
        relative = sizes / sizes[..., :1]
        return cls(q, vectors * relative[..., None, :], log_scale + float(scaling), prior)

    @property
    def size(self) -> int:
        return self.root.shape[-2]

    @property
    def is_partial(self) -> bool:
        """Whether only some combinations of the coefficients count, as for c and Ds."""
        return self.root.shape[-1] < self.size

    @property
    def may_be_singular(self) -> bool:
        return self.q > 0 or self.is_partial

    def stages(self, free_weights: bool = True) -> list[InformationFunction]:
        """Smooth objectives that approach this one, each a good start for the next.

        In lopsided units the best weights can be too small for Newton's method. With
        `free_weights`, the stages then give the slighted directions a little more than their due.
        """
        if self.q > 0:
            return [replace(self, ridge=RIDGES[-2])]
        if self.is_partial:
            return [replace(self, ridge=ridge, bias=ridge) for ridge in RIDGES]
        sizes = la.norm(self.root, axis=-2, keepdims=True)
        # The best weight for a direction goes like this power of its size.
        power = 2 / (1 - 1 / self.q) if self.q else 0.0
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

    def after(
        self, last: InformationFunction, tangent: Kiefer, is_gaining: bool
    ) -> InformationFunction:
        """This stage on the way to E, shifted by the dual matrix Y that the `last` one found.

        It is the exponential method of multipliers. With B Y^(-1 / 2q) in the place of B, the
        optimum would be that of E at any q if Y were exact. So the optimum hardly moves from one
        stage to the next, and q need not fall further for as long as the method `is_gaining`.
        """
        q = last.q if is_gaining and last.q < -STEEP_ENOUGH else max(8 * last.q, self.q)
        # These columns are the eigenvectors of B' M^-1 B, times the roots of its eigenvalues.
        vectors = np.linalg.qr(last.root.mT @ tangent.whitener)[0]
        shares = np.maximum(tangent.shares / tangent.shares[..., :1], LEAST_MULTIPLIER)
        powers = shares[..., None, :] ** (-0.5 / q) - 1
        return replace(self, q=q, root=self.root + self.root @ (vectors * powers) @ vectors.mT)

    def at(self, rows: Array) -> Kiefer | None:
        """The value and the derivatives of a smooth objective, or None where M is singular."""
        if (factor := self._factor(rows)) is None:
            return None
        is_determinant = self.q == 0 and not self.is_partial
        return Kiefer(self.q, factor, None if is_determinant else self.root, self.prior)

    def _factor(self, rows: Array) -> Array | None:
        """The triangular root of M with its ridge, unless that is singular."""
        size = self.size
        if self.ridge:
            ridge = math.sqrt(self.ridge) * np.eye(size)
            rows = np.concatenate(
                [rows, np.broadcast_to(ridge, (*rows.shape[:-2], size, size))], -2
            )
        if rows.shape[-2] < size:
            return None
        factor = triangular_factor(rows)
        pivots = np.abs(factor.diagonal(0, -2, -1))
        if not (pivots.min(axis=-1) > SINGULAR * pivots.max(axis=-1)).all():
            return None
        return factor

    def first_order(self, rows: Array) -> tuple[float, Array] | None:
        """The `log_value` and the `gradient_root` of `at`, which are quicker for a steep q.

        Only the least eigenvalues count there, and those need no graded SVD to be accurate.
        """
        if self.q >= STEEP or self.prior is not None:
            tangent = self.at(rows)
            return None if tangent is None else (tangent.log_value, tangent.gradient_root)
        if (factor := self._factor(rows)) is None:
            return None
        inverse = lapack.dtrtri(factor)[0]
        graded = inverse.T @ self.root
        values, vectors = np.linalg.eigh(graded @ graded.T)
        powers = (values.clip(0) / values[-1]) ** -self.q
        log_value = math.log(powers.mean()) / self.q - math.log(values[-1])
        return log_value, inverse @ (vectors * np.sqrt(powers / powers.sum()))

    def ranked(self, matrices: Array) -> Array:
        """The places of many regular M, best first, without a prior. Quick, but rough."""
        inner = matrices if self.q > 0 else np.linalg.inv(matrices)
        values = np.linalg.eigvalsh(self.root.T @ inner @ self.root).clip(1e-300)
        logs = np.log(values[:, ::-1]) * (1 if self.q > 0 else -1)
        return np.argsort(-log_power_mean(logs, self.q), kind="stable")

    def scaled(self, value: float) -> float:
        """A value in the user's units."""
        with np.errstate(over="ignore", divide="ignore"):
            return float(np.exp(self.log_scale + np.log(value)))

    def value(self, rows: Array) -> float:
        """The criterion itself, also where it is not smooth or M is singular."""
        if not self.may_be_singular:
            tangent = self.at(rows)
            return math.exp(tangent.log_value) if tangent else 0.0
        single = _log_mean_on_range if self.q > 0 else _log_mean_if_estimable
        if self.prior is None:
            return math.exp(single(self.q, rows, self.root))
        return math.exp(self.prior @ [single(self.q, *own) for own in zip(rows, self.root)])

    def level(self, tangent: Kiefer, target: InformationFunction) -> float:
        """No design has a value of `target` above this times the largest sensitivity.

        The sensitivity is f' N f, and by Holder's inequality phi_q(M) <= trace(M N) / (p phi_r(N))
        for 1 / q + 1 / r = 1. That is the value itself, if `target` is this objective. Under a
        prior, Jensen's inequality takes the bounds of the draws to one for their mean.
        """
        if not self.bias:
            return math.exp(tangent.log_value)
        columns = tangent.whitener * np.sqrt(tangent.shares)[..., None, :]
        sizes = graded_svd(columns.mT @ target.root)[1]
        r = 1 / (1 - 1 / target.q) if target.q else 0.0
        with np.errstate(divide="ignore"):
            logs = log_power_mean(2 * np.log(sizes if r >= 0 else sizes[..., ::-1]), r)
        return math.exp(-prior_mean(logs, self.prior)) / sizes.shape[-1]


def triangular_factor(rows: Array) -> Array:
    """At most p rows with the same information."""
    if rows.ndim > 2:
        return np.asarray(np.linalg.qr(rows, mode="r"))
    return np.triu(lapack.dgeqrf(rows)[0][: rows.shape[1]])


def _log_mean_on_range(q: float, rows: Array, root: Array) -> float:
    """For q > 0. Only the range of M counts: a power would magnify the rounding of the rest."""
    _, sizes, directions = la.svd(rows, full_matrices=False)
    rank = int((sizes > SINGULAR * sizes[0]).sum())
    graded = (sizes[:rank, None] * directions[:rank]) @ root
    kept = graded_svd(graded.T)[1] if rank else sizes[:0]
    if not kept.any():
        return -math.inf
    missing = math.log(np.count_nonzero(kept) / len(root)) / q
    return float(log_power_mean(2 * np.log(kept[kept > 0]), q)) + missing


def _log_mean_if_estimable(q: float, rows: Array, root: Array) -> float:
    """For q <= 0, with a generalised inverse of M, if the columns of `root` lie in its range."""
    _, sizes, directions = la.svd(rows, full_matrices=False)
    in_range = sizes > NULL * sizes[0]
    inside = directions[in_range] @ root
    if la.norm(root - directions[in_range].T @ inside) > ESTIMABLE:
        return -math.inf
    deviations = graded_svd(inside / sizes[in_range, None])[1]
    return float(log_power_mean(-2 * np.log(deviations), q))
