"""Where to split a piece: on the variable whose spread matters most, or on a product that is zero.

The relaxed moments are those of a point only if each word's moment is its value at the mean. The
words that miss that by most, weighed by their coefficients, show which variable to split.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import TWO, rational
from ..budget import Budget
from ..certificates.proof import Cases, Split
from ..common import Array
from ..extraction.reading import RelaxedMeasure
from ..local.search import LocalSearch
from ..sets.basic import BasicSet
from .piece import Piece

# A split lies this share of the way from the middle of the range to the mean.
TOWARDS_MEAN = 0.7
SPLIT_BITS = 6
# A range that is this small beside its centre cannot be split usefully in floats.
NARROWEST = 1e-13
# Every variable has at least this share of the largest spread, so that none is left wide for ever.
LEAST_SPREAD = 1e-6


def split(
    piece: Piece, root: BasicSet, local: LocalSearch, measure: RelaxedMeasure | None, budget: Budget
) -> None:
    """Give the piece its children, if it can be split."""
    module = local.module
    mean = np.zeros(module.dim) if measure is None else measure.mean
    violations, scores = _scores(local, measure)
    first_equality = len(module.inequalities)
    is_open = module.box is None
    for k in np.argsort(-violations[first_equality:], kind="stable"):
        if is_open or violations[first_equality + k] >= violations.max() / 4 > 0:
            factors = linear_factors(module.equalities[k].user, piece)
            if factors:
                piece.divide = partial(Cases, factors)
                piece.children = [
                    piece.child(piece.set & BasicSet(root.variables, (), (h,))) for h in factors
                ]
                for child in piece.children:
                    child.narrow(root, [], budget)
                return
    centres, scales = module.scaling.floats
    scores[scales <= NARROWEST * np.abs(centres)] = 0
    if is_open or not scores.max(initial=0) > 0:
        return
    j = int(scores.argmax())
    share = (
        rational(np.rint(TOWARDS_MEAN * np.clip(mean[j], -1, 1) * 2**SPLIT_BITS)) / TWO**SPLIT_BITS
    )
    side = Polynomial.variable(j) - (module.scaling.centre[j] + module.scaling.scale[j] * share)
    piece.divide = partial(Split, side)
    piece.children = [piece.child(), piece.child()]
    for child, constraint in zip(piece.children, (side, -side)):
        child.narrow(root, [constraint], budget)


def linear_factors(h: Polynomial, piece: Piece) -> tuple[Polynomial, ...]:
    """The two factors of a product such as x y, unless one of them is known to vanish already."""
    if h.degree != 2 or len(h.variables) < 2:
        return ()
    factors = tuple(p for p, count in h.factors() for _ in range(count) if p.degree)
    return factors if len(factors) == 2 and not any(p in piece.set.h for p in factors) else ()


@np.errstate(all="ignore")
def _scores(local: LocalSearch, measure: RelaxedMeasure | None) -> tuple[Array, Array]:
    """How far the mean breaks each constraint, and how much each variable is to blame."""
    module, scaled = local.module, local.scaled
    polynomials = [local.objective.scaled, *scaled.inequalities, *scaled.equalities]
    widths = np.zeros(module.dim)
    for p in polynomials:
        for word, size in zip(p.terms, np.abs(p.floats)):
            if len(word) > 1 or (word and word[0][1] > 1):
                widths[[j for j, _ in word]] += size
    if measure is None:
        return np.zeros(len(polynomials) - 1), widths
    space = measure.space
    values = scaled.values(measure.mean[None])[0]
    violations = np.where(scaled.is_equality, np.abs(values), -values).clip(0)
    misses = np.abs(measure.moments / measure.mass - space.values(measure.mean[None])[0])
    table = abs(space.table(polynomials))
    # A constraint counts in full once its words' misses are all violation.
    weights = np.append(1.0, (violations / (table[1:] @ misses + 1e-300)).clip(0, 1))
    blame = (weights @ table) * misses
    variables, powers = space.system.variables, space.system.powers
    spreads = (measure.variances[variables] + 1e-300) * (powers > 0)
    shares = blame * spreads / (spreads.sum(axis=0) + 1e-300)
    scores = np.bincount(variables.ravel(), np.nan_to_num(shares).ravel(), module.dim)
    return violations, scores + LEAST_SPREAD * (scores.max() + 1e-12) * widths / (widths.max() or 1)
