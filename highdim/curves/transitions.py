"""Phase transitions of basis pursuit on Gaussian designs.

Each function takes a number or an array of values of delta = n / p, and gives rho = s / n.
"""

import math
from typing import Any

import numpy as np

from lasserre.common import as_count, as_number, one_of

from .scalar import (
    ROOT_TWO_PI,
    TINY,
    checked,
    each,
    entropy_ratio,
    log_root,
    mills,
    plain,
    root,
)

LARGEST_TAU = 40.0  # The normal density underflows here, so no float delta needs more.
KAC_RICE_START = 1 / (1 + math.pi / 2)


def weak_tau(delta: Any) -> Any:
    """The soft threshold, in units of the noise, that is minimax on the weak threshold.

    Examples
    --------
    >>> round(weak_tau(0.5), 6)
    0.876901
    """
    return each(_weak_tau, checked(delta, "delta", above=0, at_most=1))


def _weak_tau(delta: float) -> float:
    def excess(tau: float) -> float:
        twice_density = 2 * math.exp(-tau * tau / 2) / ROOT_TWO_PI
        return (
            math.log(2 / ROOT_TWO_PI / (tau + twice_density * (1 - tau * mills(tau))))
            - tau * tau / 2
            - math.log(delta)
        )

    return root(excess, 0.0, LARGEST_TAU) if excess(0.0) > 0 else 0.0


def weak_threshold(delta: Any) -> Any:
    """Donoho and Tanner's weak threshold.

    Basis pursuit recovers a given vector with `rho * n` nonzero entries, with probability tending
    to 1 below this value of rho and to 0 above it.

    Examples
    --------
    >>> weak_threshold([0.1, 0.5]).round(6)
    array([0.189429, 0.38569 ])
    """
    return each(_weak, checked(delta, "delta", at_least=0, at_most=1))


def _weak(delta: float) -> float:
    if delta == 0:
        return 0.0
    tau = _weak_tau(delta)
    return 1 - tau * mills(tau)


def strong_threshold(delta: Any) -> Any:
    """Donoho and Tanner's strong threshold: below it, all sparse vectors are recovered at once.

    It is a lower bound. Failure above it does not follow.

    Examples
    --------
    >>> strong_threshold([0.1, 0.5]).round(6)
    array([0.048802, 0.089416])
    """
    return each(_strong, checked(delta, "delta", at_least=0, at_most=1))


def _strong(delta: float) -> float:
    """The root of the net exponent of the faces, per row, at its maximum nu = delta."""
    if delta == 0:
        return 0.0
    constant = math.log(2) + entropy_ratio(delta) - _external_exponent(delta)

    def exponent(z: float) -> float:
        rest = z * mills(z)
        rho = 1 - rest
        internal = rest * math.log(ROOT_TWO_PI * z / rest) - rho * z * z / 2
        return constant + rho * entropy_ratio(rho) - internal

    z = root(exponent, 1.0, 1e3)
    return 1 - z * mills(z)


def _external_exponent(delta: float) -> float:
    """The least `x^2 - (1 - delta) / delta * log(erf(x))`."""
    if delta == 1:
        return 0.0
    odds = math.log1p(-delta) - math.log(delta)

    def balance(x: float) -> float:
        return math.log(math.sqrt(math.pi) * x * math.erf(x)) + x * x - odds

    x = log_root(balance, 1e-12, LARGEST_TAU)
    # At the minimum the odds cancel against exp(-x^2), and neither need be representable.
    missing = math.erfc(x)
    log_over_missing = -math.log1p(-missing) / missing if missing > TINY else 1.0
    return x * x + math.sqrt(2) * x * math.erf(x) * mills(math.sqrt(2) * x) * log_over_missing


