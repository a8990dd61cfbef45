"""The centre and the units that polynomials suggest, where no tight box gives them.

They only condition the arithmetic: no claim rests on them.
"""

import math
from collections.abc import Sequence

import numpy as np
from flint import fmpq, fmpq_mat
from scipy import sparse

from ..common import Array
from ..polynomials.exact import ONE, ZERO, Monomial, Polynomial, degree_of, times
from ..polynomials.frame import Frame

PRIOR_WEIGHT = 1e-9  # Decides only the units that the coefficients leave free.
NEGLIGIBLE = math.log(1e-5)  # A term this far below its neighbours says nothing about units.
MAX_COUPLED = 200  # Above this many variables, each is centred alone.


def natural_frame(
    objectives: Sequence[Polynomial],
    constraints: Sequence[Polynomial],
    prior: Frame,
    free: Sequence[bool],
    recentre: bool = True,
) -> Frame:
    """`prior`, with the `free` variables moved and scaled so that coefficients are balanced."""

    def pulled(frame: Frame) -> list[Polynomial]:
        varying = [frame.pull(p, False) for p in objectives]
        return [p - p.offset for p in varying] + [frame.pull(g, False) for g in constraints]

    frame, polynomials = prior, pulled(prior)
    logs, terms = _balance(polynomials, free), sum(len(p.terms) for p in polynomials)
    for repeated in (True, False) if recentre else ():
        shifts = _centring(polynomials, len(objectives), free, repeated)
        if any(shifts):
            centre = (c + s * shift for c, s, shift in zip(frame.centre, frame.scale, shifts))
            frame = Frame(tuple(centre), frame.scale)
            polynomials = pulled(frame)
    if frame is not prior:
        moved = _balance(polynomials, free)
        sparser = sum(len(p.terms) for p in polynomials) < terms
        if sparser or moved.mean() < logs.mean() - math.log(2):
            logs = moved
        else:
            frame = prior
    return Frame(frame.centre, tuple(s * _short(log) for s, log in zip(frame.scale, logs)))


def _short(log: float) -> fmpq:
    """About exp(log), with three significant bits."""
    power = math.floor(log / math.log(2)) - 2
    return round(math.exp(log - power * math.log(2))) * fmpq(2) ** power


def _centring(
    polynomials: Sequence[Polynomial], objectives: int, free: Sequence[bool], repeated: bool
) -> list[fmpq]:
    """The shift that removes, for each variable, the term just below its leading one.

    That is a linear condition. It is taken first for the variables that are `repeated` in their
    leading term, whose conditions do not depend on the others' powers.
    """
    leading: dict[int, tuple[tuple[int, ...], int, Monomial]] = {}
    for index, p in enumerate(polynomials):
        for monomial in p.terms:
            degree = degree_of(monomial)
            for j, power in monomial if degree > 1 or index >= objectives else ():
                rank = (degree, power, -len(p.variables))
                if free[j] and (j not in leading or rank > leading[j][0]):
                    leading[j] = (rank, index, monomial)
    chosen = [j for j, (rank, _, _) in leading.items() if (rank[1] > 1) == repeated]
    shifts = [ZERO] * len(free)
    for group in [chosen] if len(chosen) <= MAX_COUPLED else [[j] for j in chosen]:
        system = fmpq_mat(len(group), len(group) + 1)
        for row, j in enumerate(group):
            _, index, top = leading[j]
            terms = polynomials[index].terms
            below = tuple((i, power - (i == j)) for i, power in top if (i, power) != (j, 1))
            system[row, len(group)] = -terms.get(below, ZERO)
            for column, i in enumerate(group):
                above = times(below, ((i, 1),))
                system[row, column] = dict(above)[i] * terms.get(above, ZERO)
        for values in system.rref()[0].tolist() if group else ():
            if ONE in values[:-1]:
                shifts[group[values.index(ONE)]] = values[-1]
    return shifts


def _balance(polynomials: Sequence[Polynomial], free: Sequence[bool]) -> Array:
    """Logarithms of the units that make each polynomial's coefficients most nearly equal."""
    from scipy.sparse.linalg import spsolve

    dim, width = len(free), len(free) + len(polynomials)
    entries, sizes, owners = [], [], []  # type: list[tuple[int, int, int]], list[float], list[int]
    for index, p in enumerate(polynomials):
        for monomial, value in p.terms.items():
            entries += [(len(sizes), j, power) for j, power in monomial if free[j]]
            entries.append((len(sizes), dim + index, -1))
            sizes.append(math.log(abs(int(value.p))) - math.log(int(value.q)))
            owners.append(index)
    if not entries:
        return np.zeros(dim)
    rows, columns, powers = np.array(entries).T
    design = sparse.csr_array((powers.astype(float), (rows, columns)), (len(sizes), width))
    design = design.toarray() if width <= MAX_COUPLED else design
    ridge = np.where(np.arange(width) < dim, PRIOR_WEIGHT, PRIOR_WEIGHT**2)
    weights = np.ones(len(sizes))
    for _ in range(4):
        weighted = design.T * weights
        normal, target = weighted @ design, -(weighted @ np.array(sizes))
        if sparse.issparse(normal):
            solution = spsolve((normal + sparse.diags_array(ridge)).tocsc(), target)
        else:
            solution = np.linalg.solve(normal + np.diag(ridge), target)
        balanced = design @ solution + sizes
        tops = np.full(len(polynomials), -np.inf)
        np.maximum.at(tops, owners, balanced)
        weights, before = np.where(balanced - tops[owners] < NEGLIGIBLE, 1e-4, 1.0), weights
        if (weights == before).all():
            break
    return solution[:dim]
