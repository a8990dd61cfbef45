"""Exact integrals of monomials over the basic sets that have closed forms, and over their unions.

A set is a product of factors, one for each group of variables that its constraints link. The
measure is volume on the pieces of the largest dimension: length, area and so on, or a count.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise

import networkx as nx
import sympy as sp
from flint import fmpq

from ..algebra.parsing import to_rational, to_sympy
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ZERO
from .basic import BasicSet
from .lifting.definitions import range_of
from .polytope import Face, Unbounded

# The parts of a union are taken to overlap in at most this many ways.
MOST_OVERLAPS = 2000


class NoClosedForm(ValueError):
    """The integrals over a set are not known exactly."""


class Factor(ABC):
    """A set in some linked variables, which are numbered from zero. If it is empty, `dim` is -1."""

    dim: int

    @abstractmethod
    def integral(self, word: Word) -> sp.Expr:
        """The integral of a monomial."""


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

    def integral(self, word: Word) -> sp.Expr:
        k = word[0][1] if word else 0
        if self.intervals:
            return sp.Add(*(b ** (k + 1) - a ** (k + 1) for a, b in self.intervals)) / (k + 1)
        return sp.Add(*(point**k for point in self.points))


class Polytope(Factor):
    def __init__(self, g: Sequence[Polynomial], h: Sequence[Polynomial], count: int) -> None:
        self._face = Face.of([*h, *(-p for p in h), *g], count)
        self.dim = len(self._face.edges) if self._face else -1
        if self._face:
            unit = sp.sqrt(to_rational(self._face.squared_unit))
            self._volume = to_rational(self._face.volume) * unit

    def integral(self, word: Word) -> sp.Expr:
        assert self._face is not None
        return self._volume * to_rational(self._face.mean(word))


class Radial(Factor):
    """Levels of s = sum of a_j y_j^(p_j), for even p_j, perhaps with signs of some y_j.

    The y_j are the variables after a shear and a shift. By Dirichlet's formula, with
    b_j = (k_j + 1) / p_j, the integral of y^k over the positive orthant below the level s is

        s^(sum of b_j) * product of (Gamma(b_j) / (p_j a_j^(b_j))) / Gamma(1 + sum of b_j).

    That on a sphere is its derivative in the radius.
    """

    def __init__(self, g: Sequence[Polynomial], h: Sequence[Polynomial], count: int) -> None:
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
                raise NoClosedForm
        self._levels = LineSubset(levels, ())
        self.dim = count - 1 + self._levels.dim if self._levels.dim >= 0 else -1
        if self._levels.points == [0] and not self._levels.intervals:
            self.dim = 0
        elif self._levels.dim == 0 and not self._is_round:
            raise NoClosedForm

    @property
    def _is_round(self) -> bool:
        """Whether the levels are spheres. The areas of others have no closed form."""
        is_sheared = any(len(p.variables) > 1 for p in self._images.values())
        return not is_sheared and set(self._terms.values()) == {(2, 1)}

    def integral(self, word: Word) -> sp.Expr:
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
            value *= halves * sp.gamma(b) / p * to_rational(a) ** -b
            total += b
        if self._levels.intervals:
            radial = sp.Add(*(b**total - a**total for a, b in self._levels.intervals))
        else:
            radial = sp.Add(*(2 * total * s ** (total - sp.S.Half) for s in self._levels.points))
        return value * radial / sp.gamma(1 + total)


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


class Product:
    """One basic set. If it is empty, `dim` is -1."""

    def __init__(self, basic_set: BasicSet) -> None:
        self._factors: list[tuple[dict[int, int], Factor, dict[Word, sp.Expr]]] = []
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
            factor = _factor(g, h, len(group))
            if factor.dim < 0:
                return
            self._factors.append((places, factor, {}))
        self.dim = sum(factor.dim for _, factor, _ in self._factors)

    def integral(self, word: Word) -> sp.Expr:
        values = []
        for places, factor, known in self._factors:
            own = tuple((places[j], power) for j, power in word if j in places)
            if own not in known:
                known[own] = factor.integral(own)
            values.append(known[own])
        return sp.Mul(*values)


def _factor(g: list[Polynomial], h: list[Polynomial], count: int) -> Factor:
    if all(p.degree == 1 for p in g + h):
        return Polytope(g, h, count)
    if count == 1:
        return LineSubset(g, h)
    # Bounds that the other constraints imply would hide the shape.
    box = BasicSet((None,) * count, tuple(p for p in g if p.degree > 1), tuple(h)).box
    least = [range_of(p, list(zip(box.lower, box.upper)))[0] for p in g]
    needed = [p for p, low in zip(g, least) if p.degree > 1 or low is None or low < 0]
    return Radial(needed, h, count)


def signed_parts(pieces: Sequence[BasicSet]) -> list[tuple[int, Product]]:
    """Sets whose integrals, with these signs, add up to those over a union.

    This is inclusion and exclusion, without the overlaps of a lower dimension.
    """
    products = [(piece, Product(piece)) for piece in pieces]
    dim = max(product.dim for _, product in products)
    parts: list[tuple[int, BasicSet, Product]] = []
    for piece, product in products:
        if product.dim < max(dim, 0):
            continue
        for sign, earlier, _ in list(parts):
            both = earlier & piece
            if both.dim - len(both.box.fixed) >= dim and (overlap := Product(both)).dim == dim:
                parts.append((-sign, both, overlap))
        parts.append((1, piece, product))
        if len(parts) > len(pieces) + MOST_OVERLAPS:
            raise NoClosedForm
    return [(sign, product) for sign, _, product in parts]
