"""The points of a Randomized Pick-Freeze experiment."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lasserre.common import Array, Summary, as_array, as_count, as_number

from ..inputs import check_size
from ..regression.problem import labels
from .sobol import Screening, Study, as_threshold


@dataclass(frozen=True, repr=False, eq=False)
class PickFreezePlan(Summary):
    """Where to evaluate the function, in blocks of `n_samples` rows.

    Block j takes the inputs marked in `frozen[j]` from the sample `first`, and the others from
    `second`. The last 4% of each block probe for interactions instead.
    """

    first: Array
    second: Array
    frozen: Array
    probe_sets: Array
    design: str
    names: tuple[Any, ...] | None

    @property
    def n_blocks(self) -> int:
        """One more than the number of sets, or than twice that for the Rademacher design."""
        return len(self.frozen)

    @property
    def evaluations(self) -> int:
        """The number of points."""
        return self.n_blocks * len(self.first)

    def block(self, index: int) -> Array:
        """One block of points, as an `(n_samples, p)` array."""
        as_number(as_count(index, "index", at_least=0), "index", below=self.n_blocks)
        points = np.where(self.frozen[index], self.first, self.second)
        masks = self.probe_sets[index]
        rows = (index * len(masks) + np.arange(len(masks))) % len(points)
        a = self.first[rows]
        b = self.second[rows]
        # An additive function has f(a) + f(b) = f(mixture) + f(opposite mixture), exactly.
        points[-4 * len(masks) :] = np.vstack([a, b, np.where(masks, a, b), np.where(masks, b, a)])
        return points

    def points(self) -> Array:
        """All the blocks in order, as an `(evaluations, p)` array."""
        n, p = self.first.shape
        check_size(self.evaluations * p, "all the points", "take them one block at a time")
        points = np.empty((self.n_blocks, n, p))
        for index in range(self.n_blocks):
            points[index] = self.block(index)
        return points.reshape(-1, p)

    def to_frame(self) -> Any:
        """`points`, with the names of the inputs."""
        import pandas as pd

        columns = labels(self.names, self.first.shape[1])
        return pd.DataFrame(self.points(), columns=columns, copy=False)

    def analyze(self, outputs: Any, *, threshold: float | None = None) -> Screening:
        """The indices, from the function's values at `points`: flat, or with one row per block.

        Inputs whose share is below `threshold` are not selected. The default,
        `0.5 / sqrt(n_samples)`, is about the sampling error.
        """
        threshold = as_threshold(threshold, len(self.first))
        outputs = as_array(outputs, "outputs")
        shape = (self.n_blocks, len(self.first))
        if outputs.shape not in (shape, (self.evaluations,), (self.evaluations, 1)):
            raise ValueError(
                f"outputs must hold one value for each of the {self.evaluations} points, "
                f"but has shape {outputs.shape}"
            )
        paired = self.design == "rademacher"
        probes = self.probe_sets.shape[1]
        study = Study(self.first, self.frozen, paired, outputs.reshape(shape), probes)
        return study.screen(threshold, self.names)

    def _summary(self) -> dict[str, Any]:
        rows = {"design": self.design, "inputs": self.first.shape[1]}
        return rows | {"blocks": self.n_blocks, "evaluations": self.evaluations}
