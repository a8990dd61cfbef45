"""`recover`: the count, the places, unbiased weights and the noise level."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, Seed, one_thread
from lasserre.sliding import Atoms

from ..calibration import penalty
from ..estimators.objectives import SpikeProblem
from ..estimators.task import ScaledProblem, as_tolerance, inside_domain, sorting
from ..inputs import Observations, as_flag, as_operator, kind_of
from ..operators.base import Operator
from ..results import Recovery, RecoveryChecks
from ..thresholds import as_level, explained_share
from .likelihood import SpikeCosts
from .misfit import CHANCE, residual_fault
from .selection import SpikeSelection
from .uncertainty import Uncertainty

LEAST_NOISE = 1e-6  # Less noise than this share of y is not calibrated for, nor tested.
MAX_ITER = 200


@one_thread()
def recover(
    y: ArrayLike,
    op: Operator,
    *,
    errors: ArrayLike | None = None,
    background: bool | None = None,
    alpha: float = 0.04,
    positive: bool = False,
    real: bool = False,
    tol: float = 1e-8,
    seed: Seed = 0,
) -> Recovery:
    """Spikes from data with independent noise of unknown level, with no tuning.

    The spikes that are significant are refitted by least squares, so their weights are not shrunk.

    Args:
        y: The observations, with snapshots on a further last axis. NaN marks a missing one.
        op: What was observed.
        errors: The deviation of each observation, up to one factor, which `sigma` estimates.
        background: Whether to fit a constant beside the spikes. By default only an `Image` does.
        alpha: About the chance of a false spike.

    The other arguments are those of `blasso`.

    >>> import superres
    >>> op = superres.Fourier(32)
    >>> noise = np.random.default_rng(1).normal(0, 0.1, (op.size, 2)) @ [1, 1j]
    >>> result = recover(op([0.2, 0.21, 0.7], [1, 1j, 0.3]) + noise, op)
    >>> result.points.ravel().round(2), abs(result.weights).round(1)
    (array([0.2 , 0.21, 0.7 ]), array([1. , 1. , 0.3]))
    """
    plan = RecoveryPlan.of(
        y,
        op,
        errors=errors,
        background=background,
        alpha=alpha,
        positive=positive,
        real=real,
        tol=tol,
        seed=seed,
    )
    result = plan.recover(plan.first)
    result.checks  # noqa: B018 (only a batch puts the proof off)
    return result


@dataclass(frozen=True, eq=False)
class RecoveryPlan:
    """All that `recover` needs besides y. It serves any data that are laid out as `first` is."""

    first: Observations
    alpha: float
    tol: float
    seed: Seed

    @classmethod
    def of(
        cls,
        y: ArrayLike,
        op: Operator,
        *,
        errors: ArrayLike | None = None,
        background: bool | None = None,
        alpha: float = 0.04,
        positive: bool = False,
        real: bool = False,
        tol: float = 1e-8,
        seed: Seed = 0,
    ) -> RecoveryPlan:
        op = as_operator(op)
        constant = op.has_background if background is None else as_flag(background, "background")
        trend = np.ones((op.size, 1)) if constant else None
        data = Observations.read(y, op, positive, real, errors, trend)
        return cls(data, as_level(alpha), as_tolerance(tol), seed)

    @cached_property
    def costs(self) -> SpikeCosts:
        return SpikeCosts(self.first.op, self.first.kind, self.alpha, self.seed)

    @cached_property
    def unit_penalty(self) -> float:
        """The BLasso's lam for noise of unit size."""
        return penalty(self.first.op, self.first.kind, 1.0, self.alpha, self.seed)

    def selection(self, data: Observations) -> SpikeSelection:
        objective = SpikeProblem("blasso", data.op, data.y, data.kind)
        rounding = max(4 * data.op.rounding, data.precision) * objective.size(data.whole)
        return SpikeSelection(objective, self.costs, rounding**2)

    def search(self, data: Observations) -> Atoms:
        selection = self.selection(data)
        if selection.objective.size(data.y) ** 2 <= selection.floor:
            return selection.objective.no_atoms()
        return selection.best().atoms

    def recover(self, data: Observations) -> Recovery:
        return self.result(data, inside_domain(data.single, self.search(data)))

    def result(self, data: Observations, atoms: Atoms) -> Recovery:
        """These atoms, with their errors, in the user's units."""
        op = data.single
        points = op.to_user(atoms.points)
        rank = sorting(points)
        atoms = atoms[rank]
        fit = self.selection(data).evaluate(atoms)
        spread = Uncertainty(fit)
        # Of one real value of the noise, over the number of observations.
        variance = fit.variance / max(data.op.values - spread.parameters, 1)
        blocks, place = variance * spread.covariances(), 1 + atoms.angles
        axes = op.axes(atoms.points)
        moves = np.einsum("kde,kef,kdf->kd", axes, blocks[:, place:, place:], axes)
        changes = _weight_variances(op, atoms, blocks) / np.prod(data.op.weight_shape)
        sigma = (variance * data.op.count * (1 + op.is_complex)) ** 0.5
        return Recovery(
            points=points[rank],
            weights=data.user_weights(atoms) * data.scale,
            sigma=sigma * data.scale,
            point_errors=np.sqrt(abs(moves)) / atoms.masses[:, None],
            weight_errors=np.sqrt(changes) * data.scale,
            background=0.0 if op.trend is None else data.trend_terms(atoms)[0],
            op=op,
            check=partial(self.check, data, atoms, sigma),
        )

    @one_thread()
    def check(self, data: Observations, atoms: Atoms, sigma: float) -> RecoveryChecks:
        task = ScaledProblem.of("blasso", data, self.tol, MAX_ITER)
        least = LEAST_NOISE * task.objective.size(data.whole)
        misfit = self._misfit(data, atoms) if sigma > least else ""
        task = task.at(self.unit_penalty * (max(sigma, least) or 1.0) * task.scale)
        penalised = task.report(task.slide(atoms if len(atoms) else None), "sliding")
        return RecoveryChecks(penalised, misfit)

    def _misfit(self, data: Observations, atoms: Atoms) -> str:
        op, selection = data.single, self.selection(data)
        fit = selection.evaluate(atoms)
        fitted = self.costs.width * len(atoms)
        widest = kind_of(op, False, False)
        if data.kind != widest or len(atoms) >= self.costs.most:
            # The search has not been free to put a spike on every peak.
            objective = replace(selection.objective, kind=widest)
            share = _largest_share(SpikeSelection(objective, self.costs, selection.floor), atoms)
            tube = data.op.tube(widest, self.alpha, self.seed)
            if share > explained_share(tube, CHANCE, data.op.values - fitted):
                why = "there is no room for more spikes"
                if data.kind != widest:
                    why = f"its weight is not {'real' if data.kind == 'signed' else 'positive'}"
                return f"a significant peak is left in the residual: {why}"
        rows: list[Array] = [
            vector.reshape(op.size, -1)[op.observed]
            for vector in (fit.residual, data.y - fit.residual)
        ]
        parts = data.op.snapshots * (1 + op.is_complex)
        fitted += parts * op.count - data.op.values
        return residual_fault(rows[0], rows[1], np.flatnonzero(op.observed), parts, fitted)


def _weight_variances(op: Operator, atoms: Atoms, blocks: Array) -> Array:
    """From each atom's covariance, the mean squared error of its weight, summed over snapshots."""
    place, rates = 1 + atoms.angles, op.phase_rates(atoms.points)
    if rates is None or not len(atoms):
        return np.einsum("kii->k", blocks[:, :place, :place])
    # The user's phase also turns as the atom moves.
    directions = atoms.directions()
    turn = (directions.conj() @ (1j * directions[:, 0, :, None])).real
    change = np.concatenate([np.tile(np.eye(place), (len(atoms), 1, 1)), turn * rates[:, None]], 2)
    return np.einsum("kij,kij->k", change @ blocks, change)


def _largest_share(selection: SpikeSelection, atoms: Atoms) -> float:
    """Of the variance that these atoms leave, the most that one more spike can explain."""
    fit = selection.evaluate(atoms)
    best = selection.best_place(fit)
    return best[1] if best else float(selection.peaks(fit)[1].max(initial=0))
