"""`recover`: the count, the places, unbiased weights and the noise level."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, Seed, as_flag, one_thread
from lasserre.sliding import Atoms

from ..calibration import penalty
from ..estimators.objectives import SpikeProblem, inner
from ..estimators.task import ScaledProblem, as_tolerance, inside_domain, sorting
from ..inputs import Observations, as_operator
from ..operators.base import Operator
from ..results import Recovery, RecoveryChecks
from ..thresholds import as_level
from .diagnosis import Diagnosis
from .likelihood import PenalisedLikelihood, SpikeCosts
from .selection import SpikeSelection
from .uncertainty import Uncertainty

if TYPE_CHECKING:
    from .axes import AxisTables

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
    return plan.result(plan.first, *plan.search(plan.first)).completed()


class SharedRecovery:
    """`recover` for one signal after another, with the same other arguments each time.

    It keeps the plan for as long as signals miss the same observations, and defers every proof.
    """

    def __init__(self) -> None:
        self._last: tuple[RecoveryPlan, tuple[int, ...], bytes] | None = None

    def __call__(self, y: ArrayLike, op: Operator, **options: Any) -> Recovery:
        values = as_operator(op).flat(y, "y", True, allow_complex=op.is_complex, allow_nan=True)
        layout = (values.shape, np.isnan(values).tobytes())
        last = self._last
        if last is not None and last[1:] == layout and not hasattr(y, "reindex"):
            plan = last[0]
            data = plan.first.with_data(values)
        else:
            call = inspect.signature(recover).bind(y, op, **options)
            call.apply_defaults()
            plan = RecoveryPlan.of(**call.arguments)
            data = plan.first
            self._last = plan, *layout
        return plan.result(data, *plan.search(data))


@dataclass(frozen=True, eq=False)
class RecoveryPlan:
    """All that `recover` needs besides y. It serves any data that are laid out as `first` is."""

    first: Observations
    alpha: float
    tol: float
    seed: Seed

    selection_type: ClassVar[type[SpikeSelection]] = SpikeSelection
    least_noise: ClassVar[float] = LEAST_NOISE

    @classmethod
    def of(
        cls,
        y: ArrayLike,
        op: Operator,
        *,
        errors: ArrayLike | None,
        background: bool | None,
        alpha: float,
        positive: bool,
        real: bool,
        tol: float,
        seed: Seed,
    ) -> RecoveryPlan:
        """From the arguments of `recover`."""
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

    @cached_property
    def axis_tables(self) -> AxisTables | None:
        if (harmonics := self.first.op.few_even_harmonics()) is None:
            return None
        from .axes import AxisTables  # It loads numba, which work on the torus does without.

        return AxisTables(self.first.op, *harmonics)

    def _floor(self, data: Observations) -> float:
        """The variance that the rounding of the data accounts for."""
        rounding = max(4 * data.op.rounding, data.precision)
        return rounding**2 * inner(data.whole, data.whole) / data.op.count

    def selection(self, data: Observations) -> SpikeSelection:
        objective = SpikeProblem("blasso", data.op, data.y, data.kind)
        return self.selection_type(objective, self.costs, self._floor(data))

    def search(self, data: Observations) -> tuple[Atoms, float]:
        """The significant atoms, and the root mean square of the noise."""
        selection: PenalisedLikelihood[Any]
        if self.axis_tables is None:
            selection = self.selection(data)
        else:
            selection = self.axis_tables.selection(data, self.costs, self._floor(data))
        fit: Any = selection.best()  # Each kind of search has its own kind of fit.
        atoms = inside_domain(data.single, fit.atoms)
        if len(atoms) < len(fit.atoms):
            selection = self.selection(data)
            fit = selection.evaluate(atoms)
        op = data.op
        left = max(op.values - selection.parameters(fit), 1)
        return atoms, (fit.variance * op.count * (1 + op.is_complex) / left) ** 0.5

    def result(self, data: Observations, atoms: Atoms, sigma: float) -> Recovery:
        """These atoms in the user's units."""
        op = data.single
        points = op.to_user(atoms.points)
        if len(atoms) > 1:
            rank = sorting(points)
            atoms = atoms[rank]
            points = points[rank]
        return Recovery(
            points=points,
            weights=data.user_weights(atoms) * data.scale,
            sigma=sigma * data.scale,
            background=0.0 if op.trend is None else data.trend_terms(atoms)[0],
            op=op,
            deferred=_Deferred(self, data, atoms, sigma),
        )

    def standard_errors(
        self, data: Observations, atoms: Atoms, sigma: float
    ) -> tuple[Array, Array]:
        """Of the points and of the weights, in the user's units."""
        op = data.single
        place = 1 + atoms.angles
        spread = Uncertainty(self.selection(data).evaluate(atoms))
        blocks = spread.covariances() * (sigma**2 / (1 + op.is_complex) / data.op.count)
        axes = op.axes(atoms.points)
        moves = np.einsum("kde,kef,kdf->kd", axes, blocks[:, place:, place:], axes)
        changes = _weight_variances(op, atoms, blocks) / np.prod(data.op.weight_shape)
        return np.sqrt(abs(moves)) / atoms.masses[:, None], np.sqrt(changes) * data.scale

    def check(self, data: Observations, atoms: Atoms, sigma: float) -> RecoveryChecks:
        task = ScaledProblem.of("blasso", data, self.tol, MAX_ITER)
        size = task.objective.size(data.whole)
        misfit = ""
        if sigma > LEAST_NOISE * size:
            misfit = Diagnosis(data, self.selection, atoms, sigma, self.alpha, self.seed).fault()
        noise = max(sigma, self.least_noise * size)
        task = task.at(self.unit_penalty * (noise or 1.0) * task.scale)
        penalised = task.report(task.slide(atoms if len(atoms) else None), "sliding")
        return RecoveryChecks(penalised, misfit)


class _Deferred(NamedTuple):
    """What a result needs for the work that it puts off."""

    plan: RecoveryPlan
    data: Observations
    atoms: Atoms
    sigma: float

    @one_thread()
    def standard_errors(self) -> tuple[Array, Array]:
        return self.plan.standard_errors(self.data, self.atoms, self.sigma)

    @one_thread()
    def check(self) -> RecoveryChecks:
        return self.plan.check(self.data, self.atoms, self.sigma)


def _weight_variances(op: Operator, atoms: Atoms, blocks: Array) -> Array:
    """From each atom's covariance, the mean squared error of its weight, summed over snapshots."""
    place = 1 + atoms.angles
    rates = op.phase_rates(atoms.points)
    if rates is None or not len(atoms):
        return np.einsum("kii->k", blocks[:, :place, :place])
    # The user's phase also turns as the atom moves.
    directions = atoms.directions()
    turn = (directions.conj() @ (1j * directions[:, 0, :, None])).real
    change = np.concatenate([np.tile(np.eye(place), (len(atoms), 1, 1)), turn * rates[:, None]], 2)
    return np.einsum("kij,kij->k", change @ blocks, change)
