"""Runs in blocks, and the information that is left once the blocks' effects are allowed for.

With random effects whose variance is eta times that of the noise, the information is X' V^-1 X for
V = I + eta Z Z', where Z marks the blocks. With fixed effects it is that of least squares with the
effects as nuisance parameters. If the model has a constant, they average to zero over the runs.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg as la

from lasserre.common import Array


@dataclass(frozen=True, eq=False)
class Blocks:
    """`labels` numbers each run's block from 0. Without a `variance_ratio` the effects are fixed.

    The factors in the columns `hard` have one setting in each block.
    """

    labels: Array
    variance_ratio: float | None
    hard: tuple[int, ...]
    has_constant: bool

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.labels)

    def means(self, values: Array) -> Array:
        """For values with one row a run, the mean of each run's block."""
        order = np.argsort(self.labels, kind="stable")
        sums = np.add.reduceat(values[..., order, :], np.cumsum(self.sizes) - self.sizes, axis=-2)
        return (sums / self.sizes[:, None])[..., self.labels, :]

    def decorrelated(self, values: Array) -> Array:
        """L X, for the symmetric L that makes (L X)' (L X) the information."""
        if self.variance_ratio is not None:
            removed = 1 - 1 / np.sqrt(1 + self.variance_ratio * self.sizes[self.labels])
            return values - removed[:, None] * self.means(values)
        within = values - self.means(values)
        return within + values.mean(axis=-2, keepdims=True) if self.has_constant else within

    def as_terms(self) -> tuple[Array, float]:
        """The effects as further regressors, one row a block, and their information beforehand.

        Eliminating them from the information of all regressors gives that of the model. These are
        Henderson's equations, in which a run adds a matrix of rank one, as it does without blocks.
        """
        count = len(self.sizes)
        if self.variance_ratio is not None:
            return np.sqrt(self.variance_ratio) * np.eye(count), 1.0
        if self.has_constant:
            return np.sqrt(count) * la.null_space(self.sizes[None].astype(float)), 0.0
        return np.eye(count), 0.0


def leaders(labels: Array) -> Array:
    """For each run, the first run of its block."""
    _, firsts, owners = np.unique(labels, return_index=True, return_inverse=True)
    return firsts[owners]
