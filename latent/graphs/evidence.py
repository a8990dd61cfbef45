"""Checks on a selected graph: does it fit, and could another one fit as well?"""

import numpy as np
from scipy.special import chdtrc

from lasserre.common import Array

from .commutator import Commutator, Estimate

FIT_LEVEL = 1e-3  # The chance of rejecting a graph that is right.
# An edge whose statistic is this far above the threshold would seldom have been missed.
SAFE_MARGIN = 1.5
NOISE_DRAWS = 100


def misfit(form: Commutator, support: Array, w: Array) -> tuple[float, float]:
    """The squared commutator of these weights, as a chi-squared statistic, and its p-value.

    Each entry is scaled by its own noise. The null law ignores that the weights were fitted, which
    makes the test cautious.
    """
    W = form.rotated(w, support)
    a, b = np.triu_indices(len(W), 1)
    EW = form.noise.draw(np.random.default_rng(0), NOISE_DRAWS) @ W
    squares = (EW - EW.mT)[:, a, b] ** 2
    # An entry between two equal eigenvalues of W has no noise to first order, only to second.
    scales = form.scales[a, b] ** 2
    variances = squares.mean(axis=0) + 0.05 * (squares * scales).mean() / scales + 1e-300
    null = (squares / variances).sum(axis=1)
    values = form.estimate.values
    statistic = float((((values[a] - values[b]) * W[a, b]) ** 2 / variances).sum())
    # The reciprocal of an estimated variance is too large on average.
    statistic *= (1 - 2 / NOISE_DRAWS) * (1 - 2 / form.noise.freedom)
    return statistic, tail(statistic, null.mean(), null.var())


def isotropy(estimate: Estimate) -> float:
    """The p-value of "K is a multiple of the identity", which commutes with every graph."""
    E = estimate.noise.draw(np.random.default_rng(0), NOISE_DRAWS)
    values = estimate.values
    null = (E**2).sum(axis=(1, 2)) - E.trace(axis1=1, axis2=2) ** 2 / len(values)
    return tail(len(values) * values.var(), null.mean(), null.var())


def rival(form: Commutator) -> float:
    """The p-value of "a second, independent, admissible matrix commutes with K too".

    The form is fitted to noise in all directions but its two flattest. What is left of it there is
    compared with the noise that falls in the same directions of the residual.
    """
    entries = np.arange(len(form.entries))
    if len(entries) < 2:
        return 0.0
    if form.singular:
        return 1.0
    directions = form.flattest
    squares = np.einsum("ie,ie->i", directions @ form.gram, directions)
    units = directions / np.sqrt(squares)[:, None]
    vectors = [form.influence(units, entries, A) for A in form.rotated(directions, entries)]
    covariance = np.vstack(vectors) @ np.vstack(vectors).T
    # With fewer unknowns than equations, the other directions of the residual add their share.
    size = len(form.gaps)
    share = max(size * (size - 1) // 2 - len(entries) + 2, 2) / 2
    return tail(squares.sum(), share * covariance.trace(), 2 * share * (covariance**2).sum())


def tail(statistic: float, mean: float, variance: float) -> float:
    """The tail of the scaled chi-squared law that has this mean and variance."""
    if variance <= 0:
        return float(statistic <= 0)
    return float(chdtrc(2 * mean**2 / variance, statistic * 2 * mean / variance))
