"""Penalties at which pure noise gives a spike with a chosen probability.

By the Rice formula, and the tube formula that extends it, the chance that the normalised field
F* noise exceeds a high level is a short sum of chi-square tails. Its weights are the intrinsic
volumes of the set of normalised spikes. Where those are not known, the supremum is simulated.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from lasserre.common import Array, Seed, as_number, one_thread, spawn_seeds

from .inputs import as_operator, kind_of
from .operators.base import Kind, Operator, heights
from .operators.sampled import Sampled
from .operators.sphere import SphericalHarmonics

EXCEEDANCES = 100  # A simulation draws until this many suprema are expected above the level.
_TICKS = np.linspace(0, 1, 49)
MAX_DRAWS, GUMBEL_DRAWS = 200_000, 200
Weights = tuple[float, ...]  # Of the chi-square tails with these degrees of freedom:
DEGREES = np.arange(1, 5)
# The Euler characteristic densities in dimensions 0 to 3, as sums of chi-square tails.
DENSITIES = np.array([[2, 0, 0, 0], [0, 2, 0, 0], [-1, 0, 1, 0], [0, -3, 0, 2]]) / (
    4 * np.pi ** np.array([[0], [1], [1], [2]])
)


def as_level(alpha: Any) -> float:
    return as_number(alpha, "alpha", at_least=1e-12, at_most=0.5)


def tail_weights(volumes: Array) -> Weights:
    return tuple((volumes @ DENSITIES[: len(volumes)]).tolist())


def _crossing(tail: Callable[[Array], Array], alpha: float, top: float) -> float:
    """The highest point of [0, top] at which a tail formula comes down to alpha."""
    low, high = 0.0, top
    for _ in range(4):
        levels = low + (high - low) * _TICKS
        tails = tail(levels[:, None])
        last = min(int(np.flatnonzero(tails > alpha).max(initial=0)), len(_TICKS) - 2)
        low, high = levels[last : last + 2]
    before, after = tails[last : last + 2]
    return float(
        low + (high - low) * (before - alpha) / (before - after) if before > alpha > after else high
    )


@lru_cache(maxsize=256)
def gaussian_level(weights: Weights, alpha: float) -> float:
    """The square of the level that the supremum of a unit Gaussian field exceeds."""
    return _crossing(lambda v: special.chdtrc(DEGREES, v) @ weights, alpha, _far(weights, alpha))


@lru_cache(maxsize=1024)
def explained_share(weights: Weights, alpha: float, freedom: float) -> float:
    """The share of the energy of noise, with that many real values, that one spike can explain."""
    rest = np.maximum(freedom - DEGREES, 1e-9) / 2
    top = -np.expm1(-min(_far(weights, alpha) / max(freedom - 4, 1), 30))
    share = _crossing(lambda u: special.betainc(rest, DEGREES / 2, 1 - u) @ weights, alpha, top)
    # In very few dimensions the formula's terms cancel. One fixed spike gives a lower bound.
    return min(max(share, 1 - special.betaincinv(rest[0], 0.5, min(2 * alpha, 1))), 1 - 1e-13)


def _far(weights: Weights, alpha: float) -> float:
    """A squared level that is surely beyond the one sought."""
    return 20 + 3 * np.log(np.abs(weights).sum() / alpha)


def _noise(op: Operator, draws: int, seed: Seed) -> Iterator[Array]:
    generator, step = np.random.default_rng(spawn_seeds(seed, 1)[0]), min(op.batch, 250)
    for start in range(0, draws, step):
        yield generator.standard_normal((min(step, draws - start), op.size)) * op.observed


def simulated_level(op: Sampled, kind: Kind, alpha: float, seed: Seed, per: str) -> float:
    """The level that F* noise exceeds with chance alpha, per unit norm of the "noise", of each
    "spike", or of "nothing"."""
    draws = int(EXCEEDANCES / alpha)
    if draws > MAX_DRAWS:
        raise ValueError(
            f"alpha = {alpha:g} is too small to simulate for this operator: the least is "
            f"{EXCEEDANCES / MAX_DRAWS:g}"
        )
    lengths = np.linalg.norm(op.table, axis=1, keepdims=True) if per == "spike" else np.ones(1)
    table, tops = op.table / np.where(lengths > 0, lengths, 1), []
    for noise in _noise(op, draws, seed):
        if per == "noise":
            noise /= np.linalg.norm(noise, axis=1, keepdims=True)
        tops.append(heights(noise @ table.T, kind).max(axis=1))
    return float(np.quantile(np.concatenate(tops), 1 - alpha))


def _gumbel_level(op: Operator, kind: Kind, alpha: float, seed: Seed, per_noise: bool) -> float:
    """The same from fewer draws, for a field of many peaks: its squared top is nearly Gumbel."""
    squares = []
    for noise in itertools.chain.from_iterable(_noise(op, GUMBEL_DRAWS, seed)):
        values = op.field(noise / np.linalg.norm(noise) ** per_noise).peaks(kind, 0.0, 0.98)[1]
        squares.append(heights(values, kind).max(initial=0) ** 2)
    spread = np.std(squares) * np.sqrt(6) / np.pi
    level = np.mean(squares) - spread * (np.euler_gamma + np.log(-np.log1p(-alpha)))
    return float(np.sqrt(level))


def penalty(op: Operator, kind: Kind, sigma: float | None, alpha: float, seed: Seed) -> float:
    """The BLasso's lam for this noise level, or the square-root BLasso's if it is None."""
    scale, parts = op.count**-0.5 if sigma is None else sigma / op.count, 1 + op.is_complex
    if isinstance(op, Sampled):
        return scale * simulated_level(op, kind, alpha, seed, "nothing" if sigma else "noise")
    if isinstance(op, SphericalHarmonics) and not op.is_isotropic:
        return scale * _gumbel_level(op, kind, alpha, seed, sigma is None)
    weights = tail_weights(op.curvatures(kind))
    if sigma is None:
        return scale * (explained_share(weights, alpha, parts * op.count) * op.energy) ** 0.5
    return scale * (gaussian_level(weights, alpha) * op.energy / parts) ** 0.5


@one_thread()
def calibrate(
    op: Operator,
    *,
    sigma: float | None = None,
    alpha: float = 0.05,
    positive: bool = False,
    real: bool = False,
    seed: Seed = 0,
) -> float:
    """The lam at which pure noise gives any spike with probability about `alpha`.

    With `sigma`, the root mean square of one observation's noise, it is the BLasso's lam. Without,
    it is the square-root BLasso's, which does not depend on the noise level. `seed` matters only
    where the supremum is simulated: for `Moments`, `MarkovSystem` and uneven filters on the sphere.

    >>> import superres
    >>> round(calibrate(superres.Fourier(32)), 8)
    0.34856462
    """
    op = as_operator(op)
    sigma = None if sigma is None else as_number(sigma, "sigma", above=0)
    return penalty(op, kind_of(op, positive, real), sigma, as_level(alpha), seed)
