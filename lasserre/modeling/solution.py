"""The solution of a moment problem."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.basis import Basis
from ..algebra.families import MONOMIALS
from ..certificates.gate import Status
from ..common import Array, Summary, current_axes
from ..extraction.merging import SAME_POINT, representatives
from ..extraction.reading import RelaxedMeasure
from ..hierarchy.moment_bounds import MomentBounds
from ..problem.problem import Integrals
from ..relaxation.relaxation import MissingMoment, Multipliers
from ..sdp.program import SolverStatus
from ..sets.membership import Membership
from .affine import Condition, as_affine
from .compilation import Compilation
from .matrices import localizing
from .measure import AtomicMeasure, Integrands, Measure
from .tables import monomial_moments, values_frame

# A table of relaxed moments goes up to this degree: masses, means and second moments.
SHOWN_DEGREE = 2
FAILURES: dict[SolverStatus, str] = {
    "solved": "The relaxation was solved, but its multipliers could not be rounded to a proof.",
    "inaccurate": "The relaxation was solved too roughly for its multipliers to give a proof.",
    "infeasible": "The relaxation appears to be infeasible, but that could not be proved.",
    "unbounded": "The relaxation is unbounded, and the problem may be so too.",
    "time limit": "The time ran out before a relaxation was solved.",
    "stalled": "The solver stalled.",
}


@dataclass(frozen=True, repr=False, eq=False)
class RelaxedSolution(Summary):
    """The solver's own answer at the last order. Nothing in it is proved.

    `relaxed[expression]` is the expression's value at the relaxed moments.

    Attributes:
        status: "solved", "inaccurate", "infeasible", "unbounded", "time limit" or "stalled".
        accuracy: The largest of the solver's relative residuals and gaps.
    """

    status: SolverStatus
    value: float
    accuracy: float
    _compilation: Compilation = field(repr=False)
    _found: MomentBounds = field(repr=False)

    def integrate(self, integrals: Integrals) -> Array:
        try:
            return self._found.integrate(integrals)
        except MissingMoment:
            raise ValueError(
                f"the expression has degree {integrals.degree}, and holds a moment that the "
                f"relaxation of order {self._found.order} lacks. Use order "
                f"{max((integrals.degree + 1) // 2, self._found.order + 1)} or more."
            ) from None

    def __getitem__(self, expression: Any) -> Any:
        if isinstance(expression, Measure):
            raise TypeError("a relaxation has moments and no atoms: ask for relaxed[mu(x)]")

        def integrate(source: Integrands) -> Array:
            return self.integrate(self._compilation.integrals(source))

        return _value(
            self._compilation, expression, integrate, lambda: self._found.solved().scalars
        )

    def dual(self, constraint: Condition) -> Any:
        """As `Solution.dual`, from the solver's own multipliers."""
        return _dual(self._compilation, constraint, self._found.solved().multipliers, self.value)

    def _moments(self, measure: Measure) -> dict[sp.Expr, float]:
        """Those of the monomials, unless the relaxation lacks them."""
        variables = self._compilation.lifts[measure].coordinates
        signs = self._compilation.integrals(Integrands(0, measure, ())).signs
        words = Basis.graded(MONOMIALS, len(variables), min(2 * self._found.order, SHOWN_DEGREE))
        return monomial_moments(words.words, variables, signs, self._found.integrate)

    def to_frame(self) -> Any:
        """Each measure's moments up to degree 2, as a pandas DataFrame."""
        import pandas as pd

        measures = self._compilation.measures
        frames = {k: values_frame(self._moments(mu), "moment") for k, mu in enumerate(measures)}
        return pd.concat(frames, names=["measure", "monomial"]) if frames else pd.DataFrame()

    def plot(self, ax: Any = None) -> Any:
        """The eigenvalues of each measure's moment matrix, whose rank counts its atoms.

        They are those in scaled coordinates. Returns the matplotlib axes.
        """
        solved = self._found.solved()
        relaxation = solved.relaxation
        moments = relaxation.moments(solved.solution.variables)
        ax = current_axes(ax)
        for k, space in enumerate(relaxation.spaces):
            span = relaxation.span(k)
            measure = RelaxedMeasure(space, moments[span], relaxation.known[span])
            largest = max(space.cliques, key=lambda clique: clique.moments)
            values = np.abs(np.linalg.eigvalsh(measure.matrix(largest).values)[::-1])
            ax.semilogy(np.arange(len(values)) + 1, values, "o-", label=f"measure {k}")
        ax.set(xlabel="number", ylabel="eigenvalue of the moment matrix")
        if relaxation.spaces:
            ax.legend()
        return ax

    def _summary(self) -> dict[str, Any]:
        return {"status": self.status, "value (not proved)": self.value, "accuracy": self.accuracy}


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Summary):
    """`solution[mu]` is an `AtomicMeasure`, and `solution[expression]` its value.

    Attributes:
        status: As for `minimize`, but never "unbounded". If "optimal", the measures satisfy the
            constraints and attain the bound.
        value: The objective at the measures; infinite if none were found.
        flat: Every moment matrix is flat, and the atoms attain the bound.
        ranks: The ranks of M_0, M_1, ..., for each piece and sign of each measure.
        relaxation_value: The solver's own bound, which is not proved.
        relaxed: The whole of the solver's own answer.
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
    relaxed: RelaxedSolution
    _compilation: Compilation = field(repr=False)
    _found: MomentBounds = field(repr=False)

    @classmethod
    def of(cls, compilation: Compilation, found: MomentBounds) -> Solution:
        reported = compilation.reported
        atoms = found.best.atoms.points if found.best else []
        if any(compilation.points(k, own) is None for k, own in enumerate(atoms)):
            status: Status = "unknown" if found.status == "unknown" else "bound"
            found = replace(found, status=status, best=None, note="an atom lies on a pole")
        value = reported(found.lower if found.status == "infeasible" else found.upper)
        low, high = (reported(found.lower), value)[:: compilation.sign]
        estimate = reported(found.estimate)
        relaxed = RelaxedSolution(found.solver_status, estimate, found.accuracy, compilation, found)
        parts = (found.order, found.flat, found.ranks, _message(found), estimate, relaxed)
        return cls(found.status, value, low, high, *parts, compilation, found)

    def __getitem__(self, key: Any) -> Any:
        best = self._found.best
        if isinstance(key, Measure):
            return self._measure(key)
        if best is None:
            return self.relaxed[key]

        def integrate(source: Integrands) -> Array:
            return source.against(self._measure(source.measure))

        return _value(self._compilation, key, integrate, lambda: best.atoms.scalars)

    def _measure(self, measure: Measure) -> AtomicMeasure:
        best = self._found.best
        if measure not in self._compilation.measures:
            raise ValueError("that measure is not in the problem")
        if best is None:
            raise ValueError(f"the solution has no atoms. {self.message}")
        own = [
            (k, one) for k, one in enumerate(self._compilation.components) if one.measure == measure
        ]
        points = np.vstack([best.atoms.points[k] for k, _ in own])
        weights = np.concatenate([one.sign * best.atoms.weights[k] for k, one in own])
        radii = Membership(self._compilation.lifts[measure].pieces[0]).radii(
            np.abs(points).max(axis=0, initial=0), SAME_POINT
        )
        # Pieces of a union may overlap, and each hold a share of one atom.
        kept, owners = np.unique(representatives(points, radii / 100), return_inverse=True)
        order = np.lexsort(np.rint(points[kept] / radii / 5).T[::-1])
        merged = np.bincount(owners, weights, len(kept)).astype(float)
        parts = (self._compilation.points(k, best.atoms.points[k]) for k, _ in own)
        mine = np.vstack([part for part in parts if part is not None])
        return AtomicMeasure(mine[kept][order] + 0.0, merged[order], measure.domain)

    def dual(self, constraint: Condition) -> Any:
        """The derivative of the optimal value in the constraint's right-hand side.

        For `psd`, the positive semidefinite multiplier. If the problem is infeasible, the duals
        are those of the certificate.
        """
        found = self._found
        if found.status == "infeasible" and found.multipliers:
            return _dual(self._compilation, constraint, found.multipliers, None)
        if found.multipliers and (found.relaxed is None or found.status == "optimal"):
            return _dual(self._compilation, constraint, found.multipliers, self.value)
        return self.relaxed.dual(constraint)

    def to_frame(self) -> Any:
        """The atoms of all measures as one pandas DataFrame, indexed by each measure's number."""
        import pandas as pd

        frames = {k: self[mu].to_frame() for k, mu in enumerate(self._compilation.measures)}
        return pd.concat(frames, names=["measure", "atom"]) if frames else pd.DataFrame()

    def plot(self, ax: Any = None) -> Any:
        """Draw the atoms of all measures. Returns the matplotlib axes."""
        for measure in self._compilation.measures:
            ax = self[measure].plot(ax)
        return ax

    def moment_matrix(
        self, measure: Measure, *, piece: int | None = None, sign: int | None = None
    ) -> Array:
        """`Relaxation.moment_matrix` at this solution."""
        return localizing(
            self._compilation, self.order, measure, self.relaxed.integrate, piece, sign, False
        )[0]

    def localizing_matrices(
        self, measure: Measure, *, piece: int | None = None, sign: int | None = None
    ) -> list[Array]:
        """`Relaxation.localizing_matrices` at this solution."""
        return localizing(
            self._compilation, self.order, measure, self.relaxed.integrate, piece, sign, True
        )

    def _summary(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "value": self.value,
            "bounds": f"[{self.lower_bound:.10g}, {self.upper_bound:.10g}]",
            "order": self.order,
            "message": self.message,
        }


