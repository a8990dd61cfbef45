"""The levels that pure noise reaches with a chosen probability.

By the Rice formula, and the tube formula that extends it, the chance that the normalised function
F* noise exceeds a high level is the sum over j of V_j rho_j. The V_j are the intrinsic volumes of
the domain, measured by how fast a normalised spike turns. The rho_j are the Euler characteristic
densities of a chi-square field, each a short sum of chi-square tails.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from lasserre.common import Array, as_number

_TICKS = np.linspace(0, 1, 49)


class Tube(NamedTuple):
    """A tail probability, as a weighted sum of chi-square tails with these degrees of freedom."""

    degrees: tuple[int, ...]
    weights: tuple[float, ...]

    def tail(self, squares: Array) -> Array:
        """The chance that the square of the supremum exceeds each of these."""
        return special.chdtrc(self.degrees, squares[..., None]) @ self.weights


def as_level(alpha: object) -> float:
    return as_number(alpha, "alpha", at_least=1e-12, at_most=0.5)


@lru_cache(maxsize=256)
def tube_formula(volumes: tuple[float, ...], parts: int) -> Tube:
    """For a domain with these intrinsic volumes, and weights that have `parts` real values."""
    # With s the squared level and v = parts, rho_j is exp(-s / 2) times a sum of c s^(q / 2), over
    # (2 pi)^(j / 2) 2^(v / 2 - 1) Gamma(v / 2). Each pair below is (q - v, c).
    densities = [
        [(-1, 1)],
        [(0, 1), (-2, 1 - parts)],
        [(1, 1), (-1, 1 - 2 * parts), (-3, (parts - 1) * (parts - 2))],
    ]
    weights: dict[int, float] = defaultdict(float, {parts: volumes[0]})
    for j, (volume, terms) in enumerate(zip(volumes[1:], densities), 1):
        for shift, coefficient in terms:
            if not coefficient:
                continue
            # s^(q / 2) exp(-s / 2) is 2^(q / 2) Gamma(q / 2 + 1) times a difference of two tails.
            q = parts + shift
            ratio = np.exp(special.gammaln(q / 2 + 1) - special.gammaln(parts / 2))
            weight = volume * coefficient * 2 ** (shift / 2 + 1) * ratio / (2 * np.pi) ** (j / 2)
            weights[q + 2] += weight
            if q:
                weights[q] -= weight
    return Tube(tuple(weights), tuple(map(float, weights.values())))


def _crossing(tail: Callable[[Array], Array], alpha: float, top: float) -> float:
    """The highest point of [0, top] at which a tail formula comes down to alpha."""
    low = 0.0
    high = top
    for _ in range(4):
        levels = low + (high - low) * _TICKS
        tails = tail(levels)
        last = min(int(np.flatnonzero(tails > alpha).max(initial=0)), len(_TICKS) - 2)
        low, high = levels[last : last + 2]
    before, after = tails[last : last + 2]
    if not before > alpha > after:
        return float(high)
    return float(low + (high - low) * (before - alpha) / (before - after))


def _far(tube: Tube, alpha: float) -> float:
    """A squared level that is surely beyond the one sought."""
    return 12 + 2 * max(4, *tube.degrees) + 3 * np.log(np.abs(tube.weights).sum() / alpha)


@lru_cache(maxsize=256)
def gaussian_level(tube: Tube, alpha: float) -> float:
    """The square of the level that the supremum of a unit Gaussian field exceeds."""
    return _crossing(tube.tail, alpha, _far(tube, alpha))


def effective_variance(tube: Tube, alpha: float, variances: Array) -> float:
    """The constant variance that gives the same level as these, taken at evenly spread places."""
    top = float(variances.max())
    if variances.min() == top:
        return top
    ratios = top / np.maximum(variances, 1e-6 * top)

    def tail(squares: Array) -> Array:
        return tube.tail(squares[:, None] * ratios).mean(axis=1)

    return top * _crossing(tail, alpha, _far(tube, alpha)) / gaussian_level(tube, alpha)


@lru_cache(maxsize=1024)
def explained_share(tube: Tube, alpha: float, freedom: float) -> float:
    """The share of the energy of noise, with that many real values, that one spike can explain."""
    halves = np.array(tube.degrees) / 2
    rest = np.maximum(freedom / 2 - halves, 1e-9)
    top = -np.expm1(-min(_far(tube, alpha) / max(freedom - max(4, *tube.degrees), 1), 30))

    def tail(shares: Array) -> Array:
        return special.betainc(rest, halves, 1 - shares[:, None]) @ tube.weights

    # In very few dimensions the formula's terms cancel. One fixed spike gives a lower bound.
    fixed = 1 - special.betaincinv(max(freedom - 1, 1e-9) / 2, 0.5, min(2 * alpha, 1))
    return min(max(_crossing(tail, alpha, top), fixed), 1 - 1e-13)
