"""The kernel of a design, seen through its section of the unit l1 ball."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import cholesky, null_space, qr, solve_triangular, svd

from lasserre.common import Array

from ..inputs import (
    SLACK,
    column_norms,
    largest,
    nonzero,
    power_of_two,
    safe_cholesky,
    unit_columns,
)
from ..regression.problem import RegressionProblem
from ..regression.pursuit import least_l1
from .constant import CALL_WORK, STARTS, SearchAllowance, meet, subsets

RANK = 1e-12  # Singular values of unit columns below this count as zero.
BATCH_ENTRIES = 500_000
CLIMBS = 8


class Kernel:
    """`rows` is an orthonormal basis of the row space.

    A *mirror* of a vector e is any w with `w'h = e'h` on the kernel. It proves
    `e'h <= max(abs(w)) |h|_1` there, whatever produced it.
    """

    def __init__(self, X: Array) -> None:
        self.X = X / power_of_two(float(np.abs(X).max()))
        self.rows = _row_space(unit_columns(self.X.T).T)
        self.rank, self.p = self.rows.shape
        self.program_work = 15 * CALL_WORK + 2 * self.rank**2 * min(self.p, 3 * self.rank + 100)

    def project(self, vectors: Array) -> Array:
        return vectors - vectors @ self.rows.T @ self.rows

    def peak(self, e: Array) -> tuple[Array, Array]:
        """The point of the section that maximises `e'h`, and the mirror of e that proves it."""
        shadow = self.project(e)
        size = np.linalg.norm(shadow)
        if size <= SLACK * np.linalg.norm(e):
            return np.zeros(self.p), shadow
        equations = np.vstack([self.rows, shadow / size])
        point, dual = least_l1(RegressionProblem.of(equations, np.eye(len(equations))[-1]))
        mirror = shadow + dual[:-1] @ self.rows * (size / dual[-1]) if dual[-1] else shadow
        return on_sphere(self.project(point)), mirror

    def cheap_mirrors(self) -> Array:
        """One mirror per coordinate, as rows, from the projector or else from the Gram matrix."""
        mirrors = _best_multiples(self.rows.T @ self.rows)
        others = _best_multiples(self.X.T @ self.X)
        better = caps(others) < caps(mirrors)
        mirrors[better] = others[better]
        return mirrors

    def mirrors(self, budget: SearchAllowance) -> tuple[Array, Array]:
        """The best mirrors that half of the budget buys, and points of the section, as rows."""
        mirrors = self.cheap_mirrors()
        order = np.argsort(-caps(mirrors))
        points = [on_sphere(self.project(_unit(self.p, i))) for i in order[:STARTS]]
        count = int(budget.left / 2 // self.program_work)
        # Sharpening a small share of many coordinates would not move a bound on all of them.
        for i in order[: count if 4 * count >= self.p else min(count, 2)]:
            budget.spend(self.program_work)
            point, mirror = self.peak(_unit(self.p, i))
            mirrors[i] = min(mirror, mirrors[i], key=caps)
            points.append(point)
        return mirrors, np.array(points)

    def climb(
        self,
        points: Array,
        score: Callable[[Array], Array],
        slope: Callable[[Array], Array],
        budget: SearchAllowance,
    ) -> Array:
        """A local maximum of a convex `score` on the section, by linearising it in turn."""
        order = np.argsort(-score(points))
        best = points[order[0]]
        for point in points[order[:STARTS]]:
            for _ in range(CLIMBS):
                if not point.any() or not budget.spend(self.program_work):
                    break
                previous = point
                point = self.peak(slope(point))[0]
                best = max(best, point, key=lambda h: float(score(h)))
                if meet(float(score(previous)), float(score(point))):
                    break
        return best

    def vertex_work(self) -> float:
        size = min(self.rank + 1, self.p - self.rank)
        return subsets(self.p, self.rank + 1) * (1500 + size**3 + 30 * size**2 + 20 * self.p)

    def best_vertex(self, score: Callable[[Array], Array]) -> Array:
        """The global maximum of a convex `score` on the section."""
        tops = np.array([batch[score(batch).argmax()] for batch in self._vertices()])
        return tops[score(tops).argmax()]

    def _vertices(self) -> Iterator[Array]:
        """A vertex has at most rank + 1 nonzero entries: list those, or the zeros if fewer."""
        by_support = self.rank + 1 <= self.p - self.rank
        basis = self.rows.T if by_support else null_space(self.rows)
        size = basis.shape[1] + (1 if by_support else -1)
        choices = itertools.combinations(range(self.p), size)
        while batch := list(itertools.islice(choices, BATCH_ENTRIES // (self.p + size**2) + 1)):
            chosen = np.array(batch, dtype=np.intp)
            blocks = basis[chosen] if by_support else basis[chosen].mT
            normals = np.linalg.qr(blocks, mode="complete")[0][:, :, -1]
            if by_support:
                points = np.zeros((len(batch), self.p))
                np.put_along_axis(points, chosen, normals, axis=1)
            yield on_sphere(points if by_support else normals @ basis.T)


def _row_space(X: Array) -> Array:
    if len(X) <= X.shape[1] and (factor := safe_cholesky(X @ X.T)) is not None:
        rows = solve_triangular(factor, X, trans="T", check_finite=False)
        return solve_triangular(cholesky(rows @ rows.T), rows, trans="T", check_finite=False)
    _, values, vt = svd(unit_columns(X), full_matrices=False, check_finite=False)
    return qr((vt[values > RANK] * column_norms(X)).T, mode="economic")[0].T


def caps(mirrors: Array) -> Array:
    """The bound on `abs(h_i) / |h|_1` that each mirror proves."""
    return np.maximum(mirrors.max(axis=-1), -mirrors.min(axis=-1))


def on_sphere(points: Array) -> Array:
    """Each point over its l1 norm; one that is zero up to rounding becomes zero."""
    sizes = np.abs(points).sum(axis=-1, keepdims=True)
    return points * (sizes > SLACK) / nonzero(sizes)


def top_signs(point: Array, s: int) -> Array:
    """The signs of the s largest entries, and zero elsewhere: the slope of their l1 norm."""
    signs = np.zeros(len(point))
    top = largest(np.abs(point), s)
    signs[top] = np.where(point[top] < 0, -1.0, 1.0)
    return signs


def _unit(p: int, i: int) -> Array:
    return np.eye(1, p, i)[0]


def _best_multiples(table: Array) -> Array:
    """Rows `e_i - c * table[i]` of least sup norm, in place; `table` is zero on the kernel."""
    diagonal = table.diagonal().copy()
    np.fill_diagonal(table, 0.0)
    multiples = 1 / nonzero(diagonal + caps(table))
    table *= -multiples[:, None]
    np.fill_diagonal(table, 1 - multiples * diagonal)
    return table
