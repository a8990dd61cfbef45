"""From a solver's identity in a frame to an exact one in the user's variables."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np
from flint import fmpq

from ..common import Array
from ..polynomials.exact import ONE, ZERO, Polynomial, rational, rationals
from ..relaxation.assembly import Assembly, Data
from ..relaxation.setting import Constraint, Setting, Weight
from ..relaxation.space import Space
from ..solvers.dispatch import Solver
from .completion import Square, complete
from .decomposition import Decomposition
from .identity import Identity, WeightedSquares
from .kernels import ROUNDINGS, on_rational_range

ACCURACY = 1e-13
DEPTH = 0.25  # How far below the optimum of a normalised polynomial the interior point lies,
SHARES = (1e-10, 2e-9, 4e-8, 1e-6, 2e-5)  # and the shares of it to try.
CENTRE_ACCURACY = 1e-9
PROMISING = 1e-5  # A solver's error above which rounding is not tried.


@dataclass(frozen=True, eq=False)
class Proof:
    """An exact identity in a frame: polynomial - floor = squares + multiples of the equalities."""

    floor: fmpq
    squares: list[tuple[Weight, list[Polynomial], Array]]
    multiples: dict[Constraint, Polynomial]

    @classmethod
    def copying(cls, found: Decomposition, chebyshev: bool) -> Proof:
        """The solver's numbers as they are. Not a proof until it is completed."""
        squares = [
            (
                weight,
                [Polynomial({m: ONE}, chebyshev) for m in monomials],
                rationals(gram),
            )
            for weight, monomials, gram in found.squares
        ]
        return cls(
            rational(found.level),
            squares,
            _gathered(found, [rational(v) for *_, v in found.multiples], chebyshev),
        )

    def derived(self) -> list[Constraint]:
        factors = (factor for weight, _, _ in self.squares for factor in weight.factors)
        return list(dict.fromkeys(factor for factor in factors if factor.derived))

    def identity(
        self,
        setting: Setting,
        target: Polynomial,
        offset: fmpq,
        height: fmpq,
        lemmas: Sequence[Identity] = (),
    ) -> Identity:
        """In the user's variables, where target = offset + height * polynomial."""
        push = setting.frame.push
        squares = []
        for weight, basis, gram in self.squares:
            factor = math.prod((1 / c.height for c in weight.factors), start=height)
            users = tuple(constraint.user for constraint in weight.factors)
            squares.append(WeightedSquares(users, tuple(map(push, basis)), gram * factor))
        multiples = tuple(
            (h.user, push(p) * (height / h.height)) for h, p in self.multiples.items()
        )
        return Identity(
            target, offset + height * self.floor, tuple(squares), multiples, tuple(lemmas)
        )


@dataclass(frozen=True, eq=False)
class Claim:
    """target + the sum of unknown multiples of `directions` is the decomposition, in `setting`."""

    setting: Setting
    target: Polynomial
    decomposition: Decomposition
    directions: Sequence[Polynomial] = ()


def rounded(
    claims: Sequence[Claim], unknowns: Sequence[float] = (), reduce: bool = False
) -> tuple[list[Proof], list[fmpq]] | None:
    """Exact identities near the given ones, and the unknowns that they share.

    With `reduce`, singular Gram matrices are first restricted to a guess at their range.
    """
    # A marker variable for each claim keeps their terms apart in one linear system.
    base = max(claim.setting.dim for claim in claims)

    def marked(p: Polynomial, k: int) -> Polynomial:
        if len(claims) == 1:
            return p
        return Polynomial({(*m, (base + k, 1)): c for m, c in p.terms.items()}, p.chebyshev)

    def single(monomial: tuple[tuple[int, int], ...], claim: Claim) -> Polynomial:
        return Polynomial({monomial: ONE}, claim.setting.chebyshev)

    listed = list(enumerate(claims))
    target = Polynomial.total(marked(claim.target, k) for k, claim in listed)
    free = [
        (-Polynomial.total(marked(claim.directions[j], k) for k, claim in listed), value)
        for j, value in enumerate(unknowns)
    ]
    owners, squares = [], []
    for k, claim in listed:
        for h, monomial, value in claim.decomposition.multiples:
            free.append((marked(h.scaled * single(monomial, claim), k), value))
        for weight, monomials, gram in claim.decomposition.squares:
            owners.append((k, weight))
            squares.append(
                Square(marked(weight.polynomial, k), [single(m, claim) for m in monomials], gram)
            )
    for trial in _trials(squares, [claims[k].setting for k, _ in owners], reduce):
        used = [i for i, square in enumerate(trial) if square.basis]
        if solution := complete(target, [trial[i] for i in used], free):
            break
    else:
        return None
    proofs = [Proof(ZERO, [], {}) for _ in claims]
    for i, matrix in zip(used, solution[0]):
        proofs[owners[i][0]].squares.append((owners[i][1], trial[i].basis, matrix))
    values = iter(solution[1][len(unknowns) :])
    for proof, claim in zip(proofs, claims):
        proof.multiples.update(_gathered(claim.decomposition, values, claim.setting.chebyshev))
    return proofs, solution[1][: len(unknowns)]


