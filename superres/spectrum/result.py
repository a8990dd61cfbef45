"""The lines of a series, in physical units."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lasserre.common import Array, Summary, as_array, current_axes

from ..operators.base import CHUNK


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LineSpectrum(Summary):
    """A real line is `A cos(2 pi f t + phase)`, and a complex one `A exp(i (2 pi f t + phase))`.

    Time starts at the first sample, and f is in cycles per unit of `dt`. Lines are sorted by f. An
    offset is the line at f = 0; it is the mean of the trend over the record.

    Attributes:
        frequency_errors: Standard errors, as are `amplitude_errors` and `phase_errors`. They use
            the noise level near each line.
        trend: The rest of the trend, a polynomial of time. It keeps an offset too small to list.
        residuals: The samples less the fit, with NaN at the gaps.
        sigma: The root mean square of the noise.
        noise: "white" or "coloured": which rule the lines were judged by.

    >>> import superres
    >>> lines = superres.line_spectrum(3 + np.cos(np.arange(60) * 0.4 * np.pi), dt=0.5)
    >>> lines.frequencies.round(9), lines.predict([0, 1.25]).round(9)
    (array([0. , 0.4]), array([4., 2.]))
    """

    frequencies: Array
    amplitudes: Array
    phases: Array
    frequency_errors: Array
    amplitude_errors: Array
    phase_errors: Array
    trend: np.polynomial.Legendre
    residuals: Array
    sigma: float
    noise: str
    dt: float

    @property
    def periods(self) -> Array:
        """1 / f, and infinity for the offset."""
        with np.errstate(divide="ignore"):
            return 1 / self.frequencies

    def predict(self, times: Any) -> Array:
        """The lines and the trend at these times. A trend extrapolates poorly."""
        times = as_array(times, "times", allow_empty=True)
        flat, step = times.ravel(), CHUNK // (1 + len(self.phases))
        total = self.trend(flat).astype(self.residuals.dtype)
        for start in range(0, len(flat), step):
            angles = 2 * np.pi * flat[start : start + step, None] * self.frequencies + self.phases
            waves = np.exp(1j * angles) if total.dtype.kind == "c" else np.cos(angles)
            total[start : start + step] += waves @ self.amplitudes
        return total.reshape(times.shape)

    def to_frame(self) -> Any:
        """One row per line."""
        import pandas as pd

        return pd.DataFrame(
            {
                "frequency": self.frequencies,
                "period": self.periods,
                "amplitude": self.amplitudes,
                "phase": self.phases,
                "frequency_error": self.frequency_errors,
                "amplitude_error": self.amplitude_errors,
                "phase_error": self.phase_errors,
            }
        )

    def plot(self, ax: Any = None) -> Any:
        """The lines, without the offset, over the amplitude spectrum of the residuals."""
        ax, real = current_axes(ax), self.residuals.dtype.kind != "c"
        known = np.count_nonzero(~np.isnan(self.residuals))
        rest = np.abs(np.fft.fft(np.nan_to_num(self.residuals))) * (1 + real) / known
        frequencies = np.fft.fftfreq(len(rest), self.dt)
        shown = np.argsort(frequencies)
        shown = shown[frequencies[shown] > 0 if real else frequencies[shown] != 0]
        ax.plot(frequencies[shown], rest[shown], color="0.6", linewidth=0.7, label="residual")
        lines = self.frequencies != 0
        ax.vlines(self.frequencies[lines], 0, self.amplitudes[lines], color="C3", linewidth=1)
        ax.plot(self.frequencies[lines], self.amplitudes[lines], "o", color="C3", label="lines")
        if rest[shown].any():
            ax.set_yscale("log")
        ax.set(xlabel="frequency", ylabel="amplitude")
        ax.legend()
        return ax

    def _summary(self) -> dict[str, Any]:
        return {
            "lines": len(self.frequencies),
            "frequencies": self.frequencies,
            "amplitudes": self.amplitudes,
            "phases": self.phases,
            "trend": f"degree {self.trend.degree()}",
            "noise": f"{self.noise}, sigma = {self.sigma:.4g}",
        }
