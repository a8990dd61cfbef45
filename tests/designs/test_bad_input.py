import numpy as np
import pandas as pd
import pytest
import sympy as sp

import lasserre as ls
from designs import (
    Factors,
    arc,
    audit,
    c,
    categories,
    efficient_rounding,
    exact,
    levels,
    optimal,
    polynomial,
    scheffe,
    trigonometric,
)
from tests.designs.oracles import cube, x, y, z

LINE, MODEL = cube(x), [1, x, x**2]
LABELLED = Factors({x: (0, 1), z: categories(["a", "b"])})
MANY = sp.symbols("x1:13")
CALLS = [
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
