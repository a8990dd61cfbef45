"""Exact integrals over a polytope with rational data.

Its vertices come from the double description method. A face F of dimension k is then a union of
pyramids, with one apex v, over its facets G. By Euler's identity, as in Lasserre's "Integration on
a convex polytope", the mean of a monomial m of degree d over F is

    (k * sum of share(G) * mean(m on G) + mean(v . grad m on F)) / (k + d),

where share(G) is the pyramid's part of the volume of F.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

from flint import fmpq, fmpq_mat

from ..algebra.polynomial import Polynomial, Word, degree_of
from ..algebra.rationals import ONE, ZERO
from ..budget import TooLarge

MOST_VERTICES = 5000
MOST_FACES = 100_000

Vector = list[fmpq]


class Unbounded(ValueError):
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

    `members` has a bit for each of its vertices. `known` holds the faces that were met before.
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
        first = members & -members
        self.apex = vertices[first.bit_length() - 1]
        self._means: dict[Word, fmpq] = {(): ONE}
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

    def mean(self, word: Word) -> fmpq:
        if not self.edges:
            return math.prod((self.apex[j] ** power for j, power in word), start=ONE)
        if word not in self._means:
            dim = len(self.edges)
            total = dim * sum((share * base.mean(word) for base, share in self._shares), ZERO)
            for k, (j, power) in enumerate(word):
                if self.apex[j]:
                    lower = word[:k] + ((j, power - 1),) * (power > 1) + word[k + 1 :]
                    total += self.apex[j] * power * self.mean(lower)
            self._means[word] = total / (dim + degree_of(word))
        return self._means[word]
