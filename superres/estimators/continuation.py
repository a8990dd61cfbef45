"""The sliding route: a short sequence of BLassos.

The penalty falls from the value at which the first spike appears. The BLasso stops at its own
penalty, and BME jumps to the limit at zero as soon as the atoms allow it.
"""

from __future__ import annotations

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..operators.base import inconsistent
from ..operators.duals import DualFunction, point_heights
from .blasso import SIDELOBE, Blasso
from .fit import LeastSquares
from .objectives import PrimalDual, SpikeProblem, inner
from .one_sign import one_signed

STAGE = 0.1  # The fall of the penalty from one stage to the next.
LEAP = 1e-4  # The first stage may go this far down, where distant spikes do not look alike.
SKETCH = 1e-2  # The accuracy of a stage that only leads to another.
RESOLVED = 1e-11  # Below this share of the first penalty, the residual is mostly rounding.
STEADY = 1e-4  # Above that share, rounding leaves the dual good to eleven digits.
DEEP = 5e-8  # Below that share, two stages that do not halve the gap end the search.
JITTER = 4e-14  # Larger rounding only shifts the spikes a little, which Newton corrects.
DUST = 1e-9  # Atoms with a smaller share of the mass are dropped if the fit survives it.
NEARLY = 1.02  # A dual of at most this height is worth repairing, rather than a further stage.
MAX_DENSE = 1000  # Exact fits of noise with more atoms are very slow, and mean nothing.
MAX_STAGES = 60
MAX_REPAIRS = 4


