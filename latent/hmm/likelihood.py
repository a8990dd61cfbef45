"""The last stage: from least squares on triples to the likelihood of the whole sequence.

The law of one observation is kept as it was counted. What is fitted is the share of each state in
it: the log-odds of the states given one observation, as a smooth function in the chosen basis.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import softmax

from lasserre.common import Array

from ..chains import floored, stationary
from .bases import on_grid, roughness
from .binning import Binned
from .descent import descend, inverse_root_hessian
from .recursions import backward, forward

# The weight of the squared curvature of the log-odds, in log-likelihood: first value and limits.
STIFFNESS = 1e-3
STIFFNESS_RANGE = (1e-6, 0.3)
RIDGE = 1e-3  # States that never overlap would otherwise send the log-odds to infinity.
PRIOR_MOVES = 0.02  # Added to each count of moves, for the same reason.
START_FLOOR = 2e-3  # Least-squares laws can be negative; shares start no lower than this.
SHARE_FLOOR = 1e-30  # Keeps every cell possible in every state.
PROXY_COST = 10  # A proxy's Hessian is worth at most this many evaluations.
ROUND = 20  # L-BFGS iterations between two updates of its preconditioner.


@dataclass(frozen=True)
class Polished:
    """Log-odds coefficients, and transition rows with the law of the first state below them."""

    coefficients: Array
    rows: Array
    value: float = -np.inf
    converged: bool = False


class Likelihood:
    """The penalised log-likelihood of a sample."""

    def __init__(self, sample: Binned, basis: str, size: int) -> None:
        self.bounds = sample.bounds
        counts = sample.counts
        self.occupied = np.flatnonzero(counts)
        self.counts = counts[self.occupied]
        relabel = np.full(len(counts) + 1, len(self.occupied), dtype=np.int32)
        relabel[self.occupied] = np.arange(len(self.occupied))
        self.symbols = relabel[sample.symbols]
        self.everywhere = on_grid(basis, size, sample.positions)
        self.design = self.everywhere[self.occupied]
        self.roughness = roughness(basis, size, len(sample.positions))
        self.stiffness = STIFFNESS
        self._laws: Array | None = None  # Reused from one evaluation to the next.
        # The identity covers functions that fall inside one cell, which no data can see.
        gram = self.everywhere.T @ (sample.volumes[:, None] * self.everywhere)
        self.ridge = RIDGE * (gram + RIDGE * np.eye(len(gram)))

    @property
    def penalty(self) -> Array:
        return self.stiffness * self.roughness + self.ridge

    def restiffen(self, fit: Polished) -> None:
        """Move the stiffness towards the maximum of its marginal likelihood.

        This is the update of Fellner and Schall: the effective number of curved parameters over
        their squared curvature.
        """
        size, states = fit.coefficients.shape
        blocks = np.linalg.inv(self._information(fit.coefficients)).reshape(
            states, size, states, -1
        )
        prior = states * np.linalg.inv(self.penalty)
        freedom = self.stiffness * np.vdot(prior - np.einsum("xixj->ij", blocks), self.roughness)
        curvature = np.vdot(self.roughness @ fit.coefficients, fit.coefficients)
        if curvature > 0:
            self.stiffness = float(np.clip(freedom / curvature, *STIFFNESS_RANGE))

    def start(self, ratios: Array, Q: Array) -> Polished:
        """The parameters nearest to emission laws that are given up to a common factor."""
        Q = floored(Q, START_FLOOR)
        law = stationary(Q)
        shares = floored(floored(ratios[self.occupied] * law, 1e-12), START_FLOOR)
        odds = np.log(shares) - np.log(shares).mean(axis=1, keepdims=True)
        weighted = self.design.T * self.counts
        coefficients = np.linalg.solve(weighted @ self.design + self.penalty, weighted @ odds)
        return Polished(coefficients, np.vstack([Q, law]))

    def shares(self, coefficients: Array) -> Array:
        """The probability of each state given one observation, on every cell of the grid."""
        return _softmax(self.everywhere @ coefficients)

    def evaluate(
        self, coefficients: Array, rows: Array, weight: float = 1.0
    ) -> tuple[float, Array, Array]:
        """The value, and its gradients in the coefficients and in the log-odds of the rows.

        Each observation counts `weight` times.
        """
        shares = _softmax(self.design @ coefficients)
        totals = self.counts @ shares
        # The factor common to all states is left out, so the table holds density ratios.
        table = np.vstack([shares / totals * self.counts.sum(), np.ones(len(totals))])
        sums = table.sum(axis=1, keepdims=True)
        table /= sums
        value, laws = forward(self.symbols, self.bounds, table, rows[-1], rows[:-1], self._laws)
        visits, moves = backward(self.symbols, self.bounds, table, rows[:-1], laws)
        self._laws = laws
        surplus = visits[:-1] - self.counts[:, None] * shares * (visits[:-1].sum(axis=0) / totals)
        d_odds = surplus - shares * surplus.sum(axis=1, keepdims=True)
        value += self.counts @ np.log(sums[:-1, 0])

        pull = self.penalty @ coefficients
        prior = np.full(rows.shape, PRIOR_MOVES)
        prior[-1] = 1  # One sequence says little about where sequences start.
        moves = weight * np.vstack([moves, laws[self.bounds[:-1]].sum(axis=0)]) + prior
        value = weight * value + np.vdot(prior, np.log(rows)) - np.vdot(pull, coefficients) / 2
        d_rows = moves - rows * moves.sum(axis=1, keepdims=True)
        return value, weight * (self.design.T @ d_odds) - pull, d_rows

    def maximise(
        self, fit: Polished, max_iter: int, tol: float, proxy: "Likelihood | None" = None
    ) -> Polished:
        """Rounds of L-BFGS, until it gains less than `tol` or `max_iter` iterations are spent.

        A `proxy` is the likelihood of a much shorter sample. Its Hessian is cheap, and makes the
        steps nearly Newton's.
        """
        for spent in range(0, max_iter, ROUND):
            fit = self._round(fit, min(ROUND, max_iter - spent), tol, proxy)
            if fit.converged:
                break
        return fit

    def _round(
        self, fit: Polished, iterations: int, tol: float, proxy: "Likelihood | None"
    ) -> Polished:
        """L-BFGS in variables whitened by the information that known states would give."""
        shape = fit.coefficients.T.shape
        split = fit.coefficients.size
        factor = cholesky(self._information(fit.coefficients), lower=True, check_finite=False)
        whiten = solve_triangular(factor, np.eye(split), lower=True, check_finite=False)
        uses = np.append(len(self.symbols) * stationary(fit.rows[:-1]), len(self.bounds))
        spread = 1 / np.sqrt(uses[:, None] * fit.rows + 1)

        def unpack(x: Array) -> tuple[Array, Array]:
            odds = np.log(fit.rows) + spread * x[split:].reshape(spread.shape)
            return fit.coefficients + (x[:split] @ whiten).reshape(shape).T, _softmax(odds)

        def loss(x: Array, source: Likelihood = self) -> tuple[float, Array]:
            weight = len(self.symbols) / len(source.symbols)
            value, d_odds, d_rows = source.evaluate(*unpack(x), weight)
            return -value, -np.concatenate([whiten @ d_odds.T.ravel(), (spread * d_rows).ravel()])

        metric = np.eye(split + spread.size)
        if proxy is not None and len(metric) * len(proxy.symbols) < PROXY_COST * len(self.symbols):
            metric = inverse_root_hessian(lambda x: loss(x, proxy)[1], len(metric))
        x, value, converged = descend(loss, metric, iterations, tol)
        return Polished(*unpack(x), -value, converged)

    def _information(self, coefficients: Array) -> Array:
        """The Hessian of the multinomial regression of the states on the basis."""
        shares = _softmax(self.design @ coefficients)
        size, states = coefficients.shape
        blocks = np.empty((states, size, states, size))
        for x in range(states):
            for z in range(x + 1):
                weights = self.counts * shares[:, x] * ((x == z) - shares[:, z])
                block = (self.design.T * weights) @ self.design + (x == z) * self.penalty
                blocks[x, :, z], blocks[z, :, x] = block, block
        return blocks.reshape(size * states, -1)


def _softmax(odds: Array) -> Array:
    return softmax(odds, axis=1) + SHARE_FLOOR
