"""Facial reduction by rounding: singular Gram matrices restricted to a guessed rational range."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import product

import numpy as np
import scipy.linalg as la
from flint import fmpq

from ..algebra.rationals import EPSILON, ONE, to_float
from ..common import Array
from ..extraction.rank import rank_at_gap
from .cones import Cone

# These are the errors allowed in a null space. It is about as accurate as the square root of the
# solver's error, and worse when the problem is degenerate.
RANGE_ERRORS = (1e-9, 1e-7, 1e-5, 1e-3, 2e-2)
# Any number is within 1 / q^2 of some p / q. A true fraction is closer, by this factor at least.
SURPRISE = 0.2
# Eigenvalues below this share of the largest are zero.
NOISE = 1e-11
# The spectra are cut at up to so many of their gaps, if those are wider than this factor.
MOST_CUTS = 3
LEAST_GAP = 30


def reduced_faces(cones: Sequence[Cone], guides: Sequence[Array]) -> Iterator[list[Cone]]:
    """Distinct guesses at the face on which the cones lie, the most likely first.

    `guides` are matrices for the same cones that lie well inside that face.
    """
    spectra = [np.linalg.eigh(guide) for guide in guides]
    tried = [[cone.basis for cone in cones]]
    for ranks in _likely_ranks([values for values, _ in spectra]):
        ranges = [vectors[:, len(vectors) - rank :].T for (_, vectors), rank in zip(spectra, ranks)]
        # Coefficients may be simple in the user's units, or in the scaled ones.
        for error, in_users_units in product(RANGE_ERRORS, (True, False)):
            face = []
            for cone, span in zip(cones, ranges):
                units = cone.units if in_users_units else [ONE] * len(cone.gram)
                if (reduced := _on_range(cone, span, units, error)) is None:
                    break
                face.append(reduced)
            bases = [cone.basis for cone in face]
            if len(face) == len(cones) and bases not in tried:
                tried.append(bases)
                yield face


def _likely_ranks(spectra: list[Array]) -> Iterator[list[int]]:
    """Each matrix cut at its own widest gap, and then all of them at the widest common gaps.

    One gap is not enough: an eigenvalue that vanishes only once others have falls like a root of
    the solver's error, and so can look alive.
    """
    largest = max((values[-1] for values in spectra), default=0.0)
    if not largest > 0:
        return
    yield [int(rank_at_gap(np.append(values, largest), NOISE)) - 1 for values in spectra]
    pooled = np.sort(np.concatenate(spectra)).clip(EPSILON * largest)
    gaps = pooled[1:] / pooled[:-1]
    for k in np.argsort(-gaps)[:MOST_CUTS].tolist():
        if gaps[k] > LEAST_GAP:
            yield [int(np.count_nonzero(values > pooled[k])) for values in spectra]
    # Where a polynomial vanishes on its whole set, all the eigenvalues are noise, with no gap.
    yield [0] * len(spectra)


def _on_range(cone: Cone, span: Array, units: Sequence[fmpq], error: float) -> Cone | None:
    """The cone on the rows of `span`, if their echelon form has simple fractions."""
    rank = len(span)
    if rank == len(cone.gram):
        return cone
    if not rank:
        return cone.on_basis([])
    pivots = np.sort(la.qr(span, mode="r", pivoting=True)[1][:rank])
    basis = []
    for pivot, row in zip(pivots.tolist(), np.linalg.solve(span[:, pivots], span)):
        combination = {pivot: ONE}
        for k in np.flatnonzero(np.abs(row) > error).tolist():
            if k != pivot:
                ratio = units[pivot] / units[k]
                coefficient = _simple(row[k] / to_float(ratio), error / abs(row[k]))
                if coefficient is None:
                    return None
                combination[k] = coefficient * ratio
        basis.append(combination)
    return cone.on_basis(basis)


def _simple(value: float, error: float) -> fmpq | None:
    """A fraction of small height within the relative error of `value`, if there is one."""
    large = max(value, 1 / value, key=abs)
    near = Fraction(large).limit_denominator(max(int((SURPRISE / error / abs(large)) ** 0.5), 1))
    if abs(near - large) > error * abs(large):
        return None
    return fmpq(near.numerator, near.denominator) ** (1 if large == value else -1)
