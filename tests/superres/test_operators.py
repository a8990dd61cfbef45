"""Each fast piece of an operator against its definition."""

import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import lasserre as ls
import superres
from superres.operators.duals import heights
from tests.superres.signals import directions, noise

GAINS = np.random.default_rng(0).uniform(0.2, 1, 1000)
OPERATORS = {
    "direct": superres.Fourier(5, filter=GAINS[:11] * np.exp(1j * GAINS[11:22])),
    "dirichlet": superres.Fourier(450),
    "tabulated": superres.Fourier(450, observed=GAINS[:901] > 0.5),
    "plane": superres.Fourier(4, 2),
    "filtered plane": superres.Fourier(4, 2, filter=GAINS[:81]),
    "sphere": superres.SphericalHarmonics(6, filter=GAINS[:49]),
    "zonal kernel": superres.SphericalHarmonics(28),
}


def some_places(op, count, generator):
    return directions(count, generator) if op.dim == 3 else generator.random((count, op.dim))


def complex_harmonics(degree, points):
    down, around = np.arccos(points[:, 2]), np.arctan2(points[:, 1], points[:, 0])
    pairs = [(l, m) for l in range(degree + 1) for m in range(-l, l + 1)]
    return np.array([special.sph_harm_y(l, m, down, around) for l, m in pairs]), np.array(pairs).T


def features(op, points):
    """phi from its definition, one column per point."""
    if isinstance(op, superres.Fourier):
        return np.exp(-2j * np.pi * op.frequencies @ points.T) * op.gain[:, None]
    values, (l, m) = complex_harmonics(op.L, points)
    values = (
        values[l * l + l + abs(m)] * (np.sqrt(4 * np.pi * (2 - (m == 0))) * (-1.0) ** m)[:, None]
    )
    return np.where(m[:, None] < 0, values.imag, values.real) * op.gain[:, None]


@pytest.mark.parametrize("name", OPERATORS)
def test_frames_match_finite_differences(name):
    op, generator = OPERATORS[name], np.random.default_rng(1)
    points, h = some_places(op, 7, generator), 1e-3 * op.space.resolution
    points[0] = np.eye(op.dim)[-1] * (op.dim == 3)  # The pole, or the seam.
    points[1] = op.space.shift(points[2:3], np.full((1, op.freedom), 30 * h))
    frame, c = op.dictionary(points), noise(op, 1, generator)
    shifted = lambda step: features(op, op.space.shift(points, np.tile(step, (7, 1))))  # noqa: E731
    phi = features(op, points)
    rows = np.stack(
        [phi, *((shifted(e) - shifted(-e)) / (2 * h) for e in h * np.eye(op.freedom))]
    ).T
    rows = rows.swapaxes(1, 2) if rows.shape[1] == op.size else rows.transpose(0, 2, 1)
    close = lambda a, b: np.abs(a - b).max() < 1e-5 * np.abs(b).max()  # noqa: E731
    weights, slopes = generator.normal(size=7), h * generator.normal(size=(7, op.freedom)) * 1e3
    assert np.abs(frame.synthesize(weights) - phi @ weights).max() < 1e-11
    assert close(frame.synthesize(weights, slopes), np.tensordot(np.c_[weights, slopes], rows, 2))
    values, gradients, hessians = frame.jet(op.dual_function(c))
    assert np.abs(op.adjoint(c, points) - c @ phi.conj()).max() < 1e-10
    assert close(values, c @ phi.conj()) and close(gradients, rows[:, 1:].conj() @ c)
    step = h * np.array([0.6, 0.8])[: op.freedom]
    assert close(hessians @ step @ step, c @ (shifted(step) + shifted(-step) - 2 * phi).conj())
    lengths = np.where(np.arange(1 + op.freedom), op.space.resolution, 1)
    scale = lengths[:, None, None] * lengths
    assert close(frame.gram(slice(None)) * scale, np.tensordot(rows.conj(), rows, (2, 2)) * scale)


