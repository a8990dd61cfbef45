"""Guesses at a curve along which the objective falls without end."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from flint import fmpq, fmpq_poly

from ..algebra.linear import solve_linear
from ..algebra.parsing import IRRATIONAL_DIGITS
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ZERO, rational
from ..certificates.curves import UNIT, Curve, Quotient, leading_coefficient
from ..common import Array
from .search import LocalSearch

T = fmpq_poly([0, 1])
TRIALS = 400
# This many terms are evaluated in all, which takes about a second.
TERM_BUDGET = 150_000
# A local search that ends this far out shows a direction.
RUNAWAY = 100
# With more variables than this, linear equations are imposed one at a time.
LINEAR_DIM = 200


def has_run_away(search: LocalSearch) -> bool:
    return bool(np.abs(search.visited).max(initial=0) > RUNAWAY)


def find_curve(search: LocalSearch) -> Curve | None:
    """From where descents ended, and at random. The search's family must be the monomials."""
    module = search.module
    objective = Polynomial(search.objective.scaled.terms)
    g, h = (
        [Polynomial(p.terms) for p in part]
        for part in (search.scaled.inequalities, search.scaled.equalities)
    )
    generator = np.random.default_rng(0)
    terms = sum(len(p.terms) for p in [objective, *g, *h])
    trials = min(TRIALS, max(TERM_BUDGET // (terms + module.dim), 8))
    for trial, coordinates in zip(range(trials), _guesses(search.visited, generator)):
        if search.budget.expired:
            break
        search.budget.charge(5e-6 * (terms + module.dim))
        # A narrow set is best followed along its boundary.
        held = [p for p in g if trial % 2 and generator.random() < 0.4]
        curve = _imposed(coordinates, h + held, generator)
        if not curve.sinks(objective) or not curve.stays_in(g, h):
            continue
        if not (module.set.rounded and any(_is_noise(p, curve) for p in [objective, *g])):
            pairs = enumerate(zip(module.scaling.centre, module.scaling.scale))
            return curve.mapped({j: Polynomial.variable(j) * s + c for j, (c, s) in pairs})
    return None


def _is_noise(p: Polynomial, curve: Curve) -> bool:
    """Whether the leading term along the curve may be the rounding of irrational coefficients."""
    return bool(0 < abs(leading_coefficient(curve(p)[0])) < fmpq(1, 10 ** (IRRATIONAL_DIGITS // 2)))


def _term(base: fmpq, slope: fmpq, power: int) -> Quotient:
    """base + slope * t**power."""
    return (base + slope * T**power, UNIT) if power >= 0 else (base * T**-power + slope, T**-power)


def _short(value: float, bits: int) -> fmpq:
    return rational(round(value * 2**bits)) / 2**bits


def _guesses(ends: Array, generator: np.random.Generator) -> Iterator[list[Quotient]]:
    dim = ends.shape[1]
    for end in ends[np.abs(ends).max(axis=1, initial=0) > RUNAWAY][:6]:
        reach = np.abs(end).max()
        for bits in (2, 24):
            yield [_term(ZERO, _short(x / reach, bits), 1) for x in end]
        for top in (1, 2, 3):
            t = reach ** (1 / top)
            powers = np.round(np.log(np.abs(end).clip(1)) / math.log(t)).astype(int).tolist()
            yield [_term(ZERO, _short(x / t**k, 8), k) for x, k in zip(end, powers)]
    near = ends[np.abs(ends).max(axis=1, initial=0) <= RUNAWAY]
    while True:
        base = (
            near[generator.integers(len(near))]
            if len(near) and generator.random() < 0.4
            else np.zeros(dim)
        )
        base = base + generator.integers(-1, 2, dim) * (generator.random() < 0.3)
        powers = generator.choice(
            [[0, 1], [1, 1], [1, 2], [-1, 1], [1, 3]][generator.integers(5)], dim
        ).tolist()
        moving = generator.random(dim) < generator.choice([1 / dim, 0.5, 1.0, 1.0])
        slopes = generator.choice([-2, -1, -1, -0.5, -0.125, 0.125, 0.5, 1, 1, 2], dim) * moving
        yield [_term(_short(a, 10), rational(b), k) for a, b, k in zip(base, slopes, powers)]


def _imposed(
    coordinates: list[Quotient], equations: list[Polynomial], generator: np.random.Generator
) -> Curve:
    """The curve with what equations can be solved, each for a variable that it holds linearly."""
    dim = len(coordinates)
    locked: set[int] = set()
    linear = [p for p in equations if p.degree == 1]
    if len(linear) > 1 and dim <= LINEAR_DIM:
        images = solve_linear(linear, generator.permutation(dim).tolist()) or {}
        coordinates = list(Curve(tuple(coordinates)).mapped(images).coordinates)
        locked.update(j for p in linear for j in p.variables)
        linear = []
    for p in linear + [p for p in equations if p.degree > 1]:
        curved = {j for word in p.terms for j, power in word if power > 1}
        options = [j for word in p.terms for j, _ in word if j not in curved | locked]
        if not options:
            continue
        j = options[generator.integers(len(options))]
        slope = Polynomial(
            {tuple(x for x in w if x[0] != j): c for w, c in p.terms.items() if (j, 1) in w}
        )
        rest = Polynomial({w: c for w, c in p.terms.items() if (j, 1) not in w})
        curve = Curve(tuple(coordinates))
        (a, b) = curve(rest)
        (c, d) = curve(slope)
        if c != 0:
            common = (a * d).gcd(b * c)
            coordinates[j] = (-a * d / common, b * c / common)
            locked.update(p.variables)
    return Curve(tuple(coordinates))
