"""Linear equations solved exactly."""

from collections.abc import Iterable, Sequence

from flint import fmpq, fmpq_mat

from .polynomial import Polynomial
from .rationals import ZERO

# A common zero is looked for along at most this many choices of factors.
MOST_BRANCHES = 20


def rational_zero(equations: Sequence[Polynomial], guess: Sequence[fmpq]) -> list[fmpq] | None:
    """A common zero, if linear equations and linear factors lead to one.

    Variables that the equations leave free keep their guess.
    """
    stack = [[p for p in equations if p.degree <= 1]]
    for _ in range(MOST_BRANCHES):
        if not stack:
            break
        linear = stack.pop()
        if (images := solve_linear(linear)) is None:
            continue
        rest = sorted(filter(None, (p.composed(images) for p in equations)), key=lambda p: p.degree)
        if not rest:
            return [images[j](guess) if j in images else x for j, x in enumerate(guess)]
        if rest[0].degree:
            factors = ([q for q, _ in p.factors() if q.degree == 1] for p in rest)
            stack += [[*linear, q] for q in next(filter(None, factors), [])]
    return None


def solve_linear(
    equations: Sequence[Polynomial], preferred: Iterable[int] = ()
) -> dict[int, Polynomial] | None:
    """Some variables in terms of the others, where polynomials of degree at most 1 all vanish.

    Variables are solved for in the order of `preferred`, and then by number. None says that the
    equations contradict each other.

    >>> x, y = Polynomial.variable(0), Polynomial.variable(1)
    >>> solve_linear([x + y - 1], preferred=[1]) == {1: -x + 1}
    True
    """
    held = {j for equation in equations for j in equation.variables}
    variables = [j for j in dict.fromkeys([*preferred, *sorted(held)]) if j in held]
    words = [((j, 1),) for j in variables] + [()]
    entries = [equation.terms.get(word, ZERO) for equation in equations for word in words]
    echelon, rank = fmpq_mat(len(equations), len(words), entries).rref()
    images = {}
    for row in echelon.tolist()[:rank]:
        pivot = next(k for k, value in enumerate(row) if value)
        if pivot == len(variables):
            return None
        images[variables[pivot]] = -Polynomial(dict(zip(words[pivot + 1 :], row[pivot + 1 :])))
    return images