def _message(found: MomentBounds) -> str:
    note = f" ({found.note})" if found.note else ""
    if found.status == "optimal":
        return "The measures satisfy the constraints, and attain the proven bound."
    if found.status == "infeasible":
        return "A checked certificate shows that no measures satisfy the constraints."
    if found.status == "bound":
        missing = "" if found.best else " No atomic measures were found."
        stalled = " " + FAILURES["stalled"] if found.solver_status == "stalled" else ""
        return f"The bounds are valid but have not met{note}.{missing}{stalled}"
    if not found.was_certified:
        return "Nothing is proved, since certify=False. `relaxed` holds the solver's answer."
    return f"No bound could be proved{note}. {FAILURES[found.solver_status]} See `relaxed`."


def _value(
    compilation: Compilation,
    key: Any,
    integrate: Callable[[Integrands], Array],
    scalars: Callable[[], Array],
) -> Any:
    expression = as_affine(key)
    total: Array = np.zeros(expression.constant.size)
    for source, matrix in expression.parts.items():
        total += matrix @ (
            integrate(source)
            if isinstance(source, Integrands)
            else scalars()[compilation.scalars(source)]
        )
    values = total.reshape(expression.shape) + expression.constant
    return values if values.ndim else float(values)


def _dual(
    compilation: Compilation, constraint: Condition, multipliers: Multipliers, value: float | None
) -> Any:
    """`value` is the objective's. Without one, the multipliers are those of a certificate."""
    left = {"zero": multipliers.rows, "nonnegative": multipliers.inequalities}
    matrices = iter(multipliers.matrices)
    for condition in compilation.conditions:
        constant = condition.expression.constant
        if condition.kind == "psd":
            values = next(matrices)
        else:
            values, left[condition.kind] = np.split(left[condition.kind], [constant.size])
        if condition.token != getattr(constraint, "token", None):
            continue
        factor = value if value is not None and compilation.is_logarithmic else 1.0
        if condition.kind != "psd" and value is not None:
            factor *= -compilation.sign if condition.flipped else compilation.sign
        return factor * values.reshape(constant.shape) if constant.shape else factor * values.item()
    raise ValueError("that constraint is not in the problem")
