"""One linear piece of the path of `|y - Xb|^2 / 2 + level |b|_1`."""

from dataclasses import dataclass

import numpy as np

from lasserre.common import Array

TIE = 1e-12  # Knots that agree to this relative precision are one knot.
EXACT = 1e-13  # A residual or a contribution this small, relative to the fit, is zero.


@dataclass(frozen=True)
class PathSegment:
    """One piece: `b = fit - level * slope` on `active`, with residual `rest + level * ray`.

    `fit` and `rest` belong to least squares on the active columns, so `rest` is orthogonal to
    `ray`. It is exactly zero once those columns fit y.
    """

    active: Array
    signs: Array
    fit: Array
    slope: Array
    rest: Array
    ray: Array

    @classmethod
    def empty(cls, y: Array) -> "PathSegment":
        nothing = np.zeros(0)
        return cls(nothing.astype(np.intp), nothing, nothing, nothing, y, np.zeros_like(y))

    def coef(self, level: float, size: int) -> Array:
        values = self.fit - level * self.slope
        coef = np.zeros(size)
        coef[self.active] = np.where(values * self.signs > TIE * np.abs(self.fit), values, 0.0)
        return coef

    def residual(self, level: float) -> Array:
        return self.rest + level * self.ray

    def direction(self, level: float) -> Array:
        """The residual up to a factor, also in the limit where it vanishes."""
        return self.residual(level) if self.rest.any() else self.ray


def without_rounding(fit: Array, rest: Array, y: Array, norms: Array) -> tuple[Array, Array]:
    """A least-squares fit on columns of these norms, and its residual, with exact zeros."""
    parts = np.abs(fit) * norms
    tiny = EXACT * np.sqrt(y @ y + parts @ parts)
    return fit * (parts > tiny), rest * (rest @ rest > tiny * tiny)
