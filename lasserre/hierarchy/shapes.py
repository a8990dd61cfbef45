"""The centre and the units that the integrands of a moment problem suggest for a measure."""

from __future__ import annotations

from collections import Counter

from ..algebra.polynomial import Polynomial
from ..algebra.scaling import Scaling
from ..problem.problem import Problem
from ..sets.units import natural_scaling

# Each variable's unit is balanced on the cost, and on about this many other integrands.
SHAPES_PER_VARIABLE = 4
# Of the other measures on the same variables, a sample of at most this many counts.
MOST_ALIKE = 20


def _shapes(problem: Problem, measure: int) -> tuple[list[Polynomial], list[list[Polynomial]]]:
    """The costs, and each measure's other integrands, whose coefficients say something about units.

    Rows tie measures on the same variables together, so theirs count too. Their costs count only
    for a measure that has none. Integrands of high degree tend to be those of low degree times
    test monomials, and add nothing.
    """
    if problem.has_series(measure):
        return [], []
    variables = problem.sets[measure].variables
    alike = [k for k, one in enumerate(problem.sets) if one.variables == variables]
    others = [k for k in alike if k != measure]
    sample = others[:: len(others) // MOST_ALIKE + 1]
    alike = [k for k in sorted([measure, *sample]) if not problem.has_series(k)]
    owners = [measure] if len(problem.costs[measure].terms) > 1 else alike
    costs = [problem.costs[k] for k in owners if len(problem.costs[k].terms) > 1]
    return costs, [lowest(problem.integrands(k), problem.costs[k]) for k in alike]


def lowest(integrands: list[Polynomial], cost: Polynomial) -> list[Polynomial]:
    """A few of low degree for each variable, other than the cost.

    Single terms are counted apart, since they only serve to reduce the others.
    """
    uses: Counter[tuple[int, bool]] = Counter()
    chosen = []
    for p in sorted(integrands, key=lambda p: p.degree):
        keys = [(j, len(p.terms) == 1) for j in p.variables]
        is_cost = p.terms.keys() == cost.terms.keys() and cost in (p, -p)
        if any(uses[key] < SHAPES_PER_VARIABLE for key in keys) and not is_cost:
            uses.update(keys)
            chosen.append(p)
    return chosen


def suggested_scaling(problem: Problem, measure: int, prior: Scaling, recentre: bool) -> Scaling:
    """For the variables that the set's box leaves open."""
    basic_set = problem.sets[measure]
    free = [not closed for closed in basic_set.box.closed]
    costs, spans = _shapes(problem, measure)
    return natural_scaling(costs, basic_set.g + basic_set.h, prior, free, recentre, spans)


def units_at(problem: Problem, measure: int, prior: Scaling) -> Scaling:
    """The units that the integrands alone suggest at the prior's centre."""
    costs, spans = _shapes(problem, measure)
    return natural_scaling(costs, [], prior, [True] * len(prior.centre), False, spans)
