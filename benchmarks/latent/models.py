"""Chains and graphs with known answers."""

import networkx as nx
import numpy as np
from scipy.linalg import expm
from scipy.stats import beta, norm

import latent

BETA_Q = np.array([[0.7, 0.3], [0.4, 0.6]])
BETA_LAWS = [beta(2, 5), beta(4, 2)]
UNIT_GRID = (np.arange(2000) + 0.5) / 2000
STICKY_Q = np.array([[0.9, 0.1], [0.2, 0.8]])
FIVE_STATES = np.array(
    [
        [0, 0.6, 0.4, 0, 0],
        [0.3, 0, 0.3, 0.4, 0],
        [0, 0.5, 0, 0.2, 0.3],
        [0.5, 0, 0, 0, 0.5],
        [0.2, 0, 0.3, 0.5, 0],
    ]
)


def beta_chain(count, seed):
    return latent.sample_hmm(BETA_Q, BETA_LAWS, count, seed=seed)


def gaussian_chain(count=3000, seed=0):
    return latent.sample_hmm(STICKY_Q, [norm(0), norm(3)], count, seed=seed)


def beta_error(densities):
    """The squared L2 error, summed over the states, of densities on UNIT_GRID."""
    truth = np.column_stack([law.pdf(UNIT_GRID) for law in BETA_LAWS])
    return ((densities - truth) ** 2).mean(axis=0).sum()


def reference_hmm(start, Q):
    """hmmlearn's recursions, for data that are already the density of each state."""
    from hmmlearn.base import BaseHMM

    class Given(BaseHMM):
        def _compute_likelihood(self, X):
            return X

    model = Given(len(Q), implementation="scaling")
    model.startprob_, model.transmat_ = np.asarray(start), np.asarray(Q)
    return model


def best_accuracy(y, states, Q, laws):
    """The accuracy of smoothing with the true parameters."""
    densities = np.column_stack([law.pdf(y) for law in laws]) + 1e-300
    smoothed = reference_hmm(np.full(len(Q), 1 / len(Q)), Q).predict_proba(densities)
    return (smoothed.argmax(axis=1) == states).mean()


def kite_plus(size, extra, rng):
    """The adjacency matrix of a kite with `extra` more random edges."""
    W = nx.to_numpy_array(latent.kite(size))
    i, j = np.nonzero(np.triu(W == 0, 1))
    added = rng.choice(len(i), extra, replace=False)
    W[i[added], j[added]] = W[j[added], i[added]] = 1
    return W


def gaussian_samples(W, count, rng):
    return rng.standard_normal((count, len(W))) @ expm(W / 4)


def same_edges(fit, W):
    return np.array_equal(fit.weights != 0, W != 0)
