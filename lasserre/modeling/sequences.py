"""Lists of moments as users give them.

They are a mapping from sympy monomials to numbers, or an array in the order 1, x, y, x^2, xy, ...
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq

from ..algebra.basis import Basis, basis_size
from ..algebra.families import CHEBYSHEV, MONOMIALS, Expansion
from ..algebra.parsing import as_expression, by_name, parse, to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, ZERO, rational, to_float
from ..algebra.scaling import Scaling
from ..common import Array, as_array, as_count
from ..extraction.atoms import MomentMatrix
from ..sets.domain import as_variables

# A moment that was computed in floats has about this relative error.
MOMENT_ROUNDING = 1e-15
# Moving the moments to their mean may magnify their error up to this.
STANDARD_NOISE = 1e-8


def _variables(moments: Any, variables: Any) -> tuple[sp.Symbol, ...]:
    if variables is None and isinstance(moments, Mapping):
        symbols = set().union(
            *(as_expression(key, "a key of moments").free_symbols for key in moments)
        )
        variables = by_name(symbols) or None
    if variables is None or isinstance(variables, int | np.integer):
        count = as_count(1 if variables is None else variables, "variables")
        if count > np.size(moments) and not isinstance(moments, Mapping):
            raise ValueError(f"moments has too few entries for {count} variables")
        return tuple(sp.symbols(f"x1:{count + 1}"))
    return as_variables(variables)


def graded_sequence(moments: Any, variables: Sequence[sp.Symbol]) -> tuple[Array, int]:
    """All moments up to some degree, in the graded order, and that degree."""
    dim = len(variables)
    if isinstance(moments, Mapping):
        keys = [parse(key, variables, "a key of moments") for key in moments]
        given = {
            m: value
            for key, value in zip(keys, moments.values())
            for m, c in key.terms.items()
            if c == 1 == len(key.terms)
        }
        terms = Basis.graded(MONOMIALS, dim, max((key.degree for key in keys), default=0)).words
        if missing := [term for term in terms if term not in given]:
            raise ValueError(
                f"moments lacks the monomial {to_sympy(Polynomial({missing[0]: ONE}), variables)}"
            )
        moments = [given[term] for term in terms]
    values = as_array(moments, "moments", ndim=1)
    degree = 0
    while basis_size(dim, degree) < len(values):
        degree += 1
    if basis_size(dim, degree) != len(values):
        raise ValueError(
            f"moments has {len(values)} entries, but {dim} variable(s) have "
            f"{basis_size(dim, degree - 1)} "
            f"monomials up to degree {degree - 1} and {basis_size(dim, degree)} up to "
            f"degree {degree}"
        )
    return np.asarray(moments, dtype=getattr(moments, "dtype", object)), degree


def _exactly(values: Array) -> tuple[list[fmpq], float]:
    """The values as rationals, and their relative rounding: none for integers and fractions."""
    whole = [
        isinstance(v, numbers.Rational) or (abs(v) < 2**53 and v == int(v)) for v in values.tolist()
    ]
    exact = [
        fmpq(int(v.numerator), int(v.denominator))
        if isinstance(v, numbers.Rational)
        else rational(v)
        for v in values.tolist()
    ]
    single = values.dtype == np.float32
    return exact, 5 * float(np.finfo(np.float32).eps) if single else 0.0 if all(
        whole
    ) else MOMENT_ROUNDING


class Standardised:
    """Chebyshev moments of mass 1, in a scaling set by the mean and variance, and their `noise`."""

    def __init__(self, moments: Any, variables: Any, noise: float) -> None:
        self.variables = _variables(moments, variables)
        given, self.degree = graded_sequence(moments, self.variables)
        exact, rounding = _exactly(given)
        self.dim, self.mass, self.order = len(self.variables), to_float(exact[0]), self.degree // 2
        if self.mass <= 0 or not self.order:
            raise ValueError("moments must have a positive mass, and reach degree 2 at least")
        terms = Basis.graded(MONOMIALS, self.dim, self.degree).words
        self.noise = noise = max(noise, rounding)
        self.given = np.array([to_float(value) for value in exact])
        values = {term: value / exact[0] for term, value in zip(terms, exact)}
        mean = [values[((j, 1),)] for j in range(self.dim)]
        spread = []
        for j, centre in enumerate(mean):
            # Far from the origin, a narrower scaling would magnify the highest moments' noise.
            least = (
                4 * min(noise / STANDARD_NOISE, 1e-2) ** (1 / self.degree) * abs(to_float(centre))
            )
            deviation = math.sqrt(abs(to_float(values[((j, 2),)] - centre**2)))
            spread.append(rational(max(1.5 * deviation, least) or 1.0))
        self.scaling = Scaling(tuple(rational(to_float(c)) for c in mean), tuple(spread))
        self.moments, self.errors = np.zeros((2, len(terms)))
        for k, term in enumerate(terms):
            parts = [
                c * values[m]
                for m, c in self.scaling.restore(Expansion({term: ONE}, CHEBYSHEV)).terms.items()
            ]
            self.moments[k] = to_float(sum(parts, ZERO))
            self.errors[k] = noise * to_float(sum(map(abs, parts), ZERO)) + MOMENT_ROUNDING * abs(
                self.moments[k]
            )

    def matrix(self, order: int) -> tuple[MomentMatrix, float]:
        """M_order, and the error of its eigenvalues relative to the largest."""
        matrix = MomentMatrix.of(Basis.graded(CHEBYSHEV, self.dim, order), self.moments)
        spectrum = np.linalg.eigvalsh(matrix.values)
        noise = 10 * self.errors[: basis_size(self.dim, 2 * order)].max() / spectrum[-1]
        if spectrum[0] < -max(100 * noise, 1e-10) * spectrum[-1]:
            raise ValueError(
                "no nonnegative measure has these moments: their matrix has a negative eigenvalue. "
                "If they are inexact, say so with `noise`."
            )
        return matrix, noise