@given(
    st.sampled_from(["direct", "plane", "filtered plane", "sphere"]),
    st.sampled_from(["complex", "signed", "positive"]),
    st.integers(0, 10**6),
)
def test_the_supremum_is_a_tight_upper_bound(name, kind, seed):
    op, generator = OPERATORS[name], np.random.default_rng(seed)
    c, points = noise(op, 1, generator), some_places(op, 3000, generator)
    if seed % 3 == 0:  # A peak at the pole, or on the seam.
        c = c / 100 + op(np.eye(op.dim)[-1:], 1.0)
    field = op.dual_function(c)

    def depth(step, start):
        moved = op.space.shift(start[None], step[None] * op.space.resolution)
        return -heights(field(moved), kind)[0]

    starts = points[np.argsort(-heights(field(points), kind))[:12]]
    starts = starts[op.space.thin(starts, op.space.resolution)]
    top = max(-optimize.minimize(depth, np.zeros(op.freedom), (start,)).fun for start in starts)
    assert top <= field.supremum(kind, 2 * top, 1e-9, starts)[0] <= top * (1 + 1e-7)
    bound, witnesses = field.supremum(kind, top / 1.001, 1e-9, starts)
    assert bound >= top and heights(field(witnesses), kind).min() > top / 1.001


def test_moments_are_the_monomials_in_order():
    x, y = sp.symbols("x y")
    op = superres.Moments(ls.box({x: (0, 4), y: (1, 3)}), 2)
    assert op.monomials == [1, x, y, x**2, x * y, y**2]
    assert op([[1, 2], [3, 1]], [1, -2]).tolist() == [-1, -5, 0, -17, -4, 2]
    assert op.adjoint(np.arange(6), [[3, 2]]) == pytest.approx([3 + 4 + 27 + 24 + 20])


def test_markov_systems_keep_their_digits():
    functions = [lambda t, z=z: 1 / (z + t) for z in (0.001, 0.1, 10)]
    op, t = superres.MarkovSystem(functions, (0, 1)), np.array([1e-4, 0.3])
    assert op(t, [1, 2]) == pytest.approx([f(t) @ [1, 2] for f in functions], rel=1e-11)


@pytest.mark.parametrize("normalization", ["orthonormal", "4pi", "schmidt", "unnormalized"])
@pytest.mark.parametrize("condon_shortley", [True, False])
def test_converters(normalization, condon_shortley):
    point, op = directions(1, np.random.default_rng(2)), superres.SphericalHarmonics(4)
    l, m, around = op.degrees, op.orders, np.arctan2(point[0, 1], point[0, 0])
    legendre = special.lpmv(abs(m), l, point[0, 2]) * (1 if condon_shortley else (-1.0) ** m)
    ratio = special.factorial(l - abs(m)) / special.factorial(l + abs(m))
    squares = {"orthonormal": (2 * l + 1) / (4 * np.pi), "4pi": 2 * l + 1, "schmidt": 1}
    normed = normalization in squares
    legendre = legendre * (np.sqrt(squares[normalization] * ratio) if normed else 1)
    options = {"normalization": normalization, "condon_shortley": condon_shortley}
    real = legendre * np.where(m < 0, np.sin(-m * around), np.cos(m * around))
    real = real * np.sqrt(2 - (m == 0)) ** normed
    assert superres.from_real_harmonics(real, **options) == pytest.approx(op(point, 1))
    mirror = np.where(condon_shortley & (m < 0), (-1.0) ** m, 1)
    given_ = legendre * mirror * np.exp(-1j * m * around)
    assert superres.from_complex_harmonics(given_, **options) == pytest.approx(op(point, 1))


def test_scipys_harmonics_and_samples_of_a_density():
    generator, op = np.random.default_rng(3), superres.SphericalHarmonics(5)
    points, samples = directions(2, generator), directions(200, generator)
    y = op(points, [1, -2])
    coefficients = complex_harmonics(5, points)[0].conj() @ [1, -2]
    assert superres.from_complex_harmonics(coefficients) == pytest.approx(y)
    density = (coefficients @ complex_harmonics(5, samples)[0]).real
    density[:5] = np.nan
    assert superres.from_sphere_samples(samples, density, 5) == pytest.approx(y)
    expansion = superres.from_real_harmonics(y / (4 * np.pi), normalization="4pi", expansion=True)
    assert expansion == pytest.approx(y)
