"""A chain seen after Poisson gaps, whose observed kernel is exp(P - I)."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.optimize import nnls

import latent
from benchmarks.latent.models import FIVE_STATES as P
from latent import IdentifiabilityWarning, chain_from_counts, chain_from_random_times

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
Q = expm(P - np.eye(5))


def observed_counts(count, rng):
    return np.array([rng.multinomial(count // 5, row) for row in Q])


@pytest.mark.parametrize(("allowed", "singular_value"), [(P > 0, 0.139), (None, 0.0088)])
def test_the_exact_kernel_gives_the_chain(allowed, singular_value):
    fit = chain_from_counts(1e12 * Q, allowed=allowed)
    np.testing.assert_allclose(fit.transmat, P, atol=1e-8)
    assert fit.singular_value == pytest.approx(singular_value, rel=0.01)


def test_labels_gaps_and_sequences():
    path = latent.sample_hmm(P, [lambda rng, n: np.zeros(n)] * 5, 210_000)[1]
    seen = path[np.random.default_rng(1).poisson(1, 200_000).cumsum()]
    labels = np.array(list("abcde"), dtype=object)[seen]
    labels[::50] = None
    allowed = [("abcde"[i], "abcde"[j]) for i, j in np.argwhere(P)]
    fit = chain_from_random_times(labels, [100] * 2000, allowed=allowed)
    assert (np.abs(fit.transmat - P) <= 4 * fit.stderr + 1e-12).all()
    assert fit.graph["a"]["b"]["weight"] == pytest.approx(0.6, abs=0.03)
    assert len(fit.to_frame()) == len(fit.plot().patches) == 13


def test_standard_errors_match_simulation():
    rng = np.random.default_rng(0)
    fits = [chain_from_counts(observed_counts(10**5, rng), allowed=P > 0) for _ in range(200)]
    spread = np.std([fit.transmat for fit in fits], axis=0)
    np.testing.assert_allclose(spread, fits[0].stderr, rtol=0.2)


@pytest.mark.filterwarnings("ignore::latent.IdentifiabilityWarning")
@given(st.integers(0, 10**6))
def test_the_constrained_minimum_is_that_of_nnls(seed):
    fit = chain_from_counts(observed_counts(3000, np.random.default_rng(seed)))
    identity, off = np.eye(5), ~np.eye(5, dtype=bool).ravel()
    commutator = np.kron(fit.observed, identity) - np.kron(identity, fit.observed.T)
    system = np.vstack([commutator, 1e4 * np.kron(identity, np.ones(5))])[:, off]
    expected = nnls(system, np.append(np.zeros(25), np.full(5, 1e4)))[0]
    np.testing.assert_allclose(fit.transmat.ravel()[off], expected, atol=1e-5)
    assert fit.transmat.min() >= 0


def test_diagnoses():
    rng = np.random.default_rng(0)
    with pytest.warns(IdentifiabilityWarning, match="noise level"):
        chain_from_random_times(rng.integers(4, size=10_000))
    with pytest.warns(IdentifiabilityWarning, match="noise level"):
        chain_from_counts(observed_counts(5000, rng))
    with pytest.warns(IdentifiabilityWarning, match="forbidden"):
        chain_from_counts(observed_counts(10**6, rng), allowed=P > 0.2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: chain_from_random_times([]), "sequence"),
        (lambda: chain_from_random_times([1] * 9), "two different"),
        (lambda: chain_from_random_times([0, 1, 0, 2]), "never left"),
        (lambda: chain_from_random_times(np.linspace(0, 1, 999)), "GB"),
        (lambda: chain_from_counts(Q, allowed=np.ones((5, 5), dtype=bool)), "identity"),
        (lambda: chain_from_counts(Q, allowed=[(0, 1)]), "no move"),
        (lambda: chain_from_counts(-Q), "nonnegative"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()