def lambert_threshold(delta: Any, *, A: float = 1.38, B: float = 0.3394) -> Any:
    """The curve `exp(W(-B delta)) / (A delta)`, on the branch of Lambert's W below -1.

    It is the boundary of `n >= c1 s log(c2 p / s)`, with `A = 1 / c2` and `B = 1 / (c1 c2)`. The
    default constants are a fit to `strong_threshold`, within 2% on [0.1, 0.99], and not a bound.

    Examples
    --------
    >>> round(lambert_threshold(0.5), 6)
    0.087674
    """
    from scipy.special import lambertw

    delta = checked(delta, "delta", at_least=0, at_most=1)
    A = as_number(A, "A", above=0)
    B = as_number(B, "B", above=0, at_most=1 / math.e)
    branch = lambertw(np.maximum(-B * delta, np.nextafter(-1 / math.e, 0)), -1).real
    return plain(-B / (A * branch))


def null_space_threshold(delta: Any, *, C: float = 1.0) -> Any:
    """The bound of Azaïs, De Castro and Mourareau, from the Kac-Rice formula.

    Below it, the kernel of a Gaussian design has the null space property with dilatation `C`, with
    probability tending to 1. It is proved for `delta >= 1 / (1 + pi / 2)`, about 0.389.

    Examples
    --------
    >>> round(null_space_threshold(0.5), 6), round(null_space_threshold(0.5, C=2), 6)
    (0.054668, 0.020792)
    """
    square = as_number(C, "C", at_least=1, at_most=1e50) ** 2

    def threshold(delta: float) -> float:
        def exponent(rho: float) -> float:
            narrow = 1 + (square - 1) * rho
            wide = 1 + (2 * square - 1) * rho
            faces = math.log(math.pi / (2 * math.e * square)) / 2 + 2 * math.log((1 - rho) / rho)
            inner = math.sqrt(square * rho * (1 - delta) * narrow / delta) / ((1 - rho) * wide)
            outer = (
                wide / (1 - rho) * math.sqrt(2 / (math.e * math.pi * delta * (1 - delta) * narrow))
            )
            return rho * faces + 1 + math.log(inner) + math.log(outer) / delta

        return log_root(exponent, TINY, 0.5) if exponent(TINY) < 0 else 0.0

    return each(threshold, checked(delta, "delta", at_least=KAC_RICE_START, below=1))


def measurements_needed(s: int, p: int, *, kind: str = "weak") -> int:
    """The least n that puts s nonzero entries among p below the `"weak"` or `"strong"` threshold.

    At the weak threshold recovery succeeds about half of the time, so add a margin. The answer is
    never more than p, which always suffices.

    Examples
    --------
    >>> measurements_needed(20, 1000), measurements_needed(20, 1000, kind="strong")
    (105, 289)
    """
    s = as_count(s, "s")
    p = as_count(p, "p", at_least=s)
    curve = _weak if one_of(kind, "kind", ("weak", "strong")) == "weak" else _strong
    if curve(1.0) * p <= s:
        return p
    return math.ceil(p * log_root(lambda delta: delta * curve(delta) - s / p, s / p, 1.0))


def gelfand_width(n: Any, p: Any, *, q: float = 1.0, constant: float = 1.0) -> Any:
    """The rate `constant * min(1, (1 + log(p / n)) / n) ** (1 / q - 1 / 2)`, for 0 < q <= 1.

    It is the order of the least Euclidean error with which any n measurements recover the unit
    l_q ball of dimension p. The constant is not known. From n = p on, the width is zero.

    Examples
    --------
    >>> round(gelfand_width(100, 1000), 4)
    0.1817
    """
    power = 1 / as_number(q, "q", above=0, at_most=1) - 0.5
    constant = as_number(constant, "constant", above=0)

    def width(n: float, p: float) -> float:
        return constant * min(1, (1 + math.log(p / n)) / n) ** power if n < p else 0.0

    return each(width, checked(n, "n", at_least=1), checked(p, "p", at_least=1))


def kashin_distortion(n: Any, p: Any, *, constant: float = 1.0) -> Any:
    """The distortion `constant * sqrt(p (1 + log(p / n)) / n)` of a random kernel.

    The constant is not known. Compare with `kernel_distortion`.

    Examples
    --------
    >>> round(kashin_distortion(100, 1000), 3)
    5.747
    """
    width = gelfand_width(n, p, constant=constant)
    return plain(np.sqrt(checked(p, "p")) * width)
