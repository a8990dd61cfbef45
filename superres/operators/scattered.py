"""From spherical harmonics to their values at scattered directions, and the transpose."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import fft

from lasserre.common import Array

from .harmonics import from_rings, harmonics, on_rings

TABLE_ENTRIES = 1 << 22  # Up to this many values of harmonics, a table beats the fast transform.


class ScatteredTransform:
    """The harmonics up to a degree at fixed directions.

    An expansion is a trigonometric polynomial of colatitude and longitude, whose coefficients come
    from its values on parallels. A nonuniform FFT then evaluates it anywhere.
    """

    def __init__(self, degree: int, directions: Array) -> None:
        self.degree = degree
        self.directions = directions
        self.is_tabulated = len(directions) * (degree + 1) ** 2 <= TABLE_ENTRIES
        # The rounding of an angle, times the highest frequency, limits the nonuniform FFT.
        self.accuracy = 2e-15 * (degree + 20)
        self._rings = fft.next_fast_len(degree + 1)

    def __reduce__(self) -> tuple[type, tuple[int, Array]]:
        return ScatteredTransform, (self.degree, self.directions)

    @cached_property
    def table(self) -> Array:
        return harmonics(self.degree, self.directions)

    @cached_property
    def _angles(self) -> tuple[Array, Array, Array]:
        """Colatitudes from the first parallel, longitudes, and the wave of the middle order."""
        x, y, z = self.directions.T
        down = np.arctan2(np.hypot(x, y), z) - np.pi / (2 * self._rings)
        around = np.arctan2(y, x)
        return down, around, np.exp(1j * ((self.degree + 1) // 2) * around)

    @property
    def _parities(self) -> Array:
        """Across a pole, order m continues with the sign (-1)^m."""
        return (-1.0) ** np.arange(self.degree + 1)[:, None]

    def values(self, coefficients: Array) -> Array:
        if self.is_tabulated:
            return self.table @ coefficients
        import finufft

        down, around, wave = self._angles
        rings = on_rings(self.degree, coefficients, self._rings)
        circle = np.hstack([rings, rings[:, ::-1] * self._parities])
        modes = np.ascontiguousarray(fft.fftshift(fft.fft(circle, norm="forward"), axes=1))
        sums = finufft.nufft2d2(around, down, modes, isign=1, eps=self.accuracy, nthreads=1)
        return (sums * wave).real

    def transposed(self, samples: Array) -> Array:
        if self.is_tabulated:
            return samples @ self.table
        import finufft

        down, around, wave = self._angles
        shape = self.degree + 1, 2 * self._rings
        modes = finufft.nufft2d1(
            around, down, samples * wave, shape, isign=1, eps=self.accuracy, nthreads=1
        )
        circle = fft.fft(fft.ifftshift(modes, axes=1), norm="forward")
        rings = circle[:, : self._rings] + circle[:, : self._rings - 1 : -1] * self._parities
        return from_rings(self.degree, rings)
