"""A proven bound on the maximum of a sensitivity function over the whole space."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lasserre.common import Array

from ..problem.limits import OUT_OF_TIME, DesignLimits, Effort
from ..problem.polynomial_terms import PolynomialRegressors
from ..problem.sensitivity import Sensitivity
from ..problem.smooth_terms import SmoothRegressors
from ..spaces.basis import ProductBasis
from ..spaces.slices import Slice
from ..spaces.space import DesignSpace
from .on_slice import ROUNDING, SliceProof
from .subdivision import bound_on_boxes

MAX_LISTED_WORK = 2e10  # Multiplications spent on listing a finite set: a few seconds.
MAX_GATHERED = 1000  # Terms of a basis whose products are listed.
MAX_WORDS = 2_000_000  # Of those products, once they are expanded.
MAX_SLICES = 1024  # Each combination of levels is one more semidefinite program.


class PeakBound(NamedTuple):
    """`upper` is proven. `lower` is attained at the first of `points`, the highest peaks known."""

    upper: float
    lower: float
    points: Array
    reason: str  # Why the two may be apart.


def maximum(
    space: DesignSpace, sensitivity: Sensitivity, known: Array, limits: DesignLimits
) -> PeakBound:
    """`known` are feasible points, among them the highest peaks that a search has found.

    The work stops once the bound is within the tolerance of a point's height.
    """
    regressors = sensitivity.regressors
    if isinstance(regressors, SmoothRegressors):
        upper, found, reason = bound_on_boxes(regressors.functions, sensitivity, known, limits)
        points = np.vstack([known, found])
    else:
        assert isinstance(regressors, PolynomialRegressors)
        proof = _PolynomialProof(space, regressors.basis, sensitivity, known, limits)
        upper, reason = proof.bound()
        points = np.vstack(proof.found)
    heights = sensitivity(points)
    order = np.argsort(-heights, kind="stable")
    lower = float(heights[order[0]])
    return PeakBound(max(upper, lower), lower, points[order], reason)


class _PolynomialProof:
    """The bound for a polynomial sensitivity. Feasible points that it meets go into `found`."""

    def __init__(
        self,
        space: DesignSpace,
        basis: ProductBasis,
        sensitivity: Sensitivity,
        known: Array,
        limits: DesignLimits,
    ) -> None:
        self._space = space
        self._basis = basis
        self._sensitivity = sensitivity
        self._limits = limits
        self._known = known
        self._height = float(sensitivity(known).max())
        self.found = [known]

    def bound(self) -> tuple[float, str]:
        """The bound, and why it may be loose."""
        space = self._space
        coefficients = self._sensitivity.coefficients
        products = coefficients @ coefficients.T
        # No term of the basis exceeds 1 in size, and neither does a product of two.
        margin = ROUNDING * (self._sensitivity.offset + float(np.abs(products).sum()))
        crude = self._sensitivity.offset + _termwise_bound(self._basis, products) + margin
        if crude <= self._height * (1 + self._limits.tol / 10):
            return crude, ""
        options = self._options()
        levels = {j: own for j, own in options.items() if j in space.discrete}
        is_finite = set(space.moving) <= set(options)
        if is_finite and space.count(options) * coefficients.size <= MAX_LISTED_WORK:
            upper, reason = self._listed(options, margin)
        elif not is_finite and space.count(levels) <= MAX_SLICES:
            upper, reason = self._on_slices(list(space.slices(levels)))
        else:
            upper, reason = self._on_hull()
        return min(upper, crude), reason

    def _options(self) -> dict[int, Array]:
        """The values at which the maximum may lie, for the columns where they are finitely many.

        A sum of squares of functions that are linear in a factor is largest at one of its ends.
        """
        space = self._space
        linear = self._sensitivity.regressors.is_linear
        options = space.free_levels
        for j, values in options.items():
            if linear[j] and not space.discrete[j].labels and len(values) > 2:
                options[j] = values[[0, -1]]
        return options | {j: np.array([-1.0, 1.0]) for j in space.unconstrained if linear[j]}

    def _listed(self, options: dict[int, Array], margin: float) -> tuple[float, str]:
        upper = self._height
        for number, points in enumerate(self._space.listing(options)):
            if number and self._limits.expired:
                return math.inf, OUT_OF_TIME
            heights = self._sensitivity(points)
            self.found.append(points[np.argsort(-heights)[: 10 + 3 * len(self._basis)]])
            upper = max(upper, float(heights.max()))
        return upper + margin, ""

    def _on_slices(self, slices: list[Slice]) -> tuple[float, str]:
        worst = 0.0, ""
        near = self._height * (1 + self._limits.tol / 4)
        effort = Effort(self._limits)
        for number, part in enumerate(slices):
            own = effort.share(min(2 / (len(slices) - number), 1))
            enough = max(worst[0], near)
            proof = SliceProof(self._sensitivity, self._basis, self._known, enough, own)
            proof.bound(part, len(slices))
            self.found += proof.found
            worst = max(worst, (proof.upper, proof.reason))
        return worst

    def _on_hull(self) -> tuple[float, str]:
        """A bound over the ranges that the levels span."""
        space = self._space
        too_many = "there are too many combinations of levels to take each in turn"
        if any(item.labels for item in space.discrete.values()):
            return math.inf, too_many
        near = self._height * (1 + self._limits.tol / 4)
        proof = SliceProof(self._sensitivity, self._basis, self._known, near, Effort(self._limits))
        whole = Slice(space.region, np.zeros(space.dim), np.eye(space.dim))
        proof.bound(whole, 1)
        return proof.upper, too_many if space.discrete else proof.reason


def _termwise_bound(basis: ProductBasis, products: Array) -> float:
    """A bound on the box for the sum of products[a, b] t_a t_b over the terms t of the basis.

    Equal Chebyshev products are gathered first, which makes the bound exact for the optimum on a
    box. In a factor that the basis is linear in, the maximum is at an end, where u^2 = 1.
    """
    if len(basis) > MAX_GATHERED:
        return float(np.abs(products).sum())
    pairs = np.triu_indices(len(basis))
    first, second = (basis.powers.astype(np.int16)[own] for own in pairs)
    amounts = (np.triu(products, 1) + np.triu(products))[pairs]
    labelled = list(basis.marks)
    # Two labels of one factor never occur together.
    clashes = ((first != second) & (first > 0) & (second > 0))[:, labelled].any(axis=1)
    first, second, amounts = (own[~clashes] for own in (first, second, amounts))
    words = np.abs(first - second)
    words[:, labelled] = np.maximum(first, second)[:, labelled]
    shared = np.minimum(first, second)
    for j in np.setdiff1d(np.flatnonzero(basis.powers.max(axis=0) > 1), labelled):
        # T_a T_b is the mean of T_|a - b| and T_(a + b).
        both = shared[:, j] > 0
        if len(words) + both.sum() > MAX_WORDS:
            return float(np.abs(products).sum())
        higher = words[both]
        higher[:, j] += 2 * shared[both, j]
        amounts[both] /= 2
        words = np.vstack([words, higher])
        shared = np.vstack([shared, shared[both]])
        amounts = np.append(amounts, amounts[both])
    keys = np.ascontiguousarray(words).view(f"V{2 * basis.dim}").ravel()
    return float(np.abs(np.bincount(np.unique(keys, return_inverse=True)[1], amounts)).sum())
