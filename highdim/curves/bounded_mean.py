"""The minimax risk for a normal mean that is known to lie in an interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from lasserre.common import Array, Summary, as_array, as_number, current_axes, one_thread

from .scalar import ROOT_TWO_PI, plain

STEP = 0.2  # The integrands are analytic, so the trapezoid rule converges geometrically.
REACH = 9.0  # The normal density is below 1e-17 past this.
ATOM_SPACING = 0.4  # Of the first prior; the least favourable one has atoms over 1 apart.
TWO_POINTS = 1.05  # Up to about here (Casella and Strawderman), the ends are least favourable.
LARGEST_XI = 100.0


@dataclass(frozen=True, repr=False, eq=False)
class BoundedMean(Summary):
    """The minimax risk lies between `lower` and `upper`, up to the error of quadrature.

    `lower` is the Bayes risk of the prior with the given `points` and `weights`. `upper` is the
    worst risk of its posterior mean, `estimate`.
    """

    xi: float
    lower: float
    upper: float
    points: Array
    weights: Array

    def estimate(self, y: Any) -> Any:
        """The nearly minimax estimate of the mean, from each observation."""
        y = np.clip(as_array(y, "y", allow_empty=True), -1e100, 1e100)
        return plain(_posterior_mean(y, self.points, self.weights))

    def to_frame(self) -> Any:
        """The prior."""
        import pandas as pd

        return pd.DataFrame({"point": self.points, "weight": self.weights})

    def plot(self, ax: Any = None) -> Any:
        """The risk of `estimate` against the mean, with the atoms of the prior."""
        ax = current_axes(ax)
        means = np.linspace(-self.xi, self.xi, 401)
        ax.plot(means, _risks(means, self.points, self.weights), label="risk")
        ax.vlines(self.points, 0, self.weights, color="C1", label="prior")
        ax.set(xlabel="mean", ylim=(0, None))
        ax.legend()
        return ax

    def _summary(self) -> dict[str, Any]:
        return {"xi": self.xi, "lower": self.lower, "upper": self.upper, "points": self.points}


@one_thread()
def bounded_normal_mean(xi: float) -> BoundedMean:
    """The minimax squared error for the mean of one N(mu, 1) observation with `abs(mu) <= xi`.

    Examples
    --------
    >>> result = bounded_normal_mean(1)
    >>> round(result.lower, 6), round(result.upper, 6)
    (0.4496, 0.4496)
    """
    xi = as_number(xi, "xi", at_least=0)
    if xi > LARGEST_XI:
        raise ValueError(
            f"xi must be at most {LARGEST_XI:g}; past that the risk is about 1 - (pi / xi)^2"
        )
    points = np.array([-xi, xi])
    weights = np.array([0.5, 0.5])
    if xi > TWO_POINTS:
        points, weights = _least_favourable(xi)
    means = np.linspace(0, xi, 200 + int(100 * xi))
    risks = _risks(means, points, weights)
    peak = means[risks.argmax()]
    width = means[1]
    close = np.clip(np.linspace(peak - width, peak + width, 101), 0, xi)
    lower = float(weights @ _risks(points, points, weights))
    upper = max(float(risks.max()), float(_risks(close, points, weights).max()), lower)
    return BoundedMean(xi, lower, upper, points, weights)


def _posterior_mean(y: Array, points: Array, weights: Array) -> Array:
    return softmax(np.log(weights) + y[..., None] * points - points**2 / 2, axis=-1) @ points


def _grid(xi: float) -> Array:
    count = np.ceil((xi + REACH) / STEP)
    return STEP * np.arange(-count, count + 1)


def _risks(means: Array, points: Array, weights: Array) -> Array:
    y = _grid(points.max())
    errors = _posterior_mean(y, points, weights) - means[:, None]
    return np.vecdot(errors**2, np.exp(-((y - means[:, None]) ** 2) / 2)) * STEP / ROOT_TWO_PI


def _least_favourable(xi: float) -> tuple[Array, Array]:
    """Maximise the Bayes risk, which is 1 less the Fisher information of the observation."""
    from scipy.optimize import minimize

    y = _grid(xi)
    count = int(np.ceil(xi / max(ATOM_SPACING, xi**0.5 / 8))) + 1
    places = np.linspace(0.01, xi, count)
    # Bickel's limit of the least favourable prior, a squared cosine, sets the scale of the weights.
    scale = np.cos(np.pi / 2 * places / (xi + 2))

    def prior(variables: Array) -> tuple[Array, Array]:
        masses = (variables[count:] * scale) ** 2
        masses = np.tile(masses / (2 * masses.sum()), 2)
        return np.append(variables[:count] / scale, -variables[:count] / scale), masses

    def information(variables: Array) -> tuple[float, Array]:
        points, weights = prior(variables)
        shifts = points[:, None] - y
        kernels = np.exp(-(shifts**2) / 2) * STEP / ROOT_TWO_PI
        slopes = shifts * kernels
        marginal = weights @ kernels + 1e-300
        score = weights @ slopes / marginal
        value = marginal @ score**2
        by_weight = (2 * slopes @ score - kernels @ score**2 - value)[:count]
        by_place = (2 * (kernels - shifts * slopes) @ score + slopes @ score**2)[:count]
        roots = variables[count:] * scale
        gradient = [
            2 * weights[:count] * by_place / scale,
            2 * by_weight * roots * scale / (roots @ roots),
        ]
        return np.log(value), np.concatenate(gradient) / value

    found = minimize(
        information,
        np.append(places * scale, np.ones(count)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, xi * s) for s in scale] + [(1e-9, None)] * count,
        options={"ftol": 1e-14, "gtol": 1e-9, "maxiter": 300, "maxcor": 30},
    )
    points, weights = prior(found.x)
    return _merged(np.clip(points, -xi, xi), weights)


def _merged(points: Array, weights: Array) -> tuple[Array, Array]:
    """The prior with atoms that have met, or lost their mass, taken together or out."""
    kept = np.flatnonzero(weights > 1e-12)
    kept = kept[np.argsort(points[kept])]
    groups = np.append(0, np.cumsum(np.diff(points[kept]) > 1e-3))
    masses = np.bincount(groups, weights[kept])
    return np.bincount(groups, (weights * points)[kept]) / masses, masses / masses.sum()
