"""Run sheets out to files and back, as people save them."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import sympy as sp

import designs
import lasserre as ls
from designs import Factors, categories, polynomial
from tests.designs.oracles import cube, information, phi, x, y, z

heat, metal = sp.symbols("heat metal")
PLANT = Factors({heat: (0.5, 2), metal: categories(["Pd", "Pt black"])})
MODEL = polynomial(PLANT, 1)
CLEAN = pd.DataFrame({"heat": [0.5, 2, 1.125], "metal": ["Pd", "Pd", "Pt black"]})
POINTS = [[0.5, 0], [2, 0], [1.125, 1]]


def test_an_audit_uses_the_weight_column():
    design = designs.optimal([1, x, x**2], cube(x), "A")
    report = designs.audit(design.to_frame(), [1, x, x**2], cube(x), "A")
    assert report.value == pytest.approx(0.375)
    measured = pd.DataFrame({"x": [-1, 0, 1], "weight": [71.2, 80.5, 66.0]})
    with pytest.raises(ValueError, match="weights='weight'"):
        designs.audit(measured, [1, x, x**2], cube(x))
    sheet = measured.rename_axis("run")
    assert designs.audit(sheet, [1, x, x**2], cube(x)).efficiency == pytest.approx(1)


def test_weights_in_a_series_follow_its_index():
    frame = pd.DataFrame({"x": [-1, 0, 1]}, index=list("abc"))
    counts = pd.Series({"b": 2, "a": 1, "c": 1})
    assert designs.audit(frame, [1, x, x**2], cube(x), "A", counts).value == pytest.approx(0.375)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_labels_are_the_users_in_the_frame_and_text_in_the_file(tmp_path, suffix):
    odd = sp.Symbol("=heat")
    space = Factors({odd: (-2, 2), z: categories(["+", "-", "=1+1"])})
    design = designs.exact(polynomial(space), space, 9, starts=2)
    sheet = design.to_frame(seed=1)
    assert list(sheet.columns) == ["=heat", "z"]
    assert set(sheet["z"]) == {"+", "-", "=1+1"}
    assert sheet.index.tolist() == list(range(1, 10))
    assert sheet.equals(design.to_frame(seed=1))
    assert not sheet.equals(design.to_frame(seed=2))
    path = tmp_path / f"runs{suffix}"
    design.write_sheet(path, seed=1)
    if suffix == ".csv":
        saved = pd.read_csv(path)
        assert saved["z"].tolist() == ["'" + label for label in sheet["z"]]
        assert saved["'=heat"].tolist() == sheet["=heat"].tolist()
    else:
        rows = list(openpyxl.load_workbook(path).active.iter_rows())
        assert {cell.data_type for row in rows for cell in row} == {"s", "n"}
        saved = pd.read_excel(path)
        assert saved["z"].tolist() == sheet["z"].tolist()
    for table in (path, saved):
        assert designs.audit(table, polynomial(space), space).value == pytest.approx(design.value)


@pytest.mark.parametrize(
    "table",
    [
        CLEAN[["metal", "heat"]],
        CLEAN.set_index("metal"),
        CLEAN.rename(columns={"heat": " Heat ", "metal": "METAL"}),
        CLEAN.assign(metal=[" pd", "PD ", "pt  Black"], heat=["0.5", " 2 ", "1.125"]),
        CLEAN.reindex([0, 7, 1, 2, 8]),
        pd.DataFrame(
            {"run": [1, 2, 3, 4], "heat": ["0,5", "2", 1.125, ""], "metal": [*CLEAN["metal"], " "]}
        ),
    ],
)
def test_a_colleagues_table_reads_as_the_clean_one(table):
    before = table.copy()
    assert designs.audit(table, MODEL, PLANT).points.tolist() == POINTS
    assert table.equals(before)


def test_a_file_with_a_title_semicolons_and_decimal_commas(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text("Oven trial\n\nRun;Heat;Metal;\n1;0,5;Pd;\n2;2;Pd;\n;;;\n3;1,125;Pt black;\n")
    assert designs.audit(str(path), MODEL, PLANT).points.tolist() == POINTS
    path.write_text("heat;metal\n0,5;Pd\n1.200;Pd\n")
    with pytest.raises(ValueError, match=r"line 3 .* may mark thousands"):
        designs.audit(path, MODEL, PLANT)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"heat": [0.5, "hot", 1]}, "run 12 of points has 'hot' in column 'heat'"),
        ({"heat": [0.5, 1, None]}, "run 13 of points has no value in column 'heat'"),
        ({"heat": ["1,125", 1, 1]}, "run 11 of points has '1,125'.*decimals or thousands"),
        ({"metal": ["Pd", "Ni", "Pd"]}, "run 12 of points has 'Ni' in column 'metal'"),
    ],
)
def test_a_fault_is_named_by_run_column_and_value(change, message):
    with pytest.raises(ValueError, match=message):
        designs.audit(CLEAN.assign(run=[11, 12, 13], **change), MODEL, PLANT)


def test_a_rounded_mixture_is_the_mixture():
    rows = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1 / 3] * 3, [2 / 3, 1 / 6, 1 / 6], [0, 0.5, 0.5]]
    report = designs.audit(np.round(rows, 3), [x, y, z, x * y], ls.simplex([x, y, z]))
    np.testing.assert_allclose(report.points, rows, atol=1e-15)
    assert not len(report.outside)
    wrong = designs.audit([*rows, [0.3, 0.3, 0.3]], [x, y, z], ls.simplex([x, y, z]))
    assert wrong.outside.tolist() == [6]


def test_labels_that_are_numbers_are_never_shifted():
    space = Factors({x: (0, 1), z: categories([1, 2, 3])})
    model = polynomial(space, 1)
    runs = np.array([[0, 1], [1, 1], [0, 2], [1, 3]])
    assert designs.audit(runs, model, space).to_frame()["z"].tolist() == [1, 1, 2, 3]
    design = designs.exact(model, space, 6)
    assert designs.audit(design.points, model, space).value == pytest.approx(design.value)
    with pytest.raises(ValueError, match="Pass a DataFrame"):
        designs.exact(model, space, 6, augment=runs[:3])


def test_factors_read_a_table_by_its_labels():
    plant = PLANT.where(heat <= 2 - PLANT.indicator(metal, "Pt black"))
    assert plant.contains(CLEAN[["metal", "heat"]]).tolist() == [True, True, False]


@pytest.mark.parametrize("labels", ["abcd", "dcab"])
def test_a_coded_design_does_not_depend_on_the_order_of_labels(labels):
    space = Factors({x: (3, 5), z: categories(list(labels))})
    design = designs.exact(polynomial(space, 1), space, 24, "A", units="coded")
    assert design.to_frame()["z"].value_counts().tolist() == [6] * 4
    np.testing.assert_allclose(design.information, np.eye(5), atol=1e-12)


def test_indicators_that_contrasts_would_change_stay_indicators():
    space = Factors({x: (-1, 1), z: categories(["a", "b"])})
    b = space.indicator(z, "b")
    design = designs.optimal([1, x * b], space, "A", units="coded")
    matrix = information([1, x * y], (x, y), design.points, design.weights)
    assert design.value == pytest.approx(phi(matrix, -1))


@pytest.mark.parametrize("text", ["2,000.0", "2.000,0", "2\xa0000,0", "2 000", "\uff12000"])
def test_thousands_that_cannot_be_decimals_are_read(text):
    report = designs.audit({"x": [text, "1000"]}, [1, x], ls.box({x: (1000, 2000)}))
    assert report.points.ravel().tolist() == [2000, 1000]


@pytest.mark.parametrize(
    ("cells", "cause"), [(["2.000", "1.000"], "marks thousands"), (["10\xb3", "1000"], "number")]
)
def test_numbers_that_would_be_misread_are_refused(cells, cause):
    with pytest.raises(ValueError, match=cause):
        designs.audit({"x": cells}, [1, x], ls.box({x: (1000, 2000)}))


def test_an_accent_may_be_spelt_in_two_characters():
    factors = designs.Factors({x: designs.categories(["caf\xe9", "tea"])})
    report = designs.audit({"x": ["tea", "cafe\u0301"]}, designs.polynomial(factors, 1), factors)
    assert report.points.ravel().tolist() == [1, 0]


@pytest.mark.parametrize(("names", "new"), [([1, 2], 3), (["Mon", "Tue"], 3), ([7, 4], 8)])
def test_made_runs_keep_their_numbers_and_the_names_of_their_blocks(names, new):
    made = pd.DataFrame({"Run": [12, 11, 15, 14], "Block": np.repeat(names, 2), "x": [0, 1, 1, 0]})
    design = designs.exact([1, x], ls.box({x: (0, 1)}), 6, augment=made, blocks=[2])
    sheet = design.to_frame()
    assert sheet.index.tolist() == [12, 11, 15, 14, 16, 17]
    assert sheet["block"].tolist() == [*made["Block"], new, new]
