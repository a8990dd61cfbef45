"""Exact integrals of monomials over the basic sets that have closed forms, and over their unions.

A set is a product of factors, one for each group of variables that its constraints link. The
measure is volume on the pieces of the largest dimension: length, area and so on, or a count.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np
import sympy as sp
from flint import fmpq

from ..algebra.definite import is_positive_semidefinite
from ..algebra.parsing import read_number, to_rational, to_sympy
from ..algebra.polynomial import Polynomial, Word, degree_of
from ..algebra.rationals import ONE, ZERO, to_float
from ..algebra.system import System
from ..common import Array
from .basic import BasicSet
from .polytope import Face, NoClosedForm, Unbounded

# The parts of a union are taken to overlap in at most this many ways.
MOST_OVERLAPS = 2000


class Factor(ABC):
    """A set in some linked variables, which are numbered from zero. If it is empty, `dim` is -1."""

    dim: int

    @abstractmethod
    def integrals(self, words: Sequence[Word]) -> list[sp.Expr]:
        """The integrals of monomials."""

    @abstractmethod
    def draw(self, cube: Array) -> Array:
        """Uniform points, from uniform points of a cube with two columns for each variable."""

    def means(self, words: Sequence[Word], bits: int) -> list[fmpq]:
        """The means of monomials, to about that many bits."""
        means = (value / self.volume for value in self.integrals(words))
        return [read_number(m if m.is_Rational else m.evalf(bits // 3)) for m in means]

    @cached_property
    def volume(self) -> sp.Expr:
        return self.integrals([()])[0]


class LineSubset(Factor):
    """Intervals with algebraic ends, or failing those, points."""

    def __init__(self, g: Sequence[Polynomial], h: Sequence[Polynomial]) -> None:
        x = sp.Dummy()
        inequalities = [sp.Poly(to_sympy(p, [x]), x) for p in (*g, *h, *(-p for p in h))]
        zeros = [set(p.real_roots()) for p in inequalities]
        ends = sorted(set().union(*zeros), key=lambda root: root.evalf(60))
        near = [end if end.is_Rational else sp.Rational(end.evalf(60)) for end in ends] or [0]
        probes = [near[0] - 1, *((a + b) / 2 for a, b in pairwise(near)), near[-1] + 1]
        inside = [all(p.eval(probe) >= 0 for p in inequalities) for probe in probes]
        if inside[0] or inside[-1]:
            raise Unbounded
        self.intervals = [pair for pair, kept in zip(pairwise(ends), inside[1:]) if kept]
        self.points = [
            end
            for end, probe in zip(ends, probes)
            if all(end in own or p.eval(probe) > 0 for p, own in zip(inequalities, zeros))
        ]
        self.dim = 1 if self.intervals else 0 if self.points else -1

    def integrals(self, words: Sequence[Word]) -> list[sp.Expr]:
        return [self._integral(degree_of(word)) for word in words]

    def _integral(self, k: int) -> sp.Expr:
        if self.intervals:
            return sp.Add(*(b ** (k + 1) - a ** (k + 1) for a, b in self.intervals)) / (k + 1)
        return sp.Add(*(point**k for point in self.points))

    def draw(self, cube: Array) -> Array:
        if self.intervals:
            return _from_intervals(np.array(self.intervals, dtype=float), cube[:, :1])
        return np.array(self.points, dtype=float)[(cube[:, :1] * len(self.points)).astype(int)]


def _from_intervals(ends: Array, uniform: Array) -> Array:
    stops = np.cumsum(np.diff(ends))
    along = uniform * stops[-1]
    chosen = np.searchsorted(stops[:-1], along)
    return ends[chosen, 1] - stops[chosen] + along


class Polytope(Factor):
    def __init__(self, g: Sequence[Polynomial], h: Sequence[Polynomial], count: int) -> None:
        self._face = Face.of([*h, *(-p for p in h), *g], count)
        self.dim = len(self._face.edges) if self._face else -1
        self.vertices = self._face.vertices if self._face else []

    def integrals(self, words: Sequence[Word]) -> list[sp.Expr]:
        assert self._face is not None
        return [self.volume * to_rational(mean) for mean in self._face.means(words)]

    def means(self, words: Sequence[Word], bits: int) -> list[fmpq]:
        assert self._face is not None
        return self._face.means(words, bits)

    @cached_property
    def volume(self) -> sp.Expr:
        assert self._face is not None
        return to_rational(self._face.volume) * sp.sqrt(to_rational(self._face.squared_unit))

    def draw(self, cube: Array) -> Array:
        assert self._face is not None
        return self._face.draw(cube)


class Radial(Factor):
    """Levels of s = sum of a_j y_j^(p_j), for even p_j, perhaps with signs of some y_j.

    The y_j are the variables after a shear and a shift. By Dirichlet's formula, with
    b_j = (k_j + 1) / p_j, the integral of y^k over the positive orthant below the level s is

        s^(sum of b_j) * product of (Gamma(b_j) / (p_j a_j^(b_j))) / Gamma(1 + sum of b_j).

    That on a sphere is its derivative in the radius.
    """

    def __init__(
        self, g: Sequence[Polynomial], h: Sequence[Polynomial], count: int, slack: fmpq
    ) -> None:
        curved = next(p for p in (*h, *g) if p.degree > 1)
        self._images = _diagonalising(curved, count)
        form = curved.composed(self._images)
        form = form - form.offset
        form = form / next(iter(form.terms.values()))
        self._terms = {word[0][0]: (word[0][1], a) for word, a in form.terms.items()}
        is_diagonal = len(form.terms) == len(self._terms) == count and all(
            len(word) == 1 and word[0][1] % 2 == 0 and a > 0 for word, a in form.terms.items()
        )
        if not is_diagonal:
            raise NoClosedForm
        self._signs: dict[int, int] = {}
        levels: list[Polynomial] = [Polynomial.variable(0)]
        cuts = []
        for p in (*g, *h, *(-p for p in h)):
            moved = p.composed(self._images)
            word, a = next(iter(form.terms.items()))
            slope = moved.terms.get(word, ZERO) / a
            if moved == form * slope + moved.offset:
                levels.append(Polynomial.variable(0) * slope + moved.offset)
            elif len(moved.terms) == moved.degree == 1:
                sign = 1 if moved.floats[0] > 0 else -1
                if self._signs.setdefault(moved.variables[0], sign) != sign:
                    raise NoClosedForm
            else:
                cuts.append(moved + slack * moved.height)
        try:
            self._levels = LineSubset(levels, ())
        except Unbounded:
            raise NoClosedForm if cuts else Unbounded from None
        if not all(map(self._implies, cuts)):
            raise NoClosedForm
        self.dim = count - 1 + self._levels.dim if self._levels.dim >= 0 else -1
        if self._levels.points == [0] and not self._levels.intervals:
            self.dim = 0
        elif self._levels.dim == 0 and not self._is_round:
            raise NoClosedForm

    def _implies(self, cut: Polynomial) -> bool:
        """Whether it is a half space that holds the outermost level, by Cauchy and Schwarz."""
        powers = {self._terms[j][0] for j in cut.variables}
        if cut.degree > 1 or cut.offset < 0 or (len(cut.variables) > 1 and powers != {2}):
            return False
        (power,) = powers
        reach = sum(cut.terms[((j, 1),)] ** power / self._terms[j][1] for j in cut.variables)
        return all(s <= to_rational(cut.offset**power / reach) for s in self._levels.points)

    @property
    def _is_round(self) -> bool:
        """Whether the levels are spheres. The areas of others have no closed form."""
        is_sheared = any(len(p.variables) > 1 for p in self._images.values())
        return not is_sheared and set(self._terms.values()) == {(2, 1)}

    def integrals(self, words: Sequence[Word]) -> list[sp.Expr]:
        return list(map(self._integral, words))

    def _integral(self, word: Word) -> sp.Expr:
        moved = Polynomial({word: fmpq(1)}).composed(self._images)
        if not self.dim:
            return to_rational(moved.offset)
        return sp.Add(*(to_rational(c) * self._centred(dict(w)) for w, c in moved.terms.items()))

    def _centred(self, powers: dict[int, int]) -> sp.Expr:
        if any(k % 2 and j not in self._signs for j, k in powers.items()):
            return sp.S.Zero
        total = sp.S.Zero
        value = sp.S.One
        for j, (p, a) in self._terms.items():
            k = powers.get(j, 0)
            b = sp.Rational(k + 1, p)
            halves = self._signs[j] ** k if j in self._signs else 2
            value *= halves * _axis_integral(b, p, to_rational(a))
            total += b
        if self._levels.intervals:
            radial = sp.Add(*(b**total - a**total for a, b in self._levels.intervals))
        else:
            radial = sp.Add(*(2 * total * s ** (total - sp.S.Half) for s in self._levels.points))
        return value * radial / sp.gamma(1 + total)

    def draw(self, cube: Array) -> Array:
        """The shares a_j y_j^(p_j) / s have Dirichlet's law, as normalised gamma variables do."""
        from scipy.special import gammaincinv, ndtri

        count = len(self._terms)
        powers = np.array([self._terms[j][0] for j in range(count)])
        weights = np.array([to_float(self._terms[j][1]) for j in range(count)])
        uniform = cube[:, :count]
        if set(powers) == {2}:
            gammas = ndtri(uniform) ** 2
        else:
            gammas = gammaincinv(1 / powers, np.abs(2 * uniform - 1))
        total = (1 / powers).sum()
        if self._levels.intervals:
            ends = np.array(self._levels.intervals, dtype=float) ** total
            levels = _from_intervals(ends, cube[:, count, None]) ** (1 / total)
        else:
            spheres = np.array(self._levels.points, dtype=float)
            stops = np.cumsum(spheres ** (total - 0.5))
            levels = spheres[np.searchsorted(stops[:-1], cube[:, count, None] * stops[-1])]
        y = (levels * gammas / gammas.sum(axis=1, keepdims=True) / weights) ** (1 / powers)
        for j in range(count):
            y[:, j] *= self._signs.get(j) or np.sign(uniform[:, j] - 0.5)
        return System(list(self._images.values()), count).values(y)


