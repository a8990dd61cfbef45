"""The real solutions of polynomial equations that have finitely many complex ones, exactly.

A Groebner basis gives the matrices of multiplication in the quotient by the equations. Once that
quotient has no repeated solution, a generic linear form u takes another value at each solution.
Then 1, u, u^2, ... is a basis, so each variable is a polynomial in u, and the real solutions are
those at the real roots of the characteristic polynomial of u.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import sympy as sp
from flint import fmpq, fmpq_mat, fmpq_poly

from ..budget import Budget
from .groebner import Powers, bits_of, divides
from .ideal import Ideal
from .polynomial import Polynomial
from .rationals import ONE, TWO, binary_size, nearest_multiple

MOST_SOLUTIONS = 300
# The numbers that follow have about the basis's bits times the square of the number of solutions.
MOST_BITS = 3_000_000
# Forms that are tried before repeated solutions are looked for.
FIRST_FORMS = 2
# Each coordinate is placed to this many bits of its own size.
PLACED_BITS = 70


@dataclass
class AlgebraicPoint:
    """Polynomials, taken at the one root in [lower, upper] of the irreducible `minimal`."""

    minimal: fmpq_poly
    lower: fmpq
    upper: fmpq
    coordinates: list[fmpq_poly]

    def value(self, p: Polynomial) -> fmpq:
        """The value of p to many bits. Its sign is exact, and so is a zero."""
        total = fmpq_poly()
        for word, coefficient in p.terms.items():
            term = fmpq_poly([coefficient])
            for j, power in word:
                term = term * self.coordinates[j] ** power % self.minimal
            total += term
        if total.degree() < 1:
            return total[0]
        slope = fmpq_poly([abs(c) for c in total.derivative().coeffs()])
        while True:
            error = slope(max(abs(self.lower), abs(self.upper))) * (self.upper - self.lower)
            value = total(self.lower)
            if error * TWO**PLACED_BITS < abs(value):
                return value
            self._refine()

    def _refine(self) -> None:
        """Shrink the interval around its secant's zero if the root is there, or else halve it."""
        f = self.minimal
        a = self.lower
        b = self.upper
        at_a = f(a)
        at_b = f(b)
        bits = max(binary_size(max(abs(a), abs(b)) / (b - a)) // 2, 2)
        while bits > 1:
            step = TWO ** (binary_size(b - a) - bits)
            guess = nearest_multiple(a + (b - a) * at_a / (at_a - at_b), step)
            low = max(guess - step, a)
            high = min(guess + step, b)
            if high - low < (b - a) * 3 / 4 and f(low) * f(high) < 0:
                self.lower = low
                self.upper = high
                return
            bits //= 4
        middle = (a + b) / 2
        self.lower, self.upper = (a, middle) if at_a * f(middle) < 0 else (middle, b)


def real_points(
    equations: Sequence[Polynomial], dim: int, budget: Budget
) -> list[AlgebraicPoint] | None:
    """All real solutions. None if there are infinitely many complex ones, or too many."""
    matrices = _multiplication_matrices(equations, dim, budget)
    for attempt in count():
        if matrices is None or not matrices[0].nrows():
            return None if matrices is None else []
        budget.check()
        form = sum((m * (attempt + 2) ** j for j, m in enumerate(matrices[1:], 1)), matrices[0])
        characteristic = form.charpoly()
        if _squarefree(characteristic).degree() == characteristic.degree():
            break
        if attempt + 1 == FIRST_FORMS:
            # By Seidenberg's lemma, these leave the same solutions, each of them simple.
            simple = [_in_variable(_squarefree(m.charpoly()), j) for j, m in enumerate(matrices)]
            matrices = _multiplication_matrices([*equations, *simple], dim, budget)
    assert matrices is not None
    size = form.nrows()
    one = fmpq_mat(size, 1, [1] + [0] * (size - 1))
    powers = [one]
    while len(powers) < size:
        powers.append(form * powers[-1])
    budget.check()
    columns = (powers, [matrix * one for matrix in matrices])
    krylov, targets = (fmpq_mat([v.entries() for v in part]).transpose() for part in columns)
    coordinates = [fmpq_poly(row) for row in krylov.solve(targets).transpose().tolist()]
    return [
        AlgebraicPoint(factor, lower, upper, [x % factor for x in coordinates])
        for factor, _ in characteristic.factor()[1]
        for lower, upper in _isolated(factor)
    ]


def _isolated(p: fmpq_poly) -> list[tuple[fmpq, fmpq]]:
    """For each real root of an irreducible polynomial, an interval that holds no other."""
    if p.degree() == 1:
        return [(-p[0] / p[1],) * 2]
    whole = sp.Poly([int(c) for c in reversed(p.numer().coeffs())], sp.Dummy())
    return [(fmpq(a.p, a.q), fmpq(b.p, b.q)) for a, b in whole.intervals(sqf=True, fast=True)]


def _squarefree(p: fmpq_poly) -> fmpq_poly:
    return p // p.gcd(p.derivative())


def _in_variable(p: fmpq_poly, j: int) -> Polynomial:
    return Polynomial({((j, k),) if k else (): c for k, c in enumerate(p.coeffs())})


def _multiplication_matrices(
    equations: Sequence[Polynomial], dim: int, budget: Budget
) -> list[fmpq_mat] | None:
    """For each variable, its matrix on the standard monomials, the first of which is 1."""
    ideal = Ideal.of(equations, dim, budget)
    if ideal is None:
        return None
    standard = _standard_monomials([p.monoms()[0] for p in ideal.basis], dim)
    bits = max(map(bits_of, ideal.basis))
    if standard is None or bits * len(standard) ** 2 > MOST_BITS:
        return None
    matrices = []
    for j in range(dim):
        budget.check()
        matrix = fmpq_mat(len(standard), len(standard))
        for powers, column in standard.items():
            word = tuple((i, int(k)) for i, k in enumerate(_raised(powers, j)) if k)
            for other, value in ideal.remainder(Polynomial({word: ONE})).items():
                matrix[standard[other], column] = value
        matrices.append(matrix)
    return matrices


def _raised(powers: Powers, j: int) -> Powers:
    return (*powers[:j], powers[j] + 1, *powers[j + 1 :])


def _standard_monomials(leading: Sequence[Powers], dim: int) -> dict[Powers, int] | None:
    """The monomials that no leading one divides, with their numbers, unless there are too many."""
    found: dict[Powers, int] = {}
    stack = [(0,) * (dim + 1)]
    while stack:
        powers = stack.pop()
        if powers in found or any(divides(one, powers) for one in leading):
            continue
        found[powers] = len(found)
        if len(found) > MOST_SOLUTIONS:
            return None
        stack += [_raised(powers, j) for j in range(dim)]
    return found
