"""Run as `python -m benchmarks.designs`. PYOPTEX_PYTHON names an interpreter that has pyoptex."""

import os
import statistics
from functools import partial
from itertools import combinations, product

import numpy as np
import sympy as sp

import designs
import lasserre as ls
from benchmarks.designs.jobs import BLOCKED, CODED, CUT_CUBE, JOBS, LARGE, LEVELS, X
from benchmarks.timing import cold, heading, row, timed

COLD = """
import designs, lasserre as ls, sympy as sp
v = sp.symbols("x y z")
domain = ls.box(dict.fromkeys(v, (-1, 1))) & ls.Domain([sum(v) <= 1])
designs.exact(designs.polynomial(v, 2), domain, runs=15)
"""


def regressors(job, points):
    columns = sp.lambdify(job.variables, job.model)(*np.transpose(points))
    return np.column_stack(np.broadcast_arrays(*columns))


def score(job, points):
    """The log determinant of the information for D, and else the criterion. Larger is better."""
    if job.criterion == "I":
        options = {"blocks": job.blocks, "variance_ratio": job.variance_ratio}
        return designs.audit(points, job.model, job.domain(), "I", **options).value
    table = regressors(job, points)
    matrix = table.T @ table / len(table)
    if job.blocks:
        marks = np.repeat(np.eye(len(job.blocks)), job.blocks, axis=0)
        if job.variance_ratio is None:
            marks -= marks.mean(axis=0)
            weighted = table - marks @ np.linalg.pinv(marks, 1e-10) @ table
        else:
            covariance = np.eye(len(table)) + job.variance_ratio * marks @ marks.T
            weighted = np.linalg.solve(covariance, table)
        matrix = table.T @ weighted / len(table)
    if job.criterion == "D":
        return np.linalg.slogdet(matrix)[1]
    return len(matrix) / np.trace(np.linalg.inv(matrix))


def exact_designs():
    heading(f"Exact designs, with their proof, beside pyoptex at {LEVELS} levels")
    JOBS[1].solve(0)
    for job in JOBS:
        seeds = range(10 if job.best_known else 1)
        times, found = zip(*(timed(partial(job.solve, s), 1, warm=False) for s in seeds))
        assert all(job.domain().contains(design.points).all() for design in found)
        ours = min(score(job, design.points) for design in found)
        note = f"{job.criterion}: {ours:.4f}"
        if job.best_known:
            assert round(ours, 3) >= job.best_known, (job.name, ours)
            note += f" at the worst of 10 seeds, best known {job.best_known:.3f}"
        name, median = f"{job.name}, {job.runs} runs", statistics.median(times)
        if "PYOPTEX_PYTHON" not in os.environ:
            row(name, median, note=f"{note}; PYOPTEX_PYTHON is not set")
            continue
        seconds, peers = job.pyoptex(3 if job.best_known else 1)
        theirs = max(score(job, points) for points in peers)
        assert ours >= theirs - 1e-9, (job.name, ours, theirs)
        target = "1x" if job.best_known else "as good"
        row(name, median, "pyoptex", seconds, target, f"{note}; pyoptex {theirs:.4f}")


def blocked_designs():
    heading("Designs in blocks, with their proof, beside pyoptex at 3 levels")
    BLOCKED[0].solve(0)
    for job in BLOCKED:
        times, found = zip(*(timed(partial(job.solve, s), 1, warm=False) for s in range(10)))
        ours = min(score(job, design.points) for design in found)
        name, note = f"{job.name}, {job.runs} runs", f"worst of 10 seeds {ours:.4f}"
        if "PYOPTEX_PYTHON" not in os.environ:
            row(name, statistics.median(times), note=note)
            continue
        seconds, peers = job.pyoptex(3, levels=3)
        theirs = max(score(job, points) for points in peers)
        note += f"; pyoptex's best of 3 {theirs:.4f}"
        row(name, statistics.median(times), "pyoptex", seconds, "2x", note)


def cube(variables, *cuts):
    return ls.box(dict.fromkeys(variables, CODED)) & ls.Domain(cuts, variables)


