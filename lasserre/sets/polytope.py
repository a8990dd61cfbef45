"""Exact integrals over a polytope with rational data.

Its vertices come from the double description method. A face F of dimension k is then a union of
pyramids, with one apex v, over its facets G. Let H(F) be the series in t whose part of degree d is
binomial(k + d, d) times the mean of (t . x)^d on F. Euler's identity, used as in Lasserre's
"Integration on a convex polytope", gives

    H(F) = (sum of share(G) H(G)) / (1 - t . v),

where share(G) is the pyramid's part of the volume of F.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from flint import fmpq, fmpq_mat

from ..algebra.polynomial import Polynomial, Word, degree_of
from ..algebra.rationals import ONE, ZERO, to_float
from ..budget import TooLarge
from ..common import Array

MOST_VERTICES = 5000
MOST_FACES = 100_000

Vector = list[fmpq]


class NoClosedForm(ValueError):
    """The integrals over a set are not known exactly."""


class Unbounded(NoClosedForm):
    """A set has no finite integrals."""


def vertices_of(inequalities: Sequence[Polynomial], dim: int) -> list[tuple[Vector, int]]:
    """Each vertex, with a number whose bit k + 1 says that inequality k is active there."""
    rows = [[ONE] + [ZERO] * dim]
    rows += [[g.offset, *(g.terms.get(((j, 1),), ZERO) for j in range(dim))] for g in inequalities]
    lines = [[fmpq(int(i == j)) for j in range(dim + 1)] for i in range(dim + 1)]
    rays: list[tuple[Vector, int]] = []
    for k, row in enumerate(rows):
        crossing = next((line for line in lines if _dot(row, line)), None)
        if crossing is None:
            rays = _cut(rays, row, 1 << k, dim - 1 - len(lines))
            continue
        lines.remove(crossing)
        crossing = [x / _dot(row, crossing) for x in crossing]
        lines = [_onto_plane(line, crossing, row) for line in lines]
        rays = [(_onto_plane(ray, crossing, row), active | 1 << k) for ray, active in rays]
        rays.append((crossing, (1 << k) - 1))
    found = [([x / ray[0] for x in ray[1:]], active) for ray, active in rays if ray[0]]
    if found and (lines or len(found) < len(rays)):
        raise Unbounded
    return found


def _dot(a: Vector, b: Vector) -> fmpq:
    return sum((x * y for x, y in zip(a, b) if x), ZERO)


def _onto_plane(vector: Vector, along: Vector, row: Vector) -> Vector:
    step = _dot(row, vector) / _dot(row, along)
    return [x - step * y for x, y in zip(vector, along)]


def _cut(
    rays: list[tuple[Vector, int]], row: Vector, bit: int, least_shared: int
) -> list[tuple[Vector, int]]:
    """The extreme rays of a cone's part in a half space: those in it, and one for each cut edge."""
    sides = [_dot(row, ray) for ray, _ in rays]
    kept = [(ray, active | bit * (not s)) for (ray, active), s in zip(rays, sides) if s >= 0]
    above, below = ([one for one, s in zip(rays, sides) if sign * s > 0] for sign in (1, -1))
    for (inner, first), (outer, second) in product(above, below):
        shared = first & second
        if shared.bit_count() >= least_shared and sum(a & shared == shared for _, a in rays) == 2:
            ray = _onto_plane(outer, inner, row)
            size = max(map(abs, ray))
            kept.append(([x / size for x in ray], shared | bit))
            if len(kept) > MOST_VERTICES:
                raise TooLarge(
                    f"the polytope has over {MOST_VERTICES:,} vertices, which is the limit for "
                    "exact integrals. Estimate the integral by sampling."
                )
    return kept


