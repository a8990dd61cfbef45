"""Proofs of unboundedness: a rational curve that is feasible for all large t, checked exactly."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from flint import fmpq, fmpq_mat, fmpq_poly

from ..common import Array
from ..domains.shape import Shape
from ..polynomials.exact import ZERO, Polynomial, rational, to_float
from ..polynomials.frame import Frame
from ..polynomials.parsing import IRRATIONAL_DIGITS
from .outcome import Curve

Quotient = tuple[fmpq_poly, fmpq_poly]
ONE, T = fmpq_poly([1]), fmpq_poly([0, 1])
TRIALS = 400
TERM_BUDGET = 150_000  # Terms evaluated in all, which is about a second.
RUNAWAY = 100  # A local search that ends this far out shows a direction.
LINEAR_DIM = 200


def find_curve(
    objective: Polynomial, shape: Shape, frame: Frame, ends: Array, rounded: bool
) -> Curve | None:
    """Guess curves from where local searches ended, and at random. Polynomials are in the frame."""
    rng = np.random.default_rng(0)
    ends = ends[np.isfinite(ends).all(axis=1)]
    terms = sum(len(p.terms) for p in [objective, *shape.inequalities, *shape.equalities])
    guesses = _guesses(ends, shape.dim, rng)
    for trial, curve in zip(
        range(min(TRIALS, max(TERM_BUDGET // (terms + shape.dim), 8))), guesses
    ):
        # A narrow set is best followed along its boundary.
        held = [g for g in shape.inequalities if trial % 2 and rng.random() < 0.4]
        _impose(curve, shape.equalities + held, rng)
        numerator, denominator = _along(objective, curve)
        falls = numerator.degree() > denominator.degree() and _sign((numerator, denominator)) < 0
        doubtful = rounded and any(_is_noise(p, curve) for p in [objective, *shape.inequalities])
        if falls and not doubtful and _is_feasible(curve, shape):
            moved = ((n * s + d * c, d) for (n, d), c, s in zip(curve, frame.centre, frame.scale))
            return [(_sparse(n / n.gcd(d)), _sparse(d / n.gcd(d))) for n, d in moved]
    return None


def _is_noise(p: Polynomial, curve: list[Quotient]) -> bool:
    """Might the leading term along the curve be only the rounding of irrational coefficients?"""
    coefficients = _along(p, curve)[0].coeffs() or [ZERO]
    return bool(0 < abs(coefficients[-1]) < fmpq(1, 10 ** (IRRATIONAL_DIGITS // 2)))


def _is_feasible(curve: list[Quotient], shape: Shape) -> bool:
    inside = all(_sign(_along(g, curve)) >= 0 for g in shape.inequalities)
    return inside and all(_sign(_along(h, curve)) == 0 for h in shape.equalities)


def _sparse(p: fmpq_poly) -> Polynomial:
    return Polynomial({((0, k),) if k else (): value for k, value in enumerate(p.coeffs())})


def _term(base: fmpq, slope: fmpq, power: int) -> Quotient:
    """base + slope * t**power."""
    return (base + slope * T**power, ONE) if power >= 0 else (base * T**-power + slope, T**-power)


def _short(value: float, bits: int) -> fmpq:
    return rational(round(value * 2**bits)) / 2**bits


def _guesses(ends: Array, dim: int, rng: np.random.Generator) -> Iterator[list[Quotient]]:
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
        base = near[rng.integers(len(near))] if len(near) and rng.random() < 0.4 else np.zeros(dim)
        base = base + rng.integers(-1, 2, dim) * (rng.random() < 0.3)
        powers = rng.choice(
            [[0, 1], [1, 1], [1, 2], [-1, 1], [1, 3]][rng.integers(5)], dim
        ).tolist()
        moving = rng.random(dim) < rng.choice([1 / dim, 0.5, 1.0, 1.0])
        slopes = rng.choice([-2, -1, -1, -0.5, -0.125, 0.125, 0.5, 1, 1, 2], dim) * moving
        yield [_term(_short(a, 10), rational(b), k) for a, b, k in zip(base, slopes, powers)]


def _along(p: Polynomial, curve: Sequence[Quotient]) -> Quotient:
    tops: dict[int, int] = {}
    for monomial in p.terms:
        for j, power in monomial:
            if curve[j][1] != ONE:
                tops[j] = max(tops.get(j, 0), power)
    numerator = fmpq_poly()
    for monomial, value in p.terms.items():
        term, powers = value * ONE, dict(monomial)
        for j, power in monomial:
            term *= curve[j][0] ** power
        for j, top in tops.items():
            term *= curve[j][1] ** (top - powers.get(j, 0))
        numerator += term
    return numerator, math.prod((curve[j][1] ** top for j, top in tops.items()), start=ONE)


def _sign(quotient: Quotient) -> int:
    """The sign for all large t."""
    leading = math.prod((part[max(part.degree(), 0)] for part in quotient), start=fmpq(1))
    return (leading > 0) - (leading < 0)


def _impose(curve: list[Quotient], equations: list[Polynomial], rng: np.random.Generator) -> None:
    """Solve what equations can be solved, each for a variable that it holds linearly."""
    dim, locked = len(curve), set[int]()
    linear = [p for p in equations if p.degree == 1]
    if len(linear) > 1 and dim <= LINEAR_DIM:
        keys = [((j, 1),) for j in rng.permutation(dim).tolist()] + [()]
        rows = (
            fmpq_mat([[p.terms.get(key, ZERO) for key in keys] for p in linear]).rref()[0].tolist()
        )
        linear = [p for row in rows if (p := Polynomial(dict(zip(keys, row)))).degree]
    for p in linear + [p for p in equations if p.degree > 1]:
        curved = {j for monomial in p.terms for j, power in monomial if power > 1}
        options = [j for monomial in p.terms for j, _ in monomial if j not in curved | locked]
        if not options:
            continue
        j = options[0 if p.degree == 1 and len(linear) > 1 else rng.integers(len(options))]
        slope = Polynomial(
            {tuple(x for x in m if x[0] != j): c for m, c in p.terms.items() if (j, 1) in m}
        )
        rest = Polynomial({m: c for m, c in p.terms.items() if (j, 1) not in m})
        (a, b), (c, d) = _along(rest, curve), _along(slope, curve)
        if c != 0:
            common = (a * d).gcd(b * c)
            curve[j] = (-a * d / common, b * c / common)
            locked.update(p.variables)


def mapped_curve(curve: Curve, images: dict[int, Polynomial]) -> Curve:
    """The curve after replacing some coordinates by polynomials of all of them."""
    dense = _dense(curve)
    moved = {j: _along(image, dense) for j, image in images.items()}
    return [
        (_sparse(moved[j][0]), _sparse(moved[j][1])) if j in moved else q
        for j, q in enumerate(curve)
    ]


def point_on(curve: Curve, objective: Polynomial) -> Array:
    """Points far enough along the curve for the objective to be negative, nearest first."""
    dense = _dense(curve)
    numerator, denominator = _along(objective, dense)
    times = [t for t in (fmpq(4) ** k for k in range(40)) if numerator(t) * denominator(t) < 0]
    times = [t for t in times if all(d(t) for _, d in dense)]
    points = np.reshape(
        [[to_float(n(t) / d(t)) for n, d in dense] for t in times], (-1, len(curve))
    )
    return points[np.isfinite(points).all(axis=1)]


def falls_without_end(curve: Curve, numerator: Polynomial, denominator: Polynomial) -> bool:
    """Does the quotient go to minus infinity along the curve?"""
    (a, b), (c, d) = (_along(part, _dense(curve)) for part in (numerator, denominator))
    return c != 0 and (a * d).degree() > (b * c).degree() and _sign((a * d, b * c)) < 0


def _dense(curve: Curve) -> list[Quotient]:
    return [(_along(n, [(T, ONE)])[0], _along(d, [(T, ONE)])[0]) for n, d in curve]
