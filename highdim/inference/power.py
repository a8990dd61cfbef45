"""The power of the spacing tests: exact for orthogonal designs, simulated for any."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp, roots_legendre

from lasserre.common import (
    Array,
    Seed,
    Summary,
    as_array,
    as_count,
    as_number,
    current_axes,
    one_thread,
    parallel_map,
    spawn_seeds,
)

from ..inputs import SAFE_RANGE, as_vector, check_size, norm
from .spacing import WhiteModel, studentized
from .tails import normal_log_ratio

REACH = 9.0  # The normal density is below 1e-17 past this.
PANELS = 40
NODES, WEIGHTS = roots_legendre(10)
LARGEST_MEAN = 1e6  # Past this, the rejection boundary cannot be told from the second knot.
BATCH_ENTRIES = 200_000


def spacing_power(mu: Any, *, alpha: float = 0.05) -> float:
    """The power of the spacing test when `X'y` has independent N(mu_j, 1) entries.

    That is the case for orthonormal columns, with `mu = beta / sigma`. For other designs, and for
    the t-spacing test, use `simulate_spacing`.

    Examples
    --------
    >>> round(spacing_power([3, 1, 0, 0, 0]), 4)
    0.5745
    """
    alpha = as_number(alpha, "alpha", above=0, below=1)
    means = np.abs(as_array(mu, "mu", ndim=1))
    as_number(means.max(), "each abs(mu)", at_most=LARGEST_MEAN)

    def rejects(mean: Array, second: Array) -> Array:
        needed = -ndtri_exp(np.log(alpha) + log_ndtr(-second))
        return ndtr(mean - needed) + ndtr(-mean - needed)

    if len(means) == 1:
        return float(rejects(means, np.zeros(1))[0])
    # The second knot is within REACH of the second largest mean; smaller means stay below it.
    middle = np.partition(means, -2)[-2]
    edges = np.linspace(max(middle - REACH, 0), middle + REACH, PANELS + 1)
    half = (edges[1] - edges[0]) / 2
    means, counts = np.unique(means[means >= middle - 2 * REACH], return_counts=True)
    power = 0.0
    for edge in edges[:-1]:
        second = (edge + half * (1 + NODES))[:, None]
        inside = np.maximum(ndtr(second - means) - ndtr(-second - means), 1e-300)
        density = np.exp(-((second - means) ** 2) / 2) + np.exp(-((second + means) ** 2) / 2)
        hazard = density / inside / np.sqrt(2 * np.pi)
        logs = np.log(inside)
        # The density of the largest of the others is their joint cdf times their summed hazards.
        others = np.exp((logs @ counts)[:, None] - logs) * ((hazard @ counts)[:, None] - hazard)
        power += half * WEIGHTS @ (others * rejects(means, second)) @ counts
    return min(float(power), 1.0)


@dataclass(frozen=True, repr=False, eq=False)
class SpacingSimulation(Summary):
    """P-values of the `spacing` and `t_spacing` tests, on the same simulated observations."""

    spacing: Array
    t_spacing: Array

    def power(self, alpha: float = 0.05) -> tuple[float, float]:
        """The share of rejections by each test. Standard error: at most `0.5 / sqrt(trials)`."""
        alpha = as_number(alpha, "alpha", above=0, below=1)
        return float(np.mean(self.spacing <= alpha)), float(np.mean(self.t_spacing <= alpha))

    def to_frame(self) -> Any:
        """One row per trial."""
        import pandas as pd

        return pd.DataFrame({"spacing": self.spacing, "t_spacing": self.t_spacing})

    def plot(self, ax: Any = None) -> Any:
        """The distribution functions of the p-values: the power at every level."""
        ax = current_axes(ax)
        ax.ecdf(self.spacing, label="spacing")
        ax.ecdf(self.t_spacing, label="t-spacing")
        ax.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
        ax.set(xlabel="level", ylabel="share rejected", xlim=(0, 1), ylim=(0, 1))
        ax.legend(loc="lower right")
        return ax

    def _summary(self) -> dict[str, Any]:
        rows = dict(zip(("spacing, power at 5%", "t-spacing, power at 5%"), self.power()))
        return {"trials": len(self.spacing), **rows}


def simulate_spacing(
    X: Any,
    beta: Any = None,
    *,
    sigma: float = 1.0,
    intercept: bool = False,
    covariance: Any = None,
    nuisance: Any = None,
    trials: int = 5000,
    seed: Seed = 0,
    n_jobs: int | None = None,
) -> SpacingSimulation:
    """Both tests on draws of `y = X beta + noise`; under the null if `beta` is None.

    The noise is Gaussian, and described as in `spacing_test`.

    Examples
    --------
    >>> [round(power, 1) for power in simulate_spacing(np.eye(5), [3, 1, 0, 0, 0]).power()]
    [0.6, 0.2]
    """
    model = WhiteModel(X, intercept, covariance, nuisance)
    (n, p), sigma = model.design.shape, as_number(sigma, "sigma", above=0)
    check_size(2 * as_count(trials, "trials"), "the p-values", "ask for fewer trials")
    if model.dof < 1:
        raise ValueError(f"the t-spacing test takes at least {n - model.dof + 1} rows, not {n}")
    mean = np.zeros(n)
    if beta is not None:
        mean = model.whiten(model.design @ as_vector(beta, "beta", p, "column"))
    if norm(mean) > SAFE_RANGE * sigma:
        raise ValueError("sigma is too small beside X @ beta: the noise would be lost in rounding")
    batch = max(BATCH_ENTRIES // (n + p), 64)
    sizes = [min(batch, trials - start) for start in range(0, trials, batch)]
    tasks = list(zip(sizes, spawn_seeds(seed, len(sizes))))
    run = partial(_pvalues, model, mean / sigma)
    batches = parallel_map(run, tasks, n_jobs=n_jobs, description="spacing tests")
    return SpacingSimulation(*np.hstack(batches))


@one_thread()
def _pvalues(model: WhiteModel, mean: Array, task: tuple[int, np.random.SeedSequence]) -> Array:
    draws = np.random.default_rng(task[1]).standard_normal((task[0], len(mean)))
    knots, _, _, spread = model.knots(mean + model.white_noise(draws))
    return np.exp([normal_log_ratio(*knots), studentized(knots, spread, model.dof)])
