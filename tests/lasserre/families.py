"""Problems that ordinary users write, drawn at random, with answers that owe nothing to lasserre.

Each is stated in natural coordinates u, v, w, in which its features have a size of about 1.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import sympy as sp
from sympy import Rational

u, v, w = NATURAL = sp.symbols("u v w")
DIGITS = 60
PYTHAGOREAN = [(1, 0, 1), (3, 4, 5), (-5, 12, 13), (8, -15, 17), (-4, -3, 5)]


@dataclass(frozen=True)
class Minimum:
    """The infimum of `objective` where each g >= 0 and each h = 0.

    `points` holds all the minimisers, or is None if they are infinitely many. They can be told from
    their neighbours by their values only to within `sharpness`.
    """

    objective: sp.Expr
    value: sp.Expr
    points: list | None
    g: tuple = ()
    h: tuple = ()
    dim: int = 2
    sharpness: float = 1e-3
    has_floats: bool = False


@dataclass(frozen=True)
class MomentMinimum:
    """The least sum of integrals of `costs`, over one measure on each interval of u.

    `moments` are those of the measures' sum, from its mass on.
    """

    intervals: list
    costs: list
    moments: list
    value: sp.Expr


def decimal(rng, low, high):
    return Rational(rng.randint(round(10 * low), round(10 * high)), 10)


def power_of_ten(rng, low, high):
    return Rational(10) ** rng.randint(low, high)


def direction(rng):
    a, b, length = rng.choice(PYTHAGOREAN)
    return Rational(a, length), Rational(b, length)


def meant(number):
    """The documented reading of a float: a decimal of up to 12 digits, or else its binary value."""
    typed = f"{float(number):.12g}"
    return Rational(Fraction(typed if float(typed) == float(number) else float(number)))


def wide_ends(rng):
    width = 3 * power_of_ten(rng, 1, rng.choice([1, 3, 8, 20]))
    return -width, width * rng.choice([1, 1, 2])


def widely_bounded(rng, problem):
    """Mostly with bounds that are inactive, as those who must give some write them."""
    if rng.random() < 0.25:
        return problem
    lower, upper = wide_ends(rng)
    sides = [side for x in NATURAL[: problem.dim] for side in (x - lower, upper - x)]
    return replace(problem, g=(*problem.g, *sides))


def least_of(objective, candidates, **rest):
    values = [objective.xreplace(dict(zip(NATURAL, point))) for point in candidates]
    least = min(values)
    points = {point for point, value in zip(candidates, values) if value - least < 1e-40}
    return Minimum(objective, least, sorted(points), dim=len(candidates[0]), **rest)


def critical_points(p):
    intervals = sp.Poly(p, u).diff().intervals(eps=Rational(1, 10**30), fast=True)
    return [(a + b) / 2 for (a, b), _ in intervals]


def one_variable(rng):
    degree = rng.choice([4, 4, 6, 8])
    p = u**degree + sum(decimal(rng, -3, 3) * u**k for k in range(1, degree))
    candidates = critical_points(p)
    if rng.random() < 0.5:
        return widely_bounded(rng, least_of(p, [(t,) for t in candidates], sharpness=2e-2))
    a, b = decimal(rng, -3, -0.1), decimal(rng, 0.1, 3)
    inside = [(t,) for t in [a, b, *candidates] if a <= t <= b]
    sign = rng.choice([1, -1])
    return least_of(sign * p, inside, g=(u - a, b - u), sharpness=2e-2)


def wells(rng):
    """Two wells that may be close together, and that tie or nearly do."""
    a, slope = decimal(rng, -2, 2), decimal(rng, -2, 2)
    b = a + rng.choice([3, 1, Rational(1, 10), Rational(1, 100)])
    p = ((u - a) * (u - b)) ** 2 + rng.choice([0, 0, Rational(1, 10), Rational(1, 1000)]) * u
    candidates = [(t, slope * t) for t in critical_points(p)]
    return widely_bounded(rng, least_of(p + (v - slope * u) ** 2, candidates, sharpness=4e-3))


def penalty(rng):
    a, b, c = (decimal(rng, -2, 2) for _ in range(3))
    curve = rng.choice([v - c * u**2, u**2 + v**2, u * v, u + c * v])
    residual = curve - curve.xreplace({u: a, v: b})
    objective = power_of_ten(rng, 2, 12) * residual**2 + (u - a) ** 2 + (v - b) ** 2
    return widely_bounded(rng, Minimum(objective, sp.S.Zero, [(a, b)]))


def big_m(rng):
    """A fixed charge: u may be positive only if the switch v is on."""
    demand, charge = decimal(rng, 0.5, 3), decimal(rng, 0.1, 5)
    g = (u, power_of_ten(rng, 1, 12) * v - u)
    candidates = [(sp.S.Zero, sp.S.Zero), (demand, sp.S.One)]
    return least_of((u - demand) ** 2 + charge * v, candidates, g=g, h=(v * (v - 1),))


def float_data(rng):
    """A least-squares line, perhaps against calendar years."""
    start = rng.choice([0, 0, 100, 2000])
    slope, noise = rng.uniform(-1, 1) / (1 + start), 10.0 ** rng.randint(-6, 0)
    data = [(start + k, 1 + slope * (start + k) + noise * rng.gauss(0, 1)) for k in range(6)]
    design = sp.Matrix([[1, t] for t, _ in data])
    observed = sp.Matrix([meant(y) for _, y in data])
    best = (design.T * design).LUsolve(design.T * observed)
    value = sum(r**2 for r in design * best - observed)
    objective = sum((u + t * v - y) ** 2 for t, y in data)
    width = (2 * max(map(abs, best)) + 20).ceiling() * power_of_ten(rng, 0, 6)
    g = rng.choice([(), (u + width, width - u, v + width, width - v)])
    return Minimum(objective, value, [tuple(best)], g, sharpness=0.1, has_floats=True)


def hyperbola(rng):
    a, b = decimal(rng, 0.2, 4), decimal(rng, 0.2, 4)
    curve = u * v - a * b
    g, h = rng.choice([((curve, u), ()), ((u,), (curve,)), ((curve, u, v), ())])
    kind = rng.random()
    if kind < 0.1:
        return Minimum(u, sp.S.Zero, [], g, h)
    if kind < 0.2:
        return Minimum(u - v, -sp.oo, [], g, h)
    if kind < 0.4:
        both = [(a, b), (-a, -b)]
        return widely_bounded(
            rng, least_of((b * u) ** 2 + (a * v) ** 2, both, g=g[:-2], h=(curve,))
        )
    return widely_bounded(rng, Minimum(b * u + a * v, 2 * a * b, [(a, b)], g, h))


def tangent(rng):
    """A disc, and another or a half-plane, which touch, overlap a little, or just miss."""
    (c, s), radius = direction(rng), decimal(rng, 0.5, 3)
    gap = rng.choice([0, 0, 1, 1, -1]) * power_of_ten(rng, -7, -1)
    along, across = c * u + s * v, c * v - s * u
    near = radius + gap
    other = rng.choice([along - near, 1 - (along - near - 1) ** 2 - across**2])
    g = (radius**2 - u**2 - v**2, other)
    if gap > 0:
        return Minimum(along + across, sp.oo, [], g)
    objective = along + (0 if gap else decimal(rng, -2, 2)) * across + across**2
    return Minimum(objective, near, [(c * near, s * near)], g)


def empty(rng):
    a, margin = decimal(rng, 0.5, 3), power_of_ten(rng, -5, 0)
    g, h = rng.choice(
        [
            ((u * v - a**2, u, v, 2 * a - margin - u - v), ()),
            ((u + v - a - margin, a - u - 2 * v, v), ()),
            ((), (u**2 + v**2 - a**2, u * v - a**2 / 2 - margin)),
            ((v - u**2, 2 * a * u - a**2 - margin - v), ()),
        ]
    )
    return widely_bounded(rng, Minimum(u + v**2, sp.oo, [], g, h))


def keep_out(rng):
    """The nearest point outside a disc."""
    (c, s), radius = direction(rng), decimal(rng, 1, 5)
    distance = rng.choice([0, Rational(1, 100), Rational(1, 2), Rational(9, 10)])
    objective = (u - c * distance) ** 2 + (v - s * distance) ** 2
    points = [(c * radius, s * radius)] if distance else None
    g = (u**2 + v**2 - radius**2,)
    return widely_bounded(
        rng, Minimum(objective, (radius - distance) ** 2, points, g, sharpness=0.05)
    )


def linear(rng):
    """The cost is a positive combination of the normals at a vertex."""
    point = tuple(decimal(rng, -3, 3) for _ in NATURAL)
    g = []
    for x in NATURAL:
        normal = [3 if y == x else decimal(rng, -1, 1) for y in NATURAL]
        g.append(sum(a * (y - p) for a, y, p in zip(normal, NATURAL, point)))
    objective = sum(decimal(rng, 0.1, 3) * side for side in g)
    return widely_bounded(rng, Minimum(objective, sp.S.Zero, [point], tuple(g), dim=3))


def degenerate(rng):
    a, b, c = (decimal(rng, -2, 2) for _ in range(3))
    objective = (u - a) ** rng.choice([4, 6]) + (v - b - c * (u - a)) ** rng.choice([2, 4])
    return widely_bounded(rng, Minimum(objective, sp.S.Zero, [(a, b)], sharpness=0.2))


def eigenvalue(rng):
    (c, s), least = direction(rng), decimal(rng, -3, 3)
    spacing = rng.choice([0, Rational(1, 100), 1, 1, 1000])
    objective = least * (c * u + s * v) ** 2 + (least + spacing) * (c * v - s * u) ** 2
    objective += (least + 2) * w**2
    points = [(c, s, sp.S.Zero), (-c, -s, sp.S.Zero)] if spacing else None
    return Minimum(objective, least, points, h=(u**2 + v**2 + w**2 - 1,), dim=3, sharpness=0.02)


def unbounded(rng):
    """It looks bounded near the origin."""
    small = power_of_ten(rng, -8, 0)
    objective, g = rng.choice(
        [
            (u**2 + v**2 + small * u**3, ()),
            (u**2 + v**2 + (2 + small) * u * v, ()),
            ((u - v) ** 2 - small * u, (u, v)),
            (u**4 - small * v, (v - u**2,)),
        ]
    )
    return Minimum(objective, -sp.oo, [], g)


MINIMA = [
    one_variable,
    wells,
    penalty,
    big_m,
    float_data,
    hyperbola,
    tangent,
    empty,
    keep_out,
    linear,
    degenerate,
    eigenvalue,
    unbounded,
]


def support(rng):
    return rng.choice([(None, None), wide_ends(rng), wide_ends(rng)])


def cantelli(rng):
    """The largest tail for a given mean and variance."""
    mean, variance, distance = decimal(rng, -2, 2), decimal(rng, 0.1, 2), decimal(rng, 0.5, 4)
    lower, upper = support(rng)
    intervals = [(mean + distance, upper), (lower, upper)]
    moments = [1, mean, mean**2 + variance]
    return MomentMinimum(intervals, [-1, 0], moments, -variance / (variance + distance**2))


def scarf(rng):
    """The largest mean excess over a level, for a given mean and variance."""
    mean, variance, level = decimal(rng, -2, 2), decimal(rng, 0.1, 2), decimal(rng, -2, 2)
    lower, upper = support(rng)
    excess = (sp.sqrt(variance + (level - mean) ** 2) + mean - level) / 2
    moments = [1, mean, mean**2 + variance]
    value = -Rational(excess.evalf(DIGITS))
    return MomentMinimum([(level, upper), (lower, level)], [level - u, 0], moments, value)


def kurtosis(rng):
    """The least fourth central moment, if the variance is possible at all."""
    mean = decimal(rng, -2, 2)
    variance = rng.choice([1, 1, 1, 0, -1]) * decimal(rng, 0.1, 3) * power_of_ten(rng, -2, 0)
    value = variance**2 if variance >= 0 else sp.oo
    return MomentMinimum([support(rng)], [(u - mean) ** 4], [1, mean, mean**2 + variance], value)


def chord(rng):
    """For a given mean, a convex function is largest with all the mass at the ends."""
    lower, upper = decimal(rng, -3, -0.1), decimal(rng, 0.1, 3)
    share = rng.choice([0, Rational(1, 1000), Rational(3, 10), 1, Rational(1001, 1000)])
    power = rng.choice([2, 4, 6])
    value = -(share * upper**power + (1 - share) * lower**power) if share <= 1 else sp.oo
    moments = [1, lower + share * (upper - lower)]
    return MomentMinimum([(lower, upper)], [-(u**power)], moments, value)


MOMENT_MINIMA = [cantelli, scarf, kurtosis, chord]
