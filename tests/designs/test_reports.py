"""Audits, run sheets and plots."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import designs
import lasserre as ls
from designs import Factors, categories, polynomial
from tests.designs.oracles import bounded_mixture, cube, information, phi, regressors, x, y, z


def test_the_maximum_variance_is_between_the_runs():
    report = designs.audit([-1, 0.5, 1], [1, x, x**2], cube(x), "G")
    assert report.max_variance == pytest.approx(6.25042, abs=1e-5)
    assert report.max_variance_point == pytest.approx([-0.08359], abs=1e-5)
    assert report.max_variance <= report.max_variance_bound < report.max_variance * (1 + 1e-6)
    assert report.efficiency == pytest.approx(3 / report.max_variance)


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([0, -1]))
def test_an_audit_agrees_with_a_grid(seed, q):
    rng, model = np.random.default_rng(seed), polynomial([x, y])
    points, counts = rng.uniform(-1, 1, (10, 2)), rng.integers(1, 4, 10)
    report = designs.audit(points, model, cube(x, y), q, counts)
    matrix = information(model, (x, y), points, counts / counts.sum())
    best = {0: 0.4745937662126196, -1: 0.3353421850602304}[q]
    assert report.efficiency == pytest.approx(phi(matrix, q) / best, rel=1e-6)

    def variances(ticks):
        table = regressors(model, (x, y), np.stack(np.meshgrid(ticks, ticks), axis=-1))
        return (table @ np.linalg.inv(matrix) * table).sum(axis=1)

    nodes, weights = np.polynomial.legendre.leggauss(3)
    assert report.mean_variance == pytest.approx(
        np.outer(weights, weights).ravel() @ variances(nodes) / 4
    )
    highest = variances(np.linspace(-1, 1, 101)).max()
    assert highest * (1 - 1e-12) <= report.max_variance <= highest * 1.001


def test_an_audit_matches_columns_by_name_and_names_the_faults():
    frame = pd.DataFrame({"y": [-1, -1, 1, 1, 0], "note": list("abcde"), "x": [-1, 1, -1, 1, 0]})
    report = designs.audit(frame, polynomial([x, y]), cube(x, y) & ls.Domain([x - y <= 1]))
    assert report.outside.tolist() == [1]
    assert report.inestimable == [x**2, y**2]
    assert (report.value, report.efficiency, report.max_variance) == (0, 0, np.inf)
    assert report.to_frame()["inside"].tolist() == [True, False, True, True, True]


def test_rounding_keeps_the_sum_of_a_mixture_and_a_curved_constraint():
    mixture = designs.exact(designs.scheffe([x, y, z]), bounded_mixture(), 8, starts=2)
    hundredths = mixture.to_frame(resolution=0.01).to_numpy() * 100
    np.testing.assert_allclose(hundredths, hundredths.round(), atol=1e-12)
    assert (hundredths.round().sum(axis=1) == 100).all()
    disc = designs.exact(polynomial([x, y]), ls.ball([x, y]), 7, starts=2)
    coarse = disc.rounded({x: 0.1, "y": 0.1})
    assert (((coarse.points * 10).round() ** 2).sum(axis=1) <= 100).all()
    assert np.abs(coarse.points - disc.points).max() < 0.15
    assert coarse.value == pytest.approx(
        phi(information(polynomial([x, y]), (x, y), coarse.points), 0)
    )
    with pytest.raises(ValueError, match="no longer estimate"):
        disc.rounded(1)
    with pytest.raises(ValueError, match="no setting"):
        mixture.rounded(0.3)


@pytest.mark.parametrize(
    "domain",
    [
        cube(x),
        ls.ball([x, y]),
        ls.sphere([x, y]),
        bounded_mixture(),
        cube(x, y, z),
        Factors({x: (0, 1), z: categories(["$a", "b$"])}),
    ],
)
def test_plots_show_the_points(domain):
    design = designs.optimal(polynomial(domain, 1), domain)
    ax = design.plot()
    assert 2 <= len(ax.collections[-1].get_offsets()) <= len(design.points)
    fractions, variances = design.plot_fds().lines[0].get_data()
    assert fractions[-1] == pytest.approx(1)
    assert 1 - 1e-9 <= variances[0] <= variances[-1] <= len(design.terms) + 1e-6
    plt.close("all")


def test_a_projection_marks_only_true_replicates():
    factorial = designs.exact(polynomial([x, y, z], 3, interaction_only=True), cube(x, y, z), 8)
    assert not factorial.plot().texts
    doubled = designs.exact([1, x, y, x * y], cube(x, y), 8)
    assert [text.get_text() for text in doubled.plot().texts] == ["\N{MULTIPLICATION SIGN}2"] * 4
    plt.close("all")


def test_printed_designs_have_names_and_labels():
    heat, metal = sp.symbols("heat metal")
    plant = Factors({heat: (150, 200), metal: categories(["Pd", "Pt"])})
    design = designs.exact(polynomial(plant, 1), plant, 4)
    rows = [line.split()[-2:] for line in repr(design).splitlines()]
    assert ["heat", "metal"] in rows
    assert ["200", "Pt"] in rows
    assert "metal = P" in repr(design.audit())


def test_a_point_that_the_domain_rejects_is_not_called_optimal(monkeypatch):
    monkeypatch.setattr(ls.Domain, "contains", lambda _, points, tol: points[:, 0] < 1)
    design = designs.optimal([1, x], cube(x))
    assert design.status == "bound"
    assert "could not be shown to lie in the domain: rows 1" in design.message
