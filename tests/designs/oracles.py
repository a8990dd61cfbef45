"""Criteria computed the plain way, from the user's terms, to compare with."""

import numpy as np
import sympy as sp

import lasserre as ls

x, y, z = sp.symbols("x y z")


def cube(*variables):
    return ls.box(dict.fromkeys(variables, (-1, 1)))


def regressors(model, variables, points):
    columns = np.asarray(points, dtype=float).reshape(-1, len(variables)).T
    values = sp.lambdify(variables, list(model))(*columns)
    return np.column_stack([np.broadcast_to(value, columns.shape[1]) for value in values]) * 1.0


def information(model, variables, points, weights=None):
    table = regressors(model, variables, points)
    weights = np.full(len(table), 1 / len(table)) if weights is None else weights
    return table.T * weights @ table


def phi(matrix, q):
    values = np.linalg.eigvalsh(matrix).clip(0)
    if q == -np.inf:
        return values[0]
    return np.exp(np.log(values).mean()) if q == 0 else np.mean(values**q) ** (1 / q)


def assert_same_design(design, points, weights, tol=1e-6):
    points = np.reshape(points, (len(weights), -1))
    assert len(design.points) == len(points)
    distances = np.abs(points[:, None] - design.points).max(axis=2)
    assert distances.min(axis=1).max() < tol
    np.testing.assert_allclose(design.weights[distances.argmin(axis=1)], weights, atol=tol)


def wynn_polygon():
    side = sp.sqrt(2)
    edges = [x >= -side / 4, y >= -side / 4, 3 * x <= y + side, 3 * y <= x + side]
    return ls.Domain([*edges, x**2 + y**2 <= 1])


def cut_cube():
    return cube(x, y, z) & ls.Domain([x + y + z <= 1])


def bounded_mixture():
    return ls.box({x: (0.1, 0.6), y: (0.1, 0.7), z: (0.05, 0.5)}) & ls.simplex([x, y, z])


def covariance(blocks, ratio):
    return np.eye(len(blocks)) + ratio * np.equal.outer(blocks, blocks)


def blocked_information(table, blocks, ratio):
    """By generalised least squares, or with contrasts between the blocks as nuisance terms."""
    if ratio is not None:
        return table.T @ np.linalg.solve(covariance(blocks, ratio), table) / len(table)
    marks = np.equal.outer(blocks, np.unique(blocks)) * 1.0
    marks -= marks.mean(axis=0)
    return table.T @ (table - marks @ np.linalg.pinv(marks, 1e-10) @ table) / len(table)
