"""The interior-point loop: start, step, keep the best iterate, and know when to stop."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...common import Array, progress
from ...relaxation.program import Answer, Program, Verdict
from .face import restore
from .groups import SampledGroup
from .model import Model
from .normal import DenseNormal, Normal, SparseNormal
from .step import Iterate, Residuals, Step

MAX_STEPS = 120
BEATEN = 100  # Times the error.
PATIENCE, FINAL_PATIENCE = 15, 3  # Steps without progress before giving up, early and late.
USABLE = 1e-7  # An answer this accurate counts as solved, though more was asked.
RAY = 1e-9  # A diverging iterate is a certificate once its residual is this small beside it.
FIRST_TRY, NEXT_TRY = 3e-2, 0.1  # The errors at which the early stop is tried.
LAST_TRY = 1e-9  # Later, the Gram matrices are too small to show that no atom was missed.


@dataclass(frozen=True)
class Shortcut:
    """`atoms(variables, error)` gives the moments of atoms that may be optimal, or None.

    With `may_abandon`, the solver also stops once the relaxation has clearly beaten them.
    With `all_atoms`, it stops early only if the Gram matrices show that none was missed.
    """

    atoms: Callable[[Array, float], Array | None]
    may_abandon: bool = False
    all_atoms: bool = True


def solve(
    program: Program, accuracy: float, deadline: float, shortcut: Shortcut | None = None
) -> Answer:
    model = Model(program)
    if model.clash is not None:
        return replace(Answer.empty(program, "infeasible"), multipliers=model.clash)
    if not model.width:
        return replace(Answer.empty(program, "solved"), error=0.0)
    normal: Normal = SparseNormal(model) if program.separable else DenseNormal(model)
    point = best = _start(model)
    least, mark, idle, next_try = np.inf, np.inf, 0, FIRST_TRY
    verdict: Verdict | None = None
    with np.errstate(all="ignore"):
        for _ in progress(range(MAX_STEPS), "interior point"):
            try:
                residuals = Residuals(model, point)
                if verdict := _ray(model, point, residuals):
                    best = point
                    break
                if residuals.error < least:
                    best, least = point, residuals.error
                merit = (
                    residuals.error
                    if least < 1e-3
                    else residuals.primal_error + residuals.dual_error + residuals.gap
                )
                mark, idle = (merit, 0) if merit < 0.7 * mark else (mark, idle + 1)
                stalled = idle >= (FINAL_PATIENCE if least < USABLE else PATIENCE)
                if (
                    least < accuracy
                    or stalled
                    or not np.isfinite(merit)
                    or time.monotonic() > deadline
                ):
                    break
                if shortcut and LAST_TRY * shortcut.all_atoms < residuals.error < next_try:
                    next_try = residuals.error * NEXT_TRY
                    if exact := _early_stop(model, normal, point, residuals, shortcut, accuracy):
                        return exact
                point = Step(model, normal, point, residuals).take()
            except np.linalg.LinAlgError:
                break
    verdict = verdict or ("solved" if least < max(USABLE, accuracy) else "failed")
    return model.answer(verdict, best.variables, best.multipliers, best.duals, least)


def _start(model: Model) -> Iterate:
    slacks, duals = [], []
    for group in model.groups:
        identity = np.tile(np.eye(group.size), (group.count, 1, 1))
        # An orthonormal basis on m nodes has entries of size 1 / sqrt(m).
        nodes = group.span.stop - group.span.start if isinstance(group, SampledGroup) else 1
        slacks.append(identity / nodes)
        duals.append(identity * (nodes / group.size if nodes > 1 else 1))
    return Iterate(np.zeros(model.width), np.zeros(len(model.rhs)), slacks, duals)


def _ray(model: Model, point: Iterate, residuals: Residuals) -> Verdict | None:
    if residuals.bound > 0 and np.abs(residuals.combination).max() < RAY * residuals.bound:
        return "infeasible"
    if model.program.smooth is None and -residuals.value * RAY > 1 + residuals.primal_error:
        return "unbounded"
    return None


def _early_stop(
    model: Model,
    normal: Normal,
    point: Iterate,
    residuals: Residuals,
    shortcut: Shortcut,
    accuracy: float,
) -> Answer | None:
    atoms = shortcut.atoms(model.to_program(point.variables), residuals.error)
    if atoms is None:
        return None
    variables = model.from_program(atoms)
    lead = model.cost @ variables - residuals.value
    if shortcut.may_abandon and lead > BEATEN * max(residuals.error, residuals.gap):
        return model.answer(
            "solved", point.variables, point.multipliers, point.duals, residuals.error
        )
    # Atoms that the relaxation already beats are not its solution.
    if lead > 10 * residuals.primal_error + accuracy:
        return None
    try:
        fitted = restore(model, normal, point, variables, accuracy / 5)
    except np.linalg.LinAlgError:
        return None
    if fitted is None or (shortcut.all_atoms and not fitted[1]):
        return None
    exact, complete = fitted
    answer = model.answer("solved", variables, exact.multipliers, exact.duals, 1e-14)
    return replace(answer, variables=atoms, on_face=True, central=complete)
