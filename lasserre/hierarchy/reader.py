"""The points of one polynomial problem in one frame, gathered from its relaxations."""

from __future__ import annotations

import math

import numpy as np

from ..common import Array
from ..extraction.atoms import Reading, atoms_of, gaussian_draws, moment_matrices, read
from ..extraction.gluing import read_cliques
from ..extraction.polish import Minimisers
from ..polynomials.bases import basis_size, box_candidates
from ..polynomials.exact import Polynomial, to_float
from ..relaxation.assembly import Assembly
from ..relaxation.program import Answer
from ..relaxation.setting import Setting
from ..relaxation.space import Space

NEAR_ATOM = 0.05  # How far polish may move an atom that is still taken as the same.
TRUSTED = 1e-5  # The solver's error up to which ranks are evidence.
EARLY_ATOMS = 48
DRAWS = 24
NUDGES = (-2e-2, -1e-3, 1e-3, 2e-2)


class Reader:
    """Holds the best points over all orders, and the evidence that they are all."""

    def __init__(self, setting: Setting, objective: Polynomial, tie: float) -> None:
        self.setting, self.minimisers = setting, Minimisers(setting.shape, objective, tie)
        self.ranks: tuple[int, ...] = ()
        self.explored = False
        self._atoms: Array | None = None  # Those of a flat solution.

    @property
    def flat(self) -> bool:
        """Is every best point an atom of a flat solution, and the only one near that atom?"""
        points = self.minimisers.points
        if self._atoms is None or not len(points):
            return False
        distances = np.abs(points[:, None] - self._atoms).max(axis=2)
        owned = np.unique(distances.argmin(axis=0)[distances.min(axis=0) < NEAR_ATOM])
        return len(owned) == len(points)

    def starts(self, count: int = 2 * DRAWS) -> Array:
        """Points spread over the frame, and without a box beyond it."""
        count = count if self.setting.shape.is_dense else 2
        spread = 1.0 if self.setting.box else np.resize([1.0, 3.0, 0.3, 10.0], (count, 1))
        return box_candidates(self.setting.dim, count) * spread

    def explore(self, count: int = 2 * DRAWS) -> Array:
        """Local search from `starts`. Returns where it ended."""
        self.explored = True
        return self.minimisers.offer(self.starts(count))

    def shortcut(self, assembly: Assembly, variables: Array, error: float) -> Array | None:
        """Polish the atoms of an unfinished solution, and give the moments of the best points."""
        (space,), setting = assembly.spaces, self.setting
        moments = assembly.moments(variables)
        if space.dense:
            matrix = moment_matrices(moments, setting.dim, space.order, setting.chebyshev)
            points, weights = atoms_of(
                matrix, setting.dim, space.order - 1, setting.chebyshev, error / 10
            )
            heavy = np.argsort(-weights)[
                : (weights > math.sqrt(error) * weights.max(initial=0)).sum()
            ]
            guesses = points[heavy[:EARLY_ATOMS]]
        else:
            guesses = self._mean(space, moments)
        self._offer_new(guesses, math.sqrt(error))
        best = self.minimisers.points
        if not len(best):
            return None
        return space.moments_of(best, np.full(len(best), 1 / len(best)))[assembly.free]

    def _offer_new(self, guesses: Array, radius: float) -> None:
        """Descend only from guesses that are not near where an earlier descent ended."""
        known = self.minimisers.visited[: None if self.setting.shape.is_dense else 0]
        distances = np.abs(guesses[:, None] - known).max(axis=2).min(axis=1, initial=np.inf)
        if (distances > radius).any():
            self.minimisers.offer(guesses[distances > radius])

    def _mean(self, space: Space, moments: Array) -> Array:
        return moments[[space.index[((j, 1),)] for j in range(self.setting.dim)]][None]

    def read(self, assembly: Assembly, answer: Answer, search: bool = True) -> None:
        """Ranks and atoms of a solution; with `search`, the guesses are polished and verified."""
        moments = assembly.moments(answer.variables)
        if not (
            np.isfinite(moments).all() and 0.5 < moments[0] < 2 and np.abs(moments).max() < 1e30
        ):
            self.explore()
            return
        reading, guesses = self._reading(assembly, moments, max(10 * answer.error, 1e-13))
        # On the face of known points, gluing the cliques' atoms can still give new ones.
        known = answer.on_face and (assembly.spaces[0].dense or len(reading.points) == 1)
        if not known and search:
            self.minimisers.offer(np.vstack([reading.points, guesses]))
        # Atoms that crowd a curve have a lower rank than their number, and prove nothing.
        counted = not known or len(reading.points) == len(self.minimisers.points)
        if reading.flat and counted and answer.central and answer.error < TRUSTED:
            self._atoms = self.minimisers.points if known else reading.points
        if reading.ranks and (len(reading.ranks) >= len(self.ranks) or reading.flat):
            self.ranks = reading.ranks
        values = self.minimisers.values
        attained = values and to_float(values[0]) < answer.multipliers[0] + TRUSTED
        if not attained and not self.explored:
            self.explore()

    def _reading(self, assembly: Assembly, moments: Array, noise: float) -> tuple[Reading, Array]:
        (space,), setting = assembly.spaces, self.setting
        dim, chebyshev = setting.dim, setting.chebyshev
        order = space.order
        while order and not all(
            assembly.known[columns[: basis_size(len(clique), 2 * order)]].all()
            for clique, columns in zip(setting.cliques, space.columns)
            if assembly.changed
        ):
            order -= 1
        if order == 0:
            return Reading((), False, self._mean(space, moments), np.ones(1)), np.zeros((0, dim))
        if not space.dense:
            most = max(8192 // dim, 2)
            parts = (setting.cliques, space.columns, order, chebyshev, setting.shift, noise, most)
            reading = read_cliques(moments, *parts)
            nudged = reading.points[:1] + 1e-2 * box_candidates(dim, 0 if reading.flat else 2)
            return reading, nudged
        matrix = moment_matrices(moments, dim, order, chebyshev)
        reading = read(matrix, dim, order, chebyshev, setting.shift, noise)
        if reading.flat:
            # Minimisers too close for the rank to tell apart, or on a short curve, show from
            # nearby.
            nudges = np.array(NUDGES)[:, None, None] * (1 + box_candidates(dim, 1) / 2)
            return reading, (reading.points + nudges).reshape(-1, dim)
        return reading, gaussian_draws(matrix, dim, DRAWS, floor=1e-3)
