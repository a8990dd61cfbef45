"""Awkward problems, and plain formulations for other solvers."""

import numpy as np
from scipy.optimize import linprog

KINDS = ["gaussian", "ties", "duplicates", "correlated", "scales", "binary", "low rank"]


def awkward(kind, seed, n=None, p=None):
    """A design of the given kind, a sparse vector, and noisy observations."""
    rng = np.random.default_rng(seed)
    n, p = n or rng.integers(2, 16), p or rng.integers(2, 24)
    X = rng.standard_normal((n, p))
    if kind == "ties":
        X = rng.integers(-1, 2, (n, p)).astype(float)
    elif kind == "duplicates":
        X = X[:, rng.integers(p, size=p)] * rng.choice([-1, 0, 1, 1, 2], p)
    elif kind == "correlated":
        X = 0.05 * X + rng.standard_normal((n, 1))
    elif kind == "scales":
        X = X * 10 ** rng.uniform(-2, 2, p)
    elif kind == "binary":
        X = (rng.random((n, p)) < 0.3).astype(float)
    elif kind == "low rank":
        rank = max(min(n, p) // 2, 1)
        X = X[:, :rank] @ rng.standard_normal((rank, p))
    beta = np.zeros(p)
    size = rng.integers(1, min(n, p) + 1)
    beta[rng.choice(p, size, replace=False)] = rng.choice([-1, 1, 2], size)
    return X, beta, X @ beta + rng.integers(-1, 2, n)


def sparse_model(n, p, s, sigma, seed=0):
    rng = np.random.default_rng(seed)
    X, beta = rng.standard_normal((n, p)), np.zeros(p)
    beta[rng.choice(p, s, replace=False)] = rng.choice([-1, 1], s) * rng.uniform(1, 2, s)
    return X, beta, X @ beta + sigma * rng.standard_normal(n)


def highs_pursuit(X, y):
    return linprog(np.ones(2 * X.shape[1]), A_eq=np.hstack([X, -X]), b_eq=y).fun


def highs_dantzig(X, y, bound):
    G, c = X.T @ X, X.T @ y
    A, b = np.block([[G, -G], [-G, G]]), np.concatenate([bound + c, bound - c])
    return linprog(np.ones(2 * len(c)), A_ub=A, b_ub=b).fun


def assert_lasso_optimal(X, y, coef, lam, rtol=1e-7, positive=False):
    scores = X.T @ (y - X @ coef) / len(y)
    slack = rtol * lam + 1e-12 * np.abs(X).max() * np.abs(y).max()
    assert (scores if positive else np.abs(scores)).max() <= lam + slack
    assert not positive or (coef >= 0).all()
    assert np.abs(scores - lam * np.sign(coef))[coef != 0].max(initial=0) <= slack
