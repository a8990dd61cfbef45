"""A proved lower bound for a moment problem, from any multipliers at all.

For feasible measures, the objective is at least the multipliers' value plus the integrals of the
slack polynomials. In a box, a slack polynomial's residual is charged against a bound on the mass.
Free scalars, and measures without a box, have nothing to charge it against: there the multipliers
are first rounded so that the residual is exactly zero.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..algebra.definite import surely_semidefinite
from ..common import Array
from ..relaxation.relaxation import Multipliers, RelaxedProblem
from ..sdp.dispatch import Solver
from ..sdp.objectives import Squares
from ..sdp.program import SDP, TRUSTED, SDPSolution
from .decomposition import TERM_ROUNDING, Decomposition, summed
from .rounding import ExactDual, Rounding

# Duals to try, a centre that shows their face if any, and about what they give up.
Candidate = tuple[SDPSolution, SDPSolution | None, float]
# Optimal Gram matrices are singular. Those of a bound that is lower by DEPTH, relative to the
# objective, are not, and a small share of them makes room for the rounding.
DEPTH = 0.25
# That share starts between two limits, and rises by a factor at each try.
SHARE_FACTOR = 25
LEAST_SHARE = 1e-12
FIRST_SHARE = 1e-4
# If they are singular too, a face is guessed at the centre of a bound at most this much lower.
SINGULAR_MARGIN = 1e-5
# Beside a rough solution, centres are tried that are lower by these multiples of its error.
ROUGH_MARGINS = (3, 30)
# A solution with a larger error does not say at what level to look for one.
ROUGHEST = 2e-2
# A centre on a face is wanted to this accuracy. The solver stops sooner at one that is not.
CENTRE_ACCURACY = 1e-13
# Once there is a bound, no better one is looked for after this many of the budget's seconds.
POLISH_WORK = 0.5
# The logarithm of a criterion, and its slope, are taken to be computed this accurately.
CRITERION_ROUNDING = 1e-12
MASS_SWEEPS = 6
# With more moments than this, measures in a box are not worth making exact.
MOST_ROUNDED_MOMENTS = 600


@dataclass(frozen=True, eq=False)
class DualBound:
    """`slacks` holds the slack polynomials, laid out like the relaxation's moments."""

    value: float
    multipliers: Multipliers
    slacks: Array | None = None
    exact: ExactDual | None = None


