"""Measures from given moments: the atoms of a flat sequence, or any measure on a domain."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import sympy as sp

from ..algebra.basis import Basis, basis_size
from ..algebra.families import CHEBYSHEV, MONOMIALS
from ..algebra.parsing import as_expression, to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE
from ..budget import Budget
from ..common import Array, Summary, as_array, as_number, one_thread
from ..extraction.atoms import MomentMatrix
from ..extraction.fitting import ScaledAtoms, match
from ..sets.domain import Domain
from ..structure.blocks import Clique
from ..structure.module import QuadraticModule
from ..structure.moments import MomentSpace
from .domains import as_domain
from .measure import AtomicMeasure, Measure
from .problem import MomentProblem
from .sequences import Standardised, graded_sequence

# Atoms must give each moment to this many times the stated noise, beside the size of its terms.
NOISE_FACTOR = 3
# With no noise stated, they must give it to this share.
EXACT_FIT = 1e-9
HIDDEN_ATOMS = 3


@one_thread()
def extract_atoms(moments: Any, variables: Any = None, *, noise: float = 0.0) -> AtomicMeasure:
    """The atomic measure behind a flat sequence of moments.

    `variables` is their symbols or their number; by default 1, or the symbols in a mapping. `noise`
    is their relative error. The atoms fit every moment to within it, or an error is raised.

    >>> extract_atoms([2, 4, 10, 28, 82]).points.round(9).tolist()
    [[1.0], [3.0]]
    """
    data = Standardised(moments, variables, as_number(noise, "noise", at_least=0))
    matrix, level = data.matrix(data.order)
    ranks = matrix.ranks(level).tolist()
    domain = Domain(variables=data.variables)
    degree = (data.degree - 1) // 2
    module = QuadraticModule(domain.pieces[0], data.scaling, CHEBYSHEV, None)
    space = MomentSpace(module, [Clique(module.variables, 2 * degree + 2)])
    # With an odd top degree the last shifted matrices are known, though M_(order + 1) is not.
    padded = np.pad(data.moments, (0, space.size - len(data.moments)))
    larger = MomentMatrix.of(Basis.graded(CHEBYSHEV, data.dim, degree + 1), padded)
    allowed = data.errors + 1e-13 * np.abs(data.moments).max()
    functionals = np.eye(len(allowed), space.size) * (allowed.min() / allowed)[:, None]
    # Noise can hide an eigenvalue from the rank and still show in the fit, so more atoms are tried.
    for rank in range(
        ranks[degree], min(basis_size(data.dim, degree), ranks[degree] + HIDDEN_ATOMS) + 1
    ):
        points, weights = larger.atoms(degree, level, rank)
        atoms = match(
            ScaledAtoms([space], [points], [weights], np.zeros(0)),
            functionals,
            functionals @ padded,
            Budget(),
        )
        order = np.lexsort(atoms.points[0].round(6).T[::-1])
        points = data.scaling.from_unit(atoms.points[0][order])
        weights = data.mass * atoms.weights[0][order]
        is_close = (np.abs(atoms.moments() - padded)[: len(allowed)] <= 1e3 * allowed).all()
        if is_close and weights.min() > 0 and _fit(points, weights, data):
            return AtomicMeasure(points, weights, domain)
    raise ValueError(
        f"no few atoms have these moments to their precision (the ranks are {ranks}, and must "
        "level off). Give higher moments, or compute them about a nearer point, or raise "
        "`noise`, or use `representing_measure`."
    )


def _fit(points: Array, weights: Array, data: Standardised) -> bool:
    """Whether the atoms have the moments as they were given, each beside its own terms."""
    basis = Basis.graded(MONOMIALS, data.dim, data.degree)
    # An atom at zero is placed only to within the noise of the others.
    sizes = np.abs(points) + max(data.noise, EXACT_FIT) * data.scaling.floats[1]
    terms = weights @ basis.values(sizes)
    misses = np.abs(weights @ basis.values(points) - data.given)
    return bool(
        (
            misses
            <= max(NOISE_FACTOR * data.noise, EXACT_FIT) * terms
            + terms
            - weights @ basis.values(np.abs(points))
        ).all()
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
        given, degree = graded_sequence(moments, variables)
        values = as_array(given, "moments")
        keys = [
            to_sympy(Polynomial({m: ONE}), variables)
            for m in Basis.graded(MONOMIALS, len(variables), degree).words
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
