"""The lines of a series, in physical units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, Summary, current_axes

from ..operators.base import CHUNK
from .clock import Clock

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

CROWDED_BELOW = 0.1  # If half the lines lie below this share of the band, its axis is logarithmic.


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LineSpectrum(Summary):
    """A real line is `A exp(-decay t) cos(2 pi f t + phase)`; a complex one has `exp(i ...)`.

    Time t starts at the first sample. Lines are sorted by f. An offset is the line at f = 0; it is
    the mean of the trend over the record.

    Attributes:
        decays: Zero for a steady line, and negative for one that grows.
        frequency_errors: Standard errors, as are those of the amplitudes, phases and decays. They
            use the noise level near each line.
        trend: The rest of the trend, a polynomial of t. It keeps an offset too small to list.
        residuals: The samples less the fit, with NaN at the gaps.
        outliers: The positions of the samples that were set aside.
        sigma: The root mean square of the noise, over the errors if there are any.
        noise: "white" or "coloured": which rule the lines were judged by.
        resonances: The frequencies at which coloured noise has a hump. These are oscillations
            whose phase does not hold, and so are not lines. They are sought only on a grid.
        status: "fitted", or "misfit" if the residual is not that noise. `message` then says why.
        periodogram: The frequencies and the amplitudes of what the lines leave.

    >>> import superres
    >>> lines = superres.line_spectrum(3 + np.cos(np.arange(60) * 0.4 * np.pi), dt=0.5)
    >>> lines.frequencies.round(9), lines.predict([0, 1.25]).round(9)
    (array([0. , 0.4]), array([4., 2.]))
    """

    frequencies: Array
    amplitudes: Array
    phases: Array
    decays: Array
    frequency_errors: Array
    amplitude_errors: Array
    phase_errors: Array
    decay_errors: Array
    trend: np.polynomial.Legendre
    residuals: Array
    outliers: Array
    sigma: float
    noise: str
    resonances: Array
    status: str
    message: str
    dt: float
    clock: Clock
    extends_trend: bool
    extends_growth: bool
    periodogram: tuple[Array, Array]

    @property
    def periods(self) -> Array:
        """1 / f, and infinity for the offset."""
        with np.errstate(divide="ignore"):
            return 1 / self.frequencies

    def subset(self, lines: Array) -> Self:
        """The same with only these lines."""
        return replace(
            self,
            frequencies=self.frequencies[lines],
            amplitudes=self.amplitudes[lines],
            phases=self.phases[lines],
            decays=self.decays[lines],
            frequency_errors=self.frequency_errors[lines],
            amplitude_errors=self.amplitude_errors[lines],
            phase_errors=self.phase_errors[lines],
            decay_errors=self.decay_errors[lines],
        )

    def predict(self, times: ArrayLike) -> Array:
        """The lines and the trend at these times.

        Times are dates, or numbers on the scale of the `times` or the uneven index that was given,
        or else the time since the first sample. Outside the record, a trend that was chosen
        automatically keeps its last value, and no line grows further, unless the fit is exact.
        """
        return self.at_elapsed(self.clock.elapsed(times))

    def at_elapsed(self, times: Array) -> Array:
        """`predict`, for times since the first sample."""
        flat = times.ravel()
        step = CHUNK // (1 + len(self.phases))
        inside = np.clip(flat, *self.trend.domain)
        total = self.trend(flat if self.extends_trend else inside).astype(self.residuals.dtype)
        for start in range(0, len(flat), step):
            part = slice(start, start + step)
            angles = 2 * np.pi * flat[part, None] * self.frequencies + self.phases
            waves = np.exp(1j * angles) if total.dtype.kind == "c" else np.cos(angles)
            if self.decays.any():
                logs = -flat[part, None] * self.decays
                if not self.extends_growth:
                    logs = np.minimum(logs, -inside[part, None] * self.decays)
                waves *= np.exp(logs)
            total[part] += waves @ self.amplitudes
        return total.reshape(times.shape)

    def to_frame(self) -> pd.DataFrame:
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
            | (
                {"decay": self.decays, "decay_error": self.decay_errors}
                if self.decays.any()
                else {}
            )
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """The lines, without the offset, over the amplitude spectrum of the residuals.

        If the lines crowd near zero, the frequency axis is logarithmic.
        """
        axes = current_axes(ax)
        frequencies, rest = self.periodogram
        order = np.argsort(frequencies)
        axes.plot(frequencies[order], rest[order], color="0.6", linewidth=0.7, label="residual")
        lines, heights = (
            part[self.frequencies != 0] for part in (self.frequencies, self.amplitudes)
        )
        axes.vlines(lines, 0, heights, color="C3", linewidth=1)
        axes.plot(lines, heights, "o", color="C3", markersize=4, label="lines")
        if rest.any():
            axes.set_yscale("log")
        if len(lines) and np.median(abs(lines)) < CROWDED_BELOW * abs(frequencies).max(initial=0):
            if self.residuals.dtype.kind == "c":
                axes.set_xscale("symlog", linthresh=abs(lines).min())
            else:
                axes.set_xscale("log")
        axes.set(xlabel="frequency", ylabel="amplitude")
        axes.legend()
        return axes

    def _summary(self) -> dict[str, object]:
        rows: dict[str, object] = {
            "status": self.status,
            "lines": len(self.frequencies),
            "frequencies": self.frequencies,
            "amplitudes": self.amplitudes,
            "phases": self.phases,
        }
        rows |= {"decays": self.decays} if self.decays.any() else {}
        rows["trend"] = f"degree {self.trend.degree()}"
        rows["noise"] = f"{self.noise}, sigma = {self.sigma:.4g}"
        rows |= {"resonances": self.resonances} if len(self.resonances) else {}
        rows |= {"outliers": self.outliers} if len(self.outliers) else {}
        return rows | ({"message": self.message} if self.message else {})
