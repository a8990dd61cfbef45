"""A basic set in a frame, with the polynomials that weigh its sums of squares, at any order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations
from operator import mul

from flint import fmpq

from ..domains.bounds import Box, read_box
from ..domains.piece import Piece
from ..domains.shape import Shape
from ..polynomials.bases import basis_size
from ..polynomials.exact import Polynomial
from ..polynomials.frame import Frame
from .sparsity import Clique

# Products of linear constraints are added while their blocks cost at most this many times the
# moment matrix, or while the whole relaxation is tiny (in entries of the Schur complement).
PRODUCT_BUDGET = 12
FREE_WORK, MOST_PRODUCTS = 5e8, 2000
ROOM = fmpq(65, 64)  # A derived bound is left this loose, so that it has an exact proof of its own.


@dataclass(frozen=True, eq=False)
class Constraint:
    """`user >= 0` (or `= 0`), where `user` is `height * scaled` in the frame's coordinates.

    A `derived` one was not declared: it follows from the proven box.
    """

    user: Polynomial
    scaled: Polynomial
    height: fmpq
    derived: bool = False


@dataclass(frozen=True, eq=False)
class Weight:
    """A product of constraints. The empty product, 1, weighs the moment matrix."""

    factors: tuple[Constraint, ...]
    polynomial: Polynomial

    @property
    def half_degree(self) -> int:
        return math.ceil(self.polynomial.degree / 2)


class Setting:
    """With a `box`, the set is proved to lie in it, and `frame` maps it into [-1, 1]^d."""

    def __init__(
        self,
        piece: Piece,
        frame: Frame,
        chebyshev: bool,
        box: Box | None,
        *,
        tighten: bool = True,
        derive: bool = True,
        cliques: Sequence[Clique] | None = None,
    ) -> None:
        self.piece, self.frame, self.chebyshev, self.box = piece, frame, chebyshev, box
        self.tighten, self.derive, self.dim = tighten, derive, piece.dim
        self.cliques = list(cliques or [tuple(range(piece.dim))])
        self.inequalities = [self._constraint(g) for g in piece.g]
        self.equalities = [self._constraint(h) for h in piece.h]
        self._weights: dict[tuple[Constraint, ...], Weight] = {}
        self.rich_from = math.inf  # From this order on, all pairs of constraints are multiplied.
        self._derived: dict[int, Constraint] = {}

    def _constraint(self, user: Polynomial, derived: bool = False) -> Constraint:
        pulled = self.frame.pull(user, self.chebyshev)
        return Constraint(user, pulled / pulled.height, pulled.height, derived)

    @cached_property
    def shape(self) -> Shape:
        g, h = ([c.scaled for c in part] for part in (self.inequalities, self.equalities))
        return Shape(g, h, self.dim)

    @property
    def shift(self) -> int:
        """The drop in degree over which a flat moment matrix must keep its rank."""
        return max(math.ceil(self.piece.degree / 2), 1)

    def within(self, constraints: Sequence[Constraint]) -> list[list[Constraint]]:
        """For each clique, the constraints that hold only its variables."""
        members = [set(clique) for clique in self.cliques]
        homes: dict[int, list[int]] = {}
        for index, clique in enumerate(self.cliques):
            for variable in clique:
                homes.setdefault(variable, []).append(index)
        lists: list[list[Constraint]] = [[] for _ in self.cliques]
        for constraint in constraints:
            variables = constraint.user.variables
            for index in homes[variables[0]] if variables else [0]:
                if members[index].issuperset(variables):
                    lists[index].append(constraint)
        return lists

    def weights(self, order: int) -> list[list[Weight]]:
        """For each clique: 1, its constraints, and with `tighten` what is redundant but helps."""
        return [
            [self._weight(factors) for factors in [(), *self._factors(clique, own, order)]]
            for clique, own in zip(self.cliques, self.within(self.inequalities))
        ]

    def _weight(self, factors: tuple[Constraint, ...]) -> Weight:
        if factors not in self._weights:
            parts = [factor.scaled for factor in factors] or [
                Polynomial.constant(1, self.chebyshev)
            ]
            self._weights[factors] = Weight(factors, reduce(mul, parts))
        return self._weights[factors]

    def _factors(
        self, clique: Clique, own: list[Constraint], order: int
    ) -> list[tuple[Constraint, ...]]:
        if not self.tighten:
            return [(constraint,) for constraint in own]
        linear = [c for c in own if c.user.degree == 1]
        pairs = _opposite_bounds(linear)
        paired = {constraint for pair in pairs.values() for constraint in pair}
        # (x - a)(b - x) >= 0 implies both of its factors at the same order.
        factors: list[tuple[Constraint, ...]] = [(c,) for c in own if c not in paired]
        complete = len(paired) == len(linear)
        if not complete and _affordable(len(linear), len(clique), order):
            factors += combinations(linear, 2)
            complete = True
        else:
            factors += pairs.values()
        if (
            order >= self.rich_from
            and len(self.cliques) == 1
            and _is_tiny(len(own), len(clique), order)
        ):
            fitting = (
                p for p in combinations(own, 2) if p[0].user.degree + p[1].user.degree <= 2 * order
            )
            known = set(map(frozenset, factors))
            factors += [pair for pair in fitting if frozenset(pair) not in known]
        if self.box is not None and self.derive:
            loose = [j for j in clique if j not in pairs and not self._implied(j, complete)]
            factors += [(self._bound(j),) for j in loose]
        return factors

    def _implied(self, variable: int, with_linear: bool) -> bool:
        """Do the constraints of degree two, and the products, bound the variable nearly as well?"""
        box = self._quadratic_boxes[with_linear]
        lower, upper = box.lower[variable], box.upper[variable]
        if lower is None or upper is None:
            return False
        return bool(upper - lower <= 3 * self.frame.scale[variable])

    @cached_property
    def _quadratic_boxes(self) -> list[Box]:
        def kept(polynomials: Sequence[Polynomial], linear: bool, equal: bool) -> list[Polynomial]:
            return [p for p in polynomials if _bounding(p, equal) or (linear and p.degree == 1)]

        piece, boxes = self.piece, []
        for linear in (False, True):
            g, h = kept(piece.g, linear, False), kept(piece.h, linear, True)
            whole = len(g) + len(h) == len(piece.g + piece.h)
            boxes.append(piece.box if whole else read_box(g, h, self.dim))
        return boxes

    def _bound(self, variable: int) -> Constraint:
        if variable not in self._derived:
            unit = (Polynomial.variable(variable) - self.frame.centre[variable]) ** 2
            user = -unit + ROOM * self.frame.scale[variable] ** 2
            self._derived[variable] = self._constraint(user, derived=True)
        return self._derived[variable]


def _bounding(p: Polynomial, equality: bool) -> bool:
    """Is it quadratic, with every variable's square of the sign that confines it?"""
    if p.degree != 2:
        return False
    squares = [p.terms.get(((j, 2),), 0) for j in p.variables]
    return all(c < 0 for c in squares) or (equality and all(c > 0 for c in squares))


