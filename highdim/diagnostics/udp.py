"""The universal distortion property, `|h_S|_1 <= kappa |h|_1 + Delta sqrt(s) |Xh| / sqrt(n)`."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import qr, svdvals

from lasserre.common import Array, as_number, one_thread

from ..inputs import SLACK, as_design, column_norms, nonzero
from .bounds import safe_side
from .constant import (
    CALL_WORK,
    EXACT,
    STARTS,
    Constant,
    SearchAllowance,
    as_order,
    design_for_pairs,
    meet,
    subsets,
    top_sum,
)
from .kernel import CLIMBS, RANK, Kernel, top_signs
from .nullspace import kernel_distortion


@one_thread()
def universal_distortion(X: Any, s: int, kappa: float, *, effort: float = 1.0) -> Constant:
    """The least Delta for which X has UDP(s, kappa, Delta), with `0 < kappa < 1 / 2`.

    That is `|h_S|_1 <= kappa |h|_1 + Delta sqrt(s / n) |Xh|` for all h and all sets S of s
    entries. Delta is infinite when kappa is below the `null_space_property` constant. The witness
    is such an h, and `effort` is as in `restricted_isometry`.

    Examples
    --------
    >>> round(universal_distortion(2 * np.eye(4), 1, 0.25).value, 6)
    0.75
    """
    X = design_for_pairs(X)
    budget = SearchAllowance(effort)
    n, p = X.shape
    s = as_order(s, "s", p)
    kappa = as_number(kappa, "kappa", above=0, below=0.5)
    unit = float(column_norms(X).max()) or 1.0
    problem = _Distortion(X / unit, s, kappa)
    best = problem.local_search(budget)
    lower = problem.ratio(best)
    upper = math.inf
    proof = "a kernel vector" if lower == math.inf else "none was found"
    if lower < upper and budget.spend(subsets(p, s) * 2.0 ** min(s - 1, 99) * problem.work):
        upper, best = problem.enumerate(best)
        lower = problem.ratio(best)
        proof = "enumeration of signed supports"
    elif lower < upper:
        upper = min(map(problem.proved_by, problem.multipliers(budget)))
        proof = "a linear relaxation" if upper < math.inf else proof
    scale = math.sqrt(n / s) / unit
    name = f"UDP constant Delta of order {s}"
    return Constant(name, lower * scale, max(lower, upper) * scale, best, proof)


class _Distortion:
    """The largest `(|h_S|_1 - kappa |h|_1) / |Xh|`.

    For the signs e on S, it is the least `|u|` with `|e - X'u|_inf <= kappa`.
    """

    def __init__(self, X: Array, s: int, kappa: float) -> None:
        self.p = X.shape[1]
        self.s = s
        self.kappa = kappa
        self.X = X if len(X) <= self.p else qr(X, mode="r")[0][: self.p]
        self.kernel = Kernel(self.X)
        self.work = 3 * CALL_WORK + 3 * self.p * len(self.X) ** 2

    def ratio(self, h: Array) -> float:
        excess = float(top_sum(np.abs(h), self.s) - self.kappa * np.abs(h).sum())
        if excess <= EXACT * np.abs(h).sum():
            return 0.0
        image = float(np.linalg.norm(self.X @ h))
        in_kernel = image <= 100 * RANK * np.linalg.norm(np.abs(self.X) @ np.abs(h))
        return math.inf if in_kernel else excess / image

    def solve(self, e: Array, kappa: float) -> tuple[Array | None, Array]:
        """The least-distance problem, by Lawson and Hanson's reduction: u if feasible, and h."""
        from scipy.optimize import nnls

        system = np.block([[self.X, -self.X], [e - kappa, -e - kappa]])
        weights = nnls(system, np.eye(len(system))[-1], maxiter=100 * system.shape[1])[0]
        h = weights[: self.p] - weights[self.p :]
        # The tight constraints give u more accurately than the residual does.
        tight = np.flatnonzero(h)
        u = np.linalg.lstsq(self.X[:, tight].T, e[tight] - kappa * np.sign(h[tight]))[0]
        return (u if np.abs(e - u @ self.X).max() <= kappa + 10 * SLACK else None), h

    def local_search(self, budget: SearchAllowance) -> Array:
        """The best of the coordinates, their projections on the kernel, and climbs from those."""
        leverages = np.vecdot(self.kernel.rows.T, self.kernel.rows.T)
        units = np.equal.outer(np.argsort(leverages)[:STARTS], np.arange(self.p)).astype(float)
        starts = sorted([*units, *self.kernel.project(units)], key=self.ratio, reverse=True)
        best = starts[0]
        share = budget.left / 2
        for h in [*self.kernel.project(units), *units]:
            for _ in range(CLIMBS):
                if (
                    self.ratio(best) == math.inf
                    or budget.left < share
                    or not budget.spend(self.work)
                ):
                    return best
                previous = h
                h = self.solve(top_signs(h, self.s), self.kappa)[1]
                best = max(best, h, key=self.ratio)
                if meet(self.ratio(previous), self.ratio(h)):
                    break
        return best

    def enumerate(self, best: Array) -> tuple[float, Array]:
        upper = 0.0
        lower = self.ratio(best)
        for support in itertools.combinations(range(self.p), self.s):
            for signs in itertools.product((1.0, -1.0), repeat=self.s - 1):
                u, h = self.solve(np.bincount(support, (1.0, *signs), self.p), self.kappa)
                upper = max(upper, math.inf if u is None else float(np.linalg.norm(u)))
                if (found := self.ratio(h)) > lower:
                    lower = found
                    best = h
                if lower == math.inf:
                    return lower, best
        return upper, best

    def multipliers(self, budget: SearchAllowance) -> Iterator[Array]:
        """Matrices whose row i is a guess at u for the coordinate i."""
        for guess in (
            self.X.T / nonzero(column_norms(self.X) ** 2)[:, None],
            self.kernel.rows.T @ np.linalg.pinv(self.X @ self.kernel.rows.T),
        ):
            table = np.abs(self.X.T @ guess.T)
            diagonal = table.diagonal().copy()
            np.fill_diagonal(table, 0.0)
            margin = (diagonal - top_sum(table, self.s - 1)).min()
            yield guess * ((1 - self.kappa) / margin if margin > 0 else 0.0)
        if budget.spend(self.p * self.work):
            rows = (self.solve(e, self.kappa / self.s)[0] for e in np.eye(self.p))
            found = list(itertools.takewhile(lambda u: u is not None, rows))
            if len(found) == self.p:
                yield np.array(found)

    def proved_by(self, multipliers: Array) -> float:
        """Signed sums of s rows give a u for every signed support, if all of them are feasible."""
        errors = np.abs(np.eye(self.p) - self.X.T @ multipliers.T)
        if top_sum(errors, self.s).max() > self.kappa + 10 * SLACK * self.s:
            return math.inf
        return math.sqrt(top_sum(top_sum(np.abs(multipliers @ multipliers.T), self.s), self.s))


@one_thread()
def udp_from_distortion(
    X: Any, kappa: float, *, distortion: float | Constant | None = None
) -> tuple[int, float]:
    """The pair `(s, Delta)` for which the distortion d of the kernel proves UDP(s, kappa, Delta).

    They are `(kappa / d)^2 p`, rounded down, and `2 d` over the least nonzero singular value of
    `X / sqrt(n)`. By default d is the upper end of `kernel_distortion`. Order 0 proves nothing.

    Examples
    --------
    >>> s, Delta = udp_from_distortion(np.diff(np.eye(20), axis=0), 0.4)
    >>> s, round(Delta, 2)
    (3, 55.56)
    """
    X = as_design(X)
    kappa = as_number(kappa, "kappa", above=0, below=0.5)
    d = safe_side(kernel_distortion(X) if distortion is None else distortion, "distortion")
    d = as_number(d, "distortion", at_least=1 - EXACT)
    rank = Kernel(X).rank
    least = float(svdvals(X)[rank - 1]) / math.sqrt(len(X)) if rank else 0.0
    return math.floor((kappa / d) ** 2 * X.shape[1]), 2 * d / least if least else math.inf
