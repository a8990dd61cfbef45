"""Linear functions of a problem's variables as exact functions of a relaxation's moments."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

import numpy as np
from scipy import sparse

from ..algebra.expansion_table import ExpansionTable, spread
from ..algebra.rationals import ONE, over_one_denominator, rational, read_float
from ..algebra.whole_rows import WholeRows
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

    def table(self, matrix: sparse.csr_array) -> WholeRows:
        """A matrix as rows on all of y, without the scalars."""
        relaxation = self.relaxation
        problem = relaxation.problem
        entries = matrix.tocoo()
        numbers, kinds = np.unique(entries.data, return_inverse=True)
        factors = np.array(list(map(read_float, numbers.tolist())), dtype=object)[kinds]
        parts = []
        denominators = np.ones(matrix.shape[0], dtype=object)
        for start, integrals in zip(problem.starts, problem.integrals):
            is_own = (start <= entries.col) & (entries.col < start + len(integrals))
            rows = entries.row[is_own]
            sources = entries.col[is_own] - start
            for k in self.measures.intersection(integrals.signs):
                self.budget.check()
                table = relaxation.expansions(integrals, k)
                if isinstance(table, list):
                    table = ExpansionTable.of(table, relaxation.spaces[k].module.family)
                unit = rational(relaxation.units.masses[k]) * integrals.signs[k]
                above, below = over_one_denominator(factors[is_own] * unit)
                divisors = table.denominators[sources] * below
                np.lcm.at(denominators, rows, divisors)
                parts.append((k, table, rows, sources, np.array(above, dtype=object), divisors))
        numerators = np.zeros((matrix.shape[0], relaxation.width), dtype=object)
        for k, table, rows, sources, multiples, divisors in parts:
            owners, places = spread(table.starts, sources)
            columns = relaxation.starts[k] + relaxation.spaces[k].places(table)[places]
            terms = (multiples * (denominators[rows] // divisors))[owners] * table.numerators[
                places
            ]
            np.add.at(numerators, (rows[owners], columns), terms)
        return WholeRows(numerators, denominators)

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
