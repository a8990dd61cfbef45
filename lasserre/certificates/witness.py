"""The evidence for a lower bound on one basic set, and its conversion to an exact identity."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

from flint import fmpq

from ..common import Array
from ..polynomials.exact import ONE, ZERO, Polynomial, rational
from ..polynomials.frame import Frame
from ..relaxation.limits import Size
from ..relaxation.setting import Constraint, Setting
from ..relaxation.space import Space
from ..solvers.dispatch import Solver
from .decomposition import Decomposition
from .identity import Identity
from .proof import Proof, prove, with_free_floor

MARGINS = (
    1e-9,
    3e-8,
    1e-6,
    1e-4,
)  # What an exact bound gives up, relative to the objective's size.
LEMMA_ORDERS = 3


class NotExact(ValueError):
    """A certificate could not be rounded to an exact one."""


@dataclass(frozen=True, eq=False)
class Scaled:
    """A polynomial that is `offset + height * polynomial` in the frame of a setting.

    `original` is in the user's monomials, or else in the coordinates of `source`.
    """

    original: Polynomial
    source: Frame | None
    polynomial: Polynomial
    offset: fmpq
    height: fmpq

    @classmethod
    def of(cls, original: Polynomial, setting: Setting, source: Frame | None = None) -> Scaled:
        pulled = setting.frame.pull(original, setting.chebyshev, source)
        varying = pulled - pulled.offset
        return cls(original, source, varying / varying.height, pulled.offset, varying.height)

    @cached_property
    def user(self) -> Polynomial:
        return self.source.push(self.original) if self.source else self.original

    @cached_property
    def spread(self) -> fmpq:
        """The Euclidean norm of the coefficients that vary: about the variation over the frame."""
        return self.height * rational(math.hypot(*self.polynomial.floats) or 1.0)

    def unscaled(self, value: fmpq) -> fmpq:
        return self.offset + self.height * value


@dataclass(frozen=True, eq=False)
class Witness:
    """`target >= bound` on a setting's set. With a zero target, the set is empty.

    Without a box, `proof` is the reason; with one, the decomposition's residual is.
    `chart` gives the setting's variables as polynomials of the user's, where they differ.
    """

    setting: Setting
    order: int
    flips: Array | None
    target: Scaled
    floor: fmpq
    decomposition: Decomposition | None
    proof: Proof | None = None
    chart: dict[int, Polynomial] = field(default_factory=dict)

    @property
    def bound(self) -> fmpq:
        return self.target.unscaled(self.floor)

    @property
    def sides(self) -> list[int]:
        source = self.proof or self.decomposition
        return [len(basis) for _, basis, _ in source.squares] if source else []

    def _in_user_variables(self, proof: Proof, lemmas: list[Identity]) -> Identity:
        target = self.target
        identity = proof.identity(self.setting, target.user, target.offset, target.height, lemmas)
        return identity.mapped(lambda p: p.composed(self.chart)) if self.chart else identity

    def approximate(self) -> Identity:
        """The identity as it was found, which holds up to its residual."""
        if self.proof or not self.decomposition:
            return self._in_user_variables(self.proof or Proof(self.floor, [], {}), [])
        return self._in_user_variables(
            Proof.copying(self.decomposition, self.setting.chebyshev), []
        )

    def identity(self) -> Identity:
        """An exact identity for a bound that is at most slightly lower."""
        for proof in self._proofs():
            lemmas = [self._lemma(constraint) for constraint in proof.derived()]
            if all(lemmas):
                return self._in_user_variables(proof, [lemma for lemma in lemmas if lemma])
        raise NotExact(
            f"the certificate of order {self.order} could not be rounded to rationals: its Gram "
            "matrices are too close to singular. The floating-point bound stands; try a higher order."
        )

    def _proofs(self) -> list[Proof]:
        setting, polynomial = self.setting, self.target.polynomial
        derived = any(
            c.derived for weights in setting.weights(self.order) for w in weights for c in w.factors
        )
        proofs = [self.proof] if self.proof else []
        if not proofs and self.decomposition:
            near = with_free_floor(setting, polynomial, self.decomposition)
            proofs = [near] if near and near.floor > self.floor - rational(MARGINS[0]) else []
        if proofs and not derived:
            return proofs
        # A proof from the declared constraints alone needs no lemma, so try for that first.
        tries = [(self._declared, MARGINS[:2])] * derived + [(setting, MARGINS)] * (not proofs)
        for one, margins in tries:
            space = Space(one, self.order, self.flips)
            floors = [self.floor - rational(margin) for margin in margins] if polynomial else [ONE]
            if proof := next(
                filter(None, (prove(space, polynomial, f, Solver()) for f in floors)), None
            ):
                return [proof]
        return proofs

    @cached_property
    def _declared(self) -> Setting:
        old = self.setting
        options = {"tighten": old.tighten, "derive": False, "cliques": old.cliques}
        return Setting(old.piece, old.frame, old.chebyshev, old.box, **options)  # type: ignore[arg-type]

    def _lemma(self, constraint: Constraint) -> Identity | None:
        setting = self._declared
        for order in range(setting.shift, max(self.order, setting.shift + LEMMA_ORDERS) + 1):
            if not Size.of([len(clique) for clique in setting.cliques], order).fits:
                break
            if proof := prove(Space(setting, order), constraint.scaled, ZERO, Solver()):
                return proof.identity(setting, constraint.user, ZERO, constraint.height)
        return None
