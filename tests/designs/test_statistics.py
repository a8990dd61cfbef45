"""Standard errors, inflation, power and aliases, against statsmodels and textbook designs."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy as sp
from scipy import stats

import designs
import lasserre as ls
from designs import polynomial
from tests.designs.oracles import covariance, cube, regressors, x, y, z


def f_test_power(shift, freedom):
    return stats.ncf.sf(stats.f.isf(0.05, 1, freedom), 1, freedom, shift**2)


def test_coefficients_agree_with_a_regression_in_coded_units():
    import statsmodels.api as sm

    coded = np.random.default_rng(0).uniform(-1, 1, (14, 2))
    model = polynomial([x, y])
    table = regressors(model, (x, y), coded)
    natural = coded * [25, 0.5] + [175, 1000]
    report = designs.audit(natural, model, ls.box({x: (150, 200), y: (999.5, 1000.5)}))
    frame = report.coefficients(effect=3, sigma=0.5)
    errors = 0.5 * np.sqrt(np.diag(np.linalg.inv(table.T @ table)))
    inflation = [
        1 / (1 - sm.OLS(table[:, j], np.delete(table, j, 1)).fit().rsquared) for j in range(1, 6)
    ]
    assert frame.index.tolist() == ["1", "x", "y", "x**2", "x*y", "y**2"]
    np.testing.assert_allclose(frame["standard error"], errors)
    np.testing.assert_allclose(frame["vif"].iloc[1:], inflation)
    np.testing.assert_allclose(frame["power"], f_test_power(1.5 / errors, 8))
    slope = report.coefficients(sigma=0.5, units="natural").loc["x**2", "standard error"]
    assert slope == pytest.approx(errors[3] / 25**2)


def test_a_split_plot_tests_each_term_against_its_own_error():
    model = [1, x, y, x * y]
    design = designs.exact(
        model, cube(x, y), 12, blocks=[2] * 6, hard_to_change=[x], variance_ratio=2
    )
    table = regressors(model, (x, y), design.points)
    errors = np.sqrt(
        np.diag(np.linalg.inv(table.T @ np.linalg.solve(covariance(design.blocks, 2), table)))
    )
    frame = design.coefficients()
    np.testing.assert_allclose(frame["standard error"], errors)
    np.testing.assert_allclose(frame["power"], f_test_power(1 / errors, np.array([4, 4, 4, 4])))
    larger = designs.exact(model, cube(x, y), 16, blocks=[4] * 4, hard_to_change=[x]).coefficients()
    expected = f_test_power(1 / larger["standard error"], np.array([2, 2, 10, 10]))
    np.testing.assert_allclose(larger["power"], expected)


def test_what_cannot_be_estimated_or_tested_says_so():
    frame = designs.audit([-1, 1, 1, -1], [1, x, x**2], cube(x)).coefficients()
    assert frame["standard error"].tolist() == [np.inf, pytest.approx(0.5), np.inf]
    assert designs.exact([1, x], cube(x), 2).coefficients()["power"].isna().all()


def test_a_logarithm_is_coded_by_its_own_range():
    frame = designs.exact([1, sp.log(x)], ls.box({x: (1, 100)}), 4).coefficients()
    np.testing.assert_allclose(frame["standard error"], 0.5)


def test_a_half_fraction_aliases_each_effect_with_one_interaction():
    runs = np.array([(a, b, -a * b) for a, b in product([-1, 1], repeat=2)]) * 5 + 20
    report = designs.audit(runs, [1, x, y, z], ls.box(dict.fromkeys([x, y, z], (15, 25))))
    aliases = report.aliases([y * z, x * z, x * y, x**2])
    np.testing.assert_allclose(aliases, np.c_[-np.eye(4)[:, 1:], np.eye(4)[0]], atol=1e-12)
    assert report.aliases().columns.tolist() == ["x*y", "x*z", "y*z"]
    expected = np.corrcoef(regressors([x, y, z, x * y, x * z, y * z], (x, y, z), runs - 20).T)
    np.testing.assert_allclose(report.correlations(), expected, atol=1e-12)
    np.testing.assert_allclose(
        report.plot_correlations().images[0].get_array(), abs(expected), atol=1e-12
    )
    plt.close("all")


def test_a_model_that_leaves_out_no_interaction_has_no_aliases():
    design = designs.exact([1, x, y, x * y], cube(x, y), 4)
    assert design.aliases().shape == (4, 0)
    np.testing.assert_allclose(design.correlations(), np.eye(3))
