"""The solution of a moment problem."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..common import Array, Summary
from ..extraction.polish import SAME_POINT, distinct
from ..hierarchy.moments import Findings
from ..hierarchy.outcome import Status
from .affine import Condition, as_affine
from .measure import AtomicMeasure, Integrals, Measure

if TYPE_CHECKING:
    from .relaxation import Relaxation


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Summary):
    """`solution[mu]` is an `AtomicMeasure`, and `solution[expression]` its value.

    Attributes:
        status: As for `minimize`, but never "unbounded". If "optimal", the measures satisfy the
            constraints and attain the bound.
        value: The objective at the measures; infinite if none were found.
        flat: Every moment matrix is flat.
        ranks: The ranks of M_0, M_1, ..., for each piece and sign of each measure.
        relaxation_value: The solver's own bound, which is not proved.
    """

    status: Status
    value: float
    lower_bound: float
    upper_bound: float
    order: int
    flat: bool
    ranks: tuple[tuple[int, ...], ...]
    message: str
    relaxation_value: float
    relaxation: Relaxation
    _findings: Findings = field(repr=False)

    @classmethod
    def of(cls, relaxation: Relaxation, found: Findings, note: str) -> Solution:
        reported, status = relaxation.problem.reported, found.status
        lower = found.lower if status == "infeasible" else min(found.lower, found.upper)
        low, high = sorted([reported(lower), reported(found.upper)])
        note = "; ".join(filter(None, [found.answer.note, note]))
        note = f" ({note})" if note else ""
        missing = "" if found.atoms else " No atomic measures were found."
        hint = " The problem may be unbounded." if found.answer.verdict == "unbounded" else ""
        message = {
            "optimal": "The measures satisfy the constraints, and attain the proven bound.",
            "infeasible": "A checked certificate shows that no measures satisfy the constraints.",
            "bound": f"The bounds are valid but have not met{note}.{missing}",
            "unknown": (
                f"No bound could be proved{note}.{hint} Bound each measure's domain and mass."
            ),
        }[status]
        estimate = reported(found.estimate) if np.isfinite(found.estimate) else np.nan
        parts = (relaxation.order, found.flat, found.ranks, message, estimate, relaxation, found)
        return cls(status, reported(found.upper), low, high, *parts)

    @property
    def relaxed_moments(self) -> Array:
        if np.isnan(self._findings.estimate):
            raise ValueError(f"the relaxation has no solution to read. {self.message}")
        return self._findings.moments

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Measure):
            return self._measure(key)
        expression, atoms = as_affine(key), self._findings.atoms
        total: Array = np.zeros(expression.constant.size)
        if atoms is None:
            total += self.relaxation.functional(expression) @ self.relaxed_moments
        else:
            scalars = np.pad(atoms.scalars, (self.relaxation.width - len(atoms.scalars), 0))
            for source, matrix in expression.parts.items():
                if isinstance(source, Integrals):
                    total += matrix @ source.against(self._measure(source.measure))
                else:
                    total += matrix @ (self.relaxation.map_of(source) @ scalars)
        values = total.reshape(expression.shape) + expression.constant
        return values if values.ndim else float(values)

    def _measure(self, measure: Measure) -> AtomicMeasure:
        atoms = self._findings.atoms
        if measure not in self.relaxation.problem.measures:
            raise ValueError("that measure is not in the problem")
        if atoms is None:
            raise ValueError(f"the solution has no atoms. {self.message}")
        points, weights, unit = [np.zeros((0, measure.domain.dim))], [np.zeros(0)], np.ones(1)
        in_units = map(np.multiply, atoms.weights, self.relaxation.units)
        for one, places, masses in zip(self.relaxation.components, atoms.points, in_units):
            if one.measure == measure:
                points.append(
                    np.clip(one.setting.frame.from_unit(places), *one.setting.piece.box.floats())
                )
                weights.append(one.sign * masses)
                unit = one.setting.frame.floats[1]
        # Pieces of a union may overlap, and each hold a share of one atom.
        scaled = np.vstack(points) / unit
        kept = distinct(scaled, SAME_POINT)
        kept = kept[np.lexsort(scaled[kept].round(6).T[::-1])]
        owners = [np.abs(scaled[kept] - point).max(axis=1).argmin() for point in scaled]
        merged = np.bincount(np.array(owners, dtype=int), np.concatenate(weights), len(kept))
        return AtomicMeasure(np.vstack(points)[kept] + 0.0, merged.astype(float), measure.domain)

    def dual(self, constraint: Condition) -> Any:
        """The derivative of the optimal value in the constraint's right-hand side.

        For `psd`, the positive semidefinite multiplier. If the problem is infeasible, the duals
        of the equalities are those of the certificate.
        """
        found, problem = self._findings, self.relaxation.problem
        rows = found.answer.multipliers if found.ray is None else found.ray
        grams = found.assembly.matrix_duals(found.answer)
        factor: float = (
            self.relaxation_value if problem.is_logarithmic and found.ray is None else 1.0
        )
        for condition in problem.conditions:
            shape, count = condition.expression.shape, condition.expression.constant.size
            if condition.kind == "zero":
                values, rows = rows[:count], rows[count:]
            else:
                count = 1 if condition.kind == "psd" else count
                values, grams = np.array(grams[:count]), grams[count:]
            if condition.token == getattr(constraint, "token", None):
                if condition.kind != "psd" and found.ray is None:
                    factor *= -problem.sign if condition.flipped else problem.sign
                return factor * values.reshape(shape) if shape else factor * values.item()
        raise ValueError("that constraint is not in the problem")

    def to_frame(self) -> Any:
        """The atoms of all measures as one pandas DataFrame, indexed by each measure's number."""
        import pandas as pd

        frames = {k: self[mu].to_frame() for k, mu in enumerate(self.relaxation.problem.measures)}
        return pd.concat(frames, names=["measure", "atom"]) if frames else pd.DataFrame()

    def plot(self, ax: Any = None) -> Any:
        """Draw the atoms of all measures. Returns the matplotlib axes."""
        for measure in self.relaxation.problem.measures:
            ax = self[measure].plot(ax)
        return ax

    def moment_matrix(self, measure: Measure, **selection: int) -> Array:
        """`Relaxation.moment_matrix` at this solution."""
        return self.relaxation.moment_matrix(measure, self, **selection)

    def localizing_matrices(self, measure: Measure, **selection: int) -> list[Array]:
        """`Relaxation.localizing_matrices` at this solution."""
        return self.relaxation.localizing_matrices(measure, self, **selection)

    def _summary(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "value": self.value,
            "bounds": f"[{self.lower_bound:.10g}, {self.upper_bound:.10g}]",
            "order": self.order,
            "message": self.message,
        }
