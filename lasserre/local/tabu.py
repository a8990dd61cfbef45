"""Tabu search over signs (Glover), with a penalty on constraints that rises while they fail.

On u in {-1, 1}^n, flipping u_j negates each term with an odd power of u_j. So the sum of those
terms, kept for each variable and polynomial, gives the effect of every flip at once.
Importing this loads numba, so small problems never do.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..algebra.families import Expansion
from ..algebra.system import System
from ..common import Array, compiled
from ..sets.scaled import ScaledSet

# Each start makes this many flips for each variable.
SWEEPS = 100
# With many variables, it makes not many more than this in all.
MOST_FLIPS = 15_000
# The penalty changes by this factor at each flip.
OSCILLATION = 1.03
# A constraint of unit size holds if it fails by less than this.
HOLDS = 1e-9


class TabuSearch:
    """For an objective on a set whose moving variables are all -1 or 1."""

    def __init__(self, objective: Expansion, scaled: ScaledSet) -> None:
        self._system = System([objective, *scaled.inequalities, *scaled.equalities], scaled.dim)
        self._is_equality = np.append(False, scaled.is_equality)
        system = self._system
        places, terms = np.nonzero(system.powers % 2)
        variables = system.variables[places, terms]
        # A slot is a variable together with a polynomial in which it has an odd power.
        keys, slots = np.unique(
            variables * system.count + system.owners[terms], return_inverse=True
        )
        self._slot_variables, self._slot_owners = np.divmod(keys, system.count)
        count = len(system.owners)
        self._slots_of = sparse.csr_array((np.ones(len(terms)), (terms, slots)), (count, len(keys)))
        self._terms_of = sparse.csr_array(
            (np.ones(len(terms)), (variables, terms)), (scaled.dim, count)
        )
        self._flips = min(SWEEPS * len(np.unique(variables)), MOST_FLIPS + 10 * scaled.dim)

    @property
    def work(self) -> float:
        """About the seconds that one start takes."""
        return 1e-4 + 3e-9 * self._flips * (len(self._slot_owners) + self._system.dim)

    def __call__(self, starts: Array, moving: Array) -> tuple[Array, Array]:
        """The best feasible point from each start, and its value, which is infinite if none."""
        system = self._system
        points = np.where(starts < 0, -1.0, 1.0)
        values = np.empty(len(points))
        for k, signs in enumerate(points):
            terms = system.coefficients * (signs[system.variables] ** system.powers).prod(axis=0)
            values[k] = _search(
                signs,
                terms,
                np.bincount(system.owners, terms, system.count),
                terms @ self._slots_of,
                self._is_equality,
                (self._slot_variables, self._slot_owners),
                (self._terms_of.indptr, self._terms_of.indices),
                (self._slots_of.indptr, self._slots_of.indices),
                np.random.default_rng(k).random(self._flips),
            )
        return points * moving, values


@compiled()
def _search(
    best_signs: Array,
    terms: Array,
    values: Array,
    sums: Array,
    is_equality: Array,
    slots: tuple[Array, Array],
    terms_of: tuple[Array, Array],
    slots_of: tuple[Array, Array],
    noise: Array,
) -> float:
    """Leaves the best point in `best_signs`. Polynomial 0 is the objective."""
    signs = best_signs.copy()
    dim = len(signs)
    slot_variables, slot_owners = slots
    first_slots = np.searchsorted(slot_variables, np.arange(dim + 1))
    free_at = np.zeros(dim, np.int64)
    failure = 0.0
    for owner in range(1, len(values)):
        failure += abs(values[owner]) if is_equality[owner] else max(-values[owner], 0.0)
    best = values[0] if failure < HOLDS else np.inf
    penalty = 1.0
    for step in range(len(noise)):
        chosen = -1
        least = np.inf
        chosen_failure = failure
        # Starting the scan at a random place breaks ties.
        j = int(noise[step - 1] * dim)
        for _ in range(dim):
            j = j + 1 if j + 1 < dim else 0
            rise = 0.0
            new_failure = failure
            for slot in range(first_slots[j], first_slots[j + 1]):
                owner = slot_owners[slot]
                old = values[owner]
                new = old - 2 * sums[slot]
                if owner == 0:
                    rise = new - old
                elif is_equality[owner]:
                    new_failure += abs(new) - abs(old)
                else:
                    new_failure += max(-new, 0.0) - max(-old, 0.0)
            cost = rise + penalty * (new_failure - failure)
            is_record = new_failure < HOLDS and values[0] + rise < best - HOLDS
            moves = first_slots[j] < first_slots[j + 1]
            if cost < least and moves and (free_at[j] <= step or is_record):
                chosen = j
                least = cost
                chosen_failure = new_failure
        if chosen < 0:
            continue
        for slot in range(first_slots[chosen], first_slots[chosen + 1]):
            values[slot_owners[slot]] -= 2 * sums[slot]
        for term in terms_of[1][terms_of[0][chosen] : terms_of[0][chosen + 1]]:
            for place in range(slots_of[0][term], slots_of[0][term + 1]):
                sums[slots_of[1][place]] -= 2 * terms[term]
            terms[term] = -terms[term]
        signs[chosen] = -signs[chosen]
        failure = chosen_failure
        free_at[chosen] = step + 3 + int(noise[step] * (4 + dim / 8))
        if failure >= HOLDS:
            penalty = min(penalty * OSCILLATION, 1e9)
            continue
        penalty = max(penalty / OSCILLATION, 1e-6)
        if values[0] < best - HOLDS:
            best = values[0]
            best_signs[:] = signs
    return best
