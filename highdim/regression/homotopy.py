"""The Lasso path, one linear piece at a time.

The path is that of `|y - Xb|^2 / 2 + level |b|_1`. Every piece is computed from a QR
factorisation, so errors do not build up along it. Tied events are taken one at a time, by least
index and with steps of length zero, which is Murty's rule for the complementarity problem that
gives the next direction.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, qr_delete
from scipy.linalg.lapack import dtrtrs

from lasserre.common import Array

from ..inputs import ROUNDING

TIE = 1e-12  # Knots that agree to this relative precision are one knot.
DEPENDENT = 1e-11  # A column this close to the span of others, relative to its norm, is in it.
EXACT = 1e-13  # A residual or a contribution this small, relative to the fit, is zero.
LARGE = 200_000  # Entries of X from which updating its correlations beats recomputing them.
REFRESH = 8  # Updates between two fresh computations.
KNOTS_PER_COLUMN = 50  # Paths can be exponentially long in theory; real ones have about 2.


@dataclass(frozen=True)
class PathSegment:
    """One piece: `b = fit - level * slope` on `active`, with residual `rest + level * ray`.

    `fit` and `rest` belong to least squares on the active columns, so `rest` is orthogonal to
    `ray`. It is exactly zero once those columns fit y.
    """

    active: Array
    signs: Array
    fit: Array
    slope: Array
    rest: Array
    ray: Array

    @classmethod
    def empty(cls, y: Array) -> "PathSegment":
        nothing = np.zeros(0)
        return cls(nothing.astype(np.intp), nothing, nothing, nothing, y, np.zeros_like(y))

    def cleaned(self, y: Array, norms: Array) -> "PathSegment":
        """The same piece, with rounding errors about zero removed."""
        parts = np.abs(self.fit) * norms[self.active]
        tiny = EXACT * np.sqrt(y @ y + parts @ parts)
        rest = self.rest if self.rest @ self.rest > tiny * tiny else np.zeros_like(y)
        fit = np.where(parts > tiny, self.fit, 0.0)
        return PathSegment(self.active, self.signs, fit, self.slope, rest, self.ray)

    def coef(self, level: float, size: int) -> Array:
        values = self.fit - level * self.slope
        coef = np.zeros(size)
        coef[self.active] = np.where(values * self.signs > TIE * np.abs(self.fit), values, 0.0)
        return coef

    def residual(self, level: float) -> Array:
        return self.rest + level * self.ray

    def direction(self, level: float) -> Array:
        """The residual up to a factor, also in the limit where it vanishes."""
        return self.residual(level) if self.rest.any() else self.ray


class ActiveFactors:
    """A thin QR factorisation of the active columns."""

    def __init__(self, columns: Array) -> None:
        self.q, self.r = qr(columns, mode="economic", check_finite=False)

    def append(self, column: Array) -> bool:
        """Add a column, unless it depends on the others."""
        size = len(self.r)
        q = self.q[:, :size]
        inside = column @ q
        outside = column - q @ inside
        again = outside @ q
        outside -= q @ again
        length = np.sqrt(outside @ outside)
        if size == len(column) or length <= DEPENDENT * np.sqrt(column @ column):
            return False
        if size == self.q.shape[1]:
            self.q = np.empty((len(column), min(2 * size + 16, len(column))), order="F")
            self.q[:, :size] = q
        self.q[:, size] = outside / length
        r = np.zeros((size + 1, size + 1), order="F")
        r[:size, :size], r[:size, size], r[size, size] = self.r, inside + again, length
        self.r = r
        return True

    def delete(self, position: int) -> None:
        size = len(self.r) - 1
        if size:
            view = self.q[:, : size + 1]
            q, self.r = qr_delete(view, self.r, position, 1, "col", True, False)
            if not np.may_share_memory(q, self.q):
                self.q = q
        self.r = np.asfortranarray(self.r[:size, :size])

    def face(self, y: Array, active: Array, signs: Array) -> PathSegment:
        if not len(active):
            return PathSegment.empty(y)
        q = self.q[:, : len(active)]
        inside = y @ q
        rest = y - q @ inside
        rest -= q @ (rest @ q)
        tilt = dtrtrs(self.r, signs, trans=1)[0]
        fit = dtrtrs(self.r, inside)[0]
        slope = dtrtrs(self.r, tilt)[0]
        return PathSegment(active, signs, fit, slope, rest, q @ tilt)


def pieces(
    X: Array, y: Array, norms: Array, active: Array, signs: Array, level: float, positive: bool
) -> Iterator[tuple[PathSegment, float]]:
    """Each piece below `level`, where `active` and `signs` are optimal, with its lower end.

    If `positive`, columns enter with a plus sign only.
    """
    basis = ActiveFactors(X[:, active])
    dependent: list[int] = []
    correlations = _Correlations(X)
    for _ in range(KNOTS_PER_COLUMN * (min(X.shape) + 10)):
        face = basis.face(y, active, signs).cleaned(y, norms)
        events, entry_signs = _events(*correlations.on(face), norms, face, level, positive)
        events[dependent] = 0.0
        level = float(events.max())
        yield face, level
        if level == 0:
            return
        column = int(np.argmax(events >= level * (1 - TIE)))
        leaving = active == column
        if leaving.any():
            basis.delete(int(leaving.argmax()))
            active = active[~leaving]
            signs = signs[~leaving]
            dependent = []
        elif basis.append(X[:, column]):
            active = np.append(active, column)
            signs = np.append(signs, entry_signs[column])
        else:
            dependent.append(column)


class _Correlations:
    """`X'rest` and `X'ray`. Between neighbouring pieces both vectors move along one direction."""

    def __init__(self, X: Array) -> None:
        self.X = X
        self.age = np.inf

    def on(self, face: PathSegment) -> tuple[Array, Array]:
        if self.X.size < LARGE or self.age >= REFRESH or not self._update(face):
            self.offset, self.rate, self.age = face.rest @ self.X, face.ray @ self.X, 0
        self.face = face
        return self.offset, self.rate

    def _update(self, face: PathSegment) -> bool:
        turn = face.ray - self.face.ray
        drop = face.rest - self.face.rest
        # A short turn has an inaccurate direction, and a large drop leaves its errors behind.
        if turn @ turn <= 1e-8 * (face.ray @ face.ray) or drop @ drop > face.rest @ face.rest / 4:
            return False
        change = turn @ self.X
        self.offset, self.rate = (
            self.offset + change * (drop @ turn / (turn @ turn)),
            self.rate + change,
        )
        self.age += 1
        return True


def _events(
    offset: Array, rate: Array, norms: Array, face: PathSegment, level: float, positive: bool
) -> tuple[Array, Array]:
    """The level at which each column enters or leaves (0 for never), and the signs of entry."""
    signs = np.ones_like(offset) if positive else np.sign(offset)
    excess = signs * offset
    room = 1 - signs * rate
    enters = excess > ROUNDING * np.sqrt(face.rest @ face.rest) * norms
    excess[face.active] = -face.signs * face.fit
    room[face.active] = -face.signs * face.slope
    enters[face.active] = excess[face.active] > 0
    later = enters & (room * level > excess)
    return np.divide(excess, room, out=level * enters, where=later), signs
