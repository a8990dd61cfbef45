"""Global optimisation on a domain: lift the problem to a polynomial one, solve it, and return."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import sympy as sp

from ..algebra.parsing import as_expression
from ..algebra.series import Series
from ..budget import OutOfTime
from ..common import Array, one_thread
from ..hierarchy.compact import CompactDomain
from ..hierarchy.fractions import lowest_terms, minimum_of_quotient, signed_denominator
from ..hierarchy.lifted import allowing_for_rounding, restored, suits_a_ratio
from ..hierarchy.solve import minimum
from ..hierarchy.verdict import Bounds
from ..problem.options import Options
from ..sets.domain import Domain
from ..sets.lifting.lift import Lift
from .certificate import Evidence
from .domains import as_domain
from .original import Original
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
    work_limit: float | None = None,
    memory_limit: float | None = None,
    tighten: bool = True,
    split: bool | None = None,
    all_points: bool = True,
    starts: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Result:
    """The global minimum of an expression, with a certificate.

    Args:
        objective: A polynomial, which may also hold fractions, roots, `Abs`, `Max`, `Min`, sines,
            cosines and complex symbols. Or a scalar `Series` of a `CompactDomain`.
        domain: Where to minimise. By default, all of space in the objective's symbols.
        order: Solve this order alone (moments up to twice it). By default, climb.
        max_order: Climb up to this order, in place of the default limits on effort.
        solver: "auto", "native", "scs", or through PICOS "qics", "cvxopt" or "mosek".
        tol: The gap that counts as closed, relative to the result's `scale`.
        atol: A gap in the objective's own units that also counts as closed.
        time_limit: Seconds after which the best bounds so far come back.
        work_limit: The same in counted work, which no clock affects: seconds of a reference core.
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
        work_limit=work_limit,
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
    work_limit: float | None = None,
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
        work_limit=work_limit,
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
    expression = as_expression(objective, "objective")
    domain = as_domain(given, expression)
    points = None if starts is None else domain.as_points(starts, "starts")
    sign = options.sign
    original = Original(domain.variables, domain.clauses, expression)
    try:
        lift = original.lift(sign < 0, constants=False, budget=options.budget)
        result = None
        if not suits_a_ratio(lift):
            result = _optimize_lifted(expression, domain, lift, options, points)
            is_open = result.status in ("bound", "unknown") and not options.budget.exhausted
            if not (is_open and lift.objective[1]):
                return result
        # A rational objective has a second form, with a variable for each of its fractions.
        termwise = replace(original, termwise=True).lift(sign < 0, constants=False)
        other = _optimize_lifted(expression, domain, termwise, options, points)
    except OutOfTime:
        unknown = Bounds("unknown", note="time_limit was reached while the objective was expanded")
        return Result.of(unknown, domain, expression, sign, None)
    return other if result is None else min(result, other, key=_openness)


def _openness(result: Result) -> tuple[bool, int, float]:
    """The less this is, the more a result says."""
    bounds = [result.lower_bound, result.upper_bound]
    missing = sum(map(math.isinf, bounds))
    return result.status in ("bound", "unknown"), missing, 0.0 if missing else bounds[1] - bounds[0]


def _optimize_lifted(
    expression: sp.Expr, domain: Domain, lift: Lift, options: Options, points: Array | None
) -> Result:
    sign = options.sign
    numerator, factors = lowest_terms(*lift.objective)
    points = None if points is None else lift.images(points)
    if factors:
        # Where fractions were added, splitting is left to the second form.
        own = replace(options, split=options.split and not lift.parser.has_added)
        denominator = lift.parser.expanded(factors)
        orientation, signs = signed_denominator(factors, lift.pieces, options)
        p = numerator * (sign * orientation)
        q = denominator * orientation
        found = minimum_of_quotient(p, q, lift.pieces, own, points, bool(signs))
        evidence = Evidence(p, found.lower, found.proofs, q, signs)
    else:
        target = numerator if sign > 0 else -numerator
        visible = partial(visible_squares, expression, target, sign, lift.polynomial)
        found = minimum(target, lift.pieces, options, points, visible if options.tighten else None)
        found = allowing_for_rounding(found) if lift.is_rounded else found
        evidence = Evidence(target, found.lower, found.proofs)
    if not (lift.is_trivial and lift.is_onto):
        found = restored(lift, found, options)
    return Result.of(found, domain, expression, sign, evidence, lift)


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
