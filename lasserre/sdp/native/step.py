"""One Mehrotra predictor-corrector step, in the Nesterov-Todd scaling.

A program whose solution may be far away, or missing, is solved in its self-dual embedding. There
the data are multiplied by a variable tau, and kappa = bound - value is one more slack, paired with
tau. Each iterate is divided by its tau, so it is an ordinary point of the program. A direction of
the embedding is then d + dtau * point, where d is an ordinary direction that removes dtau more of
the residuals, and whose targets are lower by 2 * dtau * spectrum.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...common import Array
from ..objectives import LogPhi
from . import batched
from .iterate import Iterate, Residuals, locate
from .model import Model
from .normal import Normal

# A direction is refined up to this many times.
REFINEMENTS = 16
# Above this error, the factorisation alone is accurate enough.
FIRST_REFINED = 1e-4
# No refinement improves on this residual of the normalised dual equation.
REFINED = 1e-14


@dataclass(eq=False)
class Direction:
    """`slacks` is a change of the slacks; `scaled_*` are the changes as the scaling sees them.

    A whole step removes the share `weight` of the residuals.
    """

    variables: Array
    multipliers: Array
    slacks: list[Array]
    scaled_slacks: list[Array]
    scaled_duals: list[Array]
    weight: float = 0.0
    tau: float = 0.0
    kappa: float = 0.0

    def plus(self, other: Direction, length: float) -> Direction:
        def added(mine: list[Array], theirs: list[Array]) -> list[Array]:
            return [a + length * b for a, b in zip(mine, theirs)]

        return Direction(
            self.variables + length * other.variables,
            self.multipliers + length * other.multipliers,
            added(self.slacks, other.slacks),
            added(self.scaled_slacks, other.scaled_slacks),
            added(self.scaled_duals, other.scaled_duals),
            self.weight + length * other.weight,
            self.tau + length * other.tau,
            self.kappa + length * other.kappa,
        )


class NewtonStep:
    """R' S R = R^-1 X R^-T = diag(spectrum) for each slack S and dual X."""

    def __init__(self, model: Model, normal: Normal, point: Iterate, residuals: Residuals) -> None:
        self.model = model
        self.point = point
        self.residuals = residuals
        self.row_inverse = normal.row_inverse
        self.roots = []
        self.spectra = []
        self._diagonals = []
        self._balances = []
        for group, slack, dual in zip(model.groups, point.slacks, point.duals):
            slack_factor, dual_factor = batched.cholesky(np.array([slack, dual]))
            # Near the central path this product is well conditioned, though its factors are not.
            product = slack_factor.mT @ dual_factor
            squares, vectors = batched.eigh(product.mT @ product)
            spectrum = np.sqrt(squares)[:, None]
            inverse_root = spectrum**-0.5
            self.roots.append(dual_factor @ vectors * inverse_root)
            self.spectra.append(spectrum)
            self._diagonals.append(spectrum * group.identity)
            self._balances.append(inverse_root * inverse_root.mT)
        self.solve = normal.factor(self.roots, residuals.curvature)
        self.drifts = self._scaled(residuals.cones)

    def take(self, always_refine: bool = False, least_gap: float = 0.0) -> Iterate:
        """Outside the embedding, it aims at a gap of no less than `least_gap`."""
        kappa = self.point.kappa
        affine = self._direction([-diagonal for diagonal in self._diagonals], 1.0)
        affine = self._embedded(affine, -kappa)
        primal, dual = self._lengths(affine, 1.0, is_affine=True)
        count = self.model.degree + bool(kappa)
        share = self._centring_share(affine, primal, dual) if count else 0.0
        gap = self.residuals.gap + kappa
        target = max(share * gap, 0.0 if kappa else least_gap) / count if count else 0.0
        if self._curved:
            target = max(target, min(0.05 * self.residuals.dual_error, gap) / count)
        step = self._direction(self._targets(affine, target), 1 - share if kappa else 1.0)
        step = self._embedded(step, target - kappa - affine.tau * affine.kappa)
        if always_refine or self.residuals.error < FIRST_REFINED:
            step = self._refined(step)
        return self._moved(step, *self._lengths(step, 0.9 + 0.08 * min(primal, dual)))

    def _centring_share(self, affine: Direction, primal: float, dual: float) -> float:
        """The share of the gap to aim at, from what the affine step of these lengths leaves."""
        kappa = self.point.kappa
        slack_tau = 1 + primal * affine.tau
        dual_tau = 1 + dual * affine.tau
        reached = slack_tau * (kappa + dual * affine.kappa)
        for d, s, x in zip(self._diagonals, affine.scaled_slacks, affine.scaled_duals):
            reached += np.vdot(slack_tau * d + primal * s, dual_tau * d + dual * x)
        power = 1 + 2 * min(primal, dual) ** 2
        return min(max(reached / (self.residuals.gap + kappa), 1e-10), 1) ** power

    def _targets(self, affine: Direction, level: float) -> list[Array]:
        """The changes that take each product of a slack and a dual to `level`, to second order."""
        targets = []
        parts = zip(self._diagonals, self.spectra, affine.scaled_slacks, affine.scaled_duals)
        for diagonal, spectrum, s, x in parts:
            product = s @ x
            central = diagonal * (level / spectrum**2 - 1 - affine.tau**2)
            targets.append(central - (product + product.mT) / (spectrum + spectrum.mT))
            if affine.tau:
                targets[-1] -= affine.tau * (s + x)
        return targets

    def _moved(self, step: Direction, primal: float, dual: float) -> Iterate:
        point = self.point
        tau = 1 + min(primal, dual) * step.tau
        kappa = (point.kappa + min(primal, dual) * step.kappa) / tau
        primal /= 1 + primal * step.tau
        dual /= 1 + dual * step.tau
        changes = self._unscaled(step.scaled_duals)
        return Iterate(
            point.variables + primal * step.variables,
            point.multipliers + dual * step.multipliers,
            [_symmetric(S + primal * change) for S, change in zip(point.slacks, step.slacks)],
            [_symmetric(X + dual * change) for X, change in zip(point.duals, changes)],
            kappa,
            point.tau * tau,
            abs(1 - dual * step.weight),
        )

    @property
    def _curved(self) -> bool:
        smooth = self.model.program.smooth
        return smooth is not None and isinstance(smooth.function, LogPhi)

    def _scaled(self, slacks: list[Array]) -> list[Array]:
        return [R.mT @ matrix @ R for R, matrix in zip(self.roots, slacks)]

    def _unscaled(self, duals: list[Array]) -> list[Array]:
        return [R @ matrix @ R.mT for R, matrix in zip(self.roots, duals)]

    def _direction(self, targets: list[Array], weight: float) -> Direction:
        """The Newton direction whose scaled slack and dual changes add up to `targets`."""
        model = self.model
        residuals = self.residuals
        duals = [target - weight * drift for target, drift in zip(targets, self.drifts)]
        top = model.adjoint(self._unscaled(duals)) - weight * (residuals.dual + residuals.drift)
        change, multipliers = self.solve(top, weight * residuals.rows)
        pairs = zip(model.groups, residuals.cones)
        slacks = [group.apply(change) + weight * cone for group, cone in pairs]
        scaled = self._scaled(slacks)
        duals = list(map(np.subtract, targets, scaled))
        step = Direction(change, multipliers, slacks, scaled, duals, weight)
        if self.row_inverse is not None:
            step.multipliers = -(self.row_inverse @ self._misfit(step))
        return step

    @cached_property
    def _along_tau(self) -> Direction:
        step = self._direction([-2 * diagonal for diagonal in self._diagonals], 1.0)
        step.tau = 1.0
        step.kappa = -self.point.kappa
        return step

    def _embedded(self, step: Direction, target: float) -> Direction:
        """The step with the change of tau that removes its share of value - bound + kappa.

        `target` is the change of kappa if tau stays.
        """
        kappa = self.point.kappa
        if not kappa:
            return step
        level = self.residuals.gap + kappa
        wanted = step.weight * level + target + self._gap_change(step)
        slope = self.residuals.gap - kappa + self._gap_change(self._along_tau)
        step.kappa = target
        return step.plus(self._along_tau, -wanted / slope)

    def _gap_change(self, step: Direction) -> float:
        """The change of value - bound along a step, less what its residuals fall by.

        In this form no large terms cancel, even near a solution.
        """
        residuals = self.residuals
        change = residuals.dual @ step.variables - residuals.rows @ step.multipliers
        parts = zip(self._diagonals, self.drifts, step.scaled_slacks, step.scaled_duals)
        for diagonal, drift, s, x in parts:
            change += np.vdot(diagonal, s + x) + np.vdot(drift, x)
        return float(change)

    def _refined(self, step: Direction) -> Direction:
        """Late on, the factorisation is only a preconditioner: conjugate gradients against `apply`
        and `adjoint` then recover what it lost."""
        model = self.model
        residuals = self.residuals
        # Without constants the whole aim is feasible duals, so their error may not follow the gap.
        tolerated = 0.0 if model.program.is_homogeneous else 1e-2 * residuals.gap
        enough = REFINED + 1e-3 * max(residuals.dual_error, tolerated)
        no_rows = np.zeros(len(model.rhs))
        search = np.zeros(model.width)
        best = step
        least = np.inf
        before = np.inf
        for _ in range(REFINEMENTS):
            misfit = self._misfit(step)
            if self.row_inverse is not None:
                fitted = self.row_inverse @ misfit
                step = replace(step, multipliers=step.multipliers - fitted)
                misfit -= fitted @ model.rows
            if (size := np.abs(misfit).max()) < least:
                best = step
                least = size
            if not enough < size < 1e3 * least:
                break
            change, extra = self.solve(misfit, no_rows)
            energy = (misfit + extra @ model.rows) @ change
            search = change + energy / before * search
            before = energy
            slacks = [group.apply(search) for group in model.groups]
            scaled = self._scaled(slacks)
            stiffness = sum(np.vdot(seen, seen) for seen in scaled)
            if residuals.curvature is not None:
                stiffness += search @ residuals.curvature @ search
            move = Direction(search, no_rows, slacks, scaled, [-seen for seen in scaled])
            step = step.plus(move, energy / stiffness if stiffness > 0 else 0.0)
            step.multipliers += extra
        return best

    def _misfit(self, step: Direction) -> Array:
        """What a direction leaves of the dual equation."""
        model = self.model
        residuals = self.residuals
        misfit = model.adjoint(self._unscaled(step.scaled_duals)) + step.multipliers @ model.rows
        misfit -= step.weight * residuals.dual
        if residuals.curvature is not None:
            misfit -= residuals.curvature @ step.variables + residuals.drift
        return misfit

    def _lengths(
        self, step: Direction, fraction: float, is_affine: bool = False
    ) -> tuple[float, float]:
        """The primal and dual steps that go `fraction` of the way to the boundary, at most 1."""
        least = max(fraction, -step.kappa / self.point.kappa if self.point.kappa else 0.0)
        # No slack or dual that shrinks more slowly than this can shorten the step.
        slack_rate = dual_rate = min(-least - step.tau, 0.0)
        for balance, s, x in zip(self._balances, step.scaled_slacks, step.scaled_duals):
            if is_affine and len(s) < batched.MANY and s.shape[-1] <= batched.SMALL_SIDE:
                # The two relative changes add up to a multiple of the identity.
                rates = batched.eigvalsh(s * balance)
                slack_rate = min(slack_rate, rates.min())
                dual_rate = min(dual_rate, -1 - 2 * step.tau - rates.max())
            else:
                slack_rate = batched.least_eigenvalue(s * balance, slack_rate)
                dual_rate = batched.least_eigenvalue(x * balance, dual_rate)
        primal = fraction / max(-slack_rate - step.tau, least)
        dual = fraction / max(-dual_rate - step.tau, least)
        smooth = self.model.program.smooth
        if smooth is None:
            return primal, dual
        if isinstance(smooth.function, LogPhi) and smooth.block is not None:
            # Newton's model of t**q holds only while t changes by about 1 / |q| of itself.
            index, member = locate(self.model, smooth.block)
            change = step.scaled_slacks[index][member] * self._balances[index][member]
            shrinks = -batched.eigvalsh(change)[0]
            primal = min(primal, min(0.7, 2 / (1 + abs(smooth.function.q))) / max(shrinks, 1e-9))
        return (min(primal, dual),) * 2


def _symmetric(matrices: Array) -> Array:
    return (matrices + matrices.mT) / 2
