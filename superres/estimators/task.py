"""From the user's data to a scaled objective, through a route, and back to a result."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lasserre.common import as_count, as_number, one_of
from lasserre.sliding import Atoms

from ..inputs import as_operator, kind_of, normalised, stored_precision
from ..operators.base import Operator, inconsistent
from ..results import DualPolynomial, Spikes
from .objectives import Candidate, Objective
from .square_root import by_sliding

METHODS = ("auto", "sliding", "hierarchy", "dual")
LEAST_ERROR = 1e-12  # Users' own sums are seldom more exact than this.
NO_RESIDUAL = 1e-9  # A residual below this share of y is an exact fit.
REFUTED = 1e4  # BME data whose dual bound is this many times the best fit's mass are inconsistent.
EXTREME = 1e100  # A scaled penalty beyond this, or its inverse, acts as infinity or zero would.


@dataclass(frozen=True, eq=False)
class Task:
    """`objective` has the user's y over `scale`, and for BME an equivalent of the user's `op`."""

    op: Operator
    objective: Objective
    scale: float
    tol: float
    max_iter: int
    lam: float = 0.0

    @classmethod
    def of(
        cls, name: Any, y: Any, op: Any, positive: bool, real: bool, tol: float, max_iter: int
    ) -> Task:
        op, y = as_operator(op).read(y)
        kind, (y, scale) = kind_of(op, positive, real), normalised(y)
        op.check_precision(y)
        used, precision = op, 0.0
        if name == "bme":
            used, y, precision = op.equivalent(y, kind, stored_precision(y))
            y, again = normalised(y)
            scale *= again
        precision = max(precision, 10 * used.rounding, LEAST_ERROR)
        objective = Objective(name, used, y, kind, precision=precision)
        tol = as_number(tol, "tol", at_least=1e-14, below=1)
        return cls(op, objective, scale, tol, as_count(max_iter, "max_iter"))

    def at(self, lam: Any) -> Task:
        """The same data with this penalty."""
        lam = as_number(lam, "lam", at_least=0)
        if lam == 0:
            raise ValueError("lam must be above 0; the limit at 0 is bme")
        scaled = lam / self.scale if self.objective.name == "blasso" else lam
        scaled = min(max(scaled, 1 / EXTREME), EXTREME)
        return replace(self, lam=lam, objective=replace(self.objective, lam=scaled))

    def in_user_units(self) -> Objective:
        return replace(self.objective, y=self.objective.y * self.scale, lam=self.lam)

    def slide(self, start: Atoms | None = None) -> Candidate:
        objective = self.objective
        if not objective.y.any():
            return Candidate(objective.no_atoms(), np.zeros_like(objective.y), 0.0, 0.0, 0.0, 0.0)
        return by_sliding(objective, self.tol, self.max_iter, start)

    def solve(self, method: str, order: int | None, solver: str) -> Spikes:
        one_of(method, "method", METHODS)
        order = None if order is None else as_count(order, "order")
        if method == "auto" and (order is not None or solver != "auto"):
            method = "hierarchy"
        if method == "sliding" and (order is not None or solver != "auto"):
            raise ValueError('order and solver belong to the "hierarchy" and "dual" methods')
        found = None
        if method in ("auto", "sliding") or not self.objective.y.any():
            found = self.slide()
            if found.gap <= self.tol or method == "sliding":
                return self.report(found, "sliding")
        from . import routes

        if found is None:
            other, facts = routes.solve(self.objective, self.tol, method, order, solver)
            return self.report(other, method, **facts)
        if routes.is_worth_trying(self.objective, found):
            with contextlib.suppress(routes.Unsolved):
                other, facts = routes.solve(self.objective, self.tol, "hierarchy", None, "auto")
                if other.gap < found.gap:
                    return self.report(other, "hierarchy", **facts)
        return self.report(found, "sliding")

    def report(self, found: Candidate, method: str, **facts: Any) -> Spikes:
        objective, size = self.objective, self.objective.size(self.objective.y)
        name, op = objective.name, objective.op
        unfitted = name == "bme" and found.sigma > self.tol * size
        if unfitted and method == "sliding" and found.bound > REFUTED * found.value:
            raise inconsistent("the nearest measure leaves a residual")
        points = op.to_user(found.atoms.points)
        rank = sorting(points)
        exact = found.sigma <= max(NO_RESIDUAL, objective.precision) * size
        overfit = name == "sqrt_blasso" and exact and size > 0
        unit = self.scale * self.scale if name == "blasso" else self.scale
        notes = [found.note]
        if found.gap > self.tol:
            notes.append(f"the gap of {found.gap:.1e} is above tol = {self.tol:g}")
            if name == "bme" and not exact:
                notes.append(
                    f"y is fitted to {found.sigma / size:.0e}; if it is noisy, use recover"
                )
        if name == "bme" and objective.precision > self.tol:
            notes.append(
                f"rounding leaves y a relative error of {objective.precision:.0e}, "
                "and the gap holds for data within that of y"
            )
        if overfit:
            notes.append("no residual is left: y is free of noise, or lam is too small")
        if not op.proves:
            notes.append("the dual polynomial's height is sampled, so the gap is not proved")
        if "relaxation_value" in facts:
            facts["relaxation_value"] *= unit
        weights = found.atoms.weights[rank] * self.scale
        value, rest = float(np.abs(weights).sum()), found.sigma * self.scale
        if name != "bme":
            value = self.lam * value + (rest * rest / 2 if name == "blasso" else rest)
        sigma = 0.0 if overfit or (name == "bme" and exact) else rest
        lower_bound = found.bound * unit
        if not unfitted:  # The bound is then a share of the value, which cannot overflow sooner.
            lower_bound = value * min(found.bound / found.value, 1.0) if found.value else 0.0
        return Spikes(
            estimator=name,
            method=method,
            status="optimal" if found.gap <= self.tol else "bound",
            points=points[rank],
            weights=weights,
            value=value,
            lower_bound=lower_bound,
            gap=found.gap,
            proved=op.proves,
            lam=self.lam,
            sigma=sigma,
            dual_polynomial=DualPolynomial(op, found.dual, objective.kind != "complex"),
            overfit=overfit,
            message="; ".join(filter(None, notes)),
            **facts,
        )


def sorting(points: Any) -> Any:
    """The order of the points by their coordinates, in which rounding does not break ties."""
    sizes = np.abs(points).max(axis=0, initial=np.finfo(float).tiny)
    return np.lexsort((points[:, 0], *(points / sizes).round(9).T[::-1]))
