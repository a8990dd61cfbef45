"""A seeded hunt for false claims: `python -m tests.lasserre.campaign FIRST COUNT`.

Each seed draws a problem from `families`, puts it in other units, and hands it to one entry point.
An answer is "solved", or honestly weaker ("bound", "unknown"), or "false". The command prints each
false one, and then the counts.
"""

import argparse
import random
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
import sympy as sp
from sympy import Rational

import lasserre as ls
from tests.lasserre.families import MINIMA, MOMENT_MINIMA, NATURAL, meant, power_of_ten, u

TIME_LIMIT = 1.0
HURRIED_LIMIT = 0.02
# In natural units, optimal values are right to the first number, and points feasible to the second.
VALUE_ERROR = Rational(1, 10**5)
POINT_ERROR = Rational(1, 10**6)
# An irrational answer is known to this precision.
ANSWER_ERROR = Rational(1, 10**25)
TOL = Rational(1, 10**7)
USER = sp.symbols("x y z")


class FalseClaim(Exception):
    pass


def require(is_true, fault):
    if not is_true:
        raise FalseClaim(fault)


def exactly(number):
    return Rational(float(number)) if np.isfinite(number) else sp.Float(number)


@dataclass(frozen=True)
class Units:
    """A variable is centre + scale * natural, and the objective offset + factor * natural."""

    centres: tuple
    scales: tuple
    offset: Rational = sp.S.Zero
    factor: Rational = sp.S.One

    @classmethod
    def draw(cls, rng, dim, is_plain=False):
        if is_plain or rng.random() < 0.4:
            return cls((sp.S.Zero,) * dim, (sp.S.One,) * dim)
        scales = tuple(power_of_ten(rng, -4, 4) for _ in range(dim))
        centres = tuple(s * rng.choice([0, 0, 7, -300, 20_000]) for s in scales)
        factor = rng.choice([sp.S.One, power_of_ten(rng, -6, 6)])
        return cls(centres, scales, factor * rng.choice([0, 0, 5, -1000]), factor)

    def of(self, expression):
        pairs = zip(NATURAL, USER, self.centres, self.scales)
        return sp.S(expression).xreplace({a: (x - c) / s for a, x, c, s in pairs})

    def natural(self, point):
        return [(exactly(x) - c) / s for x, c, s in zip(point, self.centres, self.scales)]

    def natural_value(self, value):
        return (exactly(value) - self.offset) / self.factor


def at(expression, point):
    """The exact value, with each float read by the documented rule."""
    expression = sp.S(expression)
    floats = {number: meant(number) for number in expression.atoms(sp.Float)}
    return expression.xreplace(floats | dict(zip(NATURAL, point)))


def check_feasible(point, g, h):
    radii = [POINT_ERROR * max(1, abs(x)) for x in point]

    def around(p):
        yield at(p, point)
        for signs in product((-1, 0, 1), repeat=len(point)):
            yield at(p, [x + sign * r for x, sign, r in zip(point, signs, radii)])

    for p in (*g, *h, *(-p for p in h)):
        require(any(value >= 0 for value in around(p)), f"a point breaks {p} >= 0")


def check_bounds(status, lower, upper, truth, units):
    """For a minimum, in natural units."""
    require(status != "infeasible" or truth == sp.oo, "infeasible, but there is a solution")
    require(status != "unbounded" or truth == -sp.oo, "unbounded, but there is a bound")
    require(lower <= truth + ANSWER_ERROR, f"the bound {lower.n()} is above {truth.n()}")
    room = VALUE_ERROR * max(1, abs(truth)) if truth.is_finite else 0
    require(upper >= truth - room, f"the value {upper.n()} is below {truth.n()}")
    if status == "optimal":
        require(truth.is_finite, f"optimal, but the answer is {truth}")
        printed = abs(units.factor * truth + units.offset)
        room += TOL * printed / units.factor
        require(upper - truth <= room, f"the optimal value {upper.n()} is not {truth.n()}")
        # The bounds may also agree to about `tol` as the user sees them.
        room += 10 * TOL * max(1, printed) / units.factor
        require(upper - lower <= room, f"optimal between {lower.n()} and {upper.n()}")
    return status if status in ("bound", "unknown") else "solved"


def stated(problem, units):
    relations = [sp.Ge(units.of(g), 0, evaluate=False) for g in problem.g]
    relations += [sp.Eq(units.of(h), 0, evaluate=False) for h in problem.h]
    objective = units.factor * units.of(problem.objective) + units.offset
    return objective, ls.Domain(relations, USER[: problem.dim])


def timed(solve, limit, *arguments):
    """CPU time stands for the clock, so that a busy machine is not taken for an overrun."""
    started = time.process_time()
    answer = solve(*arguments, time_limit=limit)
    spent = time.process_time() - started
    require(spent <= 1.2 * limit + 1, f"{spent:.1f} s were spent, with a time limit of {limit} s")
    return answer


