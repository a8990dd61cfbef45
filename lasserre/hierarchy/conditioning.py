"""The form in which a moment problem is relaxed, and how each solution improves it.

It decides whether floats can find a proof. No claim rests on it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..budget import Budget
from ..extraction.reading import RelaxedMeasure
from ..problem.problem import Problem
from ..relaxation.relaxation import Units
from ..relaxation.units import measured_units
from .moment_bounds import SolvedRelaxation
from .placement import Placement, is_in_reach, recentred, stretched, zoomed

# A value below this share of the objective's terms has lost digits that `tol` asks for.
LOST_VALUE = 1e-3


class Conditioning:
    """The coordinates of the measures, and the units of the masses and scalars.

    Attributes:
        lacks_interior: Linear programs have shown that the Gram matrices lie on a face.
        off_centre: Better placements for the measures that lay far from their centres last time.
    """

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem = problem
        self.budget = budget
        self.placements: list[Placement] = []
        self.units: Units | None = None
        self.lacks_interior = False
        self.off_centre: dict[Placement, Placement] = {}

    def locate(self, solved: SolvedRelaxation, is_exact: bool) -> None:
        """An exact proof needs no box, and leaves one in which the value is lost in the noise."""
        self.off_centre = {}
        is_lost = solved.solution.has_iterate and abs(solved.value) < LOST_VALUE * solved.size
        for k, (old, measure) in enumerate(zip(self.placements, solved.measures)):
            is_boxed = old.box is not None or self.problem.sets[k].box.bounded
            if is_boxed and not (is_exact and is_lost):
                continue
            if (new := recentred(self.problem, k, old, measure)) is not old:
                self.off_centre[old] = new

    def finds_face(self, solved: SolvedRelaxation) -> bool:
        """Whether the Gram matrices now turn out to have no interior, and can be given one."""
        relaxation = solved.relaxation
        if self.lacks_interior or relaxation.is_boxed or not solved.solution.has_iterate:
            return False
        # In coordinates that do not fit the measures, a thin interior would pass for none.
        if self.off_centre or not all(map(is_in_reach, solved.measures)):
            return False
        self.lacks_interior = relaxation.on_face(self.budget) is not relaxation
        return self.lacks_interior

    def would_stretch(self, solved: SolvedRelaxation, has_bound: bool) -> bool:
        pairs = zip(self.placements, solved.measures)
        return any(_stretched(old, measure, has_bound) is not old for old, measure in pairs)

    def rescale(
        self, solved: SolvedRelaxation, may_zoom: Sequence[bool], may_stretch: bool, has_bound: bool
    ) -> bool:
        """Move to the coordinates and units that a solution suggests, and say if those differ."""
        moments = solved.relaxation.moments(solved.solution.variables)
        if solved.solution.is_ray or not np.isfinite(moments).all() or self.units is None:
            return False
        moved = {}
        for old, measure, is_atomic in zip(self.placements, solved.measures, may_zoom):
            if is_atomic and self.placements.count(old) == 1:
                moved[old] = zoomed(old, measure)
            if may_stretch and moved.get(old, old) is old:
                moved[old] = _stretched(old, measure, has_bound)
        moved |= self.off_centre
        placements = [moved.get(old, old) for old in self.placements]
        units = measured_units(solved.relaxation, moments)
        has_changed = units is not self.units or placements != self.placements
        self.units = units
        self.placements = placements
        return has_changed


def _stretched(placement: Placement, measure: RelaxedMeasure, has_bound: bool) -> Placement:
    """The tails of a measure are rough evidence, and are followed only if nothing is proved."""
    return placement if has_bound and is_in_reach(measure) else stretched(placement, measure)