class Continuation:
    """Solves one objective to a gap of `tol`, with at most `max_iter` rounds in each stage."""

    def __init__(
        self, objective: SpikeProblem, tol: float, max_iter: int, near: Array | None = None
    ) -> None:
        """`near` are places known to be close to the solution's, which spare the first search."""
        self.objective = objective
        self.op = objective.op
        self.tol = tol
        self.max_iter = max_iter
        # The first peaks are those of F* y / n.
        if near is None:
            self._places, self._values = self._correlation().peaks(objective.kind, 0.0, SIDELOBE)
        else:
            self._places, self._values = near, self.op.dictionary(near).jet(self._correlation())[0]
        self.heights = point_heights(self._values, objective.kind)
        self.top = float(self.heights.max(initial=0.0))

    def _correlation(self) -> DualFunction:
        return self.op.dual_function(self.objective.y / self.op.count)

    def solve(self, start: Atoms | None = None) -> PrimalDual:
        """BME or the BLasso. The BLasso can start from atoms near its solution."""
        objective = self.objective
        if objective.name == "bme":
            if not self.top:
                raise inconsistent("no spike brings the moments nearer to y")
            return self._minimal()
        if objective.lam < RESOLVED * self.top:
            return self._minimal()
        if start is not None:
            return self.finish(objective.lam, start)
        lam = self._next(self.top, objective.lam, True)
        atoms = self.first_atoms(lam)
        while lam > objective.lam:
            atoms = self.sketch(lam, atoms).atoms
            lam = self._next(lam, objective.lam)
        return self.finish(lam, atoms)

    def first_penalty(self) -> float:
        """The least penalty of the BLasso that leaves no spike, from above."""
        if not self.top:
            return 0.0
        level = 2 * self.top  # A level that is not exceeded asks for the full accuracy.
        kind = self.objective.kind
        return self._correlation().supremum(kind, level, self.tol / 10, self._places)[0]

    def _next(self, lam: float, target: float, first: bool = False) -> float:
        reach = LEAP if first and not self.op.coherent else STAGE / 2
        return target if target >= reach * lam else STAGE * lam

    def first_atoms(self, lam: float) -> Atoms:
        high = self.heights > lam
        high[max(self.op.single.count // 2, 1) :] = False
        problem = Blasso(self.objective, lam)
        atoms = problem.guess(self._places[high], self._values[high])
        # Peaks whose images overlap much would overshoot together.
        variance = self.objective.size(self.objective.y) ** 2
        overshoot = self.op.energy * inner(atoms.masses, atoms.masses) / self.op.count
        return atoms.with_masses(atoms.masses * (overshoot <= 2 * variance))

    def accuracy(self, lam: float, tol: float) -> float:
        """`tol`, or what rounding leaves of the dual at this penalty."""
        return max(tol, 4 * min(self.op.rounding, JITTER) * self.top / lam)

    def sketch(self, lam: float, atoms: Atoms, tol: float = SKETCH) -> LeastSquares:
        return Blasso(self.objective, lam).sketch(atoms, self.accuracy(lam, tol), self.max_iter)

    def finish(self, lam: float, atoms: Atoms) -> PrimalDual:
        """Solve the BLasso at this penalty, with a proof."""
        problem = Blasso(self.objective, lam)
        accuracy = self.accuracy(lam, self.tol)
        fit, height, message = problem.solve(atoms, accuracy, self.max_iter)
        found = problem.judge(self.objective, fit, height)
        if found.gap > self.tol and lam < STEADY * self.top:
            found = self._with_cleaner_dual(found, fit, problem.dual(fit)).better(found)
        return found.noted(message if found.gap > self.tol else "")

    def _with_cleaner_dual(self, found: PrimalDual, fit: LeastSquares, dual: Array) -> PrimalDual:
        """Project a dual that rounding has blurred on the feasible set: that is a BLasso too."""
        lam = STEADY * self.top
        moments = self.objective.y - fit.residual
        problem = Blasso(self.objective, lam, moments + self.op.count * lam * dual)
        projected, height, _ = problem.solve(found.atoms, self.tol / 2, self.max_iter)
        return self.objective.judge(found.atoms, fit.residual, problem.dual(projected), height)

    def _minimal(self) -> PrimalDual:
        lam = STAGE * self.top
        idle = 0
        best: PrimalDual | None = None
        atoms = self.first_atoms(lam)
        for stage in range(MAX_STAGES):
            fit = self.sketch(lam, atoms, SKETCH / 10)
            dual = fit.residual / (self.op.count * lam)
            last = lam * STAGE < RESOLVED * self.top
            self._check_mass(fit, dual)
            if len(fit.atoms) > max(MAX_DENSE, self.op.count / 4):
                raise ValueError(
                    f"y is not sparse: an exact fit needs over {len(fit.atoms):,} spikes for "
                    f"{self.op.count:,} observations; the limit for such fits is {MAX_DENSE:,}. "
                    "For noisy data use recover, or blasso with the noise level."
                )
            found = self.limit(fit.atoms, dual, lam / 100, insist=last)
            if found is not None and best is not None and lam < DEEP * self.top:
                idle = idle + 1 if found.gap > best.gap / 2 else 0
            best = best if found is None else found.better(best)
            if stage == 0 and (best is None or best.gap > self.tol):
                found = one_signed(self.objective, self.tol)
                best = best if found is None else found.better(best)
            if best is not None and (best.gap <= self.tol or last or idle == 2):
                break
            lam = lam * STAGE
            atoms = fit.atoms
        assert best is not None
        return best

    def _check_mass(self, fit: LeastSquares, dual: Array) -> None:
        """A dual bounds the mass from below. Above the mass that y states, it refutes y."""
        objective = self.objective
        constant = self.op.constant()
        if objective.name != "bme" or objective.kind != "positive" or constant is None:
            return
        mass = inner(objective.y, constant)
        match = inner(objective.y, dual)
        doubt = max(objective.precision, self.tol) * inner(abs(objective.y), abs(dual))
        if match - doubt > 1.05 * mass:
            height, _ = self.op.dual_function(dual).supremum(
                "positive", 1.0, 1e-3, fit.atoms.points
            )
            if match - doubt > max(height * mass, 0):
                raise inconsistent("they are not the moments of a nonnegative measure")

    def limit(self, atoms: Atoms, dual: Array, lam: float, insist: bool) -> PrimalDual | None:
        """Fit y exactly with these atoms, by the method of multipliers, and judge the result.

        Returns None, unless told to `insist`, if the atoms cannot fit y.
        """
        objective = self.objective
        size = self.objective.size(self.objective.y)
        lam = max(lam, STEADY * self.top / 10)
        best = None
        floor = max(10 * self.op.rounding, objective.precision / 100) * size
        for repairs in range(MAX_REPAIRS + 1):
            problem, fit, residual = self._multipliers(atoms, dual, lam, floor)
            if (
                not insist
                and objective.size(residual) > max(1e3 * self.tol, objective.precision) * size
            ):
                break
            fits = [self._without_dust(fit.atoms, residual, floor), (fit.atoms, residual)]
            proof = problem.prove(fit, self.tol)
            constant = self.op.constant()
            best = self._judged(fits, problem.dual(fit), proof.evidence).better(best)
            if best.gap > self.tol and constant is not None:  # It certifies measures of one sign.
                best = self._judged(fits, np.sign(fit.atoms.weights.sum()) * constant, 1.0).better(
                    best
                )
            hopeful = len(proof.peaks) and proof.evidence < NEARLY and self.max_iter
            if best.gap <= self.tol or not hopeful or repairs == MAX_REPAIRS:
                break
            # The atoms that this adds push the dual back below 1, and then fade.
            fit, height, _ = problem.solve(fit.atoms, self.tol / 2, min(self.max_iter, 30))
            atoms = fit.atoms
            dual = problem.dual(fit)
            best = self._judged(fits, dual, height).better(best)
            if best.gap > self.tol > height - 1:  # The measure lags: it gains from a lower penalty.
                _, fit, residual = self._multipliers(atoms, dual, lam / 100, floor)
                best = self._judged([(fit.atoms, residual)], dual, height).better(best)
            if best.gap <= self.tol:
                break
        return best

    def _multipliers(
        self, atoms: Atoms, dual: Array, lam: float, floor: float
    ) -> tuple[Blasso, LeastSquares, Array]:
        """Feed the residual back into y until it vanishes or stops falling."""
        objective = self.objective
        misfit = np.inf
        for _ in range(12):
            problem = Blasso(objective, lam, objective.y + self.op.count * lam * dual)
            fit = problem.refine(problem.evaluate(atoms), self.tol / 100, 25)
            residual = objective.y - (problem.y - fit.residual)
            atoms = fit.atoms
            dual = problem.dual(fit)
            misfit, before = objective.size(residual), misfit
            if misfit < floor or misfit > before / 2:
                break
        return problem, fit, residual

    def _judged(self, fits: list[tuple[Atoms, Array]], dual: Array, height: float) -> PrimalDual:
        """The first measure that this dual certifies, or else the best."""
        found = [self.objective.judge(*fit, dual, height) for fit in fits]
        return min(found, key=lambda candidate: max(candidate.gap, self.tol))

    def _without_dust(self, atoms: Atoms, residual: Array, floor: float) -> tuple[Atoms, Array]:
        """Atoms that only shape the dual lose their mass in the limit, but slowly."""
        objective = self.objective
        heavy = atoms.masses > max(DUST, objective.precision) * 100 * atoms.masses.max(initial=0)
        if heavy.all() or not heavy.any():
            return atoms, residual
        problem = Blasso(objective, 0.0)
        fit = problem.refine(problem.evaluate(atoms[heavy]), self.tol, 5)
        if objective.size(fit.residual) <= 2 * objective.size(residual) + floor:
            return fit.atoms, fit.residual
        return atoms, residual
