"""Seeded problems of kinds that textbooks on global optimisation list."""

import itertools

import numpy as np
import sympy as sp

from .public import Model


def dot(numbers, variables) -> sp.Expr:
    return sp.Add(*(c * v for c, v in zip(np.ravel(numbers).tolist(), variables)))


def form(matrix, variables) -> sp.Expr:
    return dot(matrix, (a * b for a, b in itertools.product(variables, repeat=2)))


def unit_box(variables) -> list[sp.Expr]:
    return [*variables, *(1 - v for v in variables)]


def concave_qp(dim: int, rows: int, seed: int) -> Model:
    rng = np.random.default_rng(seed)
    x = sp.symbols(f"x:{dim}")
    A = rng.integers(-9, 10, (rows, dim))
    b = np.ceil(A @ rng.random(dim) + 5 * rng.random(rows))
    cost = dot(rng.integers(-300, 300, dim), x) - form(np.diag(rng.integers(1, 10, dim)), x)
    return Model(cost, [*x, *(int(c) - dot(a, x) for a, c in zip(A, b)), dim - sum(x)], [])


def simplex_qp(dim: int, seed: int) -> Model:
    x = sp.symbols(f"x:{dim}")
    matrix = np.triu(np.random.default_rng(seed).integers(-9, 10, (dim, dim)))
    return Model(form(matrix, x), list(x), [sum(x) - 1])


def portfolio(assets: int, seed: int) -> Model:
    """The least variance for a given mean return, without short sales."""
    rng = np.random.default_rng(seed)
    x = sp.symbols(f"x:{assets}")
    covariance = np.cov(rng.normal(0, 0.1, (assets, 2 * assets))).round(8)
    mean = dot(rng.normal(0.1, 0.1, assets).round(4), x)
    return Model(form(covariance, x), [*x, mean - 0.15], [sum(x) - 1])


def pooling(sources: int, pools: int, products: int, seed: int) -> Model:
    """Ben-Tal's form: q holds each pool's shares of the sources, and y its flows to products."""
    rng = np.random.default_rng(seed)
    q = np.reshape(sp.symbols(f"q:{sources * pools}"), (sources, pools))
    y = np.reshape(sp.symbols(f"y:{pools * products}"), (pools, products))
    flows = q @ y
    sales = y.sum(axis=0)
    cost = dot(rng.integers(5, 17, sources), flows.sum(axis=1))
    income = dot(rng.integers(12, 20, products), sales)
    impurities = rng.integers(1, 8, (2, sources)) @ flows
    quality = rng.integers(3, 6, (2, products)) * sales - impurities
    demands = 100 * rng.integers(1, 3, products) - sales
    return Model(cost - income, [*q.flat, *y.flat, *demands, *quality.flat], [*q.sum(axis=0) - 1])


def quadratic_knapsack(items: int, seed: int) -> Model:
    rng = np.random.default_rng(seed)
    x = sp.symbols(f"x:{items}")
    weights = rng.integers(1, 50, items)
    profits = np.triu(rng.integers(1, 100, (items, items)) * (rng.random((items, items)) < 0.5))
    room = int(weights.sum() // 2) - dot(weights, x)
    return Model(-form(profits, x), [room], [v**2 - v for v in x])


def quadratic_assignment(size: int, seed: int) -> Model:
    x = sp.symbols(f"x:{size**2}")
    flows, distances = np.random.default_rng(seed).integers(1, 9, (2, size, size))
    apart = 1 - np.eye(size, dtype=int)
    table = np.reshape(x, (size, size))
    once = [*table.sum(axis=0) - 1, *table.sum(axis=1) - 1]
    return Model(
        form(np.kron(flows * apart, distances * apart), x), [], once + [v**2 - v for v in x]
    )


def sparse_cubic(dim: int, terms: int, seed: int) -> Model:
    rng = np.random.default_rng(seed)
    x = sp.symbols(f"x:{dim}")
    products = [sp.Mul(*(x[j] for j in rng.choice(dim, 3, replace=False))) for _ in range(terms)]
    return Model(dot(rng.integers(-9, 10, terms), products), unit_box(x), [])


def sensor_network(sensors: int, seed: int) -> Model:
    """From noisy squared distances to three neighbours, and to the nearest corner of the square."""
    rng = np.random.default_rng(seed)
    truth = rng.random((sensors, 2))
    x = np.reshape(sp.symbols(f"x:{2 * sensors}"), (sensors, 2))
    terms = []
    for own, place in zip(x, truth):
        neighbours = np.argsort(((truth - place) ** 2).sum(axis=1))[1:4]
        corner = place.round().astype(int)
        for other, there in [*zip(x[neighbours], truth[neighbours]), (corner, corner)]:
            measured = ((there - place) ** 2).sum() * rng.normal(1, 0.05)
            terms.append((((own - other) ** 2).sum() - round(measured, 4)) ** 2)
    return Model(sp.Add(*terms), unit_box(list(x.flat)), [])


def circle_packing(count: int) -> Model:
    """The largest least squared distance t between points of the unit square."""
    x = np.reshape(sp.symbols(f"x:{2 * count}"), (count, 2))
    t = sp.Symbol("t")
    apart = [((a - b) ** 2).sum() - t for a, b in itertools.combinations(x, 2)]
    return Model(-t, [*unit_box(list(x.flat)), t, *apart], [])
