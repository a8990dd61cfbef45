"""Order 1 for a quadratic in many two-valued variables, without ever forming its moments.

With z = (1, u) and u in {-1, 1}^n, the relaxation minimises <C, X> over correlation matrices X.
Following Burer and Monteiro, X = V V' for a thin V with unit rows. For any y,
z' C z = z' (C - diag y) z + sum y, so sum y + (n + 1) times the least eigenvalue of C - diag y is
a bound. The y that make V stationary give the best one.
"""

from __future__ import annotations

import math

import numpy as np
import scipy.linalg as la
from scipy import sparse

from ..algebra.families import MONOMIALS, Expansion
from ..algebra.rationals import EPSILON, ONE, ZERO, rational
from ..budget import Budget
from ..certificates.proof import PutinarCertificate, Unrounded
from ..certificates.rounding import ScaledCertificate
from ..common import Array
from ..local.search import LocalSearch
from ..structure.cuts import TRIANGLE_DIM

# The least eigenvalue is lowered by this share of the largest, so that a rounded matrix is clearly
# definite.
MARGIN = 1e-10
# The factor is optimised until its gradient is this small, in at most this many steps.
STATIONARY = 1e-6
MOST_STEPS = 3000
# This many random hyperplanes round the factor, and the best few start a local search.
HYPERPLANES = 64
STARTS = 2


def applies(local: LocalSearch, largest_clique: int) -> bool:
    """In smaller cliques, an interior-point method can afford cuts, which this cannot."""
    module = local.module
    is_plain = all(len(c.user.variables) == 1 for c in module.inequalities + module.equalities)
    is_quadratic = local.objective.scaled.degree == 2 and module.family == MONOMIALS
    return largest_clique > TRIANGLE_DIM and is_plain and is_quadratic and local.is_on_signs


class LowRankBound(Unrounded):
    """`starts` are scaled points, rounded from the factor by the hyperplanes of Goemans and
    Williamson."""

    def __init__(self, local: LocalSearch, budget: Budget) -> None:
        self._module = module = local.module
        self._objective = local.objective
        self._cost = cost = _matrix(local.objective.scaled, module.variables)
        side = cost.shape[0]
        rng = np.random.default_rng(0)
        factor = _factor(cost, rng, budget)
        multipliers = np.einsum("ij,ij->i", cost @ factor, factor)
        spectrum = la.eigvalsh(cost.toarray() - np.diag(multipliers))
        budget.charge(1e-10 * side**3)
        margin = (MARGIN + side * EPSILON) * np.abs(spectrum).max()
        self._diagonal = multipliers + spectrum[0] - margin
        # The cost's entries, and this sum, were rounded.
        rounding = 4 * EPSILON * (abs(cost).sum() + np.abs(self._diagonal).sum())
        self.target = local.objective.user
        self.floor = local.objective.in_user_units(math.fsum(self._diagonal) - rounding)

        signs = np.sign(factor @ rng.standard_normal((factor.shape[1], HYPERPLANES)))
        best = np.argsort(np.einsum("ik,ik->k", cost @ signs, signs), kind="stable")[:STARTS]
        self.starts = np.zeros((STARTS, module.dim))
        self.starts[:, module.variables] = (signs[1:] * signs[0]).T[best]

    def rounded(self) -> PutinarCertificate:
        module = self._module
        entries = sparse.coo_array(self._cost - sparse.diags_array(self._diagonal))
        gram = np.full(entries.shape, ZERO, dtype=object)
        gram[entries.row, entries.col] = list(map(rational, entries.data.tolist()))
        words = [(), *(((j, 1),) for j in module.variables)]
        basis = [Expansion({word: ONE}, MONOMIALS) for word in words]
        weights = dict(zip(module.variables, self._diagonal[1:].tolist()))
        multiples = {}
        for h in module.equalities:
            (j,) = h.user.variables
            if h.scaled.degree == 2 and j in weights:
                value = rational(weights.pop(j)) / h.scaled.terms[((j, 2),)]
                multiples[h] = Expansion({(): value}, MONOMIALS)
        scaled = ScaledCertificate(module, [([()], basis, gram)], multiples)
        return scaled.in_user_variables(self.target, self.floor, self._objective.height, True)


def _matrix(quadratic: Expansion, variables: tuple[int, ...]) -> sparse.csr_array:
    """The symmetric C for which z' C z is the quadratic."""
    places = {j: place for place, j in enumerate(variables, 1)}
    pairs = [
        [*(places[j] for j, power in word for _ in range(power)), 0, 0][:2]
        for word in quadratic.terms
    ]
    side = len(variables) + 1
    half = sparse.csr_array((quadratic.floats, tuple(np.transpose(pairs))), (side, side))
    return sparse.csr_array((half + half.T) / 2)


def _factor(cost: sparse.csr_array, rng: np.random.Generator, budget: Budget) -> Array:
    """A nearly optimal V, by gradient steps of the lengths of Barzilai and Borwein."""
    side = cost.shape[0]
    # Some optimal X has a rank of at most the root of 2 n, and in practice half of that suffices.
    rank = math.isqrt(side // 2) + 4
    scales = 1 / (np.sqrt(cost.power(2).sum(axis=1)) + EPSILON)[:, None]

    def gradient(factor: Array) -> Array:
        product = cost @ factor
        return scales * (product - np.einsum("ij,ij->i", product, factor)[:, None] * factor)

    factor = _unit_rows(rng.standard_normal((side, rank)))
    slope = gradient(factor)
    length = 0.2
    for step in range(MOST_STEPS):
        if np.abs(slope).max() < STATIONARY or budget.expired:
            break
        budget.charge(1e-4 + 5e-10 * rank * (cost.nnz + 20 * side))
        moved = _unit_rows(factor - length * slope)
        new_slope = gradient(moved)
        move = moved - factor
        change = new_slope - slope
        overlap = abs(np.vdot(move, change)) + 1e-300
        length = np.vdot(move, move) / overlap if step % 2 else overlap / np.vdot(change, change)
        factor = moved
        slope = new_slope
    return factor


def _unit_rows(matrix: Array) -> Array:
    return matrix / np.sqrt(np.einsum("ij,ij->i", matrix, matrix))[:, None]
