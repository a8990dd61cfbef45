"""The forms in which sympy writes the terms that are lifted, and advice on those that are not."""

from __future__ import annotations

import math

import sympy as sp
from flint import fmpq
from sympy.functions.elementary.trigonometric import TrigonometricFunction
from sympy.matrices.expressions.matexpr import MatrixElement

from ...algebra.parsing import (
    NotPolynomial,
    is_complex,
    is_variable,
    read_number,
    symbols_of,
    to_rational,
)
from ...algebra.rationals import simplest_within

SIMPLE_DENOMINATOR = 1000


class MatrixEntry(sp.Symbol):
    """An entry of a matrix variable, as it comes back from a certificate file."""


def is_matrix_entry(variable: sp.Expr) -> bool:
    return isinstance(variable, MatrixElement | MatrixEntry)


def written_degree(node: sp.Expr, depth: int = 6) -> float:
    """The degree as written. It is infinite for what is no polynomial, or is nested deeply."""
    if node.is_number or is_variable(node):
        return float(not node.is_number)
    if depth and (node.is_Add or node.is_Mul):
        degrees = [written_degree(part, depth - 1) for part in node.args]
        return max(degrees) if node.is_Add else sum(degrees)
    if depth and node.is_Pow and node.exp.is_Integer and node.exp > 0:
        return int(node.exp) * written_degree(node.base, depth - 1)
    return math.inf


def meant_fraction(number: sp.Number) -> fmpq:
    """As an exponent or a frequency, the float 1 / 3 means the fraction that rounds to it."""
    value = read_number(number)
    simple = simplest_within(value, abs(value) / 2**51)
    return simple if number.is_Float and simple.q <= SIMPLE_DENOMINATOR else value


def rewritten(product: sp.Mul) -> sp.Expr:
    """The product itself, unless its factors can be lifted only together."""
    for sign in (part for part in product.args if isinstance(part, sp.sign)):
        (p,) = sign.args
        for part in product.args:
            base, power = part.as_base_exp()
            if isinstance(base, sp.Abs) and base.args[0] in (p, -p) and power.is_positive:
                # This is how sympy writes an odd root of a number of either sign.
                above, below = (sp.Max(side, 0, evaluate=False) ** power for side in (p, -p))
                rest = [other for other in product.args if other not in (sign, part)]
                return sp.Mul(above - below, *rest, evaluate=False)
    return _with_roots_joined(product)


def _with_roots_joined(node: sp.Mul) -> sp.Expr:
    """sympy writes sqrt(2 x) as sqrt(2) sqrt(x). Undoing that keeps the coefficients rational."""
    roots = [part for part in node.args if part.is_Pow and part.exp.is_Rational and part.exp.q == 2]
    numbers = [part for part in roots if part.base.is_Rational and part.exp == sp.S.Half]
    others = [part for part in roots if numbers and symbols_of(part.base)]
    if not others:
        return node
    number = numbers[0].base
    (base, exponent) = others[0].args
    root = sp.Pow(sp.Mul(number, base, evaluate=False), exponent, evaluate=False)
    rest = [part for part in node.args if part is not numbers[0] and part is not others[0]]
    return sp.Mul(number ** (sp.S.Half - exponent), root, *rest, evaluate=False)


def with_real_variables(node: sp.Expr) -> sp.Expr:
    """sympy takes a plain symbol as complex, and writes re(exp(I x)) with re(x) and im(x)."""
    if not node.has(sp.re, sp.im, sp.conjugate):
        return node
    real = [x for x in symbols_of(node) if not is_complex(x)]
    parts = ((sp.re, 1), (sp.im, 0), (sp.conjugate, 1))
    return node.xreplace({part(x): factor * x for x in real for part, factor in parts})


def phase_of(node: sp.Basic) -> sp.Expr | None:
    """The x of sin(x), of the other circular functions, and of exp(i x), if it is not constant."""
    if isinstance(node, TrigonometricFunction):
        argument = node.args[0]
    elif isinstance(node, sp.exp) and not sp.expand(node.args[0] / sp.I).has(sp.I):
        argument = node.args[0] / sp.I
    else:
        return None
    return argument if symbols_of(argument) else None


def slopes_of(argument: sp.Expr, node: sp.Expr) -> tuple[dict[sp.Expr, sp.Expr], sp.Expr]:
    """The coefficients and the constant of an argument that is affine in real variables."""
    slopes: dict[sp.Expr, sp.Expr] = {}
    shift = sp.S.Zero
    for term in sp.Add.make_args(sp.expand(argument)):
        numbers, others = sp.sift(sp.Mul.make_args(term), lambda f: f.is_number, binary=True)
        if not others:
            shift += term.replace(lambda part: part.is_Float, lambda f: to_rational(read_number(f)))
            continue
        slope = sp.Mul(*(to_rational(meant_fraction(f)) if f.is_Float else f for f in numbers))
        if (
            len(others) > 1
            or not is_variable(others[0])
            or is_complex(others[0])
            or not slope.is_real
        ):
            raise NotPolynomial(
                f"{node} has no polynomial form: its argument must be a sum of multiples of real "
                "variables. Make that argument a variable of its own, or approximate the term by "
                "a polynomial."
            )
        slopes[others[0]] = slopes.get(others[0], sp.S.Zero) + slope
    return slopes, shift


def advice_on(node: sp.Expr) -> str:
    if isinstance(node, sp.exp | sp.log):
        return (
            "If its argument occurs nowhere else, make the whole term the variable, with its own "
            "range. A sum of logarithms is the logarithm of a product, which has the same "
            "optimisers. Otherwise approximate it by a polynomial: the bounds are then about that "
            "polynomial."
        )
    if isinstance(node, sp.Piecewise | sp.sign | sp.Heaviside | sp.floor | sp.ceiling):
        return "Write it with Abs, Max or Min if it is continuous, or else solve each case apart."
    return "Approximate it by a polynomial: the bounds are then about that polynomial."
