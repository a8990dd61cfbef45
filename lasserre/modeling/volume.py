"""Proved bounds on a volume, by three steps in turn.

A closed form comes first. Next is the halving of boxes, which is quick in few variables and at a
loose tolerance. Last is the hierarchy with Stokes constraints.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq
from scipy.sparse.csgraph import connected_components

from ..algebra.basis import basis_size
from ..algebra.parsing import IRRATIONAL_DIGITS, is_complex, read_number
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, TWO, ZERO, round_down
from ..budget import Budget, TooLarge
from ..common import Summary, as_count, as_number, one_thread
from ..hierarchy.compact import CompactDomain, EmptyDomain
from ..problem.options import Options
from ..problem.problem import least_order
from ..sets.basic import BasicSet
from ..sets.box import Box
from ..sets.domain import Domain
from ..sets.hull import hull
from ..sets.integrals import NoClosedForm, signed_parts
from ..sets.outer import outer_set
from ..sets.polytope import Unbounded
from ..sets.subdivision import in_unit_box, volume_by_boxes
from .certificate import ExactCertificate
from .display import plot_points
from .domains import as_domain
from .stokes import stokes_bound

# Without a `time_limit`, the order stops rising once it would have more moments than the first
# number, or has taken the second in seconds.
MOST_MOMENTS = 200
CLIMB_SECONDS = 30.0
MOST_ORDER = 12


@dataclass(frozen=True, repr=False, eq=False)
class Volume(Summary):
    """Two proved bounds on a volume.

    Attributes:
        order: The last order of the hierarchy that was solved, or 0 if none was needed.
        certificates: The exact proofs of the inequalities behind the hierarchy's best bounds, in
            coordinates in which the box of each separate part of the domain is [-1, 1]^d.
    """

    lower_bound: float
    upper_bound: float
    order: int
    certificates: tuple[ExactCertificate, ...]
    message: str
    domain: Domain

    @property
    def value(self) -> float:
        """The middle of the bounds."""
        return (self.lower_bound + self.upper_bound) / 2

    def to_frame(self) -> Any:
        """The bounds as a pandas DataFrame of one row."""
        import pandas as pd

        return pd.DataFrame([{"lower bound": self.lower_bound, "upper bound": self.upper_bound}])

    def plot(self, ax: Any = None) -> Any:
        """Draw the domain, in one or two variables. Returns the matplotlib axes."""
        return plot_points(self.domain, np.zeros((0, self.domain.dim)), ax)

    def _summary(self) -> dict[str, Any]:
        return {
            "bounds": f"[{self.lower_bound:.10g}, {self.upper_bound:.10g}]",
            "order": self.order,
            "message": self.message,
        }


@one_thread()
def volume(
    domain: Domain, *, tol: float = 0.01, order: int | None = None, time_limit: float | None = None
) -> Volume:
    """Bounds on the volume of a bounded domain. One of lower dimension has volume zero.

    Args:
        domain: It may hold all that `Domain` takes, but sines and nested odd roots.
        tol: Stop once the bounds differ by this share of the lower one.
        order: Solve this order of the hierarchy alone, whether or not there is a closed form.
        time_limit: Seconds after which the best bounds so far come back.

    >>> x, y = sp.symbols("x y")
    >>> found = volume([x**4 + x * y + y**4 <= 1])
    >>> found.upper_bound <= 1.01 * found.lower_bound
    True
    """
    share = read_number(sp.Float(as_number(tol, "tol", above=0)))
    order = None if order is None else as_count(order, "order")
    budget = Budget.of(time_limit)
    domain = as_domain(domain)
    solid = [_without_squares(piece) for piece in _real_pieces(domain) if not piece.h]
    solid = [piece for piece in solid if not piece.is_plainly_empty]
    if any(piece.rounded for piece in solid):
        # The truth lies between a slightly smaller and a slightly larger rational set.
        found = _bounds(list(map(outer_set, solid)), share / 2, order, budget)
        inner = _bounds(list(map(_inner_set, solid)), share / 2, order, budget)
        found.lower = inner.lower
        found.proofs[-1] = inner.proofs.get(-1, ())
    else:
        found = _bounds(solid, share, order, budget)
    return Volume(
        round_down(found.lower),
        -round_down(-found.upper) + 0.0,
        found.order,
        tuple(one for own in found.proofs.values() for one in own),
        "The bounds are within `tol` of each other."
        if found.is_within(share)
        else "The bounds are valid, but not within `tol`. A longer `time_limit` may tighten them.",
        domain,
    )


def _real_pieces(domain: Domain) -> Sequence[BasicSet]:
    """A complex variable counts as its two parts."""
    parts = domain.dim + sum(map(is_complex, domain.variables))
    is_split = domain.is_complex and not domain.projection.parser.angles
    if is_split and len(domain.projection.coordinates) == parts:
        return domain.projection.pieces
    return domain.pieces


def _without_squares(piece: BasicSet) -> BasicSet:
    """A square factor of a constraint changes no volume, but hides its sign near its zeros."""
    g = []
    for p in piece.g:
        factors = p.factors()
        odd = (factor for factor, count in factors if count % 2)
        is_squarefree = all(count == 1 for _, count in factors)
        g.append(p if is_squarefree else math.prod(odd, start=Polynomial.constant(1)))
    return BasicSet(piece.variables, tuple(g), (), piece.rounded)


@dataclass
class _Bracket:
    """The bounds so far. `proofs` has the certificates of the upper (1) and the lower (-1) one."""

    lower: fmpq
    upper: fmpq
    order: int = 0
    proofs: dict[int, tuple[ExactCertificate, ...]] = field(default_factory=dict)

    def is_within(self, share: fmpq) -> bool:
        return bool(self.upper - self.lower <= share * self.lower)

    def tighten(self, pieces: Sequence[BasicSet], order: int, budget: Budget) -> None:
        upper, proofs = stokes_bound(pieces, order, 1, budget)
        if upper is not None and upper < self.upper:
            self.upper = upper
            self.proofs[1] = proofs
        lower, proofs = stokes_bound(pieces, order, -1, budget)
        if lower is not None and lower > self.lower:
            self.lower = lower
            self.proofs[-1] = proofs
        self.order = order


def _bounds(solid: Sequence[BasicSet], share: fmpq, order: int | None, budget: Budget) -> _Bracket:
    if not solid:
        return _Bracket(ZERO, ZERO)
    if order is None and (closed := _closed_form(solid)):
        return closed
    boxes = [(piece, hull(piece, own).box) for piece in solid for own in _boxes(piece)]
    boxes = [(piece, own) for piece, own in boxes if all(own.scaling.scale)]
    if not boxes:
        return _Bracket(ZERO, ZERO)
    parts = [_in_one_box(group, share, order, budget) for group in _apart(boxes)]
    return _Bracket(
        sum((part.lower for part in parts), ZERO),
        sum((part.upper for part in parts), ZERO),
        max(part.order for part in parts),
        {sign: sum((part.proofs.get(sign, ()) for part in parts), ()) for sign in (1, -1)},
    )


def _boxes(piece: BasicSet) -> list[Box]:
    """One that holds the piece, or none if it is empty."""
    try:
        return [piece.box if piece.box.bounded else CompactDomain(Domain.of([piece])).boxes[0][1]]
    except EmptyDomain:
        return []


def _apart(boxes: Sequence[tuple[BasicSet, Box]]) -> list[list[tuple[BasicSet, Box]]]:
    """Groups of pieces whose boxes meet no box of another group. Each gets its own coordinates."""
    lower, upper = np.stack([own.floats() for _, own in boxes], axis=1)
    meets = ((lower[:, None] <= upper) & (lower <= upper[:, None])).all(axis=2)
    count, labels = connected_components(meets)
    return [[one for one, label in zip(boxes, labels) if label == k] for k in range(count)]


def _in_one_box(
    boxes: Sequence[tuple[BasicSet, Box]], share: fmpq, order: int | None, budget: Budget
) -> _Bracket:
    lowers, uppers = zip(*((own.lower, own.upper) for _, own in boxes))
    scaling = Box(tuple(map(min, zip(*lowers))), tuple(map(max, zip(*uppers)))).scaling
    size = math.prod(scaling.scale, start=ONE)
    pieces = [in_unit_box(piece, scaling) for piece, _ in boxes]
    least = least_order(*(piece.degree for piece in pieces))
    if order is None:
        found = _Bracket(*volume_by_boxes(pieces, share, budget))
        with suppress(TooLarge):
            _climb(found, pieces, least + 1, share, budget)
    else:
        found = _Bracket(ZERO, TWO ** pieces[0].dim)
        found.tighten(pieces, Options(order=order).first_order(least), budget)
    return replace(found, lower=found.lower * size, upper=found.upper * size)


def _climb(
    found: _Bracket, pieces: Sequence[BasicSet], first: int, share: fmpq, budget: Budget
) -> None:
    is_open_ended = budget.deadline == math.inf
    budget = Budget.of(CLIMB_SECONDS) if is_open_ended else budget
    for order in range(first, MOST_ORDER + 1):
        is_large = basis_size(pieces[0].dim, 2 * order) > MOST_MOMENTS and order > first
        if found.is_within(share) or budget.expired or (is_large and is_open_ended):
            return
        found.tighten(pieces, order, budget)


def _inner_set(piece: BasicSet) -> BasicSet:
    """Each constraint moves inwards by as much as `outer_set` moves it outwards."""
    if not piece.box.bounded:
        raise ValueError("with irrational coefficients, give each variable a range as well")
    narrow = [g * 2 - wide for g, wide in zip(piece.g, outer_set(piece).g, strict=True)]
    # That covers the rounding only within the box, so the smaller set is kept to it.
    for j, (lower, upper) in enumerate(zip(piece.box.lower, piece.box.upper)):
        x = Polynomial.variable(j)
        narrow += [x - (lower or 0), -x + (upper or 0)]
    return BasicSet(piece.variables, tuple(narrow))


def _closed_form(pieces: Sequence[BasicSet]) -> _Bracket | None:
    try:
        parts = signed_parts(pieces)
    except Unbounded:
        raise ValueError("the domain is unbounded. Give each variable a range.") from None
    except (NoClosedForm, TooLarge):
        return None
    exact = sp.Add(*(sign * part.volume for sign, part in parts if part.dim == pieces[0].dim))
    value = read_number(exact if exact.is_Rational else exact.evalf(IRRATIONAL_DIGITS))
    error = ZERO if exact.is_Rational else value / 10 ** (IRRATIONAL_DIGITS // 2)
    return _Bracket(value - error, value + error)
