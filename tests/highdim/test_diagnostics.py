"""Each constant against brute force, and each interval against the exact constant."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import hadamard, null_space
from scipy.optimize import linprog

import highdim as hd
from highdim.diagnostics.kernel import Kernel
from tests.highdim.references import KINDS, awkward

seeds = st.integers(0, 10**6)
few = settings(max_examples=4)


def blocks(p, size):
    return map(list, itertools.combinations(range(p), size))


def assert_encloses(constant, value):
    assert constant.lower - 1e-7 <= value <= constant.upper + 1e-7


def vertices(X):
    rank, p = np.linalg.matrix_rank(X), X.shape[1]
    for block in blocks(p, rank + 1):
        h = np.zeros(p)
        h[block] = np.linalg.svd(X[:, block])[2][-1]
        yield h / np.abs(h).sum()


@pytest.mark.parametrize("kind", KINDS)
@few
@given(seeds, st.integers(1, 5))
def test_restricted_isometry(kind, seed, s):
    X = awkward(kind, seed, 7, 11)[0]
    spectra = np.array([np.linalg.eigvalsh(X[:, b].T @ X[:, b] / 7) for b in blocks(11, s)])
    expected = max(1 - spectra.min(), 0), max(spectra.max() - 1, 0)
    result = hd.restricted_isometry(X, s, normalize="sqrt_n")
    assert_allclose([result.c_min.value, result.c_max.value], expected, atol=1e-7)
    assert np.count_nonzero(result.witness) <= s
    assert abs(np.mean((X @ result.witness) ** 2) - 1) == pytest.approx(result.value, abs=1e-7)
    for effort in (0, 1e-6, 3e-6):
        rough = hd.restricted_isometry(X, s, normalize="sqrt_n", effort=effort)
        assert_encloses(rough.c_min, expected[0])
        assert_encloses(rough.c_max, expected[1])


@pytest.mark.parametrize("kind", KINDS)
@few
@given(seeds, st.integers(1, 3), st.integers(1, 3))
def test_restricted_orthogonality(kind, seed, s, t):
    X = awkward(kind, seed, 6, 8)[0]
    gram = X.T @ X
    pairs = [(a, b) for a in blocks(8, s) for b in blocks(8, t) if not set(a) & set(b)]
    expected = np.linalg.norm([gram[np.ix_(a, b)] for a, b in pairs], 2, axis=(1, 2)).max()
    result = hd.restricted_orthogonality(X, s, t, normalize="none")
    b, c = result.witness
    assert result.value == pytest.approx(expected) == b @ gram @ c
    assert not (b * c).any()
    assert np.count_nonzero(b) <= s
    for effort in (0, 1e-4):
        assert_encloses(
            hd.restricted_orthogonality(X, s, t, normalize="none", effort=effort), expected
        )


def test_an_interval_is_never_passed_off_as_the_constant():
    result = hd.restricted_isometry(hd.gaussian_design(30, 60), 12, effort=0.01)
    assert result.lower < result.upper
    assert not result.exact
    with pytest.raises(ValueError, match="only known to lie in"):
        _ = result.value


@pytest.mark.parametrize("kind", KINDS)
@few
@given(seeds, st.integers(1, 3), st.sampled_from([3, 7]))
def test_kernel_constants(kind, seed, s, n):
    X = awkward(kind, seed, n, 9)[0]
    points = np.abs(list(vertices(X)))
    share = np.sort(points)[:, -s:].sum(axis=1).max()
    distortion = 3 * np.linalg.norm(points, axis=1).max()
    size = next(
        k for k in range(1, 10) if any(np.linalg.matrix_rank(X[:, b]) < k for b in blocks(9, k))
    )
    for function, expected in [
        (lambda **k: hd.null_space_property(X, s, **k), share),
        (lambda **k: hd.kernel_distortion(X, **k), distortion),
        (lambda **k: hd.spark(X, **k), size),
    ]:
        result = function()
        assert result.value == pytest.approx(expected)
        assert_allclose(X @ result.witness, 0, atol=1e-9)
        for effort in (0, 1e-6):
            assert_encloses(function(effort=effort), expected)


@pytest.mark.parametrize(("kind", "s"), [("gaussian", 2), ("gaussian", 3), ("ties", 2)])
def test_linear_programs_agree_with_vertices(kind, s, monkeypatch):
    X = awkward(kind, 0, 9, 13)[0]
    share, distortion = hd.null_space_property(X, s).value, hd.kernel_distortion(X).value
    monkeypatch.setattr(Kernel, "vertex_work", lambda _: np.inf)
    assert hd.null_space_property(X, s).value == pytest.approx(share)
    assert_encloses(hd.kernel_distortion(X), distortion)
    for effort in (0.004, 0.01, 0.02, 0.03):
        assert_encloses(hd.null_space_property(X, s, effort=effort), share)


def test_order_one_against_highs():
    X = hd.gaussian_design(12, 30)
    program = {
        "A_eq": np.hstack([X, -X]),
        "b_eq": np.zeros(12),
        "A_ub": np.ones((1, 60)),
        "b_ub": 1,
    }
    peaks = [-linprog(np.append(-e, e), **program).fun for e in np.eye(30)]
    assert hd.null_space_property(X, 1).value == pytest.approx(max(peaks))


def test_the_null_space_property_decides_recovery():
    X = hd.gaussian_design(11, 14, seed=1)
    good, bad = hd.null_space_property(X, 1), hd.null_space_property(X, 4)
    assert (good.holds, bad.holds) == (True, False)
    for column in np.eye(14):
        assert_allclose(hd.basis_pursuit(X, X @ column).coef, column, atol=1e-10)
    beta = np.where(np.abs(bad.witness) >= np.sort(np.abs(bad.witness))[-4], bad.witness, 0)
    assert hd.basis_pursuit(X, X @ beta).value < np.abs(beta).sum() - 1e-3
    assert hd.null_space_property([[1, 1]], 1).holds is False


def test_spikes_and_walsh_functions():
    X = np.hstack([np.eye(16), hadamard(16) / 4])
    assert hd.coherence(X) == pytest.approx(0.25)
    assert hd.spark(X).value == 8
    assert hd.spark(X * 10.0 ** np.linspace(-9, 9, 32)).value == 8
    assert hd.spark(np.eye(3)).value == np.inf


def test_a_simplex_attains_the_welch_bound():
    assert hd.coherence(null_space(np.ones((1, 6))).T) == pytest.approx(hd.welch_bound(5, 6))


def test_coherence_looks_across_strips():
    X = hd.gaussian_design(20, 1100)
    X[:, 1099] = -3 * X[:, 2]
    assert hd.coherence(X) == pytest.approx(1)


def test_irrepresentability_decides_selection():
    for seed in range(8):
        X, beta = hd.gaussian_design(15, 30, seed=seed), np.zeros(30)
        beta[:3] = 1, -1, 1
        selected = np.array_equal(np.sign(hd.lasso(X, X @ beta, 1e-5).coef), beta)
        assert selected == (hd.irrepresentability(X, beta != 0, beta[:3]) < 1)
    with pytest.raises(ValueError, match="linearly dependent"):
        hd.irrepresentability([[1, 2, 0], [1, 2, 1]], [0, 1])


def test_udp_against_a_general_solver():
    from scipy.optimize import LinearConstraint, minimize

    X = np.vstack([hd.gaussian_design(6, 7), np.zeros(7)]) @ (np.eye(7) - 1 / 7)
    sizes = []
    for (i, j), sign in itertools.product(blocks(7, 2), (1, -1)):
        e = np.eye(7)[i] + sign * np.eye(7)[j]
        near = LinearConstraint(X.T, e - 0.4, e + 0.4)
        found = minimize(
            lambda u: (u @ u, 2 * u), np.zeros(7), jac=True, constraints=near, tol=1e-13
        )
        sizes.append(np.sqrt(found.fun * 7 / 2))
    assert hd.universal_distortion(X, 2, 0.4).value == pytest.approx(max(sizes), rel=1e-6)
    assert hd.universal_distortion(1e9 * X, 2, 0.4).value == pytest.approx(max(sizes) / 1e9)
    for effort in (0, 1e-4, 1e-3):
        assert_encloses(hd.universal_distortion(X, 2, 0.4, effort=effort), max(sizes))
    assert hd.universal_distortion(X, 2, 0.28).value == np.inf


def test_udp_from_distortion_holds():
    X = np.diff(np.eye(12), axis=0)
    s, Delta = hd.udp_from_distortion(X, 0.45)
    assert s == 2
    assert hd.universal_distortion(X, s, 0.45).value <= Delta


@few
@given(seeds, st.integers(1, 5))
def test_expansion(seed, size):
    X = hd.random_expander(14, 10, 3, seed=seed)
    sets = [b for k in range(1, size + 1) for b in blocks(10, k)]
    expected = max(1 - X[:, b].any(axis=1).sum() / (3 * len(b)) for b in sets)
    assert hd.expansion(X, size).value == pytest.approx(expected)
    assert_encloses(hd.expansion(X, size, effort=0), expected)


def test_an_expander_has_the_udp_that_its_expansion_promises():
    X = hd.polynomial_expander(7, 3, p=120)
    epsilon = hd.expansion(X, 2)
    assert epsilon.value == pytest.approx(1 / 7)
    kappa, Delta = hd.udp_from_expansion(epsilon)
    assert kappa == pytest.approx(0.4)
    assert hd.universal_distortion(X, 1, kappa).value <= Delta
