"""The relaxed moments of one measure, read clique by clique and glued into whole points."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

import numpy as np

from ..algebra.basis import basis_size
from ..common import Array
from ..structure.blocks import Clique
from ..structure.moments import MomentSpace
from .atoms import MomentMatrix, Reading

# Atoms of two cliques agree if their shared coordinates are this close.
SAME_ATOM = 1e-2
# Gluing keeps as many points as have this many coordinates in all.
GLUED_COORDINATES = 8192
# Draws are spread by this much more, so that they leave a saddle at which the moments sit.
WIDENING = 1e-3


class RelaxedMeasure:
    """`known` marks the moments that the relaxation determined. Points are scaled ones."""

    def __init__(self, space: MomentSpace, moments: Array, known: Array | None = None) -> None:
        self.space = space
        self.moments = moments
        self.dim = space.module.dim
        self.known = np.ones(len(moments), dtype=bool) if known is None else known
        self._known = None if known is None or known.all() else known | space.is_odd

    @property
    def mass(self) -> float:
        return float(self.moments[0])

    @cached_property
    def mean(self) -> Array:
        return self._of_powers(1) / self.mass

    @cached_property
    def variances(self) -> Array:
        """They are zero for variables that are in no matrix."""
        *lower, (_, share) = self.space.module.family.times_variable(1)
        squares = float(share) * self._of_powers(2) / self.mass + sum(float(c) for _, c in lower)
        in_matrix = np.array([((j, 2),) in self.space.index for j in range(self.dim)])
        return np.where(in_matrix, (squares - self.mean**2).clip(0), 0.0)

    def _of_powers(self, power: int) -> Array:
        places = [self.space.index.get(((j, power),), -1) for j in range(self.dim)]
        return np.append(self.moments, 0.0)[places]

    def _order(self, clique: Clique) -> int:
        """The highest order whose moments are all known."""
        order = clique.order
        if self._known is not None:
            known = self._known[self.space.columns[clique]]
            while order and not known[: basis_size(len(clique.variables), 2 * order)].all():
                order -= 1
        return order

    def matrix(self, clique: Clique, order: int | None = None) -> MomentMatrix:
        basis = self.space.basis(
            clique._replace(degree=self._order(clique) if order is None else order)
        )
        return MomentMatrix.of(basis, self.moments[self.space.columns[clique]])

    def placed(self, clique: Clique, points: Array) -> Array:
        """Points of a clique, with the mean in the other coordinates."""
        whole = np.tile(self.mean, (len(points), 1))
        whole[:, clique.variables] = points
        return whole

    def read(self, shift: int, noise: float) -> Reading:
        """With several cliques, the ranks are the largest among them."""
        cliques = [clique for clique in self.space.cliques if clique.order and clique.variables]
        if len(cliques) == 1 and self._order(cliques[0]):
            own = self.matrix(cliques[0]).read(shift, noise)
            return Reading(own.ranks, own.flat, self.placed(cliques[0], own.points), own.weights)
        batches = defaultdict(list)
        for clique in cliques:
            batches[len(clique.variables), self._order(clique)].append(clique)
        ranks = np.ones(max((order for _, order in batches), default=0) + 1, dtype=int)
        flat = all(order >= shift for _, order in batches)
        readings: dict[Clique, Reading] = {}
        for (size, order), members in batches.items():
            basis = self.space.basis(members[0]._replace(degree=order))
            columns = [self.space.columns[one][: basis_size(size, 2 * order)] for one in members]
            stack = MomentMatrix.of(basis, self.moments[np.array(columns)])
            own_ranks = stack.ranks(noise)
            ranks[: order + 1] = np.maximum(ranks[: order + 1], own_ranks.max(axis=0))
            for k in np.flatnonzero(own_ranks[:, min(shift, order)] > 1).tolist():
                readings[members[k]] = MomentMatrix(basis, stack.values[k]).read(shift, noise)
        glued = self._glued([(one, readings[one]) for one in cliques if one in readings])
        return Reading(tuple(ranks.tolist()), flat and glued.flat, glued.points, glued.weights)

    def _glued(self, readings: list[tuple[Clique, Reading]]) -> Reading:
        """The heaviest points whose parts are atoms of each clique."""
        most = max(GLUED_COORDINATES // self.dim, 2)
        flat = all(reading.flat for _, reading in readings)
        points = np.full((1, self.dim), np.nan)
        weights = np.full(1, self.mass)
        for (variables, _), reading in readings:
            if not len(reading.points):
                continue
            distances = np.nan_to_num(np.abs(points[:, None, variables] - reading.points)).max(
                axis=2
            )
            old, new = np.nonzero(distances <= distances.min(axis=1, keepdims=True) + SAME_ATOM)
            shares = reading.weights[new] + 1e-300
            weights = weights[old] * shares / np.bincount(old, shares)[old]
            kept = np.argsort(-weights, kind="stable")[:most]
            flat &= len(old) <= most
            points = points[old[kept]]
            weights = weights[kept]
            points[:, variables] = reading.points[new[kept]]
        return Reading((), flat, np.where(np.isnan(points), self.mean, points), weights)

    def draws(self, count: int) -> Array:
        """Fixed pseudo-random points with the moments' mean and covariance, a little widened.

        Each clique is drawn given the variables that it shares with those before it.
        """
        generator = np.random.default_rng(0)
        deviations = np.zeros((-(-count // 2), self.dim))
        is_drawn = np.zeros(self.dim, dtype=bool)
        for clique in self.space.cliques:
            if not self._order(clique) or not clique.variables:
                continue
            variables = np.array(clique.variables)
            old = is_drawn[variables]
            second = self.matrix(clique, 1).values[1:, 1:] / self.mass
            covariance = second - np.outer(self.mean[variables], self.mean[variables])
            new_part = covariance[np.ix_(~old, ~old)]
            if old.any():
                gain = np.linalg.lstsq(
                    covariance[np.ix_(old, old)], covariance[np.ix_(old, ~old)], rcond=1e-6
                )[0]
                deviations[:, variables[~old]] = deviations[:, variables[old]] @ gain
                new_part = new_part - covariance[np.ix_(~old, old)] @ gain
            values, vectors = np.linalg.eigh(new_part)
            noise = generator.standard_normal((len(deviations), len(values)))
            deviations[:, variables[~old]] += noise * np.sqrt(values.clip(0)) @ vectors.T
            is_drawn[variables] = True
        deviations += WIDENING * generator.standard_normal(deviations.shape)
        return (self.mean + np.vstack([deviations, -deviations]))[:count]
