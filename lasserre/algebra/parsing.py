"""The border with sympy: one walk of an expression, and the way back.

An expression may be very deep, or share a part so often that it is exponentially long as a tree.
So the walks keep their own stack, and visit each shared part once.
"""

import functools
import math
import numbers
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import sympy as sp
from flint import fmpq
from sympy.matrices.expressions.matexpr import MatrixElement

from ..budget import Budget, TooLarge
from .basis import basis_size
from .polynomial import Polynomial, Word
from .rationals import ONE, read_float, to_float

MAX_DEGREE = 400
# No relaxation that can be solved has more moments than this, so no expansion may have more terms.
MAX_TERMS = 1_000_000
# A pair of terms is multiplied in about this many seconds, at worst.
SECONDS_PER_PAIR = 2e-6
# Irrational coefficients are rounded to this many digits.
IRRATIONAL_DIGITS = 40


class NotPolynomial(ValueError):
    """An expression has a term that no polynomial has."""


def as_expression(value: Any, name: str) -> sp.Expr:
    """A sympy expression, from one or from a number. Text is never evaluated."""
    if isinstance(value, sp.Poly):
        return value.as_expr()
    if isinstance(value, sp.Expr) and not value.is_Matrix:
        return value
    if is_matrix(value):
        if value.shape != (1, 1):
            raise TypeError(f"{name} is a matrix of shape {value.shape}, but must be a scalar")
        return value[0, 0]
    if isinstance(value, numbers.Rational) and not isinstance(value, bool):
        return sp.Rational(int(value.numerator), int(value.denominator))
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return sp.Float(float(value))
    if isinstance(value, complex):
        return sp.Float(value.real) + sp.I * sp.Float(value.imag)
    if isinstance(value, str):
        raise TypeError(
            f"{name} is the string {value!r}, and strings are never evaluated. "
            "Build it from symbols: x, y = sympy.symbols('x y')."
        )
    raise TypeError(f"{name} must be a sympy expression or a number, not {type(value).__name__}")


def is_matrix(value: Any) -> bool:
    return isinstance(value, sp.MatrixBase | sp.MatrixExpr)


def entries(matrix: sp.MatrixBase | sp.MatrixExpr) -> sp.ImmutableMatrix:
    """A matrix expression, such as R.T * R, written out entry by entry."""
    if not all(sp.sympify(size, strict=True).is_Integer for size in matrix.shape):
        raise ValueError(f"the matrix {matrix} has shape {matrix.shape}: give it a definite size")
    if isinstance(matrix, sp.MatrixBase):
        return sp.ImmutableMatrix(matrix)
    if isinstance(matrix, sp.MatAdd):
        return functools.reduce(operator.add, map(entries, matrix.args))
    if isinstance(matrix, sp.MatMul):
        parts = (entries(part) if is_matrix(part) else part for part in matrix.args)
        return functools.reduce(operator.mul, parts)
    return matrix.as_explicit()


def is_variable(node: Any) -> bool:
    """Whether it is a symbol, or one definite entry of an `IndexedBase` or a `MatrixSymbol`."""
    if isinstance(node, MatrixElement):
        return isinstance(node.parent, sp.MatrixSymbol) and node.i.is_Integer and node.j.is_Integer
    return isinstance(node, sp.Symbol | sp.Indexed)


def is_complex(variable: sp.Expr) -> bool:
    """Variables are real, unless they were declared with complex=True and not as real."""
    assumed = variable.assumptions0
    return bool(assumed.get("complex")) and not assumed.get("real")


def written_out(node: sp.Basic) -> sp.Basic:
    """A trace, a determinant, an entry of a product or a finite sum, in terms of its variables."""
    if isinstance(node, sp.Trace):
        return entries(node.arg).trace()
    if isinstance(node, sp.Determinant):
        return entries(node.arg).det(method="laplace")
    if isinstance(node, MatrixElement) and node.i.is_Integer and node.j.is_Integer:
        return node if is_variable(node) else entries(node.parent)[node.i, node.j]
    if isinstance(node, sp.Sum | sp.Product):
        index, first, last = node.limits[-1]
        if first.is_Integer and last.is_Integer and first <= last:
            inner = (
                node.func(node.function, *node.limits[:-1]) if node.limits[1:] else node.function
            )
            combine = sp.Add if isinstance(node, sp.Sum) else sp.Mul
            return combine(*(inner.subs(index, k) for k in range(first, last + 1)))
    return node


def name_of(variable: sp.Expr) -> str:
    return getattr(variable, "name", None) or str(variable)


