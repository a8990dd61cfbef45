"""The commutator estimator: least squares on `K W - W K`, with its edge statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from lasserre.common import Array

from .entries import Entries
from .noise import Noise

RIDGE = 1e-14  # Of the largest diagonal entry: keeps the Gram matrix of exact data definite.
QUIETEST = 1e-3  # No entry is trusted more than one with this share of the typical noise.
BATCH_NUMBERS = 2**16  # Statistics are computed in batches that stay in the cache.


@dataclass(frozen=True)
class Estimate:
    """A matrix `U diag(values) U'`, scaled to about unit size, and its noise in the basis U."""

    values: Array
    U: Array
    noise: Noise

    @property
    def matrix(self) -> Array:
        return (self.U * self.values) @ self.U.T


class Commutator:
    """The quadratic form `w -> |scales * U' (K W - W K) U|^2 / 2` on the allowed entries.

    Plain least squares has all scales equal to 1. If `weighted`, each entry is divided by the
    standard deviation of the same entry of K, which makes the estimator much more precise.
    """

    def __init__(self, estimate: Estimate, entries: Entries, *, weighted: bool) -> None:
        self.estimate = estimate
        self.entries = entries
        self.noise = estimate.noise
        self.weighted = weighted
        self.scales = np.ones_like(estimate.U)
        if weighted:
            deviations = self.noise.deviations
            typical = np.median(deviations[deviations > 0])
            self.scales = typical / np.maximum(deviations, QUIETEST * typical)
        self.gaps = np.subtract.outer(estimate.values, estimate.values) * self.scales

    @cached_property
    def gram(self) -> Array:
        U = self.estimate.U
        rows = self.entries.rows
        cols = self.entries.cols
        a, b = np.triu_indices(len(U), 1)
        first = U[:, a] * self.gaps[a, b]
        second = U[:, b]
        J = first[rows] * second[cols]
        J += first[cols] * second[rows]
        J[rows == cols] /= 2
        gram = J @ J.T
        gram[np.diag_indices_from(gram)] += RIDGE * (gram.diagonal().max() or 1)
        return gram

    def rotated(self, values: Array, among: Array) -> Array:
        """The matrices with these values at the entries `among`, in the eigenbasis."""
        U = self.estimate.U
        return U.T @ self.entries.matrices(values, among) @ U

    def solve(self, among: Array, normal: Array) -> tuple[Array, Array]:
        """The minimiser w on the entries `among` with `normal @ w = 1`, and the inverse H of the
        form on the directions that keep that equation."""
        v = normal[among]
        gram = self.gram[np.ix_(among, among)]
        # Adding v v' changes nothing on the constraint, and lifts the eigenvalue of w from zero.
        gram += np.outer(v * (gram.diagonal().mean() / (v @ v)), v)
        factor, _ = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
        H = np.tril(lapack.dpotri(factor, lower=True, overwrite_c=True)[0])
        H += np.tril(H, -1).T
        u = H @ v
        w = u / (v @ u)
        H -= np.outer(u, w)
        return w, H

    def influence(self, directions: Array, among: Array, W: Array) -> Array:
        """Whitened noise of the estimates whose rows of H are `directions`, at the rotated W.

        To first order an estimate moves by `<C, E W - W E> / 2`, with C the weighted commutator of
        its direction.
        """
        CW = (self.rotated(directions, among) * (self.gaps * self.scales / 2)) @ W
        return self.noise.whiten(CW + CW.mT)

    def errors(self, directions: Array, among: Array, W: Array) -> Array:
        """The standard errors of the same estimates."""
        step = max(BATCH_NUMBERS // W.size, 16)
        batches = (directions[i : i + step] for i in range(0, len(directions), step))
        vectors = (self.influence(batch, among, W) for batch in batches)
        return np.sqrt(np.concatenate([np.einsum("ij,ij->i", v, v) for v in vectors]))

    def additions(self, among: Array, normal: Array) -> tuple[Array, Array, Array]:
        """The entries outside `among`, with the weight and error that each would get if added."""
        others = np.setdiff1d(np.arange(len(self.entries)), among)
        if not len(others):
            return others, np.zeros(0), np.zeros(0)
        w, H = self.solve(among, normal)
        inner = self.gram[np.ix_(among, among)]
        cross = self.gram[np.ix_(others, among)]
        # Move one new entry by 1, keep the normalisation, and let the old entries adjust.
        shifts = -np.outer(normal[others], w)
        shifts -= (cross + shifts @ inner) @ H
        pulls = cross + shifts @ inner
        curvatures = self.gram[others, others] + ((cross + pulls) * shifts).sum(axis=1)
        directions = np.hstack([shifts, np.eye(len(others))])
        errors = self.errors(directions, np.concatenate([among, others]), self.rotated(w, among))
        return others, ratio(-pulls @ w, curvatures), ratio(errors, curvatures)

    @cached_property
    def singular(self) -> bool:
        """Whether two independent directions cost nothing, up to rounding."""
        second = self.flattest[-1]
        return len(second) > 1 and second @ self.gram @ second < 10 * RIDGE * self.gram.max()

    @cached_property
    def flattest(self) -> Array:
        """The two orthonormal directions in which the form is smallest, by inverse iteration."""
        factor = cho_factor(self.gram, check_finite=False)
        size = len(self.gram)
        block = np.random.default_rng(0).standard_normal((size, min(size, 12)))
        for _ in range(8):
            block = np.linalg.qr(cho_solve(factor, block, check_finite=False))[0]
        return (block @ np.linalg.eigh(block.T @ self.gram @ block)[1][:, :2]).T


def ratio(weights: Array, errors: Array) -> Array:
    """Weights over their standard errors, which may be zero."""
    return weights / np.maximum(errors, 1e-150)
