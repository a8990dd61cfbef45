"""Regressors that are not polynomials, or that come from a nonlinear model."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import sympy as sp

import lasserre as ls
from lasserre.common import Array

from ..models.nonlinear import NonlinearModel
from ..smooth.formulas import Jet, check_supported, evaluate, stacked
from ..smooth.functions import Magnitude, Signum, UnitStep, stabilised
from ..smooth.intervals import Interval
from .coordinates import Coordinates
from .objective import triangular_factor
from .regressors import DEPENDENT, BasisChange, RegressorJet, Regressors, orthogonalised

# Where a derivative is infinite, as that of a root is at 0, Newton's method gets the derivative
# from this far inside the range.
NUDGE = 1e-10
MAX_ENTRIES = 1e8  # Of the table of all terms on the sample, for all draws: 0.8 GB.
ENTRIES_AT_ONCE = 2_000_000


class SmoothTerms:
    """The functions f of a model, as they were typed. `names` are its terms, or its parameters."""

    def __init__(self, model: Sequence[sp.Expr] | NonlinearModel, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        self.nonlinear = model if isinstance(model, NonlinearModel) else None
        self.prior: Array | None = None
        self._parameters: dict[sp.Symbol, Array] = {}
        if isinstance(model, NonlinearModel):
            self.names = list(model.parameters)
            self.expressions = model.regressors()
            self.prior = model.weights if len(model.weights) > 1 else None
            self._parameters = dict(zip(model.parameters, model.draws.T[:, :, None]))
        else:
            self.names = list(model)
            self.expressions = list(map(stabilised, model))
            for number, expression in enumerate(self.expressions, 1):
                check_supported(expression, f"model term {number}")
        self.draws = 1 if self.prior is None else len(self.prior)

    def values(self, points: Array) -> Array:
        """`(draws, k, p)`. They may be infinite, or NaN."""
        entries = self.draws * len(points) * len(self.names)
        if entries > MAX_ENTRIES:
            raise ls.TooLarge(
                f"{self.draws:,} draws of {len(self.names)} terms at {len(points):,} points take "
                f"{8e-9 * entries:.1f} GB. A few hundred draws from the prior are usually enough."
            )
        parts = []
        for part in np.array_split(points, 1 + entries // ENTRIES_AT_ONCE):
            jets = self.jets(self.coordinates.at(part))
            parts.append(stacked([np.asarray(j.value) for j in jets], (self.draws, len(part))))
        return np.concatenate(parts, axis=1)

    def finite_values(self, points: Array) -> Array:
        values = self.values(points)
        if not np.isfinite(values).all():
            draw, row, column = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(self.fault(int(column), points[row], "is not finite at", int(draw)))
        return values

    def jets(self, inputs: dict[sp.Symbol, Jet], *, second: bool = True) -> list[Jet]:
        """The functions, from the symbols' values or ranges."""
        on_intervals = any(isinstance(jet.value, Interval) for jet in inputs.values())
        parameters = {
            symbol: Jet(Interval.of(column) if on_intervals else column)
            for symbol, column in self._parameters.items()
        }
        return evaluate(self.expressions, inputs | parameters, second=second)

    def fault(self, column: int, point: Array, what: str, draw: int | None = None) -> str:
        """A message for a function that misbehaves at a unit point."""
        space = self.coordinates.space
        user = space.centre + space.scale * point
        place = ", ".join(f"{s} = {round(v, 12):.6g}" for s, v in zip(space.variables, user))
        advice = "Keep the domain away from there, or write the model without the singularity."
        if self.coordinates.coding:
            advice += " With units='coded', the symbols stand for values from -1 to 1."
        if self.nonlinear is None:
            return f"the model term {self.names[column]} {what} {place}. {advice}"
        if draw is not None and self.prior is not None:
            values = zip(self.names, self.nonlinear.draws[draw])
            place += ", for the draw " + ", ".join(f"{s} = {v:g}" for s, v in values)
        if self.nonlinear.family != "normal":
            limits = "between 0 and 1" if self.nonlinear.family == "binomial" else "above 0"
            advice = f"The mean must lie strictly {limits} on the whole domain."
        return f"the information about {self.names[column]} {what} {place}. {advice}"


