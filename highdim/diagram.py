"""The phase transition of basis pursuit, by experiment."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lasserre.common import (
    Array,
    Seed,
    Summary,
    as_array,
    as_count,
    current_axes,
    one_of,
    one_thread,
    parallel_map,
    portable,
    spawn_seeds,
)

from .curves.scalar import checked
from .curves.transitions import weak_threshold
from .inputs import as_design, as_vector
from .matrices import bernoulli_design, gaussian_design, rademacher_design
from .regression.amp import DivergenceError
from .regression.pursuit import basis_pursuit

DESIGNS = {
    "gaussian": gaussian_design,
    "rademacher": rademacher_design,
    "bernoulli": bernoulli_design,
}
RECOVERED = 1e-4  # The relative Euclidean error below which a trial is a success.
MAX_TRIALS = 1e9
DEFAULT_GRID = np.linspace(0.05, 0.95, 10)


@dataclass(frozen=True, repr=False, eq=False)
class PhaseDiagram(Summary):
    """`success[i, j]` is the share of trials that were recovered at `deltas[i]` and `rhos[j]`."""

    deltas: Array
    rhos: Array
    success: Array
    p: int
    trials: int

    @property
    def transition(self) -> Array:
        """For each delta, the rho at which half of the trials succeed; NaN outside the grid."""
        from scipy.optimize import isotonic_regression

        def crossing(rates: Array) -> float:
            rates = isotonic_regression(rates, increasing=False).x
            if not rates[0] >= 0.5 > rates[-1]:
                return np.nan
            j = int(np.argmax(rates < 0.5))
            return float(np.interp(0.5, rates[[j, j - 1]], self.rhos[[j, j - 1]]))

        return np.array([crossing(rates) for rates in self.success])

    def to_frame(self) -> Any:
        """One row per cell of the grid."""
        import pandas as pd

        index = pd.MultiIndex.from_product([self.deltas, self.rhos], names=["delta", "rho"])
        return pd.DataFrame({"success": self.success.ravel()}, index=index).reset_index()

    def plot(self, ax: Any = None) -> Any:
        """The success rates, under the weak threshold."""
        ax = current_axes(ax)
        mesh = ax.pcolormesh(self.deltas, self.rhos, self.success.T, vmin=0, vmax=1, cmap="Blues")
        ax.figure.colorbar(mesh, ax=ax, label="share recovered")
        grid = np.linspace(0, 1, 201)
        ax.plot(grid, weak_threshold(grid), color="C1", label="weak threshold")
        ax.set(xlabel="δ = n / p", ylabel="ρ = s / n", xlim=(0, 1), ylim=(0, 1))  # noqa: RUF001
        ax.legend(loc="upper left")
        return ax

    def _summary(self) -> dict[str, Any]:
        rows = {"p": self.p, "trials": self.trials}
        return rows | {"deltas": self.deltas, "transition": self.transition.round(3)}


def phase_diagram(
    deltas: Any = None,
    rhos: Any = None,
    *,
    p: int = 100,
    trials: int = 20,
    design: str | Callable[..., Any] = "gaussian",
    estimator: Callable[[Array, Array], Any] = basis_pursuit,
    seed: Seed = 0,
    n_jobs: int | None = None,
) -> PhaseDiagram:
    """How often a sparse vector is recovered from noiseless measurements, on a grid.

    Parameters
    ----------
    deltas, rhos
        Values of n / p and s / n, which are sorted; ten of each by default. n and s are rounded,
        to at least 1. The nonzero coefficients are random signs.
    p, trials
        The dimension, and the number of trials in each cell.
    design
        `"gaussian"`, `"rademacher"`, `"bernoulli"`, or a function `(n, p, seed=...)`.
    estimator
        A function of `(X, y)` that returns a fit or coefficients. If it raises `DivergenceError`,
        the trial is a failure.
    seed, n_jobs
        The answer is the same for any number of workers.

    Examples
    --------
    >>> phase_diagram([0.5], [0.1, 0.9], p=40, trials=5).success
    array([[1., 0.]])
    """
    deltas = _axis(deltas, "deltas")
    rhos = _axis(rhos, "rhos")
    p = as_count(p, "p")
    trials = as_count(trials, "trials")
    if trials * len(deltas) * len(rhos) > MAX_TRIALS:
        raise ValueError(
            f"{trials * len(deltas) * len(rhos)} trials in all are past the limit of "
            f"{MAX_TRIALS:.0e}, which is days of work; lower trials, or thin the grid"
        )
    draw = design if callable(design) else DESIGNS[one_of(design, "design", DESIGNS)]
    if not callable(estimator):
        raise TypeError(f"estimator must be a function of (X, y), not {type(estimator).__name__}")
    rows = [max(round(delta * p), 1) for delta in deltas]
    cells = [(n, max(round(rho * n), 1)) for n in rows for rho in rhos]
    tasks = list(zip(cells, spawn_seeds(seed, len(cells))))
    run = partial(_success_rate, portable(draw), portable(estimator), p, trials)
    rates = parallel_map(run, tasks, n_jobs=n_jobs, description="phase diagram")
    return PhaseDiagram(deltas, rhos, np.reshape(rates, (len(deltas), len(rhos))), p, trials)


def _axis(values: Any, name: str) -> Array:
    if values is None:
        return DEFAULT_GRID.copy()
    return np.unique(checked(as_array(values, name, ndim=(0, 1)), name, above=0, at_most=1))


@one_thread()
def _success_rate(
    draw: Callable[..., Any],
    estimator: Callable[[Array, Array], Any],
    p: int,
    trials: int,
    task: tuple[tuple[int, int], np.random.SeedSequence],
) -> float:
    (n, s), rng = task[0], np.random.default_rng(task[1])
    successes = 0
    for _ in range(trials):
        X = as_design(draw(n, p, seed=rng), "the design")
        if X.shape != (n, p):
            raise ValueError(f"design must return shape {(n, p)}, but returned {X.shape}")
        truth = np.zeros(p)
        truth[rng.choice(p, s, replace=False)] = rng.choice([-1.0, 1.0], s)
        with suppress(DivergenceError):
            fit = estimator(X, X @ truth)
            coef = as_vector(getattr(fit, "coef", fit), "the estimate", p, "column")
            successes += bool(np.linalg.norm(coef - truth) <= RECOVERED * np.sqrt(s))
    return successes / trials
