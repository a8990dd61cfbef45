"""The nonparametric hidden Markov model beside hmmlearn."""

import tracemalloc
from functools import partial

import numpy as np
from hmmlearn.hmm import GMMHMM, GaussianHMM
from scipy import stats

import latent
from benchmarks.latent import models
from benchmarks.timing import cold, heading, row, timed


def mixture_fit(y, iterations):
    peer = GMMHMM(2, n_mix=3, n_iter=iterations, implementation="scaling", random_state=0)
    return peer.fit(y[:, None])


def mixture_error(peer):
    means, deviations = peer.means_[..., 0], np.sqrt(peer.covars_[..., 0])
    parts = stats.norm.pdf(models.UNIT_GRID[:, None, None], means, deviations) * peer.weights_
    return models.beta_error(parts.sum(axis=2)[:, np.argsort((means * peer.weights_).sum(axis=1))])


def fits():
    # At 1e6 points the peer keeps its default of 10 iterations, and is far from converged.
    for count, iterations, target in ((50_000, 100, "5x"), (1_000_000, 10, "10x")):
        y, _ = models.beta_chain(count, seed=100)
        ours, hmm = timed(partial(latent.NonparametricHMM(2).fit, y), 3)
        theirs, peer = timed(partial(mixture_fit, y, iterations), 1, warm=False)
        error, peer_error = models.beta_error(hmm.density(models.UNIT_GRID)), mixture_error(peer)
        assert error < peer_error
        name = f"GMMHMM, {peer.monitor_.iter} iterations"
        note = f"squared L2 error {error:.2g} against {peer_error:.2g}"
        row(f"HMM fit, {count:,} points", ours, name, theirs, target, note)
    return hmm, y


def accuracy():
    errors, losses, times = [], [], []
    for seed in range(20):
        y, states = models.beta_chain(50_000, seed)
        seconds, hmm = timed(partial(latent.NonparametricHMM(2).fit, y), 1, warm=False)
        best = models.best_accuracy(y, states, models.BETA_Q, models.BETA_LAWS)
        losses.append(best - (hmm.predict_proba(y).argmax(axis=1) == states).mean())
        errors.append(models.beta_error(hmm.density(models.UNIT_GRID)))
        times.append(seconds)
    note = f"squared L2 error {np.median(errors):.2g}; accuracy lost {np.median(losses):.1g}"
    row("HMM fit, median of 20 chains of 50,000", np.median(times), note=note)


def recursions(hmm, y):
    """The peer gets the densities ready-made, and once also evaluates Gaussian ones."""
    peer, densities = models.reference_hmm(hmm.startprob_, hmm.transmat_), hmm.density(y)
    for job, method, target in (
        ("Smoothing", "predict_proba", "1x"),
        ("Most likely path", "predict", ""),
        ("Log-likelihood", "score", ""),
    ):
        ours, found = timed(partial(getattr(hmm, method), y))
        theirs, expected = timed(partial(getattr(peer, method), densities))
        assert np.isclose(found, expected, atol=1e-9).mean() > 0.9999
        row(f"{job}, 1e6 points", ours, "hmmlearn, scaling, densities given", theirs, target)
    gaussian = GaussianHMM(2, implementation="scaling", random_state=0).fit(y[:2000, None])
    ours, theirs = (
        timed(lambda: hmm.sample(10_000)),
        timed(lambda: gaussian.sample(10_000), 1, False),
    )
    row("Sampling, 10,000 points", ours[0], "GaussianHMM", theirs[0])


def other_shapes(y):
    for count in (100_000, 1_000_000):
        tracemalloc.start()
        latent.NonparametricHMM(2).fit(y[:count])
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        seconds = timed(partial(latent.count_states, y[:count]))[0]
        row(f"Number of states, {count:,} points", seconds, note=f"a fit peaks at {peak:.0f} MB")
    for name, laws in (
        ("5 states", [stats.norm(2.5 * k) for k in range(5)]),
        ("3 states in the plane", [stats.multivariate_normal(m) for m in 2.5 * np.eye(3, 2)]),
    ):
        Q = 0.8 * np.eye(len(laws)) + 0.2 / len(laws)
        for count in (50_000, 500_000):
            data, _ = latent.sample_hmm(Q, laws, count)
            seconds = timed(partial(latent.NonparametricHMM(len(laws)).fit, data), 1)[0]
            row(f"HMM fit, {name}, {count:,} points", seconds)


def main():
    heading("Hidden Markov models")
    hmm, y = fits()
    accuracy()
    recursions(hmm, y)
    other_shapes(y)
    data = "import numpy as np; t = np.arange(5000); y = t // 9 % 2 + np.sin(t * t) / 2; "
    ours = cold(data + "import latent; latent.NonparametricHMM(2).fit(y).predict(y)")
    theirs = cold(
        data + "from hmmlearn.hmm import GMMHMM; y = y[:, None]; "
        "GMMHMM(2, n_mix=3, n_iter=100, random_state=0).fit(y).predict(y)"
    )
    row("cold: import, fit and decode 5,000 points", ours, "GMMHMM", theirs)
