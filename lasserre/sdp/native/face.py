"""The early stop: Gram matrices that vanish on given atoms and satisfy the identity exactly."""

import numpy as np
from scipy import sparse

from ...common import Array
from . import batched
from .iterate import Iterate
from .model import Model
from .normal import Normal, RangeNormal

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
# Multipliers are fitted directly only if that is a least-squares problem of at most this size.
FITTED_ENTRIES = 1_000_000


def complements(model: Model, variables: Array) -> list[Array]:
    """For each block, the projector off the range of its matrix at `variables`."""
    pairs = [batched.eigh(group.apply(variables)) for group in model.groups]
    largest = max(values.max() for values, _ in pairs)
    return [(V * (values <= RANGE * largest)[:, None]) @ V.mT for values, V in pairs]


def restore(
    model: Model, normal: Normal, point: Iterate, variables: Array, accuracy: float
) -> tuple[Iterate, bool] | None:
    """Duals that prove the atoms with these `variables` optimal, near those of the iterate.

    The flag says that they are clearly definite off the atoms' ranges, so that no atom was missed:
    at another minimiser, the identity could not hold to its residual.
    """
    projectors = complements(model, variables)
    if isinstance(normal, RangeNormal):
        fitted = _by_multipliers(model, normal, point, projectors)
    else:
        fitted = _by_projection(model, normal, point, projectors)
    if fitted is None:
        return None
    multipliers, duals = fitted
    size = np.abs(_residual(model, multipliers, duals)).max()
    if not size < accuracy:
        return None
    least = min(
        batched.eigvalsh(X + np.eye(P.shape[1]) - P).min() for X, P in zip(duals, projectors)
    )
    if least < -accuracy:
        return None
    clear = least > CLEAR + 100 * size * np.sqrt(model.width)
    return Iterate(variables, multipliers, point.slacks, duals), bool(clear)


def _residual(model: Model, multipliers: Array, duals: list[Array]) -> Array:
    return model.cost - multipliers @ model.rows - model.adjoint(duals)


def _by_projection(
    model: Model, normal: Normal, point: Iterate, projectors: list[Array]
) -> tuple[Array, list[Array]] | None:
    """Project the duals off the ranges, and correct them by least squares in their own metric."""
    roots = [P @ batched.cholesky(X) for P, X in zip(projectors, point.duals)]
    solve = normal.factor(roots, shift=SHIFT)
    cores = [np.broadcast_to(np.eye(group.size), group.shape) for group in model.groups]
    multipliers = point.multipliers
    before = np.inf
    for attempt in range(8):
        duals = [R @ core @ R.mT for R, core in zip(roots, cores)]
        residual = _residual(model, multipliers, duals)
        size = np.abs(residual).max()
        if size < ROUNDED_RESIDUAL or not size < before / 3:
            break
        change, extra = solve(residual, np.zeros(len(multipliers)))
        multipliers = multipliers - extra
        before = size
        cores = [c + R.mT @ g.apply(change) @ R for c, R, g in zip(cores, roots, model.groups)]
        if attempt == 0 and not _definite(cores):
            return None
    return (multipliers, duals) if _definite(cores) else None


def _by_multipliers(
    model: Model, normal: RangeNormal, point: Iterate, projectors: list[Array]
) -> tuple[Array, list[Array]] | None:
    """With one matrix, the multipliers determine its Gram matrix: the Lagrangian's own.

    They are corrected until that vanishes on the atoms, which are the Karush-Kuhn-Tucker equations.
    """
    projector = projectors[0][0]
    values, vectors = np.linalg.eigh(projector)
    atoms = vectors[:, values < 0.5]
    weights = [(P * X).ravel() for P, X in zip(projectors[1:], point.duals[1:])]
    multipliers = np.concatenate([point.multipliers, *weights])
    height = len(point.multipliers)
    metric = np.append(np.full(height, np.abs(multipliers).max()), multipliers[height:])
    used = np.flatnonzero(metric)
    if atoms.size * len(used) > FITTED_ENTRIES:
        return None
    on_atoms = sparse.kron(sparse.eye_array(len(atoms)), atoms.T) @ normal.as_matrix
    slopes = (on_atoms @ normal.constraints[used].T).toarray() * metric[used]
    misfit = on_atoms @ (model.cost - multipliers @ normal.constraints)
    multipliers[used] += metric[used] * np.linalg.lstsq(slopes, misfit)[0]
    gram = normal.as_matrix @ (model.cost - multipliers @ normal.constraints)
    duals = [(projector @ gram.reshape(projector.shape) @ projector)[None]]
    duals += [multipliers[height:].reshape(group.shape) for group in model.groups[1:]]
    return multipliers[:height], duals


def _definite(cores: list[Array]) -> bool:
    try:
        for core in cores:
            batched.cholesky(core - MARGIN * np.eye(core.shape[1]))
    except np.linalg.LinAlgError:
        return False
    return True
