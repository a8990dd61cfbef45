"""A Lyapunov function for the Moore-Greitzer model of a jet engine, with an exact proof."""

import sympy as sp

import lasserre as ls

x, y = sp.symbols("x y")
velocity = [-y - sp.Rational(3, 2) * x**2 - x**3 / 2, 3 * x - y]

V, coefficients = ls.unknown_polynomial([x, y], degree=4, min_degree=2)
decay = -(V.diff(x) * velocity[0] + V.diff(y) * velocity[1])
constraints = [ls.nonnegative(V - (x**2 + y**2)), ls.nonnegative(decay - (x**2 + y**2) / 10)]
solution = ls.SOSProgram(coefficients, subject_to=constraints).solve()

print(solution)
print("V =", solution[V].evalf(4))
assert all(certificate.verify() for certificate in solution.certificates)
print("V is positive and decays along every trajectory, so the origin attracts the whole plane.")
