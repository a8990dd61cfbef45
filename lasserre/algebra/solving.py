"""The real solutions of polynomial equations that have finitely many complex ones, exactly.

A Groebner basis gives the matrices of multiplication in the quotient by the equations. Once that
quotient has no repeated solution, a generic linear form u takes another value at each solution.
Then 1, u, u^2, ... is a basis, so each variable is a polynomial in u, and the real solutions are
those at the real roots of the characteristic polynomial of u.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import sympy as sp
from flint import fmpq, fmpq_mat, fmpq_poly, fmpz_mpoly, fmpz_mpoly_ctx

from ..budget import Budget
from .groebner import Powers, bits_of, divides, groebner_basis
from .polynomial import FLINT_VARIABLES, Polynomial
from .rationals import TWO, binary_size, nearest_multiple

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
    if dim > FLINT_VARIABLES or not equations:
        return None
    # FLINT gives remainders only up to a factor. One more variable is carried along to show it.
    ring = fmpz_mpoly_ctx.get(("x", dim + 1), "degrevlex")
    basis = groebner_basis([_with_integers(p, ring) for p in equations], budget)
    if basis is None:
        return None
    standard = _standard_monomials([p.monoms()[0] for p in basis], dim)
    bits = max(map(bits_of, basis))
    if standard is None or bits * len(standard) ** 2 > MOST_BITS:
        return None
    marker = (0,) * dim + (1,)
    matrices = []
    for j in range(dim):
        budget.check()
        matrix = fmpq_mat(len(standard), len(standard))
        for powers, column in standard.items():
            # FLINT's stubs lack the method that is used here.
            marked: Any = ring.from_dict({_raised(powers, j): 1, marker: -1})
            remainder = marked.reduction_primitive_part(basis).to_dict()
            factor = -remainder.pop(marker)
            for other, value in remainder.items():
                matrix[standard[other], column] = fmpq(value, factor)
        matrices.append(matrix)
    return matrices


def _with_integers(p: Polynomial, ring: fmpz_mpoly_ctx) -> fmpz_mpoly:
    common = math.lcm(*(int(value.q) for value in p.terms.values()))
    terms = ((dict(word), (value * common).p) for word, value in p.terms.items())
    return ring.from_dict({tuple(w.get(j, 0) for j in range(ring.nvars())): c for w, c in terms})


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
