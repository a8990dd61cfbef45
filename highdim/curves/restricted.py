"""Asymptotic bounds on the restricted isometry constants of `X / sqrt(n)`, for random X.

A deviation inequality for the extreme eigenvalues of one block of columns, with rate `W(rho, t)`,
gives bounds for all blocks through a union bound.
"""

import math
from typing import Any

from lasserre.common import as_number, one_of

from .scalar import TINY, checked, each, entropy_ratio, log_root

FOUCART_LAI = 4 * math.sqrt(2) - 3  # Recovery is stable while (1 + c_max) / (1 - c_min) is less.
TAU_0 = (FOUCART_LAI - 1) / (FOUCART_LAI + 1)
RHO_0 = ((math.sqrt(FOUCART_LAI) - 1) / (math.sqrt(FOUCART_LAI) + 1)) ** 2
FELDHEIM_SODIN = 837.0  # The best known value of their constant.

RATES = ("davidson-szarek", "ledoux-rider", "feldheim-sodin")
METHODS = (*RATES, "singular-values", "blanchard-cartis-tanner")


def deviation_rate(
    rho: Any, t: Any, *, method: str = "davidson-szarek", constant: float | None = None
) -> Any:
    """The rate W with which an extreme eigenvalue passes `(1 ± sqrt(rho))^2` by t: `exp(-n W)`.

    `method` is `"davidson-szarek"` or `"ledoux-rider"` for Gaussian entries, and
    `"feldheim-sodin"` for Rademacher ones. Ledoux and Rider's `constant` is not known and must be
    given; that of Feldheim and Sodin is at most 837, the default.

    Examples
    --------
    >>> deviation_rate(0.25, 4)
    0.5
    """
    scale = _constant(one_of(method, "method", RATES), constant)
    rho = checked(rho, "rho", above=0, below=1)
    t = checked(t, "t", at_least=0)
    return each(lambda rho, t: _rate(method, scale, rho, t), rho, t)


def _constant(method: str, constant: float | None) -> float:
    if method not in ("ledoux-rider", "feldheim-sodin"):
        if constant is not None:
            raise ValueError(f"the method {method!r} has no constant")
        return 1.0
    if constant is None and method == "ledoux-rider":
        raise ValueError("Ledoux and Rider's constant is not known: give one as `constant`")
    return FELDHEIM_SODIN if constant is None else as_number(constant, "constant", at_least=1e-3)


def _rate(method: str, constant: float, rho: float, t: float) -> float:
    root = math.sqrt(rho)
    edge = (1 + root) ** 2
    if method == "davidson-szarek":
        return (t / (math.sqrt(edge + t) + 1 + root)) ** 2 / 2
    if method == "feldheim-sodin":
        return rho * math.log1p(t / (2 * root)) ** 1.5 / (constant * edge)
    return root / constant * t / edge * min(1.0, math.sqrt(t / (root * edge)))


def ric_bounds(
    delta: Any, rho: Any, *, method: str = "davidson-szarek", constant: float | None = None
) -> tuple[Any, Any]:
    """Upper bounds `(c_min, c_max)` on the constants of order `rho * n`, as n grows.

    The methods of `deviation_rate` give the bounds of Dallaporta and De Castro. Two sharper ones
    hold for Gaussian entries: `"singular-values"` applies Davidson and Szarek's inequality to each
    singular value, and `"blanchard-cartis-tanner"` uses the joint density of the eigenvalues.

    Examples
    --------
    >>> [round(c, 6) for c in ric_bounds(0.5, 0.001)]
    [0.350049, 0.352049]
    """
    scale = _constant(one_of(method, "method", METHODS), constant)
    delta = checked(delta, "delta", above=0, at_most=1)
    rho = checked(rho, "rho", above=0, below=1)
    return (
        each(lambda delta, rho: _bound(method, scale, delta, rho, -1), delta, rho),
        each(lambda delta, rho: _bound(method, scale, delta, rho, +1), delta, rho),
    )


def _bound(method: str, constant: float, delta: float, rho: float, side: int) -> float:
    """c_max for `side` 1, and c_min for -1."""
    supports = rho * entropy_ratio(max(rho * delta, TINY))
    root = math.sqrt(rho)
    if method == "singular-values":
        return side * (max(1 + side * (root + math.sqrt(2 * supports)), 0.0) ** 2 - 1)
    if method == "blanchard-cartis-tanner":
        return side * (_density_bound(rho, supports, side) - 1)

    def shortfall(t: float) -> float:
        return _rate(method, constant, rho, t) - supports

    deviation = log_root(shortfall, TINY, 1e150) if shortfall(1e150) > 0 else math.inf
    bound = root * (2 + side * root) + deviation
    return bound if side > 0 else min(bound, 1.0)


def _density_bound(rho: float, supports: float, side: int) -> float:
    """The eigenvalue at which the exponent of its density cancels the number of supports."""
    edge = 1 + side * rho
    offset = supports + (rho * entropy_ratio(rho) if side < 0 else 0.0)
    offset += side * rho * (1 - math.log(rho)) / 2

    def exponent(value: float) -> float:
        return offset + (edge * math.log(value) + 1 - value) / 2

    far = 1e6 if side > 0 else TINY
    if exponent(edge) <= 0:
        return edge
    return log_root(exponent, edge, far) if exponent(far) < 0 else 0.0


def stable_recovery_threshold(
    delta: Any, *, method: str = "davidson-szarek", constant: float | None = None
) -> Any:
    """The largest **2s / n** for which `ric_bounds` proves stable and robust recovery of order s.

    The condition is Foucart and Lai's, `(1 + c_max) / (1 - c_min) < 4 sqrt(2) - 3`. A threshold
    below 1e-290, as with Feldheim and Sodin's constant, is returned as zero.

    Examples
    --------
    >>> round(stable_recovery_threshold(0.5), 6)
    0.001692
    """
    scale = _constant(one_of(method, "method", METHODS), constant)

    def threshold(delta: float) -> float:
        def margin(rho: float) -> float:
            if method in RATES:
                root = math.sqrt(rho)
                root_0 = math.sqrt(RHO_0)
                room = max(TAU_0 * (root - root_0) * (root - 1 / root_0), 0.0)
                exponent = _rate(method, scale, rho, room) / rho
                return exponent - 1 + math.log(rho) + math.log(delta)
            low, high = (_bound(method, scale, delta, rho, side) for side in (-1, 1))
            return FOUCART_LAI * (1 - low) - (1 + high)

        return log_root(margin, TINY, RHO_0) if margin(TINY) > 0 else 0.0

    return each(threshold, checked(delta, "delta", above=0, at_most=1))
