"""A table of candidates as the domain."""

from itertools import combinations, combinations_with_replacement

import numpy as np
import pandas as pd
import pytest

import designs
from tests.designs.oracles import phi, regressors, x, y

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "lot": list("abcdefghijk"),
        "y": RNG.normal(size=11).round(2),
        "x": RNG.normal(50, 9, 11).round(1),
    },
    index=range(100, 111),
)


@pytest.mark.parametrize(("q", "replace"), [(0, True), (0, False), (-1, False), (-np.inf, False)])
def test_the_best_rows_are_those_that_enumeration_finds(q, replace):
    table = regressors([1, x, y], (x, y), TABLE[["x", "y"]])
    subsets = (combinations_with_replacement if replace else combinations)(range(11), 6)
    best = max(phi(m.T @ m / 6 + 1e-13 * np.eye(3), q) for m in table[np.array(list(subsets))])
    design = designs.exact([1, x, y], TABLE, 6, q, replace=replace)
    assert design.value == pytest.approx(best)
    assert 0.9 < design.efficiency <= 1
    assert design.candidates.is_unique != replace
    sheet = design.to_frame()
    columns = ["lot", "x", "y"]
    assert (
        sheet[columns].to_numpy().tolist()
        == TABLE.loc[sheet["candidate"], columns].to_numpy().tolist()
    )


def test_equal_rows_are_separate_candidates_and_made_runs_use_theirs_up():
    table = pd.DataFrame({"x": [-1, -1, -0.5, 0, 0.5, 1]})
    design = designs.exact([1, x], table, 4, replace=False, augment=[1])
    assert design.points.ravel().tolist() == [1, -1, -1, 0.5]
    assert sorted(design.candidates) == [0, 1, 4]
    assert design.efficiency == pytest.approx(1, abs=1e-4)
    with pytest.raises(ValueError, match="only 6 candidates"):
        designs.exact([1, x], table, 7, replace=False)


def test_text_columns_are_categories_and_blocks_share_the_rows_out():
    table = TABLE[["x"]].assign(metal=["Pd", "Pt", "pt "] * 3 + ["Pd", "Ni"])
    model = designs.polynomial(table, 1)
    assert list(map(str, model)) == ["1", "x", "metal[Pd]", "metal[Pt]"]
    design = designs.exact(model, table, 8, blocks=[4, 4], replace=False)
    assert design.candidates.is_unique
    assert 110 in design.candidates


def test_a_lot_is_not_used_again_because_its_sheet_was_rounded():
    rng = np.random.default_rng(0)
    lots = pd.DataFrame({"x": rng.normal(50, 5, 40), "y": rng.random(40)})
    first = designs.exact([1, x, y], lots, 4, replace=False)
    for made in (first.to_frame().round(1), first.to_frame()[["x", "y"]].round(3)):
        second = designs.exact([1, x, y], lots, 8, replace=False, augment=made)
        assert not set(first.candidates) & set(second.candidates)


def test_of_equal_lots_the_one_that_was_used_is_known_by_its_other_columns():
    lots = pd.DataFrame({"lot": list("abcdef"), "x": [0, 0, 0, 1, 1, 1]})
    design = designs.exact([1, x], lots, 6, replace=False, augment=lots.iloc[[2, 4]])
    assert sorted(design.to_frame()["lot"]) == list("abcdef")


def test_a_column_of_dates_is_named():
    lots = pd.DataFrame({"x": [0, 1], "day": pd.date_range("2020-01-01", periods=2)})
    with pytest.raises(ValueError, match="column 'day'"):
        designs.polynomial(lots)