def by_minimize(rng, problem, units, limit):
    objective, domain = stated(problem, units)
    sign = rng.choice([1, 1, -1])
    result = timed(ls.minimize if sign > 0 else ls.maximize, limit, sign * objective, domain)
    lower, upper = (sign * bound for bound in (result.lower_bound, result.upper_bound)[::sign])
    bounds = map(units.natural_value, (lower, upper))
    outcome = check_bounds(result.status, *bounds, problem.value, units)
    points = [units.natural(point) for point in result.points]
    for point in points:
        check_feasible(point, problem.g, problem.h)
        value = at(problem.objective, point)
        miss = abs(value - units.natural_value(sign * result.value))
        require(miss <= VALUE_ERROR * max(1, abs(value)), "a point does not attain the value")
    if result.status == "optimal":
        check_minimisers(points, problem, result.flat)
    require(result.status == "optimal" or not result.flat, "flat, but not optimal")
    if result.status in ("optimal", "infeasible") or np.isfinite(lower):
        require(result.certificate.verify(), "the certificate does not verify")
        if rng.random() < 0.25:
            exact = result.certificate.exact()
            require(exact.verify(), "the exact certificate does not verify")
            bound = (sign * exact.bound - units.offset) / units.factor
            require(bound <= problem.value + ANSWER_ERROR, "the exact bound is false")
    return outcome


def check_minimisers(points, problem, is_flat):
    require(points, "optimal, but without a point")
    if problem.points is None:
        require(not is_flat, "flat, but the minimisers are infinitely many")
    elif problem.points:
        found, known = np.array(points, float), np.array(problem.points, float)
        is_near = np.abs(found[:, None] - known).max(axis=2) <= problem.sharpness
        require(is_near.any(axis=1).all(), f"{found.tolist()} are not among {known.tolist()}")
        require(len(found) <= len(known), f"{len(found)} points for {len(known)} minimiser(s)")
        require(not is_flat or is_near.any(axis=0).all(), "flat, but a minimiser is missing")
    else:
        require(not is_flat, "flat, but the infimum is not attained")


def check_atoms(solution, measure, units, g, h):
    """The atoms in natural coordinates, with their weights."""
    found = solution[measure]
    atoms = [(units.natural(p), exactly(weight)) for p, weight in zip(found.points, found.weights)]
    for point, weight in atoms:
        require(weight > 0, "a weight is not positive")
        check_feasible(point, g, h)
    return atoms


def check_integral(terms, wanted, name):
    room = VALUE_ERROR * max(1, sum(map(abs, terms)))
    require(abs(sum(terms) - wanted) <= room, f"the atoms miss {name}")


def by_moments(rng, problem, units, limit, has_rows=False):
    objective, domain = stated(problem, units)
    mu = ls.Measure(domain)
    mass = rng.choice([1, 1, 4])
    rows, means = [mu(1) == mass], []
    if has_rows:
        # A minimiser's point mass satisfies the rows, so the answer stays the same.
        best = rng.choice(problem.points) if problem.points else None
        if best and best[0].q < 1000 and rng.random() < 0.6:
            means = [best[0]]
            rows.append(mu(units.of(u - best[0])) == 0)
        elif best or problem.points is None or problem.value == sp.oo:
            rows.append(mu(units.of(u**2)) <= mass * (100 + (2 * int(best[0]) ** 2 if best else 0)))
        else:
            rows.append(mu(units.of(u) ** 2) >= mass)
    solution = timed(ls.MomentProblem(minimize=mu(objective), subject_to=rows).solve, limit)
    lower, upper = (
        units.natural_value(b / mass) for b in (solution.lower_bound, solution.upper_bound)
    )
    outcome = check_bounds(solution.status, lower, upper, problem.value, units)
    if np.isfinite(solution.value):
        atoms = check_atoms(solution, mu, units, problem.g, problem.h)
        check_integral([weight for _, weight in atoms], mass, "the mass")
        check_integral([a * at(problem.objective, p) for p, a in atoms], mass * upper, "the value")
        for mean in means:
            check_integral([a * p[0] for p, a in atoms], mass * mean, "the mean")
    return outcome


def by_moments_with_rows(rng, problem, units, limit):
    return by_moments(rng, problem, units, limit, has_rows=True)


