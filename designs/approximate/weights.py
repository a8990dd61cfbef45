"""The best weights on fixed points, and the fewest points that carry the same information."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.linalg as la

from lasserre.common import Array, prior_mean

from ..problem.fit import DesignFit
from ..problem.limits import DesignLimits

TO_BOUNDARY = 0.995  # A step goes this share of the way to the first weight or slack of zero.
SAME_INFORMATION = 1e-11  # A thinner support must give the whitened information to this.


def best_weights(fit: DesignFit, tol: float, limits: DesignLimits, max_iter: int = 60) -> DesignFit:
    """A primal-dual interior-point method, until no sensitivity on the points exceeds 1 + `tol`.

    It minimises -log value(w) over w >= 0 with sum 1, by Mehrotra's predictor and corrector.
    """
    count = len(fit.atoms)
    start = fit
    excess = float(np.clip(fit.heights.max() - 1, tol, 0.5))
    weights = (1 - excess) * fit.atoms.masses + excess / count
    slacks = excess / count / weights
    fit = fit.reweighted(weights)
    for _ in range(max_iter):
        gradient = 1 - fit.heights
        gap = float(weights @ slacks)
        if max(gap, -gradient.min()) <= tol / 100 or limits.expired:
            break
        if (solve := _newton_system(fit.weight_coupling(), slacks / weights)) is None:
            break
        step = solve(-gradient)
        change = -slacks * (1 + step / weights)
        predicted = weights + _reach(weights, step) * step
        reached = float(predicted @ (slacks + _reach(slacks, change) * change))
        barrier = max((reached / gap) ** 2, 1e-3) * gap / count
        target = (barrier - step * change) / weights
        if (gradient - barrier / weights) @ solve(target - gradient) >= 0:
            # The corrector would not descend, so the plain Newton step is taken.
            target = barrier / weights
        step = solve(target - gradient)
        change = target - slacks * (1 + step / weights)
        length = _reach(weights, step)
        before = fit.value - barrier * np.log(weights).sum()
        while length > 1e-6:
            tried = weights + length * step
            trial = fit.reweighted(tried / tried.sum())
            if trial.value - barrier * np.log(tried).sum() <= before + 1e-13:
                break
            length /= 2
        else:
            break
        fit = trial
        weights = trial.atoms.masses
        slacks = slacks + _reach(slacks, change) * change
    # A point belongs to the support if its leverage outweighs its slack.
    leverage = weights * prior_mean((fit.whitened**2).sum(axis=-1), fit.tangent.prior)
    atoms = fit.atoms[leverage > np.minimum(slacks, 1e-3)]
    if not len(atoms):
        return start
    fit = fit.moved(atoms.with_masses(atoms.masses / atoms.masses.sum()))
    return fit if fit.value <= start.value + tol**2 + 1e-13 else start


def _newton_system(hessian: Array, barrier: Array) -> Callable[[Array], Array] | None:
    """What solves for a step with sum 0, or None if the matrix has no Cholesky factor."""
    hessian[np.diag_indices(len(barrier))] = hessian.diagonal() * (1 + 1e-14) + barrier
    factor, failed = la.lapack.dpotrf(hessian.T, lower=True, overwrite_a=True)
    if failed:
        return None
    response = la.lapack.dpotrs(factor, np.ones(len(barrier)), lower=True)[0]

    def solve(right: Array) -> Array:
        step = la.lapack.dpotrs(factor, right, lower=True)[0]
        return step - step.sum() / response.sum() * response

    return solve


def _reach(values: Array, step: Array) -> float:
    return TO_BOUNDARY / max(TO_BOUNDARY, float((-step / values).max()))


def caratheodory_reduced(fit: DesignFit) -> DesignFit:
    """The same information from independent atoms, by Caratheodory's elimination."""
    h = fit.whitened
    lengths = prior_mean((h**2).sum(axis=-1), fit.tangent.prior) + 1
    kernel = (prior_mean((h @ h.mT) ** 2, fit.tangent.prior) + 1) / np.outer(lengths, lengths)
    values, vectors = la.eigh(kernel)
    null = vectors[:, values < 1e-14 * values[-1]].T.copy()
    scaled = fit.atoms.masses * lengths
    if not len(null):
        return fit
    while len(null):
        direction = null[0] * np.sign(null[0, np.abs(null[0]).argmax()])
        falling = np.flatnonzero(direction > 1e-12)
        times = scaled[falling] / direction[falling]
        gone = falling[times.argmin()]
        scaled = np.maximum(scaled - times.min() * direction, 0)
        # A reflection leaves an orthonormal basis of the directions that keep this atom out.
        mirror = null[:, gone].copy()
        mirror[0] += np.copysign(la.norm(mirror), mirror[0])
        null = (null - np.outer(2 * mirror / (mirror @ mirror), mirror @ null))[1:]
        null[:, gone] = scaled[gone] = 0
    masses = scaled / lengths
    trial = fit.moved(fit.atoms.with_masses(masses / masses.sum())[scaled > 1e-13])
    return trial if trial.value <= fit.value + SAME_INFORMATION else fit
