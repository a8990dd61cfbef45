"""Global optimisation of a polynomial, or of a quotient of two, on a domain."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from ..algebra.parsing import Parser, as_expression
from ..algebra.polynomial import Polynomial
from ..algebra.series import Series
from ..budget import OutOfTime
from ..common import one_thread
from ..hierarchy.compact import CompactDomain
from ..hierarchy.fractions import minimum_of_quotient, signed_denominator
from ..hierarchy.solve import minimum
from ..hierarchy.state import Bounds
from ..problem.options import Options
from ..sets.domain import Domain
from .certificate import Evidence
from .domains import as_domain
from .result import Result
from .squares import visible_squares


def minimize(
    objective: Any,
    domain: Domain | CompactDomain | None = None,
    *,
    order: int | None = None,
    max_order: int | None = None,
    solver: str = "auto",
    tol: float = 1e-7,
    atol: float = 0.0,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    tighten: bool = True,
    split: bool | None = None,
    all_points: bool = True,
    starts: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Result:
    """The global minimum of a polynomial or a rational function, with a certificate.

    Args:
        objective: A sympy expression, or a scalar `Series` of a `CompactDomain`.
        domain: Where to minimise. By default, all of space in the objective's symbols.
        order: Solve this order alone (moments up to twice it). By default, climb.
        max_order: Climb up to this order, in place of the default limits on effort.
        solver: "auto", "native", "scs", or through PICOS "qics", "cvxopt" or "mosek".
        tol: The gap that counts as closed, relative to the result's `scale`.
        atol: A gap in the objective's own units that also counts as closed.
        time_limit: Seconds after which the best bounds so far come back.
        memory_limit: The bytes that a relaxation may take. By default, most of what is free.
        tighten: Add redundant constraints that help. False gives the textbook relaxation.
        split: Split the domain where the order cannot rise. That is the default, unless `order`
            or `max_order` is given, or `tighten` is false.
        all_points: Go on a little after the bounds meet, to find every minimiser.
        starts: Points to try first, `(k, d)`.
        n_jobs: Workers for the pieces of a split domain, as in joblib.
        verbose: Print each relaxation's blocks and iterations, and the bounds.

    >>> import lasserre as ls, sympy as sp
    >>> x, y = sp.symbols("x y")
    >>> r = minimize(x**4 * y**2 + x**2 * y**4 - 3 * x**2 * y**2 + 1, ls.ball([x, y], 2))
    >>> r.status, r.points.round(9).tolist()
    ('optimal', [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    """
    options = Options.of(
        order=order,
        max_order=max_order,
        solver=solver,
        tol=tol,
        atol=atol,
        time_limit=time_limit,
        memory_limit=memory_limit,
        tighten=tighten,
        split=split,
        all_points=all_points,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    return _optimize(objective, domain, options, starts)


def maximize(
    objective: Any,
    domain: Domain | CompactDomain | None = None,
    *,
    order: int | None = None,
    max_order: int | None = None,
    solver: str = "auto",
    tol: float = 1e-7,
    atol: float = 0.0,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    tighten: bool = True,
    split: bool | None = None,
    all_points: bool = True,
    starts: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Result:
    """The mirror of `minimize`: the certificate proves `upper_bound`.

    >>> import lasserre as ls, sympy as sp
    >>> x, y = sp.symbols("x y")
    >>> round(maximize(x * y, ls.simplex([x, y])).value, 9)
    0.25
    """
    options = Options.of(
        order=order,
        max_order=max_order,
        solver=solver,
        tol=tol,
        atol=atol,
        time_limit=time_limit,
        memory_limit=memory_limit,
        tighten=tighten,
        split=split,
        all_points=all_points,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    return _optimize(objective, domain, replace(options, sign=-1), starts)


@one_thread()
def _optimize(objective: Any, given: Any, options: Options, starts: Any) -> Result:
    """The minimum of the objective times the options' sign."""
    if isinstance(objective, Series):
        return _optimize_series(objective, given, options, starts)
    sign = options.sign
    expression = as_expression(objective, "objective")
    domain = as_domain(given, expression)
    points = None if starts is None else domain.as_points(starts, "starts")
    parser = Parser(domain.variables, options.budget)
    try:
        numerator, factors = parser.quotient(expression, "objective")
        numerator, factors = _cancelled(numerator, factors)
        denominator = parser.expanded(factors)
    except OutOfTime:
        unknown = Bounds("unknown", note="time_limit was reached while the objective was expanded")
        return Result.of(unknown, domain, expression, sign, None)
    sets = [replace(piece, rounded=True) if parser.rounded else piece for piece in domain.pieces]
    if not factors:
        target = numerator if sign > 0 else -numerator
        visible = (
            partial(visible_squares, expression, target, sign, parser) if options.tighten else None
        )
        found = minimum(target, sets, options, points, visible)
        return Result.of(
            found,
            domain,
            expression,
            sign,
            Evidence(target, found.lower, found.proofs, parser.rounded),
        )
    orientation, signs = signed_denominator(factors, sets, options)
    p, q = numerator * (sign * orientation), denominator * orientation
    found = minimum_of_quotient(p, q, sets, options, points, bool(signs))
    return Result.of(
        found,
        domain,
        expression,
        sign,
        Evidence(p, found.lower, found.proofs, parser.rounded, q, signs),
    )


def _optimize_series(objective: Series, given: Any, options: Options, starts: Any) -> Result:
    if objective.shape or not isinstance(given, CompactDomain):
        raise ValueError(
            "a Series as objective must be a scalar one, with its CompactDomain as domain"
        )
    domain = Domain.of([piece for piece, _ in given.boxes])
    points = None if starts is None else domain.as_points(starts, "starts")
    (target,) = (objective * options.sign).polynomials()
    found = minimum(target, domain.pieces, options, points, enclosures=given.enclosures)
    return Result.of(found, domain, None, options.sign, Evidence(target, found.lower, found.proofs))


def _cancelled(
    numerator: Polynomial, factors: dict[Polynomial, int]
) -> tuple[Polynomial, dict[Polynomial, int]]:
    """A quotient in lowest terms, with the denominator's irreducible factors."""
    irreducible: dict[Polynomial, int] = {}
    for whole, power in factors.items():
        for factor, count in whole.factors():
            if factor.degree:
                irreducible[factor] = irreducible.get(factor, 0) + count * power
            else:
                numerator = numerator / factor.offset**power
    for factor in irreducible:
        while irreducible[factor] and (rest := numerator.divided_by(factor)) is not None:
            numerator = rest
            irreducible[factor] -= 1
    return numerator, {factor: power for factor, power in irreducible.items() if power}
