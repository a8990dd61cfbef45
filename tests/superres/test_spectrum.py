"""`line_spectrum` on series whose lines are known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import toeplitz
from scipy.signal import butter, lfilter, sosfilt

import superres
from superres.spectrum.kalman import innovations


def tones(times, frequencies, amplitudes, phases):
    return np.cos(2 * np.pi * np.outer(times, frequencies) + phases) @ amplitudes


@given(st.integers(60, 200), st.booleans(), st.integers(0, 10**6))
def test_exact_lines_with_gaps_and_a_trend(length, is_complex, seed):
    generator, times = np.random.default_rng(seed), np.arange(length) * 0.25
    frequencies = np.array([-1.3 if is_complex else 0.3, 0.8, 1.5]) + generator.uniform(0, 0.2, 3)
    amplitudes, phases = generator.uniform(0.5, 2, 3), generator.uniform(-3, 3, 3)

    def series(times):
        waves = np.exp(1j * (2 * np.pi * np.outer(times, frequencies) + phases)) @ amplitudes
        return (waves if is_complex else waves.real) + 4 + 0.1 * times

    samples = series(times)
    samples[generator.random(length) < 0.15] = samples[:2] = np.nan
    result = superres.line_spectrum(samples, 0.25)
    lines = result.frequencies != 0
    assert result.frequencies[lines] == pytest.approx(frequencies, abs=1e-9)
    assert result.amplitudes[lines] == pytest.approx(amplitudes, abs=1e-8)
    assert result.phases[lines] == pytest.approx(phases, abs=1e-7)
    assert result.predict(times + 7.1) == pytest.approx(series(times + 7.1), abs=1e-7)


@pytest.mark.parametrize(
    ("samples", "frequencies", "amplitudes"),
    [
        (np.zeros(50), [], []),
        (np.full(50, -3), [0], [3]),
        ([7], [0], [7]),
        (np.arange(100) % 4, [0, 0.25, 0.5], [1.5, 2**0.5, 0.5]),
        (tones(np.arange(524), [0.12, 0.121], [2, 1], -np.pi / 2), [0.12, 0.121], [2, 1]),
        (tones(np.arange(200), [0.005], [1], 1), [0.005], [1]),
        (tones(np.arange(300), [0.05, 0.13], [1, 1], 1).astype("f4"), [0.05, 0.13], [1, 1]),
    ],
)
def test_special_series(samples, frequencies, amplitudes):
    result = superres.line_spectrum(samples)
    assert result.frequencies == pytest.approx(frequencies, abs=1e-8)
    assert result.amplitudes == pytest.approx(amplitudes, abs=1e-6)
    assert result.predict(np.arange(len(samples))) == pytest.approx(samples, abs=1e-6)


@pytest.mark.parametrize("pole", [0, 0.9, 1])
def test_noise_of_any_colour_gives_honest_errors_and_few_false_lines(pole):
    generator, scores, false = np.random.default_rng(0), [], 0
    truth = np.array([[0.13, 0.31], [2, 1], [1, -2]])
    for _ in range(12):
        samples = tones(np.arange(400), *truth) + lfilter(
            [1], [1, -pole], generator.normal(size=400)
        )
        table = superres.line_spectrum(samples).to_frame().query("frequency > 0").to_numpy()
        rows = table[abs(table[:, :1] - truth[0]).argmin(axis=0)]
        scores.append((rows[:, [0, 2, 3]].T - truth) / rows[:, 4:].T)
        false += len(table) - 2
    assert false <= 1
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.3)


def test_a_drifting_line_in_red_noise_is_not_split():
    generator, times = np.random.default_rng(1), np.arange(3000)
    drift = lfilter([1], [1, -0.998], generator.normal(0, 0.01, len(times)))
    samples = (
        20 * np.cos(2 * np.pi * 0.08 * times + drift) + generator.normal(size=3000).cumsum() / 3
    )
    result = superres.line_spectrum(samples)
    assert np.count_nonzero(abs(result.frequencies - 0.08) < 1 / 3000) == 1


def test_the_seasons_in_the_mauna_loa_record():
    co2 = pytest.importorskip("statsmodels.datasets.co2").load_pandas().data["co2"]
    result = superres.line_spectrum(co2, dt=7 / 365.25)
    assert result.frequencies[:3] == pytest.approx([0, 1, 2], abs=2e-3)
    assert len(result.frequencies) <= 5 and result.noise == "coloured"
    fitted = result.predict(np.arange(len(co2)) * 7 / 365.25)
    assert np.nanmax(abs(co2 - fitted - result.residuals)) < 1e-8
    dropped = superres.line_spectrum(co2.dropna(), dt=7 / 365.25)
    assert dropped.frequencies == pytest.approx(result.frequencies, abs=1e-9)


def moving(result):
    return result.subset(result.frequencies != 0)


@pytest.mark.parametrize("sigma", [0.1, 0.01, 1e-6, 0])
@pytest.mark.parametrize("life", [30, 500, -900])
def test_a_damped_line(sigma, life):
    t = np.arange(2048)
    samples = np.exp(-t / life) * np.cos(0.2 * np.pi * t + 1)
    result = superres.line_spectrum(samples + np.random.default_rng(2).normal(0, sigma, 2048))
    table = result.to_frame().iloc[0]
    assert (len(result.frequencies), result.status, len(result.outliers)) == (1, "fitted", 0)
    for name, value in {"frequency": 0.1, "decay": 1 / life, "amplitude": 1, "phase": 1}.items():
        assert abs(table[name] - value) < 3.5 * table[f"{name}_error"] + 1e-10
    assert abs(result.predict(t) - samples).max() < 1.5 * sigma + 1e-9


def test_the_modes_of_a_structure():
    t, frequencies = np.arange(300) * 0.05, np.array([0.55, 1.7])
    decays = 2 * np.pi * frequencies * [0.015, 0.024]
    samples = (np.exp(-np.outer(t, decays)) * np.cos(2 * np.pi * np.outer(t, frequencies))) @ [4, 2]
    result = superres.line_spectrum(samples + np.random.default_rng(3).normal(0, 0.02, 300), 0.05)
    assert result.frequencies == pytest.approx(frequencies, abs=1e-3)
    assert result.decays == pytest.approx(decays, rel=0.02)
    assert result.amplitudes == pytest.approx([4, 2], rel=0.02)


def test_broad_complex_lines_beside_a_steady_one():
    t, generator = np.arange(1024), np.random.default_rng(4)
    frequencies, decays = np.array([-0.3, -0.1, 0.05, 0.2]), np.array([0.01, 0, 0.05, 0.002])
    samples = np.exp(np.outer(t, 2j * np.pi * frequencies - decays)).sum(axis=1)
    result = superres.line_spectrum(samples + generator.normal(0, 0.02, (1024, 2)) @ [1, 1j])
    assert result.frequencies == pytest.approx(frequencies, abs=3e-4)
    assert result.decays == pytest.approx(decays, rel=0.05, abs=0)


@pytest.mark.parametrize(
    ("where", "value"),
    [
        ([317], -999),
        ([0, 999], -999),
        (range(400, 430), -999),
        (range(3, 999, 11), 1e30),
        ([5, 600], 4),
    ],
)
def test_outliers_are_set_aside(where, value):
    t, generator = np.arange(1000), np.random.default_rng(5)
    samples = tones(t, [0.05, 0.17], [1, 0.5], 1) + generator.normal(0, 0.1, 1000)
    where = np.array(where)
    if len(where) > 50:  # At regular intervals they would be a comb of lines.
        where += generator.integers(0, 5, len(where))
    samples[where] = value
    result = superres.line_spectrum(samples)
    assert result.outliers.tolist() == where.tolist() and result.status == "fitted"
    assert result.amplitudes == pytest.approx([1, 0.5], abs=0.02)
    assert result.predict(t) + result.residuals == pytest.approx(samples)


def test_a_wandering_line_is_kept_with_an_honest_error():
    generator, t, scores = np.random.default_rng(6), np.arange(1024), []
    for _ in range(8):
        phase = generator.normal(0, 0.015, 1024).cumsum()
        samples = 10 * np.cos(0.2 * np.pi * t + phase) + generator.normal(0, 0.5, 1024)
        result = superres.line_spectrum(samples, noise="white")
        line = result.amplitudes.argmax()
        assert result.status == "misfit" and result.amplitudes[line] > 9
        scores.append((result.frequencies[line] - 0.1) / result.frequency_errors[line])
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 2


@pytest.mark.parametrize("fault", ["chirp", "step", "burst"])
def test_what_is_not_lines_and_noise_is_a_misfit(fault):
    t, noise = np.arange(1000), np.random.default_rng(7).normal(0, 0.1, 1000)
    rest = {
        "chirp": np.cos(0.3 * t + 2e-4 * t**2),
        "step": 3 * (t > 400),
        "burst": 5 * noise * (t > 700),
    }
    assert superres.line_spectrum(np.cos(2 * t) + noise + rest[fault]).status == "misfit"


def test_an_automatic_trend_is_not_extrapolated():
    generator, hours = np.random.default_rng(8), np.arange(8760)
    tide, offsets = tones(hours, [1 / 12.42], [2], 0), 0
    for _ in range(8):
        noise = lfilter([1], [1, -0.98], generator.normal(0, 0.05, 720))
        result = superres.line_spectrum(tide[:720] + noise)
        assert abs(result.predict(hours) - tide).max() < 1.2
        offsets += np.count_nonzero(result.frequencies == 0)
    assert offsets <= 1
    asked = superres.line_spectrum(tide[:720] + noise + hours[:720] / 10, trend=1)
    assert asked.predict(8000) == pytest.approx(800 + tide[8000], rel=0.02)


DAYS = pd.date_range("2020-01-01", periods=700)
INDEXES = {
    "business days": pd.bdate_range("2020-01-01", periods=500),
    "a changing clock": DAYS.tz_localize("Europe/Paris"),
    "text": DAYS.strftime("%Y-%m-%d"),
    "dates": pd.Index(DAYS.date),
    "periods": DAYS.to_period("D"),
    "durations": DAYS - DAYS[0],
    "shuffled": DAYS[np.random.default_rng(9).permutation(700)],
}


@pytest.mark.parametrize("name", INDEXES)
def test_the_index_gives_the_times(name):
    index = INDEXES[name]
    days = np.arange(700)
    if name in ("business days", "shuffled"):
        days = np.asarray((index - DAYS[0]).days)
    series = pd.Series(np.cos(2 * np.pi * days / 30 + 1), index)
    result = superres.line_spectrum(series)
    assert (result.periods, result.phases) == (pytest.approx([30]), pytest.approx([1]))
    assert result.predict(index) == pytest.approx(series.to_numpy())


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("1990-01-31", periods=120, freq="ME"),
        pd.date_range("1990-01-01", periods=120, freq="BMS"),
        (1990 + np.arange(120) / 12).round(3),
    ],
)
def test_a_month_is_one_step(index):
    series = pd.Series(np.cos(2 * np.pi * np.arange(120) / 12), index).drop(index[40:47])
    assert superres.line_spectrum(series, dt=1 / 12).frequencies == pytest.approx([1])


def test_two_planets_in_eighty_velocities():
    generator, scores = np.random.default_rng(10), []
    for _ in range(10):
        t, errors = generator.uniform(0, 1000, 80), generator.uniform(1, 3, 80)
        frequencies = 1 / np.array([generator.uniform(30, 200), generator.uniform(4, 20)])
        signal = 20 + tones(t, frequencies, [3, 8], generator.uniform(0, 6, 2))
        samples = signal + errors * generator.normal(size=80)
        result = superres.line_spectrum(samples, times=2_455_000 + t, errors=errors / 10)
        lines = moving(result)
        scores.append((lines.frequencies - frequencies) / lines.frequency_errors)
        assert result.sigma == pytest.approx(10, rel=0.3)
        assert abs(result.predict(2_455_000 + t) - signal).max() < 2.5
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.4)


def test_uneven_dates_are_counted_in_days():
    generator = np.random.default_rng(11)
    seconds = generator.integers(0, 200 * 86_400, 150)
    days = (seconds - seconds.min()) / 86_400
    index = pd.Timestamp("2021-03-04") + pd.to_timedelta(seconds, "s")
    series = pd.Series(np.exp(-days / 90) * np.cos(2 * np.pi * days / 0.7), index)
    result = superres.line_spectrum(series, max_frequency=2)
    assert (result.periods, result.decays) == (pytest.approx([0.7]), pytest.approx([1 / 90]))
    with pytest.raises(ValueError, match="does not lie on one"):
        superres.line_spectrum(series, dt=2)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_no_alias_of_a_sparse_grid_is_taken(jitter):
    generator = np.random.default_rng(12)
    t = np.sort(generator.choice(400, 60, replace=False)) + generator.normal(0, jitter, 60)
    samples = tones(t, [0.41], [1], 0) + generator.normal(0, 0.3, 60)
    result = superres.line_spectrum(samples, times=t, max_frequency=3 if jitter else None)
    assert result.frequencies == pytest.approx([0.41], abs=1e-3)


def test_faster_lines_than_were_asked_for_stay_in_the_residual():
    t = np.arange(200)
    result = superres.line_spectrum(tones(t, [0.1, 0.3], [1, 50], 0), max_frequency=0.2)
    assert result.frequencies == pytest.approx([0.1])
    assert result.residuals == pytest.approx(tones(t, [0.3], [50], 0))


def test_weekends_do_not_turn_a_random_walk_into_lines():
    generator, index = np.random.default_rng(13), pd.bdate_range("2019-01-01", periods=750)
    days = np.asarray((index - index[0]).days)
    for _ in range(5):
        walk = 100 + generator.normal(0, 0.2, 750).cumsum()
        result = superres.line_spectrum(pd.Series(walk + 2 * np.sin(2 * np.pi * days / 30), index))
        assert moving(result).periods == pytest.approx([30], abs=0.1)
        assert result.status == "fitted"


def resonant(generator, length, radius, frequency):
    taps = [1, -2 * radius * np.cos(2 * np.pi * frequency), radius**2]
    return lfilter([1], taps, generator.normal(size=length + 1000))[1000:]


@pytest.mark.parametrize(
    "noise",
    [
        lambda generator: resonant(generator, 400, 0.95, 0.2),
        lambda generator: resonant(generator, 400, 0.97, 0.1) + 3 * generator.normal(size=400),
        lambda generator: lfilter([1], [1, 0.95], generator.normal(size=400)),
        lambda generator: lfilter([1], [1, *[0] * 11, -0.7], generator.normal(size=400)),
        lambda generator: generator.normal(size=400).cumsum().cumsum(),
    ],
)
def test_humps_in_the_noise_are_not_lines(noise):
    results = [superres.line_spectrum(noise(np.random.default_rng(seed))) for seed in range(4)]
    assert [len(result.frequencies) for result in results] == [0] * 4


def test_lines_on_and_beside_a_resonance():
    samples = resonant(np.random.default_rng(0), 1000, 0.95, 0.2)
    samples += tones(np.arange(1000), [0.21, 0.37], [6, 0.3], 1)
    result = superres.line_spectrum(samples, dt=0.5)
    assert result.frequencies == pytest.approx([0.42, 0.74], abs=1e-3)
    assert result.resonances == pytest.approx([0.4], abs=0.01)
    assert result.status == "fitted"


def test_the_mean_of_a_random_walk_is_no_offset():
    walks = np.random.default_rng(0).normal(size=(40, 200)).cumsum(axis=1)
    assert sum(0 in superres.line_spectrum(walk).frequencies for walk in walks) <= 1
    assert superres.line_spectrum(walks[0] + 100).frequencies.tolist() == [0]


@pytest.mark.parametrize("taps", [[1, -1.2, 0.8], [1, 0.5j, -0.3 + 0.2j, 0.1]])
@pytest.mark.parametrize("white", [0.0, 0.7])
def test_the_likelihood_across_gaps_against_the_covariance_matrix(taps, white):
    generator, taps = np.random.default_rng(0), np.array(taps)
    response = lfilter([1], taps, np.arange(2000) == 0)
    covariances = [np.vdot(response[: 2000 - lag], response[lag:]) for lag in range(30)]
    whole, known = toeplitz(covariances), generator.random(30) < 0.6
    series = lfilter([1], taps, generator.normal(size=30)) * known
    gains = generator.uniform(0.5, 2, known.sum())
    seen = np.outer(gains, gains) * whole[np.ix_(known, known)] + white * np.eye(known.sum())
    squares = np.vdot(series[known], np.linalg.solve(seen, series[known])).real
    steps = np.diff(np.flatnonzero(known), prepend=0)
    errors, logs = innovations(taps, white, series[known, None], gains, steps)
    assert (np.vdot(errors, errors), logs) == pytest.approx((squares, np.linalg.slogdet(seen)[1]))


def test_a_resonance_with_gaps():
    generator = np.random.default_rng(0)
    for _ in range(3):
        samples = resonant(generator, 500, 0.95, 0.2) + tones(np.arange(500), [0.31], [2], 0)
        samples[generator.random(500) < 0.2] = np.nan
        assert superres.line_spectrum(samples).frequencies == pytest.approx([0.31], abs=1e-3)


def halved(generator, samples):
    return np.where(generator.random(len(samples)) < 0.5, np.nan, samples)


def band_passed(generator, length, order, band):
    sections = butter(order, band, "bandpass", fs=1, output="sos")
    return sosfilt(sections, generator.normal(size=length + 1000))[1000:]


def band_limited(generator, length):
    inside = abs(np.fft.rfftfreq(8 * length) - 0.17) < 0.07
    return np.fft.irfft(np.fft.rfft(generator.normal(size=8 * length)) * inside)[:length]


STEEP_NOISES = {
    "narrow": lambda generator: resonant(generator, 100, 0.98, 0.2),
    "narrow with gaps": lambda generator: halved(generator, resonant(generator, 100, 0.98, 0.2)),
    "band-passed": lambda generator: band_passed(generator, 100, 2, [0.2, 0.3]),
    "band-limited": lambda generator: band_limited(generator, 100),
    "integrated twice": lambda generator: (
        generator.normal(size=100).cumsum().cumsum() + 2 * generator.normal(size=100)
    ),
}


@pytest.mark.parametrize("name", STEEP_NOISES)
def test_short_records_of_steep_noise_seldom_have_lines(name):
    draws = [STEEP_NOISES[name](np.random.default_rng(seed)) for seed in range(10)]
    assert sum(superres.line_spectrum(draw).frequencies.any() for draw in draws) <= 1


def test_a_narrow_resonance_with_gaps_is_reported_as_one():
    for generator in map(np.random.default_rng, range(4)):
        result = superres.line_spectrum(halved(generator, resonant(generator, 400, 0.98, 0.2)))
        assert (len(result.frequencies), result.noise, result.status) == (0, "coloured", "fitted")
        assert result.resonances == pytest.approx([0.2], abs=0.005)


def test_a_line_whose_phase_wanders_by_a_radian_is_no_resonance():
    found = 0
    for generator in map(np.random.default_rng, range(10)):
        phase = generator.normal(0, 500**-0.5, 500).cumsum()
        samples = 6 * np.cos(1.3 * np.arange(500) + phase) + generator.normal(size=500)
        found += superres.line_spectrum(samples).amplitudes.max(initial=0) > 5
    assert found >= 9


@pytest.mark.parametrize("frequency", [0.03, 0.3])
def test_a_weak_line_in_a_short_record_with_gaps(frequency):
    found = 0
    for generator in map(np.random.default_rng, range(10)):
        samples = tones(np.arange(100), [frequency], [2], 1) + generator.normal(size=100)
        result = superres.line_spectrum(halved(generator, samples))
        found += result.frequencies == pytest.approx([frequency], abs=0.003)
    assert found >= 8


def test_a_steady_line_on_a_broad_hump_does_not_wander():
    misfits = 0
    for generator in map(np.random.default_rng, range(6)):
        samples = resonant(generator, 300, 0.9, 0.2) + tones(np.arange(300), [0.2], [8], 1)
        result = superres.line_spectrum(samples)
        assert result.frequencies == pytest.approx([0.2], abs=1e-3)
        misfits += result.status == "misfit"
    assert misfits <= 1


@pytest.mark.parametrize("integrals", [1, 2])
def test_steep_noise_at_uneven_times_seldom_has_lines(integrals):
    false = 0
    for generator in map(np.random.default_rng, range(15)):
        gaps = generator.exponential(size=100)
        walk = (generator.normal(size=100) * gaps**0.5).cumsum()
        samples = (walk if integrals == 1 else (walk * gaps).cumsum()) + generator.normal(size=100)
        false += superres.line_spectrum(samples, times=gaps.cumsum()).frequencies.any()
    assert false <= 1


def test_a_strong_line_of_few_cycles_at_uneven_times():
    for generator in map(np.random.default_rng, range(6)):
        times = np.sort(generator.uniform(0, 80, 80))
        samples = tones(times, [0.031, 0.77], [3, 2], 1) + generator.normal(size=80)
        result = moving(superres.line_spectrum(samples, times=times))
        assert result.frequencies[:2] == pytest.approx([0.031, 0.77], abs=0.004)
