"""The evidence for a lower bound on one basic set, and its conversion to an exact identity."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from flint import fmpq

from ..common import Array
from ..polynomials.exact import ONE, ZERO, Polynomial, rational, to_float
from ..polynomials.frame import Frame
from ..relaxation.assembly import Assembly, Data
from ..relaxation.limits import Size
from ..relaxation.setting import Constraint, Setting
from ..relaxation.space import Space
from ..solvers.dispatch import Solver
from .decomposition import Decomposition
from .identity import Identity
from .proof import Proof, best_floor, prove

SLIGHTLY = 1e-8  # What an exact bound may give up without a second try, relative to the objective.
SINGULAR_MARGIN = 1e-5  # What it gives up when the Gram matrices must be singular.
MOST_LOST = 1e-2  # Past this, it is another bound and not a rounding.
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
        if not np.isfinite(
            [to_float(pulled.height * len(pulled.terms)), *np.ravel(setting.frame.floats)]
        ).all():
            raise ValueError(
                "the variables or the objective overflow floating point on this domain. "
                "Use larger units, or leave a side open in place of a huge bound."
            )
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
    ceiling: fmpq | None = None  # The setting's set is the user's, cut by target <= ceiling.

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
        identity = replace(identity, ceiling=self.ceiling)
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
            "matrices are too close to singular. The floating-point bound stands; try a "
            "higher order."
        )

    def _proofs(self) -> Iterator[Proof]:
        """Proofs in the frame, the best first. One without derived constraints needs no lemma."""
        polynomial = self.target.polynomial
        if not polynomial and self.floor <= 0:
            yield Proof(ZERO, [], {})
        good = self.floor - rational(SLIGHTLY) if polynomial else ZERO
        if self.proof and not self.proof.derived():
            yield self.proof
        proofs = [self.proof] if self.proof else []
        weights = (weight for part in self.setting.weights(self.order) for weight in part)
        derived = any(factor.derived for weight in weights for factor in weight.factors)
        for setting in [self._declared] * derived + [self.setting]:
            space, proof = Space(setting, self.order, self.flips), None
            if polynomial:
                data = Data.of_polynomial(space.vector(polynomial), unit_mass=True)
                own = setting is self.setting
                assembly = Assembly([space], data, pruned=not own)
                found = self.decomposition if own else None
                proof = (
                    None
                    if assembly.impossible
                    else best_floor(assembly, polynomial, Solver(), found)
                )
            floor = self.floor - rational(SINGULAR_MARGIN) if polynomial else ONE
            if proof := proof or prove(space, polynomial, floor, Solver()):
                proofs.append(proof)
                if proof.floor > good:
                    yield proof
        usable = (p for p in proofs if not polynomial or p.floor > self.floor - rational(MOST_LOST))
        yield from sorted(usable, key=lambda proof: -proof.floor)

    @cached_property
    def _declared(self) -> Setting:
        declared = copy.copy(self.setting)
        declared.derive = False
        return declared

    def _lemma(self, constraint: Constraint) -> Identity | None:
        setting = self._declared
        for order in range(setting.shift, max(self.order, setting.shift + LEMMA_ORDERS) + 1):
            if not Size.of_cliques(setting.cliques, setting.dim, order).fits:
                break
            if proof := prove(Space(setting, order), constraint.scaled, ZERO, Solver()):
                return proof.identity(setting, constraint.user, ZERO, constraint.height)
        return None
