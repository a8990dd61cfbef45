import numpy as np
import pandas as pd
import pytest
import sympy as sp

import lasserre as ls
from designs import (
    Ds,
    Factors,
    arc,
    audit,
    c,
    categories,
    definitive_screening,
    efficient_rounding,
    exact,
    levels,
    nonlinear,
    optimal,
    polynomial,
    scheffe,
    trigonometric,
)
from tests.designs.oracles import cube, x, y, z

LINE, MODEL = cube(x), [1, x, x**2]
LABELLED = Factors({x: (0, 1), z: categories(["a", "b"])})
MANY = sp.symbols("x1:13")
A, B = sp.symbols("a b")
CALLS = [
    (lambda: optimal([1, sp.log(x)], LINE), "log.x. is not finite at x = "),
    (lambda: optimal([1, 1 / (3 * x - 1)], LINE), "no bound .* near x = 0.333333"),
    (lambda: optimal([1, sp.exp(x)], LINE, method="hierarchy"), "needs a model of polynomials"),
    (lambda: optimal(nonlinear(A + B * x, {A: 1}), LINE), "symbol b.*needs a value"),
    (lambda: optimal(nonlinear(A * x, {A: 2}, "binomial"), LINE), "between 0 and 1"),
    (lambda: nonlinear("a * x", {A: 1}), "text is never evaluated"),
    (lambda: nonlinear(A * x, {A: 1, B: 2}), "parameters names b"),
    (lambda: optimal(MODEL, LINE, Ds([x**3])), "Ds names"),
    (lambda: exact(MODEL, LINE, 6, blocks=3), "size of each block"),
    (lambda: exact(MODEL, LINE, 6, blocks=[3, 4]), "must add up to the 6 runs"),
    (lambda: exact(MODEL, LINE, 4, blocks=[2, 1, 1]), "at least 5 runs"),
    (lambda: exact(MODEL, LINE, 6, hard_to_change=[x]), "need blocks"),
    (lambda: exact(MODEL, LINE, 6, blocks=[3, 3], hard_to_change=[y]), "names y"),
    (lambda: exact(MODEL, LINE, 6, blocks=[3, 3], hard_to_change=[x]), "as many whole plots"),
    (lambda: exact(MODEL, LINE, 4, replicates=2), "2 runs are replicates"),
    (lambda: exact(MODEL, LINE, 4, replace=False), "needs a DataFrame"),
    (lambda: exact([1, y], pd.DataFrame({"x": [0, 1]}), 2), "column named 'y'"),
    (lambda: audit([0, 1], MODEL, LINE, blocks=[1, 1], hard_to_change=x), "x is hard to change"),
    (lambda: definitive_screening(ls.ball([x, y])), "no constraints"),
    (lambda: optimal([], LINE), "model is empty"),
    (lambda: optimal("1 + x", LINE), "list of sympy"),
    (lambda: optimal([1, "x"], LINE), "never evaluated"),
    (lambda: optimal([1, sp.floor(x)], LINE), "model term 2"),
    (lambda: optimal([1, y], LINE), "symbol y"),
    (lambda: optimal([0], LINE), "zero on the domain"),
    (lambda: optimal([1, z], LABELLED), "categorical factor z"),
    (lambda: optimal(MODEL, {x: (0, 1)}), "must be a lasserre.Domain"),
    (lambda: optimal(MODEL, ls.Domain([x >= 0])), "bounded"),
    (lambda: optimal(MODEL, ls.Domain([x >= 1, x <= 0])), "empty"),
    (lambda: optimal(MODEL, Factors({x: levels([0, 1])}, [x >= 2])), "empty"),
    (lambda: optimal(MODEL, LINE, 1.5), "at most 1"),
    (lambda: optimal(MODEL, LINE, np.nan), "finite"),
    (lambda: optimal(MODEL, LINE, "d"), "must be 'D'"),
    (lambda: optimal(MODEL, LINE, [0, 1, 0]), "designs.c"),
    (lambda: optimal(MODEL, LINE, c([1, 2])), "2 entries, for 3"),
    (lambda: optimal(MODEL, LINE, units="si"), "units"),
    (lambda: optimal(MODEL, LINE, tol=0), "tol"),
    (lambda: optimal(polynomial(MANY[:12], 3), cube(*MANY), method="hierarchy"), "sliding"),
    (lambda: exact(MODEL, LINE, 2), "at least 3 runs"),
    (lambda: exact(MODEL, LINE, 4.5), "integer"),
    (lambda: exact(MODEL, LINE, 10**9), "limit"),
    (lambda: exact(MODEL, LINE, 4, "G"), "Use 'D'"),
    (lambda: exact(MODEL, LINE, 2, augment=[0, 1]), "counts the 2 runs"),
    (lambda: audit([], MODEL, LINE), "empty"),
    (lambda: audit([0, np.nan], MODEL, LINE), "NaN"),
    (lambda: audit([0, 1e300], MODEL, LINE), "Check the units"),
    (lambda: audit(np.zeros((3, 2)), MODEL, LINE), "shape"),
    (lambda: audit([0, 1], MODEL, LINE, weights=[1]), "1 entries, for 2"),
    (lambda: audit([0, 1], MODEL, LINE, weights=[1, -1]), "at least 0"),
    (lambda: audit(pd.DataFrame({"t": [0]}), MODEL, LINE), "column named 'x'"),
    (lambda: audit({"x": [0], "z": ["q"]}, MODEL, LABELLED), "not one of the labels"),
    (lambda: audit([[0, 0.5]], MODEL, LABELLED), "position of a label"),
    (lambda: c([0, 0]), "zero"),
    (lambda: efficient_rounding([1, 1, 1], 2), "from 3"),
    (lambda: polynomial([x], 10**9), "600 terms"),
    (lambda: polynomial([]), "empty"),
    (lambda: scheffe([x, y], 4), "special=True"),
    (lambda: trigonometric([x]), "two symbols"),
    (lambda: arc([x, y], 1, 1), "stop"),
    (lambda: Factors({x: [0, 1]}), "designs.levels"),
    (lambda: Factors({x: (1, 0)}), "lower end"),
    (lambda: categories(["a", "a"]), "repeats"),
    (lambda: LABELLED.indicator(z, "q"), "has the labels"),
]


@pytest.mark.parametrize(("call", "message"), CALLS, ids=[message for _, message in CALLS])
def test_the_error_names_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