class Duality:
    """With `exact`, every measure is rounded, so that the multipliers are exactly feasible."""

    def __init__(self, relaxation: RelaxedProblem, solver: Solver, exact: bool = False) -> None:
        self.relaxation = relaxation
        self.solver = solver.native
        self.program = relaxation.problem.program
        boxes = [space.module.box for space in relaxation.spaces]
        self._charge([k for k, box in enumerate(boxes) if box is not None and not exact])

    def _charge(self, measures: list[int]) -> None:
        """Charge the residuals of these measures, and round all else."""
        relaxation = self.relaxation
        self._charged = measures
        rounded = [k for k in range(len(relaxation.spaces)) if k not in measures]
        needs_rounding = rounded or relaxation.problem.scalars
        self._rounding = (
            Rounding(relaxation, rounded, self.solver.budget) if needs_rounding else None
        )

    def _round_unbounded_masses(self) -> bool:
        """A slack polynomial that must vanish somewhere has no margin, but can be made exact."""
        if self.relaxation.width > MOST_ROUNDED_MOMENTS:
            return False
        masses = mass_bounds(self.relaxation, np.inf)
        bounded = [k for k in self._charged if masses[k] < np.inf]
        if bounded == self._charged:
            return False
        self._charge(bounded)
        return True

    def bound(
        self, solution: SDPSolution, room: float, tangent: Array | None = None
    ) -> DualBound | None:
        """The best bound that can be proved near a solution. One within `room` of it will do.

        `tangent` is the argument at which the smooth term is touched, if not the solution's.
        """
        if not solution.has_finite_duals:
            return None
        try:
            slope, level = self._tangent(solution, tangent)
        except np.linalg.LinAlgError:
            return None
        estimate = level + self._value(self.relaxation.multipliers(solution))
        best = None
        work_limit = self.solver.budget.work + POLISH_WORK
        for candidate, guide, loss in self._candidates(solution, slope, estimate - level, room):
            # Once some mixture has been rounded, guessing a face for another gains nothing.
            is_guess = guide is not None and guide is not candidate
            if best and (best.value >= estimate - loss or is_guess):
                continue
            found = self._proved(candidate, slope, level, guide)
            if found and (best is None or found.value > best.value):
                best = found
            is_dear = self.solver.budget.work > work_limit
            if best and (best.value >= estimate - room or is_dear or self._is_all_charged(best)):
                break
        if best is None and self._round_unbounded_masses():
            return self.bound(solution, room, tangent)
        return best

    def bound_by_tangent(self, argument: Array, room: float) -> DualBound | None:
        """Solve again, with the smooth term replaced by its tangent at an argument."""
        sdp = self.relaxation.sdp
        assert sdp.smooth is not None
        try:
            slope = sdp.smooth.tangent(argument)[0]
        except np.linalg.LinAlgError:
            return None
        linear = replace(sdp, cost=sdp.cost + slope @ sdp.smooth.matrix, smooth=None)
        return self.bound(self.solver(linear), room, argument)

    def ray(self, solution: SDPSolution | None) -> DualBound | None:
        """For a problem with no objective: a positive bound, which shows that it is infeasible."""
        slope = np.zeros(0)
        if solution and solution.has_finite_duals:
            found = self._proved(solution, slope, 0.0, None)
            if found and found.value > 0:
                return found
        centre = self._centre(self.relaxation.sdp, 1.0)
        found = self._proved(centre, slope, 0.0, centre) if centre else None
        if found and found.value > 0:
            return found
        return self.ray(None) if centre and self._round_unbounded_masses() else None

    def _is_all_charged(self, found: DualBound) -> bool:
        """Where nothing needs room, other multipliers would lose as much."""
        return self._rounding is None and found.value > -np.inf

    def _tangent(self, solution: SDPSolution, tangent: Array | None) -> tuple[Array, float]:
        smooth = self.relaxation.data.smooth
        if smooth is None:
            return np.zeros(0), 0.0
        if tangent is None:
            tangent = solution.tangent
        if tangent is None:
            tangent = smooth.argument(self.relaxation.moments(solution.variables))
        slope, level = smooth.tangent(tangent)
        if not np.isfinite(level):
            raise np.linalg.LinAlgError("the objective has no tangent there")
        return slope, level if smooth.block is None else level - CRITERION_ROUNDING * (
            1 + abs(level)
        )

    def _candidates(
        self, solution: SDPSolution, slope: Array, value: float, room: float
    ) -> Iterator[Candidate]:
        sdp = self.relaxation.sdp
        yield solution, solution if sdp.is_homogeneous else None, 0.0
        if sdp.is_homogeneous or solution.error > ROUGHEST:
            return
        if sdp.smooth:
            sdp = replace(sdp, cost=sdp.cost + slope @ sdp.smooth.matrix, smooth=None)
        size = np.abs(sdp.cost).max(initial=0) * max(np.abs(sdp.rhs).max(initial=0), 1e-3)
        size = max(size, 1e-3 * abs(value)) or 1.0
        # The solver's value may itself be a little too high.
        lowered = value - solution.error * size
        if solution.error > TRUSTED:
            # A rough solution would need a large share of a deep centre, which gives up far more.
            margins = [factor * solution.error * size for factor in ROUGH_MARGINS]
            yield from self._centres(sdp, lowered, margins)
        if centre := self._centre(sdp, value - DEPTH * size):
            shares = _shares(room / (DEPTH * size))
            inside, own = map(_least_eigenvalue, (centre, solution))
            for share in shares:
                if share * inside > own:
                    yield solution.mixed(centre, share), None, share * DEPTH * size
            # If no guess at the face suits the centre, none will suit a mixture with it.
            if self._proved(centre, slope, 0.0, centre):
                for share in [*shares, 1.0]:
                    yield solution.mixed(centre, share), centre, share * DEPTH * size
        if solution.error <= TRUSTED:
            margins = sorted({room / 100, room / 2, max(room, SINGULAR_MARGIN * size)})
            yield from self._centres(sdp, lowered, margins)

    def _centres(self, sdp: SDP, value: float, margins: list[float]) -> Iterator[Candidate]:
        for margin in margins:
            if margin and (centre := self._centre(sdp, value - margin)):
                yield centre, centre, 2 * margin

    def _centre(self, sdp: SDP, level: float) -> SDPSolution | None:
        self.solver.budget.check()
        centre = self.solver(sdp.centring(level), accuracy=CENTRE_ACCURACY)
        self.solver.budget.charge(self.relaxation.step_seconds * centre.steps)
        if centre.is_ray or centre.error > TRUSTED or not centre.has_finite_duals:
            return None
        return replace(centre, variables=centre.variables[:-1], weights=centre.weights[:-1])

    def _constants(self, multipliers: Multipliers) -> Array:
        program = self.program
        pairs = zip(multipliers.matrices, program.blocks)
        return np.concatenate(
            [
                multipliers.rows * program.rhs,
                -multipliers.inequalities * program.inequalities.constant,
                *(
                    -(Z * block.constant).ravel()
                    for Z, block in pairs
                    if block.constant is not None
                ),
            ]
        )

    def _value(self, multipliers: Multipliers) -> float:
        return float(self._constants(multipliers).sum())

    def _slacks(self, multipliers: Multipliers, slope: Array) -> tuple[Array, Array]:
        """The slack polynomials, and a bound on the rounding of each coefficient."""
        program = self.program
        parts = [
            (-multipliers.rows, program.rows),
            (-multipliers.inequalities, program.inequalities.matrix),
        ]
        parts += [
            (-Z.ravel(), b.spread(program.width))
            for Z, b in zip(multipliers.matrices, program.blocks)
        ]
        parts += [(slope, program.smooth.matrix)] if program.smooth else []
        total = program.cost.copy()
        sizes = np.abs(program.cost)
        for values, matrix in parts:
            total += summed(values, matrix)[0]
            sizes += _term_sizes(values, matrix)
        integrals = self.relaxation.integrals
        rounding = (1 + len(parts) / 8) * TERM_ROUNDING
        return summed(total, integrals)[0], rounding * _term_sizes(sizes, integrals)

    @np.errstate(all="ignore")
    def _proved(
        self, solution: SDPSolution, slope: Array, level: float, guide: SDPSolution | None
    ) -> DualBound | None:
        relaxation = self.relaxation
        multipliers = relaxation.multipliers(solution)
        exact = None
        if self._rounding:
            exact = self._rounding(solution, self._slacks(multipliers, slope)[0], slope, guide)
            if exact is None:
                return None
            multipliers = exact.multipliers
            slope = exact.slope
        else:
            multipliers = replace(
                multipliers, matrices=list(map(surely_semidefinite, multipliers.matrices))
            )
        constants = self._constants(multipliers)
        smooth = self.program.smooth
        if smooth and isinstance(smooth.function, Squares):
            constants = np.concatenate([constants, slope * smooth.constant, -(slope**2) / 4])
            level = 0.0
        value = (
            level
            + float(np.sum(constants, dtype=np.longdouble))
            - TERM_ROUNDING * np.abs(constants).sum()
        )
        slacks, errors = self._slacks(multipliers, slope)
        deficits = np.zeros(len(relaxation.spaces))
        for k in self._charged:
            self.solver.budget.check()
            found = Decomposition.of(relaxation, solution, slacks[relaxation.span(k)], k)
            deficits[k] = max(errors[relaxation.span(k)].sum() - found.floor - found.surplus, 0.0)
        if deficits.any():
            # Measures with a higher objective than this satisfy the bound anyway.
            ceiling = value + abs(value)
            masses = mass_bounds(relaxation, ceiling)
            value -= masses[deficits > 0] @ deficits[deficits > 0]
        return DualBound(float(value), multipliers, slacks, exact) if value > -np.inf else None


