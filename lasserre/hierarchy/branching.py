"""Where to split a node: on the variable whose spread matters most, or on a product that is zero.

The relaxed moments are those of a point only if each word's moment is its value at the mean. The
words that miss that by most, weighed by their coefficients, show which variable to split.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import TWO, ZERO, binary_size, rational
from ..budget import Budget
from ..certificates.proof import Cases, Proof, Split, Substitution
from ..common import Array
from ..extraction.reading import RelaxedMeasure
from ..local.incumbents import Incumbents
from ..local.search import LocalSearch
from ..sets.basic import BasicSet
from .node import Node

# A split lies this share of the way from the middle of the range to the mean.
TOWARDS_MEAN = 0.7
# It lies within this share of the half range, so that both parts shrink.
OUTERMOST = 0.9
# Its place has this many bits, which keeps the numbers of a proof short.
SPLIT_BITS = 7
# A range that is this small beside its centre cannot be split usefully in floats.
NARROWEST = 1e-13
# Every variable has at least this share of the largest spread, so that none is left wide for ever.
LEAST_SPREAD = 1e-6
# A node without a box is split only if at most this many ends of its ranges are open.
MOST_OPEN_ENDS = 6
# Its far side is open again, so such splits end at this depth.
MOST_OPEN_DEPTH = 6
# Each cut lies 2 to this power further out than the one before.
OPEN_GROWTH_BITS = 2


def split(
    node: Node, root: BasicSet, local: LocalSearch, measure: RelaxedMeasure | None, budget: Budget
) -> None:
    """Give the node its children, if it can be split."""
    violations, scores = _scores(local, measure)
    if factors := _vanishing_product(node, local, violations):
        node.divide = partial(Cases, factors)
        cases = (node.set & BasicSet(root.variables, (), (h,)) for h in factors)
        node.children = [node.child(case) for case in cases]
        for child in node.children:
            child.narrow(root, [], budget)
        return
    if node.box.bounded:
        side = _side_in_box(local, measure, scores)
    else:
        side = _side_without_box(node, local.incumbents)
    if side is not None:
        node.divide = partial(Split, side)
        for constraint in (side, -side):
            child = node.child()
            child.narrow(root, [constraint], budget)
            if not child.box.bounded:
                # A relaxation without a box knows only the constraints of its set.
                child.set = node.set & BasicSet(root.variables, (constraint,))
            node.children.append(child)


def _vanishing_product(node: Node, local: LocalSearch, violations: Array) -> tuple[Polynomial, ...]:
    """The factors of the equality that the mean breaks most, if that is among the worst."""
    module = local.module
    own = violations[len(module.inequalities) :]
    for k in np.argsort(-own, kind="stable"):
        matters = module.box is None or own[k] >= violations.max() / 4 > 0
        if matters and (factors := linear_factors(module.equalities[k].user, node)):
            return factors
    return ()


def _side_in_box(
    local: LocalSearch, measure: RelaxedMeasure | None, scores: Array
) -> Polynomial | None:
    scaling = local.module.scaling
    centres, scales = scaling.floats
    scores = np.where(scales > NARROWEST * np.abs(centres), scores, 0.0)
    if local.module.box is None or not scores.max(initial=0) > 0:
        return None
    j = int(scores.argmax())
    place = 0.0
    if measure is not None:
        # Both sides must cut into the relaxed measure, or one of them repeats its parent's bound.
        mean = measure.mean[j]
        reach = np.sqrt(measure.variances[j]) / 2
        place = np.clip(TOWARDS_MEAN * mean, mean - reach, mean + reach) if reach else mean / 2
    share = rational(np.rint(np.clip(place, -OUTERMOST, OUTERMOST) * 2**SPLIT_BITS)) / 2**SPLIT_BITS
    return Polynomial.variable(j) - (scaling.centre[j] + scaling.scale[j] * share)


def _side_without_box(node: Node, incumbents: Incumbents) -> Polynomial | None:
    """A cut across an open range, beyond the best point. The far side is often plainly worse."""
    ends = _open_ends(node)
    if not incumbents or not _has_few_open_ends(node):
        return None
    curved = {j for p in node.set.g + node.set.h if p.degree > 1 for j in p.variables}
    j, side = min(ends, key=lambda end: end[0] not in curved)
    sign = 2 * side - 1
    best = incumbents.members[0].exact[j]
    other = node.box[j][1 - side]
    distance = max(
        abs(best), ZERO if other is None else abs(other), rational(incumbents.lengths[j])
    )
    return Polynomial.variable(j) - sign * TWO ** (binary_size(distance) + OPEN_GROWTH_BITS)


def _open_ends(node: Node) -> list[tuple[int, int]]:
    return [(j, side) for j in range(node.set.dim) for side in (0, 1) if node.box[j][side] is None]


def _has_few_open_ends(node: Node) -> bool:
    is_few = len(_open_ends(node)) <= MOST_OPEN_ENDS and node.depth < MOST_OPEN_DEPTH
    return is_few and node.set.degree > 1


def can_split_without_box(node: Node) -> bool:
    return _has_few_open_ends(node) or any(linear_factors(h, node) for h in node.set.h)


def _reflection(objective: Polynomial, basic_set: BasicSet) -> dict[int, Polynomial] | None:
    """The reflection through the centre of the set's box, if it changes nothing in the problem."""
    box = basic_set.box
    if not box.bounded:
        return None
    images = {j: -Polynomial.variable(j) + 2 * c for j, c in enumerate(box.scaling.centre)}
    for part in ([objective], basic_set.g, basic_set.h):
        known = set(part)
        if not all(p.composed(images) in known for p in part):
            return None
    return images


def halve_by_symmetry(
    node: Node, local: LocalSearch, measure: RelaxedMeasure | None, budget: Budget
) -> None:
    """If a whole set is symmetric, give it one child. That child's proof serves both halves."""
    images = _reflection(local.objective.user, node.set)
    if images is None or not local.module.variables:
        return
    j = int(_scores(local, measure)[1].argmax())
    side = (Polynomial.variable(j) - images[j]) / TWO
    steps = tuple(node.steps)

    def divide(proofs: tuple[Proof, ...]) -> Split:
        # New variables start without ranges, so the node's own steps are taken again.
        again = Proof((*steps, *proofs[0].steps), proofs[0].conclusion)
        return Split(side, (proofs[0], Proof((), Substitution(images, images, (again,)))))

    node.divide = divide
    node.mirror = images
    node.children = [node.child()]
    node.children[0].narrow(node.set, [side], budget)


def linear_factors(h: Polynomial, node: Node) -> tuple[Polynomial, ...]:
    """The two factors of a product such as x y, unless one of them is known to vanish already."""
    if h.degree != 2 or len(h.variables) < 2:
        return ()
    factors = tuple(p for p, count in h.factors() for _ in range(count) if p.degree)
    return factors if len(factors) == 2 and not any(p in node.set.h for p in factors) else ()


@np.errstate(all="ignore")
def _scores(local: LocalSearch, measure: RelaxedMeasure | None) -> tuple[Array, Array]:
    """How far the mean breaks each constraint, and how much each variable is to blame."""
    module = local.module
    scaled = local.scaled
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
    variables = space.system.variables
    powers = space.system.powers
    spreads = (measure.variances[variables] + 1e-300) * (powers > 0)
    shares = blame * spreads / (spreads.sum(axis=0) + 1e-300)
    scores = np.bincount(variables.ravel(), np.nan_to_num(shares).ravel(), module.dim)
    return violations, scores + LEAST_SPREAD * (scores.max() + 1e-12) * widths / (widths.max() or 1)
