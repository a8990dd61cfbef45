"""The early stop: Gram matrices that vanish on given atoms and satisfy the identity exactly."""

import numpy as np

from ...common import Array
from . import batched
from .model import Model
from .normal import Normal
from .step import Iterate

# An eigenvalue of the atoms' matrices above this, relatively, is not rounding.
RANGE = 1e-11
# The system is singular along the atoms, where the residual vanishes anyway, so it gets this shift.
SHIFT = 1e-13
# The corrected matrices must keep this share of themselves.
MARGIN = 0.02
# No rounding explains an eigenvalue of a normalised Gram matrix that is this large.
CLEAR = 1e-9
# No correction improves on this residual.
ROUNDED_RESIDUAL = 4e-15


def complements(model: Model, variables: Array) -> list[Array]:
    """For each block, the projector off the range of its matrix at `variables`."""
    pairs = [batched.eigh(group.apply(variables)) for group in model.groups]
    largest = max(values.max() for values, _ in pairs)
    return [(V * (values <= RANGE * largest)[:, None]) @ V.mT for values, V in pairs]


def restore(
    model: Model, normal: Normal, point: Iterate, variables: Array, accuracy: float
) -> tuple[Iterate, bool] | None:
    """Project the duals off the atoms' ranges, and correct them by least squares in their metric.

    The flag says that they are clearly definite off those ranges, so that no atom was missed:
    at another minimiser, the identity could not hold to its residual.
    """
    projectors = complements(model, variables)
    roots = [P @ batched.cholesky(X) for P, X in zip(projectors, point.duals)]
    solve = normal.factor(roots, shift=SHIFT)
    cores = [np.broadcast_to(np.eye(group.size), group.shape) for group in model.groups]
    multipliers = point.multipliers
    before = np.inf
    for attempt in range(8):
        duals = [R @ core @ R.mT for R, core in zip(roots, cores)]
        residual = model.cost - multipliers @ model.rows - model.adjoint(duals)
        size = np.abs(residual).max()
        if size < ROUNDED_RESIDUAL or not size < before / 3:
            break
        change, extra = solve(residual, np.zeros(len(multipliers)))
        multipliers = multipliers - extra
        before = size
        cores = [c + R.mT @ g.apply(change) @ R for c, R, g in zip(cores, roots, model.groups)]
        if attempt == 0 and not _definite(cores):
            return None
    if not (size < accuracy and _definite(cores)):
        return None
    least = min(
        batched.eigvalsh(X + np.eye(P.shape[1]) - P).min() for X, P in zip(duals, projectors)
    )
    clear = least > CLEAR + 100 * size * np.sqrt(model.width)
    return Iterate(variables, multipliers, point.slacks, duals), bool(clear)


def _definite(cores: list[Array]) -> bool:
    try:
        for core in cores:
            batched.cholesky(core - MARGIN * np.eye(core.shape[1]))
    except np.linalg.LinAlgError:
        return False
    return True