def _shares(affordable: float) -> list[float]:
    """Shares of a centre to try. The second gives up a little less than there is room for."""
    first = np.clip(0.9 * affordable / SHARE_FACTOR, LEAST_SHARE, FIRST_SHARE)
    count = int(-np.log(first) / np.log(SHARE_FACTOR)) + 1
    return (first * float(SHARE_FACTOR) ** np.arange(count)).tolist()


def _least_eigenvalue(solution: SDPSolution) -> float:
    spectra = [solution.weights, *map(np.linalg.eigvalsh, solution.grams)]
    return min(spectrum.min(initial=np.inf) for spectrum in spectra)


def _term_sizes(values: Array, matrix: sparse.csr_array) -> Array:
    """`abs(values) @ abs(matrix)`, without the new matrices that SciPy would build."""
    terms = np.repeat(values, np.diff(matrix.indptr)) * matrix.data
    return np.bincount(matrix.indices, np.abs(terms), matrix.shape[1])


def _slopes(relaxation: RelaxedProblem, matrix: sparse.csr_array) -> sparse.csr_array:
    """For each row of `matrix`: its least on each measure of mass 1, and on the scalars."""
    starts = [*relaxation.starts, relaxation.width]
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    shape = relaxation.width, len(starts) - 1
    summing = sparse.csr_array((np.ones(shape[0]), owners, np.arange(shape[0] + 1)), shape)
    owners = owners[matrix.indices]
    is_boxed = np.array([*(space.module.box is not None for space in relaxation.spaces), False])
    is_mass = matrix.indices == np.array([*relaxation.starts[:-1], -1])[owners]
    sizes = np.abs(matrix.data)
    least = np.where(is_mass, matrix.data, -sizes) - TERM_ROUNDING * sizes
    least[~is_mass & ~is_boxed[owners] & (sizes > 0)] = -np.inf
    return sparse.csr_array((least, matrix.indices, matrix.indptr), matrix.shape) @ summing


