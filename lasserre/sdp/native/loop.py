"""The interior-point loop: start, step, keep the best iterate, and know when to stop."""

import time
from dataclasses import replace

import numpy as np

from ...budget import Budget
from ...common import progress
from ..monitor import Monitor
from ..program import SDP, SDPSolution, SolverStatus
from . import square_root
from .face import restore
from .groups import SampledGroup
from .model import Model, has_few_constraints
from .normal import DenseNormal, Normal, RangeNormal
from .sparse_normal import SparseNormal
from .step import Iterate, NewtonStep, Residuals

MAX_STEPS = 120
# Give up on this relaxation once it lies below the best point by this multiple of the solver's
# current error: the gap is then real, and more iterations cannot close it.
ABANDON_FACTOR = 100
# The solver has stalled after this many steps without progress, early and late.
PATIENCE = 15
FINAL_PATIENCE = 3
# An answer with the first error counts as solved, though more was asked, and with the second as
# inaccurate.
USABLE = 1e-7
INACCURATE = 1e-3
# A diverging iterate is a certificate once its residual is this small beside it.
RAY = 1e-9
# The early stop is first tried at this error, and again each time that it falls by the factor.
FIRST_TRY = 3e-2
NEXT_TRY = 0.1
# Below this error, the Gram matrices are too small to show that no atom was missed.
LAST_TRY = 1e-9
# A dual error that rises is harmless while it stays below this share of the gap.
HARMLESS_SLIP = 1e-3
# One core of a modest machine does this many operations a second in a large Cholesky factor.
OPERATIONS_PER_SECOND = 2.5e10


def dense_step_seconds(width: int) -> float:
    """About the time to form and factor a dense Schur matrix."""
    return width**3 / 3 / OPERATIONS_PER_SECOND + 2e-8 * width**2


def dense_step_bytes(width: int) -> float:
    return 10.0 * width**2


def solve(
    program: SDP, accuracy: float, budget: Budget, monitor: Monitor, verbose: bool = False
) -> SDPSolution:
    model = Model(program)
    if model.clash is not None:
        return replace(SDPSolution.empty(program, "infeasible"), multipliers=model.clash)
    if not model.width:
        return replace(SDPSolution.empty(program, "solved"), error=0.0)
    normal = _normal(model)
    point = best = _start(model)
    least = mark = np.inf
    idle = steps = 0
    next_try = FIRST_TRY
    step_seconds = 0.0
    # It takes more rows than the one for the mass to leave the moments no interior.
    may_sharpen = len(model.rhs) > 1
    earlier: tuple[Iterate, Residuals] | None = None
    status: SolverStatus | None = None
    if verbose:
        print("  step        primal          dual       gap  primal err  dual err")
    with np.errstate(all="ignore"):
        for steps in progress(range(MAX_STEPS), "interior point"):
            try:
                residuals = Residuals(model, point)
                if earlier and _has_slipped(earlier[1], residuals, accuracy):
                    may_sharpen = False
                    if square_root.is_affordable(model, budget):
                        normal = square_root.SquareRootNormal(model)
                        point, residuals = earlier
                earlier = (point, residuals) if may_sharpen else None
                if verbose:
                    _log(model, steps, residuals)
                if status := _ray(model, residuals) or _settled(model, residuals, monitor):
                    best, least = point, residuals.error
                    break
                if residuals.error < least:
                    best, least = point, residuals.error
                merit = residuals.error if least < INACCURATE else residuals.total_error
                mark, idle = (merit, 0) if merit < 0.7 * mark else (mark, idle + 1)
                stalled = idle >= (FINAL_PATIENCE if least < USABLE else PATIENCE)
                if least < accuracy or stalled or not np.isfinite(merit):
                    break
                if budget.expired or not budget.has_time_for(step_seconds):
                    status = "time limit"
                    break
                if LAST_TRY * monitor.all_atoms < residuals.error < next_try:
                    next_try = residuals.error * NEXT_TRY
                    if exact := _early_stop(model, normal, point, residuals, monitor, accuracy):
                        return replace(exact, steps=steps + 1)
                    if _is_hopeless(model, residuals, monitor):
                        best, least, status = point, residuals.error, "inaccurate"
                        break
                started = time.perf_counter()
                point = NewtonStep(model, normal, point, residuals).take()
                step_seconds = time.perf_counter() - started
            except np.linalg.LinAlgError:
                break
    if status is None:
        is_solved = least < max(USABLE, accuracy)
        status = "solved" if is_solved else "inaccurate" if least < INACCURATE else "stalled"
    found = model.solution(status, best.variables, best.multipliers, best.duals, least)
    return replace(found, steps=steps)


