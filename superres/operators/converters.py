"""From other conventions for spherical harmonics, and from samples on the sphere."""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, as_array, as_count, one_of, one_thread

from .directions import unit_vectors
from .harmonics import harmonics, indices
from .sphere import SphericalHarmonics

NORMALIZATIONS = ("4pi", "orthonormal", "schmidt", "unnormalized")
NOT_REAL = 1e-6  # A larger imaginary part is not the rounding of single precision.
CONDITION = 1e-12  # Of the normal equations: below, the samples leave some harmonic undetermined.
MAX_ENTRIES = 1 << 27


def _scales(degree: int, normalization: str, condon_shortley: bool) -> Array:
    """The other convention's real harmonics over ours."""
    one_of(normalization, "normalization", NORMALIZATIONS)
    l, m = indices(degree)
    scales = np.ones(len(l)) / np.sqrt(4 * np.pi if normalization == "orthonormal" else 1)
    if normalization in ("schmidt", "unnormalized"):
        scales /= np.sqrt(2 * l + 1)
    if normalization == "unnormalized":
        from scipy.special import gammaln

        if degree > 85:
            raise ValueError("unnormalized harmonics overflow above degree 85")
        scales *= np.exp((gammaln(l + abs(m) + 1) - gammaln(l - abs(m) + 1)) / 2)
        scales /= np.sqrt(2 - (m == 0))
    return scales * (-1.0 if condon_shortley else 1.0) ** m


def _with_odd_degrees(coefficients: Array) -> tuple[int, Array]:
    """The degree, and NaN between the even degrees that the last axis holds."""
    size = coefficients.shape[-1]
    degree = (math.isqrt(8 * size + 1) - 3) // 2
    if degree % 2 or (degree + 1) * (degree + 2) != 2 * size:
        raise ValueError(
            f"coefficients has {size} entries. All degrees up to L have (L + 1)^2, and the even "
            "degrees alone (L + 1)(L + 2) / 2; for healpy's packed layout use from_healpy."
        )
    full = np.full((*coefficients.shape[:-1], (degree + 1) ** 2), np.nan, coefficients.dtype)
    full[..., indices(degree)[0] % 2 == 0] = coefficients
    return degree, full


def _in_order(coefficients: Array, even: bool | None) -> tuple[int, Array]:
    """The degree, and the coefficients at index l*l + l + m, from any of the three layouts."""
    shape = coefficients.shape
    if len(shape) == 3 and shape[0] == 2 and shape[1] == shape[2]:
        l, m = indices(shape[1] - 1)
        return shape[1] - 1, coefficients[(m < 0).astype(int), l, abs(m)]
    if len(shape) != 1:
        raise ValueError(
            f"coefficients must be flat, or of shape (2, L + 1, L + 1), but has shape {shape}"
        )
    degree = math.isqrt(shape[0]) - 1
    if even or (even is None and (degree + 1) ** 2 != shape[0]):
        return _with_odd_degrees(coefficients)
    if (degree + 1) ** 2 != shape[0]:
        raise ValueError(f"coefficients must have (L + 1)^2 entries, but has {shape[0]}")
    return degree, coefficients


def from_real_harmonics(
    coefficients: ArrayLike,
    *,
    normalization: str = "orthonormal",
    condon_shortley: bool = False,
    expansion: bool = False,
    even: bool | None = None,
) -> Array:
    """The y of `SphericalHarmonics`, from real harmonics in another normalisation.

    `coefficients` holds the integrals of those harmonics against the measure, at index
    l*l + l + m with m < 0 for the sine, or as `[0 or 1, l, m]` for the cosine and the sine. With
    `expansion`, it holds the coefficients of the density per steradian instead. `normalization` is
    "orthonormal", "4pi", "schmidt" or "unnormalized".

    A vector of the `even` degrees alone is known by its length, unless that is also a square, as
    at L = 48. The odd degrees of y are then NaN.

    >>> from_real_harmonics([1, 0, 1, 0], normalization="schmidt") ** 2
    array([1., 0., 3., 0.])
    """
    degree, given = _in_order(as_array(coefficients, "coefficients", allow_nan=True), even)
    scales = _scales(degree, normalization, condon_shortley)
    return given * (4 * np.pi * scales if expansion else 1 / scales)


