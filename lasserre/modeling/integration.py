"""Exact integrals of polynomials over a domain."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy as sp

from ..algebra.parsing import (
    IRRATIONAL_DIGITS,
    NotPolynomial,
    Parser,
    as_expression,
    by_name,
    entries,
    is_matrix,
    symbols_of,
    to_sympy,
)
from ..algebra.polynomial import Polynomial
from ..sets.domain import Domain, as_variables
from ..sets.integrals import ClosedForm, NoClosedForm, signed_parts
from ..sets.polytope import Unbounded
from .domains import as_domain


def integrate(integrand: Any, domain: Domain) -> Any:
    """The exact integral of a polynomial over a domain, as a sympy number.

    The measure is volume, or on a domain of lower dimension, its area, length or count. Symbols
    that are not variables of the domain stay in the answer, so that the integral of an
    `unknown_polynomial` can be the objective of an `SOSProgram`.

    Args:
        integrand: A polynomial, or a list, an array or a matrix of them, which gives the same.
        domain: A product of polytopes, of subsets of the line, and of balls, spheres, ellipsoids
            and shells, which may be cut along their axes. Or a union of such products.

    >>> import lasserre as ls
    >>> x, y, z = sp.symbols("x y z")
    >>> integrate([1, x**2], ls.sphere([x, y, z]))
    [4*pi, 4*pi/3]
    """
    domain = as_domain(domain)
    given = entries(integrand).tolist() if is_matrix(integrand) else integrand
    array = np.array(given.as_expr() if isinstance(given, sp.Poly) else given, dtype=object)
    expressions = [as_expression(item, "the integrand") for item in array.flat]
    parameters = by_name(symbols_of(*expressions) - set(domain.variables))
    variables = as_variables([*domain.variables, *parameters])
    parser = Parser(variables)
    try:
        polynomials = [parser(expression, "the integrand") for expression in expressions]
    except NotPolynomial:
        raise NotPolynomial(
            "the integrand must be a polynomial in real variables. For Abs, Max or Min, integrate "
            "each case over its own part of the domain. For other terms, use sympy.integrate."
        ) from None
    in_domain = {
        word: tuple(pair for pair in word if pair[0] < domain.dim)
        for p in polynomials
        for word in p.terms
    }
    words = list(set(in_domain.values()))
    moments = dict.fromkeys(words, sp.S.Zero)
    for sign, part in _parts(domain):
        for word, integral in zip(words, part.integrals(words)):
            moments[word] += sign * integral
    values = []
    for p in polynomials:
        terms = []
        for word, value in p.terms.items():
            own = in_domain[word]
            terms.append(moments[own] * to_sympy(Polynomial({word[len(own) :]: value}), variables))
        values.append(sp.Add(*terms))
    if parser.rounded or any(piece.rounded for piece in domain.pieces):
        values = [value.evalf(IRRATIONAL_DIGITS // 2) for value in values]
    if is_matrix(integrand):
        return sp.Matrix(*array.shape, values)
    result = np.array(values, dtype=object).reshape(array.shape)
    return result if isinstance(integrand, np.ndarray) else result.tolist()


def _parts(domain: Domain) -> list[tuple[int, ClosedForm]]:
    try:
        return signed_parts(domain.pieces)
    except Unbounded:
        raise ValueError(
            "the domain is unbounded, so the integral is not finite. Give each variable a range."
        ) from None
    except NoClosedForm:
        raise NoClosedForm(
            "no closed form is known for integrals over this domain. Those that have one are "
            "products of polytopes, subsets of the line, balls, spheres and ellipsoids, and their "
            "unions if each overlap is such a product too. For proved bounds on the volume of any "
            "other, use `volume`."
        ) from None
