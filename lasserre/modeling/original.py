"""A problem as the user wrote it: its lift, and its way to and from a certificate file."""

from __future__ import annotations

import math
from dataclasses import dataclass

import sympy as sp
from flint import fmpq

from ..algebra.parsing import is_complex, name_of, read_number, to_rational, written_out
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import rational, to_float
from ..budget import Budget
from ..certificates.proof import Constraints
from ..certificates.statement import (
    ARITIES,
    CONSTANTS,
    Operation,
    StatedRelation,
    StatedSet,
    Statement,
    Variable,
)
from ..hierarchy.fractions import lowest_terms
from ..sets.basic import BasicSet
from ..sets.domain import Domain
from ..sets.lifting.expressions import MatrixEntry, is_matrix_entry, with_real_variables
from ..sets.lifting.lift import Lift
from ..sets.relations import Clause, Relation

HEADS = {getattr(sp, head): head for head in ARITIES if hasattr(sp, head)}
HEADS[sp.adjoint] = "conjugate"


@dataclass(frozen=True, eq=False)
class Original:
    """If there are `terms`, the objective is the sum of their numbers times their expressions, and
    each expression was lifted on its own. `termwise` is as in `Lift`."""

    variables: tuple[sp.Symbol, ...]
    clauses: tuple[Clause, ...]
    objective: sp.Expr
    terms: tuple[tuple[sp.Rational, sp.Expr], ...] = ()
    termwise: bool = False

    @property
    def domain(self) -> Domain:
        return Domain.of(self.clauses)

    def lift(self, upper: bool, constants: bool, budget: Budget | None = None) -> Lift:
        return Lift(
            self.variables,
            self.clauses,
            sp.S.Zero if self.terms else self.objective,
            -1 if upper else 1,
            integrands=[part for _, part in self.terms],
            termwise=self.termwise,
            constants=constants,
            budget=budget,
        )

    def lifted_objective(self, lift: Lift) -> tuple[Polynomial, Polynomial]:
        """Its numerator and its denominator, in lowest terms."""
        if self.terms:
            pairs = zip(self.terms, lift.integrands)
            total = Polynomial.total(p * read_number(number) for (number, _), p in pairs)
            return total, Polynomial.constant(1)
        numerator, factors = lowest_terms(*lift.objective)
        return numerator, lift.parser.expanded(factors)

    def statement(self) -> Statement:
        table = _ExpressionTable(self.variables)
        sets = []
        for clause in self.clauses:
            relations = []
            for one in clause.relations:
                sides = one.left if one.kind == "psd" else (one.left, one.right)
                relations.append(StatedRelation(one.kind, tuple(map(table.number, sides))))
            polynomials = Constraints(clause.polynomial.g, clause.polynomial.h)
            sets.append(StatedSet(polynomials, tuple(relations)))
        objective = None if self.terms else table.number(self.objective)
        terms = tuple((read_number(number), table.number(part)) for number, part in self.terms)
        kinds = (
            "complex" if is_complex(one) else "entry" if is_matrix_entry(one) else "real"
            for one in self.variables
        )
        variables = tuple(map(Variable, distinct_names(self.variables), kinds))
        operations = tuple(table.operations)
        return Statement(variables, operations, objective, terms, self.termwise, tuple(sets))

    @classmethod
    def of(cls, statement: Statement) -> Original:
        """Expressions are built as they stand, since sympy's own order would change the lift."""
        variables = tuple(map(_symbol, statement.variables))
        built: list[sp.Expr] = list(variables)
        for one in statement.operations:
            built.append(_expression(one, [built[k] for k in one.parts]))
        clauses = []
        for stated in statement.domain:
            relations = [
                _relation(one.kind, [built[k] for k in one.sides]) for one in stated.relations
            ]
            own = BasicSet(variables, stated.polynomials.nonnegative, stated.polynomials.vanishing)
            clauses.append(Clause(own, tuple(relations)))
        terms = tuple((to_rational(number), built[k]) for number, k in statement.terms)
        if statement.objective is None:
            objective = sp.Add(*(sp.Mul(*term, evaluate=False) for term in terms), evaluate=False)
        else:
            objective = built[statement.objective]
        return cls(variables, tuple(clauses), objective, terms, statement.termwise)


def distinct_names(variables: tuple[sp.Symbol, ...]) -> tuple[str, ...]:
    """Dummy symbols may share a name. The later ones are given primes."""
    names: dict[str, None] = {}
    for symbol in variables:
        name = name_of(symbol)
        while name in names:
            name += "'"
        names[name] = None
    return tuple(names)


class _ExpressionTable:
    """Numbers expressions, and lists the operations that they are made of."""

    def __init__(self, variables: tuple[sp.Symbol, ...]) -> None:
        self.operations: list[Operation] = []
        self._count = len(variables)
        self._variables = {variable: j for j, variable in enumerate(variables)}
        # Each node is kept beside its number, so that no other object can take its id.
        self._known: dict[int, tuple[sp.Expr, int]] = {}

    def number(self, node: sp.Expr) -> int:
        if id(node) not in self._known:
            self._known[id(node)] = node, self._new_number(node)
        return self._known[id(node)][1]

    def _new_number(self, node: sp.Expr) -> int:
        if node in self._variables:
            return self._variables[node]
        if node.is_Rational or node.is_Float:
            operation = _number(node)
        elif (head := HEADS.get(type(node) if node.args else node)) is not None:
            operation = Operation(head, tuple(map(self.number, node.args)), None)
        else:
            plain = node.args[0] if isinstance(node, sp.transpose) else written_out(node)
            plain = with_real_variables(node) if plain is node else plain
            if plain == node:
                raise ValueError(
                    f"this certificate cannot be saved: the file format has no form for {node}. "
                    "`verify()` can still check it."
                )
            return self.number(plain)
        self.operations.append(operation)
        return self._count + len(self.operations) - 1


def _number(node: sp.Number) -> Operation:
    """A float keeps its binary value, since what it means depends on where it stands."""
    is_double = node.is_Float and math.isfinite(float(node))
    if is_double and read_number(sp.Float(float(node))) == read_number(node):
        return Operation("float", (), rational(float(node)))
    return Operation("rational", (), read_number(node))


def _symbol(variable: Variable) -> sp.Symbol:
    if variable.kind == "complex":
        return sp.Symbol(variable.name, complex=True)
    return MatrixEntry(variable.name) if variable.kind == "entry" else sp.Symbol(variable.name)


def _expression(operation: Operation, parts: list[sp.Expr]) -> sp.Expr:
    head = operation.head
    if isinstance(operation.number, fmpq):
        number = operation.number
        return sp.Float(to_float(number)) if head == "float" else to_rational(number)
    kind = getattr(sp, head)
    if head in ("Max", "Min"):
        # Even unevaluated, these would sort their parts.
        return sp.Expr.__new__(kind, *parts)
    return kind if head in CONSTANTS else kind(*parts, evaluate=False)


def _relation(kind: str, sides: list[sp.Expr]) -> Relation:
    if kind == "psd":
        size = math.isqrt(len(sides))
        return Relation("psd", sp.ImmutableMatrix(size, size, sides), sp.S.Zero, "a relation")
    return Relation("=" if kind == "=" else ">=", sides[0], sides[1], "a relation")
