"""The backward algorithm as it is written on paper, with Kronecker products."""

import numpy as np


def delta(K):
    identity = np.eye(len(K))
    return np.kron(identity, K) - np.kron(K.T, identity)


def gaussian_covariance(K):
    """Of the entries of a sample covariance matrix, times the number of samples."""
    products = np.einsum("ik,jl->ijkl", K, K) + np.einsum("il,jk->ijkl", K, K)
    return products.reshape(K.size, K.size)


def estimate(K, covariance, edges):
    """The weights on `edges`, whose matrix sums to 1, and their standard errors."""
    size = len(K)
    i, j = np.array(edges).T
    units = np.zeros((size, size, len(edges)))
    units[i, j, range(len(edges))] = units[j, i, range(len(edges))] = 1
    units = units.reshape(size**2, -1)
    start, Phi = units[:, 0] / 2, units[:, 1:] - units[:, :1]
    D = delta(K)
    L = np.linalg.pinv(D @ Phi)
    w = start - Phi @ (L @ (D @ start))
    influence = Phi[i * size + j] @ L @ delta(w.reshape(size, size))
    return w[i * size + j], np.sqrt(((influence @ covariance) * influence).sum(axis=1))


def backward_path(K, covariance):
    """The edges in the order in which they leave, and their statistics then."""
    edges = [(i, j) for i in range(len(K)) for j in range(i + 1, len(K))]
    order, statistics = [], []
    while len(edges) > 1:
        weights, errors = estimate(K, covariance, edges)
        weakest = np.argmin(np.abs(weights / errors))
        statistics.append(abs(weights[weakest] / errors[weakest]))
        order.append(edges.pop(weakest))
    return order + edges, np.array(statistics)
