"""The quadratic module of a basic set in scaled coordinates: its constraints and generators."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import mul

from flint import fmpq

from ..algebra.families import CHEBYSHEV, MONOMIALS, Expansion, Family
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE
from ..algebra.scaling import Scaling
from ..sets.basic import MONOMIAL_DEGREE, BasicSet
from ..sets.box import Box
from ..sets.scaled import ScaledSet

# In cliques of this many variables orders stay low, and monomials give sparser blocks.
MONOMIAL_DIM = 7


def family_for(is_boxed: bool, dim: int, degree: int) -> Family:
    """The family for moments up to a degree, in cliques of up to `dim` variables."""
    is_low = degree <= 2 or (dim >= MONOMIAL_DIM and degree <= MONOMIAL_DEGREE + 2)
    return CHEBYSHEV if is_boxed and not is_low else MONOMIALS


@dataclass(frozen=True, eq=False)
class Constraint:
    """`user >= 0`, or `= 0`. In scaled coordinates, `user` is `height * scaled`.

    If the set does not declare it, it is the sum of `summands`, each of which a checker knows to
    be nonnegative.
    """

    user: Polynomial
    scaled: Expansion
    height: fmpq
    summands: tuple[Polynomial, ...] = ()

    @cached_property
    def is_bound(self) -> bool:
        return self.scaled.degree == 1 and len(self.scaled.variables) == 1

    @cached_property
    def room(self) -> fmpq:
        """For a bound: how far it lies from the centre, outwards."""
        return self.scaled.offset / abs(_slope(self))


@dataclass(frozen=True, eq=False)
class Generator:
    """A product of inequalities. The empty product, 1, is the generator of the moment matrix."""

    factors: tuple[Constraint, ...]
    polynomial: Expansion

    @cached_property
    def size(self) -> float:
        """A bound on it, and on the terms that were added to form it, on the unit box."""
        return math.prod(sum(map(abs, factor.scaled.floats)) for factor in self.factors)


class QuadraticModule:
    """With a `box`, the set is proved to lie in it, and `scaling` maps it into [-1, 1]^d.

    Constraints that the scaling turns into true constants are left out.
    """

    def __init__(
        self, basic_set: BasicSet, scaling: Scaling, family: Family, box: Box | None
    ) -> None:
        self.set = basic_set
        self.scaling = scaling
        self.family = family
        self.box = box
        self.dim = basic_set.dim
        self.variables = tuple(j for j, scale in enumerate(scaling.scale) if scale)
        self.declared = [self.constraint(g) for g in basic_set.g]
        self.inequalities = [g for g in self.declared if g.scaled.degree or g.scaled.offset < 0]
        self.equalities = [h for h in map(self.constraint, basic_set.h) if h.scaled]
        self._generators: dict[tuple[Constraint, ...], Generator] = {}
        self._bounds: dict[tuple[int, int], Constraint] = {}

    def expand(self, polynomial: Polynomial) -> Expansion:
        return self.scaling.expand(polynomial, self.family)

    def constraint(self, user: Polynomial) -> Constraint:
        expansion = self.expand(user)
        return Constraint(user, expansion / expansion.height, expansion.height)

    def generator(self, factors: Sequence[Constraint]) -> Generator:
        key = tuple(factors)
        if key not in self._generators:
            parts = [factor.scaled for factor in key] or [Expansion({(): ONE}, self.family)]
            self._generators[key] = Generator(key, reduce(mul, parts))
        return self._generators[key]

    def bound(self, variable: int, side: int) -> Constraint:
        """In a box, 1 + u >= 0 for side 0 and 1 - u >= 0 for side 1: the declared one, if any."""
        key = variable, side
        if key not in self._bounds:
            declared = self.declared_bounds.get(key)
            if declared is None or declared.scaled.offset != 1 or _slope(declared) not in (1, -1):
                sign = 1 - 2 * side
                scale = self.scaling.scale[variable]
                user = (
                    Polynomial.variable(variable) - self.scaling.centre[variable]
                ) * sign + scale
                unit = Expansion({(): ONE, ((variable, 1),): fmpq(sign)}, self.family)
                declared = Constraint(user, unit, scale)
            self._bounds[key] = declared
        return self._bounds[key]

    @cached_property
    def declared_bounds(self) -> dict[tuple[int, int], Constraint]:
        """The tightest lower (side 0) and upper (side 1) bound that each variable was given."""
        tightest: dict[tuple[int, int], Constraint] = {}
        for g in (g for g in self.inequalities if g.is_bound):
            key = g.scaled.variables[0], int(_slope(g) < 0)
            if key not in tightest or g.room < tightest[key].room:
                tightest[key] = g
        return tightest

    @cached_property
    def scaled_set(self) -> ScaledSet:
        """The set as local searches see it, with no redundant constraint added."""
        g, h = ([c.scaled for c in part] for part in (self.inequalities, self.equalities))
        return ScaledSet(g, h, self.dim)

    @property
    def enclosure(self) -> Box:
        """The box; or without one, the values of the fixed variables alone."""
        fixed = {j: (c, c) for j, c in enumerate(self.scaling.centre) if not self.scaling.scale[j]}
        return self.box or Box.everywhere(self.dim).with_ranges(fixed)

    @property
    def flat_shift(self) -> int:
        """The drop in degree over which a flat moment matrix must keep its rank."""
        return max(math.ceil(self.set.degree / 2), 1)


def _slope(bound: Constraint) -> fmpq:
    return bound.scaled.terms[((bound.scaled.variables[0], 1),)]