def _real_parts(degree: int, halves: Array) -> Array:
    """Our y, from the integrals of the conjugates of our complex harmonics at each |m|."""
    m = indices(degree)[1]
    return np.where(m < 0, -halves.imag, halves.real) * np.sqrt(2 - (m == 0))


def from_complex_harmonics(
    coefficients: ArrayLike,
    *,
    normalization: str = "orthonormal",
    condon_shortley: bool = True,
    expansion: bool = False,
    even: bool | None = None,
) -> Array:
    """The y of `SphericalHarmonics`, from a_lm = the integral of the conjugate of Y_lm.

    The defaults are those of `scipy.special.sph_harm_y`. The layouts and options are those of
    `from_real_harmonics`. `condon_shortley` says whether Y_lm has the factor (-1)^m for m > 0. The
    coefficients cannot show that, and the wrong choice turns the measure by half a turn about z.
    Without the factor, as in pyshtools, Y_(l,-m) may be the conjugate of Y_lm or (-1)^m times it.

    >>> from scipy.special import sph_harm_y
    >>> a = [sph_harm_y(l, m, np.pi / 2, 0).conj() for l in (0, 1) for m in range(-l, l + 1)]
    >>> (from_complex_harmonics(a) ** 2).round(12)
    array([1., 0., 0., 3.])
    """
    given = as_array(coefficients, "coefficients", allow_complex=True, allow_nan=True)
    degree, given = _in_order(given + 0j, even)
    l, m = indices(degree)
    scales = _scales(degree, normalization, condon_shortley)
    if normalization == "unnormalized":
        scales = scales * np.sqrt(2 - (m == 0))
    given = given * (4 * np.pi * scales if expansion else 1 / scales)
    mirrored = given[l * l + l - m].conj()
    allowed = NOT_REAL * np.nanmax(np.abs(given), initial=0)
    signs = [(-1.0) ** m] if condon_shortley else [(-1.0) ** m, 1.0]
    if all((np.abs(given - sign * mirrored) > allowed).any() for sign in signs):
        raise ValueError(
            "these are not the coefficients of a real measure: a_(l,-m) is not (-1)^m times the "
            "conjugate of a_(l,m). The index must be l*l + l + m. If it is, and a_(l,-m) is the "
            "plain conjugate, pass condon_shortley=False. from_pyshtools and from_healpy know the "
            "layouts of those libraries."
        )
    halves = given[l * l + l + abs(m)]
    return np.where(np.isnan(halves), np.nan, _real_parts(degree, halves))


