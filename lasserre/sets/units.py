"""The centre and the units that polynomials suggest, where no tight box gives them.

They only condition the arithmetic: no claim rests on them.
"""

import math
from collections.abc import Sequence
from itertools import chain, compress

import numpy as np
from flint import fmpq
from scipy import sparse

from ..algebra.families import Expansion
from ..algebra.linear import solve_linear
from ..algebra.polynomial import Polynomial, Terms, Word, degree_of, times
from ..algebra.rationals import TWO, ZERO, to_float
from ..algebra.scaling import Scaling
from ..common import Array

# The prior has this weight, so that it decides only the units that the coefficients leave free.
PRIOR_WEIGHT = 1e-9
# A term whose logarithm is this far below its neighbours' says nothing about units.
NEGLIGIBLE_TERM = math.log(1e-5)
# With more variables than this, each is centred alone. No more rows than this reduce the others.
MAX_COUPLED = 200
# A centre is away from the prior's if it lies this share of a balanced unit from it.
FAR_SHIFT = 0.4
# With spans, such a centre must lower the logarithm of some unit by this much.
SPAN_GAIN = math.log(8)


def natural_scaling(
    objectives: Sequence[Polynomial],
    constraints: Sequence[Polynomial],
    prior: Scaling,
    free: Sequence[bool],
    recentre: bool = True,
    spans: Sequence[Sequence[Polynomial]] = (),
) -> Scaling:
    """`prior`, with the `free` variables moved and scaled so that coefficients are balanced.

    `spans` are lists of further objectives. Any other basis of a list would do as well.
    """
    is_shape = [len(p.terms) > 1 for rows in spans for p in rows]
    count = len(objectives) + sum(is_shape)

    def expanded(scaling: Scaling) -> tuple[list[Terms], list[Terms]]:
        """All the polynomials as they are, and then with the spans in echelon form."""
        first, *lists = (
            [p - p.offset if p.offset else p for p in map(scaling.expand, part)]
            for part in (objectives, *spans)
        )
        last = list(map(scaling.expand, constraints))
        # At the origin, the lower terms are what shows how far away the data lie.
        reduced = list(map(_echelon, lists)) if any(scaling.centre) else lists
        return (
            [*first, *compress(chain(*lists), is_shape), *last],
            [*first, *compress(chain(*reduced), is_shape), *last],
        )

    scaling = prior
    plain, polynomials = expanded(prior)
    logs = _balance(polynomials, free)
    terms = sum(len(p.terms) for p in plain)
    for repeated in (True, False) if recentre else ():
        shifts = _centring(plain, count, free, repeated)
        if any(shifts):
            centre = (c + s * shift for c, s, shift in zip(scaling.centre, scaling.scale, shifts))
            scaling = Scaling(tuple(centre), scaling.scale)
            plain, polynomials = expanded(scaling)
    if scaling is not prior:
        is_sparser = sum(len(p.terms) for p in plain) < terms
        # Any shift adds small terms, which shrink the balanced units. So that alone shows nothing.
        moves = prior.to_unit(np.array(scaling.centre, dtype=object))
        is_far = (np.abs(moves) > FAR_SHIFT * np.exp(logs.clip(max=700))).any()
        moved = _balance(polynomials, free) if is_sparser or is_far else logs
        # At a new centre the rows must be recombined, which only much finer units repay.
        gains = logs - moved
        if is_sparser or (gains.max() > SPAN_GAIN if spans else gains.mean() > math.log(2)):
            logs = moved
        else:
            scaling = prior
    return Scaling(scaling.centre, tuple(s * _short(log) for s, log in zip(scaling.scale, logs)))


def _echelon(rows: Sequence[Expansion]) -> list[Expansion]:
    """Each row without the leading terms of those before it.

    About a centre c, the row x f is c f + (x - c) f. Its first part would suggest c as the unit.
    """
    pivots: dict[Word, Expansion] = {}
    reduced = []
    for row in rows:
        for lead, pivot in pivots.items():
            if lead in row.terms:
                row -= pivot.scaled(row.terms[lead] / pivot.terms[lead])
        if row and len(pivots) < MAX_COUPLED:
            pivots[max(row.terms, key=lambda word: (degree_of(word), word))] = row
        reduced.append(row)
    return reduced


def _short(log: float) -> fmpq:
    """About exp(log), with three significant bits."""
    power = math.floor(log / math.log(2)) - 2
    return round(math.exp(log - power * math.log(2))) * TWO**power


def _centring(
    polynomials: Sequence[Terms], objectives: int, free: Sequence[bool], repeated: bool
) -> list[fmpq]:
    """The shift that removes, for each variable, the term just below its leading one.

    That is a linear condition. It is taken first for the variables that are `repeated` in their
    leading term, whose conditions do not depend on the others' powers. Of several objectives, the
    first that gives a variable a condition decides.
    """
    leading: dict[int, tuple[tuple[int, ...], int, Word]] = {}
    for index, p in enumerate(polynomials):
        for word in p.terms:
            degree = degree_of(word)
            for j, power in word if degree > 1 or index >= objectives else ():
                rank = (degree, power, -len(p.variables))
                if j in leading and leading[j][1] < index < objectives:
                    continue
                if free[j] and (j not in leading or rank > leading[j][0]):
                    leading[j] = (rank, index, word)
    chosen = [j for j, (rank, _, _) in leading.items() if (rank[1] > 1) == repeated]
    shifts = [ZERO] * len(free)
    groups = [chosen] if len(chosen) <= MAX_COUPLED else [[j] for j in chosen]
    for group in groups:
        own = [(*leading[j][1:], j) for j in group]
        # In x^2 + x y, or x^2 y + x y^2, those conditions coincide, and other factors give more.
        partners = [(k, top, i) for k, top, j in own for i, _ in top if i != j and free[i]]
        moving = {j for *_, j in (own if repeated else own + partners)}
        conditions = [_below(polynomials[k], top, j, moving) for k, top, j in own + partners]
        for j, image in (solve_linear(_independent(conditions)) or {}).items():
            shifts[j] = image.offset
    return shifts


def _independent(conditions: Sequence[Polynomial]) -> list[Polynomial]:
    """The linear polynomials whose slopes are not combinations of those of earlier ones."""
    transposed: dict[Word, dict[Word, fmpq]] = {}
    for k, condition in enumerate(conditions):
        for word, value in condition.terms.items():
            transposed.setdefault(word, {})[((k, 1),)] = value
    pivots = solve_linear([Polynomial(row) for word, row in transposed.items() if word])
    return [conditions[k] for k in pivots or ()]


def _below(p: Terms, top: Word, j: int, moving: set[int]) -> Polynomial:
    """The coefficient of a leading word less one power of x_j, as a function of some shifts."""
    below = tuple((i, power - (i == j)) for i, power in top if (i, power) != (j, 1))
    coefficient: dict[Word, fmpq] = {(): p.terms.get(below, ZERO)}
    for i in moving:
        above = times(below, ((i, 1),))
        if above in p.terms:
            coefficient[((i, 1),)] = dict(above)[i] * p.terms[above]
    return Polynomial(coefficient)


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
    if width <= MAX_COUPLED:
        design = np.zeros((len(words), width))
        design[rows, columns] = entries
    else:
        design = sparse.csr_array((entries, (rows, columns)), (len(words), width))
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
