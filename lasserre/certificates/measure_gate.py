"""The gate's check of atomic measures, against the user's own moment problem."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..algebra.rationals import EPSILON, rationals, to_float
from ..algebra.series import Series
from ..algebra.system import System
from ..common import Array
from ..extraction.merging import SAME_POINT
from ..problem.problem import AtomicSolution, Integrals, Problem
from ..relaxation.relaxation import Multipliers
from ..sets.membership import FEASIBLE, Membership
from .gate import MOST_SCALE, Status, status_of
from .tolerance import LocalScale

# The objective is not sized at each of more atoms than this, which would take long.
MOST_SIZED_ATOMS = 20
# With a series, each constraint must hold to this share of the size of its terms at the solution.
SATISFIED = 1e-9
# Constraints on integrals of exact polynomials must hold to this share. Far from the origin,
# all that the moments 1, x and x^2 say about the variance is in their last digits.
MATCHED = 1e-13
# It may also miss by as much as moving the atoms by this share of their lengths would change it.
PLACEMENT = 1e-13


@dataclass(frozen=True, eq=False)
class Feasible:
    """Atoms that count, with the problem's variables at them.

    `sizes` are the sums of the sizes of those variables' terms, and `variations` how much they
    change when the atoms move by their lengths. `rounding` is how much the objective's value may
    owe to the rounding of the atoms.
    """

    atoms: AtomicSolution
    value: float
    variables: Array
    sizes: Array
    variations: Array
    rounding: float = 0.0


class MeasureGate:
    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem = problem
        self.program = problem.program
        self.tol = tol
        self.memberships = [Membership(basic_set) for basic_set in problem.sets]
        self._local_scales: dict[Feasible, float] = {}

    @np.errstate(all="ignore")
    def admit(self, atoms: AtomicSolution) -> Feasible | None:
        numbers = [*atoms.points, *atoms.weights, atoms.scalars]
        if not all(np.isfinite(part).all() for part in numbers):
            return None
        if any((weights <= 0).any() for weights in atoms.weights) or self._cancel(atoms):
            return None
        tidy = [m.tidied(p) if len(p) else p for m, p in zip(self.memberships, atoms.points)]
        atoms = AtomicSolution(tidy, atoms.weights, atoms.scalars)
        if not all(m.contains(p).all() for m, p in zip(self.memberships, tidy) if len(p)):
            return None
        scalars = np.outer([1, 0, 0, 0], atoms.scalars)
        scalars[1] = np.abs(atoms.scalars)
        parts = [self._integrated(integrals, atoms) for integrals in self.problem.integrals]
        variables, sizes, variations, errors = np.hstack([*parts, scalars])
        share = SATISFIED if self.problem.has_any_series else MATCHED
        if not self._matches(variables, share * sizes + errors, share):
            return None
        if not self._satisfies(variables, share * sizes + errors, share):
            return None
        value = self.program.value(variables)
        if not np.isfinite(value):
            return None
        rounding = float(np.abs(self.program.cost) @ errors)
        return Feasible(atoms, value, variables, sizes, variations, rounding)

    def _cancel(self, atoms: AtomicSolution) -> bool:
        """Opposite atoms at one place would overstate the total variation of a signed measure."""
        for first, second in self.problem.opposed:
            points = atoms.points[first]
            radii = self.memberships[first].radii(points, SAME_POINT)
            if (np.abs(points[:, None] - atoms.points[second]) <= radii[:, None]).all(axis=2).any():
                return True
        return False

    def _integrated(self, integrals: Integrals, atoms: AtomicSolution) -> Array:
        """Rows: the integrals, their terms' sizes, their variations, and their rounding."""
        total = np.zeros((4, len(integrals)))
        given = integrals.polynomials
        system = None
        for k, sign in integrals.signs.items():
            points = atoms.points[k]
            weights = atoms.weights[k]
            if not len(points):
                continue
            lengths = self.memberships[k].lengths(points)
            if isinstance(given, Series):
                values, gradients, _ = given.jet(given.scaling.to_unit(points))
                values = values.reshape(len(points), -1)
                gradients = gradients.reshape(*values.shape, -1) / given.scaling.floats[1]
                sums = np.abs(given.coefficients).sum(axis=0).ravel()
                total[3] += 100 * EPSILON * weights.sum() * sums
            else:
                system = system or System(integrals.exact, points.shape[1], exact=True)
                found = system.derivatives(points, 1)
                values = found.values
                gradients = found.gradients()
            radii = self.memberships[k].radii(points, PLACEMENT)
            total[0] += sign * weights @ values
            total[1] += weights @ np.abs(values)
            total[2] += np.einsum("k,kmd,kd->m", weights, np.abs(gradients), lengths)
            total[3] += np.einsum("k,kmd,kd->m", weights, np.abs(gradients), radii)
        return total

    def _matches(self, variables: Array, errors: Array, share: float) -> bool:
        """Whether the equalities hold."""
        program = self.program
        allowed = abs(program.rows) @ errors + share * np.abs(program.rhs)
        return bool((np.abs(program.rows @ variables - program.rhs) <= allowed).all())

    def _satisfies(self, variables: Array, allowed: Array, share: float) -> bool:
        """Whether the scalar and the matrix inequalities hold."""
        program = self.program
        scalars = program.inequalities
        if not (
            scalars(variables)
            >= -(abs(scalars.matrix) @ allowed + share * np.abs(scalars.constant))
        ).all():
            return False
        for block in program.blocks:
            matrix = block(variables)
            room = (abs(block.matrix) @ allowed[block.columns]).reshape(matrix.shape).diagonal()
            matrix = matrix + np.diag(room + share * np.abs(matrix.diagonal()))
            roots = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1e-300))
            balanced = matrix / np.outer(roots, roots)
            if not np.isfinite(balanced).all() or np.linalg.eigvalsh(balanced)[0] < -100 * EPSILON:
                return False
        return True

    def scale(self, best: Feasible, multipliers: Multipliers | None) -> float:
        """What `tol` is relative to: the size of the objective's terms at the solution.

        If those vanish, it is the size of the constraints' terms in the Lagrangian, but at most 1.
        For the logarithm of a criterion it is 1.
        """
        program = self.program
        smooth = program.smooth
        if program.has_criterion:
            return 1.0
        scale = float(np.abs(program.cost) @ np.maximum(best.sizes, 1e-2 * best.variations))
        if smooth:
            terms = abs(smooth.matrix) @ best.sizes + np.abs(smooth.constant)
            scale += smooth.function(smooth.argument(best.variables)) + 1e-3 * terms @ terms
        lagrangian = 0.0
        if multipliers is not None:
            sizes = best.sizes + best.variations
            lagrangian += np.abs(multipliers.rows) @ (abs(program.rows) @ sizes)
            lagrangian += multipliers.inequalities @ (abs(program.inequalities.matrix) @ sizes)
        scale = max(scale, min(lagrangian, 1.0) / 10) or 1e-2
        return min(scale, _most_scale(best))

    def _local_scale(self, best: Feasible) -> float:
        """The integral of the size that `minimize` gives the objective at each atom.

        At a minimum of zero the integral and its slope both vanish, but this does not.
        """
        is_plain = not (self.program.smooth or self.problem.has_any_series)
        if best not in self._local_scales and is_plain:
            total = 0.0
            costs = self.problem.costs
            parts = zip(costs, self.problem.sets, best.atoms.points, best.atoms.weights)
            for cost, basic_set, points, weights in parts:
                if cost.degree and len(points) <= MOST_SIZED_ATOMS:
                    local = LocalScale(cost, basic_set)
                    sizes = [local.at(p, cost(rationals(p).tolist())).scale for p in points]
                    total += weights @ list(map(to_float, sizes))
            self._local_scales[best] = min(total, _most_scale(best))
        return self._local_scales.get(best, 0.0)

    def bound_at(self, lower: float, best: Feasible, multipliers: Multipliers | None) -> float:
        """The bound, or the atoms' value if their slight misses of the constraints put it lower.

        The multipliers say what those misses are worth.
        """
        if multipliers is None or lower <= best.value:
            return lower
        program = self.program
        z = best.variables
        misses = multipliers.rows * (program.rows @ z - program.rhs)
        worth = misses.sum() + multipliers.inequalities @ program.inequalities(z)
        worth += sum(np.vdot(Z, block(z)) for Z, block in zip(multipliers.matrices, program.blocks))
        slopes = np.abs(program.cost) + np.abs(multipliers.rows) @ abs(program.rows)
        rounding = 8 * EPSILON * float(slopes @ (best.sizes + best.variations))
        # An atom on a boundary may lie just outside, with a slightly lower value.
        outside = best.rounding + FEASIBLE * float(np.abs(program.cost) @ best.variations)
        explained = max(-float(worth), 0.0) + rounding + outside
        return best.value if lower - best.value <= explained else lower

    def status(
        self, best: Feasible | None, lower: float, multipliers: Multipliers | None
    ) -> Status:
        """An infinite `lower` says that the problem was proved infeasible."""
        if lower == np.inf:
            # Atoms that count would contradict it.
            return "infeasible" if best is None else "unknown"
        proved = None if lower == -np.inf else lower
        if best is None or proved is None:
            return status_of(proved, None, 0)
        proved = self.bound_at(lower, best, multipliers)
        scale = self.scale(best, multipliers)
        if self.tol * scale < best.value - proved <= self.tol * _most_scale(best):
            scale = max(scale, self._local_scale(best))
        status = status_of(proved, best.value, self.tol * scale)
        # Atoms that beat the bound by more than the tolerance owe their value to their misses.
        is_helped = lower - best.value > self.tol * scale
        return "bound" if status == "optimal" and is_helped else status


def _most_scale(best: Feasible) -> float:
    return MOST_SCALE * max(abs(best.value), 1.0)
