"""Choosing the size of the basis: the slope heuristic and the dimension jump."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lasserre.common import Array, Summary, current_axes

RULES = ("slope", "jump")
LINEAR_FROM = 0.5  # The contrast is taken as linear from this share of the largest dimension.


@dataclass(frozen=True, repr=False, eq=False)
class SizeSelection(Summary):
    """How the size of the basis was chosen: it minimises `contrast + rho * M * log(n) / n`.

    `sizes` are the numbers of functions per axis that were tried, `dimensions` the corresponding
    M, and `contrasts` the least-squares minima. `count` is n, the number of triples.

    >>> import latent
    >>> y, _ = latent.sample_hmm([[0.8, 0.2], [0.3, 0.7]], [lambda rng, n: rng.normal(0, 1, n),
    ...                          lambda rng, n: rng.normal(3, 1, n)], 5000, seed=0)
    >>> selection = latent.NonparametricHMM(2).fit(y).selection_
    >>> selection.rule, selection.size in selection.sizes
    ('slope', True)
    """

    rule: str
    size: int
    rho: float
    sizes: Array
    dimensions: Array
    contrasts: Array
    count: int

    def _summary(self) -> dict[str, Any]:
        return {"rule": self.rule, "size": self.size, "rho": self.rho, "sizes tried": self.sizes}

    @property
    def penalties(self) -> Array:
        """The penalty of each size."""
        return self.rho * self.dimensions * np.log(self.count) / self.count

    def to_frame(self) -> Any:
        """One row per size tried."""
        import pandas as pd

        columns = {
            "dimension": self.dimensions,
            "contrast": self.contrasts,
            "penalty": self.penalties,
        }
        return pd.DataFrame(columns, index=pd.Index(self.sizes, name="size"))

    def plot(self, ax: Any = None) -> Any:
        """The contrast, the line of half the penalty's slope, and the penalised contrast."""
        ax = current_axes(ax)
        M = self.dimensions
        half = self.penalties / 2
        line = np.median((self.contrasts + half)[LINEAR_FROM * M.max() <= M]) - half
        ax.plot(M, self.contrasts, "o-", label="contrast")
        ax.plot(M, line, "k--", linewidth=1, label="minimal penalty")
        ax.plot(M, self.contrasts + self.penalties, "s-", label="penalised contrast")
        chosen = M[self.sizes == self.size][0]
        ax.axvline(chosen, color="grey", linestyle=":", label=f"chosen: M = {chosen}")
        # The smallest sizes are far off the scale on which the choice is made.
        top = (self.contrasts + self.penalties)[chosen <= M].max()
        if (span := top - self.contrasts.min()) > 0:
            ax.set_ylim(top - 1.1 * span, top + span)
        ax.set(xlabel="dimension M", ylabel="contrast")
        ax.legend()
        return ax


def select_size(
    rule: str, sizes: Array, dimensions: Array, contrasts: Array, count: int, states: int
) -> SizeSelection:
    """Calibrate the penalty as twice the minimal one, and apply it."""
    estimate = _slope if rule == "slope" else _jump
    # Fitting noise gains at least about 1/n per coefficient. This floor covers a noisy estimate of
    # the slope, and data with so few distinct values that there is no linear stretch to measure.
    minimal = max(estimate(dimensions, contrasts), states / count)
    best = int(np.argmin(contrasts + 2 * minimal * dimensions))
    rho = 2 * minimal * count / np.log(count)
    return SizeSelection(rule, int(sizes[best]), float(rho), sizes, dimensions, contrasts, count)


def _slope(dimensions: Array, contrasts: Array) -> float:
    """Minus the median slope between pairs of large models (Theil and Sen's line)."""
    large = dimensions >= LINEAR_FROM * dimensions.max()
    run = np.subtract.outer(dimensions[large], dimensions[large])
    rise = np.subtract.outer(contrasts[large], contrasts[large])
    return -float(np.median(rise[run > 0] / run[run > 0])) if (run > 0).sum() > 2 else 0.0


def _jump(dimensions: Array, contrasts: Array) -> float:
    """The penalty per dimension at which the chosen dimension drops most."""
    current = int(np.argmin(contrasts))
    largest_drop = 0
    place = 0.0
    while (smaller := np.flatnonzero(dimensions < dimensions[current])).size:
        drops = dimensions[current] - dimensions[smaller]
        prices = (contrasts[smaller] - contrasts[current]) / drops
        step = int(np.argmin(prices))
        if drops[step] > largest_drop:
            largest_drop = drops[step]
            place = float(prices[step])
        current = int(smaller[step])
    return place
