"""`min sum(w |b|)` subject to `|c - A b| <= t`, by the simplex method on working sets.

Its dual is `max c'u - sum(t |u|)` subject to `|A'u| <= w`. Each round factorises the basis,
prices all rows and columns, and pivots on a tableau of those that are nearest to entering.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs

from lasserre.common import Array

from ..inputs import ROUNDING, SLACK, largest, norm

FEASIBLE = 1e-12  # Error in a residual, relative to the terms that it sums, taken as rounding.
SMALL_TABLEAU = 40_000  # Entries up to which working sets save less than they cost.
USUAL_ROUNDS = 10
GROWTH = 1.3  # Past the usual rounds the working sets grow, so that the rounds cannot cycle.
WORKING_SHARE = 0.6  # Candidates for entry, per member of the first basis.
MAX_ROUNDS = 100
PIVOTS_PER_VARIABLE = 10
SHAKE = 1e-7  # The relative perturbation that ends a run of degenerate pivots.


@dataclass(frozen=True)
class ConstraintMatrix:
    """The matrix A: X with unit columns, or the Gram matrix of that, which is never formed."""

    X: Array
    norms: Array
    gram: bool

    def _columns(self, which: Array) -> Array:
        return self.X[:, which] / self.norms[which]

    def block(self, rows: Array, columns: Array) -> Array:
        if self.gram:
            return self._columns(rows).T @ self._columns(columns)
        return self._columns(columns)[rows]

    def apply(self, columns: Array, values: Array) -> Array:
        image = self.X[:, columns] @ (values / self.norms[columns])
        return image @ self.X / self.norms if self.gram else image

    def adjoint(self, rows: Array, values: Array) -> Array:
        if self.gram:
            return self.apply(rows, values)
        return np.bincount(rows, values, len(self.X)) @ self.X / self.norms


def minimize_l1(
    system: ConstraintMatrix, c: Array, t: Array, w: Array, row_sides: Array, column_sides: Array
) -> tuple[Array, Array]:
    """The primal and dual points (b, u) at the last basis, which the caller must check.

    The first basis holds the rows and columns whose sides are not zero, in equal numbers; the
    sides are the signs of their residuals and coefficients.
    """
    first_columns = np.flatnonzero(column_sides)
    extra = (
        max(40.0, len(first_columns) * WORKING_SHARE) if len(c) * len(w) > SMALL_TABLEAU else np.inf
    )
    b = np.zeros(len(w))
    u = np.zeros(len(c))
    tired = False
    failures = 0
    for done in range(MAX_ROUNDS):
        rows = np.flatnonzero(row_sides)
        columns = np.flatnonzero(column_sides)
        basis = _Basis(system.block(rows, columns))
        if basis.singular:
            break
        b = np.zeros(len(w))
        u = np.zeros(len(c))
        b[columns] = basis.solve(c[rows] - row_sides[rows] * t[rows])
        u[rows] = basis.solve(column_sides[columns] * w[columns], transposed=True)
        residual = c - system.apply(columns, b[columns])
        price = system.adjoint(rows, u[rows])
        value_noise = FEASIBLE * max(float(np.abs(c).max()), norm(b))
        price_noise = ROUNDING * max(norm(u), float(w.min()))
        row_excess = np.where(row_sides, -np.inf, np.abs(residual) - t)
        column_excess = np.where(column_sides, -np.inf, np.abs(price) - w)
        if failures > 2 or (
            (row_excess <= value_noise + 2 * SLACK * t).all()
            and (column_excess <= price_noise + 2 * SLACK * w).all()
            and (column_sides * b >= -value_noise).all()
            and (row_sides * u >= -price_noise)[t > 0].all()
        ):
            break
        near_rows = largest(row_excess, int(min(extra, len(c) - len(rows))))
        near_columns = largest(column_excess / w, int(min(extra, len(w) - len(columns))))
        # The first columns hold a feasible point, if any was known.
        near_columns = np.union1d(near_columns, first_columns[column_sides[first_columns] == 0])
        table = basis.tableau(
            system.block(rows, near_columns),
            system.block(near_rows, np.append(columns, near_columns)),
            t[rows] > 0,
        )
        moving = rows[t[rows] > 0]
        values = np.hstack(
            [
                [b[columns], column_sides[columns], w[columns], columns],
                [residual[near_rows], row_sides[near_rows], t[near_rows], ~near_rows],
            ]
        )
        prices = np.hstack(
            [
                [u[moving], row_sides[moving], t[moving], ~moving],
                [price[near_columns], column_sides[near_columns], w[near_columns], near_columns],
            ]
        )
        stuck, tired = _pivot(table, values, prices, value_noise, price_noise, tired)
        _, sides, _, labels = np.hstack([values, prices])
        labels = labels.astype(np.intp)
        column_sides[labels[labels >= 0]] = sides[labels >= 0]
        row_sides[~labels[labels < 0]] = sides[labels < 0]
        failures += stuck and extra >= len(w)
        extra *= 4 if stuck else GROWTH if done >= USUAL_ROUNDS else 1
    b[column_sides * b <= value_noise] = 0.0
    return b, u


class _Basis:
    def __init__(self, matrix: Array) -> None:
        self.size = len(matrix)
        self.singular = False
        if self.size:
            self.factor, self.order, info = dgetrf(matrix)
            self.singular = info > 0

    def solve(self, rhs: Array, transposed: bool = False) -> Array:
        if not rhs.size:
            return rhs
        return dgetrs(self.factor, self.order, rhs, trans=int(transposed))[0]

    def tableau(self, beside: Array, below: Array, moving: Array) -> Array:
        """Eliminate the basis from the blocks beside and below it. Equalities never leave it."""
        k = self.size
        top = self.solve(np.hstack([np.eye(k)[:, moving], beside]))
        bottom = -below[:, :k] @ top
        bottom[:, np.count_nonzero(moving) :] += below[:, k:]
        return np.ascontiguousarray(np.vstack([top, bottom]))


def _pivot(
    table: Array, values: Array, prices: Array, value_noise: float, price_noise: float, shake: bool
) -> tuple[bool, bool]:
    """A dual phase on perturbed prices, then a primal one. Returns (stuck, out of pivots)."""
    from .tableau import FREE, SIDE, STUCK, TIRED, WIDTH, dual_simplex

    limit = PIVOTS_PER_VARIABLE * sum(table.shape)
    _fold(prices, shake)
    dual = dual_simplex(table, values, prices, value_noise, price_noise, limit)
    prices[FREE] = (values[SIDE] * values[WIDTH]) @ table
    if dual == STUCK:
        return True, False
    _fold(values, shake)
    transposed = np.ascontiguousarray(-table.T)
    primal = dual_simplex(transposed, prices, values, price_noise, value_noise, limit)
    return primal == STUCK, TIRED in (dual, primal)


def _fold(variables: Array, shake: bool) -> None:
    """Reflect free coordinates into their limits: a perturbation that creates no ties."""
    free, side, width, _ = variables
    outside = (side == 0) & (np.abs(free) > width)
    free[outside] = width[outside] ** 2 / free[outside]
    signed = (side != 0) & (width > 0)
    free[signed] = side[signed] * np.abs(free[signed])
    if shake:
        noise = SHAKE * np.random.default_rng(0).random(len(free))
        free += noise * np.where(side == 0, -free, signed * side * np.abs(free).max())
