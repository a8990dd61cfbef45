"""Linear constraints on angles, which the circle sees only up to whole turns.

The range of one angle, or of a combination such as x - y, becomes an arc. An equality e = 0 becomes
sin(e) = 0 and cos(e) >= 0. Those hold wherever the constraints do. A point of the circles stands
for one of the domain only if some numbers of turns satisfy the constraints themselves.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product

import numpy as np
import sympy as sp

from ...algebra.parsing import NotPolynomial, symbols_of, to_rational, to_sympy
from ...algebra.polynomial import Polynomial
from ...algebra.rationals import ZERO, to_float
from ...common import Array
from ..basic import BasicSet
from ..box import Interval, intersection
from ..relations import Clause, Relation
from .angles import BESIDE, MOST_TURNS, Angle, arc
from .definitions import range_of, sides_of
from .expressions import slopes_of, written_degree
from .imaginary import real_and_imaginary
from .reader import LiftingParser

# A combination of angles is refused if its sine would have a higher degree than this.
MOST_DEGREE = 12


@dataclass(frozen=True, eq=False)
class Turns:
    """The linear constraints on the angles of one piece.

    Attributes:
        spans: The range of each angle.
        ties: Nonnegative linear functions of several angles.
    """

    angles: Mapping[int, Angle] = field(default_factory=dict)
    spans: Mapping[int, Interval] = field(default_factory=dict)
    ties: Sequence[Polynomial] = ()

    @property
    def is_free(self) -> bool:
        return not self.ties and all(span == (None, None) for span in self.spans.values())

    @property
    def lists_all(self) -> bool:
        """Whether `solutions` leaves out only turns beyond an open end, or too many to list."""
        return all(self.angles[j].arc(self.spans[j]) for p in self.ties for j in p.variables)

    def solutions(self, values: Mapping[int, float]) -> list[dict[int, float]]:
        """Values of the angles with the given cosines and sines. Tied ones come back only once."""
        lists = {
            j: angle.solutions(values[angle.cosine], values[angle.sine], self.spans[j])
            for j, angle in self.angles.items()
        }
        tied = sorted({j for p in self.ties for j in p.variables})
        if tied and all(lists.values()):
            turned = self._turned(tied, np.array([lists[j][0] for j in tied]))
            lists |= {j: [] if turned is None else [turned[k]] for k, j in enumerate(tied)}
        return [dict(zip(lists, one)) for one in islice(product(*lists.values()), MOST_TURNS)]

    def _turned(self, tied: list[int], start: Array) -> Array | None:
        """The angles after the fewest whole turns that satisfy the ties, if any do."""
        from scipy.optimize import LinearConstraint, milp

        periods = np.array([2 * math.pi / float(self.angles[j].unit) for j in tied])
        sides = [*self.ties, *self._sides(tied)]
        slopes = np.array([[to_float(p.terms.get(((j, 1),), ZERO)) for j in tied] for p in sides])
        sizes = np.abs(slopes) @ periods
        values = (slopes @ start + [to_float(p.offset) for p in sides]) / sizes + BESIDE
        if (values >= 0).all():
            return start
        steps = slopes * periods / sizes[:, None]
        ones = np.ones(2 * len(tied))
        constraint = LinearConstraint(np.hstack([steps, -steps]), lb=-values)
        found = milp(ones, integrality=ones, constraints=constraint)
        if found.x is None:
            return None
        return start + periods * np.subtract(*found.x.round().reshape(2, -1))

    def _sides(self, angles: Sequence[int]) -> list[Polynomial]:
        return [p for j in angles for p in sides_of(j, self.spans[j])]

    def contains(self, points: Array, tol: float) -> Array:
        """Which of the user's points satisfy the constraints, to within `tol` of each angle."""
        inside = np.ones(len(points), dtype=bool)
        for p in (*self.ties, *self._sides(list(self.spans))):
            slopes = np.array([to_float(p.terms[((j, 1),)]) for j in p.variables])
            own = points[:, p.variables].real
            room = (tol + 1e-15 * np.abs(own)) @ np.abs(slopes)
            inside &= own @ slopes + to_float(p.offset) >= -room
        return inside


