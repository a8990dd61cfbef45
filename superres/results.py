"""What the estimators return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lasserre.common import Array, Summary, current_axes, safe_label

from .operators.base import Operator


@dataclass(frozen=True, eq=False)
class DualPolynomial:
    """P = F* c, as a function of the user's points. It is real unless the weights are complex."""

    op: Operator
    coefficients: Array
    is_real: bool

    def __call__(self, points: Any) -> Array:
        values = self.op.field(self.coefficients)(self.op.places(points))
        return values.real if self.is_real else values


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Spikes(Summary):
    """A measure that solves BME, the BLasso or the square-root BLasso.

    Attributes:
        points: The places, `(k, d)`, sorted.
        weights: The weights, `(k,)`.
        status: "optimal" if `gap` is within the tolerance, else "bound".
        value: The objective at this measure.
        lower_bound: The dual value, below which no measure goes.
        gap: Their relative difference. For BME, also at least the relative misfit of y.
        proved: False if the dual polynomial's height was only sampled.
        sigma: The root mean square of the residual.
        overfit: Whether a square-root BLasso left no residual.
        dual_polynomial: A function of points, of height at most 1, equal to the signs at `points`.
        order: The order of the relaxation, on the routes that solve one.
        flat: Whether its ranks stabilised.
        relaxation_value: The value that the SDP solver reported, before polishing.

    >>> import superres
    >>> op = superres.Fourier(8)
    >>> superres.bme(op([0.25], [2.0]), op, real=True).to_frame().round(9)
          t  weight
    0  0.25     2.0
    """

    estimator: str
    method: str
    status: str
    points: Array
    weights: Array
    value: float
    lower_bound: float
    gap: float
    proved: bool
    lam: float
    sigma: float
    dual_polynomial: DualPolynomial
    overfit: bool = False
    message: str = ""
    order: int | None = None
    flat: bool | None = None
    ranks: Any = None
    relaxation_value: float | None = None

    def plot(self, ax: Any = None, *, truth: tuple[Any, Any] | None = None) -> Any:
        """The spikes over their dual polynomial. `truth` is `(points, weights)` to compare."""
        from .plotting import draw

        return draw(self.dual_polynomial, self.points, self.weights, truth, ax)

    def to_frame(self) -> Any:
        """One row per spike."""
        import pandas as pd

        names = [safe_label(name) for name in self.dual_polynomial.op.names]
        frame = pd.DataFrame(self.points, columns=names)
        frame.insert(len(names), "weight", self.weights, allow_duplicates=True)
        return frame

    def _summary(self) -> dict[str, Any]:
        rows: dict[str, Any] = {
            "estimator": f"{self.estimator}, by {self.method}",
            "status": self.status,
            "value": self.value,
            "gap": f"{self.gap:.1e} ({'proved' if self.proved else 'sampled, not proved'})",
        }
        if self.estimator != "bme":
            rows |= {"lam": self.lam, "sigma": self.sigma}
        points = self.points[:, 0] if self.points.shape[1] == 1 else self.points
        rows |= {"spikes": len(points), "points": points, "weights": self.weights}
        return rows | ({"message": self.message} if self.message else {})


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Recovery(Spikes):
    """Spikes chosen by significance and refitted without a penalty.

    `points`, `weights` and `sigma` are those of the refit, and are not shrunk. The refit is a local
    optimum. `status`, `value`, `gap` and `dual_polynomial` belong to `penalised`.

    Attributes:
        point_errors: The standard error of each coordinate, `(k, d)`.
        weight_errors: The root mean square error of each weight, `(k,)`.
        penalised: The certified BLasso at the lam that is calibrated for `sigma`.

    >>> import superres
    >>> op = superres.Fourier(8)
    >>> list(superres.recover(op([0.25], [2.0]), op).to_frame())
    ['t', 'weight', 't_error', 'weight_error']
    """

    point_errors: Array
    weight_errors: Array
    penalised: Spikes

    def to_frame(self) -> Any:
        """One row per spike, with standard errors."""
        frame = super().to_frame()
        for name, errors in zip(list(frame), [*self.point_errors.T, self.weight_errors]):
            frame.insert(frame.shape[1], f"{name}_error", errors, allow_duplicates=True)
        return frame

    def _summary(self) -> dict[str, Any]:
        errors = self.point_errors[:, 0] if self.points.shape[1] == 1 else self.point_errors
        return super()._summary() | {"point errors": errors, "weight errors": self.weight_errors}


@dataclass(frozen=True, repr=False, eq=False)
class Path(Summary):
    """BLasso solutions at falling penalties: `fits[i]` is the one at `lams[i]`.

    >>> import superres
    >>> op = superres.Fourier(8)
    >>> superres.blasso_path(op([0.2, 0.7], [2, 1]), op, lams=[3, 1.5, 0.5]).counts
    array([0, 1, 2])
    """

    lams: Array
    fits: tuple[Spikes, ...]

    @property
    def counts(self) -> Array:
        return np.array([len(fit.weights) for fit in self.fits])

    def to_frame(self) -> Any:
        """One row per spike and penalty."""
        import pandas as pd

        frames = [fit.to_frame() for fit in self.fits]
        return pd.concat(frames, keys=self.lams, names=["lam", "spike"]).reset_index()

    def plot(self, ax: Any = None) -> Any:
        """The first coordinate of each spike against lam. Areas show the weights."""
        ax = current_axes(ax)
        sizes = np.abs(np.concatenate([fit.weights for fit in self.fits]))
        places = np.concatenate([fit.points[:, 0] for fit in self.fits])
        ax.scatter(np.repeat(self.lams, self.counts), places, 2 + 60 * sizes / sizes.max(initial=0))
        ax.set(xscale="log", xlabel="lam", ylabel=self.fits[0].dual_polynomial.op.names[0])
        ax.xaxis.set_inverted(True)
        return ax

    def _summary(self) -> dict[str, Any]:
        return {
            "lams": self.lams,
            "spikes": self.counts,
            "worst gap": max(f.gap for f in self.fits),
        }