@np.errstate(all="ignore")
def mass_bounds(relaxation: RelaxedProblem, ceiling: float) -> Array:
    """A bound on each mass, in its unit, where the objective is at most `ceiling`.

    In a box each moment is at most the mass in size. So a constraint gives a linear inequality
    between the masses, and these are propagated.
    """
    data = relaxation.data
    parts = [(data.rows, data.rhs), (-data.rows, -data.rhs)]
    parts.append((-data.inequalities.matrix, data.inequalities.constant))
    if relaxation.problem.has_objective and not data.has_criterion:
        parts.append((sparse.csr_array(data.cost[None]), np.array([ceiling])))
    limits = np.concatenate([limit for _, limit in parts])
    count = len(relaxation.spaces)
    # Each inequality's left side is at least `slopes` times the masses.
    slopes = _slopes(relaxation, sparse.vstack([rows for rows, _ in parts], format="csr")).tocoo()
    limits = limits + TERM_ROUNDING * np.abs(limits)
    limits[slopes.row[slopes.data == -np.inf]] = np.inf
    falls = np.isfinite(slopes.data) & (slopes.data < 0)
    rises = slopes.data > 0
    masses = np.full(count + 1, np.inf)
    for _ in range(MASS_SWEEPS):
        allowed = -slopes.data[falls] * masses[slopes.col[falls]]
        room = limits + np.bincount(slopes.row[falls], allowed, len(limits))
        found = room[slopes.row[rises]] / slopes.data[rises] * (1 + 1e-9)
        np.fmin.at(masses, slopes.col[rises], found.clip(0))
    return masses[:count]
