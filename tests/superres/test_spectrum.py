"""`line_spectrum` on series whose lines are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import superres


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
