"""A domain by polynomials in its own variables, for what cannot work in a lift, such as a volume.

The new variables are eliminated from the last to the first. A maximum gives one case for each of
its parts, and a fraction one for each sign of its denominator. A root s >= 0, with s^n = p, goes if
it occurs as A + B s: that is nonnegative where A and B both are, or where the larger of |A|^n and
|B|^n p belongs to a nonnegative one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from flint import fmpq

from ...algebra.polynomial import Polynomial, Word
from ..box import Interval
from ..relations import check_piece_count
from .cases import Case, depended_on, known_ranges, without_fractions
from .definitions import Maximum, Ratio, Root, range_of
from .lifted_sets import LiftedSets
from .reader import LiftingParser


class Projection(LiftedSets):
    """It keeps only the new variables that cannot be eliminated. Build it without `factors`."""

    def _simplified(self, first: Case, room: int) -> list[Case]:
        cases = super()._simplified(first, room)
        for j in reversed(self.parser.definitions):
            cases = [part for case in cases for part in _without(j, case, self.parser)]
            check_piece_count(len(cases))
        return cases


def _without(j: int, case: Case, parser: LiftingParser) -> list[Case]:
    definition = parser.definitions[j]
    held = [*case.g, *case.h, *case.needed]
    later = {k for p in held for k in p.variables if k > j and k in parser.definitions}
    is_blocked = j in depended_on(map(Polynomial.variable, later), parser.definitions)
    if is_blocked or not any(j in p.variables for p in held):
        return [case]
    needed = (*(p for p in case.needed if j not in p.variables), *definition.arguments)
    rest = replace(case, needed=needed, poles=())
    if isinstance(definition, Root):
        return _without_root(j, definition, rest, parser) or [case]
    if isinstance(definition, Ratio):
        signed = without_fractions(_without_ratio(j, definition, rest, parser), parser)
        return [replace(one, poles=()) for one in signed]
    parts = definition.arguments
    cases = []
    for part in parts:
        g, h = (tuple(p.composed({j: part}) for p in own) for own in (case.g, case.h))
        larger = [part - other for other in parts] if isinstance(definition, Maximum) else []
        cases.append(replace(rest, g=g, h=h).plus(larger))
    return cases


def _coefficients(p: Polynomial, j: int) -> dict[int, Polynomial]:
    """Those of the powers of variable j."""
    parts: dict[int, dict[Word, fmpq]] = {0: {}}
    for word, value in p.terms.items():
        rest = tuple(pair for pair in word if pair[0] != j)
        parts.setdefault(dict(word).get(j, 0), {})[rest] = value
    return {power: Polynomial(terms) for power, terms in parts.items()}


def _without_ratio(j: int, ratio: Ratio, case: Case, parser: LiftingParser) -> Case:
    def cleared(p: Polynomial) -> tuple[Polynomial, dict[Polynomial, int]]:
        parts = _coefficients(p, j)
        degree = max(parts)
        terms = (
            parser.times(a, parser.times(ratio.p**k, ratio.q ** (degree - k)))
            for k, a in parts.items()
        )
        return Polynomial.total(terms), {ratio.q: degree}

    return replace(
        case,
        g=tuple(p for p in case.g if j not in p.variables),
        h=tuple(cleared(p)[0] for p in case.h),
        fractions=tuple(cleared(p) for p in case.g if j in p.variables),
    )


def _without_root(j: int, root: Root, case: Case, parser: LiftingParser) -> list[Case] | None:
    """None if a constraint holds two different powers of it."""
    ranges = known_ranges(case, parser)
    choices = []
    for p, is_equality in [*product(case.g, [False]), *product(case.h, [True])]:
        parts: dict[int, Polynomial] = {}
        for power, factor in _coefficients(p, j).items():
            whole, rest = divmod(power, root.n)
            parts[rest] = parts.get(rest, Polynomial({})) + parser.times(factor, root.p**whole)
        a = parts.pop(0)
        if len(parts) > 1:
            return None
        if not parts:
            choices.append([Case((), (a,)) if is_equality else Case((a,), ())])
            continue
        ((power, b),) = parts.items()
        excess = parser.expanded({a: root.n}) - parser.times((-b) ** root.n, root.p**power)
        # Where A <= 0 <= B, this is B^n p^k - |A|^n.
        mirrored = excess if root.n % 2 else -excess
        if is_equality:
            options = [Case((a, -b), (excess,)), Case((-a, b), (excess,))]
        else:
            options = [Case((a, b), ()), Case((a, -b, excess), ()), Case((-a, b, mirrored), ())]
        choices.append([one for one in options if _may_hold(one, ranges)] or options[:1])
    own = replace(case, g=(), h=()).plus([root.p] * (parser.floors.get(root.p, -1) < 0))
    cases = [own]
    for options in choices:
        cases = [one.plus(option.g, option.h) for one in cases for option in options]
        check_piece_count(len(cases))
    return cases


def _may_hold(case: Case, ranges: Sequence[Interval]) -> bool:
    return all((highest := range_of(g, ranges)[1]) is None or highest >= 0 for g in case.g)
