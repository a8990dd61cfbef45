"""Error bounds from the constants of a design.

A constant may be given as a number or as a `Constant`, of which the safe end is used. Where a
theorem's hypothesis is not met, its bound is infinite. `tail` is `sparsity_defect(beta, s)`.
"""

import math
from typing import Any

import numpy as np

from lasserre.common import as_array, as_count, as_number, one_of

from ..regression.tuning import noise_quantile
from .constant import EXACT, Constant

ROOT_TWO = math.sqrt(2)


def safe_side(constant: float | Constant, name: str) -> float:
    """The upper end of a constant that is not negative, and may be infinite."""
    value = constant.upper if isinstance(constant, Constant) else constant
    return math.inf if isinstance(value, float) and value == math.inf else _size(value, name)


def _size(value: Any, name: str) -> float:
    return as_number(value, name, at_least=0)


def sparsity_defect(beta: Any, s: int) -> float:
    """The l1 distance from `beta` to the s-sparse vectors.

    Examples
    --------
    >>> sparsity_defect([5, -0.25, 3, 0.5], 2)
    0.75
    """
    sizes = np.sort(np.abs(as_array(beta, "beta", ndim=1)))[::-1]
    return float(sizes[as_count(s, "s", at_least=0) :].sum())


def ideal_risk(beta: Any, sigma: float) -> float:
    """`sum(min(beta^2, sigma^2))`: the risk of an oracle that keeps what is above the noise.

    Examples
    --------
    >>> ideal_risk([5, 0.5, 0], 1)
    1.25
    """
    kept = np.minimum(np.abs(as_array(beta, "beta", ndim=1)), _size(sigma, "sigma"))
    return math.fsum(size * size for size in kept.tolist())


def null_space_bound(share: float | Constant, tail: float) -> float:
    """Cohen, Dahmen and DeVore's bound on the l1 error of basis pursuit.

    It is `2 (C + 1) / (C - 1) * tail`, where `share = 1 / (1 + C)` is the constant of
    `null_space_property`.

    Examples
    --------
    >>> null_space_bound(0.25, tail=1)
    4.0
    """
    share = safe_side(share, "share")
    tail = _size(tail, "tail")
    return 2 * tail / (1 - 2 * share) if share < (1 - EXACT) / 2 else math.inf


def udp_bound(
    s: int,
    kappa: float,
    Delta: float | Constant,
    *,
    lam: float,
    noise: float,
    tail: float = 0.0,
    method: str = "lasso",
) -> float:
    """The l1 error under UDP(s, kappa, Delta), for a noise vector z.

    =========================  =============  =====================  ============================
    `method`                   `lam`          `noise` bounds         needs
    =========================  =============  =====================  ============================
    `"lasso"`                  the penalty    `max(abs(X'z)) / n`    `lam (1 - 2 kappa) > noise`
    `"dantzig"`                `bound / n`    `max(abs(X'z)) / n`    `lam >= noise`
    `"noisy_basis_pursuit"`    `eta`          `norm(z) / sqrt(n)`    `lam >= noise`
    =========================  =============  =====================  ============================

    For the Lasso it is `2 (tail + Delta^2 s lam) / (1 - noise / lam - 2 kappa)`.

    Examples
    --------
    >>> udp_bound(1, 0.125, 1.0, lam=0.5, noise=0.125)
    2.0
    """
    one_of(method, "method", ("lasso", "dantzig", "noisy_basis_pursuit"))
    lam = _size(lam, "lam")
    noise = _size(noise, "noise")
    tail = _size(tail, "tail")
    margin = 1 - 2 * _size(kappa, "kappa")
    spread = safe_side(Delta, "Delta") * math.sqrt(as_number(as_count(s, "s"), "s"))
    if method == "lasso":
        margin = margin - noise / lam if lam else 0.0
    if margin <= 0 or lam < noise or spread == math.inf:
        return math.inf
    if method == "lasso":
        return 2 * (tail + spread * spread * lam) / margin
    # The truth is feasible, so margin |h|_1 <= 2 spread |Xh|_n + 2 tail.
    if method == "noisy_basis_pursuit":
        return 2 * (tail + spread * (lam + noise)) / margin
    half = spread * math.sqrt(lam + noise) / margin  # From |Xh|_n^2 <= (lam + noise) |h|_1.
    root = half + math.sqrt(half * half + 2 * tail / margin)
    return root * root