@cache
def _axis_integral(b: sp.Rational, power: int, weight: sp.Rational) -> sp.Expr:
    return sp.gamma(b) / power * weight**-b


def _diagonalising(p: Polynomial, count: int) -> dict[int, Polynomial]:
    """x in terms of y, by completing the highest power of each variable in turn."""
    images = {j: Polynomial.variable(j) for j in range(count)}
    for j in range(count):
        top = max(dict(word).get(j, 0) for word in p.terms)
        leading = p.terms.get(((j, top),))
        if top < 2 or leading is None:
            raise NoClosedForm
        below = {
            tuple(pair for pair in word if pair[0] != j): value
            for word, value in p.terms.items()
            if dict(word).get(j, 0) == top - 1
        }
        step = {j: Polynomial.variable(j) - Polynomial(below) / (top * leading)}
        p = p.composed(step)
        images = {k: image.composed(step) for k, image in images.items()}
    return images


class ClosedForm:
    """The integrals over one basic set. `NoClosedForm` if they are not known.

    A constraint that would cut off at most the share `slack` of the set's size is ignored.

    Attributes:
        dim: The dimension of the set, which is -1 if it is empty.

    >>> import lasserre as ls
    >>> disc = ClosedForm(ls.ball(sp.symbols("x y")).pieces[0])
    >>> disc.volume, disc.integrals([((0, 2),)])
    (pi, [pi/4])
    """

    def __init__(self, basic_set: BasicSet, slack: fmpq = ZERO) -> None:
        self._factors: list[tuple[dict[int, int], Factor]] = []
        self._count = basic_set.dim
        self.dim = -1
        if basic_set.is_plainly_empty:
            return
        graph = nx.empty_graph(basic_set.dim)
        for p in basic_set.g + basic_set.h:
            nx.add_path(graph, p.variables)
        for group in nx.connected_components(graph):
            places = {j: k for k, j in enumerate(sorted(group))}
            g, h = (
                [p.renumbered(places) for p in part if p.variables and p.variables[0] in group]
                for part in (basic_set.g, basic_set.h)
            )
            factor = _factor(g, h, len(group), slack)
            if factor.dim < 0:
                return
            self._factors.append((places, factor))
        self.dim = sum(factor.dim for _, factor in self._factors)

    @property
    def volume(self) -> sp.Expr:
        """The volume, or on a set of lower dimension, its area, length or count."""
        return sp.Mul(*(factor.volume for _, factor in self._factors))

    def integrals(self, words: Sequence[Word]) -> list[sp.Expr]:
        """Those of monomials, each of which is a tuple of (variable, power) pairs."""
        return self._products(words, lambda factor, own: factor.integrals(own), sp.S.One)

    def means(self, words: Sequence[Word], bits: int) -> list[fmpq]:
        """The means of monomials, to about that many binary places if the set is of unit size."""
        return self._products(words, lambda factor, own: factor.means(own, bits), ONE)

    def _products(
        self, words: Sequence[Word], values: Callable[[Factor, list[Word]], list[Any]], one: Any
    ) -> list[Any]:
        products = [one] * len(words)
        for places, factor in self._factors:
            parts = [tuple((places[j], k) for j, k in word if j in places) for word in words]
            distinct = list(set(parts))
            known = dict(zip(distinct, values(factor, distinct)))
            products = [product * known[part] for product, part in zip(products, parts)]
        return products

    def draw(self, cube: Array) -> Array:
        """Uniform points, from uniform points of a cube with two columns for each variable."""
        points = np.empty((len(cube), self._count))
        for places, factor in self._factors:
            own, cube = np.hsplit(cube, [2 * len(places)])
            points[:, list(places)] = factor.draw(own)
        return points


