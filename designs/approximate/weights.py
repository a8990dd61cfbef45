"""The best weights on fixed points, and the fewest points that carry the same information."""

from __future__ import annotations

import numpy as np
import scipy.linalg as la

from lasserre.common import Array

from ..problem.fit import DesignFit, weight_coupling

TO_BOUNDARY = 0.995
SAME_INFORMATION = 1e-11  # A thinner support must give the whitened information to this.


def best_weights(fit: DesignFit, tol: float, max_iter: int = 60) -> DesignFit:
    """A primal-dual interior-point method, until no sensitivity on the points exceeds 1 + `tol`.

    It minimises sum(w) - log value(w) over w >= 0. The value is homogeneous, so sum(w) ends at 1.
    """
    count, start = len(fit.atoms), fit
    owners = np.arange(count)
    excess = float(np.clip(fit.sensitivity.from_table(fit.table).max() - 1, tol, 0.5))
    weights = (1 - excess) * fit.atoms.masses + excess / count
    slacks = excess / count / weights
    fit = fit.moved(fit.atoms.with_masses(weights))
    for _ in range(max_iter):
        gradient, gap = 1 - fit.whitened**2 @ fit.tangent.shares, weights @ slacks
        if max(gap, -gradient.min()) <= tol / 100:
            break
        matrix = weight_coupling(fit.tangent, fit.whitened)
        matrix[owners, owners] = matrix.diagonal() * (1 + 1e-14) + slacks / weights
        factor, failed = la.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if failed:
            break
        step = la.lapack.dpotrs(factor, -gradient, lower=True)[0]
        change = -slacks * (1 + step / weights)
        reached = (weights + _reach(weights, step) * step) @ (
            slacks + _reach(slacks, change) * change
        )
        barrier = max((reached / gap) ** 2, 1e-3) * gap / count
        target = (barrier - step * change) / weights
        if (gradient - barrier / weights) @ la.lapack.dpotrs(factor, target - gradient, lower=True)[
            0
        ] >= 0:
            target = barrier / weights
        step = la.lapack.dpotrs(factor, target - gradient, lower=True)[0]
        change = target - slacks * (1 + step / weights)
        length = _reach(weights, step)
        before = fit.value + weights.sum() - barrier * np.log(weights).sum()
        while length > 1e-6:
            tried = weights + length * step
            trial = fit.moved(fit.atoms.with_masses(tried))
            if trial.value + tried.sum() - barrier * np.log(tried).sum() <= before + 1e-13:
                break
            length /= 2
        else:
            break
        fit, weights, slacks = trial, tried, slacks + _reach(slacks, change) * change
    # A point belongs to the support if its leverage outweighs its slack.
    leverage = weights * (fit.whitened**2).sum(axis=1)
    atoms = fit.atoms[leverage > np.minimum(slacks, 1e-3)]
    if not len(atoms):
        return start
    fit = fit.moved(atoms.with_masses(atoms.masses / atoms.masses.sum()))
    return fit if fit.value <= start.value + tol**2 + 1e-13 else start


def _reach(values: Array, step: Array) -> float:
    return TO_BOUNDARY / max(TO_BOUNDARY, float((-step / values).max()))


def caratheodory_reduced(fit: DesignFit) -> DesignFit:
    """The same information from independent atoms, by Caratheodory's elimination."""
    h, masses = fit.whitened, fit.atoms.masses
    lengths = (h**2).sum(axis=1) + 1
    kernel = ((h @ h.T) ** 2 + 1) / np.outer(lengths, lengths)
    values, vectors = la.eigh(kernel)
    null, scaled = vectors[:, values < 1e-14 * values[-1]].T.copy(), masses * lengths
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
