"""The minimum of p / q, reduced to those of polynomials by Dinkelbach's method.

Where q >= 0, the minimum is the level c at which p - c q just touches zero. A point at which that
is negative gives a lower level, and a proof that it is nonnegative is one that p / q >= c.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from flint import fmpq

from ..algebra.families import MONOMIALS
from ..algebra.nodes import scattered
from ..algebra.parsing import to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, ZERO, rational, to_float
from ..algebra.system import Jet, System
from ..certificates.gate import Gate
from ..certificates.proof import Lemma, Proof, PutinarCertificate, WeightedSquares
from ..common import Array
from ..local.incumbents import Incumbents
from ..problem.options import Options
from ..sets.basic import BasicSet
from .nonnegative import prove_exactly
from .solve import minimum
from .verdict import Bounds

ROUNDS = 12
STARTS = 48
# A normalised denominator that is smaller than this is taken as zero.
POLE = 1e-12
# If a level within the tolerance has no proof, those that are lower by these shares are tried.
FALLBACK_SHARES = (fmpq(1, 10_000), fmpq(1, 10))


def lowest_terms(
    numerator: Polynomial, factors: dict[Polynomial, int]
) -> tuple[Polynomial, dict[Polynomial, int]]:
    """A quotient in lowest terms, with the denominator's irreducible factors."""
    irreducible: dict[Polynomial, int] = {}
    for whole, power in factors.items():
        for factor, count in whole.factors():
            if factor.degree:
                irreducible[factor] = irreducible.get(factor, 0) + count * power
            else:
                numerator = numerator / factor.offset**power
    for factor in irreducible:
        while irreducible[factor] and (rest := numerator.divided_by(factor)) is not None:
            numerator = rest
            irreducible[factor] -= 1
    return numerator, {factor: power for factor, power in irreducible.items() if power}


