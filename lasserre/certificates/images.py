"""Linear functions of a problem's variables as exact functions of a relaxation's moments."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

from scipy import sparse

from ..algebra.rationals import ONE, rational, read_float
from ..budget import Budget
from ..common import Array
from ..relaxation.relaxation import RelaxedProblem
from .cones import Vector, add_multiple


class Images:
    """Only the moments of `measures` are kept. Scalar i has the key (-1 - i, ())."""

    def __init__(
        self, relaxation: RelaxedProblem, measures: Collection[int], budget: Budget
    ) -> None:
        self.relaxation = relaxation
        self.measures = set(measures)
        self.budget = budget

    @cached_property
    def _of_variables(self) -> list[Vector]:
        relaxation = self.relaxation
        images: list[Vector] = []
        for integrals in relaxation.problem.integrals:
            own: list[Vector] = [{} for _ in range(len(integrals))]
            for k in self.measures.intersection(integrals.signs):
                unit = rational(relaxation.units.masses[k]) * integrals.signs[k]
                for image, p in zip(own, relaxation.expansions(integrals, k)):
                    self.budget.check()
                    terms = p.terms if unit == 1 else p.scaled(unit).terms
                    image.update({(k, word): c for word, c in terms.items()})
            images += own
        return images + [{(-1 - index, ()): ONE} for index in range(relaxation.problem.scalars)]

    def of_row(self, matrix: sparse.csr_array, row: int, columns: Array | None = None) -> Vector:
        """`columns` are the variables that the matrix acts on, if not all."""
        span = slice(matrix.indptr[row], matrix.indptr[row + 1])
        places = matrix.indices[span] if columns is None else columns[matrix.indices[span]]
        return self._combination(places, matrix.data[span])

    def of_cost(self) -> Vector:
        cost = self.relaxation.problem.program.cost
        return self._combination(cost.nonzero()[0], cost[cost != 0])

    def _combination(self, places: Array, values: Array) -> Vector:
        total: Vector = {}
        for place, value in zip(places.tolist(), values.tolist()):
            if value == 1 and not total:
                total = dict(self._of_variables[place])
            elif value:
                add_multiple(total, self._of_variables[place], read_float(value))
        return {key: value for key, value in total.items() if value}
