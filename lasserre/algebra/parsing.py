"""The border with sympy: one walk of an expression, and the way back.

An expression may be very deep, or share a part so often that it is exponentially long as a tree.
So the walks keep their own stack, and visit each shared part once.
"""

import math
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import sympy as sp
from flint import fmpq

from ..budget import Budget, TooLarge
from .basis import basis_size
from .polynomial import Polynomial, Word
from .rationals import ONE, read_float, to_float

MAX_DEGREE = 400
# No relaxation that can be solved has more moments than this, so no expansion may have more terms.
MAX_TERMS = 1_000_000
# A pair of terms is multiplied in about this many seconds, at worst.
SECONDS_PER_PAIR = 2e-6
IRRATIONAL_DIGITS = 40


class NotPolynomial(ValueError):
    """An expression has a term that no polynomial has."""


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

    def key(symbol: sp.Symbol) -> list[int | str]:
        parts = re.split(r"([0-9]+)", getattr(symbol, "name", ""))
        return [int(part) if i % 2 else part for i, part in enumerate(parts)]

    return sorted(symbols, key=key)


def symbols_of(*expressions: sp.Basic) -> set[sp.Symbol]:
    """The free symbols of expressions or relations."""
    symbols: set[sp.Symbol] = set()
    seen = set()
    stack = list(expressions)
    while stack:
        node = stack.pop()
        if node.is_Symbol:
            symbols.add(node)
        elif node.args and id(node) not in seen:
            seen.add(id(node))
            if _is_arithmetic(node) or node.is_Relational or node.is_Boolean:
                stack += node.args
            else:
                symbols |= node.free_symbols
    return symbols


def _is_arithmetic(node: sp.Basic) -> bool:
    return node.is_Add or node.is_Mul or node.is_Pow


def _whole_power(node: sp.Expr) -> int | None:
    """The exponent, if the node is a power and that is an integer."""
    if not node.is_Pow or not node.exp.is_Number or not node.exp.is_finite:
        return None
    power = int(node.exp)
    return power if node.exp.is_Integer or (node.exp - power).is_zero else None