def signed_denominator(
    factors: Mapping[Polynomial, int], sets: Sequence[BasicSet], options: Options
) -> tuple[int, tuple[Proof, ...]]:
    """The sign that makes a product nonnegative, and for each set a proof of that, if found."""
    options = replace(options, order=None, max_order=None, all_points=False, goal=None)
    sign = 1
    root = Polynomial.constant(1)
    odd: list[tuple[Polynomial, Sequence[Proof]]] = []
    for factor, power in factors.items():
        root = root * factor ** (power // 2)
        if power % 2:
            own, proofs = _sign_of(factor, sets, options)
            sign *= own
            odd.append((factor * own, proofs))
    if not all(proofs for _, proofs in odd):
        return sign, ()
    square = WeightedSquares(tuple(factor for factor, _ in odd), (root,), np.array([[ONE]]))
    whole = PutinarCertificate(square.expanded(), ZERO, (square,))
    lemmas = [
        tuple(Lemma(factor, ZERO, proofs[k]) for factor, proofs in odd) for k in range(len(sets))
    ]
    return sign, tuple(Proof(own, whole) for own in lemmas)


def _sign_of(
    q: Polynomial, sets: Sequence[BasicSet], options: Options
) -> tuple[int, Sequence[Proof]]:
    for sign in (1, -1):
        found = minimum(q * sign, sets, replace(options, split=False))
        if found.curve is None and (
            found.upper is None or found.upper >= -rational(options.tol) * found.scale
        ):
            return sign, nonnegativity_proofs(q * sign, sets, found, options)
    raise ValueError(
        f"the denominator {to_sympy(q, sets[0].variables)} changes sign on the domain. Keep to one "
        "side of its zeros, with a constraint that it is at least some margin."
    )


def nonnegativity_proofs(
    p: Polynomial, sets: Sequence[BasicSet], found: Bounds, options: Options
) -> Sequence[Proof]:
    """For each set, a proof that p >= 0, given a search for its minimum that did not split."""
    if found.status == "infeasible" or (found.lower is not None and found.lower >= 0):
        return found.proofs
    if found.curve or (
        found.upper is not None and found.upper < -rational(options.tol) * found.scale
    ):
        return ()
    proofs = []
    for basic_set in sets:
        if (
            proof := prove_exactly(
                p, basic_set, replace(options, max_order=options.max_order or found.order + 1)
            )
        ) is None:
            break
        proofs.append(proof)
    else:
        return proofs
    # Splitting ends only if the minimum is positive.
    if (
        options.split
        and found.upper is not None
        and found.upper > rational(options.tol) * found.scale
    ):
        again = minimum(p, sets, replace(options, goal=ZERO, all_points=False))
        return again.proofs if again.lower is not None and again.lower >= 0 else ()
    return ()


def minimum_of_quotient(
    p: Polynomial,
    q: Polynomial,
    sets: Sequence[BasicSet],
    options: Options,
    starts: Array | None,
    is_signed: bool,
) -> Bounds:
    """`is_signed` says that q is proved nonnegative. Without that, no bound is looked for."""
    gate = Gate(p, sets, options.tol, options.atol, q)
    incumbents = Incumbents(gate, options.all_points)
    for index in range(len(sets)):
        _descend(incumbents, index, starts, options)
    for _ in range(ROUNDS):
        level = incumbents.value if incumbents else None
        # Rounding the level keeps the coefficients short, and moves the points by 1e-16.
        difference = p - q * rational(to_float(level or ZERO))
        found = minimum(difference, sets, options)
        if found.status == "infeasible":
            return found
        if found.curve and gate.status([], None, False, found.curve) == "unbounded":
            return found
        on_curve = found.curve.points_below_zero(difference) if found.curve else ()
        for point, index in [
            *((m.exact, m.set_index) for m in found.members),
            *((x, k) for x in on_curve for k in range(len(sets))),
        ]:
            incumbents.offer(point, index)
        is_settled = level is not None and level - incumbents.value <= incumbents.tie
        if is_settled or not incumbents or options.budget.exhausted:
            break
    note = "the denominator could not be proved to keep its sign"
    lower = None
    proofs: tuple[Proof, ...] = ()
    if incumbents and is_signed:
        lower, proofs = _proved_level(incumbents, options)
        note = "the infimum may be at infinity, or at a zero of the denominator"
    members = incumbents.members
    status = gate.status(members, lower, False, None)
    return Bounds(
        status,
        members,
        None if status == "unknown" else lower,
        () if status == "unknown" else proofs,
        gate.scale(members[0]) if members else ONE,
        incumbents.lengths if members else 1.0,
        is_complete=status == "optimal"
        and found.is_complete
        and len(found.members) == len(members),
        order=found.order,
        ranks=found.ranks,
        note=options.budget.reason
        if options.budget.exhausted
        else found.note
        if status == "optimal"
        else note,
    )


def _proved_level(
    incumbents: Incumbents, options: Options
) -> tuple[fmpq | None, tuple[Proof, ...]]:
    gate = incumbents.gate
    assert gate.denominator is not None
    for share in (gate.tol / 4, *FALLBACK_SHARES):
        level = rational(to_float(incumbents.value - share * gate.scale(incumbents.members[0])))
        difference = gate.objective - gate.denominator * level
        own = replace(options, all_points=False, tol=min(to_float(share), options.tol) / 8)
        found = minimum(difference, gate.sets, replace(own, split=False), incumbents.points)
        if proofs := nonnegativity_proofs(difference, gate.sets, found, own):
            return level, tuple(proofs)
        if options.budget.exhausted:
            break
    return None, ()


def _descend(incumbents: Incumbents, index: int, starts: Array | None, options: Options) -> None:
    """Offer local minima of the quotient itself, which give the first level."""
    gate = incumbents.gate
    assert gate.denominator is not None
    basic_set = gate.sets[index]
    scaling = basic_set.scaling([gate.objective + gate.denominator])
    scaled = basic_set.scaled(scaling, MONOMIALS)
    points = scattered(basic_set.dim, STARTS if scaled.is_dense else 2)
    if not basic_set.box.bounded:
        points = points * np.resize([1.0, 3.0, 0.3, 10.0], (len(points), 1))
    if starts is not None:
        points = np.vstack([points, scaling.to_unit(starts)])
    if scaled.is_dense:
        parts = [scaling.expand(part) for part in (gate.objective, gate.denominator)]
        jet = _quotient_jet(System([part / part.height for part in parts], basic_set.dim))
        points, values = scaled.descend(jet, points, 40, options.budget)
    else:
        points, arrived = scaled.project(points)
        values = np.where(arrived, 0.0, math.inf)
    for k in np.argsort(values)[: min(np.isfinite(values).sum(), 4)]:
        incumbents.offer(scaling.exactly_from_unit(points[k]), index)


def _quotient_jet(system: System) -> Callable[[Array], Jet]:
    def jet(points: Array) -> Jet:
        values, gradients, hessians = system.jet(points)
        q = values[:, 1]
        ratio = values[:, 0] / q
        slope = (gradients[:, 0] - ratio[:, None] * gradients[:, 1]) / q[:, None]
        cross = slope[:, :, None] * gradients[:, 1, None]
        bend = hessians[:, 0] - ratio[:, None, None] * hessians[:, 1] - cross - cross.mT
        return (
            np.where(q > POLE, ratio, np.inf),
            np.nan_to_num(slope),
            np.nan_to_num(bend / q[:, None, None]),
        )

    return jet
