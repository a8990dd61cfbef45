"""The stochastic matrix on given entries that commutes best with a kernel Q."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, helmert

from lasserre.common import Array

from .evidence import tail

RIDGE = 1e-13  # Makes the normal equations of a model that is not identifiable solvable.
SIGN_TOL = 1e-11  # Probabilities and multipliers are of size 1 at most.
NOISE_DRAWS = 200
PATIENCE = 3  # Block pivots that may fail to help before single ones take over.


@dataclass(frozen=True)
class StochasticFit:
    """The matrix, its standard errors, the smallest singular value of the problem, and two
    p-values: that this singular value is zero, and that the matrix commutes with Q."""

    matrix: Array
    errors: Array
    singular_value: float
    singular_pvalue: float
    pvalue: float


def commuting_chain(Q: Array, visits: Array, allowed: Array) -> StochasticFit:
    """Minimise `|Q A - A Q|` over A >= 0 on `allowed` with rows summing to 1.

    Row i of Q holds the frequencies of `visits[i]` draws.
    """
    size = len(Q)
    i, j = np.nonzero(allowed)
    cross = Q[np.ix_(i, i)] * Q[np.ix_(j, j)]
    gram = (Q.T @ Q)[np.ix_(i, i)] * (j[:, None] == j) + (Q @ Q.T)[np.ix_(j, j)] * (i[:, None] == i)
    gram -= cross + cross.T
    gram[np.diag_indices_from(gram)] += RIDGE

    def matrices(values: Array) -> Array:
        out = np.zeros((*values.shape[:-1], size, size))
        out[..., i, j] = values
        return out

    def variances(A: Array, P: Array) -> Array:
        """Of `<Q A - A Q, E P - P E>`, with E the multinomial error of Q."""
        C = Q @ A - A @ Q
        M = C @ P.T - P.T @ C
        return ((Q * M**2).sum(axis=-1) - (Q * M).sum(axis=-1) ** 2).clip(0) @ (1 / visits)

    P = matrices(_on_simplices(gram, i, size))
    pvalue = _fit_pvalue(Q, visits, P)
    # An orthonormal basis of the changes that keep every row sum.
    tangent = block_diag(*(helmert(count).T for count in allowed.sum(axis=1)))
    if not tangent.size:
        return StochasticFit(P, np.zeros_like(P), np.inf, 0.0, pvalue)
    squares, vectors = np.linalg.eigh(tangent.T @ gram @ tangent)
    directions = tangent @ vectors
    H = (directions / np.maximum(squares, RIDGE)) @ directions.T
    batches = np.array_split(H, 1 + len(H) // 64)
    errors = matrices(np.sqrt(np.concatenate([variances(matrices(b), P) for b in batches])))

    flattest = matrices(directions[:, 0])
    smallest = float(np.linalg.norm(Q @ flattest - flattest @ Q))
    # The residual has (N - 1)**2 free entries, and the other directions absorb one each.
    left = max((size - 1) ** 2 - len(squares) + 1, 1)
    noise = float(variances(flattest, flattest)) / max(smallest**2, RIDGE)
    zero = (
        1.0 if smallest**2 < 100 * RIDGE else tail(smallest**2, left * noise, 2 * left * noise**2)
    )
    return StochasticFit(P, errors, smallest, zero, pvalue)


def _on_simplices(gram: Array, rows: Array, size: int) -> Array:
    """Minimise `x' gram x` over one simplex per row, by block principal pivoting."""
    sums = (rows == np.arange(size)[:, None]).astype(float)
    lifted = gram + sums.T @ sums / size  # Constant on the constraints, and definite.
    free = np.ones(len(rows), dtype=bool)
    fewest = len(rows) + 1
    patience = PATIENCE
    for _ in range(20 * len(rows)):
        factor = cho_factor(lifted[np.ix_(free, free)], check_finite=False)
        responses = cho_solve(factor, sums[:, free].T, check_finite=False)
        prices = np.linalg.solve(sums[:, free] @ responses, np.ones(size))
        x = np.zeros(len(rows))
        x[free] = responses @ prices
        wrong = np.flatnonzero(np.where(free, x, lifted @ x - prices[rows]) < -SIGN_TOL)
        if not len(wrong):
            return x.clip(0) / (sums @ x.clip(0))[rows]
        patience = PATIENCE if len(wrong) < fewest else patience - 1
        fewest = min(fewest, len(wrong))
        free[wrong if patience > 0 else wrong[-1]] ^= True
    raise ValueError("the least-squares problem is degenerate; allow fewer transitions")


def _fit_pvalue(Q: Array, visits: Array, P: Array) -> float:
    """Compare the commutator with those of simulated errors; cautious, as P was fitted."""
    Z = np.random.default_rng(0).standard_normal((NOISE_DRAWS, *Q.shape)) * np.sqrt(Q)
    E = (Z - Q * Z.sum(axis=2, keepdims=True)) / np.sqrt(visits)[:, None]
    null = ((E @ P - P @ E) ** 2).sum(axis=(1, 2))
    return tail(max(((Q @ P - P @ Q) ** 2).sum() - 100 * RIDGE, 0), null.mean(), null.var())
