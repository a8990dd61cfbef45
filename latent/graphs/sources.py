"""Where an estimated matrix and its noise come from."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri

from lasserre.common import Array, as_array, as_number, one_of

from .commutator import Estimate
from .entries import as_symmetric, labels_of
from .noise import FactorNoise, WishartNoise

MOST_VERTICES = 250
NOISES = ("auto", "gaussian", "blocks")
BLOCKS = 200
SHORTEST_BLOCK = 10
FEWEST_REPLICATES = 10
GAUSSIAN_SLACK = 1.1  # Variances this far above the Gaussian formula do not disturb the tests.
SINGULAR = 1e-13  # A covariance matrix with a smaller ratio of eigenvalues has lost a direction.
# The normal equations keep about seven digits, so smaller noise is taken at this relative size.
LEAST_NOISE = 1e-5


@dataclass(frozen=True)
class EstimateSource:
    """An estimate, its vertices, and a way to draw the estimate that half the data would give."""

    estimate: Estimate
    labels: tuple[Hashable, ...]
    halve: Callable[[np.random.Generator], Estimate]


def from_samples(samples: Any, noise: str) -> EstimateSource:
    """The sample covariance matrix."""
    one_of(noise, "noise", NOISES)
    X = as_array(samples, "samples", ndim=2)
    count, size = X.shape
    labels = labels_of(samples, size)
    if size < 2 or count < size + 2:
        raise ValueError(
            f"samples must have one column per vertex, at least two, and more rows than columns "
            f"plus one, but has shape {X.shape}: too few samples, or transposed"
        )
    X = X / (max(X.max(), -X.min()) or 1)
    X -= X[0].copy()  # Exact for a constant column, which the mean would leave as rounding error.
    X -= X.mean(axis=0)
    X /= max(X.max(), -X.min()) or 1
    refuse_wide(X, "samples")
    parts = np.array_split(X, min(BLOCKS, max(count // SHORTEST_BLOCK, 1)))
    sums = np.array([part.T @ part for part in parts])
    sums *= count / (sums.sum(axis=0).max() or 1)  # The covariance gets a largest entry of 1.
    estimate = _gaussian(sums.sum(axis=0) / count, count - 1, "the covariance of samples")
    if len(parts) < FEWEST_REPLICATES and noise == "blocks":
        least = FEWEST_REPLICATES * SHORTEST_BLOCK
        raise ValueError(f"noise='blocks' needs at least {least} samples, but there are {count}")
    if len(parts) >= FEWEST_REPLICATES and noise != "gaussian":
        lengths = np.array([len(part) for part in parts])[:, None, None]
        errors = estimate.U.T @ sums @ estimate.U - lengths * np.diag(estimate.values)
        blocks = FactorNoise(errors / count / np.sqrt(1 - 1 / len(parts)), len(parts) - 1)
        if noise == "blocks" or _exceeds(blocks, estimate):
            return _source(Estimate(estimate.values, estimate.U, blocks), labels)
    return EstimateSource(estimate, labels, partial(_half_sample, X))


def refuse_wide(X: Array, name: str) -> None:
    if X.shape[1] > MOST_VERTICES:
        raise ValueError(
            f"{name} has {X.shape[1]} columns, and the limit is {MOST_VERTICES} vertices (memory "
            "grows as their fourth power); treat independent groups of vertices one by one"
        )


def _exceeds(blocks: FactorNoise, gaussian: Estimate) -> bool:
    """Do blocks of samples vary more than Gaussian ones would, overall or in any one entry?"""
    upper = np.triu_indices(len(gaussian.values), 1)
    ratios = (blocks.deviations[upper] / gaussian.noise.deviations[upper]) ** 2
    total = blocks.freedom * len(ratios)
    level = 1e-3
    overall = ratios.mean() > GAUSSIAN_SLACK * chdtri(total, level) / total
    single = GAUSSIAN_SLACK * chdtri(blocks.freedom, level / len(ratios)) / blocks.freedom
    return bool(overall or ratios.max() > single)


def _gaussian(K: Array, count: float, name: str) -> Estimate:
    values, U = np.linalg.eigh(K)
    if values[0] <= SINGULAR * values[-1]:
        raise ValueError(
            f"{name} is not positive definite: a variable is constant, or a combination of the "
            "others, or on a very different scale"
        )
    return Estimate(values, U, WishartNoise(values, min(count, LEAST_NOISE**-2)))


def _half_sample(X: Array, rng: np.random.Generator) -> Estimate:
    half = X[rng.random(len(X)) < 0.5]
    values, U = np.linalg.eigh(half.T @ half / max(len(half), 1))
    return Estimate(values, U, WishartNoise(np.abs(values), max(len(half), 1)))


def from_matrix(matrix: Any, n_samples: Any, covariance: Any, replicates: Any) -> EstimateSource:
    """A matrix with exactly one description of its noise."""
    K, labels = as_symmetric(matrix, "K")
    if sum(given is not None for given in (n_samples, covariance, replicates)) != 1:
        raise ValueError("give only one of n_samples, covariance and replicates")
    scale = np.abs(K).max() or 1
    if n_samples is not None:
        count = as_number(n_samples, "n_samples", above=len(K))
        return _source(_gaussian(K / np.copysign(scale, K[0, 0]), count, "K"), labels)
    if replicates is None:
        factors = _factors(covariance, len(K)) / scale
        freedom = np.inf
    else:
        copies = as_array(replicates, "replicates", ndim=3) / scale
        if copies.shape[1:] != K.shape or len(copies) < FEWEST_REPLICATES:
            raise ValueError(
                f"replicates must be at least {FEWEST_REPLICATES} matrices of shape {K.shape}, "
                f"but has shape {copies.shape}"
            )
        copies = (copies + copies.mT) / 2
        copies -= copies[0].copy()
        freedom = len(copies) - 1
        factors = (copies - copies.mean(axis=0)) / np.sqrt(freedom)
    return from_factors(K / scale, factors, freedom, labels)


def from_factors(
    K: Array, factors: Array, freedom: float, labels: tuple[Hashable, ...]
) -> EstimateSource:
    """K, of about unit size, whose error is a standard Gaussian combination of the `factors`."""
    values, U = np.linalg.eigh(K)
    if (size := np.linalg.norm(factors, axis=0).max()) == 0:
        raise ValueError("the noise that was described is zero; for an exact K, describe none")
    factors = factors * max(1, LEAST_NOISE * np.ptp(values) / size)
    return _source(Estimate(values, U, FactorNoise(U.T @ factors @ U, freedom)), labels)


def _factors(covariance: Any, size: int) -> Array:
    """Symmetric matrices whose Gaussian combination has the given covariance."""
    full = as_array(covariance, "covariance", ndim=(2, 4))
    if full.shape not in ((size,) * 4, (size**2,) * 2):
        raise ValueError(
            f"covariance must be that of the entries of K, of shape {(size**2,) * 2} or "
            f"{(size,) * 4}, but has shape {full.shape}"
        )
    i, j = np.triu_indices(size)
    full = full.reshape((size,) * 4)
    rows = full[i, j] + full[j, i]
    reduced, _ = as_symmetric((rows[:, i, j] + rows[:, j, i]) / 4, "covariance")
    variances, vectors = np.linalg.eigh(reduced)
    if variances[0] < -1e-6 * np.abs(variances).max():
        raise ValueError("covariance must be positive semidefinite")
    factors = np.zeros((len(i), size, size))
    factors[:, i, j] = factors[:, j, i] = (vectors * np.sqrt(variances.clip(0))).T
    return factors


def _source(estimate: Estimate, labels: tuple[Hashable, ...]) -> EstimateSource:
    return EstimateSource(estimate, labels, partial(_perturbed, estimate))


def _perturbed(estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """An estimate from half the data differs from the full one by one more copy of its noise."""
    values, V = np.linalg.eigh(np.diag(estimate.values) + estimate.noise.draw(rng, 1)[0])
    return Estimate(values, estimate.U @ V, estimate.noise.moved(values, V))