def _bottom_up(root: sp.Expr, is_done: Callable[[sp.Expr], bool]) -> Iterator[sp.Expr]:
    """The parts of an expression that are not done, each after its own parts."""
    stack = [(root, False)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif not is_done(node):
            stack.append((node, True))
            if node.is_Add or node.is_Mul:
                stack += [(part, False) for part in node.args if not is_done(part)]
            elif _whole_power(node) is not None:
                stack.append((node.base, False))


def _number(node: sp.Number) -> fmpq:
    """The value of a rational or a float. This is the only place where floats are read."""
    if node.is_Rational:
        return fmpq(node.p, node.q)
    negative, mantissa, exponent, bits = node._mpf_
    mantissa = -int(mantissa) if negative else int(mantissa)
    if node._prec <= 53 and abs(exponent + bits) < 1000:
        return read_float(math.ldexp(mantissa, exponent))
    return fmpq(mantissa << exponent) if exponent >= 0 else fmpq(mantissa, 1 << -exponent)


# A numerator, and the factors of the denominator with their powers.
Quotient = tuple[Polynomial, dict[Polynomial, int]]


class Parser:
    """Reads expressions in given variables. `rounded` is set once an irrational number is met."""

    def __init__(self, variables: Sequence[sp.Symbol], budget: Budget | None = None) -> None:
        self.numbers = {symbol: index for index, symbol in enumerate(variables)}
        self.rounded = False
        self._budget = budget or Budget()
        self._name = ""
        # Each node is kept beside its value, so that no other object can take its id.
        self._known: dict[int, tuple[sp.Expr, Quotient]] = {}

    def __call__(self, expression: Any, name: str) -> Polynomial:
        numerator, denominator = self.quotient(expression, name)
        if denominator:
            raise NotPolynomial(
                f"{name} is not a polynomial: it divides by "
                f"{to_sympy(next(iter(denominator)), list(self.numbers))}. Multiply through by "
                "the denominator, or name the quotient with a new variable and an equality."
            )
        return numerator

    def quotient(self, expression: Any, name: str) -> Quotient:
        """A rational function, over the least common denominator of its terms as written."""
        self._name = name
        root = as_expression(expression, name)
        known = self._known

        def is_done(node: sp.Expr) -> bool:
            return id(node) in known or node.is_Float or node.is_Rational

        for node in _bottom_up(root, is_done):
            self._budget.check()
            known[id(node)] = node, self._read(node)
        return self._value(root)

    def _value(self, node: sp.Expr) -> Quotient:
        if node.is_Float or node.is_Rational:
            return Polynomial.constant(_number(node)), {}
        return self._known[id(node)][1]

    def _read(self, node: sp.Expr) -> Quotient:
        if node.is_Mul:
            return self._product(node)
        if node.is_Add:
            return self._sum([self._value(part) for part in node.args])
        if node.is_Symbol or isinstance(node, sp.Indexed):
            if node not in self.numbers:
                raise ValueError(self._undeclared(node))
            return Polynomial.variable(self.numbers[node]), {}
        if (power := _whole_power(node)) is not None:
            return self._power(self._value(node.base), power)
        if not symbols_of(node):
            return self._irrational(node), {}
        raise NotPolynomial(
            f"{self._name} is not a polynomial: it holds {node}. Name that term with a new "
            "variable and a polynomial constraint (t**2 = x and t >= 0 for sqrt(x)), or "
            "approximate it by a polynomial."
        )

    def _sum(self, parts: list[Quotient]) -> Quotient:
        common: dict[Polynomial, int] = {}
        for _, denominator in parts:
            for factor, power in denominator.items():
                common[factor] = max(common.get(factor, 0), power)
        if not common:
            return Polynomial.total(numerator for numerator, _ in parts), common
        terms = []
        for numerator, denominator in parts:
            missing = {f: power - denominator.get(f, 0) for f, power in common.items()}
            terms.append(self._times(numerator, self.expanded(missing)))
        return Polynomial.total(terms), common

    def _product(self, node: sp.Expr) -> Quotient:
        value = ONE
        powers: dict[int, int] = {}
        denominator: dict[Polynomial, int] = {}
        sums = []
        for factor in node.args:
            if factor.is_Float or factor.is_Rational:
                value *= _number(factor)
                continue
            part, below = self._known[id(factor)][1]
            for divisor, power in below.items():
                denominator[divisor] = denominator.get(divisor, 0) + power
            if len(part.terms) != 1:
                sums.append(part)
                continue
            ((word, coefficient),) = part.terms.items()
            value *= coefficient
            for variable, power in word:
                powers[variable] = powers.get(variable, 0) + power
        product = Polynomial({tuple(sorted(powers.items())): value})
        for part in sums:
            product = self._times(product, part)
        return product, denominator

    def _power(self, base: Quotient, power: int) -> Quotient:
        numerator, denominator = base
        if power >= 0:
            return self.expanded({numerator: power}), {f: k * power for f, k in denominator.items()}
        if not numerator:
            raise ValueError(f"{self._name} divides by zero")
        above = self.expanded({factor: -k * power for factor, k in denominator.items()})
        if not numerator.degree:
            return above * numerator.offset**power, {}
        return above, {numerator: -power}

    def expanded(self, factors: dict[Polynomial, int]) -> Polynomial:
        """The product of powers of polynomials."""
        product = None
        for base, power in factors.items():
            count = len(base.terms)
            if power > 1 and base.degree:
                terms = math.comb(count + min(power, MAX_DEGREE) - 1, min(power, MAX_DEGREE))
                self._check_expansion(terms, len(base.variables), base.degree * power, count)
            product = base**power if product is None else self._times(product, base**power)
        return Polynomial.constant(1) if product is None else product

    def _times(self, left: Polynomial, right: Polynomial) -> Polynomial:
        width = len({*left.variables, *right.variables})
        self._check_expansion(len(left.terms) * len(right.terms), width, left.degree + right.degree)
        return left * right

    def _check_expansion(self, terms: int, width: int, degree: int, repeats: int = 1) -> None:
        """Refuse an expansion whose result no relaxation could hold, or that would end too late."""
        terms = min(terms, basis_size(width, min(degree, MAX_DEGREE)))
        if degree > MAX_DEGREE or terms > MAX_TERMS:
            raise TooLarge(
                f"{self._name} is too large: a part of it has degree {degree:,} in {width} "
                f"variable(s), and up to {min(terms, 10**18):,} terms (the limits are degree "
                f"{MAX_DEGREE} and {MAX_TERMS:,} terms). Try naming its sums and powers with new "
                "variables and equalities."
            )
        self._budget.reserve(terms * repeats * SECONDS_PER_PAIR)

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


def to_rational(value: fmpq) -> sp.Rational:
    return sp.Rational(int(value.p), int(value.q))


def to_sympy(polynomial: Polynomial, variables: Sequence[sp.Expr], exact: bool = True) -> sp.Expr:
    """A polynomial as an expression, with rational or with float coefficients."""

    def term(word: Word, value: fmpq) -> sp.Expr:
        number = to_rational(value) if exact else sp.Float(to_float(value))
        return sp.Mul(number, *(variables[j] ** power for j, power in word))

    return sp.Add(*(term(word, value) for word, value in polynomial.terms.items()))