def _normal(model: Model) -> Normal:
    if has_few_constraints(model.program):
        return RangeNormal(model)
    return SparseNormal(model) if model.program.separable else DenseNormal(model)


def _has_slipped(before: Residuals, after: Residuals, accuracy: float) -> bool:
    """A step lowers the dual error, unless its linear system was solved too roughly."""
    return after.dual_error > max(before.dual_error, accuracy, HARMLESS_SLIP * after.gap)


def _start(model: Model) -> Iterate:
    slacks = []
    duals = []
    for group in model.groups:
        identity = np.tile(np.eye(group.size), (group.count, 1, 1))
        # An orthonormal basis on m nodes has entries of size 1 / sqrt(m).
        nodes = group.span.stop - group.span.start if isinstance(group, SampledGroup) else 1
        slacks.append(identity / nodes)
        duals.append(identity * (nodes / group.size if nodes > 1 else 1))
    return Iterate(np.zeros(model.width), np.zeros(len(model.rhs)), slacks, duals)


def _log(model: Model, step: int, residuals: Residuals) -> None:
    primal, dual = model.objective_unit * residuals.value, model.objective_unit * residuals.bound
    errors = (residuals.gap, residuals.primal_error, residuals.dual_error)
    print(f"  {step:4d} {primal:13.6e} {dual:13.6e}" + "".join(f" {e:9.1e} " for e in errors))


def _ray(model: Model, residuals: Residuals) -> SolverStatus | None:
    if residuals.bound > 0 and np.abs(residuals.combination).max() < RAY * residuals.bound:
        return "infeasible"
    if model.program.smooth is None and -residuals.value * RAY > 1 + residuals.primal_error:
        return "unbounded"
    return None


def _settled(model: Model, residuals: Residuals, monitor: Monitor) -> SolverStatus | None:
    """Stop when the duals, charged for their residual, already pass the cutoff."""
    safe = residuals.bound - 2 * np.abs(residuals.dual).sum()
    return "inaccurate" if safe * model.objective_unit > monitor.cutoff else None


def _is_hopeless(model: Model, residuals: Residuals, monitor: Monitor) -> bool:
    lead = monitor.best / model.objective_unit - residuals.value
    error = max(residuals.error, residuals.gap)
    return monitor.may_abandon and np.isfinite(lead) and lead > ABANDON_FACTOR * error


def _early_stop(
    model: Model,
    normal: Normal,
    point: Iterate,
    residuals: Residuals,
    monitor: Monitor,
    accuracy: float,
) -> SDPSolution | None:
    atoms = monitor.atoms(model.to_program(point.variables), residuals.error)
    if atoms is None or not normal.takes_singular_scalings:
        return None
    variables = model.from_program(atoms)
    # Atoms that the relaxation already beats are not its solution.
    if model.cost @ variables - residuals.value > 10 * residuals.primal_error + accuracy:
        return None
    try:
        fitted = restore(model, normal, point, variables, accuracy / 5)
    except np.linalg.LinAlgError:
        return None
    if fitted is None or (monitor.all_atoms and not fitted[1]):
        return None
    exact, complete = fitted
    solution = model.solution("solved", variables, exact.multipliers, exact.duals, 1e-14)
    return replace(solution, variables=atoms, on_face=True, central=complete)