def by_name(symbols: Iterable[sp.Symbol]) -> list[sp.Symbol]:
    """Symbols in the default order: by name, with x2 before x10."""

    def key(symbol: sp.Symbol) -> list[int | str]:
        parts = re.split(r"([0-9]+)", name_of(symbol))
        return [int(part) if i % 2 else part for i, part in enumerate(parts)]

    return sorted(symbols, key=key)


def parts_of(*expressions: sp.Basic) -> Iterator[sp.Basic]:
    """Each part of some expressions or relations, down to their variables and numbers."""
    # Each node is kept, so that no other object can take its id.
    seen: dict[int, sp.Basic] = {}
    stack = list(expressions)
    while stack:
        node = stack.pop()
        if id(node) in seen:
            continue
        seen[id(node)] = node
        yield node
        if node.is_Add or node.is_Mul or node.is_Pow:
            stack += node.args
        elif is_matrix(node):
            stack += entries(node)
        elif node.args and not is_variable(node):
            plain = written_out(node)
            stack += node.args if plain is node else [plain]


def symbols_of(*expressions: sp.Basic) -> set[sp.Symbol]:
    """The variables of expressions or relations."""
    return set(filter(is_variable, parts_of(*expressions)))


def whole_power(node: sp.Expr) -> int | None:
    """The exponent, if the node is a power and that is an integer."""
    if not node.is_Pow or not node.exp.is_Number or not node.exp.is_finite:
        return None
    power = int(node.exp)
    return power if node.exp.is_Integer or (node.exp - power).is_zero else None


