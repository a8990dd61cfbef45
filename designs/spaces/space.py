"""A domain or declared factors as one geometry, in unit coordinates.

Every factor is a coordinate of one compact domain. A discrete factor spans an interval there, and
stays on its levels because nothing has a derivative in it. Where a constraint ties discrete factors
to continuous ones, each combination of their levels is a piece of that domain.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike
from sympy.logic.boolalg import Boolean

import lasserre as ls
from lasserre.common import Array

from .candidates import CandidateTable
from .factors import Factors, between
from .levels import Levels, levels
from .products import split_on_products
from .slices import Slice, rational, without_implied_bounds

MAX_TIED = 256  # Each combination of tied levels costs a region of its own.
MAX_FILTERED = 2**20  # Combinations of constrained levels are listed, at 8 bytes a factor.
INSIDE = 1e-12  # A normalised constraint holds within this: a few thousand roundings.
EMPTY = "the domain is empty: no combination of the levels satisfies the constraints"


class DesignSpace:
    """`levels` holds the unit coordinates of each discrete column; `moving` lists the others."""

    def __init__(self, domain: Any) -> None:
        if not isinstance(domain, ls.Domain | Factors):
            raise TypeError(
                "the domain must be a lasserre.Domain such as lasserre.box({x: (0, 1)}), "
                f"designs.Factors or a DataFrame of candidates, not {type(domain).__name__}"
            )
        if not domain.variables:
            raise ValueError("the domain has no variables: a design needs at least one factor")
        self.domain = domain
        self.variables = domain.variables
        self.dim = domain.dim
        self.candidates = domain if isinstance(domain, CandidateTable) else None
        self.factors = domain if isinstance(domain, Factors) else _with_levels(domain)
        self.discrete = self.factors.levels if self.factors else {}
        self.moving = np.array([j for j in range(self.dim) if j not in self.discrete], dtype=int)
        self.constrained: list[int] = []  # The discrete columns that constraints hold,
        self.combinations = np.zeros((1, 0))  # and their feasible levels, in the user's units.
        # If they are tied to continuous factors, each combination has a region of its own.
        self._regions: list[ls.CompactDomain] = []
        declared = self.factors or domain
        self.region = _region(self._hull(declared) if isinstance(declared, Factors) else declared)
        self.centre, self.scale = self.region.scaling.floats
        self.levels = {j: self.unit(j, item.values) for j, item in self.discrete.items()}

    def unit(self, columns: int | list[int] | Array, values: ArrayLike) -> Array:
        return (np.asarray(values) - self.centre[columns]) / self.scale[columns]

    def _hull(self, factors: Factors) -> ls.Domain:
        """The domain with the discrete factors relaxed. Lists the feasible combinations."""
        column = {symbol: j for j, symbol in enumerate(self.variables)}
        column |= {symbol: j for symbol, (j, _) in factors.indicators.items()}
        used = [{column[s] for s in r.free_symbols} for r in factors.constraints]
        self.constrained = sorted(set().union(*used) & set(self.discrete))
        tied = any(own & set(self.discrete) and own - set(self.discrete) for own in used)
        filters = [r for r, own in zip(factors.constraints, used) if own <= set(self.discrete)]
        self._relations = [r for r in factors.constraints if r not in filters] + factors.ranges
        if self.candidates:
            self.constrained = list(range(self.dim))
            self.combinations = np.unique(self.candidates.rows, axis=0)
        else:
            self.combinations = self._allowed(factors, filters)
        spans = [
            relation
            for j, item in self.discrete.items()
            if not (tied and j in self.constrained)
            for relation in between(self.variables[j], item.values[0], item.values[-1])
        ]
        if not tied:
            return ls.Domain(self._relations + spans, self.variables)
        if len(self.combinations) > MAX_TIED:
            raise ls.TooLarge(
                f"constraints tie {len(self.combinations):,} combinations of levels to continuous "
                f"factors; the limit is {MAX_TIED}. Declare a factor with many levels as a range, "
                "and round the run sheet to its resolution."
            )
        return ls.Domain([sp.Or(*self._tied_pieces(factors)), *spans], self.variables)

    def _allowed(self, factors: Factors, filters: list[Boolean]) -> Array:
        """The combinations of the constrained levels that pass the purely discrete constraints."""
        values = [self.discrete[j].values for j in self.constrained]
        if (count := math.prod(map(len, values))) > MAX_FILTERED:
            raise ls.TooLarge(
                f"constraints hold {count:,} combinations of levels; the limit is "
                f"{MAX_FILTERED:,}. Declare the factors with many levels as ranges."
            )
        points = np.zeros((count, self.dim))
        points[:, self.constrained] = grid(values)
        if filters:
            points = points[ls.Domain(filters, factors.symbols).contains(factors.expand(points))]
        if not len(points):
            raise ValueError(EMPTY)
        return points[:, self.constrained]

    def _tied_pieces(self, factors: Factors) -> list[Boolean]:
        pieces = []
        kept = []
        for row in self.combinations:
            point = np.zeros((1, self.dim))
            point[0, self.constrained] = row
            numbers = factors.expand(point)[0].tolist()
            exact = (rational(ls.parse(number, ()).offset) for number in numbers)
            values = dict(zip(factors.symbols, exact))
            fixed = {s: v for s, v in values.items() if s not in self._continuous}
            relations = [relation.xreplace(fixed) for relation in self._relations]
            domain = ls.Domain(relations, self._continuous)
            try:
                self._regions.append(_region(domain))
            except ValueError:
                if ls.minimize(0, domain).status != "infeasible":
                    raise
                continue
            pins = [sp.Eq(self.variables[j], values[self.variables[j]]) for j in self.constrained]
            pieces.append(sp.And(*relations, *pins))
            kept.append(row)
        if not kept:
            raise ValueError(EMPTY)
        self.combinations = np.array(kept)
        return pieces

    @cached_property
    def _continuous(self) -> list[sp.Symbol]:
        return [self.variables[j] for j in self.moving]

    @property
    def is_tied(self) -> bool:
        return bool(self._regions)

    @property
    def free(self) -> list[int]:
        """The discrete columns that no constraint holds."""
        return [j for j in self.discrete if j not in self.constrained]

    @property
    def free_levels(self) -> dict[int, Array]:
        """The options with which `listing` gives every combination of levels."""
        return {j: self.levels[j] for j in self.free}

    @cached_property
    def unconstrained(self) -> list[int]:
        """The continuous columns that reach -1 and 1, whatever the others are."""
        scaled, *others = self.region.pieces
        ends = scaled.values(np.outer([-1.0, 1.0], np.ones(self.dim))).min(axis=0)
        held = {
            j
            for p, equal, end in zip(
                scaled.inequalities + scaled.equalities, scaled.is_equality, ends
            )
            if equal or end < 0 or len(p.variables) > 1
            for j in p.variables
        }
        return [] if others else [j for j in self.moving.tolist() if j not in held]

    @property
    def is_box(self) -> bool:
        """Whether every factor takes all its values, whatever the others are."""
        return len(self.unconstrained) == len(self.moving) and not self.constrained

    def to_user(self, points: Array) -> Array:
        """Points in the user's units, with discrete factors exactly on their levels."""
        user = self.region.from_unit(points)
        for j, item in self.discrete.items():
            user[:, j] = np.array(item.values)[self.nearest_level(points, j)]
        return user

    def contains(self, points: Array, tol: float = 1e-9) -> Array:
        """Which points, in the user's units, are in the domain as it was declared."""
        if isinstance(self.domain, Factors):
            return self.domain.holds(points, tol)
        return self.domain.contains(points, tol=tol)

    def copies(self, points: Array) -> Array:
        """How many candidates lie at each of these unit points of a finite space."""
        if self.candidates is None:
            return np.ones(len(points))
        return np.array(
            [len(self.candidates.numbers_of(row)) for row in self.to_user(points)], float
        )

    def snap(self, points: Array) -> Array:
        points = points.copy() if self.levels else points
        for j, values in self.levels.items():
            points[:, j] = values[self.nearest_level(points, j)]
        return points

    def nearest_level(self, points: Array, j: int) -> Array:
        return np.searchsorted((self.levels[j][1:] + self.levels[j][:-1]) / 2, points[:, j])

    def scatter(self, points: Array, rng: np.random.Generator) -> Array:
        """Points of the region, with random feasible levels."""
        points = points.copy()
        for j in self.free:
            points[:, j] = rng.choice(self.levels[j], len(points))
        if self.constrained and not self.is_tied:
            chosen = rng.choice(self.combinations, len(points))
            points[:, self.constrained] = self.unit(self.constrained, chosen)
        return self.snap(points)

    def inside(self, points: Array) -> Array:
        """Which points, on their levels already, satisfy the constraints."""
        if len(self.unconstrained) == len(self.moving):
            found = np.abs(points[:, self.moving]).max(axis=1, initial=0.0) <= 1 + INSIDE
        else:
            found = np.any([holds(scaled, points) for scaled in self.region.pieces], axis=0)
        if self.constrained and not self.is_tied:
            rows = self.to_user(points)[:, self.constrained]
            found &= np.array([row in self._listed for row in map(tuple, rows.tolist())], bool)
        return found

    @cached_property
    def _listed(self) -> set[tuple[float, ...]]:
        return set(map(tuple, self.combinations.tolist()))

    def count(self, options: dict[int, Array]) -> int:
        """How many points `listing` gives."""
        return len(self.combinations) * math.prod(map(len, options.values()))

    def listing(self, options: dict[int, Array], chunk: int = 8192) -> Iterator[Array]:
        """Every feasible combination of levels, times all `options` of other columns, by chunks."""
        sizes = [len(self.combinations), *map(len, options.values())]
        total = self.count(options)
        for start in range(0, total, chunk):
            rest = np.arange(start, min(start + chunk, total))
            points = np.zeros((len(rest), self.dim))
            for (j, values), size in zip(options.items(), sizes[1:]):
                rest, position = np.divmod(rest, size)
                points[:, j] = values[position]
            points[:, self.constrained] = self.unit(self.constrained, self.combinations[rest])
            yield points

    @cached_property
    def _shared(self) -> ls.CompactDomain:
        if not self.discrete:
            return self.region
        return _region(ls.Domain(self._relations, self._continuous))

    def slices(self, options: dict[int, Array]) -> Iterator[Slice]:
        """The continuous region at each point of `listing(options)`."""
        each = self.count(options) // len(self.combinations)
        for number, origin in enumerate(np.vstack(list(self.listing(options)))):
            region = self._regions[number // each] if self.is_tied else self._shared
            centre, scale = region.scaling.floats
            origin[self.moving] = self.unit(self.moving, centre)
            yield Slice(
                region,
                origin,
                np.eye(self.dim)[self.moving] * (scale / self.scale[self.moving])[:, None],
            )


def _region(domain: ls.Domain) -> ls.CompactDomain:
    return ls.CompactDomain(without_implied_bounds(split_on_products(domain)))


def holds(scaled: ls.ScaledSet, points: Array, slack: float = INSIDE) -> Array:
    values = scaled.values(points)
    return np.where(scaled.is_equality, -np.abs(values), values).min(axis=1, initial=0.0) >= -slack


def grid(values: Sequence[Sequence[float]]) -> Array:
    """All combinations, one a row."""
    return np.array(list(product(*values)), dtype=float)


def _with_levels(domain: ls.Domain) -> Factors | None:
    """The domain as factors, if equalities such as z^2 = 1 make some of its variables discrete."""
    if len(domain.pieces) > 1:
        return None
    piece = domain.pieces[0]
    settings: dict[sp.Symbol, Levels | None] = dict.fromkeys(domain.variables)
    relations = []
    for h, expression in zip(piece.h, piece.equalities):
        if len(h.variables) == 1 and h.degree > 1:
            symbol = domain.variables[h.variables[0]]
            exact = {(m[0][1] if m else 0,): rational(v) for m, v in h.terms.items()}
            roots = [float(root) for root in sp.Poly(exact, symbol).real_roots()]
            if roots and settings[symbol] is None:
                settings[symbol] = levels(roots)
                continue
        relations.append(sp.Eq(expression, 0))
    if not any(settings.values()):
        return None
    return Factors(settings, [g >= 0 for g in piece.inequalities] + relations)
