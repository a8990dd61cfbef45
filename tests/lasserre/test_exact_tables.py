"""Exact tables of integers against Python's fractions, sympy and points of the sets."""

import numpy as np
import pytest
import sympy as sp
from flint import fmpq
from hypothesis import given
from hypothesis import strategies as st

import lasserre as ls
from lasserre.algebra.expansion_table import ExpansionTable, expanded
from lasserre.algebra.families import CHEBYSHEV, MONOMIALS
from lasserre.algebra.parsing import Parser, to_sympy
from lasserre.algebra.polynomial import Polynomial
from lasserre.algebra.rationals import simplest_within
from lasserre.algebra.scaling import Scaling
from lasserre.algebra.whole_rows import FACTOR_BITS, MOST_TERMS, WholeRows, exact_product
from lasserre.sets.hull import hull

x, y = sp.symbols("x y")
seeds = st.integers(0, 2**32 - 1)


def fraction(generator, size=50):
    return fmpq(int(generator.integers(-size, size)), int(generator.integers(1, size)))


def long_integers(generator, shape):
    """Of both signs and very different lengths, with some zeros."""
    heads = generator.integers(-(2**60), 2**60, shape) * (generator.random(shape) < 0.7)
    return heads.astype(object) * 3 ** generator.integers(0, 200, shape).astype(object)


@pytest.mark.parametrize("family", [MONOMIALS, CHEBYSHEV])
@given(seeds)
def test_a_table_has_the_values_of_its_polynomials(family, seed):
    generator = np.random.default_rng(seed)
    variables = [0, 2, 3]
    polynomials = [Polynomial({})] + [
        Polynomial(
            {
                tuple((j, k) for j, k in zip(variables, powers) if k): fraction(generator)
                for powers in generator.integers(0, 5, (8, 3)).tolist()
            }
        )
        for _ in range(12)
    ]
    centre, scale, point = ([fraction(generator, 5) for _ in range(4)] for _ in range(3))
    table = expanded(polynomials, Scaling(tuple(centre), tuple(scale)), family)
    assert isinstance(table, ExpansionTable)

    def member(j, k):
        u = sp.Rational(int(point[j].p), int(point[j].q))
        value = sp.chebyshevt(k, u) if family == CHEBYSHEV else u**k
        return fmpq(value.p, value.q)

    at = [c + s * u for c, s, u in zip(centre, scale, point)]
    for p, expansion in zip(polynomials, table, strict=True):
        terms = expansion.terms.items()
        assert sum(c * np.prod([member(*pair) for pair in w] or [1]) for w, c in terms) == p(at)
    assert table.floats.tolist() == [value for one in table for value in one.floats]


@given(seeds)
def test_products_by_digits_are_exact(seed):
    generator = np.random.default_rng(seed)
    factors = generator.integers(-(2**FACTOR_BITS), 2**FACTOR_BITS + 1, (5, 7))
    integers = long_integers(generator, (7, 6))
    assert (exact_product(factors, integers) == factors.astype(object) @ integers).all()


@pytest.mark.parametrize("factor", [2**FACTOR_BITS, -(2**FACTOR_BITS), 2**FACTOR_BITS - 2**25 - 1])
def test_the_longest_sum_of_the_largest_digits_is_exact(factor):
    integers = np.tile(np.array([2**95 - 1, -(2**95), -1], dtype=object), (MOST_TERMS, 1))
    product = exact_product(np.full((1, MOST_TERMS), factor), integers)
    assert product[0].tolist() == [MOST_TERMS * factor * entry for entry in integers[0]]


@given(seeds)
def test_recombined_rows_keep_their_constants_and_their_sums(seed):
    generator = np.random.default_rng(seed)
    numerators = long_integers(generator, (5, 6))
    denominators = 7 ** generator.integers(0, 90, 5).astype(object)
    as_fractions = np.frompyfunc(fmpq, 2, 1)
    first = as_fractions(numerators, denominators[:, None])
    rows = WholeRows(numerators.copy(), denominators)
    for targets in ([1, 3], [0, 3, 4]):
        factors = generator.standard_normal((len(targets), 4)) * 10.0 ** generator.integers(-9, 20)
        wanted = rows.floats[targets] + factors @ rows.floats[:4]
        rows.add(np.array(targets), np.arange(4), factors)
        for mine, theirs in zip(rows.floats[targets], wanted):
            assert mine * np.abs(theirs).max() == pytest.approx(theirs * np.abs(mine).max())
    last = as_fractions(rows.numerators, rows.denominators[:, None])
    point = [fraction(generator) for _ in range(6)]
    weights = [fraction(generator) for _ in range(5)]
    assert rows.changed(list(first @ point)) == list(last @ point)
    assert list(rows.first_weights(weights) @ first) == list(weights @ last)


@given(st.fractions(-20, 20, max_denominator=10**4), st.integers(0, 400))
def test_the_simplest_fraction_has_the_least_denominator(number, parts):
    number = fmpq(number.numerator, number.denominator)
    radius = fmpq(1, parts**2) if parts else fmpq(0)
    found = simplest_within(number, radius)
    assert abs(found - number) <= radius
    assert all(((number - radius) * q).ceil() > (number + radius) * q for q in range(1, found.q))


def test_dependent_rows_are_found_exactly():
    first, second = [10**40, 1, 0], [10**40, 2, 0]
    numerators = np.array([first, second, [0, 5, 0], [0, 0, 1]], dtype=object)
    rows = WholeRows(numerators, np.ones(4, dtype=object))
    assert rows.independent(np.arange(4)).tolist() == [0, 1, 3]
    assert rows.independent(np.array([2, 1, 0])).tolist() == [2, 1]


@given(seeds)
def test_a_hull_holds_its_set_and_little_more(seed):
    generator = np.random.default_rng(seed)
    centre = [sp.Rational(k, 100) for k in generator.integers(-50, 50, 2)]
    radius = sp.Rational(1, int(generator.integers(3, 10**5)))
    u, v = x - centre[0], y - centre[1]
    # This reaches 2^(1/4) times `radius` along each axis.
    turned = ((u + v) ** 4 + (u - v) ** 4) / 4 <= radius**4
    square = ls.box({x: (-1, 1), y: (-1, 1)})
    (piece,) = (square & ls.Domain([turned])).pieces
    found = hull(piece, square.pieces[0].box)
    reach = 2**0.25 * float(radius)
    lower, upper = np.array(found.box.floats()) - np.array(centre, dtype=float)
    assert found.is_filled
    assert (lower <= -reach).all()
    assert (upper >= reach).all()
    assert (upper - lower < 2 * reach / 0.49).all()


def test_a_hull_keeps_an_isolated_point():
    far_point = (x - sp.Rational(1, 3)) ** 2 + (y - sp.Rational(6, 7)) ** 2
    square = ls.box({x: (-1, 1), y: (-1, 1)})
    (piece,) = (square & ls.Domain([far_point * (100 * x**2 + 100 * y**2 - 1) <= 0])).pieces
    box = hull(piece, square.pieces[0].box).box
    assert box.upper[0] >= fmpq(1, 3)
    assert fmpq(6, 7) <= box.upper[1] < 1


@given(st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 3), st.integers(0, 3)), max_size=6))
def test_a_polynomial_becomes_the_expression_that_sympy_would_build(terms):
    y, x = sp.symbols("y x")
    expression = sum((sp.Rational(c, 2) * y**j * x**k for c, j, k in terms), sp.S.Zero)
    built = to_sympy(Parser([y, x])(expression, "it"), [y, x])
    assert sp.srepr(built) == sp.srepr(expression) and built == expression
