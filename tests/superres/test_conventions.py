"""Each library's own coefficients of one spike must become our observations of that spike."""

import numpy as np
import pytest

import superres

POINT = np.array([0.48, 0.64, 0.6])
DOWN, AROUND = np.arccos(POINT[2]), np.arctan2(POINT[1], POINT[0])
OP = superres.SphericalHarmonics(6)
EXPECTED = OP(POINT, 1)
EVEN = np.where(OP.degrees % 2, np.nan, EXPECTED)


def density(down, around):
    """Of the spike, up to degree 6, per steradian."""
    points = np.stack(
        np.broadcast_arrays(
            np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)
        ),
        axis=-1,
    )
    return np.polynomial.legendre.legval(points @ POINT, 2 * np.arange(7) + 1) / (4 * np.pi)


@pytest.mark.parametrize("mmax", [None, 3])
def test_healpy(mmax):
    healpy = pytest.importorskip("healpy")
    sky = density(*healpy.pix2ang(8, np.arange(768)))
    alm = healpy.resize_alm(healpy.map2alm(sky, lmax=6, iter=8), 6, 6, 6, mmax or 6)
    y = superres.from_healpy(alm, mmax=mmax)
    expected = np.where(abs(OP.orders) > (mmax or 6), np.nan, EXPECTED)
    assert y == pytest.approx(expected, abs=1e-8, nan_ok=True)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("csphase", [1, -1])
@pytest.mark.parametrize("normalization", ["4pi", "ortho", "schmidt", "unnorm"])
def test_pyshtools(kind, csphase, normalization):
    pyshtools = pytest.importorskip("pyshtools")
    angles = np.pi * np.arange(28) / 14
    grid = pyshtools.SHGrid.from_array(density(angles[:14, None], angles).astype(kind))
    expansion = grid.expand().convert(normalization=normalization, csphase=csphase)
    assert superres.from_pyshtools(expansion) == pytest.approx(EXPECTED)
    if (kind, csphase, normalization) == (complex, 1, "4pi"):  # Its defaults, by hand.
        flat = expansion.coeffs[(OP.orders < 0).astype(int), OP.degrees, abs(OP.orders)]
        options = {"normalization": "4pi", "condon_shortley": False, "expansion": True}
        assert superres.from_complex_harmonics(flat, **options) == pytest.approx(EXPECTED)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("basis", ["descoteaux07", "tournier07"])
def test_dipy(basis, legacy):
    shm = pytest.importorskip("dipy.reconst.shm")
    from dipy.data import default_sphere as sphere

    signal = (
        density(sphere.theta, sphere.phi) + density(np.pi - sphere.theta, sphere.phi + np.pi)
    ) / 2
    vector = shm.sf_to_sh(signal, sphere, sh_order_max=6, basis_type=basis, legacy=legacy)
    volume = superres.from_dipy([vector, 2 * vector], basis=basis, legacy=legacy)
    assert volume == pytest.approx(np.array([EVEN, 2 * EVEN]), nan_ok=True)
    if (basis, legacy) == ("tournier07", False):
        y = superres.from_real_harmonics(vector, condon_shortley=True)
        assert y == pytest.approx(EVEN, nan_ok=True)
        assert superres.recover(y, OP).points == pytest.approx(POINT[None])