def from_healpy(alm: ArrayLike, *, mmax: int | None = None) -> Array:
    """The y of `SphericalHarmonics`, from the packed coefficients of one map in healpy.

    They hold m >= 0, order by order. Orders above `mmax`, if there was one, are NaN in y.

    >>> (from_healpy(np.array([1, 3**0.5, 0]) / np.sqrt(4 * np.pi)) ** 2).round(12)
    array([1., 0., 3., 0.])
    """
    alm = as_array(alm, "alm", ndim=1, allow_complex=True, allow_nan=True)
    top = (math.isqrt(8 * len(alm) + 1) - 3) // 2
    if mmax is not None:
        top = as_count(mmax, "mmax", at_least=0)
    degree, extra = divmod(len(alm) + top * (top + 1) // 2, top + 1)
    degree -= 1
    if extra or degree < top or (mmax is None and degree != top):
        raise ValueError(
            f"alm has {len(alm)} entries, which fits no lmax: a full set has "
            "(lmax + 1)(lmax + 2) / 2. If healpy was given mmax, give it here too."
        )
    l, m = indices(degree)
    orders = np.minimum(abs(m), top)
    halves = alm[orders * (2 * degree + 1 - orders) // 2 + l] * (-1.0) ** m * np.sqrt(4 * np.pi)
    return np.where((abs(m) > top) | np.isnan(halves), np.nan, _real_parts(degree, halves))


class SHCoeffs(Protocol):
    """What is read of pyshtools' class of that name."""

    coeffs: Array
    normalization: str
    csphase: int


def from_pyshtools(expansion: SHCoeffs) -> Array:
    """The y of `SphericalHarmonics`, from a `pyshtools.SHCoeffs`, real or complex.

    It holds the expansion of the density per steradian, and knows its own convention.
    """
    names = {"4pi": "4pi", "ortho": "orthonormal", "schmidt": "schmidt", "unnorm": "unnormalized"}
    if not hasattr(expansion, "csphase"):
        raise TypeError(
            f"expansion must be a pyshtools.SHCoeffs, not {type(expansion).__name__}: "
            "a plain array does not say which convention it is in"
        )
    convert = from_complex_harmonics if np.iscomplexobj(expansion.coeffs) else from_real_harmonics
    return convert(
        expansion.coeffs,
        normalization=names[expansion.normalization],
        condon_shortley=expansion.csphase == -1,
        expansion=True,
    )


def from_dipy(
    coefficients: ArrayLike, *, basis: str = "descoteaux07", legacy: bool = True
) -> Array:
    """The y of `SphericalHarmonics`, from the even-degree coefficients of DIPY or MRtrix.

    The defaults are DIPY's. MRtrix 3 is `basis="tournier07", legacy=False`. The last axis holds the
    coefficients, so a whole volume converts at once. The odd degrees of y are NaN.

    >>> from_dipy(np.eye(6)[0] / np.sqrt(4 * np.pi))
    array([ 1., nan, nan, nan,  0., -0.,  0., -0.,  0.])
    """
    one_of(basis, "basis", ("descoteaux07", "tournier07"))
    degree, given = _with_odd_degrees(
        np.atleast_1d(as_array(coefficients, "coefficients", allow_nan=True))
    )
    l, m = indices(degree)
    scales = (-1.0) ** m * np.sqrt(4 * np.pi)
    if basis == "tournier07":
        # The legacy functions lack the factor sqrt(2), which their coefficients make up for.
        return given * scales / np.sqrt(2 - (m == 0)) ** legacy
    # Here m < 0 is the cosine, which has lost its sign (-1)^m outside the legacy basis.
    return given[..., l * l + l - m] * np.where((m > 0) & (not legacy), abs(scales), scales)


@one_thread()
def from_sphere_samples(points: ArrayLike, values: ArrayLike, L: int) -> Array:
    """The y of `SphericalHarmonics(L)`, from a density per steradian sampled at unit vectors.

    The density's harmonics up to L are fitted by least squares. NaN marks a missing sample.

    >>> corners = np.vstack([np.eye(3), -np.eye(3)])
    >>> from_sphere_samples(corners, np.full(6, 1 / (4 * np.pi)), 1).round(12) + 0
    array([1., 0., 0., 0.])
    """
    from scipy.linalg import lapack

    op = SphericalHarmonics(L)
    points = unit_vectors(points)
    values = as_array(values, "values", ndim=1, allow_nan=True)
    if len(values) != len(points):
        raise ValueError(f"there are {len(points)} points but {len(values)} values")
    if op.size**2 > MAX_ENTRIES:
        raise ValueError(
            f"fitting {op.size:,} harmonics needs {8e-9 * op.size**2:.1f} GB. Lower L, or use a "
            "spherical harmonic transform and from_real_harmonics."
        )
    points = points[~np.isnan(values)]
    values = values[~np.isnan(values)]
    step = max(op.batch, 1000)
    parts = [slice(start, start + step) for start in range(0, len(points), step)]
    gram = np.zeros((op.size, op.size))
    for part in parts:
        table = harmonics(op.L, points[part]).T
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
            table = harmonics(op.L, points[part]).T
            pull += table @ (values[part] - fitted @ table)
        fitted += lapack.dpotrs(factor, pull)[0]
    return 4 * np.pi * fitted
