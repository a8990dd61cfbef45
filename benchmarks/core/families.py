"""The problems that are timed."""

import itertools

import numpy as np
import sympy as sp


def exponents(dim: int, degree: int) -> list[tuple[int, ...]]:
    """Monomials as sorted tuples of variables, with repetition."""
    powers = range(degree + 1)
    return [m for k in powers for m in itertools.combinations_with_replacement(range(dim), k)]


def dense(dim: int, order: int, seed: int) -> tuple[sp.Expr, list[sp.Symbol], np.ndarray]:
    """A polynomial of degree 2 * order with N(0, 1) monomial coefficients."""
    variables, terms = list(sp.symbols(f"x1:{dim + 1}")), exponents(dim, 2 * order)
    coefficients = np.random.default_rng(seed).standard_normal(len(terms))
    parts = (sp.Mul(c, *(variables[j] for j in m)) for c, m in zip(coefficients.tolist(), terms))
    return sp.Add(*parts), variables, coefficients


def double_wells(dim: int, seed: int) -> tuple[sp.Expr, list[sp.Symbol], np.ndarray, np.ndarray]:
    """The sum of (x_i^2 - 1)^2 + a_i x_i + b_i x_i x_(i+1)."""
    x, rng = list(sp.symbols(f"x1:{dim + 1}")), np.random.default_rng(seed)
    a, b = rng.normal(0, 0.5, dim), rng.normal(0, 0.5, dim - 1)
    wells = [(v**2 - 1) ** 2 + c * v for v, c in zip(x, a.tolist())]
    return sp.Add(*wells, *(c * v * w for c, v, w in zip(b.tolist(), x, x[1:]))), x, a, b


def best_chain(a: np.ndarray, b: np.ndarray) -> float:
    """The minimum of `double_wells` on [-2, 2]: dynamic programming on a grid, then a local
    solver.
    """
    from scipy.optimize import minimize

    grid = np.linspace(-1.7, 1.7, 681)
    wells, cost, choices = (grid**2 - 1) ** 2, np.zeros(len(grid)), []
    for slope, coupling in zip(a, b):
        table = (cost + wells + slope * grid)[:, None] + coupling * np.outer(grid, grid)
        choices.append(table.argmin(axis=0))
        cost = table.min(axis=0)
    path = [int((cost + wells + a[-1] * grid).argmin())]
    for choice in reversed(choices):
        path.append(choice[path[-1]])

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = 4 * x * (x**2 - 1) + a + np.append(b * x[1:], 0) + np.append(0, b * x[:-1])
        return ((x**2 - 1) ** 2).sum() + a @ x + b @ (x[:-1] * x[1:]), gradient

    options = {"ftol": 0, "gtol": 1e-9}
    return minimize(objective, grid[path[::-1]], jac=True, method="L-BFGS-B", options=options).fun


def rosenbrock(dim: int) -> tuple[sp.Expr, list[sp.Symbol]]:
    x = list(sp.symbols(f"x1:{dim + 1}"))
    return sp.Add(*(100 * (w - v**2) ** 2 + (1 - v) ** 2 for v, w in itertools.pairwise(x))), x