class SmoothRegressors(Regressors):
    """The table holds the typed `functions`. Those that are independent on `sample` are kept."""

    degree = 4

    def __init__(self, functions: SmoothTerms, sample: Array) -> None:
        space = functions.coordinates.space
        self.functions = functions
        self.prior = functions.prior
        self.moving = space.moving
        self.has_kinks = any(own.has(Magnitude, Signum, UnitStep) for own in functions.expressions)
        self.is_linear = np.zeros(space.dim, dtype=bool)
        values = functions.finite_values(sample)
        largest = np.abs(values).max(axis=1, keepdims=True)
        sizes = np.where(largest > 0, largest, 1.0)
        scaled = values / sizes / math.sqrt(len(sample))
        kept = self._independent(scaled)
        triangles = triangular_factor(scaled[..., kept])
        lost = np.abs(triangles.diagonal(0, 1, 2)) <= DEPENDENT
        if lost.any() and functions.nonlinear:
            draw, column = np.argwhere(lost)[0]
            point = dict(zip(functions.names, functions.nonlinear.draws[draw].tolist()))
            raise ValueError(
                f"no design on this domain can estimate {functions.names[kept[column]]} at the "
                f"draw {point}. Remove that draw from the prior."
            )
        self.terms = [functions.names[i] for i in kept]
        self.dropped = [name for i, name in enumerate(functions.names) if i not in kept]
        coefficients = np.zeros((functions.draws, len(functions.names), len(kept)))
        coefficients[:, kept] = np.linalg.inv(triangles) / sizes.mT[:, kept]
        self.coefficients = self._without_lone_draw(coefficients)
        self.change = BasisChange(self._without_lone_draw((triangles * sizes[..., kept]).mT))

    @staticmethod
    def _independent(scaled: Array) -> list[int]:
        """The columns to keep. One odd draw must not decide that, so a few are asked."""
        asked = scaled[:: max(len(scaled) // 3, 1)]
        return max((orthogonalised(values)[0] for values in asked), key=len)

    def _without_lone_draw(self, stack: Array) -> Array:
        return stack[0] if self.prior is None else stack

    def table(self, points: Array) -> Array:
        return self._without_lone_draw(self.functions.values(points))

    def jet(self, points: Array, table: Array | None = None) -> RegressorJet:
        count, dim = points.shape
        values, gradients, hessians = self._derivatives(points)
        if not (np.isfinite(gradients).all() and np.isfinite(hessians).all()):
            _, *nudged = self._derivatives(points * (1 - NUDGE) + NUDGE**2)
            gradients, hessians = (
                np.where(np.isfinite(own), own, np.nan_to_num(other, posinf=0.0, neginf=0.0))
                for own, other in zip((gradients, hessians), nudged)
            )
        coefficients = self.coefficients.reshape(-1, *self.coefficients.shape[-2:])
        slopes = np.zeros((len(values), count, dim, self.size))
        slopes[:, :, self.moving] = np.moveaxis(gradients @ coefficients, 0, 2)

        def curvatures(combinations: Array) -> Array:
            typed = combinations @ coefficients.mT
            result = np.zeros((len(values), count, dim, dim))
            moving = np.einsum("ijdkp,dkp->dkij", hessians, typed)
            result[:, :, self.moving[:, None], self.moving] = moving
            return self._without_lone_draw(result)

        combined = self._without_lone_draw(values @ coefficients)
        return RegressorJet(combined, self._without_lone_draw(slopes), curvatures)

    def _derivatives(self, points: Array) -> tuple[Array, Array, Array]:
        """The typed functions, and their derivatives in the moving coordinates on leading axes."""
        jets = self.functions.jets(self.functions.coordinates.at(points, slopes=True))
        values, gradients, hessians = (
            stacked(
                [None if jet[order] is None else np.asarray(jet[order]) for jet in jets],
                (len(self.moving),) * order + (self.functions.draws, len(points)),
            )
            for order in range(3)
        )
        return values, gradients, hessians
