"""Smooth estimates of the law of one observation, from its counts in cells."""

import numpy as np
from scipy.linalg import solveh_banded

from lasserre.common import Array

ORDER = 3  # Third differences of the log-density are penalised, so a Gaussian costs nothing.
STIFFNESSES = 10.0 ** np.arange(11, -3, -1.5)
WINDOW = 0.06  # The share of the cells over which stiffnesses are compared.
COST_PER_PARAMETER = 3.0  # Akaike's 2 undersmooths when the choice is made locally.
NEWTON_STEPS = 30
NEWTON_TOL = 1e-3  # In log-likelihood.
COPULA_BANDWIDTHS = 2.0 ** np.arange(-1, 6.5, 0.5)  # In cells.


def smooth_line(counts: Array, edges: Array) -> Array:
    """Cell probabilities by penalised likelihood, with a stiffness chosen place by place."""
    size = len(counts)
    counts = counts + 0.5 / size  # No cell is impossible.
    if size <= ORDER + 1:
        return counts / counts.sum()
    log_widths = np.log(np.diff(edges))
    log_widths -= np.median(log_widths)
    stencils = _stencils(edges[:-1] / 2 + edges[1:] / 2)
    log_density = np.log(counts + 0.5) - log_widths
    fits = []
    costs = []
    for stiffness in STIFFNESSES[::-1]:
        log_density = _maximise(counts, log_widths, stencils, stiffness, log_density)
        log_fit = log_density + log_widths
        fit = np.exp(log_fit)
        deviance = 2 * (counts * (np.log(counts) - log_fit) - counts + fit)
        # The leverage of a smoothing spline of this order on an even grid, capped at 1.
        ratio = 20 * fit / stiffness
        leverage = np.maximum(ratio ** (1 / 6) / (27 + ratio**0.5) ** (1 / 3), ratio / (20 + ratio))
        fits.append(fit)
        costs.append(deviance + COST_PER_PARAMETER * leverage)
    local = np.array(costs) @ _kernel(size, max(WINDOW * size, 8))
    weights = np.exp((local.min(axis=0) - local) / 4)
    blend = (weights * np.array(fits)).sum(axis=0) / weights.sum(axis=0) + 0.5 / size
    return blend / blend.sum()


def _stencils(centres: Array) -> Array:
    """Divided differences over each run of `ORDER + 1` cells, scaled to unit length."""
    runs = np.lib.stride_tricks.sliding_window_view(centres, ORDER + 1)
    distances = np.abs(runs[:, :, None] - runs[:, None, :])
    distances[:, range(ORDER + 1), range(ORDER + 1)] = 1
    logs = -np.log(np.maximum(distances, np.finfo(float).tiny)).sum(axis=2)
    stencils = np.exp(logs - logs.max(axis=1, keepdims=True)) * (-1) ** np.arange(ORDER + 1)
    return stencils / np.linalg.norm(stencils, axis=1, keepdims=True)


def _maximise(
    counts: Array, log_widths: Array, stencils: Array, stiffness: float, theta: Array
) -> Array:
    """Damped Newton steps on the penalised Poisson likelihood of the log-density `theta`."""
    rows = len(stencils)
    band = np.zeros((ORDER + 1, len(counts)))
    for i in range(ORDER + 1):
        for j in range(i + 1):
            band[i - j, j : j + rows] += stiffness * stencils[:, i] * stencils[:, j]

    def loss(theta: Array) -> float:
        rough = sum(stencils[:, i] * theta[i : i + rows] for i in range(ORDER + 1))
        with np.errstate(over="ignore"):
            total = np.exp(theta + log_widths).sum()
        return total - counts @ theta + stiffness * np.dot(rough, rough) / 2

    value = loss(theta)
    for _ in range(NEWTON_STEPS):
        fit = np.exp(theta + log_widths)
        # The small extra curvature keeps the factorisation definite over empty stretches.
        curvature = fit + 1e-13 * stiffness + 1e-6
        hessian = band.copy()
        hessian[0] += curvature
        target = curvature * theta + counts - fit
        step = solveh_banded(hessian, target, lower=True, check_finite=False) - theta
        for _ in range(NEWTON_STEPS):
            if (trial := loss(theta + step)) <= value + NEWTON_TOL:
                break
            step /= 2
        else:
            break
        theta, value, gain = theta + step, trial, value - trial
        if gain < NEWTON_TOL:
            break
    return theta


def smooth_plane(counts: Array, first: Array, second: Array) -> Array:
    """Joint cell probabilities: the product of two smooth margins times a kernel estimate of the
    dependence, whose bandwidth maximises the leave-one-out likelihood."""
    best = -np.inf
    occupied = counts > 0
    for bandwidth in COPULA_BANDWIDTHS:
        down = _kernel(len(first), bandwidth)
        across = _kernel(len(second), bandwidth)
        # Half a neighbour, shared as under independence, keeps empty regions possible.
        expected = np.outer(down @ first, across @ second)
        nearby = down @ counts @ across + 0.5 * expected
        shape = np.outer(first, second) / expected
        total = (shape * nearby).sum()
        left_out = np.maximum(nearby - 1, 0.5 * expected) * shape / total
        score = counts[occupied] @ np.log(left_out[occupied])
        if score > best:
            best = score
            joint = shape * nearby / total
    return joint


def _kernel(size: int, bandwidth: float) -> Array:
    index = np.arange(size)
    # Cut off before the weights become subnormal numbers, which are slow.
    profile = np.exp(-0.5 * np.minimum(index / bandwidth, 12) ** 2)
    return profile[np.abs(index[:, None] - index)]
