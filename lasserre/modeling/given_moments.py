"""From a list of moments: atoms, a representing measure on a domain, and the Christoffel function.

Moments are a mapping from sympy monomials to numbers, or an array in the order 1, x, y, x^2, xy, ...
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import sympy as sp

from ..common import Array, Summary, as_array, as_count, as_number, as_points, one_thread
from ..domains.domain import Domain, as_variables
from ..extraction.atoms import atoms_of, moment_matrices
from ..extraction.fitting import Atoms, match
from ..extraction.rank import truncation_ranks
from ..polynomials import bases
from ..polynomials.exact import ONE, Polynomial, rational
from ..polynomials.frame import Frame
from ..polynomials.parsing import as_expression, by_name, parse, to_sympy
from ..polynomials.series import Series
from ..relaxation.setting import Setting
from ..relaxation.space import Space
from .measure import AtomicMeasure, Measure
from .optimize import as_domain
from .problem import MomentProblem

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


def _sequence(moments: Any, variables: Sequence[sp.Symbol]) -> tuple[Array, int]:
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
            f"moments has {len(values)} entries, but {dim} variable(s) have {bases.basis_size(dim, degree - 1)} "
            f"monomials up to degree {degree - 1} and {bases.basis_size(dim, degree)} up to degree {degree}"
        )
    return values, degree


class _Standardised:
    """Chebyshev moments of mass 1, in a frame set by the mean and variance, and their `noise`."""

    def __init__(self, moments: Any, variables: Any, noise: float) -> None:
        self.variables = _variables(moments, variables)
        values, self.degree = _sequence(moments, self.variables)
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


@one_thread()
def extract_atoms(moments: Any, variables: Any = None, *, noise: float = ROUNDING) -> AtomicMeasure:
    """The atomic measure behind a flat sequence of moments, of relative error `noise`.

    `variables` is their symbols or their number; by default 1, or the symbols in a mapping.

    >>> extract_atoms([2, 4, 10, 28, 82]).points.round(9).tolist()
    [[1.0], [3.0]]
    """
    data = _Standardised(moments, variables, max(as_number(noise, "noise", at_least=0), ROUNDING))
    matrix, level = data.matrix(data.order)
    ranks = truncation_ranks(matrix, data.dim, data.order, level).tolist()
    domain, degree = Domain(variables=data.variables), (data.degree - 1) // 2
    # With an odd top degree the last shifted matrices are known, though M_(order + 1) is not.
    padded = np.pad(
        data.moments, (0, bases.basis_size(data.dim, 2 * degree + 2) - len(data.moments))
    )
    points, weights = atoms_of(
        moment_matrices(padded, data.dim, degree + 1, True),
        data.dim,
        degree,
        True,
        level,
        ranks[degree],
    )
    space = Space(Setting(domain.pieces[0], data.frame, True, None), degree + 1)
    allowed = data.errors + 1e-13 * np.abs(data.moments).max()
    functionals = np.eye(len(allowed), space.size) * (allowed.min() / allowed)[:, None]
    atoms = match(
        Atoms([space], [points], [weights], np.zeros(0)), functionals, functionals @ padded
    )
    if (np.abs(atoms.moments() - padded)[: len(allowed)] > 1e3 * allowed).any() or atoms.weights[
        0
    ].min() <= 0:
        raise ValueError(
            f"the moments are not those of a few atoms: the ranks of their matrices are {ranks}, and "
            "must level off. Give higher moments, raise `noise`, or use `representing_measure`."
        )
    order = np.lexsort(atoms.points[0].round(6).T[::-1])
    return AtomicMeasure(
        data.frame.from_unit(atoms.points[0][order]), data.mass * atoms.weights[0][order], domain
    )


@dataclass(frozen=True, repr=False, eq=False)
class Representation(Summary):
    """`measure` if the status is "found". If it is "impossible", `separator` is the proof.

    That polynomial is nonnegative on the domain, yet the moments give it a negative integral.
    """

    status: Literal["found", "impossible", "unknown"]
    measure: AtomicMeasure | None
    separator: sp.Expr | None
    order: int
    message: str

    def _summary(self) -> dict[str, Any]:
        atoms = self.measure._summary() if self.measure else {}
        return {"status": self.status, **atoms, "message": self.message}


def representing_measure(moments: Any, domain: Domain, **options: Any) -> Representation:
    """A nonnegative measure on the domain with these moments, or a proof that there is none.

    A mapping may hold any polynomials. `options` are those of `MomentProblem.solve`.

    >>> import lasserre as ls
    >>> x = sp.Symbol("x")
    >>> representing_measure({1: 1, x: 0.5, x**2: 0.6}, ls.box({x: (0, 1)})).status
    'impossible'
    """
    measure = Measure(as_domain(domain))
    variables = measure.domain.variables
    if isinstance(moments, Mapping):
        keys = [as_expression(key, "a key of moments") for key in moments]
        values = as_array(list(moments.values()), "moments", ndim=1)
    else:
        values, degree = _sequence(moments, variables)
        keys = [
            to_sympy(Polynomial({m: ONE}), variables)
            for m in bases.monomials(len(variables), degree)
        ]
    condition = measure(keys) == values
    solution = MomentProblem(subject_to=[condition]).solve(**options)
    if solution.status == "optimal":
        return Representation(
            "found", solution[measure], None, solution.order, "The measure has these moments."
        )
    if solution.status != "infeasible":
        return Representation(
            "unknown",
            None,
            None,
            solution.order,
            f"Neither a measure nor a proof was found up to order {solution.order}.",
        )
    weights = -solution.dual(condition) / (solution.dual(condition) @ values)
    message = "`separator` is nonnegative on the domain, yet the moments give it the integral -1."
    return Representation(
        "impossible",
        None,
        sp.Add(*(c * key for c, key in zip(weights, keys))),
        solution.order,
        message,
    )


@dataclass(frozen=True, repr=False, eq=False)
class Christoffel(Summary):
    """x -> 1 / (v(x)' M^-1 v(x)), for the moment matrix M and basis v of `degree`."""

    degree: int
    _orthonormal: Series
    _mass: float

    def __call__(self, points: Any) -> Array:
        series = self._orthonormal
        values = series(series.frame.to_unit(as_points(points, series.dim)))
        return self._mass / np.einsum("ij,ij->i", values, values)

    def _summary(self) -> dict[str, Any]:
        return {"degree": self.degree, "variables": self._orthonormal.dim}


@one_thread()
def christoffel(moments: Any, variables: Any = None, *, degree: int | None = None) -> Christoffel:
    """The Christoffel function, which is nearly zero off the support. Arguments as `extract_atoms`.

    `degree` is by default half that of the moments. If their matrix is singular, the function
    vanishes, to rounding, off the variety that holds the support.

    >>> christoffel([2, 0, 2 / 3])([0.0, 1.0]).round(9).tolist()
    [2.0, 0.5]
    """
    data = _Standardised(moments, variables, ROUNDING)
    degree = data.order if degree is None else as_count(degree, "degree", at_least=0)
    if degree > data.order:
        raise ValueError(
            f"degree {degree} needs moments up to degree {2 * degree}, not {data.degree}"
        )
    values, vectors = np.linalg.eigh(data.matrix(degree)[0])
    whitening = vectors / np.sqrt(values.clip(ROUNDING * values[-1]))
    return Christoffel(degree, Series(data.frame, degree, whitening), float(data.mass))
