"""One polynomial on one basic set in one frame: a relaxation solved, read and checked."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from flint import fmpq

from ..certificates.decomposition import Decomposition
from ..certificates.proof import Proof, best_floor, prove
from ..certificates.witness import SINGULAR_MARGIN, Scaled, Witness
from ..common import Array
from ..extraction.atoms import Reading, atoms_of, gaussian_draws, moment_matrices, read
from ..extraction.gluing import read_cliques
from ..extraction.polish import TIE, Minimisers
from ..polynomials.bases import basis_size, box_candidates
from ..polynomials.exact import ONE, Polynomial, rational, to_float
from ..relaxation.assembly import Assembly, Data
from ..relaxation.limits import Size
from ..relaxation.program import Answer
from ..relaxation.setting import Setting
from ..relaxation.space import Space
from ..relaxation.sparsity import sign_symmetries
from ..solvers.dispatch import ACCURACY
from ..solvers.native.loop import Shortcut
from .settings import Settings

SYMMETRY_MOMENTS = 100  # Below this, more blocks cost more than smaller ones save.
NEAR_ATOM = 0.05  # How far polish may move an atom that is still taken as the same.
TRUSTED = 1e-5  # The solver's error up to which ranks are evidence.
EARLY_ATOMS = 48
DRAWS = 24
NUDGES = (-2e-2, -1e-3, 1e-3, 2e-2)


class Attempt:
    """Holds the best bound (`witness`) and the best points found in its frame, over all orders."""

    def __init__(self, setting: Setting, target: Scaled, settings: Settings) -> None:
        self.setting, self.target, self.solver = setting, target, settings.solver
        self.all_points = settings.all_points
        # If only the bound is wanted, points that nearly tie serve the early stop as well.
        tie = TIE if self.all_points else max(TIE, settings.tol / 300)
        self.minimisers = Minimisers(setting.shape, target.polynomial, tie)
        self.witness: Witness | None = None
        self.emptiness: Witness | None = None
        self.estimate = np.nan  # The solver's own, unproved bound.
        self.ranks: tuple[int, ...] = ()
        self.order, self.note = 0, ""
        self._atoms: Array | None = None  # Those of a flat solution.
        self._enough, self.explored = 0.0, False
        self.exhausted = False  # No higher order can improve the bound.
        self._pruned_sizes: list[int] | None = None

    def size(self, order: int) -> Size:
        return Size.of([len(clique) for clique in self.setting.cliques], order)

    @property
    def upper(self) -> fmpq | None:
        return self.target.unscaled(self.minimisers.values[0]) if self.minimisers.values else None

    @property
    def _is_met(self) -> bool:
        values = self.minimisers.values
        return bool(
            self.witness and values and to_float(values[0] - self.witness.floor) <= self._enough
        )

    @property
    def flat(self) -> bool:
        """Is every best point an atom of a flat solution, and the only one near that atom?"""
        points = self.minimisers.points
        if self._atoms is None or not len(points):
            return False
        distances = np.abs(points[:, None] - self._atoms).max(axis=2)
        owned = np.unique(distances.argmin(axis=0)[distances.min(axis=0) < NEAR_ATOM])
        return len(owned) == len(points)

    def _flips(self, order: int) -> Array:
        # A pair of opposite bounds swaps under a flip, but their product, which is used, stays.
        weights = [weight.polynomial for part in self.setting.weights(order) for weight in part]
        invariant = [self.target.polynomial, *weights]
        return sign_symmetries(invariant, self.setting.shape.equalities, self.setting.dim)

    def solve(self, order: int, enough: fmpq, last: bool) -> None:
        """One order. `enough` is a gap, in the user's units, that needs no more effort."""
        splits = len(self.setting.cliques) == 1 and self.size(order).moments > SYMMETRY_MOMENTS
        space = Space(self.setting, order, self._flips(order) if splits else None)
        data = Data.of_polynomial(space.vector(self.target.polynomial), unit_mass=True)
        self.order, self._enough = order, to_float(enough / self.target.height)
        if self.setting.box is None:
            self._solve_without_box(space, data)
        else:
            self._solve_in_box(space, data, last)
        if self.all_points:
            self.minimisers.sharpen()
        if not self._is_met:
            self.setting.rich_from = min(self.setting.rich_from, order + 1)

    def _solve_in_box(self, space: Space, data: Data, last: bool) -> None:
        assembly = Assembly([space], data)
        accuracy = ACCURACY if self.all_points else max(ACCURACY, self._enough / 300)
        shortcut = Shortcut(
            partial(self._shortcut, assembly), space.dense and not last, self.all_points
        )
        answer = self.solver(assembly.program, shortcut, accuracy)
        found = self._decompose(assembly, answer)
        if found.floor > -np.inf:
            self._record(space, rational(found.floor), found)
        if not self.minimisers.values or last or self._is_met or answer.error < TRUSTED:
            self._read(assembly, answer)
        if not self.minimisers.values:
            self._check_empty(assembly, answer)

    def _solve_without_box(self, space: Space, data: Data) -> None:
        """The pruned basis gives the bound, which must be exact.

        The whole basis gives the atoms.
        """
        assembly, polynomial = Assembly([space], data, pruned=True), self.target.polynomial
        sizes = [block.size for block in assembly.program.blocks]
        answer = Answer.empty(assembly.program, "unbounded")
        repeated = sizes == self._pruned_sizes and not space.ideal_labels
        self._pruned_sizes = sizes
        # With no constraint, pruning leaves the same program at every order.
        self.exhausted = not self.setting.inequalities and not self.setting.equalities
        if not assembly.impossible and not repeated:
            answer = self.solver.without_fallback()(assembly.program)
            self._read(assembly, answer)
        if answer.error < TRUSTED and answer.verdict != "infeasible":
            found = self._decompose(assembly, answer)
            if proof := best_floor(assembly, polynomial, self.solver, found):
                self._record(space, proof.floor, None, proof)
            level = min([rational(found.level), *self.minimisers.values[:1]])
            for margin in map(rational, (self._enough / 100, self._enough / 2, SINGULAR_MARGIN)):
                unproved = self.witness is None or self.witness.floor < level - 2 * margin
                if unproved and (proof := prove(space, polynomial, level - margin, self.solver)):
                    self._record(space, proof.floor, None, proof)
        if assembly.changed and self.witness and not self.flat:
            whole = Assembly([space], data)
            self._read(whole, self.solver.alone()(whole.program))
        if not self.minimisers.values and not self.explored:
            self.explore()
        if not self.minimisers.values:
            self._check_empty(assembly, answer)

    def _decompose(self, assembly: Assembly, answer: Answer) -> Decomposition:
        level = float(answer.multipliers[0])
        if answer.error < TRUSTED and np.isfinite(level):
            self.estimate = to_float(self.target.unscaled(rational(level)))
        self.note = answer.note
        return Decomposition.of(assembly, answer, assembly.data.cost, level)

    def _record(
        self, space: Space, floor: fmpq, found: Decomposition | None, proof: Proof | None = None
    ) -> None:
        if self.witness is None or floor > self.witness.floor:
            self.witness = Witness(
                self.setting, space.order, space.flips, self.target, floor, found, proof
            )

    def _check_empty(self, assembly: Assembly, answer: Answer) -> None:
        (space,), zero = assembly.spaces, Scaled.of(Polynomial({}), self.setting)
        parts = (self.setting, space.order, space.flips, zero)
        found = Decomposition.of(
            assembly, answer, np.zeros(space.size), float(answer.multipliers[0])
        )
        if self.setting.box is not None and found.floor > 0:
            self.emptiness = Witness(*parts, rational(found.floor), found)
        elif answer.verdict != "solved" and (
            proof := prove(space, zero.polynomial, ONE, self.solver)
        ):
            self.emptiness = Witness(*parts, ONE, None, proof)

    def starts(self, count: int = 2 * DRAWS) -> Array:
        """Points spread over the frame, and without a box beyond it."""
        count = count if self.setting.shape.is_dense else 2
        spread = 1.0 if self.setting.box else np.resize([1.0, 3.0, 0.3, 10.0], (count, 1))
        return box_candidates(self.setting.dim, count) * spread

    def explore(self, count: int = 2 * DRAWS) -> Array:
        """Local search from `starts`. Returns where it ended."""
        self.explored = True
        return self.minimisers.offer(self.starts(count))

    def _shortcut(self, assembly: Assembly, variables: Array, error: float) -> Array | None:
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
        known = self.minimisers.visited
        distances = np.abs(guesses[:, None] - known).max(axis=2).min(axis=1, initial=np.inf)
        if (distances > radius).any():
            self.minimisers.offer(guesses[distances > radius])

    def _mean(self, space: Space, moments: Array) -> Array:
        return moments[[space.index[((j, 1),)] for j in range(self.setting.dim)]][None]

    def _read(self, assembly: Assembly, answer: Answer) -> None:
        """Ranks and atoms of a solution; every guess goes through polish and verification."""
        moments = assembly.moments(answer.variables)
        if not (
            np.isfinite(moments).all() and 0.5 < moments[0] < 2 and np.abs(moments).max() < 1e30
        ):
            self.explore()
            return
        reading, guesses = self._reading(assembly, moments, max(10 * answer.error, 1e-13))
        # On the face of known points, gluing the cliques' atoms can still give new ones.
        known = answer.on_face and (assembly.spaces[0].dense or len(reading.points) == 1)
        if not known and (self.all_points or not self._is_met):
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
