"""From the user's data to a scaled problem, through a route, and back to a result."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from lasserre.common import Array, as_count, as_number, one_of
from lasserre.sliding import Atoms

from ..inputs import Observations, normalised
from ..operators.base import Operator, inconsistent
from ..results import DualPolynomial, Spikes
from . import routes
from .fit import LeastSquares
from .objectives import Name, PrimalDual, SpikeProblem

METHODS = ("auto", "sliding", "hierarchy", "dual")
LEAST_ERROR = 1e-12  # Users' own sums are seldom more exact than this.
NO_RESIDUAL = 1e-9  # A residual below this share of y is an exact fit.
REFUTED = 1e4  # BME data whose dual bound is this many times the best fit's mass are inconsistent.
EXTREME = 1e100  # A scaled penalty beyond this, or its inverse, acts as infinity or zero would.


def as_tolerance(tol: object) -> float:
    return as_number(tol, "tol", at_least=1e-14, below=1)


@dataclass(frozen=True, eq=False)
class ScaledProblem:
    """`objective` has the user's y over `scale`, and for BME an equivalent operator."""

    data: Observations
    objective: SpikeProblem
    scale: float
    tol: float
    max_iter: int
    lam: float = 0.0

    @classmethod
    def of(cls, name: Name, data: Observations, tol: float, max_iter: int) -> ScaledProblem:
        op = data.op
        y = data.y
        scale = data.scale
        precision = 0.0
        if name == "bme":
            op, y, precision = op.equivalent(y, data.kind, data.precision)
            y, again = normalised(y)
            scale *= again
        precision = max(precision, 10 * op.rounding, LEAST_ERROR)
        objective = SpikeProblem(name, op, y, data.kind, precision=precision)
        return cls(data, objective, scale, as_tolerance(tol), as_count(max_iter, "max_iter"))

    def at(self, lam: float) -> ScaledProblem:
        """The same data with this penalty."""
        lam = as_number(lam, "lam", at_least=0)
        if lam == 0:
            raise ValueError("lam must be above 0; the limit at 0 is bme")
        scaled = lam / self.scale if self.objective.name == "blasso" else lam
        scaled = min(max(scaled, 1 / EXTREME), EXTREME)
        return replace(self, lam=lam, objective=replace(self.objective, lam=scaled))

    def in_user_units(self) -> SpikeProblem:
        return replace(self.objective, y=self.objective.y * self.scale, lam=self.lam)

    def slide(self, start: Atoms | None = None) -> PrimalDual:
        objective = self.objective
        if not objective.y.any():
            return PrimalDual(objective.no_atoms(), np.zeros_like(objective.y), 0.0, 0.0, 0.0, 0.0)
        return routes.by_sliding(objective, self.tol, self.max_iter, start)

    def solve(self, method: str, order: int | None, solver: str) -> Spikes:
        one_of(method, "method", METHODS)
        order = None if order is None else as_count(order, "order")
        if method == "auto" and (order is not None or solver != "auto"):
            method = "hierarchy"
        if method == "sliding" and (order is not None or solver != "auto"):
            raise ValueError('order and solver belong to the "hierarchy" and "dual" methods')
        if method in ("hierarchy", "dual") and self.objective.y.any():
            found, facts = routes.solve(self.objective, self.tol, method, order, solver)
            return self.report(found, method, facts)
        found = self.slide()
        unfinished = method == "auto" and found.gap > self.tol
        if unfinished and routes.is_worth_trying(self.objective, found):
            with contextlib.suppress(routes.RelaxationUnsolved):
                other, facts = routes.solve(self.objective, self.tol, "hierarchy", None, "auto")
                if other.gap < found.gap:
                    return self.report(other, "hierarchy", facts)
        return self.report(found, "sliding")

    def _admitted(self, found: PrimalDual) -> PrimalDual:
        """The same without atoms that lie outside the domain, judged again if there were any."""
        objective = self.objective
        atoms = inside_domain(self.data.single, found.atoms)
        if len(atoms) == len(found.atoms):
            return found
        residual = LeastSquares(objective.op, objective.y, 0.0, atoms).residual
        again = objective.judge(atoms, residual, found.dual, 1.0).noted(found.note)
        return again.noted("spikes that lay outside the domain were dropped")

    def _notes(self, found: PrimalDual, exact: bool, overfit: bool) -> str:
        objective = self.objective
        notes = [found.note]
        if found.gap > self.tol:
            notes.append(f"the gap of {found.gap:.1e} is above tol = {self.tol:g}")
            if objective.name == "bme" and not exact:
                misfit = found.sigma / objective.size(objective.y)
                notes.append(f"y is fitted to {misfit:.0e}; if it is noisy, use recover")
        if objective.name == "bme" and objective.precision > self.tol:
            notes.append(
                f"rounding leaves y a relative error of {objective.precision:.0e}, "
                "and the gap holds for data within that of y"
            )
        if overfit:
            notes.append("no residual is left: y is free of noise, or lam is too small")
        if not objective.op.proves:
            notes.append("the dual polynomial's height is sampled, so the gap is not proved")
        return "; ".join(filter(None, notes))

    def report(
        self, found: PrimalDual, method: str, facts: routes.RelaxationFacts | None = None
    ) -> Spikes:
        objective = self.objective
        data = self.data
        found = self._admitted(found)
        name = objective.name
        size = objective.size(objective.y)
        unfitted = name == "bme" and found.sigma > self.tol * size
        if unfitted and method == "sliding" and found.bound > REFUTED * found.value:
            raise inconsistent("the nearest measure leaves a residual")
        points = data.single.to_user(found.atoms.points)
        rank = sorting(points)
        exact = found.sigma <= max(NO_RESIDUAL, objective.precision) * size
        overfit = name == "sqrt_blasso" and exact and size > 0
        unit = self.scale * self.scale if name == "blasso" else self.scale
        value = float(found.atoms.masses.sum()) * self.scale
        rest = found.sigma * self.scale
        if name != "bme":
            value = self.lam * value + (rest * rest / 2 if name == "blasso" else rest)
        lower_bound = found.bound * unit
        if not unfitted:  # The bound is then a share of the value, which cannot overflow sooner.
            lower_bound = value * min(found.bound / found.value, 1.0) if found.value else 0.0
        is_real = objective.kind != "complex"
        spikes = Spikes(
            estimator=name,
            method=method,
            status="optimal" if found.gap <= self.tol else "bound",
            points=points[rank],
            weights=data.user_weights(found.atoms[rank]) * self.scale,
            value=value,
            lower_bound=lower_bound,
            gap=found.gap,
            proved=objective.op.proves,
            lam=self.lam,
            sigma=0.0 if overfit or (name == "bme" and exact) else rest,
            dual_polynomial=DualPolynomial(objective.op.single, found.dual, is_real, data.mix),
            overfit=overfit,
            message=self._notes(found, exact, overfit),
        )
        if facts is None:
            return spikes
        read = data.single.to_user(facts.places)
        return replace(
            spikes,
            order=facts.order,
            ranks=facts.ranks,
            flat=facts.flat,
            relaxation_value=facts.value * unit,
            relaxation_points=read[sorting(read)],
        )


def inside_domain(op: Operator, atoms: Atoms) -> Atoms:
    """The atoms that the domain accepts in the user's units. Every result passes through here."""
    inside = op.contains(op.to_user(atoms.points))
    return atoms if inside.all() else atoms[inside]


def sorting(points: Array) -> Array:
    """The order of the points by their coordinates, in which rounding does not break ties."""
    sizes = np.abs(points).max(axis=0, initial=1e-300)
    return np.lexsort((points[:, 0], *(points / sizes).round(9).T[::-1]))
