"""A criterion as a function of the places of the free runs, for the quasi-Newton methods."""

from __future__ import annotations

import math

import numpy as np

from lasserre.common import Array, prior_mean

from ..problem.objective import InformationFunction
from ..problem.problem import DesignProblem
from ..problem.sensitivity import along_last_axis
from .layout import Layout

SINGULAR_LOSS = 1e6  # Stands for an infinite loss, which SciPy's line searches do not take.


class RunLoss:
    """Minus the log of a smooth `stage`, for the unit points of a layout's free runs."""

    def __init__(self, problem: DesignProblem, layout: Layout, stage: InformationFunction) -> None:
        self.stage = stage
        self._regressors = problem.regressors
        self._layout = layout
        self._fixed = problem.regressors(layout.fixed)

    def _decorrelated(self, values: Array) -> Array:
        blocks = self._layout.blocks
        own = values if blocks is None else blocks.decorrelated(values)
        return own / math.sqrt(self._layout.runs)

    def _rows(self, values: Array) -> Array:
        return self._decorrelated(np.concatenate([self._fixed, values], axis=-2))

    def rows(self, points: Array) -> Array:
        """The information of all runs is rows' rows."""
        return self._rows(self._regressors(points))

    def __call__(self, points: Array) -> float:
        found = self.stage.first_order(self.rows(points))
        return -found[0] if found else math.inf

    def with_gradient(self, points: Array) -> tuple[float, Array]:
        jet = self._regressors.jet(points)
        rows = self._rows(jet.values)
        if (found := self.stage.first_order(rows)) is None:
            return SINGULAR_LOSS, np.zeros_like(points)
        log_value, root = found
        pulls = self._decorrelated(rows @ root)[..., len(self._layout.fixed) :, :]
        slopes = (along_last_axis(jet.slopes, root) @ pulls[..., None])[..., 0]
        return -log_value, -2 * prior_mean(slopes, self.stage.prior)
