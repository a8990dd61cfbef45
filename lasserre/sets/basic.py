"""One basic semi-algebraic set, in the user's variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import sympy as sp
from flint import fmpq, fmpq_poly

from ..algebra.families import CHEBYSHEV, MONOMIALS, Family
from ..algebra.parsing import IRRATIONAL_DIGITS, to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.scaling import Scaling
from ..budget import Budget
from .box import Box
from .intervals import real_roots
from .propagation import Narrowing, Propagator
from .scaled import ScaledSet
from .units import natural_scaling

# Up to this degree, monomials on [-1, 1] lose at most a digit.
MONOMIAL_DEGREE = 4
# Where irrational coefficients were rounded, inferences allow each constraint this relative error.
IRRATIONAL_SLACK = fmpq(1, 10 ** (IRRATIONAL_DIGITS - 10))


@dataclass(frozen=True, eq=False)
class Factorisation:
    """`matrix` is L L'. The rows of L end at its diagonal, and each entry is a variable or zero."""

    matrix: Sequence[Sequence[Polynomial]]
    factor: Sequence[Sequence[Polynomial]]

    @property
    def variables(self) -> set[int]:
        return {j for row in self.factor for entry in row for j in entry.variables}

    def equality(self, i: int, j: int) -> Polynomial:
        products = (a * b for a, b in zip(self.factor[i], self.factor[j]))
        return Polynomial.total(products) - self.matrix[i][j]


@dataclass(frozen=True, eq=False)
class BasicSet:
    """The points with every g >= 0 and every h = 0. `rounded` marks irrational coefficients.

    The equalities of `factorisations` are among h. They only show a relaxation what those mean.
    """

    variables: tuple[sp.Symbol, ...]
    g: tuple[Polynomial, ...] = ()
    h: tuple[Polynomial, ...] = ()
    rounded: bool = False
    factorisations: tuple[Factorisation, ...] = ()

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def dim(self) -> int:
        return len(self.variables)

    @cached_property
    def degree(self) -> int:
        return max((p.degree for p in self.g + self.h), default=0)

    @property
    def inequalities(self) -> list[sp.Expr]:
        return [to_sympy(g, self.variables, not self.rounded) for g in self.g]

    @property
    def equalities(self) -> list[sp.Expr]:
        return [to_sympy(h, self.variables, not self.rounded) for h in self.h]

    def __and__(self, other: BasicSet) -> BasicSet:
        """The intersection with a set in the same variables."""
        rounded = self.rounded or other.rounded
        return BasicSet(self.variables, self.g + other.g, self.h + other.h, rounded)

    def over(self, variables: tuple[sp.Symbol, ...]) -> BasicSet:
        """The same constraints, in a longer or reordered list of variables."""
        if variables == self.variables:
            return self
        place = {symbol: j for j, symbol in enumerate(variables)}
        numbers = [place[symbol] for symbol in self.variables]
        g, h = (tuple(p.renumbered(numbers) for p in part) for part in (self.g, self.h))
        return BasicSet(variables, g, h, self.rounded)

    @cached_property
    def propagator(self) -> Propagator:
        inequalities = [*self.g, *self.h, *(-h for h in self.h)]
        if self.rounded:
            inequalities = [
                g + IRRATIONAL_SLACK * g.height if _has_long_coefficient(g) else g
                for g in inequalities
            ]
        return Propagator(inequalities)

    @cached_property
    def narrowings(self) -> list[Narrowing]:
        """The steps by which `box` follows from the constraints."""
        return self.propagator.from_scratch(self.dim, Budget())

    @property
    def is_plainly_empty(self) -> bool:
        return bool(self.narrowings) and self.narrowings[-1].ranges is None

    @cached_property
    def box(self) -> Box:
        """A box that holds the set, by interval propagation."""
        ranges = {j: ends for step in self.narrowings for j, ends in (step.ranges or {}).items()}
        return Box.everywhere(self.dim).with_ranges(ranges)

    @cached_property
    def two_values(self) -> dict[int, tuple[fmpq, fmpq]]:
        """The variables that an equality such as x^2 = x allows only two rational values."""
        values = {}
        for h in self.h:
            if h.degree == 2 and len(h.variables) == 1:
                (j,) = h.variables
                coefficients = [h.terms.get(word, 0) for word in ((), ((j, 1),), ((j, 2),))]
                roots = [a for a, b in real_roots(fmpq_poly(coefficients)) if a == b]
                if len(roots) == 2:
                    values[j] = (roots[0], roots[1])
        return values

    def scaling(self, objectives: Sequence[Polynomial] = (), box: Box | None = None) -> Scaling:
        """The box mapped to [-1, 1], and natural units for the variables that it leaves open."""
        box = box or self.box
        if box.bounded:
            return box.scaling
        free = [not closed for closed in box.closed]
        return natural_scaling(objectives, self.g + self.h, box.scaling, free)

    @cached_property
    def own_scaling(self) -> Scaling:
        return self.scaling()

    def scaled(self, scaling: Scaling, family: Family | None = None) -> ScaledSet:
        """The set in other coordinates. Unless told, it takes the family that suits its degree."""
        family = family or (CHEBYSHEV if self.degree > MONOMIAL_DEGREE else MONOMIALS)
        expansions = [[scaling.expand(p, family) for p in part] for part in (self.g, self.h)]
        g, h = ([p / p.height for p in part] for part in expansions)
        return ScaledSet(g, h, self.dim)


def _has_long_coefficient(g: Polynomial) -> bool:
    """Whether a coefficient has so many digits that it may be a rounded irrational number."""
    return any(value.height_bits() > 2 * IRRATIONAL_DIGITS for value in g.terms.values())
