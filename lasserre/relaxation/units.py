"""Units for the masses and scalars of a relaxation. They only condition it."""

import numpy as np

from ..common import Array
from .relaxation import RelaxedProblem, Units, power_of_two, row_sizes

# Masses get a unit each if the rows make them differ by this factor.
UNEVEN = 10
# Units are changed after a solve if they are off by this factor.
FAR_OFF = 1e3
BALANCING_SWEEPS = 8


def stated_units(relaxation: RelaxedProblem, is_dual: bool) -> Units:
    """From a relaxation with units of 1: from its rows, or from its dual if that is the answer."""
    masses = _balanced(relaxation) if is_dual else _from_rows(relaxation)
    if not masses.max(initial=0) > UNEVEN * masses.min(initial=np.inf):
        return relaxation.units
    return Units(power_of_two(masses), relaxation.units.scalars, relaxation.units.diagonals)


def _from_rows(relaxation: RelaxedProblem) -> Array:
    """The size that the equalities give each measure, or else the largest of those sizes."""
    data = relaxation.data
    masses = np.zeros(len(relaxation.spaces))
    if not data.rhs.any() or len(masses) == 1:
        return masses + 1
    entries = data.rows.tocoo()
    owners = np.searchsorted(relaxation.starts, entries.col, side="right") - 1
    reach = np.zeros((2, len(data.rhs), len(masses) + 1))
    is_mass = np.isin(entries.col, relaxation.starts[:-1])
    np.maximum.at(reach, (1 - is_mass, entries.row, owners), np.abs(entries.data))
    largest = reach.max(axis=0)[:, :-1]
    sizes = np.divide(
        np.abs(data.rhs)[:, None], largest, out=np.zeros(largest.shape), where=largest > 0
    )
    bounds = np.where((reach[1, :, :-1] == 0) & (sizes > 0), sizes, np.inf).min(axis=0)
    masses = np.where(np.isfinite(bounds), bounds, sizes.max(axis=0))
    return np.where(masses > 0, masses, masses.max(initial=0) or 1.0)


def _balanced(relaxation: RelaxedProblem) -> Array:
    """Masses at which each row, and the cost, has entries of one size on all its measures."""
    forms = relaxation.functionals
    sizes = np.column_stack(
        [row_sizes(forms[:, relaxation.span(k)]) for k in range(len(relaxation.spaces))]
    )
    masses = np.ones(sizes.shape[1])
    for _ in range(BALANCING_SWEEPS):
        tops = (sizes * masses).max(axis=1, keepdims=True)
        heights = (sizes / np.where(tops > 0, tops, 1)).max(axis=0)
        masses = 1 / np.where(heights > 0, heights, 1)
    return masses


def measured_units(relaxation: RelaxedProblem, moments: Array) -> Units:
    """From a solution, whose scalars may be far larger than its masses. Else the present units."""
    units = relaxation.units
    masses = moments[relaxation.starts[:-1]].sum()
    scalars = np.abs(moments[relaxation.starts[-1] :])
    if not masses > 0 or not scalars.max(initial=0) > FAR_OFF * masses:
        return units
    diagonals = []
    for block, old in zip(relaxation.data.blocks, units.diagonals):
        sizes = np.abs(block(moments).diagonal())
        diagonals.append(old * power_of_two(np.sqrt(sizes.clip(1e-16 * sizes.max()))))
    factors = power_of_two(np.where(scalars > FAR_OFF * masses, scalars / masses, 1.0))
    return Units(units.masses, units.scalars * factors, diagonals)
