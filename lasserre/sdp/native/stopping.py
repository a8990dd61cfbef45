"""The reasons to end an interior-point solve before its error is small."""

from dataclasses import replace

import numpy as np

from ..monitor import Monitor
from ..program import SDPSolution, SolverStatus
from .face import restore
from .iterate import Iterate, Residuals
from .model import Model
from .normal import Normal
from .null_space import NullSpaceModel

# Give up on this relaxation once it lies below the best point by this multiple of the solver's
# current error: the gap is then real, and more iterations cannot close it.
ABANDON_FACTOR = 100
# Below this error little is left to save, and the last steps may still show a better point.
LAST_ABANDON = 1e-6
# Where the dual has nothing to optimise, it is near its centre once the gap is below this.
CENTRED_GAP = 1e-2
# It is inside its cones by far more than its error once that is this share of the gap.
INTERIOR = 1e-9
# A residual of the normalised program is known to about this.
ROUNDING = 1e-15


def ray(model: Model, residuals: Residuals, share: float) -> SolverStatus | None:
    """What a diverging iterate shows, if its residual is at most `share` of it."""
    bound = residuals.bound - model.offset
    if bound > 0 and np.abs(residuals.combination).max() < share * bound:
        return "infeasible"
    # Constants are part of what a ray misses. Without any, it need not be long to be clear.
    miss = residuals.primal_error + (ROUNDING if model.program.is_homogeneous else 1)
    if model.program.smooth is None and -residuals.value * share > miss:
        return "unbounded"
    return None


def is_interior(model: Model, residuals: Residuals) -> bool:
    """Without constants, any feasible duals are optimal, and so are moments of zero."""
    program = model.program
    is_feasible = residuals.dual_error < INTERIOR * residuals.gap < INTERIOR * CENTRED_GAP
    return is_feasible and program.is_homogeneous and not program.smooth


def has_room(point: Iterate, residuals: Residuals, monitor: Monitor) -> bool:
    """Whether a whole step has made the duals feasible, at the gap that the monitor asked for."""
    gap = max(residuals.gap, abs(residuals.value - residuals.bound))
    is_near = gap < 2 * monitor.room * abs(residuals.value) and residuals.error < 2 * monitor.room
    return is_near and not point.dual_share


def settled(model: Model, residuals: Residuals, monitor: Monitor) -> SolverStatus | None:
    """Stop when the duals, charged for their residual, already pass the cutoff."""
    safe = residuals.bound - 2 * np.abs(residuals.dual).sum()
    return "inaccurate" if safe * model.objective_unit > monitor.cutoff else None


def is_hopeless(model: Model, residuals: Residuals, monitor: Monitor) -> bool:
    """Whether the relaxation clearly lies below the best point."""
    lead = monitor.best / model.objective_unit - residuals.value
    error = max(residuals.error, residuals.gap)
    # Small residuals on very many blocks can add up to a large error in the value.
    doubt = max(ABANDON_FACTOR * error, 5 * abs(residuals.value - residuals.bound - residuals.gap))
    is_early = residuals.error > LAST_ABANDON
    return monitor.may_abandon and is_early and np.isfinite(lead) and lead > doubt


def early_stop(
    model: Model,
    normal: Normal,
    point: Iterate,
    residuals: Residuals,
    monitor: Monitor,
    accuracy: float,
) -> SDPSolution | None:
    """The solution at the monitor's atoms, if duals can be fitted that prove them optimal."""
    atoms = monitor.atoms(model.to_program(point.variables), residuals.error)
    if atoms is None or not normal.can_restore or isinstance(model, NullSpaceModel):
        return None
    variables = model.from_program(atoms)
    # Atoms that the relaxation already beats are not its solution.
    if model.cost @ variables - residuals.value > 10 * residuals.primal_error + accuracy:
        return None
    try:
        fitted = restore(model, normal, point, variables, accuracy / 5)
    except np.linalg.LinAlgError:
        return None
    if fitted is None:
        return None
    exact, complete = fitted
    solution = model.solution("solved", variables, exact.multipliers, exact.duals, 1e-14)
    return replace(solution, variables=atoms, on_face=True, central=complete)
