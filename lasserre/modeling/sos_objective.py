"""The objective of a sum-of-squares program, as a linear one under matrix inequalities."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.parsing import NotPolynomial, Parser, as_expression
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, read_float, to_float
from ..algebra.squares import completed_squares
from ..common import Array
from ..sdp import conic
from ..sdp.objectives import LogPhi
from ..sdp.program import Block
from .affine import Affine, as_affine, unknowns
from .compilation import Compilation
from .convex import Convex, Phi, SymbolicPhi, as_minimum, norm, sum_squares

NOT_CONVEX = (
    "the objective must be convex if minimised, and concave if maximised: a sum of linear terms, "
    "a convex quadratic, absolute values and norms of the unknowns, or `phi`"
)


class SOSObjective:
    """`sign` times the user's objective is `gain` times the least value of `linear`.

    That is over `extra` more unknowns, which are numbered after the user's. They must make each
    of `forms` nonnegative: a quadratic form in so many variables, numbered after all unknowns.
    """

    def __init__(self, given: Any, symbols: Sequence[sp.Symbol], sign: int) -> None:
        self._given = given if isinstance(given, SymbolicPhi) else as_expression(given, "objective")
        self._parser = Parser(symbols)
        self._count = len(symbols)
        self.extra = 0
        self.gain = 1.0
        self.forms: list[tuple[int, Polynomial]] = []
        if isinstance(self._given, SymbolicPhi):
            self._vector = unknowns(self._count)
            entries = [[self._affine_in(e) for e in row] for row in self._given.matrix.tolist()]
            self._lift(Phi(as_affine(entries), self._given.q, self._given.transform), sign)
            return
        terms = sp.Add.make_args(self._given * sign)
        roots = [term for term in terms if not term.is_polynomial(*symbols)]
        self.linear = self._read(self._given * sign - sp.Add(*roots))
        if roots or self.linear.degree > 1:
            self._vector = unknowns(self._count)
            self._lift(sum(map(self._norm, roots), self._quadratic(self.linear)), 1)

    def __call__(self, values: Mapping[sp.Symbol, sp.Expr]) -> float:
        if isinstance(self._given, SymbolicPhi):
            return self._given.at(values)
        return float(self._given.xreplace(values))

    def _read(self, expression: sp.Expr) -> Polynomial:
        try:
            return self._parser(expression, "the objective")
        except NotPolynomial:
            raise ValueError(NOT_CONVEX) from None

    def _affine_in(self, expression: sp.Expr) -> Affine:
        return self._affine(self._read(expression))

    def _affine(self, p: Polynomial) -> Affine:
        if p.degree > 1:
            raise ValueError(NOT_CONVEX)
        slopes = np.zeros(self._count)
        for word, value in p.terms.items():
            if word:
                slopes[word[0][0]] = to_float(value)
        return self._vector @ slopes + to_float(p.offset)

    def _completed(self, p: Polynomial) -> tuple[list[Affine], Polynomial]:
        """Affine functions and a linear rest, such that p is the rest plus their squares."""
        if p.degree > 2:
            raise ValueError(NOT_CONVEX)
        squares, rest = completed_squares(p)
        if rest.degree > 1:
            raise ValueError(NOT_CONVEX)
        return [self._affine(root) * math.sqrt(to_float(d)) for d, root in squares], rest

    def _quadratic(self, p: Polynomial) -> Convex:
        roots, rest = self._completed(p)
        linear = Convex(self._affine(rest))
        return linear + sum_squares(roots) if roots else linear

    def _norm(self, term: sp.Expr) -> Convex:
        """From a positive multiple of an absolute value, or of the root of a sum of squares."""
        factor, root = term.as_independent(*term.free_symbols, as_Add=False)
        is_root = isinstance(root, sp.Pow) and root.exp == sp.S.Half
        if not (is_root or isinstance(root, sp.Abs)) or not factor > 0:
            raise ValueError(NOT_CONVEX)
        inner = self._read(root.args[0])
        roots, rest = self._completed(inner if is_root else inner * inner)
        if rest.degree or rest.offset < 0:
            raise ValueError(NOT_CONVEX)
        if rest:
            roots.append(as_affine(math.sqrt(to_float(rest.offset))))
        return norm(roots) * float(factor)

    def _lift(self, objective: Convex | Phi, sign: int) -> None:
        """Take the conic form that a moment problem gives to the same objective."""
        linear, smooth, conditions = as_minimum(objective, sign)
        # The user's unknowns are mentioned first, so that they keep their numbers.
        linear = self._vector.sum() * 0 + linear
        program = conic.linearised(Compilation(1, linear, smooth, conditions).problem.program)
        if smooth and isinstance(smooth[0], LogPhi):
            self.gain = conic.unit(smooth[0])
        self.extra = program.width - self._count
        self.linear = _linear(program.cost, np.arange(program.width), linear.constant.item())
        self.forms = [(block.size, _form(block, program.width)) for block in program.blocks]


def _linear(slopes: Array, columns: Array, constant: float) -> Polynomial:
    pairs = zip(columns.tolist(), slopes.tolist())
    terms = (Polynomial.variable(j) * read_float(c) for j, c in pairs if c)
    return Polynomial.total(terms) + read_float(constant)


def _form(block: Block, first: int) -> Polynomial:
    """z' block z, where the variables z are numbered from `first`."""
    constant = block(np.zeros(first))
    matrix = block.matrix
    terms = []
    for i, j in zip(*np.triu_indices(block.size)):
        row = slice(*matrix.indptr[i * block.size + j :][:2])
        entry = _linear(matrix.data[row], block.columns[matrix.indices[row]], constant[i, j])
        product = Polynomial.variable(first + int(i)) * Polynomial.variable(first + int(j))
        terms.append(entry * product * (ONE if i == j else 2 * ONE))
    return Polynomial.total(terms)
