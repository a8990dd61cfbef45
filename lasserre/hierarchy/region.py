"""A compact domain with a proven, tight box, and unit coordinates on it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg as la

from ..common import Array, Seed, as_count, one_thread, spawn_seeds
from ..domains.bounds import Box
from ..domains.domain import Domain
from ..domains.piece import MONOMIAL_DEGREE, Piece
from ..domains.shape import Shape
from ..polynomials import bases
from ..polynomials.exact import Polynomial
from ..polynomials.parsing import Parser, TooLarge
from ..polynomials.series import Series
from ..solvers.dispatch import Solver
from .climb import Climb
from .presolve import proven_box
from .settings import Settings

FILLED = 0.7  # A box is tightened where samples span less than this share of it.
TIGHTEN_DIM = 10
SERIES_TERMS = 15_000  # Interpolation holds their square.
SAMPLE_ENTRIES = 2e8
SAMPLE_ROUNDS = 20


class Region:
    """A domain that is proved compact. Its methods work in unit coordinates, within [-1, 1]^d.

    This is what `superres` and `designs` build on. It raises `ValueError` if the domain is
    empty, or cannot be proved bounded.

    >>> import lasserre as ls, sympy as sp
    >>> x, y = sp.symbols("x y")
    >>> region = Region(ls.Domain([x >= 0, y >= 0, x + 2 * y <= 4]))
    >>> region.upper.tolist()
    [4.0, 2.0]
    """

    @one_thread()
    def __init__(self, domain: Domain) -> None:
        if not isinstance(domain, Domain):
            raise TypeError(f"domain must be a lasserre.Domain, not {type(domain).__name__}")
        if not domain.dim:
            raise ValueError("the domain has no variables; pass `variables`")
        self.domain, self.dim = domain, domain.dim
        self.boxes = [(piece, box) for piece in domain.pieces if (box := tight_box(piece))]
        if not self.boxes:
            raise ValueError("the domain is empty: its constraints contradict each other")
        lowers, uppers = zip(*((box.lower, box.upper) for _, box in self.boxes))
        hull = Box(tuple(map(min, zip(*lowers))), tuple(map(max, zip(*uppers))))
        self.frame = hull.frame()
        self.lower, self.upper = hull.floats()

    @cached_property
    def pieces(self) -> list[Shape]:
        """The geometry of each nonempty piece."""
        return [piece.shape(self.frame, piece.degree > MONOMIAL_DEGREE) for piece, _ in self.boxes]

    def to_unit(self, points: Array) -> Array:
        return self.frame.to_unit(points)

    def from_unit(self, points: Array) -> Array:
        """Points in the user's units. Rounding never takes one outside the box."""
        return np.clip(self.frame.from_unit(points), self.lower, self.upper)

    @one_thread()
    def sample(self, count: int, seed: Seed = 0) -> Array:
        """Feasible points from all pieces, inside them and on their boundaries. Not uniform."""
        if (count := as_count(count, "count")) * (self.dim + 1) ** 2 > SAMPLE_ENTRIES:
            raise TooLarge(f"{count:,} samples would take gigabytes. Draw them in several batches.")
        rng = np.random.default_rng(spawn_seeds(seed, 1)[0])
        share = -(-count // len(self.boxes))
        parts = []
        for shape, (piece, box) in zip(self.pieces, self.boxes):
            lower, upper = (self.to_unit(end) for end in box.floats())
            found = _sample(shape, lower, upper, share, rng)
            parts.append(found if len(found) else self.to_unit(piece.memo["points"]))
        points = np.vstack(parts)
        if not len(points):
            raise ValueError("no point of the domain was found: it may be empty, or extremely thin")
        return points[np.resize(rng.permutation(len(points)), count)]

    def series(self, expressions: Any, name: str = "expression") -> Series:
        """An array of sympy polynomials, converted exactly and then rounded."""
        array, parser = np.array(expressions, dtype=object), Parser(self.domain.variables)
        if not array.size:
            raise ValueError("expressions is empty")
        series = Series.of([parser(item, name) for item in array.flat], self.frame)
        coefficients = series.coefficients.reshape(-1, *array.shape)
        return Series(self.frame, series.degree, coefficients)

    def _degree(self, degree: int) -> int:
        size = bases.basis_size(self.dim, degree := as_count(degree, "degree", at_least=0))
        if size > SERIES_TERMS:
            raise TooLarge(
                f"degree {degree} has {size:,} terms; the limit is {SERIES_TERMS:,}. Lower it."
            )
        return degree

    def chebyshev(self, degree: int) -> Series:
        """The basis of all polynomials up to a degree, in the order 1, x, y, x^2, xy, y^2."""
        degree = self._degree(degree)
        return Series(self.frame, degree, np.eye(bases.basis_size(self.dim, degree)))

    @one_thread()
    def interpolate(
        self, function: Callable[[Array], Array], degree: int, *, on_set: bool = False
    ) -> Series:
        """The series of a function that is a polynomial on the box, or only `on_set`."""
        degree = self._degree(degree)
        if not on_set:
            return Series.interpolating(function, degree, self.frame)
        powers = bases.exponents(self.dim, degree)
        points = self.sample(2 * len(powers) + 50)
        values = np.asarray(function(points), dtype=float)
        matrix, flat = bases.vandermonde(points, powers, True), values.reshape(len(points), -1)
        coefficients = la.lstsq(matrix, flat, cond=1e-12, lapack_driver="gelsy")[0]
        return Series(self.frame, degree, coefficients.reshape(-1, *values.shape[1:]))


def _sample(
    shape: Shape, lower: Array, upper: Array, count: int, rng: np.random.Generator
) -> Array:
    parts, size = [], 0
    for attempt in range(SAMPLE_ROUNDS):
        # Reaching a little outside the box puts some points on its faces.
        draws = (
            lower + upper + 1.1 * (upper - lower) * rng.uniform(-1, 1, (4 * count + 20, len(lower)))
        ) / 2
        inside = (shape.values(draws) >= 0).all(axis=1) & ~shape.is_equality.any()
        # Favour what lies inside: projection alone puts nearly everything on the boundary.
        chosen = np.append(np.flatnonzero(inside)[: (count + 1) // 2], np.flatnonzero(~inside))
        points, arrived = shape.nearest(
            draws[np.append(chosen, np.flatnonzero(inside)[(count + 1) // 2 :])[: count + 10]]
        )
        parts.append(points[arrived])
        size += arrived.sum()
        if size >= count or (not size and attempt >= 2):
            break
    return np.vstack(parts)[:count]


def tight_box(piece: Piece) -> Box | None:
    """A proven box that the piece nearly fills, or None if the piece is proved empty."""
    if "tight box" not in piece.memo:
        piece.memo["tight box"] = _tight_box(piece)
    return piece.memo["tight box"]


def _tight_box(piece: Piece) -> Box | None:
    found = piece.box if piece.box.bounded else proven_box(piece, Solver())
    if found == "infeasible":
        return None
    if not isinstance(found, Box):
        *_, outcome = Climb(Polynomial({}), None, piece, None, Settings(all_points=False)).orders()
        if outcome.empty:
            return None
        names = ", ".join(
            str(v) for v, closed in zip(piece.variables, piece.box.closed) if not closed
        )
        state = "is unbounded" if found == "unbounded" else "could not be proved bounded"
        raise ValueError(
            f"the domain {state}, and a compact one is needed. Give a range for {names}, as in "
            "`domain & lasserre.box({x: (lower, upper)})`."
        )
    frame, ones = found.frame(), np.ones(piece.dim)
    shape = piece.shape(frame, piece.degree > MONOMIAL_DEGREE)
    points = _sample(shape, -ones, ones, 40 + 10 * piece.dim, np.random.default_rng(0))
    piece.memo["points"] = frame.from_unit(points)
    if not len(points):
        *_, outcome = Climb(Polynomial({}), None, piece, found, Settings(all_points=False)).orders()
        piece.memo["points"] = outcome.points
        return None if outcome.empty else found
    loose = (np.ptp(points, axis=0) < 2 * FILLED) & np.array(
        [a != b for a, b in zip(found.lower, found.upper)]
    )
    if loose.any() and found is piece.box and piece.dim <= TIGHTEN_DIM:
        # Samples miss narrow corners, so climb to each side before paying for a relaxation.
        for j in np.flatnonzero(loose).tolist():
            ends = [
                shape.descend(
                    shape.objective(Polynomial.variable(j) * s),
                    points[[(s * points[:, j]).argmin()]],
                    20,
                )[0]
                for s in (1, -1)
            ]
            loose[j] = ends[1][0, j] - ends[0][0, j] < 2 * FILLED
        if loose.any() and isinstance(tighter := proven_box(piece, Solver(), loose.tolist()), Box):
            return tighter
    return found