def sup_norm_bound(
    s: int,
    kappa: float,
    Delta: float | Constant,
    *,
    lam: float,
    noise: float,
    theta1: float,
    theta2: float = 1.0,
) -> float:
    """De Castro and Janon's bound on the Lasso's largest error, for an s-sparse truth.

    `theta1` bounds the off-diagonal entries of `X'X / n` from above, and `theta2` its diagonal from
    below; the other arguments are those of `udp_bound`. With this as its `threshold`,
    `thresholded_lasso` finds the support if every nonzero coefficient is over twice as large.

    Examples
    --------
    >>> sup_norm_bound(1, 0.125, 1.0, lam=0.5, noise=0.125, theta1=0.25)
    1.125
    """
    theta1 = _size(theta1, "theta1")
    theta2 = as_number(theta2, "theta2", above=0)
    total = udp_bound(s, kappa, Delta, lam=lam, noise=noise)
    return (float(lam) + float(noise) + theta1 * total) / theta2 if total < math.inf else total


def isometry_bound(
    s: int, c_min: float | Constant, c_max: float | Constant, *, eta: float, tail: float = 0.0
) -> tuple[float, float]:
    """The l1 and l2 errors of `noisy_basis_pursuit`, under Foucart and Lai's condition.

    The constants are those of `X / sqrt(n)` at order **2s**, the root mean square of the noise is
    at most `eta`, and the condition is `(1 + c_max) / (1 - c_min) < 4 sqrt(2) - 3`.

    Examples
    --------
    >>> [round(error, 3) for error in isometry_bound(1, 0.0, 0.0, eta=0, tail=1)]
    [2.0, 2.0]
    """
    root = math.sqrt(as_number(as_count(s, "s"), "s"))
    eta = _size(eta, "eta")
    tail = _size(tail, "tail")
    low = 1 - safe_side(c_min, "c_min")
    high = 1 + safe_side(c_max, "c_max")
    excess = high / low - 1 if low > 0 else math.inf
    contraction = (1 + ROOT_TWO) / 4 * excess
    if contraction >= 1:
        return math.inf, math.inf
    # The error h has |h_S|_1 <= forced + contraction |h outside S|_1.
    misfit = 2 * eta * math.sqrt(high) / low
    forced = root * (1 + ROOT_TWO) / 2 * misfit
    outside = (2 * tail + forced) / (1 - contraction)
    return forced + (1 + contraction) * outside, misfit + (1 + excess / ROOT_TWO) * outside / root


def dantzig_bound(
    s: int, p: int, delta: float | Constant, theta: float | Constant, *, sigma: float
) -> float:
    """Candès and Tao's bound on the squared l2 error of `dantzig`, for an s-sparse truth.

    It is `(4 / (1 - delta - theta))^2 2 log(p) s sigma^2`, with `delta` of order 2s and `theta` of
    orders s and 2s. X has unit columns, and `bound` is `sigma * noise_quantile(p)`. It fails with
    probability at most `1 / sqrt(pi log p)`.

    Examples
    --------
    >>> round(dantzig_bound(10, 1000, 0.0, 0.0, sigma=0.1), 2)
    22.1
    """
    margin = 1 - safe_side(delta, "delta") - safe_side(theta, "theta")
    scale = noise_quantile(p) * _size(sigma, "sigma") * math.sqrt(as_number(as_count(s, "s"), "s"))
    return 16 * scale * scale / margin**2 if margin > 0 else math.inf


def dantzig_oracle_bound(
    beta: Any, delta: float | Constant, theta: float | Constant, *, sigma: float, t: float
) -> float:
    """Candès and Tao's oracle inequality: the squared l2 error against `ideal_risk`.

    The constants are those of `dantzig_bound` for the support of `beta`, with
    `delta + theta < 1 - t`, and `bound` is `(1 + 1 / t) * sigma * noise_quantile(p)`.

    Examples
    --------
    >>> round(dantzig_oracle_bound([1, 0, 0], 0.0, 0.0, sigma=0.01, t=0.5), 4)
    0.9783
    """
    beta = as_array(beta, "beta", ndim=1)
    sigma = _size(sigma, "sigma")
    delta = safe_side(delta, "delta")
    theta = safe_side(theta, "theta")
    margin = 1 - delta - theta
    t = as_number(t, "t", above=0)
    if margin <= t:
        return math.inf
    c0 = (
        2 * ROOT_TWO * (1 + (1 - delta**2) / margin)
        + (1 + 1 / ROOT_TWO) * (1 + delta) ** 2 / margin
    )
    c2 = (2 * c0 + 1 + delta) / margin + 2 * theta * (1 + delta) / margin**2
    scale = c2 * (1 + 1 / t) * noise_quantile(len(beta))
    return scale * scale * (sigma * sigma + ideal_risk(beta, sigma))