def _factor(g: list[Polynomial], h: list[Polynomial], count: int, slack: fmpq) -> Factor:
    g = [side for p in g for side in _as_bounds(p, count, slack)]
    curved = [p for p in g if p.degree > 1]
    is_flat = all(p.degree == 1 for p in h)
    if is_flat and not curved:
        return Polytope(g, h, count)
    if count == 1:
        return LineSubset(g, h)
    try:
        return Radial(g, h, count, slack)
    except Unbounded:
        raise
    except NoClosedForm:
        pass
    if is_flat and all(map(_is_concave_quadratic, curved)):
        with suppress(Unbounded):
            polytope = Polytope([p for p in g if p.degree == 1], h, count)
            if all(p(v) >= -slack * p.height for p in curved for v in polytope.vertices):
                return polytope
    raise NoClosedForm


def _as_bounds(p: Polynomial, count: int, slack: fmpq) -> list[Polynomial]:
    """A constraint such as x^2 <= 1 as two linear ones, and any other as it is."""
    if len(p.variables) > 1 or not _is_concave_quadratic(p):
        return [p]
    (j,) = p.variables
    lower, upper = BasicSet((None,) * count, (p,)).box[j]
    if lower is None or upper is None or p({j: lower}) + p({j: upper}) < -slack * p.height:
        return [p]
    return [Polynomial.variable(j) - lower, -Polynomial.variable(j) + upper]


