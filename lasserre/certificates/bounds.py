"""Lower bounds of one polynomial on one basic set, each with the certificate behind it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from flint import fmpq

from ..algebra.families import Expansion
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import EPSILON, ONE, ZERO, rational, to_float
from ..budget import Budget
from ..problem.problem import Problem
from ..relaxation.relaxation import RelaxedProblem
from ..sdp.dispatch import Solver
from ..sdp.program import SDPSolution
from ..structure.module import QuadraticModule
from .completion import rounded_gram
from .decomposition import Decomposition
from .duality import Duality
from .proof import PutinarCertificate, Unrounded, WeightedSquares
from .rounding import ScaledCertificate, gathered

# To lose its remainder, a certificate may give up this share of the objective's height at once.
SLIGHTLY = 1e-9
# After further tries it may give up this share.
MOST_LOST = 1e-6
# It does not try if that takes longer than this, in the budget's seconds.
MOST_SECONDS = 20.0


@dataclass(frozen=True, eq=False)
class Normalised:
    """`user` is `offset + height * scaled`, where `scaled` has no constant and height 1."""

    user: Polynomial
    scaled: Expansion
    offset: fmpq
    height: fmpq

    @classmethod
    def of(cls, user: Polynomial, module: QuadraticModule) -> Normalised:
        expansion = module.expand(user)
        varying = expansion - expansion.offset
        return cls(user, varying / varying.height, expansion.offset, varying.height)

    def in_user_units(self, value: fmpq | float) -> fmpq:
        return self.offset + self.height * (value if isinstance(value, fmpq) else rational(value))

    def in_scaled_units(self, value: fmpq) -> float:
        return to_float((value - self.offset) / self.height)


def interval_bound(objective: Normalised, module: QuadraticModule) -> PutinarCertificate:
    """In a box: the bound that the sizes of the coefficients give, with no square at all."""
    sizes = np.abs(objective.scaled.floats)
    floor = objective.in_user_units(-sizes.sum() * (1 + (len(sizes) + 2) * EPSILON))
    return PutinarCertificate(objective.user, floor, box=module.box)


class SafeBound(Unrounded):
    """In a box: a decomposition in floats, charged for its residual.

    If the constraint `added` is given, the claim is about the objective plus that constraint.
    """

    def __init__(
        self,
        objective: Normalised,
        decomposition: Decomposition,
        solution: SDPSolution | None = None,
        added: Polynomial | None = None,
    ) -> None:
        self.objective = objective
        self.decomposition = decomposition
        self.solution = solution
        self.added = added
        self.target = objective.user if added is None else objective.user + added
        self.floor = objective.in_user_units(decomposition.floor)

    def rounded(self) -> PutinarCertificate:
        found = self.decomposition
        space = found.structure.space
        squares = [
            (
                term.products,
                [Expansion({w: ONE}, space.module.family) for w in term.words],
                rounded_gram(term.gram),
            )
            for term in found.terms(definite=True)
        ]
        scaled = ScaledCertificate(
            space.module, squares, gathered(space, map(rational, found.multiples))
        )
        exact = scaled.in_user_variables(self.target, self.floor, self.objective.height, True)
        if self.added is None:
            return exact
        once = WeightedSquares((self.added,), (Polynomial.constant(1),), np.array([[ONE]]))
        return replace(exact, squares=(*exact.squares, once))

    def without_remainder(self, budget: Budget) -> PutinarCertificate:
        structure = self.decomposition.structure
        if self.solution is None or not self.target or structure.size.seconds > MOST_SECONDS:
            return self.rounded()
        problem = Problem.of_polynomial(self.objective.scaled, [structure.module.set])
        duality = Duality(
            RelaxedProblem(problem, [structure]), Solver("native", budget), exact=True
        )
        found = duality.bound(self.solution, SLIGHTLY)
        if (
            found is None
            or found.exact is None
            or found.value < self.decomposition.floor - MOST_LOST
        ):
            return self.rounded()
        return ExactBound(
            self.objective, found.exact.rows[0], found.exact.certificates[0]
        ).rounded()


class ExactBound(Unrounded):
    """An identity that is exact already, but still in scaled coordinates."""

    def __init__(self, objective: Normalised, floor: fmpq, certificate: ScaledCertificate) -> None:
        self.target = objective.user
        self.floor = objective.in_user_units(floor)
        self._height = objective.height
        self._certificate = certificate

    def rounded(self) -> PutinarCertificate:
        return self._certificate.in_user_variables(self.target, self.floor, self._height)


def nothing(module: QuadraticModule) -> Normalised:
    """The zero objective, whose positive bounds show that a set is empty."""
    return Normalised(Polynomial({}), Expansion({}, module.family), ZERO, ONE)
