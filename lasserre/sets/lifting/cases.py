"""One clause of a domain on its way to basic sets: each step may divide it into several cases."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from ...algebra.parsing import Quotient
from ...algebra.polynomial import Polynomial
from ...algebra.rationals import ZERO
from ..basic import BasicSet, Factorisation
from ..box import Box, Interval, intersection
from ..propagation import Inequality
from ..relations import check_piece_count
from .cones import cone_constraints
from .definitions import (
    Definition,
    IrrationalNumber,
    Maximum,
    Root,
    holds_zero,
    range_of,
    sides_of,
    widened,
)
from .reader import LiftingParser
from .turns import Turns, on_the_circles

# A choice is made by a union of pieces while there are at most this many. After that, it is a
# product that vanishes, on which the search splits only where it must.
MOST_CASES = 16
# A sum of maxima is bounded by one inequality for each choice of their parts, up to this many.
MOST_FACES = 64


@dataclass(frozen=True, eq=False)
class Case:
    """The points with every g >= 0, every h = 0, and every one of `fractions` >= 0.

    Attributes:
        needed: New variables whose definitions must hold, even if nothing else holds them.
        poles: Denominators that were multiplied out. Their zeros are not in the user's domain.
        turns: The constraints on the angles themselves, once they have been taken out of g and h.
    """

    g: tuple[Polynomial, ...]
    h: tuple[Polynomial, ...]
    fractions: tuple[Quotient, ...] = ()
    needed: tuple[Polynomial, ...] = ()
    poles: tuple[Polynomial, ...] = ()
    turns: Turns = field(default_factory=Turns)
    factorisations: tuple[Factorisation, ...] = ()

    def plus(self, g: Iterable[Polynomial] = (), h: Iterable[Polynomial] = ()) -> Case:
        return replace(self, g=(*self.g, *g), h=(*self.h, *h))

    @classmethod
    def intersection(cls, cases: Sequence[Case]) -> Case:
        """Of cases that have no `turns` yet."""
        names = [one.name for one in fields(cls) if one.name != "turns"]
        parts: dict[str, Any] = {
            name: tuple(item for case in cases for item in getattr(case, name)) for name in names
        }
        return cls(**parts)


def depended_on(
    polynomials: Iterable[Polynomial], definitions: Mapping[int, Definition]
) -> set[int]:
    """The variables of some polynomials, those that define them, and so on."""
    found: set[int] = set()
    stack = list(polynomials)
    while stack:
        for j in set(stack.pop().variables) - found:
            found.add(j)
            stack += definitions[j].arguments if j in definitions else ()
    return found


def without_simple_terms(case: Case, parser: LiftingParser, room: int) -> list[Case]:
    """Rewrite what needs no new variable, as |p| <= q and sqrt(p) <= 2, in up to `room` cases."""
    if not parser.definitions:
        return [case]
    h = []
    for p in case.h:
        plain = _without_root(p, parser)
        h.append(p if plain is None else plain[0])
    done: list[Case] = []
    stack = [(replace(case, g=(), h=tuple(h)), list(reversed(case.g)))]
    while stack:
        case, waiting = stack.pop()
        kept = list(case.g)
        while waiting:
            g = waiting.pop()
            j = _linear_maximum(g, parser.definitions)
            parts = (
                [] if j is None else [g.composed({j: p}) for p in parser.definitions[j].arguments]
            )
            if j is not None and g.terms[((j, 1),)] < 0:
                waiting += reversed(parts)
            elif (
                parts
                and len(done) + len(stack) + len(parts) <= room
                and _all_defined(parts, parser)
            ):
                stack += [(replace(case, g=tuple(kept)), [*waiting, p]) for p in reversed(parts)]
                break
            elif plain := _without_root(g, parser):
                waiting += plain
            else:
                kept.append(g)
        else:
            done.append(replace(case, g=tuple(kept)))
    return done


def _all_defined(parts: Sequence[Polynomial], parser: LiftingParser) -> bool:
    """Whether they hold no root or fraction, whose domain a case without them would forget."""
    used = depended_on(parts, parser.definitions) & parser.definitions.keys()
    return all(isinstance(parser.definitions[j], Maximum | IrrationalNumber) for j in used)


def _linear_maximum(g: Polynomial, definitions: Mapping[int, Definition]) -> int | None:
    """A maximum that occurs in g only as a term of its own, unless g has too many."""
    maxima = [j for j in g.variables if isinstance(definitions.get(j), Maximum)]
    if len(maxima) > 1 and math.prod(len(definitions[j].arguments) for j in maxima) > MOST_FACES:
        return None
    mixed = {j for word in g.terms for j, power in word if power > 1 or len(word) > 1}
    return next((j for j in maxima if j not in mixed), None)


def _without_root(p: Polynomial, parser: LiftingParser) -> list[Polynomial] | None:
    """If p compares a root with a positive number: the comparison of powers, and the domain."""
    root = parser.definitions.get(p.variables[0]) if len(p.variables) == 1 else None
    if not isinstance(root, Root) or p.degree > 1:
        return None
    slope = p.terms[((p.variables[0], 1),)]
    level = -p.offset / slope
    if level <= 0:
        return None
    is_implied = slope > 0 or parser.floors.get(root.p, -1) >= 0
    return [(root.p - level**root.n) * (1 if slope > 0 else -1), *([] if is_implied else [root.p])]


def with_arcs(case: Case, parser: LiftingParser) -> Case:
    g, h, turns = on_the_circles(case.g, case.h, parser)
    return replace(case, g=tuple(g), h=tuple(h), turns=turns)


def known_ranges(case: Case, parser: LiftingParser) -> list[Interval]:
    """A box from the constraints without defined variables, carried forward through definitions."""
    defined = parser.definitions.keys() - parser.constants.keys()
    g, h = ([p for p in part if defined.isdisjoint(p.variables)] for part in (case.g, case.h))
    for j in parser.constants:
        g += sides_of(j, parser.definitions[j].enclosure(()))
    box: Box = BasicSet((None,) * parser.count, tuple(g), tuple(h)).box
    ranges = list(zip(box.lower, box.upper))
    for j, angle in parser.angles.items():
        for k, ends in angle.enclosures(case.turns.spans[j]).items():
            ranges[k] = intersection(ends, ranges[k]) or ends
    for j, definition in parser.definitions.items():
        ranges[j] = definition.enclosure(ranges)
    return ranges


def without_fractions(case: Case, parser: LiftingParser) -> list[Case]:
    """Multiply by the denominators, with one case for each sign that is not known."""
    if not case.fractions:
        return [case]
    ranges = known_ranges(case, parser)
    stated = {g / g.height for g in case.g}
    odd = [[q for q, power in below.items() if power % 2] for _, below in case.fractions]
    choices: list[dict[Polynomial, int]] = [{}]
    unsigned = []
    for q in dict.fromkeys(q for own in odd for q in own):
        lower, upper = range_of(q, ranges)
        if (
            q / q.height in stated
            or parser.floors.get(q, -1) >= 0
            or (lower is not None and lower >= 0)
        ):
            signs = [1]
        elif -q / q.height in stated or (upper is not None and upper <= 0):
            signs = [-1]
        else:
            signs = [1, -1]
            unsigned.append(q)
        choices = [choice | {q: sign} for choice in choices for sign in signs]
        check_piece_count(len(choices))
    poles = [q for _, below in case.fractions for q in below if _may_vanish(q, ranges, parser)]
    cases = []
    for choice in choices:
        g = [p * math.prod(choice[q] for q in own) for (p, _), own in zip(case.fractions, odd)]
        g += [q * choice[q] for q in unsigned]
        cases.append(replace(case.plus(g), fractions=(), poles=(*case.poles, *poles)))
    return cases


def _may_vanish(q: Polynomial, ranges: Sequence[Interval], parser: LiftingParser) -> bool:
    return parser.floors.get(q, ZERO) <= 0 and holds_zero(range_of(q, ranges))


def with_definitions(
    case: Case,
    parser: LiftingParser,
    minimised: Sequence[Polynomial],
    exact: Sequence[Polynomial],
    room: int,
    factors: bool,
) -> list[Case]:
    """Add the constraints and the range of each new variable that is in use.

    A maximum needs only t >= p where a lower t is never worse: it cannot raise what is `minimised`,
    break an inequality, or change an equality or what must stay `exact`. With `factors`, a norm
    for which the same holds is described as a cone.
    """
    definitions = parser.definitions
    used = depended_on([*case.g, *case.h, *case.needed, *minimised, *exact], definitions)
    if not used & definitions.keys() and not parser.angles:
        return [case]
    ranges = known_ranges(case, parser)
    bounds = {j: widened(ranges[j]) for j in sorted(used & definitions.keys())}
    box = [bounds.get(j, ends) for j, ends in enumerate(ranges)]
    rigid = {j for p in (*case.h, *exact) for j in p.variables}
    falling = [*case.g, *(-p for p in minimised)]
    choices: list[list[Polynomial]] = []
    for j in reversed(bounds):
        definition = definitions[j]
        g, h = definition.constraints(Polynomial.variable(j))
        is_maximum = isinstance(definition, Maximum)
        is_falling = j not in rigid and all(_falls(p, j, box) for p in falling)
        if factors and is_falling and isinstance(definition, Root) and not definition.is_factor:
            g, h = cone_constraints(Polynomial.variable(j), definition, parser.define) or (g, h)
        if is_maximum and not is_falling:
            choices.append(g)
        if not (is_maximum and is_falling):
            rigid.update(k for p in definition.arguments for k in p.variables)
        falling += g if is_maximum else []
        case = case.plus(g, h)
    for j, angle in parser.angles.items():
        if angle.arc(case.turns.spans[j]):
            bounds |= angle.enclosures(case.turns.spans[j])
    for j, ends in bounds.items():
        # The circle itself keeps a sine or a cosine between -1 and 1.
        case = case.plus(p for p in sides_of(j, ends) if j in definitions or p.offset != 1)
    cases = [case]
    is_few = math.prod(map(len, choices)) <= room
    for gaps in choices:
        if is_few or len(gaps) > 2:
            cases = [one.plus(h=[gap]) for one in cases for gap in gaps]
            check_piece_count(len(cases))
        else:
            cases = [one.plus(h=[math.prod(gaps[1:], start=gaps[0])]) for one in cases]
    return cases


def _falls(p: Polynomial, j: int, box: Sequence[Interval]) -> bool:
    """Whether p never rises with variable j on a box."""
    if j not in p.variables:
        return True
    highest = Inequality(p.derivative(j)).highest(box)
    return highest is not None and highest <= 0
