"""A point spread function, as a sum of shifted products of one smooth profile per axis."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.polynomial import hermite_e

from lasserre.common import Array

GAUSSIAN_REACH = 7.2  # Deviations. Beyond, a Gaussian is below 1e-11 of its peak, and is cut off.
SPLINE_DEGREE = 7
SPLINE_TAIL = 28  # Pixels beyond an array, within which its coefficients fall by 1e-7.
NEGLIGIBLE_TAIL = 1e-6  # Slabs of coefficients below this share of the largest are left out.
ALLOWANCE = 1.05  # On the largest of samples of a profile, which miss its peaks by about 1%.


class Profile:
    """A smooth function of one variable, in pixels, that is zero beyond `radius` of them.

    It changes little within `step`.
    """

    radius: int
    step: float

    def __call__(self, x: Array, order: int) -> Array:
        """Its derivative of that order."""
        raise NotImplementedError

    @property
    def offsets(self) -> Array:
        return np.arange(-self.radius, self.radius + 1)

    def windows(self, places: Array, orders: int) -> tuple[Array, Array]:
        """The nearest pixels, and the derivatives in t of profile(pixel - t) around them.

        Those are `(k, orders, 2 radius + 1)`.
        """
        nearest = np.rint(places)
        x = (nearest - places)[:, None] + self.offsets
        table = np.stack([(-1) ** order * self(x, order) for order in range(orders)], axis=1)
        return nearest.astype(int), table

    def envelopes(self, places: Array, half: float) -> tuple[Array, Array]:
        """The same up to the third order, as bounds on their sizes within `half` of t."""
        nearest = np.rint(places)
        shifts, which = np.unique(nearest - places, return_inverse=True)
        x = (shifts[:, None] + self.offsets)[..., None] + np.linspace(-half, half, 9)
        table = np.stack([abs(self(x, order)).max(axis=2) for order in range(4)], axis=1)
        return nearest.astype(int), ALLOWANCE * table[which]

    @cached_property
    def sums(self) -> Array:
        """For each order up to 4, the largest sum over the pixels of the size of a derivative."""
        return ALLOWANCE * abs(self.windows(np.linspace(0, 1, 33), 5)[1]).sum(axis=2).max(axis=0)


class GaussianProfile(Profile):
    """The normal density."""

    def __init__(self, deviation: float) -> None:
        self.deviation = deviation
        self.radius = int(np.ceil(GAUSSIAN_REACH * deviation))
        self.step = deviation / 2

    def __call__(self, x: Array, order: int) -> Array:
        z = x / self.deviation
        scale = (-1 / self.deviation) ** order / (self.deviation * np.sqrt(2 * np.pi))
        return scale * hermite_e.hermeval(z, np.eye(order + 1)[order]) * np.exp(-z * z / 2)


class SplineProfile(Profile):
    """The centred B-spline."""

    radius = SPLINE_DEGREE // 2 + 2

    def __init__(self, step: float) -> None:
        from scipy.interpolate import BSpline

        self.step = step
        knots = np.arange(SPLINE_DEGREE + 2) - (SPLINE_DEGREE + 1) / 2
        self._spline = BSpline.basis_element(knots, extrapolate=False)

    def __call__(self, x: Array, order: int) -> Array:
        return np.nan_to_num(self._spline(x, order))


def spline_coefficients(psf: Array) -> tuple[Array, Array]:
    """The multiples of shifted B-splines that pass through an array, with zeros around it.

    The second array is the index of the multiple at the array's centre.
    """
    from scipy.linalg import solve_banded

    reach = SPLINE_DEGREE // 2
    taps = SplineProfile(1.0)(np.arange(-reach, reach + 1.0), 0)
    coefficients = np.pad(psf, SPLINE_TAIL)
    for _ in range(psf.ndim):
        bands = np.repeat(taps[:, None], len(coefficients), axis=1)
        flat = solve_banded((reach, reach), bands, coefficients.reshape(len(coefficients), -1))
        coefficients = np.moveaxis(flat.reshape(coefficients.shape), 0, -1)
    kept = np.argwhere(abs(coefficients) > NEGLIGIBLE_TAIL * abs(coefficients).max())
    centre = np.array(psf.shape) // 2 + SPLINE_TAIL
    first = np.minimum(kept.min(axis=0), centre)
    last = np.maximum(kept.max(axis=0), centre)
    return coefficients[*map(slice, first, last + 1)].copy(), centre - first
