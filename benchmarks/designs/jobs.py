"""The exact-design jobs, and how pyoptex is given them."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sympy as sp

import designs
import lasserre as ls

LEVELS = 21
X = sp.symbols("x1:9")


@dataclass(frozen=True)
class Job:
    """`ranges` has a pair for each factor. In a mixture, the last is what the others leave."""

    name: str
    model: list
    ranges: list
    constraints: list
    runs: int
    criterion: str = "D"
    mixture: bool = False
    best_known: float | None = None
    blocks: list | None = None
    hard: int = 0  # So many of the first factors are hard to change.
    variance_ratio: float | None = None

    @property
    def variables(self):
        return X[: len(self.ranges)]

    def domain(self):
        """A new one each time, so that nothing proved about it is remembered."""
        total = [sp.Eq(sum(self.variables), 1)] if self.mixture else []
        box = ls.box(dict(zip(self.variables, self.ranges)))
        return box & ls.Domain([*(g >= 0 for g in self.constraints), *total], self.variables)

    def solve(self, seed):
        return designs.exact(
            self.model,
            self.domain(),
            self.runs,
            self.criterion,
            blocks=self.blocks,
            hard_to_change=self.variables[: self.hard],
            variance_ratio=self.variance_ratio,
            seed=seed,
        )

    def pyoptex(self, seeds, levels=LEVELS):
        """Its median time, with its default ten tries, and its design for each seed."""
        free = self.variables[: len(self.ranges) - self.mixture]
        lower, upper = np.array(self.ranges[: len(free)], dtype=float).T
        natural = {x: (a + b) / 2 + (b - a) / 2 * x for x, a, b in zip(free, lower, upper)}
        constraints = list(self.constraints)
        if self.mixture:
            last, (low, high) = self.variables[-1], self.ranges[-1]
            natural[last] = 1 - sum(natural.values())
            constraints += [last - low, high - last]
        job = {
            "levels": [levels] * len(free),
            "model": _tables(self.model, natural, free),
            "constraints": constraints and _tables(constraints, natural, free),
            "runs": self.runs,
            "criterion": self.criterion,
            "seeds": seeds,
            "blocks": self.blocks,
            "hard": self.hard,
            "variance_ratio": self.variance_ratio,
        }
        command = [os.environ["PYOPTEX_PYTHON"], "-P", Path(__file__).with_name("pyoptex_peer.py")]
        output = subprocess.run(
            command, input=json.dumps(job), text=True, capture_output=True, check=True
        )
        answer = json.loads(output.stdout)
        found = (lower + upper + (upper - lower) * np.array(answer["designs"])) / 2
        if self.mixture:
            found = np.concatenate([found, 1 - found.sum(axis=2, keepdims=True)], axis=2)
        return answer["time"], found


def _tables(expressions, natural, free):
    terms = [sp.Poly(sp.S(e).xreplace(natural), *free).as_dict() for e in expressions]
    monomials = sorted(set().union(*terms))
    width = max(map(sum, monomials))
    factors = [np.repeat([*range(len(m)), -1], [*m, width - sum(m)]).tolist() for m in monomials]
    return factors, [[float(own.get(m, 0)) for own in terms] for m in monomials]


def polynomial(factors, degree):
    return designs.polynomial(X[:factors], degree)


x1, x2, x3, x4, x5, x6, x7, x8 = X
CODED = (-1, 1)
CUT_CUBE = Job("cut cube", polynomial(3, 2), [CODED] * 3, [1 - x1 - x2 - x3], 15, best_known=-8.686)
JOBS = [
    CUT_CUBE,
    Job(
        "bounded mixture",
        designs.scheffe(X[:3]),
        [(0.1, 0.6), (0.1, 0.7), (0.05, 0.5)],
        [],
        12,
        mixture=True,
        best_known=-29.174,
    ),
    Job(
        "cubic on the disc",
        polynomial(2, 3),
        [CODED] * 2,
        [1 - x1**2 - x2**2],
        20,
        best_known=-24.400,
    ),
    Job("quadratic in 5 factors", polynomial(5, 2), [CODED] * 5, [], 26),
    Job(
        "quadratic in a band, 4 factors",
        polynomial(4, 2),
        [CODED] * 4,
        [1 - x1 - x2, 1 + x1 + x2],
        20,
        "I",
    ),
    Job(
        "quadratic on the ball", polynomial(3, 2), [CODED] * 3, [1 - x1**2 - x2**2 - x3**2], 14, "A"
    ),
    Job(
        "special cubic, 4 components",
        designs.scheffe(X[:4], 3, special=True),
        [(0.1, 0.6), (0.1, 0.5), (0, 0.4), (0.1, 0.5)],
        [],
        18,
        mixture=True,
    ),
    Job(
        "interactions in 6 factors",
        designs.polynomial(X[:6], 2, interaction_only=True),
        [CODED] * 6,
        [3 - x1 - x2 - x3 - x4],
        27,
    ),
]


def split_plot(name, model, factors, hard, plots, size, criterion="D", constraints=(), ratio=1):
    ranges, runs, blocks = [CODED] * factors, plots * size, [size] * plots
    return Job(
        name,
        model,
        ranges,
        list(constraints),
        runs,
        criterion,
        blocks=blocks,
        hard=hard,
        variance_ratio=ratio,
    )


BLOCKED = [
    split_plot("split plot, 1 + 2 factors", polynomial(3, 2), 3, 1, 7, 3),
    split_plot("split plot, 1 + 2 factors, I", polynomial(3, 2), 3, 1, 5, 4, "I"),
    split_plot("split plot, 2 + 2 factors", polynomial(4, 2), 4, 2, 9, 3),
    split_plot("split plot, 2 + 3 factors", polynomial(5, 2), 5, 2, 10, 4, ratio=3),
    split_plot(
        "split plot with a cut", polynomial(3, 2), 3, 1, 6, 3, constraints=[1 - x1 - x2 - x3]
    ),
    split_plot(
        "split plot, interactions", designs.polynomial(X[:6], 2, interaction_only=True), 6, 2, 8, 4
    ),
    Job("random blocks", polynomial(3, 2), [CODED] * 3, [], 20, blocks=[4] * 5, variance_ratio=1),
    Job("fixed blocks", polynomial(3, 2), [CODED] * 3, [], 18, blocks=[6] * 3),
    Job("fixed blocks, 4 factors", polynomial(4, 2), [CODED] * 4, [], 24, blocks=[8, 6, 5, 5]),
]
LARGE = Job(
    "quadratic in 8 factors, two cuts",
    polynomial(8, 2),
    [CODED] * 8,
    [2 - x1 - x2 - x3 - x4, 1.5 + x5 - x6 + x7 + x8 / 2],
    60,
)
