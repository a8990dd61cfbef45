"""How far the kernel of a design stays from sparse vectors."""

import heapq
import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lasserre.common import Array, one_thread

from .constant import EXACT, Constant, SearchAllowance, as_order, design_for_pairs, meet, top_sum
from .kernel import Kernel, caps, top_signs

TRIVIAL = "the kernel is {0}"
RELAXATION = "Juditsky and Nemirovski's linear relaxation"
VERTICES = "enumeration of vertices"


@dataclass(frozen=True, repr=False, eq=False)
class NullSpaceProperty(Constant):
    """The largest share of the l1 norm of a kernel vector that s entries carry."""

    @property
    def holds(self) -> bool | None:
        """Whether basis pursuit recovers every s-sparse vector; None if that is undecided.

        It does exactly when the share is below one half.
        """
        half = (1 - EXACT) / 2
        return True if self.upper < half else False if self.lower >= half else None

    @property
    def dilatation(self) -> Constant:
        """The largest C with `C |h_S|_1 <= |h outside S|_1` on the kernel."""
        low, high = ((1 - a) / a if a else math.inf for a in (self.upper, self.lower))
        return Constant("dilatation", low, high, self.witness, self.proof)

    def _summary(self) -> dict[str, Any]:
        return super()._summary() | {"holds": "undecided" if self.holds is None else self.holds}


@one_thread()
def null_space_property(X: Any, s: int, *, effort: float = 1.0) -> NullSpaceProperty:
    """The null space constant of order s, which decides recovery by basis pursuit.

    The witness is a kernel vector. If it refutes the property, its s largest entries form a vector
    that basis pursuit does not recover uniquely. `effort` is as in `restricted_isometry`.

    Examples
    --------
    >>> result = null_space_property([[1, 0, 1], [0, 1, 1]], 1)
    >>> round(result.value, 6), result.holds, round(result.dilatation.value, 6)
    (0.333333, True, 2.0)
    """
    kernel = Kernel(design_for_pairs(X))
    budget = SearchAllowance(effort)
    s = as_order(s, "s", kernel.p)
    name = f"null space constant of order {s}"
    if kernel.rank == kernel.p:
        return NullSpaceProperty(name, 0.0, 0.0, None, TRIVIAL)

    def share(points: Array) -> Array:
        return np.minimum(top_sum(np.abs(points), s), 1.0)

    # At order 1 the relaxation is exact, and takes one program per column.
    rival = kernel.p * kernel.program_work if s == 1 else math.inf
    if kernel.vertex_work() <= rival and budget.spend(kernel.vertex_work()):
        best = kernel.best_vertex(share)
        return NullSpaceProperty(name, float(share(best)), float(share(best)), best, VERTICES)
    mirrors, points = kernel.mirrors(budget)
    limits = caps(mirrors)
    upper = min(float(top_sum(np.abs(mirrors.T), s).max()), 1.0)
    proof = RELAXATION
    best = points[share(points).argmax()]
    if not meet(float(share(best)), upper):
        best = kernel.climb(points, share, partial(top_signs, s=s), budget)
    if not meet(float(share(best)), upper) and budget.left > kernel.p * kernel.program_work / 2:
        searched, best = _branch_and_bound(kernel, limits, s, best, budget)
        upper, proof = min((upper, proof), (searched, "branch and bound on linear programs"))
    lower = float(share(best))
    return NullSpaceProperty(name, lower, max(lower, upper), best, proof)


def _branch_and_bound(
    kernel: Kernel, limits: Array, s: int, best: Array, budget: SearchAllowance
) -> tuple[float, Array]:
    """Best-first search over signed supports, with columns in decreasing order of their limit.

    A node stands for the supports that extend `chosen` by columns from `position` on. They carry
    at most the maximum for `chosen` plus the limits of the next columns.
    """
    order = np.argsort(-limits)
    totals = np.append(0.0, np.cumsum(limits[order]))
    lower = float(top_sum(np.abs(best), s))
    settled = 0.0
    nodes: list[tuple[float, float, tuple[tuple[int, float], ...], int]] = []

    def push(value: float, chosen: tuple[tuple[int, float], ...], position: int) -> None:
        end = position + s - len(chosen)
        if end <= kernel.p:
            heapq.heappush(nodes, (totals[position] - totals[end] - value, value, chosen, position))

    push(0.0, (), 0)
    while nodes and not meet(lower, min(-nodes[0][0], 1)) and budget.spend(2 * kernel.program_work):
        _, value, chosen, position = heapq.heappop(nodes)
        push(value, chosen, position + 1)
        if not chosen and s > 1:
            push(limits[order[position]], ((order[position], 1.0),), position + 1)
            continue
        for sign in (1.0, -1.0):
            child = (*chosen, (order[position], sign))
            columns, signs = zip(*child)
            point, mirror = kernel.peak(np.bincount(columns, signs, kernel.p))
            found = float(top_sum(np.abs(point), s))
            if found > lower:
                lower = found
                best = point
            if len(child) < s:
                push(float(caps(mirror)), child, position + 1)
            else:
                settled = max(settled, float(caps(mirror)))
    return max(lower, settled, float(-nodes[0][0]) if nodes else 0.0), best


@one_thread()
def kernel_distortion(X: Any, *, effort: float = 1.0) -> Constant:
    """The largest `sqrt(p) |h|_2 / |h|_1` on the kernel; 1 if the kernel is {0}.

    The witness is a kernel vector, and `effort` is as in `restricted_isometry`.

    Examples
    --------
    >>> round(kernel_distortion([[1, 1, 1, 1]]).value, 6)
    1.414214
    """
    kernel = Kernel(design_for_pairs(X))
    budget = SearchAllowance(effort)
    name = "distortion of the kernel"
    if kernel.rank == kernel.p:
        return Constant(name, 1.0, 1.0, None, TRIVIAL)

    def distortion(points: Array) -> Array:
        return np.sqrt(kernel.p * np.vecdot(points, points))

    if budget.spend(kernel.vertex_work()):
        best = kernel.best_vertex(distortion)
        return Constant(name, float(distortion(best)), float(distortion(best)), best, VERTICES)
    mirrors, points = kernel.mirrors(budget)
    best = kernel.climb(points, distortion, lambda point: point, budget)
    # The most concentrated vector within the limits on its entries fills the largest ones first.
    filled = np.diff(np.minimum(np.cumsum(np.sort(caps(mirrors))[::-1]), 1.0), prepend=0.0)
    upper = math.sqrt(kernel.p * min(filled @ filled, caps(mirrors + mirrors.T).max() / 2))
    lower = float(distortion(best))
    return Constant(name, lower, max(lower, upper), best, RELAXATION)
