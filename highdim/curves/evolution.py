"""State evolution: the exact asymptotic error of AMP and of the Lasso on Gaussian designs.

The design has entries of variance `1 / n`, and the Lasso is `|y - Ab|^2 / 2 + lam |b|_1`. With
entries of variance 1, the same `lam` is that of `lasso`, and the noise is `sigma * sqrt(n)`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from lasserre.common import Array, Summary, as_array, as_number, current_axes

from ..inputs import norm
from .risk import risk
from .scalar import checked, each, log_root, root
from .transitions import LARGEST_TAU, weak_tau

HISTORY = 100  # Iterations kept for display; the fixed point is found by root finding.
SMALLEST_NOISE = 1e-60  # Relative to the signal; a fixed point below it is exact recovery.
LARGEST_NOISE = 1e7


@dataclass(frozen=True, repr=False, eq=False)
class StateEvolution(Summary):
    """A fixed point of state evolution.

    Attributes
    ----------
    amse
        The limit of the mean squared error per coefficient.
    noise
        The effective noise: each estimate behaves like the truth plus this much Gaussian noise,
        soft-thresholded at `tau * noise`.
    lam
        The Lasso penalty with the same solution as AMP at `tau`. It is negative if AMP keeps more
        than n coefficients; no Lasso does that.
    active
        The share of estimates that are not zero.
    history
        The effective noise in the first iterations of AMP.
    """

    amse: float
    noise: float
    tau: float
    lam: float
    active: float
    history: Array

    def to_frame(self) -> Any:
        """The effective noise by iteration."""
        import pandas as pd

        return pd.DataFrame({"noise": self.history}).rename_axis("iteration")

    def plot(self, ax: Any = None) -> Any:
        """The effective noise by iteration."""
        ax = current_axes(ax)
        ax.plot(self.history, ".-")
        ax.set(xlabel="iteration", ylabel="effective noise", ylim=(0, None))
        return ax

    def _summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("amse", "noise", "tau", "lam", "active")}


def state_evolution(
    delta: float,
    values: Any,
    weights: Any = None,
    *,
    sigma: float = 0.0,
    tau: float | None = None,
    lam: float | None = None,
) -> StateEvolution:
    """The error of AMP at the threshold `tau`, or of the Lasso at the penalty `lam`.

    The coefficients take the given `values`, with probabilities proportional to `weights` (equal
    by default, so a true coefficient vector will do). With neither `tau` nor `lam`, the threshold
    is the one of least error.

    Examples
    --------
    >>> limit = state_evolution(0.5, [-1, 0, 1], [0.05, 0.9, 0.05], sigma=0.2, tau=1.5)
    >>> round(limit.noise, 6), round(limit.amse, 6), round(limit.lam, 6)
    (0.35233, 0.042068, 0.305245)
    """
    if tau is not None and lam is not None:
        raise ValueError("tau and lam determine each other: give one, not both")
    model = _Model(delta, values, weights, sigma)
    if lam is not None:
        tau = model.calibrate(as_number(lam, "lam", above=0) / model.unit)
    tau = model.best_tau() if tau is None else as_number(tau, "tau", at_least=0, at_most=1e100)
    noise = model.fixed_point(tau)
    if noise >= LARGEST_NOISE:
        raise ValueError(
            f"state evolution diverges: at this delta, tau must be above {model.least_tau():.6g}"
        )
    history = [math.sqrt(model.sigma**2 + model.weights @ model.values**2 / model.delta)]
    while len(history) < HISTORY and abs(history[-1] - noise) > 1e-6 * history[0]:
        history.append(math.sqrt(model.sigma**2 + model.error(history[-1], tau) / model.delta))
    unit = model.unit
    amse = model.error(noise, tau) * unit * unit
    lam = model.lam(noise, tau) * unit
    active = model.active(noise, tau)
    return StateEvolution(amse, noise * unit, tau, lam, active, np.array(history) * unit)


def lasso_amse(
    delta: float, values: Any, weights: Any = None, *, sigma: float = 0.0, lam: Any = None
) -> Any:
    """The Lasso's asymptotic mean squared error at each `lam`, or at the best one.

    The arguments are those of `state_evolution`.

    Examples
    --------
    >>> round(lasso_amse(0.5, [-1, 0, 1], [0.05, 0.9, 0.05], sigma=0.2, lam=0.305245), 6)
    0.042068
    """
    model = _Model(delta, values, weights, sigma)

    def amse(tau: float) -> float:
        return model.error(model.fixed_point(tau), tau) * model.unit * model.unit

    if lam is None:
        return amse(model.best_tau())
    return each(lambda lam: amse(model.calibrate(lam / model.unit)), checked(lam, "lam", above=0))


class _Model:
    """The prior and the noise, in units in which they are of order 1."""

    def __init__(self, delta: float, values: Any, weights: Any, sigma: float) -> None:
        self.delta = as_number(delta, "delta", at_least=1e-9)
        values = as_array(values, "values", ndim=1)
        weights = np.ones(len(values)) if weights is None else as_array(weights, "weights", ndim=1)
        if len(weights) != len(values) or weights.min() < 0 or not weights.any():
            raise ValueError("weights must hold one number per value, nonnegative and not all zero")
        values, inverse = np.unique(np.abs(values), return_inverse=True)
        masses = np.bincount(inverse, weights / weights.max())
        self.weights = masses / masses.sum()
        sigma = as_number(sigma, "sigma", at_least=0)
        self.unit = max(norm(values * np.sqrt(self.weights)), sigma) or 1.0
        self.values, self.sigma = values / self.unit, sigma / self.unit

    def error(self, noise: float, tau: float) -> float:
        return float(noise**2 * self.weights @ risk(self.values / noise, tau)) if noise else 0.0

    def active(self, noise: float, tau: float) -> float:
        if not noise:
            return float(self.weights @ (self.values > 0))
        means = self.values / noise
        return float(self.weights @ (ndtr(means - tau) + ndtr(-means - tau)))

    def lam(self, noise: float, tau: float) -> float:
        return tau * noise * (1 - self.active(noise, tau) / self.delta)

    def fixed_point(self, tau: float) -> float:
        """The effective noise. The map is concave in its square, so one positive root at most."""

        def growth(noise: float) -> float:
            return (self.sigma**2 + self.error(noise, tau) / self.delta) / noise**2 - 1

        if growth(LARGEST_NOISE) >= 0:
            return LARGEST_NOISE
        low = max(self.sigma, SMALLEST_NOISE)
        return log_root(growth, low / 2, LARGEST_NOISE) if growth(low / 2) > 0 else 0.0

    def least_tau(self) -> float:
        if self.delta >= 1:
            return 0.0
        return root(lambda tau: risk(0.0, tau) - self.delta, 0.0, LARGEST_TAU)

    def calibrate(self, lam: float) -> float:
        """The threshold with this penalty, which grows with it."""

        def excess(tau: float) -> float:
            return self.lam(self.fixed_point(tau), tau) - lam

        low = self.least_tau()
        high = low + 1
        while excess(high) < 0 and high < 1e90:
            low = high
            high = high * high + 1
        return root(excess, low, high) if excess(high) >= 0 else high

    def best_tau(self) -> float:
        from scipy.optimize import minimize_scalar

        minimax = weak_tau(min(self.delta, 1.0))
        if self.fixed_point(minimax) == 0:
            return minimax
        taus = self.least_tau() + np.geomspace(1e-3, 10, 21)
        best = int(np.argmin([self.fixed_point(tau) for tau in taus]))
        bounds = taus[max(best - 1, 0)], taus[min(best + 1, len(taus) - 1)]
        return float(minimize_scalar(self.fixed_point, bounds=bounds, method="bounded").x)
