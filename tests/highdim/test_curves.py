import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.stats import norm

import highdim as hd

DELTAS = [0.1, 0.25, 0.5, 0.75, 0.9]
PRIOR = [-1, 0, 1], [0.05, 0.9, 0.05]


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        (hd.weak_threshold, [0.189429, 0.267384, 0.385690, 0.533712, 0.678169]),
        (hd.weak_tau, [1.735670, 1.292239, 0.876901, 0.548810, 0.327410]),
        (hd.strong_threshold, [0.048802, 0.065440, 0.089416, 0.117096, 0.140416]),
        (hd.lambert_threshold, [0.049280, 0.064678, 0.087674, 0.116044, 0.141380]),
    ],
)
def test_donoho_and_tanner(curve, expected):
    assert_allclose(curve(DELTAS), expected, atol=6e-7)


def test_limits_of_the_thresholds():
    assert_allclose(hd.weak_threshold([0, 1]), [0, 1])
    assert_allclose(hd.strong_threshold([0, 1 - 1e-12, 1]), [0, 0.1685, 0.1685], atol=1e-4)
    deltas = np.array([1e-3, 1e-12, 1e-300])
    ratios = hd.strong_threshold(deltas) * 2 * np.e * -np.log(deltas * np.sqrt(np.pi))
    assert_allclose(ratios, [0.75, 0.92, 1], atol=0.01)


@given(st.floats(-200, -1e-6))
def test_the_weak_threshold_inverts_the_minimax_risk(exponent):
    delta = 10**exponent
    assert hd.minimax_risk(delta * hd.weak_threshold(delta)) / delta == pytest.approx(1, rel=1e-8)
    assert hd.strong_threshold(delta) < hd.weak_threshold(delta)


def test_kac_rice_bound():
    assert_allclose(hd.null_space_threshold(DELTAS[2:]), [0.054668, 0.086686, 0.108114], atol=6e-7)
    dilated = hd.null_space_threshold(DELTAS[2:], C=2)
    assert_allclose(dilated, [0.020792, 0.037180, 0.049490], atol=6e-7)
    deltas = np.linspace(1 / (1 + np.pi / 2), 1 - 1e-9, 30)
    ratios = hd.strong_threshold(deltas) / hd.null_space_threshold(deltas)
    assert ratios.min() > 1
    assert_allclose(ratios[[0, -1]], [2.08, 1.28], atol=0.01)
    with pytest.raises(ValueError, match=r"delta must be at least 0\.38"):
        hd.null_space_threshold(0.3)


def test_measurements_needed_is_the_first_n_below_the_curve():
    for kind, curve in (("weak", hd.weak_threshold), ("strong", hd.strong_threshold)):
        n = hd.measurements_needed(30, 2000, kind=kind)
        assert (n - 1) * curve((n - 1) / 2000) < 30 <= n * curve(n / 2000)


def test_restricted_isometry_bounds():
    c_min, c_max = hd.ric_bounds(0.5, [0.001, 0.01])
    assert_allclose([c_min, c_max], [[0.350049, 1], [0.352049, 1.116579]], atol=6e-7)
    sharper = hd.ric_bounds(0.5, [0.001, 0.01], method="singular-values")
    assert_allclose(sharper, [[0.299057, 0.702808], c_max], atol=6e-7)
    actual = hd.restricted_isometry(hd.gaussian_design(200, 400), 2, normalize="sqrt_n")
    low, high = hd.ric_bounds(0.5, 0.01, method="blanchard-cartis-tanner")
    assert actual.c_min.value < low < sharper[0][1]
    assert actual.c_max.value < high < sharper[1][1]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("davidson-szarek", [0.001440, 0.001572, 0.001692, 0.001773]),
        ("singular-values", [0.001995, 0.002184, 0.002356, 0.002472]),
        ("blanchard-cartis-tanner", [0.004897, 0.005368, 0.005795, 0.006082]),
        ("feldheim-sodin", [0, 0, 0, 0]),
    ],
)
def test_stable_recovery_threshold(method, expected):
    assert_allclose(hd.stable_recovery_threshold(DELTAS[:4], method=method), expected, atol=6e-7)


def test_unknown_constants_are_arguments():
    with pytest.raises(ValueError, match="not known"):
        hd.ric_bounds(0.5, 0.01, method="ledoux-rider")
    rates = hd.deviation_rate(0.25, [1, 9], method="ledoux-rider", constant=2)
    assert_allclose(rates, [0.25**0.25 / (2 * 1.5**3), 0.5 * 9 / (2 * 1.5**2)])
    rate = hd.deviation_rate(0.25, 1, method="feldheim-sodin")
    assert rate == pytest.approx(0.25 * np.log(2) ** 1.5 / (837 * 1.5**2))
    assert hd.gelfand_width(100, 1000, q=0.5, constant=2) == pytest.approx(
        2 * ((1 + np.log(10)) / 100) ** 1.5
    )