def _gathered(
    found: Decomposition, values: Iterable[fmpq], chebyshev: bool
) -> dict[Constraint, Polynomial]:
    """The multiplier of each equality, from the next values."""
    terms: dict[Constraint, list[Polynomial]] = {}
    for (h, monomial, _), value in zip(found.multiples, values):
        terms.setdefault(h, []).append(Polynomial({monomial: value}))
    return {h: Polynomial.total(parts, chebyshev) for h, parts in terms.items()}


def _trials(squares: list[Square], settings: list[Setting], reduce: bool) -> Iterator[list[Square]]:
    yield squares
    if not reduce or not squares or not all(np.isfinite(square.gram).all() for square in squares):
        return
    largest = max(np.linalg.eigvalsh(square.gram)[-1] for square in squares)
    # Coefficients may be simple in the frame's units, or in the user's.
    users = [
        [
            math.prod((s.frame.scale[j] ** -p for m in b.terms for j, p in m), start=ONE)
            for b in square.basis
        ]
        for square, s in zip(squares, settings)
    ]
    tried = [[[b.terms for b in square.basis] for square in squares]]
    for error in ROUNDINGS:
        for units in (users, [[ONE] * len(square.basis) for square in squares]):
            reduced = (on_rational_range(s, largest, u, error) for s, u in zip(squares, units))
            trial = list(takewhile(bool, reduced))
            bases = [[b.terms for b in square.basis] for square in trial if square]
            if len(trial) == len(squares) and bases not in tried:
                tried.append(bases)
                yield list(filter(None, trial))


def with_free_floor(setting: Setting, polynomial: Polynomial, found: Decomposition) -> Proof | None:
    """The exact identity nearest a decomposition of `polynomial`, with whatever floor it has."""
    claim = Claim(setting, polynomial, found, [Polynomial.constant(-1, setting.chebyshev)])
    if not np.isfinite(found.slack) or not (solution := rounded([claim], [found.level])):
        return None
    (proof,), (floor,) = solution
    return Proof(floor, proof.squares, proof.multiples)


def prove(space: Space, polynomial: Polynomial, floor: fmpq, solver: Solver) -> Proof | None:
    """An exact proof that a polynomial of the frame is at least `floor`, if this order has one.

    The solver has nothing to optimise, so it ends at the centre of the Gram matrices.
    """
    vector: Array = space.vector(polynomial - floor)
    assembly = Assembly([space], Data.of_polynomial(vector, unit_mass=False), pruned=True)
    if assembly.impossible:
        return None
    answer = solver.alone()(assembly.program, accuracy=ACCURACY)
    if answer.verdict == "unbounded" or answer.error > PROMISING or solver.expired:
        return None
    claim = Claim(
        space.setting, polynomial - floor, Decomposition.of(assembly, answer, vector, 0.0)
    )
    if not (solution := rounded([claim], reduce=True)):
        return None
    return Proof(floor, solution[0][0].squares, solution[0][0].multiples)


def best_floor(
    assembly: Assembly, polynomial: Polynomial, solver: Solver, found: Decomposition | None = None
) -> Proof | None:
    """An exact proof of nearly the best bound of a relaxation, whose solution may be `found`.

    The optimal Gram matrices are singular. A small share of those of a much lower bound, which
    are far from singular, makes room for the rounding.
    """
    (space,), vector = assembly.spaces, assembly.data.cost
    if found is None:
        answer = solver.alone()(assembly.program)
        if answer.error > PROMISING or answer.verdict in ("infeasible", "unbounded"):
            return None
        found = Decomposition.of(assembly, answer, vector, float(answer.multipliers[0]))
    if proof := with_free_floor(space.setting, polynomial, found):
        return proof
    program, level = assembly.program, found.level - DEPTH
    lowered = program.cost - level * program.rows[[0]].toarray()[0]
    centring = replace(program, cost=lowered, rows=program.rows[1:], rhs=program.rhs[1:])
    answer = solver.alone()(centring, accuracy=CENTRE_ACCURACY)
    if answer.error > PROMISING:
        return None
    answer = replace(answer, multipliers=np.append(level, answer.multipliers))
    inner = Decomposition.of(assembly, answer, vector, level)
    shares = (share for share in SHARES if not solver.expired)
    proofs = (with_free_floor(space.setting, polynomial, found.mixed(inner, s)) for s in shares)
    return next(filter(None, proofs), None)
