"""The interior-point loop: start, step, keep the best iterate, and know when to stop."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...budget import Budget
from ...common import progress
from ..monitor import Monitor
from ..program import INACCURATE, SDP, SDPSolution, SolverStatus
from . import square_root, stopping
from .groups import SampledGroup
from .iterate import Iterate, Residuals
from .model import Model
from .normal import DenseNormal, Normal, RangeNormal
from .null_space import model_of
from .sparse_normal import SparseNormal
from .step import FIRST_REFINED, NewtonStep

MAX_STEPS = 120
# Below this error the solution is known to be near, and steps outside the embedding are cheaper.
LAST_EMBEDDED = 1e-4
# The solver has stalled after this many steps without progress, early and late.
PATIENCE = 15
FINAL_PATIENCE = 3
# Progress is a fall of the error to this share.
PROGRESS = 0.7
# Once QR steps leave a dual error this many times the least error, no more digits are to be had.
LOST = 10
# An answer with this error counts as solved, though more was asked.
USABLE = 1e-7
# A diverging iterate is a certificate once its residual is this small beside it.
RAY = 1e-9
# If the solver stalls before that, this share will do.
ROUGH_RAY = 1e-6
# The early stop is first tried at this error, and again each time that it falls by the factor.
FIRST_TRY = 3e-2
NEXT_TRY = 0.1
# Below this error, the Gram matrices are too small to show that no atom was missed.
LAST_TRY = 1e-9
# A dual error that rises is harmless while it stays below this share of the gap.
HARMLESS_SLIP = 1e-3
# With more rows than this, Gram matrices tend to be large.
MANY_ROWS = 100
# They then start at this size, since too large a start costs a step or two, and too small a one
# costs many.
FAR_DUALS = 100.0
# Of many inequalities few will bind, so their weights start at this share.
LIGHT_WEIGHTS = 0.1
# The constraints' Schur matrix loses digits sooner than that of the variables, which takes over if
# there are at most this many.
FINER_WIDTH = 2500
# One core of a modest machine does this many operations a second in a large Cholesky factor.
OPERATIONS_PER_SECOND = 2.5e10
# It does this many in a QR factorisation with pivoting.
QR_OPERATIONS_PER_SECOND = 6e9


def dense_step_seconds(width: int) -> float:
    """About the time to form and factor a dense Schur matrix."""
    return width**3 / 3 / OPERATIONS_PER_SECOND + 2e-8 * width**2


def dense_step_bytes(width: int) -> float:
    return 10.0 * width**2


def solve(
    program: SDP, accuracy: float, budget: Budget, monitor: Monitor, verbose: bool = False
) -> SDPSolution:
    if not program.is_sparse:
        # Dense rows are orthonormalised by one call, which nothing can interrupt.
        short, long = sorted(program.rows.shape)
        budget.reserve(4 * long * short**2 / QR_OPERATIONS_PER_SECOND)
    model = model_of(program)
    if (clash := model.equalities.clash) is not None:
        return replace(SDPSolution.empty(program, "infeasible"), multipliers=clash)
    if model.equalities.is_unbounded:
        return SDPSolution.empty(program, "unbounded")
    if not model.width:
        return replace(SDPSolution.empty(program, "solved"), error=0.0)
    if verbose:
        print("  step        primal          dual       gap  primal err  dual err")
    path = _Path(model, accuracy, budget, monitor)
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        for steps in progress(range(MAX_STEPS), "interior point"):
            residuals = path.measure()
            if verbose:
                _log(model, steps, residuals)
            if path.is_finished(residuals):
                break
            path.advance(residuals)
    return path.solution()


class _Progress:
    """Counts the steps since an error last fell by a clear share."""

    def __init__(self) -> None:
        self.mark = np.inf
        self.idle = 0

    def record(self, error: float) -> None:
        if error < PROGRESS * self.mark:
            self.mark = error
            self.idle = 0
        else:
            self.idle += 1


class _Path:
    """The iterates of one solve, and the best of them."""

    def __init__(self, model: Model, accuracy: float, budget: Budget, monitor: Monitor) -> None:
        self.model = model
        self.accuracy = accuracy
        self.budget = budget
        self.monitor = monitor
        self.normal = _normal(model)
        self.point = self.best = _start(model, monitor)
        self.least = np.inf
        self.work = 0
        self.status: SolverStatus | None = None
        self._on_face: SDPSolution | None = None
        self._rough_ray: tuple[SolverStatus, Iterate] | None = None
        # These duals prove some atoms optimal, and the path goes on only to show any others.
        self._proof: SDPSolution | None = None
        self._next_try = FIRST_TRY
        self._step_seconds = 0.0
        self._overall = _Progress()
        self._feasibility = _Progress()
        self._embedding = _Progress()
        # Moments of which only the mass is fixed have an interior, and so have their duals.
        self._may_be_degenerate = len(model.program.rhs) != 1
        self._may_sharpen = self._may_be_degenerate or isinstance(self.normal, RangeNormal)
        # Without constants, exactly feasible duals end the solve.
        self._refines = model.program.is_homogeneous
        self._earlier: tuple[Iterate, Residuals] | None = None

    def measure(self) -> Residuals:
        """The residuals. A step that spoilt them is taken back, to be repeated with more digits."""
        residuals = Residuals(self.model, self.point)
        earlier = self._earlier
        if earlier and self._has_slipped(earlier[1], residuals) and self._sharpen(earlier[1]):
            self.point, residuals = earlier
        self._earlier = (self.point, residuals) if self._may_sharpen else None
        return residuals

    def _has_slipped(self, before: Residuals, after: Residuals) -> bool:
        """Whether the dual error rose because the linear system was solved too roughly."""
        expected = before.dual_error * max(1.0, self.point.dual_share / PROGRESS)
        return after.dual_error > max(expected, self.accuracy, HARMLESS_SLIP * after.gap)

    def _sharpen(self, residuals: Residuals) -> bool:
        """Refine the directions from now on, or if that was done already, factor more finely."""
        was_refined = self._refines or residuals.error < FIRST_REFINED
        self._refines = True
        if not was_refined:
            return True
        self._may_sharpen = False
        if isinstance(self.normal, RangeNormal) and self.model.width <= FINER_WIDTH:
            self.normal = SparseNormal(self.model)
            return True
        if not square_root.is_affordable(self.model, self.budget):
            return False
        self.normal = square_root.SquareRootNormal(self.model)
        self.accuracy = max(self.accuracy, self.normal.worthwhile_accuracy)
        return True

    def is_finished(self, residuals: Residuals) -> bool:
        if rough := stopping.ray(self.model, residuals, ROUGH_RAY):
            self._rough_ray = rough, self.point
            self.status = stopping.ray(self.model, residuals, RAY)
        if not self.status and stopping.is_interior(self.model, residuals):
            self.best = replace(self.point, variables=np.zeros(self.model.width))
            self.least = residuals.dual_error
            self.status = "solved"
            return True
        if not self.status and stopping.has_room(self.point, residuals, self.monitor):
            self.status = "solved"
        self.status = self.status or stopping.settled(self.model, residuals, self.monitor)
        if self.status or residuals.error < self.least:
            self._keep(residuals)
        if self.status or self.least < self.accuracy or self._has_stalled(residuals):
            return True
        if self.budget.expired or not self.budget.has_time_for(self._step_seconds):
            self.status = "time limit"
            return True
        if not LAST_TRY * self.monitor.all_atoms < residuals.error < self._next_try:
            return False
        self._next_try = residuals.error * NEXT_TRY
        found = stopping.early_stop(
            self.model, self.normal, self.point, residuals, self.monitor, self.accuracy
        )
        if found and self.monitor.all_atoms and not found.central:
            self._proof = found
            return False
        self._on_face = found
        if self._on_face is None and stopping.is_hopeless(self.model, residuals, self.monitor):
            self._keep(residuals)
            self.status = "inaccurate"
        return self._on_face is not None or self.status is not None

    def _keep(self, residuals: Residuals) -> None:
        self.best = self.point
        self.least = residuals.error

    def _has_stalled(self, residuals: Residuals) -> bool:
        merit = residuals.error if self.least < INACCURATE else residuals.total_error
        self._overall.record(merit)
        idle = self._overall.idle
        if self.least > (USABLE if self._may_be_degenerate else INACCURATE):
            # On the way to a far solution the gap grows, and only the residuals show progress.
            self._feasibility.record(max(residuals.primal_error + residuals.dual_error, USABLE))
            idle = min(idle, self._feasibility.idle)
        if self.point.kappa and self.least > INACCURATE:
            # The embedding's own gap falls even while the iterates run out to a far solution.
            self._embedding.record(residuals.gap * self.point.tau**2)
            idle = min(idle, self._embedding.idle)
        patience = FINAL_PATIENCE if self.least < USABLE else PATIENCE
        has_lost_digits = (
            self.normal.row_inverse is not None
            and self.least < INACCURATE
            and residuals.dual_error > LOST * max(self.least, residuals.gap)
        )
        return idle >= patience or has_lost_digits or not np.isfinite(merit)

    def advance(self, residuals: Residuals) -> None:
        started = time.perf_counter()
        if self.point.kappa and residuals.error < LAST_EMBEDDED:
            self.point = replace(self.point, kappa=0.0)
        step = NewtonStep(self.model, self.normal, self.point, residuals)
        self.point = step.take(self._refines, self.monitor.room * abs(residuals.value))
        self._step_seconds = time.perf_counter() - started
        self.work += self.normal.step_work

    def solution(self) -> SDPSolution:
        if self._on_face:
            return replace(self._on_face, steps=self.work + 1)
        status = self.status
        if status is None and self.least < max(USABLE, self.accuracy):
            status = "solved"
        status = status or ("inaccurate" if self.least < INACCURATE else "stalled")
        best = self.best
        if status == "stalled" and self._rough_ray:
            status, best = self._rough_ray
        found = self.model.solution(
            status, best.variables, best.multipliers, best.duals, self.least
        )
        if self._proof and self.least > self.accuracy:
            proof = self._proof
            found = replace(
                found, multipliers=proof.multipliers, weights=proof.weights, grams=proof.grams
            )
        return replace(found, steps=self.work)


def _normal(model: Model) -> Normal:
    if model.program.has_few_constraints:
        return RangeNormal(model)
    return SparseNormal(model) if model.program.separable else DenseNormal(model)


def _start(model: Model, monitor: Monitor) -> Iterate:
    slacks = []
    duals = []
    height = FAR_DUALS if len(model.equalities.rhs) > MANY_ROWS and not model.is_sparse else 1.0
    for group in model.groups:
        identity = np.tile(np.eye(group.size), (group.count, 1, 1))
        # An orthonormal basis on m nodes has entries of size 1 / sqrt(m).
        nodes = group.span.stop - group.span.start if isinstance(group, SampledGroup) else 1
        slacks.append(identity / nodes)
        duals.append(height * identity * (nodes / group.size if nodes > 1 else 1))
    program = model.program
    if len(program.inequalities) > MANY_ROWS and not monitor.may_be_far:
        duals[-1] *= LIGHT_WEIGHTS
    is_embedded = monitor.may_be_far and not (
        program.smooth or program.is_homogeneous or model.is_sparse
    )
    zeros = np.zeros(model.width), np.zeros(len(model.rhs))
    return Iterate(*zeros, slacks, duals, kappa=height if is_embedded else 0.0)


def _log(model: Model, step: int, residuals: Residuals) -> None:
    primal = model.objective_unit * residuals.value
    dual = model.objective_unit * residuals.bound
    errors = (residuals.gap, residuals.primal_error, residuals.dual_error)
    print(f"  {step:4d} {primal:13.6e} {dual:13.6e}" + "".join(f" {e:9.1e} " for e in errors))
