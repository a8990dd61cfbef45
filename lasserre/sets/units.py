"""The centre and the units that polynomials suggest, where no tight box gives them.

They only condition the arithmetic: no claim rests on them.
"""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
from flint import fmpq
from scipy import sparse

from ..algebra.linear import solve_linear
from ..algebra.polynomial import Polynomial, Terms, Word, degree_of, times
from ..algebra.rationals import TWO, ZERO, to_float
from ..algebra.scaling import Scaling
from ..common import Array

# The prior has this weight, so that it decides only the units that the coefficients leave free.
PRIOR_WEIGHT = 1e-9
# A term whose logarithm is this far below its neighbours' says nothing about units.
NEGLIGIBLE_TERM = math.log(1e-5)
# With more variables than this, each is centred alone.
MAX_COUPLED = 200
# A centre is away from the prior's if it lies this share of a balanced unit from it.
FAR_SHIFT = 0.4


def natural_scaling(
    objectives: Sequence[Polynomial],
    constraints: Sequence[Polynomial],
    prior: Scaling,
    free: Sequence[bool],
    recentre: bool = True,
) -> Scaling:
    """`prior`, with the `free` variables moved and scaled so that coefficients are balanced."""

    def expanded(scaling: Scaling) -> list[Terms]:
        varying = [p - p.offset if p.offset else p for p in map(scaling.expand, objectives)]
        return [*varying, *map(scaling.expand, constraints)]

    scaling = prior
    polynomials = expanded(prior)
    logs = _balance(polynomials, free)
    terms = sum(len(p.terms) for p in polynomials)
    for repeated in (True, False) if recentre else ():
        shifts = _centring(polynomials, len(objectives), free, repeated)
        if any(shifts):
            centre = (c + s * shift for c, s, shift in zip(scaling.centre, scaling.scale, shifts))
            scaling = Scaling(tuple(centre), scaling.scale)
            polynomials = expanded(scaling)
    if scaling is not prior:
        is_sparser = sum(len(p.terms) for p in polynomials) < terms
        # Any shift adds small terms, which shrink the balanced units. So that alone shows nothing.
        moves = prior.to_unit(np.array(scaling.centre, dtype=object))
        is_far = (np.abs(moves) > FAR_SHIFT * np.exp(logs.clip(max=700))).any()
        moved = _balance(polynomials, free) if is_sparser or is_far else logs
        if is_sparser or moved.mean() < logs.mean() - math.log(2):
            logs = moved
        else:
            scaling = prior
    return Scaling(scaling.centre, tuple(s * _short(log) for s, log in zip(scaling.scale, logs)))


def _short(log: float) -> fmpq:
    """About exp(log), with three significant bits."""
    power = math.floor(log / math.log(2)) - 2
    return round(math.exp(log - power * math.log(2))) * TWO**power


def _centring(
    polynomials: Sequence[Terms], objectives: int, free: Sequence[bool], repeated: bool
) -> list[fmpq]:
    """The shift that removes, for each variable, the term just below its leading one.

    That is a linear condition. It is taken first for the variables that are `repeated` in their
    leading term, whose conditions do not depend on the others' powers.
    """
    leading: dict[int, tuple[tuple[int, ...], int, Word]] = {}
    for index, p in enumerate(polynomials):
        for word in p.terms:
            degree = degree_of(word)
            for j, power in word if degree > 1 or index >= objectives else ():
                rank = (degree, power, -len(p.variables))
                if free[j] and (j not in leading or rank > leading[j][0]):
                    leading[j] = (rank, index, word)
    chosen = [j for j, (rank, _, _) in leading.items() if (rank[1] > 1) == repeated]
    shifts = [ZERO] * len(free)
    groups = [chosen] if len(chosen) <= MAX_COUPLED else [[j] for j in chosen]
    for group in groups:
        conditions = []
        for j in group:
            _, index, top = leading[j]
            terms = polynomials[index].terms
            below = tuple((i, power - (i == j)) for i, power in top if (i, power) != (j, 1))
            condition: dict[Word, fmpq] = {(): terms.get(below, ZERO)}
            for i in group:
                above = times(below, ((i, 1),))
                if above in terms:
                    condition[((i, 1),)] = dict(above)[i] * terms[above]
            conditions.append(Polynomial(condition))
        for j, image in (solve_linear(conditions) or {}).items():
            shifts[j] = image.offset
    return shifts


def _log_size(number: fmpq) -> float:
    """It is right even for numbers beyond the range of floats."""
    size = abs(to_float(number))
    if 1e-300 < size < math.inf:
        return math.log(size)
    return math.log(abs(int(number.p))) - math.log(int(number.q))


def _balance(polynomials: Sequence[Terms], free: Sequence[bool]) -> Array:
    """Logarithms of the units that make each polynomial's coefficients most nearly equal."""
    dim = len(free)
    width = dim + len(polynomials)
    words = [word for p in polynomials for word in p.terms]
    if not words:
        return np.zeros(dim)
    sizes = np.array([_log_size(value) for p in polynomials for value in p.terms.values()])
    owners = np.repeat(np.arange(len(polynomials)), [len(p.terms) for p in polynomials])
    terms = np.arange(len(words))
    variables, powers = np.fromiter(chain.from_iterable(chain(*words)), int).reshape(-1, 2).T
    entries = np.append(powers * np.array(free)[variables], -np.ones(len(words)))
    rows = np.append(np.repeat(terms, list(map(len, words))), terms)
    columns = np.append(variables, dim + owners)
    design = sparse.csr_array((entries, (rows, columns)), (len(words), width))
    design = design.toarray() if width <= MAX_COUPLED else design
    ridge = np.where(np.arange(width) < dim, PRIOR_WEIGHT, PRIOR_WEIGHT**2)
    weights = np.ones(len(sizes))
    for _ in range(4):
        weighted = design.T * weights
        normal = weighted @ design
        target = -(weighted @ sizes)
        if sparse.issparse(normal):
            from scipy.sparse.linalg import spsolve

            solution = spsolve((normal + sparse.diags_array(ridge)).tocsc(), target)
        else:
            solution = np.linalg.solve(normal + np.diag(ridge), target)
        balanced = design @ solution + sizes
        tops = np.full(len(polynomials), -np.inf)
        np.maximum.at(tops, owners, balanced)
        weights, before = np.where(balanced - tops[owners] < NEGLIGIBLE_TERM, 1e-4, 1.0), weights
        if (weights == before).all():
            break
    return solution[:dim]