def _opposite_bounds(linear: list[Constraint]) -> dict[int, tuple[Constraint, Constraint]]:
    """For each variable that has both, its tightest lower and upper bound, if they leave room."""
    sides: dict[tuple[int, bool], tuple[fmpq, Constraint]] = {}
    for constraint in linear:
        if len(constraint.user.variables) == 1:
            (j,) = constraint.user.variables
            slope = constraint.user.terms[((j, 1),)]
            room, key = constraint.user.offset / abs(slope), (j, slope > 0)
            if key not in sides or room < sides[key][0]:
                sides[key] = (room, constraint)
    return {
        j: (constraint, sides[j, False][1])
        for (j, rising), (room, constraint) in sides.items()
        if rising and (j, False) in sides and room + sides[j, False][0] > 0
    }


def _is_tiny(constraints: int, dim: int, order: int) -> bool:
    """Are the products of all pairs of that many constraints next to free?"""
    count = math.comb(constraints, 2)
    work = count * basis_size(dim, order - 1) * basis_size(dim, 2 * order) ** 2
    return work <= FREE_WORK and count <= MOST_PRODUCTS


def _affordable(linear: int, dim: int, order: int) -> bool:
    within = math.comb(linear, 2) * basis_size(dim, order - 1) <= PRODUCT_BUDGET * basis_size(
        dim, order
    )
    return within or _is_tiny(linear, dim, order)