def proofs_and_sizes():
    heading("Large problems, each timed once")
    many = sp.symbols("x1:31")
    labels = designs.Factors(
        {x: designs.categories(list("abcd"[: 3 + (j > 6)])) for j, x in enumerate(many[:9])}
    )
    slopes = [1, 0.8, 1.3, 0.6, 1.1, 0.9, 0.7, 1.2, 1.05, 0.75, 1.15, 0.85]
    six, eight, twelve = (np.dot(slopes[:count], many[:count]) for count in (6, 8, 12))
    betas = sp.symbols("b:9")
    guess = dict(zip(betas, [0.3, 1, -0.7, 0.5, 1.3, -0.9, 0.6, 0.8, -1.1]))
    logistic = designs.nonlinear(1 / (1 + sp.exp(-np.dot(betas, [1, *X]))), guess, "binomial")
    logs = [1, *X[:5], *map(sp.log, X[:5]), *(u * v for u, v in combinations(X[:5], 2))]
    a, e, k, t = sp.symbols("a e k t")
    rng = np.random.default_rng(0)
    draws = {a: 21.8, e: rng.uniform(0.01, 0.1, 200), k: rng.uniform(0.3, 8, 200)}
    decay = designs.nonlinear(a * (sp.exp(-e * t) - sp.exp(-k * t)), draws)

    def quadratic(count, *cuts):
        return designs.polynomial(many[:count]), cube(many[:count], *cuts)

    jobs = [
        ("E, quadratic in 6 factors", "3 s", designs.optimal, (*quadratic(6), "E")),
        (
            "198 categorical terms",
            "20 s",
            designs.exact,
            (designs.polynomial(labels), labels, 1215),
        ),
        (
            "30 factors in 32 runs",
            "1",
            designs.exact,
            (designs.polynomial(many, 1), cube(many), 32),
        ),
        ("compartmental model, 200 draws", "", designs.optimal, (decay, ls.box({t: (0, 48)}))),
        ("6 factors, sum <= 1", "0.999", designs.optimal, quadratic(6, sum(X[:6]) <= 1)),
        ("8 factors, sum <= 2", "0.999", designs.optimal, quadratic(8, sum(X) <= 2)),
        (
            "12 factors, sum <= 4, 120 runs",
            "1%",
            designs.exact,
            (*quadratic(12, sum(many[:12]) <= 4), 120),
        ),
        ("6 factors, an uneven cut", "0.999", designs.optimal, quadratic(6, six <= 1.5)),
        ("8 factors, an uneven cut", "0.999", designs.optimal, quadratic(8, eight <= 2)),
        (
            "12 factors, an uneven cut, 120 runs",
            "1%",
            designs.exact,
            (*quadratic(12, twelve <= 3), 120),
        ),
        ("E, quadratic in 6 factors, 40 runs", "", designs.exact, (*quadratic(6), 40, "E")),
        ("logistic regression in 8 factors", "", designs.optimal, (logistic, cube(X))),
        (
            "logarithms of 5 factors",
            "",
            designs.optimal,
            (logs, ls.box(dict.fromkeys(X[:5], (1, 5)))),
        ),
    ]
    for name, target, call, arguments in jobs:
        ours, design = timed(partial(call, *arguments), 1, warm=False)
        note = f"proven {design.efficiency:.5f}, estimated {design.estimated_efficiency:.5f}"
        row(name, ours, target=target, note=note)


def on_grid(job):
    """The D-optimal weights on the feasible points of a grid; the log det that they reach."""
    import cvxpy as cp

    grid = np.array(list(product(np.linspace(-1, 1, LEVELS), repeat=3)))
    table = regressors(job, grid[grid.sum(axis=1) <= 1 + 1e-12])
    size, weights = table.shape[1], cp.Variable(len(table), nonneg=True)
    products = (table[:, :, None] * table[:, None]).reshape(len(table), -1)
    information = cp.reshape(weights @ products, (size, size), order="C")
    problem = cp.Problem(cp.Maximize(cp.log_det(information)), [cp.sum(weights) == 1])
    return problem.solve(solver=cp.CLARABEL)


def approximate_designs():
    heading("Approximate designs, with their proof")
    ours, design = timed(lambda: designs.optimal(CUT_CUBE.model, CUT_CUBE.domain()))
    theirs, log_det = timed(partial(on_grid, CUT_CUBE), 3)
    ratio = np.exp(log_det / len(CUT_CUBE.model)) / design.value
    assert design.efficiency >= 1 - 1e-6 and 0.999 < ratio < 1
    peer = f"CVXPY + Clarabel, {LEVELS} levels"
    row("cut cube", ours, peer, theirs, "10x", f"the grid's design is {ratio:.6f} efficient")
    x, y = sp.symbols("x y")
    side = sp.sqrt(2)
    edges = [x >= -side / 4, y >= -side / 4, 3 * x <= y + side, 3 * y <= x + side]
    cubic = designs.polynomial([x, y], 3)
    for q, method in product([0, -2], ["sliding", "hierarchy"]):
        ours, design = timed(
            lambda q=q, method=method: designs.optimal(cubic, ls.Domain(edges), q, method=method), 3
        )
        assert design.efficiency >= 1 - 1e-6
        row(f"cubic on Wynn's polygon, q = {q}, {method}", ours)


def large_and_cold():
    heading("A large design, and a new process")
    ours, design = timed(partial(LARGE.solve, 0), 1, warm=False)
    note = f"proven efficiency {design.efficiency:.3f}, estimated {design.estimated_efficiency:.3f}"
    row(f"{LARGE.name}, {LARGE.runs} runs", ours, target="30 s", note=note)
    row("cold: import, then the cut cube with 15 runs", cold(COLD, 1))


if __name__ == "__main__":
    exact_designs()
    blocked_designs()
    approximate_designs()
    proofs_and_sizes()
    large_and_cold()
