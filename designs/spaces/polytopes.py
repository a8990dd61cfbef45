"""The uniform measure on a polytope, as cones over its facets, face by face."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg as la

from lasserre.common import Array

TIGHT = 1e-9  # A vertex this near a facet, in unit coordinates, lies on it.
MAX_VERTICES = 5000  # Checked against a bound on their number, before they are listed.
MAX_NODES = 300_000
MAX_FACES = 20_000  # A few seconds of recursion.


class TooManyFaces(Exception):
    """The polytope is past the size that is integrated exactly."""


class PolytopeFace(NamedTuple):
    """The union of cones from the vertex `apex` over `facets`, which lie at `heights`."""

    dim: int
    apex: Array
    volume: float
    facets: Sequence[PolytopeFace] = ()
    heights: Sequence[float] = ()


def polytope(normals: Array, offsets: Array, equal: Array) -> tuple[PolytopeFace, Array] | None:
    """The set normals @ u + offsets >= 0 (0 where `equal`) and its vertices; None if it is large.

    The set is not empty, and the normals have length 1.
    """
    from scipy.optimize import linprog
    from scipy.spatial import HalfspaceIntersection

    equal = equal.copy()
    while True:
        origin, directions = flat(normals[equal], offsets[equal])
        slopes = normals @ directions
        slacks = normals @ origin + offsets
        lengths = np.linalg.norm(slopes, axis=1)
        rows = np.flatnonzero(lengths > TIGHT)
        dim = directions.shape[1]
        if not dim:
            return PolytopeFace(0, origin, 1.0), origin[None]
        slopes = slopes[rows] / lengths[rows, None]
        slacks = slacks[rows] / lengths[rows]
        lifted = np.column_stack([-slopes, np.ones(len(rows))])
        ball = linprog(-np.eye(dim + 1)[-1], lifted, slacks, bounds=(None, None))
        if ball.x[-1] > 10 * TIGHT:
            break
        equal[rows[ball.ineqlin.marginals < -TIGHT]] = True  # These hold with equality throughout.
    if dim > 10 and math.comb(len(rows), dim) > MAX_VERTICES:
        return None
    if dim == 1:
        corners = np.array([[-slacks[slopes[:, 0] > 0].min()], [slacks[slopes[:, 0] < 0].min()]])
    else:
        corners = HalfspaceIntersection(
            -np.column_stack([slopes, slacks]), ball.x[:-1]
        ).intersections
    touching, first = np.unique(corners @ slopes.T + slacks < TIGHT, axis=0, return_index=True)
    lattice = _Lattice(
        origin + corners[first] @ directions.T, normals[rows], offsets[rows], touching
    )
    try:
        return lattice.face((1 << len(first)) - 1, directions), lattice.vertices
    except TooManyFaces:
        return None


def flat(normals: Array, offsets: Array) -> tuple[Array, Array]:
    """A point of the set normals @ u + offsets = 0, and orthonormal directions along it."""
    if not len(normals):
        return np.zeros(normals.shape[1]), np.eye(normals.shape[1])
    return la.lstsq(normals, -offsets, cond=TIGHT)[0], la.null_space(normals, TIGHT)


class _Lattice:
    """Faces are sets of vertices, held as the bits of an integer."""

    def __init__(self, vertices: Array, normals: Array, offsets: Array, touching: Array) -> None:
        self.vertices = vertices
        self._normals = normals
        self._offsets = offsets
        self._sides = [sum(1 << int(v) for v in np.flatnonzero(side)) for side in touching.T]
        self._known: dict[int, PolytopeFace] = {}

    def face(self, members: int, directions: Array) -> PolytopeFace:
        if members in self._known:
            return self._known[members]
        if len(self._known) > MAX_FACES:
            raise TooManyFaces
        apex = (members & -members).bit_length() - 1
        dim = directions.shape[1]
        parts = {
            members & side: n for n, side in enumerate(self._sides) if 0 < members & side < members
        }
        facets = []
        heights = []
        for part, n in parts.items():
            if not part >> apex & 1 and not any(part & other == part != other for other in parts):
                normal = self._normals[n] @ directions
                slack = self._normals[n] @ self.vertices[apex] + self._offsets[n]
                heights.append(float(slack / np.linalg.norm(normal)))
                known = self._known.get(part)
                facets.append(known or self.face(part, directions @ _across(normal)))
        volume = sum(h * facet.volume for h, facet in zip(heights, facets)) / dim if dim else 1.0
        self._known[members] = PolytopeFace(dim, self.vertices[apex], volume, facets, heights)
        return self._known[members]


def _across(normal: Array) -> Array:
    return np.linalg.qr(normal[:, None], mode="complete")[0][:, 1:]


def cubature(face: PolytopeFace, degree: int) -> tuple[Array, Array] | None:
    """Gauss's rule along every cone, for squares of that degree. None if it has too many nodes."""
    if not face.dim:
        return face.apex[None], np.ones(1)
    nodes, weights = np.polynomial.legendre.leggauss(degree + (face.dim + 1) // 2)
    nodes = (nodes + 1) / 2
    parts = []
    for height, facet in zip(face.heights, face.facets):
        rule = cubature(facet, degree)
        if rule is None or len(rule[1]) * len(nodes) * len(face.facets) > MAX_NODES:
            return None
        points = face.apex + nodes[:, None, None] * (rule[0] - face.apex)
        shares = np.outer(height * weights / 2 * nodes ** (face.dim - 1), rule[1])
        parts.append((points.reshape(-1, len(face.apex)), shares.ravel()))
    return np.vstack([p for p, _ in parts]), np.concatenate([w for _, w in parts])


def draw(face: PolytopeFace, cube: Array) -> Array:
    """Uniform points of the face, from uniform points of the cube with `2 * face.dim` columns."""
    if not face.dim:
        return np.tile(face.apex, (len(cube), 1))
    masses = np.cumsum([h * facet.volume for h, facet in zip(face.heights, face.facets)])
    chosen = np.searchsorted(masses[:-1], cube[:, 1] * masses[-1])
    points = np.empty((len(cube), len(face.apex)))
    for n in np.unique(chosen):
        points[chosen == n] = draw(face.facets[n], cube[chosen == n, 2:])
    return face.apex + cube[:, :1] ** (1 / face.dim) * (points - face.apex)
