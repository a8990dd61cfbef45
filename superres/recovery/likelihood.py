"""How many spikes: the support with the best penalised likelihood, for an unknown noise level.

The score is the log of the residual's variance, plus for each spike the fall in it that pure noise
gives with probability alpha. So a single spike must be significant, and a group of equal spikes,
none of which stands out from the rest, can be significant together.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from lasserre.common import Array, Seed
from lasserre.sliding import Atoms, Manifold

from ..operators.base import Operator
from ..operators.duals import Kind
from ..thresholds import explained_share
from .stepwise import CROWDED, F, Stepwise

SPARE_VALUES = 50


class SpikeCosts:
    """The penalties of 0 to `most` spikes. They do not depend on the data.

    `width` is the number of real parameters of one spike. `totals[k]` is the penalty of k spikes,
    and `steps[k]` that of one more.
    """

    def __init__(self, op: Operator, kind: Kind, alpha: float, seed: Seed) -> None:
        self.tube = op.tube(kind, alpha, seed)
        self.width = op.snapshots * (2 if kind == "complex" else 1) + op.freedom
        room = CROWDED * op.values
        if op.snapshots > 1:
            # Over many snapshots, a single spare observation measures the noise.
            room = max(room, op.values - max(op.values / op.single.count / 2, SPARE_VALUES))
        self.most = int(min(room, op.capacity) / self.width)
        left = op.values - self.width * np.arange(self.most)
        steps = np.empty(0)
        if self.most:
            # The penalty times the degrees of freedom is nearly linear in their inverse.
            nodes = 1 / np.linspace(1 / left[0], 1 / left[-1], 5)
            shares = np.array([explained_share(self.tube, alpha, node) for node in nodes])
            steps = np.interp(1 / left, 1 / nodes, -np.log1p(-shares) * nodes) / left
            # A search that is m times as wide reaches a squared level that is higher by 2 log m.
            steps += 2 * np.log(op.search_growth(np.arange(self.most))) / left
        self.steps = steps
        self.totals = np.append(0, np.cumsum(steps))


class PenalisedLikelihood(Stepwise[F]):
    """The rule by which supports are compared. A variance below `floor` is rounding."""

    def __init__(self, costs: SpikeCosts, space: Manifold, floor: float) -> None:
        self.costs = costs
        self.space = space
        self.floor = floor

    def best(self) -> F:
        """The whole search."""
        raise NotImplementedError

    def parameters(self, fit: F) -> int:
        """How many real parameters the fit has used."""
        raise NotImplementedError

    def losses(self, fit: F) -> Array:
        """The rise in the residual's variance if each atom went and the others adjusted."""
        raise NotImplementedError

    def score(self, fit: F) -> float:
        if len(fit.atoms) > self.costs.most:
            return np.inf
        return math.log(fit.variance + self.floor) + self.costs.totals[len(fit.atoms)]

    def is_better(self, trial: F, fit: F) -> bool:
        return self.score(trial) < self.score(fit) - 1e-3 * self.costs.steps[0]

    def is_enough(self, smaller: F, fit: F) -> bool:
        return self.score(smaller) <= self.score(fit)

    def has_room(self, fit: F) -> bool:
        return fit.variance > self.floor and len(fit.atoms) < self.costs.most

    def is_promising(self, fit: F, share: float) -> bool:
        """Whether to fit a spike that explains this share of the variance as things stand.

        A neighbour has absorbed part of a close spike, so its peak understates its worth.
        """
        needed = -math.expm1(-self.costs.steps[len(fit.atoms)])
        return share > (0.25 if len(fit.atoms) else 0.5) * needed

    def removals(self, fit: F) -> Iterator[Atoms]:
        """All the atoms that do not earn their penalty, and then the weakest alone."""
        atoms = fit.atoms
        step = math.expm1(self.costs.steps[min(len(atoms), self.costs.most) - 1])
        losses = self.losses(fit)
        needed = (fit.variance + self.floor) * step
        if min(losses.tolist()) >= 2 * needed:
            return
        worth = losses / (needed or 1.0)
        order = np.argsort(worth)
        weak = order[: np.count_nonzero(worth < 1)]
        if len(weak) > 2:
            # Of two neighbours that share one spike, one must stay.
            weak = weak[self.space.thin(atoms.points[weak], 2 * np.pi * self.space.resolution)]
            if len(weak) > 1:
                yield atoms.without(weak)
        yield atoms.without(order[:1])
