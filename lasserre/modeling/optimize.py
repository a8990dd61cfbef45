"""Global optimisation of a polynomial, or of a quotient of two, on a domain."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import sympy as sp

from ..common import as_points, one_thread
from ..domains.domain import Domain
from ..hierarchy.minimum import minimum
from ..hierarchy.region import Region
from ..hierarchy.settings import Settings
from ..polynomials.parsing import NotPolynomial, Parser, as_expression, by_name
from ..polynomials.series import Series
from .result import Result
from .squares import with_visible_bound


def as_domain(domain: Any, *expressions: sp.Expr) -> Domain:
    """A domain from itself, a region or a list of relations. With none, all of space."""
    if isinstance(domain, Region):
        return domain.domain
    if isinstance(domain, Domain) and domain.dim:
        return domain
    declared = domain if isinstance(domain, Domain) else Domain(() if domain is None else domain)
    symbols = set(declared.variables).union(
        *(expression.free_symbols for expression in expressions)
    )
    if not symbols:
        # A NaN swallows the symbols of its sum: name that cause first.
        for expression in expressions:
            Parser(())(expression, "the expression")
        raise ValueError("the problem has no variables: give a domain with `variables`")
    return Domain((), by_name(symbols)) & declared


def minimize(
    objective: Any,
    domain: Domain | Region | None = None,
    *,
    order: int | None = None,
    max_order: int | None = None,
    solver: str = "auto",
    tol: float = 1e-7,
    time_limit: float | None = None,
    tighten: bool = True,
    all_points: bool = True,
    starts: Any = None,
) -> Result:
    """The global minimum of a polynomial or a rational function, with a certificate.

    Args:
        objective: A sympy expression, or a scalar `Series` of a `Region`.
        domain: Where to minimise. By default, all of space in the objective's symbols.
        order: Solve this order alone (moments up to twice it). By default, climb.
        max_order: Climb up to this order, in place of the default limits on effort.
        solver: "auto", "native", "scs", or through PICOS "qics", "cvxopt" or "mosek".
        tol: The gap that counts as closed, relative to the result's `scale`.
        time_limit: Seconds after which the best bounds so far come back.
        tighten: Add redundant constraints that help. False gives the textbook relaxation.
        all_points: Go on for up to two orders after the bounds meet, to find every minimiser.
        starts: Points to try first, `(k, d)`.

    >>> import lasserre as ls
    >>> x, y = sp.symbols("x y")
    >>> r = minimize(x**4 * y**2 + x**2 * y**4 - 3 * x**2 * y**2 + 1, ls.ball([x, y], 2))
    >>> r.status, r.points.round(9).tolist()
    ('optimal', [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    """
    settings = Settings.of(order, max_order, solver, tol, time_limit, tighten, all_points)
    return _optimize(objective, domain, 1, settings, starts)


def maximize(
    objective: Any,
    domain: Domain | Region | None = None,
    *,
    order: int | None = None,
    max_order: int | None = None,
    solver: str = "auto",
    tol: float = 1e-7,
    time_limit: float | None = None,
    tighten: bool = True,
    all_points: bool = True,
    starts: Any = None,
) -> Result:
    """The mirror of `minimize`: the certificate proves `upper_bound`.

    >>> import lasserre as ls
    >>> x, y = sp.symbols("x y")
    >>> round(maximize(x * y, ls.simplex([x, y])).value, 9)
    0.25
    """
    settings = Settings.of(order, max_order, solver, tol, time_limit, tighten, all_points)
    return _optimize(objective, domain, -1, settings, starts)


@one_thread()
def _optimize(objective: Any, given: Any, sign: int, settings: Settings, starts: Any) -> Result:
    if isinstance(objective, Series):
        if objective.shape or not isinstance(given, Region):
            raise ValueError(
                "a Series as objective must be a scalar one, with its Region as domain"
            )
        points = None if starts is None else as_points(starts, given.dim, "starts")
        domain = Domain.of([piece for piece, _ in given.boxes])
        polynomial = (objective * sign).polynomial()
        outcome = minimum(polynomial, domain.pieces, settings, objective.frame, points)
        return Result.of(outcome, domain, None, sign)
    expression = as_expression(objective, "objective")
    domain = as_domain(given, expression)
    points = None if starts is None else as_points(starts, domain.dim, "starts")
    parser = Parser(domain.variables)
    try:
        polynomial = parser(expression, "objective")
    except NotPolynomial:
        if not expression.is_rational_function(*domain.variables):
            raise
        from .quotient import optimize_quotient

        return optimize_quotient(expression, domain, sign, settings, points)
    polynomial = polynomial if sign > 0 else -polynomial
    pieces = [replace(piece, rounded=True) if parser.rounded else piece for piece in domain.pieces]
    outcome = minimum(polynomial, pieces, settings, starts=points)
    if outcome.status in ("bound", "unknown") and settings.tighten:
        outcome = with_visible_bound(outcome, sign * expression, polynomial, domain)
    return Result.of(outcome, domain, expression, sign, _rounded=parser.rounded)
