"""The border with sympy: one walk of an expression, and the way back."""

import math
import numbers
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import sympy as sp
from flint import fmpq

from .bases import LARGEST_MATRIX, basis_size
from .exact import ONE, Monomial, Polynomial, to_float

MAX_DEGREE = 400
QUICK_PRODUCT = 100_000  # Pairs of terms that are multiplied in a fraction of a second.
TYPED_DIGITS = 12  # A float this short was typed as a decimal, and means that decimal.
IRRATIONAL_DIGITS = 40


class NotPolynomial(ValueError):
    """An expression has a term that no polynomial has."""


class TooLarge(ValueError):
    """The work asked for is past a stated limit of size."""


def as_expression(value: Any, name: str) -> sp.Expr:
    """A sympy expression, from one or from a number. Text is never evaluated."""
    if isinstance(value, sp.Poly):
        return value.as_expr()
    if isinstance(value, sp.Expr) and not value.is_Matrix:
        return value
    if isinstance(value, numbers.Rational) and not isinstance(value, bool):
        return sp.Rational(int(value.numerator), int(value.denominator))
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return sp.Float(float(value))
    if isinstance(value, str):
        raise TypeError(
            f"{name} is the string {value!r}, and strings are never evaluated. "
            "Build it from symbols: x, y = sympy.symbols('x y')."
        )
    raise TypeError(f"{name} must be a sympy expression or a number, not {type(value).__name__}")


def by_name(symbols: Iterable[sp.Symbol]) -> list[sp.Symbol]:
    """Symbols in the default order: by name, with x2 before x10."""

    def key(symbol: sp.Symbol) -> list[Any]:
        parts = re.split(r"([0-9]+)", str(symbol))
        return [int(part) if i % 2 else part for i, part in enumerate(parts)]

    return sorted(symbols, key=key)


def _number(node: sp.Number) -> fmpq:
    """The value of a rational or a float. A float with few digits means that decimal."""
    if node.is_Rational:
        return fmpq(node.p, node.q)
    negative, mantissa, exponent, bits = node._mpf_
    mantissa = -int(mantissa) if negative else int(mantissa)
    if node._prec <= 53 and abs(exponent + bits) < 1000:
        number = math.ldexp(mantissa, exponent)
        if float(typed := f"{number:.{TYPED_DIGITS}g}") == number:
            return fmpq(*Fraction(typed).as_integer_ratio())
    return fmpq(mantissa << exponent) if exponent >= 0 else fmpq(mantissa, 1 << -exponent)


