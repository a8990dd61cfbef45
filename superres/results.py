"""What the estimators return."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, Summary, current_axes, safe_label

from .operators.base import Operator
from .plotting import draw

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Truth = tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True, eq=False)
class DualPolynomial:
    """P = F* c, as a function of the user's points. It is real unless the weights are complex.

    With snapshots it has a column for each, and the coefficients are `coefficients @ mix`.
    """

    op: Operator
    coefficients: Array
    is_real: bool
    mix: Array | None = None

    def __call__(self, points: ArrayLike) -> Array:
        places = self.op.places(points)
        columns = np.ascontiguousarray(self.coefficients.reshape(self.op.size, -1).T)
        parts = [self.op.dual_function(column) for column in columns]
        values = self.op.joint_function(parts)(places) if parts[1:] else parts[0](places)[:, None]
        values = values.real if self.is_real else values * self.op.user_phases(places)[:, None]
        return values[:, 0] if self.mix is None else values @ self.mix


def _table(op: Operator, points: Array, weights: Array, errors: list[Array]) -> pd.DataFrame:
    import pandas as pd

    names = [str(safe_label(name)) for name in op.names]
    labels = ["weight"] if weights.ndim == 1 else [f"weight_{s}" for s in range(weights.shape[1])]
    labels += [f"{name}_error" for name in [*names, "weight"]][: len(errors)]
    columns = [*points.T, *([weights] if weights.ndim == 1 else weights.T), *errors]
    return pd.DataFrame(dict(enumerate(columns))).set_axis(names + labels, axis=1)


def _shown(points: Array) -> Array:
    return points[:, 0] if points.shape[1] == 1 else points


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Spikes(Summary):
    """A measure that solves BME, the BLasso or the square-root BLasso.

    Attributes:
        points: The places, `(k, d)`, sorted.
        weights: The weights, `(k,)`, or `(k, snapshots)`.
        status: "optimal" if `gap` is within the tolerance, else "bound".
        value: The objective at this measure.
        lower_bound: The dual value, below which no measure goes.
        gap: Their relative difference. For BME, also at least the relative misfit of y.
        proved: False if the dual polynomial's height was only sampled.
        sigma: The root mean square of the residual, over the errors if there are any.
        overfit: Whether a square-root BLasso left no residual.
        dual_polynomial: A function of points, of height at most 1, equal to the signs at `points`.
        order: The order of the relaxation, on the routes that solve one.
        flat: Whether its ranks stabilised.
        relaxation_value: The value that the SDP solver reported, before polishing.
        relaxation_points: The places that were read from the relaxation, before polishing.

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
    ranks: object = None
    relaxation_value: float | None = None
    relaxation_points: Array | None = None

    def plot(self, ax: Axes | None = None, *, truth: Truth | None = None) -> Axes:
        """The spikes over their dual polynomial. `truth` is `(points, weights)` to compare."""
        return draw(self.dual_polynomial, self.points, self.weights, truth, ax)

    def to_frame(self) -> pd.DataFrame:
        """One row per spike."""
        return _table(self.dual_polynomial.op, self.points, self.weights, [])

    def _summary(self) -> dict[str, object]:
        rows: dict[str, object] = {
            "estimator": f"{self.estimator}, by {self.method}",
            "status": self.status,
            "value": self.value,
            "gap": f"{self.gap:.1e} ({'proved' if self.proved else 'sampled, not proved'})",
        }
        if self.estimator != "bme":
            rows |= {"lam": self.lam, "sigma": self.sigma}
        rows |= {"spikes": len(self.points), "points": _shown(self.points), "weights": self.weights}
        return rows | ({"message": self.message} if self.message else {})


class RecoveryChecks(NamedTuple):
    """The certified BLasso, and what is wrong with the refit's residual, if anything."""

    penalised: Spikes
    misfit: str


