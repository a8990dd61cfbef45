"""Variables that an equality such as x^2 = x, or x^2 = 1, allows only two rational values."""

from flint import fmpq, fmpq_poly

from .basic import BasicSet
from .intervals import real_roots


def two_values(basic_set: BasicSet) -> dict[int, tuple[fmpq, fmpq]]:
    values = {}
    for h in basic_set.h:
        if h.degree == 2 and len(h.variables) == 1:
            (j,) = h.variables
            coefficients = [h.terms.get(word, 0) for word in ((), ((j, 1),), ((j, 2),))]
            roots = [a for a, b in real_roots(fmpq_poly(coefficients)) if a == b]
            if len(roots) == 2:
                values[j] = (roots[0], roots[1])
    return values