def _bottom_up(
    root: sp.Expr, is_done: Callable[[sp.Expr], bool], parts: Callable[[sp.Expr], Sequence[sp.Expr]]
) -> Iterator[sp.Expr]:
    """The nodes of an expression that are not done, each after its own `parts`."""
    stack = [(root, False)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif not is_done(node):
            stack.append((node, True))
            stack += [(part, False) for part in parts(node) if not is_done(part)]


def read_number(node: sp.Number) -> fmpq:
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
        # For each sum that is being read: its monomials added up, and its other terms.
        self._sums: dict[int, tuple[Polynomial, list[sp.Expr]]] = {}

    def __call__(self, expression: Any, name: str) -> Polynomial:
        return self.quotient(expression, name)[0]

    def take_rounded(self) -> bool:
        """Whether an irrational number was met since this was last asked."""
        rounded = self.rounded
        if rounded:
            self._known.clear()
        self.rounded = False
        return rounded

    def quotient(self, expression: Any, name: str) -> Quotient:
        """The expression's value. Only a subclass that can divide gives it a denominator."""
        self._name = name
        root = as_expression(expression, name)
        known = self._known

        def is_done(node: sp.Expr) -> bool:
            return id(node) in known or node.is_Float or node.is_Rational

        for node in _bottom_up(root, is_done, self._parts):
            self._budget.check()
            known[id(node)] = node, self._read(node)
        return self._value(root)

    def _parts(self, node: sp.Expr) -> Sequence[sp.Expr]:
        """What must be read before a node. The monomials of a sum are read here, all at once."""
        if node.is_Add:
            self._sums[id(node)] = self._monomials(node)
            return self._sums[id(node)][1]
        if node.is_Mul:
            return () if self._is_whole(node) else node.args
        return () if whole_power(node) is None else (node.base,)

    def _is_whole(self, product: sp.Expr) -> bool:
        """Whether `_read` deals with a product itself, before its factors are read."""
        return False

    def _monomials(self, total: sp.Expr) -> tuple[Polynomial, list[sp.Expr]]:
        """The terms of a sum that are numbers times powers of real symbols, and the others."""
        pairs: dict[int, tuple[int, int]] = {}
        terms: dict[Word, fmpq] = {}
        others = []
        for term in total.args:
            value = ONE
            word = []
            for factor in term.args if term.is_Mul else (term,):
                if id(factor) in pairs:
                    word.append(pairs[id(factor)])
                elif factor.is_Float or factor.is_Rational:
                    value *= read_number(factor)
                elif pair := self._pair(factor):
                    word.append(pairs.setdefault(id(factor), pair))
                else:
                    break
            else:
                key = tuple(sorted(word))
                if key not in terms and len(dict(word)) == len(word):
                    terms[key] = value
                    continue
            others.append(term)
        return Polynomial(terms), others

    def _pair(self, factor: sp.Expr) -> tuple[int, int] | None:
        """The variable and the power, if the factor is a positive power of a real symbol."""
        base, power = factor.args if factor.is_Pow else (factor, sp.S.One)
        if not (base.is_Symbol and power.is_Integer and 0 < power.p <= MAX_DEGREE):
            return None
        return (self.numbers[base], power.p) if self._is_real(base) else None

    def _is_real(self, symbol: sp.Symbol) -> bool:
        """Whether a symbol is one of the variables, and stands for itself."""
        return symbol in self.numbers and not is_complex(symbol)

    def _value(self, node: sp.Expr) -> Quotient:
        if node.is_Float or node.is_Rational:
            return Polynomial.constant(read_number(node)), {}
        return self._known[id(node)][1]

    def _read(self, node: sp.Expr) -> Quotient:
        if node.is_Mul:
            return self._product(node)
        if node.is_Add:
            monomials, others = self._sums.pop(id(node))
            return (
                self._sum([(monomials, {}), *map(self._value, others)])
                if others
                else (monomials, {})
            )
        if is_variable(node):
            if node not in self.numbers:
                raise ValueError(self._undeclared(node))
            return self._variable(node), {}
        if (power := whole_power(node)) is not None:
            return self._power(self._value(node.base), power)
        if (plain := written_out(node)) is not node:
            return self.quotient(plain, self._name)
        if not symbols_of(node):
            return self._irrational(node), {}
        return self._function(node)

    def _variable(self, node: sp.Expr) -> Polynomial:
        if is_complex(node):
            raise NotPolynomial(
                f"{self._name} holds the complex symbol {node}, but only real variables will do "
                "here. Write it as x + I*y, with two plain symbols."
            )
        return Polynomial.variable(self.numbers[node])

    def _function(self, node: sp.Expr) -> Quotient:
        raise NotPolynomial(
            f"{self._name} is not a polynomial: it holds {node}. Name that term with a new "
            "variable and a polynomial constraint (t**2 = x and t >= 0 for sqrt(x)), or "
            "approximate it by a polynomial."
        )

    def _reciprocal(self, divisor: Polynomial) -> Quotient:
        raise NotPolynomial(
            f"{self._name} is not a polynomial: it divides by "
            f"{to_sympy(divisor, list(self.numbers))}. Multiply through by the denominator, or "
            "name the quotient with a new variable and an equality."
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
            terms.append(self.times(numerator, self.expanded(missing)))
        return Polynomial.total(terms), common

    def _product(self, node: sp.Expr) -> Quotient:
        value = ONE
        powers: dict[int, int] = {}
        denominator: dict[Polynomial, int] = {}
        sums = []
        for factor in node.args:
            if factor.is_Float or factor.is_Rational:
                value *= read_number(factor)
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
            product = self.times(product, part)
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
        inverse, below = self._power(self._reciprocal(numerator), -power)
        return self.times(above, inverse), below

    def expanded(self, factors: dict[Polynomial, int]) -> Polynomial:
        """The product of powers of polynomials."""
        product = None
        for base, power in factors.items():
            count = len(base.terms)
            if power > 1 and base.degree:
                terms = math.comb(count + min(power, MAX_DEGREE) - 1, min(power, MAX_DEGREE))
                self._check_expansion(terms, len(base.variables), base.degree * power, count)
            product = base**power if product is None else self.times(product, base**power)
        return Polynomial.constant(1) if product is None else product

    def times(self, left: Polynomial, right: Polynomial) -> Polynomial:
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
            raise (NotPolynomial if value.is_finite else ValueError)(
                f"{self._name} has the coefficient {node}, which is not a finite real number. "
                "Check the data that it was built from."
            )
        self.rounded = True
        return Polynomial.constant(read_number(value))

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
    if not isinstance(variables, Sequence) or not all(map(is_variable, variables)):
        raise TypeError("variables must be a list of sympy symbols")
    return Parser(variables)(expression, name)


def to_rational(value: fmpq) -> sp.Rational:
    return sp.Rational(int(value.p), int(value.q))


def to_sympy(polynomial: Polynomial, variables: Sequence[sp.Expr], exact: bool = True) -> sp.Expr:
    """A polynomial as an expression, with rational or with float coefficients."""
    is_plain = exact and all(variable.is_Symbol for variable in variables)

    def term(word: Word, value: fmpq) -> sp.Expr:
        number = to_rational(value) if exact else sp.Float(to_float(value))
        monomial = sp.Mul(*(variables[j] ** power for j, power in word))
        if not (word and is_plain) or value == 1:
            return number * monomial
        # This is sympy's own form of the product. To reach it, sympy would query each new number.
        return sp.Mul(number, *sp.Mul.make_args(monomial), evaluate=False)

    return sp.Add(*(term(word, value) for word, value in polynomial.terms.items()))
