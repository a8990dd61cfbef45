"""Lists of moments as users give them.

They are a mapping from sympy monomials to numbers, or an array in the order 1, x, y, x^2, xy, ...
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from ..common import Array, as_array, as_count
from ..domains.domain import as_variables
from ..extraction.atoms import moment_matrices
from ..polynomials import bases
from ..polynomials.exact import ONE, Polynomial, rational
from ..polynomials.frame import Frame
from ..polynomials.parsing import as_expression, by_name, parse, to_sympy

ROUNDING = 1e-15  # The relative error of a moment that was computed in floats.
STANDARD_NOISE = 1e-8  # The most that moving them to their mean may make of it.


def _variables(moments: Any, variables: Any) -> tuple[sp.Symbol, ...]:
    if variables is None and isinstance(moments, Mapping):
        symbols = set().union(
            *(as_expression(key, "a key of moments").free_symbols for key in moments)
        )
        variables = by_name(symbols) or None
    if variables is None or isinstance(variables, int | np.integer):
        return tuple(
            sp.symbols(f"x1:{as_count(1 if variables is None else variables, 'variables') + 1}")
        )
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
        terms = bases.monomials(dim, max((key.degree for key in keys), default=0))
        if missing := [term for term in terms if term not in given]:
            raise ValueError(
                f"moments lacks the monomial {to_sympy(Polynomial({missing[0]: ONE}), variables)}"
            )
        moments = [given[term] for term in terms]
    values, degree = as_array(moments, "moments", ndim=1), 0
    while bases.basis_size(dim, degree) < len(values):
        degree += 1
    if bases.basis_size(dim, degree) != len(values):
        raise ValueError(
            f"moments has {len(values)} entries, but {dim} variable(s) have "
            f"{bases.basis_size(dim, degree - 1)} "
            f"monomials up to degree {degree - 1} and {bases.basis_size(dim, degree)} up to "
            f"degree {degree}"
        )
    return values, degree


class Standardised:
    """Chebyshev moments of mass 1, in a frame set by the mean and variance, and their `noise`."""

    def __init__(self, moments: Any, variables: Any, noise: float) -> None:
        self.variables = _variables(moments, variables)
        values, self.degree = graded_sequence(moments, self.variables)
        self.dim, self.mass, self.order = len(self.variables), values[0], self.degree // 2
        if self.mass <= 0 or not self.order:
            raise ValueError("moments must have a positive mass, and reach degree 2 at least")
        values = values / self.mass
        mean, squares = (
            values[1 : self.dim + 1],
            values[bases.positions(2 * np.eye(self.dim, dtype=int))],
        )
        # Far from the origin, a narrower frame would magnify the noise of the highest moments.
        least = 4 * np.abs(mean) * min(noise / STANDARD_NOISE, 1e-2) ** (1 / self.degree)
        spread = np.maximum(1.5 * np.sqrt(np.abs(squares - mean**2)), least)
        self.frame = Frame(tuple(map(rational, mean)), tuple(rational(s or 1.0) for s in spread))
        terms = bases.monomials(self.dim, self.degree)
        # Row k holds a Chebyshev polynomial of the frame in the user's monomials.
        units = dict(zip(terms, np.eye(len(terms))))
        columns = Frame.identity(self.dim).pull_terms(units, True, False, self.frame, float)
        change = np.array([columns.get(term, np.zeros(len(terms))) for term in terms]).T
        self.moments, self.errors = change @ values, noise * (np.abs(change) @ np.abs(values))

    def matrix(self, order: int) -> tuple[Array, float]:
        """M_order, and the error of its eigenvalues relative to the largest."""
        matrix = moment_matrices(self.moments, self.dim, order, True)
        spectrum = np.linalg.eigvalsh(matrix)
        noise = 10 * self.errors[: bases.basis_size(self.dim, 2 * order)].max() / spectrum[-1]
        if spectrum[0] < -max(100 * noise, 1e-10) * spectrum[-1]:
            raise ValueError(
                "no nonnegative measure has these moments: their matrix has a negative eigenvalue"
            )
        return matrix, noise
