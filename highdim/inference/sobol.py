"""From the outputs of a Randomized Pick-Freeze experiment to first-order Sobol indices."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lasserre.common import Array, Summary, as_number, current_axes

from ..inputs import ROUNDING, centred, nonzero, power_of_two
from ..regression.lasso import lasso
from ..regression.problem import labels
from ..regression.tuning import noise_quantile

ADDITIVE = 1e-6  # An interaction share below this is the rounding of outputs to 4 or more digits.
BATCHES = 10  # For standard errors.
PENALTY = 0.25  # The Lasso shrinks each index by this share of the threshold.
CROWDED = 0.4  # A support of more than this share of the sets can fit them by accident.
SPARE_SETS = 5  # With this many more sets than inputs, the regression needs no sparsity.
FALSE_ALARM = 0.001  # The nominal chance that noise selects an inert input.
UNEXPLAINED = 0.1  # The share of the variance that may go missing, beyond sampling error.


@dataclass(frozen=True, repr=False, eq=False)
class Screening(Summary):
    """The inputs that matter, with their first-order Sobol indices.

    Attributes
    ----------
    indices, errors
        The estimates and their standard errors; zero for inputs that were not selected.
    shares
        The coefficients of the sparse regression. They are the `indices` of an additive function.
        Otherwise they include parts of the interactions, and `indices` come from conditional means.
    interaction
        Between one and two times the share of the variance that is due to interactions, or to
        noise in the function, up to sampling error.
    evaluations
        The number of points at which the function was evaluated.
    status, message
        `"ok"`; `"not additive"`; or `"not sparse"` if the sets were too few for the inputs that
        matter. The message says what follows.
    """

    indices: Array
    errors: Array
    shares: Array
    interaction: float
    evaluations: int
    threshold: float
    status: str
    message: str
    names: tuple[Any, ...] | None

    @property
    def support(self) -> Array:
        """The positions of the selected inputs."""
        return np.flatnonzero(self.shares)

    @property
    def additive(self) -> bool:
        """Whether the function was a sum of functions of single inputs, wherever it was probed."""
        return self.interaction <= ADDITIVE

    def to_frame(self) -> Any:
        """One row per input."""
        import pandas as pd

        columns = {"index": self.indices, "error": self.errors, "share": self.shares}
        return pd.DataFrame(columns, index=labels(self.names, len(self.indices)))

    def plot(self, ax: Any = None) -> Any:
        """The indices of the selected inputs, with two standard errors."""
        ax = current_axes(ax)
        support = self.support
        ticks = [str(name).replace("$", r"\$") for name in self._selected()]
        ax.bar(range(len(support)), self.indices[support], yerr=2 * self.errors[support])
        ax.set_xticks(range(len(support)), ticks)
        ax.set(xlabel="input", ylabel="first-order index")
        return ax

    def _selected(self) -> list[Any]:
        return [self.names[j] if self.names else int(j) for j in self.support]

    def _summary(self) -> dict[str, Any]:
        rows: dict[str, Any] = {"status": self.status, "inputs": self._selected()}
        rows |= {"indices": self.indices[self.support], "errors": self.errors[self.support]}
        note = {"message": self.message} if self.message else {}
        return rows | {"evaluations": self.evaluations} | note


def as_threshold(threshold: float | None, n_samples: int) -> float:
    if threshold is None:
        return 0.5 / math.sqrt(n_samples)
    return as_number(threshold, "threshold", above=0, below=1)


class Study:
    """The outputs of a plan. With `paired`, the second half of the sets complements the first."""

    def __init__(
        self, first: Array, frozen: Array, paired: bool, outputs: Array, probes: int
    ) -> None:
        self.first = first
        self.frozen = frozen
        self.paired = paired
        self.evaluations = outputs.size
        scaled = outputs.ravel() / power_of_two(np.abs(outputs).max())
        self.values, probed = np.hsplit(centred(scaled)[0].reshape(outputs.shape), [-4 * probes])
        if self.values.std() <= ROUNDING:
            raise ValueError("the function is constant, up to rounding, so it has no Sobol indices")
        a, b, mixture, opposite = np.hsplit(probed, 4)
        defects = np.maximum(np.abs(a + b - mixture - opposite) - ROUNDING, 0.0)
        self.interaction = float(np.mean(defects**2) / 2 / self.values.var())
        sets = frozen[1 : (len(frozen) + 1) // 2] if paired else frozen[1:]
        # Without complements, all responses share one sampling error, which centring removes.
        self.design = 2.0 * sets - 1 if paired else sets - sets.mean(axis=0)

    def responses(self, rows: Array) -> Array:
        """The share of the variance due to each set, less that of its complement if paired."""
        base = self.values[0, rows]
        mixed = self.values[1:, rows]
        mean = (base.mean() + mixed.mean(axis=1, keepdims=True)) / 2
        left = base - mean
        right = mixed - mean
        closed = (
            2 * np.vecdot(left, right) / nonzero(np.vecdot(left, left) + np.vecdot(right, right))
        )
        return np.subtract(*np.split(closed, 2)) if self.paired else closed - closed.mean()

    def refit(self, support: Array, rows: Array) -> Array:
        return np.linalg.lstsq(self.design[:, support], self.responses(rows))[0]

    def conditional(self, support: Array, rows: Array) -> Array:
        """First-order indices of any function, additive or not.

        Independent draws with neighbouring values of one input have only its effect in common.
        """
        values = self.values[:, rows] - self.values[:, rows].mean()
        sharing = self.frozen[:, support].T
        means = sharing @ values / sharing.sum(axis=1, keepdims=True)
        order = np.argsort(self.first[np.ix_(rows, support)].T, axis=1, kind="stable")
        means = np.take_along_axis(means, order, axis=1)
        return np.vecdot(means[:, 1:], means[:, :-1]) / (len(rows) - 1) / (values.var() or 1.0)

    def select(self, responses: Array, threshold: float) -> Array:
        """The inputs that a nonnegative Lasso keeps, with shares above `threshold` and noise."""
        lam = PENALTY * threshold * (self.design.var() or 1.0)
        support = lasso(self.design, responses, lam, positive=True).support
        n, p = self.design.shape
        while len(support):
            inverse = np.linalg.pinv(self.design[:, support])
            shares = inverse @ responses
            misfit = np.linalg.norm(responses - self.design[:, support] @ shares)
            errors = np.linalg.norm(inverse, axis=1) * misfit / math.sqrt(max(n - len(support), 1))
            # Interactions swell the misfit without being noise.
            chance = errors * noise_quantile(p, FALSE_ALARM) * (self.interaction <= ADDITIVE)
            margins = shares / np.maximum(threshold, chance)
            if margins.min() > 1:
                break
            support = np.delete(support, margins.argmin())
        return support

    def screen(self, threshold: float, names: tuple[Any, ...] | None) -> Screening:
        rows = np.arange(self.values.shape[1])
        support = self.select(self.responses(rows), threshold)
        estimate = self.refit if self.interaction <= ADDITIVE else self.conditional
        indices, errors, shares = np.zeros((3, self.design.shape[1]))
        shares[support] = self.refit(support, rows)
        indices[support] = np.clip(estimate(support, rows), 0, 1)
        batches = [estimate(support, batch) for batch in np.array_split(rows, BATCHES)]
        errors[support] = np.std(batches, axis=0, ddof=1) / math.sqrt(BATCHES)
        fields = indices, errors, shares, self.interaction, self.evaluations, threshold
        return Screening(*fields, *self._verdict(shares), names)

    def _verdict(self, shares: Array) -> tuple[str, str]:
        (n, p), size = self.design.shape, np.count_nonzero(shares)
        if self.interaction > ADDITIVE:
            return "not additive", (
                "the function is not additive: interactions or noise carry about "
                f"{self.interaction:.2g} of its variance, or down to half that. `indices` are "
                "first-order effects only, and the selection has no guarantee"
            )
        missing = 1 - shares.sum()
        crowded = n < p + SPARE_SETS and size > CROWDED * n / max(math.log(p / n), 1) ** 0.5
        if crowded or abs(missing) > UNEXPLAINED + 2 / math.sqrt(self.values.shape[1]):
            return "not sparse", (
                f"{size} inputs, from {n} sets, explain {shares.sum():.0%} of the variance: too "
                "many inputs matter for the selection to be trusted; raise n_sets or n_samples"
            )
        return "ok", ""
