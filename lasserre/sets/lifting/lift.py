"""A domain and some expressions on it, as basic sets and polynomials in real coordinates.

Every point of the domain at which the expressions have values has an image in the lifted sets, and
there the polynomials have those values. So a bound on the lifted sets is one on the domain. The
lift uses no solver and always gives the same result, so a checker can make it again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice, product

import numpy as np
import sympy as sp
from flint import fmpq

from ...algebra.parsing import NotPolynomial, Quotient
from ...algebra.polynomial import Polynomial
from ...algebra.rationals import ZERO, rational, to_float, to_floats
from ...budget import Budget
from ...common import Array
from ..basic import BasicSet, Factorisation
from ..membership import Membership
from ..relations import Clause, Relation, check_piece_count
from . import cases as steps
from .cases import MOST_CASES, Case
from .definitions import Ratio
from .matrices import cholesky_factor, hermitian, symmetric_functions
from .reader import UNIT, LiftingParser, real_and_imaginary

# Matrices up to this size are described without new variables.
SMALL_MATRIX = 2
# A new coordinate is named by its term, unless that takes more characters than this.
LONGEST_NAME = 40
# One lifted point is listed as at most this many points, which differ by whole turns.
MOST_IMAGES = 100
# Beside a pole, a fraction differs from the variable that stands for it by more than this share.
POLE = 1e-5


class Lift:
    """`objective` times `sign` is to be minimised. `integrands` must keep their exact values.

    Without `factors`, no matrix inequality and no norm gets the variables of a factorisation.

    Attributes:
        pieces: The lifted sets. Their variables are the `coordinates`.
        objective: A numerator, and the factors of a denominator with their powers.
        is_trivial: The coordinates are the user's own variables.
        is_plain: What is more, everything was written as a polynomial.
        rounded: Whether the objective or an integrand had an irrational coefficient.
    """

    def __init__(
        self,
        variables: tuple[sp.Symbol, ...],
        clauses: Sequence[Clause],
        objective: sp.Expr = sp.S.Zero,
        sign: int = 1,
        *,
        integrands: Sequence[sp.Expr] = (),
        factors: bool = True,
        budget: Budget | None = None,
    ) -> None:
        self.variables = variables
        relations = [relation for clause in clauses for relation in clause.relations]
        sides = [side for relation in relations for side in (relation.left, relation.right)]
        parser = LiftingParser(variables, [objective, *integrands, *sides], budget or Budget())
        self.parser = parser
        self._has_factors = factors
        self._integrands = integrands

        if all(clause.polynomial.degree == 2 for clause in clauses):
            parser.name_convex_costs(objective, sign)
        numerator, denominator = parser.objective(objective)
        exact = [parser.real(parser(one, "the integrand"), "the integrand") for one in integrands]
        self.rounded = parser.take_rounded()
        read = [self._read(clause) for clause in clauses]

        minimised = [] if denominator else [numerator if sign > 0 else -numerator]
        kept = [*exact, *denominator, *([numerator] if denominator else [])]
        found = [
            (case, self.rounded or self._is_rounded(clause, irrational, case))
            for clause, (first, irrational) in zip(clauses, read)
            for case in self._cases(first, minimised, kept, max(MOST_CASES // len(clauses), 1))
        ]
        check_piece_count(len(found))
        self._cases_of_pieces = [case for case, _ in found]
        self._numbers = self._coordinates_in_use([numerator, *kept])
        self._places = {j: k for k, j in enumerate(self._numbers)}
        self.is_trivial = self._numbers == list(range(len(variables)))
        self.is_plain = self.is_trivial and parser.is_plain and not relations
        self.objective: Quotient = (
            self.renumbered(numerator),
            {self.renumbered(q): power for q, power in denominator.items()},
        )
        self.integrands = tuple(map(self.renumbered, exact))
        if self.is_trivial and not relations:
            # The user's own sets keep what has been worked out about them.
            own = [clause.polynomial for clause in clauses]
            self.pieces = tuple(replace(one, rounded=True) if self.rounded else one for one in own)
        else:
            self.pieces = tuple(self._piece(case, rounded) for case, rounded in found)

    def _read(self, clause: Clause) -> tuple[Case, list[Polynomial]]:
        """The clause as one case, and those of its constraints whose coefficients were rounded."""
        cases = [Case(clause.polynomial.g, clause.polynomial.h)]
        irrational: list[Polynomial] = []
        for relation in clause.relations:
            case = self._relation(relation)
            cases.append(case)
            if self.parser.take_rounded():
                irrational += [*case.g, *case.h[:1], *case.needed, *(p for p, _ in case.fractions)]
        return Case.intersection(cases), irrational

    def _relation(self, relation: Relation) -> Case:
        parser = self.parser
        name = relation.name
        if relation.kind == "psd":
            rows = hermitian(
                [[parser(p, name) for p in row] for row in relation.left.tolist()], name
            )
            if len(rows) > SMALL_MATRIX and self._has_factors:
                found = cholesky_factor(rows, parser)
                entries = tuple(entry for row in found.factor for entry in row)
                return Case((), (), needed=entries, factorisations=(found,))
            functions = symmetric_functions(rows, parser)
            if len(rows) == SMALL_MATRIX:
                # With the determinant, these two say as much as the trace, and bound variables.
                functions[:1] = [rows[0][0], rows[1][1]]
            return Case(tuple(functions), ())
        negated = sp.Mul(-1, relation.right, evaluate=False)
        p, below = parser.quotient(sp.Add(relation.left, negated, evaluate=False), name)
        if relation.kind == "=":
            return Case(
                (),
                tuple(map(parser.lowered, real_and_imaginary(p))),
                needed=tuple(below),
                poles=tuple(below),
            )
        p = parser.lowered(parser.real(p, name))
        return Case((), (), ((p, below),), tuple(below)) if below else Case((p,), ())

    def _cases(
        self, first: Case, minimised: list[Polynomial], kept: list[Polynomial], room: int
    ) -> list[Case]:
        parser = self.parser
        simple = [
            steps.with_arcs(one, parser) for one in steps.without_simple_terms(first, parser, room)
        ]
        whole = [case for one in simple for case in steps.without_fractions(one, parser)]
        room = max(room // len(whole), 1)
        return [
            case
            for one in whole
            for case in steps.with_definitions(
                one, parser, minimised, kept, room, self._has_factors
            )
        ]

    def _is_rounded(self, clause: Clause, irrational: list[Polynomial], case: Case) -> bool:
        """Arcs allow for the rounding of their ends, so an angle's range does not count."""
        ranges = [{j} for j in case.spans]
        definitions = self.parser.definitions
        held = (steps.depended_on([p], definitions) - definitions.keys() for p in irrational)
        return clause.polynomial.rounded or any(variables not in ranges for variables in held)

    def _coordinates_in_use(self, polynomials: list[Polynomial]) -> list[int]:
        parser = self.parser
        if parser.count == len(self.variables):
            return list(range(parser.count))
        constraints = [p for case in self._cases_of_pieces for p in case.g + case.h + case.poles]
        used = steps.depended_on([*polynomials, *constraints], parser.definitions)
        for j in used & parser.angles.keys():
            raise steps.misused_angle(self.variables[j])
        own = set(range(len(self.variables))) - parser.angles.keys()
        return sorted(used | own | set(parser.imaginary.values()))

    def renumbered(self, p: Polynomial) -> Polynomial:
        """One of the parser's polynomials, in the coordinates."""
        return p if self.is_trivial else p.renumbered(self._places)

    def polynomial(self, part: sp.Expr, name: str) -> Polynomial:
        """An expression in the coordinates. `NotPolynomial` if it is no polynomial in them."""
        p = self.parser(part, name)
        if UNIT in p.variables and part in self._integrands:
            p = self.parser.real(p, name)
        if not self._places.keys() >= set(p.variables):
            raise NotPolynomial(f"{name} holds a term that the problem itself does not")
        return self.renumbered(p)

    def _idle(self, case: Case) -> list[int]:
        """The terms that only other pieces of a union need. They are held at zero in this one."""
        used = steps.depended_on([*case.g, *case.h], self.parser.definitions)
        return [j for j in self._numbers if j in self.parser.definitions and j not in used]

    def _piece(self, case: Case, rounded: bool) -> BasicSet:
        idle = self._idle(case)
        h = dict.fromkeys(p for p in (*case.h, *map(Polynomial.variable, idle)) if p)
        g = dict.fromkeys(p for p in case.g if (p.degree or p.offset < 0) and p not in h)
        return BasicSet(
            self.coordinates,
            tuple(map(self.renumbered, g)),
            tuple(map(self.renumbered, h)),
            rounded,
            tuple(
                Factorisation(*(self._renumbered_rows(rows) for rows in (one.matrix, one.factor)))
                for one in case.factorisations
            ),
        )

    def _renumbered_rows(self, rows: Sequence[Sequence[Polynomial]]) -> list[list[Polynomial]]:
        return [list(map(self.renumbered, row)) for row in rows]

    @cached_property
    def _symbols_and_terms(self) -> tuple[list[sp.Expr], dict[sp.Symbol, sp.Expr]]:
        parser = self.parser
        terms: dict[int, sp.Expr] = {}
        for j, k in parser.imaginary.items():
            terms[j] = sp.re(self.variables[j])
            terms[k] = sp.im(self.variables[j])
        for j, angle in parser.angles.items():
            terms[angle.cosine] = sp.cos(angle.unit * self.variables[j])
            terms[angle.sine] = sp.sin(angle.unit * self.variables[j])
        symbols = [*self.variables, *[sp.S.Zero] * (parser.count - len(self.variables))]
        taken = set(map(str, self.variables))
        meanings = {}
        for j in self._numbers:
            term = (
                parser.definitions[j].expression(symbols)
                if j in parser.definitions
                else terms.get(j)
            )
            if term is None:
                continue
            is_call = isinstance(term, sp.Function | sp.Max) or (term.is_Pow and 2 * term.exp == 1)
            name = str(term) if is_call else f"({term})"
            name = name if len(name) <= LONGEST_NAME else f"u{self._places[j]}"
            while name in taken:
                name += "'"
            taken.add(name)
            symbols[j] = sp.Symbol(name)
            meanings[symbols[j]] = term
        return symbols, meanings

    @cached_property
    def coordinates(self) -> tuple[sp.Symbol, ...]:
        if self.is_trivial:
            return self.variables
        return tuple(self._symbols_and_terms[0][j] for j in self._numbers)

    @property
    def definitions(self) -> dict[sp.Symbol, sp.Expr]:
        """What each new coordinate stands for, in the variables and the coordinates before it."""
        return {} if self.is_trivial else self._symbols_and_terms[1]

    @property
    def is_complex(self) -> bool:
        return bool(self.parser.imaginary)

    def forward(self, point: Array) -> Array:
        """The rational coordinates of a user's point. A term that has no value there is None."""
        parser = self.parser
        values: dict[int, fmpq] = {j: rational(x.real) for j, x in enumerate(point)}
        values |= {k: rational(point[j].imag) for j, k in parser.imaginary.items()}
        for j, angle in parser.angles.items():
            values[angle.cosine], values[angle.sine] = angle.at(values[j])
        for j in self._numbers:
            definition = parser.definitions.get(j)
            if definition and all(k in values for p in definition.arguments for k in p.variables):
                value = definition.value(values)
                if value is not None:
                    values[j] = value
        return np.array([values.get(j) for j in self._numbers], dtype=object)

    def images(self, points: Array) -> Array:
        """`forward` of several points in floats, with zero for a term that has no value."""
        if self.is_trivial:
            return points
        rows = [[value or ZERO for value in self.forward(point)] for point in points]
        return to_floats(np.array(rows, dtype=object).reshape(-1, len(self._numbers)))

    def backward(self, lifted: Array, piece: int) -> Array:
        """The user's points that a point of a piece stands for: several, if angles can turn."""
        parser = self.parser
        values = dict(zip(self._numbers, lifted))
        columns: list[Sequence[complex]] = []
        for j in range(len(self.variables)):
            if angle := parser.angles.get(j):
                span = self._cases_of_pieces[piece].spans[j]
                columns.append(angle.solutions(values[angle.cosine], values[angle.sine], span))
            elif j in parser.imaginary:
                columns.append([complex(values[j], values[parser.imaginary[j]])])
            else:
                columns.append([values[j]])
        return np.reshape(list(islice(product(*columns), MOST_IMAGES)), (-1, len(columns)))

    def restored(self, lifted: Array, piece: int | None = None) -> Array | None:
        """One user's point for a point of a piece, or of any piece. None if it is on a pole."""
        for k in range(len(self.pieces)) if piece is None else [piece]:
            if piece is not None or self._memberships[k].contains(lifted[None])[0]:
                for point in self.backward(lifted, k)[:1]:
                    if not self.is_on_pole(self.forward(point), lifted, k):
                        return point
        return None

    def _ratios(self, piece: int) -> dict[int, Ratio]:
        """The fractions of the user's own that a piece holds."""
        idle = self._idle(self._cases_of_pieces[piece])
        found = {j: self.parser.definitions.get(j) for j in self._numbers if j not in idle}
        return {j: one for j, one in found.items() if isinstance(one, Ratio) and not one.is_factor}

    def poles(self, piece: int) -> list[Polynomial]:
        """Denominators whose zeros lie in a piece, though perhaps not in the user's domain."""
        own = [*self._cases_of_pieces[piece].poles, *(r.q for r in self._ratios(piece).values())]
        return [self.renumbered(q) for q in own]

    def is_on_pole(self, image: Array, lifted: Array, piece: int) -> bool:
        """Whether a point of a piece is there only because a denominator vanishes.

        `image` is the image of the user's point that `lifted` stands for.
        """
        for k in (self._places[j] for j in self._ratios(piece)):
            if image[k] is None or abs(to_float(image[k]) - lifted[k]) > POLE * (
                1 + abs(lifted[k])
            ):
                return True
        return not all(q(image.tolist()) for q in self.poles(piece))

    def in_user_variables(self, coordinates: Sequence[sp.Expr]) -> tuple[sp.Expr, ...]:
        """`backward` for expressions, where no angle has an arc."""
        values = dict(zip(self._numbers, coordinates))
        for j, k in self.parser.imaginary.items():
            values[j] += sp.I * values[k]
        for j, angle in self.parser.angles.items():
            values[j] = sp.atan2(values[angle.sine], values[angle.cosine]) / angle.unit
        return tuple(values[j] for j in range(len(self.variables)))

    def extent(self, piece: int) -> Array:
        """For each of the user's variables: its two ends in a piece, a centre, and a unit."""
        own = self.pieces[piece]
        table = np.array([*own.box.floats(), *own.own_scaling.floats])
        columns = []
        for j in range(len(self.variables)):
            if angle := self.parser.angles.get(j):
                ends = zip(self._cases_of_pieces[piece].spans[j], (-np.inf, np.inf))
                bounds = [far if end is None else to_float(end) for end, far in ends]
                columns.append([*bounds, 0, np.pi / float(angle.unit)])
            else:
                columns.append(table[:, self._places[j]].tolist())
        return np.transpose(columns)

    @property
    def has_arcs(self) -> bool:
        return any(
            span != (None, None) for one in self._cases_of_pieces for span in one.spans.values()
        )

    @property
    def is_onto(self) -> bool:
        """Whether every point of the pieces stands for one of the user's domain."""
        return not self.has_arcs and not any(map(self.poles, range(len(self.pieces))))

    @cached_property
    def _memberships(self) -> list[Membership]:
        return [Membership(piece) for piece in self.pieces]

    def contains(self, points: Array, tol: float) -> Array:
        """Which of the user's points have an image that is a member of a piece."""
        images = self.images(points)
        inside = np.zeros(len(points), dtype=bool)
        for case, membership in zip(self._cases_of_pieces, self._memberships):
            own = images.copy()
            own[:, [self._places[j] for j in self._idle(case)]] = 0
            open_ = ~inside
            for j, span in case.spans.items():
                for end, sign in zip(span, (1, -1)):
                    if end is not None:
                        open_ &= sign * (points[:, j].real - float(end)) >= -tol - 1e-15 * abs(
                            float(end)
                        )
            inside[open_] = membership.contains(own[open_], tol)
        return inside