class Face:
    """`volume` is in units of the parallelotope that the `edges` span.

    `members` marks its own among the whole polytope's `vertices`, by bits. `known` holds the faces
    that were met before.
    """

    def __init__(
        self,
        members: int,
        vertices: Sequence[Vector],
        planes: Sequence[int],
        known: dict[int, Face],
    ) -> None:
        known[members] = self
        if len(known) > MOST_FACES:
            raise TooLarge(
                f"the polytope has over {MOST_FACES:,} faces, which is the limit for exact "
                "integrals. Estimate the integral by sampling."
            )
        self.vertices = vertices
        first = members & -members
        self.apex = vertices[first.bit_length() - 1]
        sections = {members & plane for plane in planes} - {0, members}
        facets = [s for s in sections if not any(s != t and s & t == s for t in sections)]
        bases = [known.get(s) or Face(s, vertices, planes, known) for s in facets if not s & first]
        frames = [[*base.edges, [a - b for a, b in zip(self.apex, base.apex)]] for base in bases]
        self.edges: list[Vector] = frames[0] if frames else []
        self.volume = ONE
        self._shares: list[tuple[Face, fmpq]] = []
        if frames:
            across = fmpq_mat(self.edges).transpose()
            dets = [abs((fmpq_mat(frame) * across).det()) for frame in frames]
            volumes = [b.volume * det / dets[0] / len(self.edges) for b, det in zip(bases, dets)]
            self.volume = sum(volumes, ZERO)
            self._shares = [(base, own / self.volume) for base, own in zip(bases, volumes)]

    @classmethod
    def of(cls, inequalities: Sequence[Polynomial], dim: int) -> Face | None:
        """The whole polytope, or None if it is empty."""
        found = vertices_of(inequalities, dim)
        planes = [
            sum(1 << i for i, (_, active) in enumerate(found) if active >> k & 1)
            for k in range(1, len(inequalities) + 1)
        ]
        return cls((1 << len(found)) - 1, [v for v, _ in found], planes, {}) if found else None

    @property
    def squared_unit(self) -> fmpq:
        """The square of the volume of the parallelotope."""
        return (
            (fmpq_mat(self.edges) * fmpq_mat(self.edges).transpose()).det() if self.edges else ONE
        )

    def means(self, words: Sequence[Word], bits: int | None = None) -> list[fmpq]:
        """The means of monomials. With `bits`, each step is rounded to that many binary places.

        That is far quicker where exact numbers would grow to thousands of digits.
        """
        places, steps = _divisors(words)
        unit = 1 << (bits or 0)
        known: dict[Face, Array] = {}

        def number(x: fmpq) -> fmpq | int:
            return x if bits is None else int((x * unit).floor())

        def rescaled(products: Array) -> Array:
            return products if bits is None else products >> bits

        def series(face: Face) -> Array:
            if face not in known:
                total = np.zeros(len(places), dtype=object)
                for base, share in face._shares:
                    total += series(base) * number(share)
                total = rescaled(total)
                total[0] = unit
                apex = list(map(number, face.apex))
                for j, higher, lower in steps:
                    if apex[j]:
                        total[higher] += rescaled(total[lower] * apex[j])
                known[face] = total
            return known[face]

        found = series(self)
        dim = len(self.edges)
        return [
            fmpq(found[places[word]])
            * math.prod(math.factorial(power) for _, power in word)
            / (unit * math.perm(dim + degree_of(word), degree_of(word)))
            for word in words
        ]

    def draw(self, cube: Array) -> Array:
        """Uniform points, from uniform points of a cube with two columns for each dimension."""
        apex = np.array([to_float(x) for x in self.apex])
        if not self.edges:
            return np.tile(apex, (len(cube), 1))
        stops = np.cumsum([to_float(share) for _, share in self._shares])
        chosen = np.searchsorted(stops[:-1], cube[:, 1])
        points = np.empty((len(cube), len(apex)))
        for n in np.unique(chosen):
            points[chosen == n] = self._shares[n][0].draw(cube[chosen == n, 2:])
        return apex + cube[:, :1] ** (1 / len(self.edges)) * (points - apex)


def _divisors(words: Sequence[Word]) -> tuple[dict[Word, int], list[tuple[int, Array, Array]]]:
    """A place for each divisor of the words, and the steps that multiply by one variable.

    A step is a variable, the places of some words of one degree, and those of their quotients by
    it. The steps come by rising degree.
    """
    places: dict[Word, int] = {(): 0}
    pairs: dict[tuple[int, int], list[tuple[Word, Word]]] = {}
    stack = list(words)
    while stack:
        word = stack.pop()
        if word not in places:
            places[word] = len(places)
            for k, (j, power) in enumerate(word):
                stack.append(word[:k] + ((j, power - 1),) * (power > 1) + word[k + 1 :])
                pairs.setdefault((degree_of(word), j), []).append((word, stack[-1]))
    steps = []
    for (_, j), own in sorted(pairs.items()):
        higher, lower = np.array([(places[a], places[b]) for a, b in own]).T
        steps.append((j, higher, lower))
    return places, steps