def by_sums_of_squares(rng, problem, units, limit):
    objective, domain = stated(problem, units)
    t = sp.Symbol("t")
    program = ls.SOSProgram([t], maximize=t, subject_to=[ls.nonnegative(objective - t, domain)])
    solution = timed(program.solve, limit)
    if solution.status == "infeasible":
        require(problem.value == -sp.oo, "infeasible, but there is a bound")
        return "solved"
    if solution.status != "feasible":
        return "unknown"
    (certificate,) = solution.certificates
    require(certificate.verify(), "the certificate does not verify")
    point = [Rational(rng.randint(-99, 99), 7) for _ in range(problem.dim)]
    user = {x: c + s * a for x, c, s, a in zip(USER, units.centres, units.scales, point)}
    proved = (certificate.objective - certificate.bound).xreplace(user)
    wanted = units.factor * at(problem.objective, point) + units.offset - solution[t]
    require(proved == wanted, "the certificate is about another polynomial")
    bound = (solution[t] - units.offset) / units.factor
    require(bound <= problem.value + ANSWER_ERROR, f"the bound {bound.n()} is false")
    is_tight = problem.value.is_finite and problem.value - bound <= VALUE_ERROR * max(1, abs(bound))
    return "solved" if is_tight else "bound"


def by_given_moments(rng, problem, units, limit):
    sides = [
        [sign * (u - end) for sign, end in zip((1, -1), ends) if end is not None]
        for ends in problem.intervals
    ]
    measures = [ls.Measure(ls.Domain([units.of(g) >= 0 for g in own], USER[:1])) for own in sides]
    # The moments are given as users have them, in their own variable, if floats can hold those.
    (centre,), (scale,) = units.centres, units.scales
    powers = [(centre + scale * u) ** k for k in range(len(problem.moments))]
    raw = [sum(c * problem.moments[k] for (k,), c in sp.Poly(p, u).terms()) for p in powers]
    if all(meant(value) == value for value in raw):
        integrands, values = [USER[0] ** k for k in range(len(raw))], raw
    else:
        integrands, values = [units.of(u**k) for k in range(len(raw))], problem.moments
    known = sum(mu(integrands) for mu in measures) == list(map(float, values))
    costs = [units.factor * units.of(cost) + units.offset for cost in problem.costs]
    objective = sum(mu(cost) for mu, cost in zip(measures, costs))
    solution = timed(ls.MomentProblem(minimize=objective, subject_to=[known]).solve, limit)
    lower, upper = map(units.natural_value, (solution.lower_bound, solution.upper_bound))
    outcome = check_bounds(solution.status, lower, upper, problem.value, units)
    if np.isfinite(solution.value):
        parts = [check_atoms(solution, mu, units, g, ()) for mu, g in zip(measures, sides)]
        for k, moment in enumerate(problem.moments):
            check_integral([a * p[0] ** k for own in parts for p, a in own], moment, f"moment {k}")
        terms = [a * at(cost, p) for cost, own in zip(problem.costs, parts) for p, a in own]
        check_integral(terms, upper, "the value")
    return outcome


ENTRIES = [by_minimize] * 4 + [by_moments] + [by_moments_with_rows, by_sums_of_squares] * 2


def draw(seed):
    """The family, the entry point, and the arguments for that."""
    rng = random.Random(seed)
    family = rng.choice(MINIMA + MOMENT_MINIMA)
    problem = family(rng)
    if family in MOMENT_MINIMA:
        entry, units = by_given_moments, Units.draw(rng, 1)
    else:
        # sympy would round floats as it changed their units, and so change the answer.
        entry, units = rng.choice(ENTRIES), Units.draw(rng, problem.dim, problem.has_floats)
    limit = HURRIED_LIMIT if rng.random() < 0.03 else TIME_LIMIT
    return family, entry, (rng, problem, units, limit)


def trial(seed):
    """The names of the family and of the entry point, the outcome, and the fault if any."""
    family, entry, arguments = draw(seed)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            outcome, fault = entry(*arguments), ""
    except Exception as error:
        outcome, fault = "false", f"{type(error).__name__}: {error}"
    return family.__name__, entry.__name__, outcome, fault


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    given = parser.parse_args()
    # The first call imports the solvers, which no time limit covers.
    ls.minimize(u**4 - u)
    counts = {}
    for seed in range(given.first, given.first + given.count):
        family, entry, outcome, fault = trial(seed)
        for name in (family, entry, "all"):
            counts.setdefault(name, Counter())[outcome] += 1
        if fault:
            print(f"seed {seed}, {family}, {entry}: {fault}", flush=True)
    outcomes = ["solved", "bound", "unknown", "false"]
    print(f"{'':22}" + "".join(f"{outcome:>9}" for outcome in outcomes))
    for name in sorted(counts, key=lambda name: (name == "all", name.startswith("by_"), name)):
        print(f"{name:22}" + "".join(f"{counts[name][outcome]:9}" for outcome in outcomes))
    print(f"{time.process_time():.0f} s of CPU")
    return int(any(count["false"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
