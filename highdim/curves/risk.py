"""The risk of soft thresholding one Gaussian observation, and its minimax values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtr

from lasserre.common import as_number

from .scalar import (
    ROOT_TWO_PI,
    broadcast,
    checked,
    density,
    each,
    log_root,
    mills,
    plain,
    root,
    tail,
)
from .transitions import LARGEST_TAU

FAR = 40.0  # A mean this far past the threshold has the risk of an infinite one.
SMALL_MEAN = 1e-4  # Below this the risk is quadratic in the mean, to 8 digits.
NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)


def soft_threshold_risk(mu: Any, tau: Any) -> Any:
    """The mean squared error of soft thresholding `mu + Z` at `tau`, for standard normal Z.

    Examples
    --------
    >>> soft_threshold_risk([0, 100], 1).round(6)
    array([0.15068, 2.     ])
    """
    return plain(
        risk(*broadcast(checked(mu, "mu"), checked(tau, "tau", at_least=0, at_most=1e100)))
    )


def risk(mu: Any, tau: Any) -> Any:
    """`soft_threshold_risk` without its checks."""
    mu = np.minimum(np.abs(mu), 2 * tau + FAR)
    above = ndtr(mu - tau)
    below = ndtr(-mu - tau)
    edges = (tau - mu) * np.exp(-((tau + mu) ** 2) / 2) + (tau + mu) * np.exp(
        -((tau - mu) ** 2) / 2
    )
    return (1 + tau**2) * (above + below) + mu**2 * (ndtr(tau - mu) - below) - edges / ROOT_TWO_PI


def minimax_tau(epsilon: Any) -> Any:
    """The threshold that attains `minimax_risk`.

    Examples
    --------
    >>> round(minimax_tau(0.1), 6)
    1.140171
    """
    return each(_minimax_tau, checked(epsilon, "epsilon", above=0, at_most=1))


def _minimax_tau(epsilon: float) -> float:
    def slope(tau: float) -> float:
        return epsilon * tau - 2 * (1 - epsilon) * density(tau) * (1 - tau * mills(tau))

    return root(slope, 0.0, LARGEST_TAU)


def minimax_risk(epsilon: Any) -> Any:
    """The minimax risk M of soft thresholding when a share `epsilon` of the means is not zero.

    The noise has variance 1. The weak threshold is the curve `M(rho * delta) = delta`.

    Examples
    --------
    >>> minimax_risk([0.01, 0.1]).round(6)
    array([0.061244, 0.328794])
    """
    return each(_minimax_risk, checked(epsilon, "epsilon", at_least=0, at_most=1))


def _minimax_risk(epsilon: float) -> float:
    if epsilon == 0:
        return 0.0
    # At the optimal threshold the risk equals the probability of a nonzero estimate.
    return epsilon + 2 * (1 - epsilon) * tail(_minimax_tau(epsilon))


def noise_sensitivity(delta: Any, epsilon: Any) -> Any:
    """The Lasso's minimax mean squared error per coefficient, over the noise variance.

    It is `M / (1 - M / delta)` with `M = minimax_risk(epsilon)`, and infinite from the weak
    threshold on. The design has entries of variance `1 / n`.

    Examples
    --------
    >>> round(noise_sensitivity(0.5, 0.1), 4), noise_sensitivity(0.5, 0.3)
    (0.9602, inf)
    """

    def sensitivity(delta: float, epsilon: float) -> float:
        worst = _minimax_risk(epsilon)
        return worst / (1 - worst / delta) if worst < delta else math.inf

    epsilon = checked(epsilon, "epsilon", at_least=0, at_most=1)
    return each(sensitivity, checked(delta, "delta", above=0), epsilon)


def lq_minimax_risk(xi: Any, *, q: float = 1.0) -> Any:
    """The minimax risk of soft thresholding over means with `E abs(X)^q <= xi^q`, for q <= 2.

    Examples
    --------
    >>> lq_minimax_risk([0.1, 0.5, 1]).round(4)
    array([0.1535, 0.5121, 0.7775])
    """
    q = as_number(q, "q", above=0, at_most=2)
    return each(lambda xi: _lq_risk(xi, q), checked(xi, "xi", at_least=0))


def _lq_risk(xi: float, q: float) -> float:
    if xi == 0:
        return 0.0

    def worst(tau: float) -> float:
        """The least favourable prior has its mass at 0 and at one ±mu, with mu >= xi."""
        mu = _cheapest_mean(xi, tau, q)
        return float(risk(0.0, tau)) + (xi / mu) ** q * _excess_risk(mu, tau)

    longest = math.sqrt(2 * q * max(-math.log(xi), 0.0)) + FAR / 5
    return min(_least(worst, 0.0, longest), 1.0)


def _least(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import minimize_scalar

    options = {"xatol": 1e-8}
    return float(
        minimize_scalar(function, bounds=(low, high), method="bounded", options=options).fun
    )


def _cheapest_mean(low: float, tau: float, q: float) -> float:
    """The mean, from `low` on, that adds the most risk for its q-th power."""

    def slope(mu: float) -> float:
        return 2 * mu * mu * (tail(mu - tau) - tail(mu + tau)) / _excess_risk(mu, tau) - q

    start = max(low, SMALL_MEAN)
    return root(slope, start, tau + FAR) if start < tau + FAR and slope(start) > 0 else low


def _excess_risk(mu: float, tau: float) -> float:
    """`risk(mu) - risk(0)`, as the integral of its slope where the difference would cancel."""
    if mu > 0.1:
        return float(risk(mu, tau) - risk(0.0, tau))
    means = mu * (1 + NODES) / 2
    return float(mu * WEIGHTS @ (means * (ndtr(tau - means) - ndtr(-tau - means))))


def lq_minimax_amse(delta: Any, xi: Any, *, q: float = 1.0) -> Any:
    """The Lasso's minimax mean squared error without noise, when `E abs(X)^q <= xi^q`.

    It is `delta * xi^2 / m^2`, where `lq_minimax_risk(m) = delta`.

    Examples
    --------
    >>> round(lq_minimax_amse(0.25, 1), 3)
    7.234
    """
    q = as_number(q, "q", above=0, at_most=2)

    def amse(delta: float, xi: float) -> float:
        if xi == 0 or delta >= 1:
            return 0.0

        def log_radius(tau: float) -> float:
            """Minus the logarithm of the largest ball on which this threshold risks delta."""
            room = delta - float(risk(0.0, tau))
            mu = _cheapest_mean(
                log_root(lambda m: _excess_risk(m, tau) - room, 1e-140, FAR), tau, q
            )
            return -math.log(mu) - math.log(room / _excess_risk(mu, tau)) / q

        shortest = root(lambda tau: risk(0.0, tau) - delta, 0.0, LARGEST_TAU)
        exponent = math.log(delta) + 2 * (
            math.log(xi) + _least(log_radius, shortest, shortest + FAR / 5)
        )
        return math.exp(exponent) if exponent < 709 else math.inf

    return each(amse, checked(delta, "delta", at_least=1e-100), checked(xi, "xi", at_least=0))
