"""One polynomial on one basic set in one frame: a relaxation solved, and its bound made safe."""

from __future__ import annotations

from functools import partial

import numpy as np
from flint import fmpq

from ..certificates.decomposition import Decomposition
from ..certificates.proof import Proof, best_floor, prove
from ..certificates.witness import SINGULAR_MARGIN, Scaled, Witness
from ..common import Array
from ..extraction.polish import TIE
from ..polynomials.exact import ONE, Polynomial, rational, to_float
from ..relaxation.assembly import Assembly, Data
from ..relaxation.limits import Size
from ..relaxation.program import Answer
from ..relaxation.setting import Setting
from ..relaxation.space import Space
from ..relaxation.sparsity import sign_symmetries
from ..solvers.dispatch import ACCURACY
from ..solvers.native.loop import Shortcut
from .reader import TRUSTED, Reader
from .settings import Settings

SYMMETRY_MOMENTS = 100  # Below this, more blocks cost more than smaller ones save.


class Attempt:
    """Holds the best bound (`witness`) and the best points found in its frame, over all orders."""

    def __init__(self, setting: Setting, target: Scaled, settings: Settings) -> None:
        self.setting, self.target, self.solver = setting, target, settings.solver
        self.all_points = settings.all_points
        # If only the bound is wanted, points that nearly tie serve the early stop as well.
        tie = TIE if self.all_points else max(TIE, settings.tol / 300)
        self.reader = Reader(setting, target.polynomial, tie)
        self.minimisers = self.reader.minimisers
        self.witness: Witness | None = None
        self.emptiness: Witness | None = None
        self.estimate = np.nan  # The solver's own, unproved bound.
        self.order, self.note = 0, ""
        self._enough = 0.0
        self.exhausted = False  # No higher order can improve the bound.
        self._pruned_sizes: list[int] | None = None

    def size(self, order: int) -> Size:
        return Size.of_cliques(self.setting.cliques, self.setting.dim, order)

    @property
    def upper(self) -> fmpq | None:
        return self.target.unscaled(self.minimisers.values[0]) if self.minimisers.values else None

    @property
    def _is_met(self) -> bool:
        values = self.minimisers.values
        return bool(
            self.witness and values and to_float(values[0] - self.witness.floor) <= self._enough
        )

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
            partial(self.reader.shortcut, assembly), space.dense and not last, self.all_points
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
        if assembly.changed and self.witness and not self.reader.flat:
            whole = Assembly([space], data)
            self._read(whole, self.solver.alone()(whole.program))
        if not self.minimisers.values and not self.reader.explored:
            self.reader.explore()
        if not self.minimisers.values:
            self._check_empty(assembly, answer)

    def _read(self, assembly: Assembly, answer: Answer) -> None:
        self.reader.read(assembly, answer, search=self.all_points or not self._is_met)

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
