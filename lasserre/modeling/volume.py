"""Proved bounds on the volume of a set K in a box B, by sums of squares with Stokes constraints.

Let u be a polynomial field whose component k is a multiple of each constraint of K that holds
x_k. It has no flux through the boundary, so div u has integral zero over K. Hence

    w >= 1 + div u on K, and w >= 0 on the rest of B,

give vol K <= the integral of w over B, and the reverse inequalities give a lower bound. The field
lets w be continuous, which is why the bounds converge quickly. See Tacchi, Lasserre and Henrion,
"Stokes, Gibbs and volume computation of semi-algebraic sets".

The hierarchy is the last of three steps. A closed form comes first, and then the halving of boxes,
which is quicker in few variables and at a loose tolerance.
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

from ..algebra.basis import basis_size
from ..algebra.parsing import IRRATIONAL_DIGITS, read_number, to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, TWO, ZERO, round_down
from ..budget import Budget, TooLarge
from ..common import Summary, as_count, as_number, one_thread
from ..hierarchy.compact import CompactDomain, EmptyDomain
from ..problem.options import Options
from ..problem.problem import least_order
from ..sets.basic import BasicSet
from ..sets.constructors import box
from ..sets.domain import Domain
from ..sets.integrals import NoClosedForm, signed_parts
from ..sets.lifting.definitions import range_of
from ..sets.outer import outer_set
from ..sets.polytope import Unbounded
from ..sets.relations import check_piece_count
from ..sets.subdivision import volume_by_boxes
from .certificate import ExactCertificate
from .display import plot_points
from .domains import as_domain
from .integration import integrate
from .sos_program import SOSProgram, nonnegative, unknown_polynomial

# Without a `time_limit`, the order stops rising once it would have more moments than this.
MOST_MOMENTS = 200
MOST_ORDER = 12


@dataclass(frozen=True, repr=False, eq=False)
class Volume(Summary):
    """Two proved bounds on a volume.

    Attributes:
        order: The last order of the hierarchy that was solved, or 0 if none was needed.
        certificates: The exact proofs of the inequalities behind the hierarchy's best bounds, in
            coordinates in which the domain's box is [-1, 1]^d.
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
        domain: It must be declared by polynomials.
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
    solid = [piece for piece in domain.pieces if not piece.h and not piece.is_plainly_empty]
    if any(piece.rounded for piece in solid):
        # The truth lies between a slightly smaller and a slightly larger rational set.
        found = _bounds(list(map(outer_set, solid)), share / 2, order, budget)
        found.lower = _bounds(list(map(_inner_set, solid)), share / 2, order, budget).lower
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
        upper, proofs = _stokes_bound(pieces, order, 1, budget)
        if upper is not None and upper < self.upper:
            self.upper = upper
            self.proofs[1] = proofs
        lower, proofs = _stokes_bound(pieces, order, -1, budget)
        if lower is not None and lower > self.lower:
            self.lower = lower
            self.proofs[-1] = proofs
        self.order = order


def _bounds(solid: Sequence[BasicSet], share: fmpq, order: int | None, budget: Budget) -> _Bracket:
    if not solid:
        return _Bracket(ZERO, ZERO)
    if order is None and (closed := _closed_form(solid)):
        return closed
    try:
        compact = CompactDomain(Domain.of(solid))
    except EmptyDomain:
        return _Bracket(ZERO, ZERO)
    pieces = [_in_unit_box(piece, compact) for piece, _ in compact.boxes]
    least = least_order(*(piece.degree for piece in pieces))
    if order is None:
        found = _Bracket(*volume_by_boxes(pieces, share, budget))
        with suppress(TooLarge):
            _climb(found, pieces, least + 1, share, budget)
    else:
        found = _Bracket(ZERO, TWO**compact.dim)
        found.tighten(pieces, Options(order=order).first_order(least), budget)
    size = math.prod(compact.scaling.scale, start=ONE)
    return replace(found, lower=found.lower * size, upper=found.upper * size)


def _climb(
    found: _Bracket, pieces: Sequence[BasicSet], first: int, share: fmpq, budget: Budget
) -> None:
    for order in range(first, MOST_ORDER + 1):
        is_large = basis_size(pieces[0].dim, 2 * order) > MOST_MOMENTS and order > first
        if found.is_within(share) or budget.expired or (is_large and budget.deadline == math.inf):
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


def _in_unit_box(piece: BasicSet, compact: CompactDomain) -> BasicSet:
    expansions = [compact.scaling.expand(g) for g in piece.g]
    return BasicSet(piece.variables, tuple(Polynomial((g / g.height).terms) for g in expansions))


def _partition(pieces: Sequence[BasicSet]) -> tuple[list[BasicSet], list[BasicSet]]:
    """The union, and the rest of the unit box, each as sets that overlap only in their edges."""
    variables = pieces[0].variables
    walls = tuple(-(Polynomial.variable(j) ** 2) + 1 for j in range(len(variables)))
    ranges = [(-ONE, ONE)] * len(variables)
    inside: list[BasicSet] = []
    outside: list[tuple[Polynomial, ...]] = [()]
    for piece in pieces:
        inside += [BasicSet(variables, piece.g + rest) for rest in outside]
        cutting = [g for g in piece.g if (range_of(g, ranges)[0] or 0) < 0]
        outside = [(*rest, *cutting[:k], -g) for rest in outside for k, g in enumerate(cutting)]
        check_piece_count(len(outside))
    around = [BasicSet(variables, rest + walls) for rest in outside]
    return [s for s in inside if not s.is_plainly_empty], [
        s for s in around if not s.is_plainly_empty
    ]


def _stokes_bound(
    pieces: Sequence[BasicSet], order: int, sign: int, budget: Budget
) -> tuple[fmpq | None, tuple[ExactCertificate, ...]]:
    """An upper bound for sign 1, and a lower one for -1."""
    variables = pieces[0].variables
    inside, outside = _partition(pieces)
    unit_box = box(dict.fromkeys(variables, (-1, 1)))
    w, unknowns = unknown_polynomial(variables, 2 * order)
    constraints = [nonnegative(sign * w, Domain.of([one])) for one in outside]
    for one in inside:
        divergence = sp.S.Zero
        for k, x in enumerate(variables):
            wall = math.prod((g for g in one.g if k in g.variables), start=Polynomial.constant(1))
            if wall.degree <= 2 * order + 1:
                factor, more = unknown_polynomial(variables, 2 * order + 1 - wall.degree)
                unknowns += more
                divergence += sp.diff(factor * to_sympy(wall, variables), x)
        constraints.append(nonnegative(sign * (w - 1 - divergence), Domain.of([one]) & unit_box))
    total = integrate(w, unit_box)
    program = SOSProgram(unknowns, minimize=sign * total, subject_to=constraints)
    left = None if budget.deadline == math.inf else max(budget.seconds_left, 0)
    solution = program.solve(order=order, tol=1e-5, time_limit=left)
    if solution.status != "feasible":
        return None, ()
    return read_number(solution[total]), solution.certificates
