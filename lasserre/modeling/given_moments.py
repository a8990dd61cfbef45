"""Measures from given moments: the atoms of a flat sequence, or any measure on a domain."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import sympy as sp

from ..common import Summary, as_array, as_number, one_thread
from ..domains.domain import Domain
from ..extraction.atoms import atoms_of, moment_matrices
from ..extraction.fitting import Atoms, match
from ..extraction.rank import truncation_ranks
from ..polynomials import bases
from ..polynomials.exact import ONE, Polynomial
from ..polynomials.parsing import as_expression, to_sympy
from ..relaxation.setting import Setting
from ..relaxation.space import Space
from .measure import AtomicMeasure, Measure
from .optimize import as_domain
from .problem import MomentProblem
from .sequences import Standardised, graded_sequence


@one_thread()
def extract_atoms(moments: Any, variables: Any = None, *, noise: float = 0.0) -> AtomicMeasure:
    """The atomic measure behind a flat sequence of moments, whose relative error is `noise` or
    rounding.

    `variables` is their symbols or their number; by default 1, or the symbols in a mapping.

    >>> extract_atoms([2, 4, 10, 28, 82]).points.round(9).tolist()
    [[1.0], [3.0]]
    """
    data = Standardised(moments, variables, as_number(noise, "noise", at_least=0))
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
            f"no few atoms have these moments to their precision (the ranks are {ranks}, and must "
            "level off). Give higher moments, or compute them about a nearer point, or raise "
            "`noise`, or use `representing_measure`."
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
        given, degree = graded_sequence(moments, variables)
        values = as_array(given, "moments")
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
