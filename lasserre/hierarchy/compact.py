"""A compact domain with a proven, tight box, and unit coordinates on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg as la

from ..algebra.basis import Basis, basis_size
from ..algebra.families import CHEBYSHEV
from ..algebra.parsing import Parser
from ..algebra.series import Series
from ..budget import TooLarge
from ..common import Array, Seed, as_count, one_thread, spawn_seeds
from ..problem.options import Options
from ..sets.basic import BasicSet
from ..sets.box import Box
from ..sets.domain import Domain
from ..sets.scaled import ScaledSet
from .boxes import Enclosure, enclose, sample
from .loop import Work, run

# Interpolation holds the square of this many terms.
SERIES_TERMS = 15_000
# The derivatives at all the points of a sample may have this many entries.
SAMPLE_ENTRIES = 2e8


class EmptyDomain(ValueError):
    """A domain is proved to have no point."""


class CompactDomain:
    """A domain that is proved compact. Its methods work in unit coordinates, within [-1, 1]^d.

    This is what `superres` and `designs` build on. It raises `ValueError` if the domain is
    empty, or cannot be proved bounded.

    >>> import lasserre as ls, sympy as sp
    >>> x, y = sp.symbols("x y")
    >>> compact = CompactDomain(ls.Domain([x >= 0, y >= 0, x + 2 * y <= 4]))
    >>> compact.upper.tolist()
    [4.0, 2.0]
    """

    @one_thread()
    def __init__(self, domain: Domain) -> None:
        if not isinstance(domain, Domain):
            raise TypeError(f"domain must be a lasserre.Domain, not {type(domain).__name__}")
        if not domain.dim:
            raise ValueError("the domain has no variables; pass `variables`")
        self.domain = domain
        self.dim = domain.dim
        enclosures = [(piece, _enclosure(piece)) for piece in domain.pieces]
        self.boxes = [(piece, found.box) for piece, found in enclosures if found.box]
        self.enclosures = [found for _, found in enclosures if found.box]
        if not self.boxes:
            raise EmptyDomain("the domain is empty: its constraints contradict each other")
        lowers, uppers = zip(*((box.lower, box.upper) for _, box in self.boxes))
        hull = Box(tuple(map(min, zip(*lowers))), tuple(map(max, zip(*uppers))))
        self.scaling = hull.invertible_scaling()
        self.lower, self.upper = hull.floats()

    @cached_property
    def pieces(self) -> list[ScaledSet]:
        """The geometry of each nonempty piece."""
        return [piece.scaled(self.scaling) for piece, _ in self.boxes]

    def to_unit(self, points: Array) -> Array:
        return self.scaling.to_unit(points)

    def from_unit(self, points: Array) -> Array:
        """Points in the user's units. Rounding never takes one outside the box."""
        return np.clip(self.scaling.from_unit(points), self.lower, self.upper)

    @one_thread()
    def sample(self, count: int, seed: Seed = 0) -> Array:
        """Feasible points from all pieces, inside them and on their boundaries. Not uniform."""
        if (count := as_count(count, "count")) * (self.dim + 1) ** 2 > SAMPLE_ENTRIES:
            raise TooLarge(f"{count:,} samples would take gigabytes. Draw them in several batches.")
        rng = np.random.default_rng(spawn_seeds(seed, 1)[0])
        share = -(-count // len(self.boxes))
        parts = []
        for scaled, (_, box), known in zip(self.pieces, self.boxes, self.enclosures):
            lower, upper = (self.to_unit(end) for end in box.floats())
            found = sample(scaled, lower, upper, share, rng)
            parts.append(found if len(found) else self.to_unit(known.points))
        points = np.vstack(parts)
        if not len(points):
            raise ValueError("no point of the domain was found: it may be empty, or extremely thin")
        return points[np.resize(rng.permutation(len(points)), count)]

    def series(self, expressions: Any, name: str = "expression") -> Series:
        """An array of sympy polynomials, converted exactly and then rounded."""
        array = np.array(expressions, dtype=object)
        parser = Parser(self.domain.variables)
        if not array.size:
            raise ValueError("expressions is empty")
        series = Series.of([parser(item, name) for item in array.flat], self.scaling)
        coefficients = series.coefficients.reshape(-1, *array.shape)
        return Series(self.scaling, series.degree, coefficients)

    def _degree(self, degree: int) -> int:
        size = basis_size(self.dim, degree := as_count(degree, "degree", at_least=0))
        if size > SERIES_TERMS:
            raise TooLarge(
                f"degree {degree} has {size:,} terms; the limit is {SERIES_TERMS:,}. Lower it."
            )
        return degree

    def chebyshev(self, degree: int) -> Series:
        """The basis of all polynomials up to a degree, in the order 1, x, y, x^2, xy, y^2."""
        degree = self._degree(degree)
        return Series(self.scaling, degree, np.eye(basis_size(self.dim, degree)))

    @one_thread()
    def interpolate(
        self, function: Callable[[Array], Array], degree: int, *, on_set: bool = False
    ) -> Series:
        """The series of a function that is a polynomial on the box, or only `on_set`."""
        degree = self._degree(degree)
        if not on_set:
            return Series.interpolating(function, degree, self.scaling)
        basis = Basis.graded(CHEBYSHEV, self.dim, degree)
        points = self.sample(2 * len(basis) + 50)
        values = np.asarray(function(points), dtype=float)
        matrix = basis.values(points)
        flat = values.reshape(len(points), -1)
        coefficients = la.lstsq(matrix, flat, cond=1e-12, lapack_driver="gelsy")[0]
        return Series(self.scaling, degree, coefficients.reshape(-1, *values.shape[1:]))


Region = CompactDomain


def _enclosure(piece: BasicSet) -> Enclosure:
    # At a cusp, another solver would spend minutes on a bound that is needed only roughly.
    options = Options.of(solver="native")
    found: list[Enclosure] = []

    def steps() -> Iterator[Work]:
        found.append((yield from enclose(piece, options)))

    run(steps(), options)
    (enclosure,) = found
    if enclosure.box is None or enclosure.box.bounded:
        return enclosure
    names = ", ".join(
        str(v) for v, closed in zip(piece.variables, enclosure.box.closed) if not closed
    )
    state = "is unbounded" if enclosure.is_unbounded else "could not be proved bounded"
    raise ValueError(
        f"the domain {state}, and a compact one is needed. Give a range for {names}, as in "
        "`domain & lasserre.box({x: (lower, upper)})`."
    )