def _is_concave_quadratic(p: Polynomial) -> bool:
    if p.degree != 2:
        return False
    hessian = np.full((p.variables[-1] + 1,) * 2, ZERO)
    for word, value in p.terms.items():
        if degree_of(word) == 2:
            hessian[word[0][0], word[-1][0]] += value
            hessian[word[-1][0], word[0][0]] += value
    return is_positive_semidefinite(-hessian)


def signed_parts(pieces: Sequence[BasicSet]) -> list[tuple[int, ClosedForm]]:
    """Sets whose integrals, with these signs, add up to those over a union.

    This is inclusion and exclusion, without the overlaps of a lower dimension.
    """
    products = [(piece, ClosedForm(piece)) for piece in pieces]
    dim = max(product.dim for _, product in products)
    parts: list[tuple[int, BasicSet, ClosedForm]] = []
    for piece, product in products:
        if product.dim < max(dim, 0):
            continue
        for sign, earlier, _ in list(parts):
            both = earlier & piece
            if both.dim - len(both.box.fixed) >= dim and (overlap := ClosedForm(both)).dim == dim:
                parts.append((-sign, both, overlap))
        parts.append((1, piece, product))
        if len(parts) > len(pieces) + MOST_OVERLAPS:
            raise NoClosedForm
    return [(sign, product) for sign, _, product in parts]
