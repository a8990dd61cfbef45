"""A domain and some expressions on it, as basic sets and polynomials in real coordinates.

Every point of the domain at which the expressions have values has an image in the lifted sets, and
there the polynomials have those values. So a bound on the lifted sets is one on the domain. The
lift uses no solver and always gives the same result, so a checker can make it again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import sympy as sp

from ...algebra.parsing import NotPolynomial, Quotient
from ...algebra.polynomial import Polynomial
from ...budget import Budget
from ..basic import BasicSet, Factorisation
from ..relations import Clause, Relation, check_piece_count
from . import cases as steps
from .cases import MOST_CASES, Case
from .convex import squares_to_name
from .expressions import is_matrix_entry
from .imaginary import UNIT, real_and_imaginary
from .matrices import cholesky_factor, hermitian, symmetric_functions, symmetry_equalities
from .reader import LiftingParser
from .turns import circular_equalities, misused_angle

# Matrices up to this size are described without new variables.
SMALL_MATRIX = 2
# A new coordinate is named by its term, unless that takes more characters than this.
LONGEST_NAME = 40


class LiftedSets:
    """`objective` times `sign` is to be minimised. `integrands` must keep their exact values.

    Without `factors`, no matrix inequality and no norm gets the variables of a factorisation. With
    `termwise`, the objective's fractions get new variables even if it is a rational function.

    With `constants`, each irrational number is one of the last coordinates, with a tiny range.
    Without, it is rounded. With `factors` that happens last, so that a proof about the rounded
    lift carries over to the other, constraint by constraint.

    Attributes:
        objective: A numerator, and the factors of a denominator with their powers.
        doubtful_factors: Those factors that were not written as a positive number plus squares.
        is_trivial: The coordinates are the user's own variables.
        is_plain: What is more, everything was written as a polynomial with rational coefficients.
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
        termwise: bool = False,
        constants: bool = False,
        budget: Budget | None = None,
    ) -> None:
        self.variables = variables
        relations = [relation for clause in clauses for relation in clause.relations]
        sides = [side for relation in relations for side in (relation.left, relation.right)]
        expressions = [objective, *integrands, *sides]
        parser = LiftingParser(variables, expressions, budget or Budget(), constants or factors)
        self.parser = parser
        self.termwise = termwise
        # These constants are variables to the parser, and are rounded on the way out.
        self._hidden = {} if constants else parser.constants
        self._has_factors = factors
        self._integrands = integrands

        parser.name_squares(squares_to_name(objective, sign, clauses, len(variables)))
        numerator, denominator = parser.objective(objective, termwise)
        exact = [parser.real(parser(one, "the integrand"), "the integrand") for one in integrands]
        self.rounded = parser.take_rounded() or bool(self._hidden)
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
        self._are_rounded = [rounded for _, rounded in found]
        self._clauses = clauses
        self._in_use = self._variables_in_use([numerator, *kept])
        self._numbers = [j for j in self._in_use if j not in self._hidden]
        self._places = {j: k for k, j in enumerate(self._numbers)}
        self.is_trivial = self._numbers == list(range(len(variables)))
        self.is_plain = self.is_trivial and parser.is_plain and not (relations or self.is_rounded)
        self.objective: Quotient = (
            self.renumbered(numerator),
            {self.renumbered(q): power for q, power in denominator.items()},
        )
        self.doubtful_factors = [
            self.renumbered(q) for q in denominator if parser.floors.get(q, 0) <= 0
        ]
        self.integrands = tuple(map(self.renumbered, exact))

    @property
    def is_rounded(self) -> bool:
        """Whether an irrational number was rounded anywhere, but for the ends of arcs."""
        return any(self._are_rounded)

    @cached_property
    def pieces(self) -> tuple[BasicSet, ...]:
        """The lifted sets. Their variables are the `coordinates`."""
        if not self.is_trivial or any(clause.relations for clause in self._clauses):
            return tuple(map(self._piece, self._cases_of_pieces, self._are_rounded))
        # The user's own sets keep what has been worked out about them.
        own = [clause.polynomial for clause in self._clauses]
        return tuple(replace(one, rounded=True) if self.rounded else one for one in own)

    def _read(self, clause: Clause) -> tuple[Case, list[Polynomial]]:
        """The clause as one case, and those of its constraints whose coefficients were rounded."""
        cases = [Case(clause.polynomial.g, clause.polynomial.h)]
        irrational: list[Polynomial] = []
        for relation in (*clause.relations, *circular_equalities(clause, self.parser)):
            case = self._relation(relation)
            cases.append(case)
            if self.parser.take_rounded():
                irrational += [*case.g, *case.h[:1], *case.needed, *(p for p, _ in case.fractions)]
        return Case.intersection(cases), irrational

    def _relation(self, relation: Relation) -> Case:
        parser = self.parser
        name = relation.name
        if relation.kind == "psd":
            return self._matrix_inequality(relation.left, name)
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

    def _matrix_inequality(self, matrix: sp.ImmutableMatrix, name: str) -> Case:
        parser = self.parser
        rows = [[parser(entry, name) for entry in row] for row in matrix.tolist()]
        entries = {j for j, one in enumerate(self.variables) if is_matrix_entry(one)}
        rows, h = symmetry_equalities(rows, entries)
        rows = hermitian(rows, name, parser.constants)
        if len(rows) > SMALL_MATRIX and self._has_factors:
            found = cholesky_factor(rows, parser)
            needed = tuple(entry for row in found.factor for entry in row)
            return Case((), tuple(h), needed=needed, factorisations=(found,))
        functions = symmetric_functions(rows, parser)
        if len(rows) == SMALL_MATRIX:
            # With the determinant, these two say as much as the trace, and bound variables.
            functions[:1] = [rows[0][0], rows[1][1]]
        return Case(tuple(functions), tuple(h))

    def _cases(
        self, first: Case, minimised: list[Polynomial], kept: list[Polynomial], room: int
    ) -> list[Case]:
        simple = self._simplified(first, room)
        room = max(room // len(simple), 1)
        return [
            case
            for one in simple
            for case in steps.with_definitions(
                one, self.parser, minimised, kept, room, self._has_factors
            )
        ]

    def _simplified(self, first: Case, room: int) -> list[Case]:
        """The cases in which only the definitions of the new variables are still missing."""
        parser = self.parser
        simple = steps.without_simple_terms(first, parser, room)
        arcs = (steps.with_arcs(case, parser) for case in simple)
        return [part for case in arcs for part in steps.without_fractions(case, parser)]

    def _is_rounded(self, clause: Clause, irrational: list[Polynomial], case: Case) -> bool:
        """Arcs allow for the rounding of their ends, so constraints on angles do not count."""
        definitions = self.parser.definitions
        held = (steps.depended_on([p], definitions) - definitions.keys() for p in irrational)
        angles = self.parser.angles.keys()
        if self._hidden and any(self._hidden.keys() & p.variables for p in case.g + case.h):
            return True
        return clause.polynomial.rounded or not all(own and own <= angles for own in held)

    def _variables_in_use(self, polynomials: list[Polynomial]) -> list[int]:
        parser = self.parser
        if parser.count == len(self.variables):
            return list(range(parser.count))
        constraints = [p for case in self._cases_of_pieces for p in case.g + case.h + case.poles]
        used = steps.depended_on([*polynomials, *constraints], parser.definitions)
        for j in used & parser.angles.keys():
            raise misused_angle(self.variables[j])
        own = set(range(len(self.variables))) - parser.angles.keys()
        numbers = used | own | set(parser.imaginary.values())
        return sorted(numbers, key=lambda j: (j in parser.constants, j))

    def renumbered(self, p: Polynomial) -> Polynomial:
        """One of the parser's polynomials, in the coordinates."""
        p = p.composed(self._hidden)
        return p if self.is_trivial else p.renumbered(self._places)

    @property
    def constants(self) -> dict[int, Polynomial]:
        """The coordinates that stand for irrational numbers, with their rounded values."""
        known = self.parser.constants
        return {k: known[j] for k, j in enumerate(self._numbers) if j in known}

    def polynomial(self, part: sp.Expr, name: str) -> Polynomial:
        """An expression in the coordinates. `NotPolynomial` if it is no polynomial in them."""
        p = self.parser(part, name).composed(self._hidden)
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
        equalities = [*case.h, *map(Polynomial.variable, idle)]
        # Once a radical is rounded, its own equation no longer holds.
        equalities = [p for p in equalities if not self._is_radical_equation(p)]
        h = dict.fromkeys(p for p in map(self.renumbered, equalities) if p)
        inequalities = map(self.renumbered, case.g)
        g = dict.fromkeys(p for p in inequalities if (p.degree or p.offset < 0) and p not in h)
        factorisations = tuple(
            Factorisation(self._renumbered_rows(one.matrix), self._renumbered_rows(one.factor))
            for one in case.factorisations
        )
        return BasicSet(self.coordinates, tuple(g), tuple(h), rounded, factorisations)

    def _is_radical_equation(self, p: Polynomial) -> bool:
        if len(p.variables) != 1 or (j := p.variables[0]) not in self._hidden:
            return False
        return p in self.parser.definitions[j].constraints(Polynomial.variable(j))[1]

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
        for j in self._hidden:
            symbols[j] = parser.definitions[j].expression(symbols)
        for j in sorted(self._numbers):
            term = (
                parser.definitions[j].expression(symbols)
                if j in parser.definitions
                else terms.get(j)
            )
            if term is None:
                continue
            is_call = isinstance(term, sp.Function | sp.Max | sp.NumberSymbol) or (
                term.is_Pow and 2 * term.exp == 1
            )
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