@pytest.mark.parametrize(("mu", "tau"), [(0, 0), (0.3, 1), (-2, 1.5), (9, 3), (1e8, 1)])
def test_threshold_risk_by_quadrature(mu, tau):
    def loss(z):
        return (z - np.clip(mu + z, -tau, tau)) ** 2 * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    kinks = np.clip([-tau - mu, tau - mu], -12, 12)
    assert hd.soft_threshold_risk(mu, tau) == pytest.approx(quad(loss, -12, 12, points=kinks)[0])


def test_minimax_risks():
    epsilons = [0.01, 0.05, 0.1, 0.25, 0.5]
    risks = [0.061244, 0.203900, 0.328794, 0.582858, 0.831300]
    assert_allclose(hd.minimax_risk([0, *epsilons, 1]), [0, *risks, 1], atol=6e-7)
    taus = [1.945111, 1.398377, 1.140171, 0.765775, 0.436327]
    assert_allclose(hd.minimax_tau(epsilons), taus, atol=6e-7)
    assert_allclose(hd.lq_minimax_risk([0.1, 0.5, 1]), [0.1535, 0.5121, 0.7775], atol=6e-5)
    assert_allclose(hd.lq_minimax_amse([0.25, 0.5], 1), [7.234, 2.147], atol=6e-4)


def test_lq_risk_tends_to_the_sparse_risk_as_q_vanishes():
    assert hd.lq_minimax_risk(0.1**100, q=0.01) == pytest.approx(hd.minimax_risk(0.1), rel=0.02)


@pytest.mark.parametrize(
    ("xi", "low", "high"),
    [
        (0, 0, 0),
        (0.5, 0.198986, 0.198986),
        (1, 0.449600, 0.449600),
        (1.5, 0.5561, 0.5563),
        (2, 0.6447, 0.6449),
        (3, 0.7504, 0.7508),
        (5, 0.856, 0.859),
    ],
)
def test_bounded_normal_mean(xi, low, high):
    result = hd.bounded_normal_mean(xi)
    assert low - 5e-5 <= result.lower <= result.upper <= high + 5e-5
    assert result.upper - result.lower < 2e-5


def test_two_point_rule_of_casella_and_strawderman():
    y = np.linspace(-3, 3, 7)
    assert_allclose(hd.bounded_normal_mean(0.8).estimate(y), 0.8 * np.tanh(0.8 * y), atol=1e-14)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_state_evolution(unit):
    values, weights = unit * np.array(PRIOR[0]), PRIOR[1]
    limit = hd.state_evolution(0.5, values, weights, sigma=0.2 * unit, tau=1.5)
    found = limit.noise / unit, limit.amse / unit**2, limit.lam / unit
    assert_allclose(found, [0.352330, 0.042068, 0.305245], atol=6e-7)
    again = hd.state_evolution(0.5, values, weights, sigma=0.2 * unit, lam=limit.lam)
    assert again.tau == pytest.approx(1.5)


def test_best_penalty_and_worst_prior():
    curve = hd.lasso_amse(0.5, *PRIOR, sigma=0.2, lam=np.linspace(0.05, 0.5, 16))
    assert 0.995 * curve.min() < hd.lasso_amse(0.5, *PRIOR, sigma=0.2) <= curve.min()
    worst = hd.lasso_amse(0.5, [0, 1e4], [0.9, 0.1], sigma=1)
    assert (
        worst == pytest.approx(hd.noise_sensitivity(0.5, 0.1)) == pytest.approx(0.96023, abs=1e-5)
    )


def test_noiseless_state_evolution_breaks_at_the_weak_threshold():
    edge = 0.5 * hd.weak_threshold(0.5)
    below, above = (hd.lasso_amse(0.5, [0, 1], [1 - e, e]) for e in (0.98 * edge, 1.02 * edge))
    assert below == 0 < above
    with pytest.raises(ValueError, match="diverges"):
        hd.state_evolution(0.5, *PRIOR, tau=0.1)


def test_noise_quantile():
    assert 2000 * norm.sf(hd.noise_quantile(1000, alpha=0.05)) == pytest.approx(0.05)
    failure = 1 - (1 - 2 * norm.sf(hd.noise_quantile(1000))) ** 1000
    assert 0.5 < failure * np.sqrt(np.pi * np.log(1000)) < 1


def test_the_empirical_transition_follows_the_weak_threshold():
    diagram = hd.phase_diagram([0.3, 0.6], np.linspace(0.15, 0.6, 7), p=80, trials=16)
    assert_allclose(diagram.transition, hd.weak_threshold([0.3, 0.6]), atol=0.06)


def test_the_diagram_is_the_same_for_any_number_of_workers():
    from joblib import parallel_config

    options = {"p": 30, "trials": 6, "design": "rademacher", "seed": 3}
    alone = hd.phase_diagram([0.4, 0.6], [0.3, 0.4, 0.5], **options)
    with parallel_config(backend="threading"):
        shared = hd.phase_diagram([0.4, 0.6], [0.3, 0.4, 0.5], n_jobs=2, **options)
    assert_array_equal(alone.success, shared.success)
    assert 0 < alone.success.mean() < 1