def circular_equalities(clause: Clause, parser: LiftingParser) -> Iterator[Relation]:
    """What each linear equality between angles says about its sine and cosine."""
    if not parser.units:
        return
    variables = clause.polynomial.variables
    sides = [to_sympy(h, variables) for h in clause.polynomial.h if h.degree == 1]
    sides += [one.left - one.right for one in clause.relations if one.kind == "="]
    for side in sides:
        if written_degree(side) == 1 and symbols_of(side) <= parser.units.keys():
            angle = sp.expand(side * _whole_multiple(slopes_of(side, side)[0], parser))
            name = f"the equality {side} = 0"
            yield Relation("=", sp.sin(angle, evaluate=False), sp.S.Zero, name)
            yield Relation(">=", sp.cos(angle, evaluate=False), sp.S.Zero, name)


def _whole_multiple(slopes: Mapping[sp.Expr, sp.Expr], parser: LiftingParser) -> sp.Expr:
    """The least positive factor that makes each slope a whole multiple of its angle's unit."""
    multiples = [slope / parser.units[variable] for variable, slope in slopes.items()]
    ratios = [multiple / multiples[0] for multiple in multiples]
    if all(ratio.is_Rational for ratio in ratios):
        common = math.lcm(*(ratio.q for ratio in ratios))
        if sum(abs(ratio) * common for ratio in ratios) <= MOST_DEGREE:
            return common / abs(multiples[0])
    raise misused_angle(next(iter(slopes)))


def on_the_circles(
    g: Sequence[Polynomial], h: Sequence[Polynomial], parser: LiftingParser
) -> tuple[list[Polynomial], list[Polynomial], Turns]:
    """Constraints in which those on the angles themselves are replaced by circles and arcs."""
    if not parser.angles:
        return list(g), list(h), Turns()
    symbols = list(parser.numbers)
    own_g, g = _on_angles(g, parser)
    own_h, h = _on_angles(h, parser)
    for p in (*own_g, *own_h, *(-p for p in own_h)):
        is_range = p.degree == 2 and len(p.variables) == 1 and p.terms[((p.variables[0], 2),)] < 0
        if p.degree > 1 and not is_range:
            raise misused_angle(symbols[p.variables[0]])
    own = BasicSet((None,) * len(symbols), tuple(own_g), tuple(own_h))
    spans = {j: own.box[j] for j in parser.angles}
    if own.is_plainly_empty:
        g.append(Polynomial.constant(-1))
    fixed = {p.variables for p in own_h}
    for j, angle in parser.angles.items():
        g += [] if (j,) in fixed else angle.arc(spans[j])
        h.append(angle.circle)
    for form, span in _tied_spans(own).items():
        slopes = {symbols[word[0][0]]: to_rational(c) for word, c in form.terms.items()}
        unit = _whole_multiple(slopes, parser)
        turn = parser.turn({variable: slope * unit for variable, slope in slopes.items()})
        g += arc(*real_and_imaginary(turn), unit, span)
    ties = [p for p in (*own_g, *own_h, *(-p for p in own_h)) if len(p.variables) > 1]
    return g, h, Turns(parser.angles, spans, ties)


def _on_angles(
    polynomials: Sequence[Polynomial], parser: LiftingParser
) -> tuple[list[Polynomial], list[Polynomial]]:
    """Those in the angles alone, with their constants rounded, and the others."""
    own = []
    others = []
    for p in polynomials:
        variables = set(p.variables) - parser.constants.keys()
        if variables and variables <= parser.angles.keys():
            own.append(p.composed(parser.constants))
        else:
            others.append(p)
    return own, others


def _tied_spans(own: BasicSet) -> dict[Polynomial, Interval]:
    """The range of each combination of angles that an inequality holds."""
    spans: dict[Polynomial, Interval] = {}
    for p in (p for p in own.g if len(p.variables) > 1):
        slope = p.terms[((p.variables[0], 1),)]
        form = (p - p.offset) / slope
        stated = (-p.offset / slope, None) if slope > 0 else (None, -p.offset / slope)
        known = spans.get(form) or range_of(form, list(zip(own.box.lower, own.box.upper)))
        spans[form] = intersection(known, stated) or known
    return spans


def misused_angle(variable: object) -> NotPolynomial:
    return NotPolynomial(
        f"{variable} occurs both in a sine or a cosine and outside one, so the problem has no "
        "polynomial form. Outside them, angles may only be in linear constraints on angles alone, "
        "with small whole coefficients. Write other terms with sines and cosines "
        f"(2 - 2*cos({variable}) is near {variable}**2), or approximate by polynomials."
    )
