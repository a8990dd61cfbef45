"""From other conventions for spherical harmonics, and from samples on the sphere."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lasserre.common import Array, as_array, one_of, one_thread

from .harmonics import harmonics, indices, to_complex
from .sphere import SphericalHarmonics, unit_vectors

NORMALIZATIONS = ("4pi", "orthonormal", "schmidt", "unnormalized")
NOT_REAL = 1e-6  # A larger imaginary part is not the rounding of single precision.
CONDITION = 1e-12  # Of the normal equations: below, the samples leave some harmonic undetermined.
MAX_ENTRIES = 1 << 27


def _scales(size: int, normalization: str, condon_shortley: bool) -> tuple[int, Array]:
    """The degree, and the other convention's harmonics over ours."""
    one_of(normalization, "normalization", NORMALIZATIONS)
    degree = math.isqrt(size) - 1
    if (degree + 1) ** 2 != size:
        raise ValueError(f"coefficients must have (L + 1)^2 entries, but has {size}")
    l, m = indices(degree)
    scales = np.ones(size) / np.sqrt(4 * np.pi if normalization == "orthonormal" else 1)
    if normalization in ("schmidt", "unnormalized"):
        scales /= np.sqrt(2 * l + 1)
    if normalization == "unnormalized":
        from scipy.special import gammaln

        if degree > 85:
            raise ValueError("unnormalized harmonics overflow above degree 85")
        scales *= np.exp((gammaln(l + abs(m) + 1) - gammaln(l - abs(m) + 1)) / 2)
        scales /= np.sqrt(2 - (m == 0))
    return degree, scales * (-1.0 if condon_shortley else 1.0) ** m


def from_real_harmonics(
    coefficients: Any,
    *,
    normalization: str = "orthonormal",
    condon_shortley: bool = False,
    expansion: bool = False,
) -> Array:
    """The y of `SphericalHarmonics`, from real harmonics in another normalisation.

    `coefficients` holds the integrals of those harmonics against the measure, at index
    l*l + l + m with m < 0 for the sine. With `expansion`, it holds the coefficients of the density
    per steradian instead. `normalization` is "orthonormal", "4pi", "schmidt" or "unnormalized".

    >>> from_real_harmonics([1, 0, 1, 0], normalization="schmidt") ** 2
    array([1., 0., 3., 0.])
    """
    coefficients = as_array(coefficients, "coefficients", ndim=1, allow_nan=True)
    _, scales = _scales(len(coefficients), normalization, condon_shortley)
    return coefficients * (4 * np.pi * scales if expansion else 1 / scales)


def from_complex_harmonics(
    coefficients: Any,
    *,
    normalization: str = "orthonormal",
    condon_shortley: bool = True,
    expansion: bool = False,
) -> Array:
    """The y of `SphericalHarmonics`, from a_lm = the integral of the conjugate of Y_lm.

    The index is l*l + l + m. The defaults are those of `scipy.special.sph_harm_y`. The options are
    those of `from_real_harmonics`.

    >>> from scipy.special import sph_harm_y
    >>> a = [sph_harm_y(l, m, np.pi / 2, 0).conj() for l in (0, 1) for m in range(-l, l + 1)]
    >>> (from_complex_harmonics(a) ** 2).round(12)
    array([1., 0., 0., 3.])
    """
    given = as_array(coefficients, "coefficients", ndim=1, allow_complex=True, allow_nan=True)
    degree, scales = _scales(len(given), normalization, False)
    m = indices(degree)[1]
    if normalization == "unnormalized":
        scales = scales * np.sqrt(2 - (m == 0))
    if not condon_shortley:
        scales = scales * np.where(m > 0, (-1.0) ** m, 1)
    y = to_complex(degree).T @ (given * (4 * np.pi * scales if expansion else 1 / scales))
    known = y[~np.isnan(y)]
    if np.abs(known.imag).max(initial=0) > NOT_REAL * np.abs(known).max(initial=0):
        raise ValueError(
            "these are not the coefficients of a real measure: a_(l,-m) is not (-1)^m times the "
            "conjugate of a_(l,m). Check condon_shortley and the order of the coefficients."
        )
    return y.real.copy()


@one_thread()
def from_sphere_samples(points: Any, values: Any, L: int) -> Array:
    """The y of `SphericalHarmonics(L)`, from a density per steradian sampled at unit vectors.

    The density's harmonics up to L are fitted by least squares. NaN marks a missing sample.

    >>> corners = np.vstack([np.eye(3), -np.eye(3)])
    >>> from_sphere_samples(corners, np.full(6, 1 / (4 * np.pi)), 1).round(12) + 0
    array([1., 0., 0., 0.])
    """
    from scipy.linalg import lapack

    op, points = SphericalHarmonics(L), unit_vectors(points)
    values = as_array(values, "values", ndim=1, allow_nan=True)
    if len(values) != len(points):
        raise ValueError(f"there are {len(points)} points but {len(values)} values")
    if op.size**2 > MAX_ENTRIES:
        raise ValueError(
            f"fitting {op.size:,} harmonics needs {8e-9 * op.size**2:.1f} GB. Lower L, or use a "
            "spherical harmonic transform and from_real_harmonics."
        )
    points, values = points[~np.isnan(values)], values[~np.isnan(values)]
    step = max(op.batch, 1000)
    parts = [slice(start, start + step) for start in range(0, len(points), step)]
    gram = np.zeros((op.size, op.size))
    for part in parts:
        table = harmonics(op.L, points[part])
        gram += table @ table.T
    factor, failed = lapack.dpotrf(gram)
    if failed or lapack.dpocon(factor, np.abs(gram).sum(axis=0).max())[0] < CONDITION:
        raise ValueError(
            f"{len(points)} samples at these points do not determine the {op.size} harmonics up "
            f"to L = {L}. Lower L, or cover more of the sphere."
        )
    fitted = np.zeros(op.size)
    for _ in range(2):  # The second pass restores the digits that the normal equations lose.
        pull = np.zeros(op.size)
        for part in parts:
            table = harmonics(op.L, points[part])
            pull += table @ (values[part] - fitted @ table)
        fitted += lapack.dpotrs(factor, pull)[0]
    return 4 * np.pi * fitted