class DeferredWork(Protocol):
    def standard_errors(self) -> tuple[Array, Array]: ...

    def check(self) -> RecoveryChecks: ...


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Recovery(Summary):
    """Spikes chosen by significance and refitted without a penalty.

    `points`, `weights` and `sigma` are those of the refit, and are not shrunk. The refit is a local
    optimum. The other attributes of `Spikes`, such as `gap` and `dual_polynomial`, are those of
    `penalised`. In a `batch`, they, `status` and the errors are computed when first read.

    Attributes:
        background: The constant that was fitted beside the spikes, or 0.

    >>> import superres
    >>> op = superres.Fourier(8)
    >>> list(superres.recover(op([0.25], [2.0]), op).to_frame())
    ['t', 'weight', 't_error', 'weight_error']
    """

    points: Array
    weights: Array
    sigma: float
    background: Array | float
    op: Operator
    deferred: DeferredWork

    estimator = "recover"
    method = "sliding"
    overfit = False
    order = flat = ranks = relaxation_value = relaxation_points = None

    @cached_property
    def checks(self) -> RecoveryChecks:
        return self.deferred.check()

    @cached_property
    def _errors(self) -> tuple[Array, Array]:
        return self.deferred.standard_errors()

    def completed(self) -> Self:
        """This result, once nothing is left for later."""
        _ = self.checks, self._errors
        return self

    @property
    def point_errors(self) -> Array:
        """The standard error of each coordinate, `(k, d)`."""
        return self._errors[0]

    @property
    def weight_errors(self) -> Array:
        """The root mean square error of each weight, `(k,)`."""
        return self._errors[1]

    @property
    def penalised(self) -> Spikes:
        """The certified BLasso at the lam that is calibrated for `sigma`."""
        return self.checks.penalised

    @property
    def status(self) -> str:
        """That of `penalised`, or "misfit" if the residual is not the noise that was assumed."""
        return "misfit" if self.checks.misfit else self.penalised.status

    @property
    def message(self) -> str:
        return "; ".join(filter(None, [self.checks.misfit, self.penalised.message]))

    @property
    def value(self) -> float:
        return self.penalised.value

    @property
    def lower_bound(self) -> float:
        return self.penalised.lower_bound

    @property
    def gap(self) -> float:
        return self.penalised.gap

    @property
    def proved(self) -> bool:
        return self.penalised.proved

    @property
    def lam(self) -> float:
        return self.penalised.lam

    @property
    def dual_polynomial(self) -> DualPolynomial:
        return self.penalised.dual_polynomial

    def plot(self, ax: Axes | None = None, *, truth: Truth | None = None) -> Axes:
        """The spikes over the dual polynomial. `truth` is `(points, weights)` to compare."""
        return draw(self.dual_polynomial, self.points, self.weights, truth, ax)

    def to_frame(self) -> pd.DataFrame:
        """One row per spike, with standard errors."""
        return _table(
            self.op, self.points, self.weights, [*self.point_errors.T, self.weight_errors]
        )

    def _summary(self) -> dict[str, object]:
        rows = self.penalised._summary() | {
            "estimator": self.estimator,
            "status": self.status,
            "sigma": self.sigma,
            "spikes": len(self.points),
            "points": _shown(self.points),
            "weights": self.weights,
            "point errors": _shown(self.point_errors),
            "weight errors": self.weight_errors,
        }
        rows |= {"background": self.background} if np.any(self.background) else {}
        return rows | ({"message": self.message} if self.message else {})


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

    def to_frame(self) -> pd.DataFrame:
        """One row per spike and penalty."""
        import pandas as pd

        frames = [fit.to_frame() for fit in self.fits]
        return pd.concat(frames, keys=self.lams, names=["lam", "spike"]).reset_index()

    def plot(self, ax: Axes | None = None) -> Axes:
        """The first coordinate of each spike against lam. Areas show the weights."""
        axes = current_axes(ax)
        places = np.concatenate([fit.points[:, 0] for fit in self.fits])
        weights = np.concatenate([fit.weights for fit in self.fits])
        sizes = np.abs(weights) if weights.ndim == 1 else np.linalg.norm(weights, axis=1)
        areas = 2 + 60 * sizes / sizes.max(initial=0)
        axes.scatter(np.repeat(self.lams, self.counts), places, areas)
        axes.set(xscale="log", xlabel="lam", ylabel=self.fits[0].dual_polynomial.op.names[0])
        axes.xaxis.set_inverted(True)
        return axes

    def _summary(self) -> dict[str, object]:
        return {
            "lams": self.lams,
            "spikes": self.counts,
            "worst gap": max(f.gap for f in self.fits),
        }
