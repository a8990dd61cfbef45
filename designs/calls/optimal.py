"""The approximate optimal design."""

from __future__ import annotations

from typing import Any

from lasserre.common import as_count, one_of, one_thread

from ..approximate.solve import solve
from ..problem.inputs import model_and_space
from ..problem.limits import DesignLimits
from ..problem.problem import DesignProblem
from ..reports.results import ApproximateDesign
from .hierarchy import DesignProgram


@one_thread()
def optimal(
    model: Any,
    domain: Any,
    criterion: Any = "D",
    *,
    units: str = "natural",
    method: str = "auto",
    tol: float = 1e-6,
    max_order: int | None = None,
    time_limit: float | None = None,
    solver: str = "auto",
    max_iter: int = 200,
) -> ApproximateDesign:
    """The points and weights that carry the most information, with a proven efficiency.

    Parameters
    ----------
    model
        A list of smooth sympy terms, such as `polynomial` gives; or a `nonlinear` model.
    domain
        A compact `lasserre.Domain`, `Factors`, or a DataFrame of candidates.
    criterion
        "D", "A", "E", "I", "G", Kiefer's exponent q <= 1, `c(vector)` or `Ds(terms)`.
    units
        With "coded" the model's symbols stand for the factors mapped to [-1, 1], or for a
        mixture's pseudo-components. Points are in natural units either way.
    method
        "sliding" (which "auto" takes) moves atoms and proves the result. "hierarchy" solves for
        the optimal moments and then for their atoms; it suits small models.
    tol
        The proof goes on until the efficiency is at least 1 - `tol`.
    time_limit
        Seconds for the search and the proof together. The result is then the best so far.
    max_order, solver
        Either asks for a proof by the hierarchy alone. If a proof stops too soon, `efficiency` is
        what was proved, and `estimated_efficiency` what a search found.
    max_iter
        The most rounds of the sliding engine.

    Examples
    --------
    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> design = optimal([1, x, x**2], ls.box({x: (-1, 1)}), criterion="A")
    >>> design.points.ravel(), design.weights.round(6), design.efficiency > 1 - 1e-6
    (array([-1.,  0.,  1.]), array([0.25, 0.5 , 0.25]), True)
    """
    method = one_of(method, "method", ("auto", "sliding", "hierarchy"))
    limits = DesignLimits(tol, max_order, time_limit, solver)
    max_iter = as_count(max_iter, "max_iter")
    problem = DesignProblem(*model_and_space(model, domain), criterion, units)
    limits = limits.for_model(problem.size, has_runs=False)
    if method == "hierarchy":
        return DesignProgram(problem).solved(limits)
    return ApproximateDesign.of(problem, solve(problem, limits, max_iter), limits, "sliding")