class Parser:
    """Reads expressions in given variables. `rounded` is set once an irrational number is met."""

    def __init__(self, variables: Sequence[sp.Symbol]) -> None:
        self.numbers = {symbol: index for index, symbol in enumerate(variables)}
        self.rounded = False
        self._known: dict[sp.Basic, Polynomial] = {}

    def __call__(self, expression: Any, name: str) -> Polynomial:
        self._name = name
        return self._walk(as_expression(expression, name))

    def _walk(self, node: sp.Expr) -> Polynomial:
        if node.is_Add:
            return Polynomial.total(self._product(term) for term in node.args)
        if node not in self._known:
            self._known[node] = self._product(node) if node.is_Mul else self._factor(node)
        return self._known[node]

    def _product(self, node: sp.Expr) -> Polynomial:
        value, powers, others = ONE, {}, []  # type: fmpq, dict[int, int], list[Polynomial]
        for factor in node.args if node.is_Mul else (node,):
            if factor.is_Float or factor.is_Rational:
                value *= _number(factor)
                continue
            part = self._walk(factor)
            if len(part.terms) == 1:
                ((monomial, coefficient),) = part.terms.items()
                value *= coefficient
                for variable, power in monomial:
                    powers[variable] = powers.get(variable, 0) + power
            else:
                others.append(part)
        product = Polynomial({tuple(sorted(powers.items())): value})
        for part in others:
            product = self._times(product, part)
        return product

    def _times(self, left: Polynomial, right: Polynomial) -> Polynomial:
        width = len({*left.variables, *right.variables})
        self._check_expansion(len(left.terms) * len(right.terms), width, left.degree + right.degree)
        return left * right

    def _check_expansion(self, pairs: int, width: int, degree: int) -> None:
        """Refuse a slow expansion whose result no relaxation could hold anyway."""
        side = basis_size(width, math.ceil(degree / 2))
        if degree > MAX_DEGREE or (pairs > QUICK_PRODUCT and side > LARGEST_MATRIX):
            raise TooLarge(
                f"{self._name} is too large: it couples {width} variable(s) at degree "
                f"{degree:,}, which needs "
                f"a matrix of side {min(side, 10**18):,} or more (the limits are degree "
                f"{MAX_DEGREE} and side "
                f"{LARGEST_MATRIX:,}). Try naming its sums and powers with new variables and "
                "equalities."
            )

    def _factor(self, node: sp.Expr) -> Polynomial:
        if node in self.numbers:
            return Polynomial.variable(self.numbers[node])
        if node.is_Float or node.is_Rational:
            return Polynomial.constant(_number(node))
        if node.is_Symbol or isinstance(node, sp.Indexed):
            raise ValueError(self._undeclared(node))
        if node.is_Pow and node.exp.is_Number and node.exp.is_finite and node.exp > 0:
            power = int(node.exp)
            if (node.exp - power).is_zero:
                return self._power(self._walk(node.base), power)
        if not node.free_symbols:
            return self._irrational(node)
        raise NotPolynomial(
            f"{self._name} is not a polynomial: it holds {node}. Name that term with a new "
            "variable and a polynomial constraint (t**2 = x and t >= 0 for sqrt(x)), or "
            "approximate it by a polynomial."
        )

    def _power(self, base: Polynomial, power: int) -> Polynomial:
        width, degree = len(base.variables), base.degree * power
        if not width:
            return Polynomial.constant(base.offset**power)
        terms = math.comb(len(base.terms) + min(power, MAX_DEGREE) - 1, min(power, MAX_DEGREE))
        self._check_expansion(terms * len(base.terms), width, degree)
        return base**power

    def _irrational(self, node: sp.Expr) -> Polynomial:
        value = node.evalf(IRRATIONAL_DIGITS)
        if not (value.is_Float or value.is_Rational):
            raise ValueError(
                f"{self._name} has the coefficient {node}, which is not a finite real number. "
                "Check the data that it was built from."
            )
        self.rounded = True
        return Polynomial.constant(_number(value))

    def _undeclared(self, symbol: sp.Expr) -> str:
        if any(str(known) == str(symbol) for known in self.numbers):
            return (
                f"{self._name} holds a symbol {symbol} that differs from the variable of that "
                "name in its assumptions. Use the same Symbol object in both."
            )
        names = [str(known) for known in self.numbers]
        listed = ", ".join(names if len(names) <= 8 else [*names[:7], "..."])
        return (
            f"{self._name} holds the symbol {symbol}, which is not among the variables "
            f"({listed}). Add it to the domain's `variables`, or substitute a number for it."
        )


def parse(expression: Any, variables: Sequence[sp.Symbol], name: str = "expression") -> Polynomial:
    """Check a sympy polynomial and give its exact terms. `name` is used in errors.

    >>> x, y = sp.symbols("x y")
    >>> parse((x + y / 2) ** 2, [x, y]).degree
    2
    """
    if not isinstance(variables, Sequence) or not all(isinstance(v, sp.Symbol) for v in variables):
        raise TypeError("variables must be a list of sympy symbols")
    return Parser(variables)(expression, name)


def to_sympy(polynomial: Polynomial, variables: Sequence[sp.Expr], exact: bool = True) -> sp.Expr:
    """A polynomial in monomials as an expression, with rational or with float coefficients."""

    def term(monomial: Monomial, value: fmpq) -> sp.Expr:
        number = sp.Rational(int(value.p), int(value.q)) if exact else sp.Float(to_float(value))
        return sp.Mul(number, *(variables[j] ** power for j, power in monomial))

    return sp.Add(*(term(monomial, value) for monomial, value in polynomial.terms.items()))
