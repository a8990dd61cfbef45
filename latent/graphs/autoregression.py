"""A matrix that commutes with the graph of a vector autoregression, and its noise.

Let `x[t] = W x[t - 1] + noise`, with W symmetric. If the gaps between observations do not depend
on x, the regression of one observation on the one before is the mean of `W^gap`, whatever the
covariance of the noise. In a seasonal model

    x[t] = mean[s] + f[s](W) x[t - 1] + g[s](W) x[t - period] + noise,    s = t mod period,

each phase s has two such regression matrices. Any combination of them commutes with W, and K is
the one that stands out most from its noise.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import minimize

from lasserre.common import Array

from .evidence import FIT_LEVEL, NOISE_DRAWS, tail
from .noise import FactorNoise
from .results import GraphFit
from .sources import (
    BLOCKS,
    FEWEST_REPLICATES,
    SHORTEST_BLOCK,
    SINGULAR,
    EstimateSource,
    from_factors,
)

ROWS_PER_REGRESSOR = 3  # With fewer, least squares is too far from its asymptotic law.
# Of M matrices of pure noise on N vertices, the best combination has a strength of at most
# about M + N (1 + 2 sqrt(M)), as in Marchenko and Pastur's law. This many times N more is a signal.
CLEAR_SIGNAL = 4


@dataclass(frozen=True)
class Regression:
    """Least squares on the rows `times`, with one `(N, N)` matrix of coefficients per lag.

    Row t of the data moves the matrix of lag l by `outer(residuals[t], leverages[t, l])`.
    """

    times: Array
    matrices: Array
    residuals: Array
    leverages: Array

    @classmethod
    def of(cls, X: Array, times: Array, lags: list[int]) -> "Regression":
        size = X.shape[1]
        present = X[times]
        past = np.hstack([X[times - lag] for lag in lags])
        present -= present.mean(axis=0)
        past -= past.mean(axis=0)
        values, vectors = np.linalg.eigh(past.T @ past)
        if values[0] <= SINGULAR * values[-1]:
            raise ValueError(
                "a column of series is constant, or holds the times, or is a combination of others"
            )
        leverages = past @ (vectors / values @ vectors.T)
        coefficients = leverages.T @ present
        residuals = present - past @ coefficients
        if ((residuals**2).sum(axis=0) <= SINGULAR * (present**2).sum(axis=0)).any():
            raise ValueError(
                "a column of series follows from the past without noise; if it holds the times, "
                "make it the index"
            )
        # Residuals are smaller than the noise, by the share of the rows that the fit has used.
        residuals *= np.sqrt(len(times) / (len(times) - past.shape[1] - 1))
        matrices = coefficients.reshape(len(lags), size, size).mT
        return cls(times, matrices, residuals, leverages.reshape(len(times), len(lags), size))

    @property
    def deviations(self) -> Array:
        """For each lag, the typical error of an entry, in a form that units do not change."""
        count, size = self.residuals.shape
        covariance = self.residuals.T @ self.residuals / count
        leverages = self.leverages.swapaxes(0, 1)
        return np.sqrt((leverages.mT @ leverages * covariance).sum(axis=(1, 2)) / size)


class SeriesEvidence(NamedTuple):
    """K with its noise, the p-value of "the dependence on the past is symmetric", and each entry of
    K over its standard error."""

    source: EstimateSource
    symmetry: float
    statistics: Array


def from_series(X: Array, labels: tuple[Hashable, ...], period: int) -> SeriesEvidence:
    """The rows of X are consecutive, and NaN where they are missing."""
    regressions = _regressions(X, period)
    K, factors = _combine(regressions, _weights(regressions))
    ratios = _unit_ratios(K)
    scale = np.abs(K * ratios).max()
    K = K * ratios / scale
    factors = factors * ratios / scale
    symmetric = (K + K.T) / 2
    errors = (factors + factors.mT) / 2
    source = from_factors(symmetric, errors, len(factors) - 1, labels)
    return SeriesEvidence(source, _symmetry(K, factors), symmetric / np.linalg.norm(errors, axis=0))


def judged(fit: GraphFit, evidence: SeriesEvidence) -> GraphFit:
    """The fit, with a lower status if the series contradicts the model that it rests on."""
    if (pvalue := evidence.symmetry) < FIT_LEVEL:
        message = (
            f"the dependence on the past is not symmetric in any units (p = {pvalue:.1g}): the "
            "graph is directed, or the series has a trend, or a season that `period` does not name"
        )
        return replace(fit, status="misfit", message=message, pvalue=pvalue, unique=False)
    if fit.status != "identified" or fit.threshold is None:
        return fit
    # A function of W is seldom sparser than W. A sparse K with unequal loops is a simpler account,
    # and the dense graph that happens to commute with it means nothing.
    direct = np.triu(np.abs(evidence.statistics) > fit.threshold, 1)
    if direct.sum() >= fit.graph.number_of_edges():
        return fit
    labels = evidence.source.labels
    alternative = nx.empty_graph(labels)
    alternative.add_edges_from((labels[i], labels[j]) for i, j in np.argwhere(direct))
    message = (
        "the regression on the past has fewer edges than the graph found: see `alternative`. "
        "That is the graph if vertices differ in how much they depend on their own past"
    )
    return replace(
        fit, status="unidentified", message=message, alternative=alternative, unique=False
    )


def _regressions(X: Array, period: int) -> list[Regression]:
    """One regression for each phase, on columns of about unit size."""
    lags = sorted({1, period})
    complete = np.isfinite(X).sum(axis=1) == X.shape[1]
    times = np.flatnonzero(complete[period:]) + period
    for lag in lags:
        times = times[complete[times - lag]]
    needed = max(
        ROWS_PER_REGRESSOR * (len(lags) * X.shape[1] + 1),
        -(-FEWEST_REPLICATES * SHORTEST_BLOCK // period),
    )
    fewest = np.bincount(times % period, minlength=period).min()
    if fewest < needed:
        where = f" in one of its {period} phases" if period > 1 else ""
        raise ValueError(
            f"series has {fewest} complete row(s) with a complete past{where}, and "
            f"{X.shape[1]} vertices need {needed}; bring more data, or check that rows are times"
        )
    X = X - X[times[0]]  # Exact for a constant column, which the mean would leave as rounding.
    spans = np.abs(X[complete]).max(axis=0)
    X /= np.where(spans > 0, spans, 1)
    X /= np.where(spans > 0, X[complete].std(axis=0), 1)
    return [Regression.of(X, times[times % period == phase], lags) for phase in range(period)]


def _weights(regressions: list[Regression]) -> Array:
    """The weight in K of each phase and lag: the first principal component of the matrices."""
    deviations = np.array([regression.deviations for regression in regressions])
    matrices = np.concatenate([regression.matrices for regression in regressions])
    count, size, _ = matrices.shape
    # A multiple of the identity commutes with every graph, and so is no signal.
    matrices -= matrices.trace(axis1=1, axis2=2)[:, None, None] * np.eye(size) / size
    matrices /= deviations.reshape(-1, 1, 1)
    # The trace of a product does not depend on the units of the columns, and noise adds little.
    products = matrices.reshape(count, -1) @ matrices.mT.reshape(count, -1).T
    strengths, components = np.linalg.eigh(products)
    if strengths[-1] < count + size * (1 + 2 * np.sqrt(count) + CLEAR_SIGNAL):
        # Weights that were fitted to noise would make it look like a graph.
        return 1 / deviations
    return components[:, -1].reshape(deviations.shape) / deviations


def _combine(regressions: list[Regression], weights: Array) -> tuple[Array, Array]:
    """K, and the part of its error that is due to each block of consecutive rows."""
    K = np.tensordot(weights, np.array([regression.matrices for regression in regressions]), 2)
    order = np.argsort(np.concatenate([regression.times for regression in regressions]))
    residuals = np.concatenate([regression.residuals for regression in regressions])
    leverages = np.concatenate([w @ r.leverages for w, r in zip(weights, regressions)])
    blocks = np.array_split(order, min(BLOCKS, len(order) // SHORTEST_BLOCK))
    errors = np.array([residuals[rows].T @ leverages[rows] for rows in blocks])
    return K, errors / np.sqrt(1 - 1 / len(blocks))


def _unit_ratios(K: Array) -> Array:
    """The factors `d[i] / d[j]` that undo the units of the columns, and so make K symmetric.

    They minimise the Frobenius norm of the rescaled K, as in Osborne's balancing. Their errors
    change its symmetric part to second order only.
    """
    squares = K**2 * (1 - np.eye(len(K)))

    def log_norm(logs: Array) -> tuple[float, Array]:
        terms = squares * np.exp(np.subtract.outer(logs, logs))
        return np.log(terms.sum()), (terms.sum(axis=1) - terms.sum(axis=0)) / terms.sum()

    options = {"ftol": 0, "gtol": 1e-9}
    logs = minimize(log_norm, np.zeros(len(K)), jac=True, method="L-BFGS-B", options=options).x
    return np.exp(np.subtract.outer(logs, logs) / 2)


def _symmetry(K: Array, factors: Array) -> float:
    """The p-value of `K = K'`. It ignores that units were fitted, which makes it cautious."""
    rows, cols = np.triu_indices(len(K), 1)
    noise = FactorNoise((factors - factors.mT)[:, rows, cols])
    null = ((noise.draw(np.random.default_rng(0), NOISE_DRAWS) / noise.deviations) ** 2).sum(axis=1)
    statistic = (((K - K.T)[rows, cols] / noise.deviations) ** 2).sum()
    # The reciprocal of an estimated variance is too large on average.
    return tail(statistic * (1 - 2 / (len(factors) - 1)), null.mean(), null.var())
