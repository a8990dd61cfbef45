"""Problems from the control literature, at the sizes of their papers."""

import sympy as sp

import lasserre as ls

t, x, y, z, u = sp.symbols("t x y z u")
R = sp.Rational


def monomials(variables, degree):
    return sorted(sp.itermonomials(variables, degree), key=lambda m: (sp.total_degree(m), str(m)))


def lie(p, variables, field):
    """The derivative of p along a vector field."""
    return sp.expand(sum(sp.diff(p, v) * f for v, f in zip(variables, field)))


def square_moments(terms, half_width):
    def integral(k):
        return (half_width ** (k + 1) - (-half_width) ** (k + 1)) / (k + 1)

    return [sp.prod(map(integral, sp.Poly(m, x, y).monoms()[0])) for m in terms]


def region_of_attraction(order, horizon=100):
    """The reversed Van der Pol oscillator of Henrion and Korda. The true area is 2.067."""
    half_width = R(6, 5)
    field = [1, -2 * y * horizon, (R(4, 5) * x + 10 * (x**2 - R(21, 100)) * y) * horizon]
    square = ls.box(dict.fromkeys([x, y], (-half_width, half_width)))
    start = ls.Measure(square)
    rest = ls.Measure(square)
    end = ls.Measure(ls.ball([x, y], R(1, 100)))
    path = ls.Measure(ls.box({t: (0, 1)}) & square)
    tests = monomials([t, x, y], 2 * order - 2)
    terms = monomials([x, y], 2 * order)
    change = end([p.subs(t, 1) for p in tests]) - start([p.subs(t, 0) for p in tests])
    liouville = change == path([lie(p, [t, x, y], field) for p in tests])
    below_lebesgue = start(terms) + rest(terms) == square_moments(terms, half_width)
    return ls.MomentProblem(maximize=start(1), subject_to=[liouville, below_lebesgue])


def peak(order):
    """The least y along the Flow system of Miller, Henrion and Sznaier: -0.57337 by simulation."""
    box = ls.box({t: (0, 5), x: (-1, R(5, 2)), y: (-R(3, 2), R(3, 2))})
    start = ls.Measure(ls.ball([x, y], R(2, 5), [R(3, 2), 0]))
    stop = ls.Measure(box)
    path = ls.Measure(box)
    tests = monomials([t, x, y], 2 * order - 2)
    drift = path([lie(p, [t, x, y], [1, y, x**3 / 3 - x - y]) for p in tests])
    liouville = stop(tests) == start([p.subs(t, 0) for p in tests]) + drift
    return ls.MomentProblem(minimize=stop(y), subject_to=[start(1) == 1, liouville])


def minimum_time(order):
    """The double integrator from (1, 1) to the origin: 3.5."""
    path = ls.Measure(ls.Domain([u**2 <= 1, y >= -1, y <= 2, x**2 <= 4], variables=[x, y, u]))
    drifts = [lie(p, [x, y], [y, u]) for p in monomials([x, y], 2 * order)[1:]]
    return ls.MomentProblem(minimize=path(1), subject_to=[path(drifts) == -1])


def bean_area(order):
    """With Stokes constraints. The area is 7 sqrt(3) pi / 36 = 1.0580."""
    g = x * (x**2 + y**2) - x**4 - x**2 * y**2 - y**4
    square = ls.box({x: (-1, 1), y: (-1, 1)})
    inside = ls.Measure(square & ls.Domain([g >= 0]))
    rest = ls.Measure(square)
    terms = monomials([x, y], 2 * order)
    stokes = [sp.diff(g * m, v) for m in monomials([x, y], 2 * order - 3) for v in (x, y)]
    below_lebesgue = inside(terms) + rest(terms) == square_moments(terms, sp.Integer(1))
    return ls.MomentProblem(maximize=inside(1), subject_to=[below_lebesgue, inside(stokes) == 0])


def lorenz_mean(quantity, degree):
    """Goluskin's bound on a time average along the Lorenz system, in natural units."""
    bound = sp.Symbol("U")
    V, unknowns = ls.unknown_polynomial([x, y, z], degree, min_degree=1)
    field = [10 * (y - x), 28 * x - y - x * z, x * y - R(8, 3) * z]
    slack = bound - quantity - lie(V, [x, y, z], field)
    return ls.SOSProgram([*unknowns, bound], minimize=bound, subject_to=[ls.nonnegative(slack)])


def rational_lyapunov(domain):
    """A diagonal Lyapunov function for a rational field, whose denominator is cleared."""
    weights = sp.symbols("k1:4")
    V = sum(k * v**2 for k, v in zip(weights, [x, y, z]))
    q = 1 + z**2
    field = [(-(x**3) - x * z**2) * q, (-y - x**2 * y) * q, (-z + 3 * x**2 * z) * q - 3 * z]
    claims = [V - x**2 - y**2 - z**2, -lie(V, [x, y, z], field)]
    return ls.SOSProgram(weights, subject_to=[ls.nonnegative(p, domain) for p in claims])


def v_s_iteration(rounds, bisections=7, solve=ls.SOSProgram.solve):
    """Each round's squared radius of a disc that the Van der Pol origin attracts, and the last V.

    V and the multiplier of the decrease are quartic. Each step takes the last one's exact answer.
    """
    field = [-y, x + (x**2 - 1) * y]
    disc = x**2 + y**2
    margin = disc / 10**6

    def decreases(V, level, s):
        return -lie(V, [x, y], field) - margin + s * (V - level)

    def holds_disc(V, level, size, s):
        return level - V + s * (disc - size)

    def largest(claim, low, high, degrees):
        multiplier = None
        for _ in range(bisections):
            middle = (low + high) / 2
            s, unknowns = ls.unknown_polynomial([x, y], degrees[1], min_degree=degrees[0])
            claims = map(ls.nonnegative, [s, claim(middle, s)])
            solution = solve(ls.SOSProgram(unknowns, subject_to=claims))
            if solution.status == "feasible":
                low = middle
                multiplier = solution[s]
            else:
                high = middle
        return low, multiplier

    V = (3 * x**2 - 2 * x * y + 2 * y**2) / 4
    sizes = [R(1)]
    for _ in range(rounds):
        level, s2 = largest(lambda g, s, V=V: decreases(V, g, s), R(9, 10), R(3, 2), (2, 4))
        size, s1 = largest(
            lambda b, s, V=V, g=level: holds_disc(V, g, b, s), sizes[-1] * R(9, 10), R(5, 2), (0, 2)
        )
        sizes.append(size)
        W, unknowns = ls.unknown_polynomial([x, y], 4, min_degree=2)
        claims = [W - margin, holds_disc(W, level, size, s1), decreases(W, level, s2)]
        solution = solve(ls.SOSProgram(unknowns, subject_to=map(ls.nonnegative, claims)))
        V = sp.expand(solution[W] / level)
    return sizes[1:], V
