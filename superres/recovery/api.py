"""`recover`: the count, the places, unbiased weights and the noise level."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import numpy as np

from lasserre.common import Seed, one_thread

from ..calibration import as_level, penalty
from ..estimators.task import Task, sorting
from ..operators.base import Operator
from ..results import Recovery, Spikes
from .selection import Selection
from .uncertainty import Uncertainty

LEAST_NOISE = 1e-6  # The certificate's lam is calibrated for at least this share of y.


@one_thread()
def recover(
    y: Any,
    op: Operator,
    *,
    alpha: float = 0.04,
    positive: bool = False,
    real: bool = False,
    tol: float = 1e-8,
    seed: Seed = 0,
) -> Recovery:
    """Spikes from data with white noise of unknown level, with no tuning.

    The spikes that are significant are refitted by least squares, so their weights are not shrunk.
    `alpha` is about the chance of a false spike. The other arguments are those of `blasso`.

    >>> import superres
    >>> op = superres.Fourier(32)
    >>> noise = np.random.default_rng(1).normal(0, 0.1, (op.size, 2)) @ [1, 1j]
    >>> result = recover(op([0.2, 0.21, 0.7], [1, 1j, 0.3]) + noise, op)
    >>> result.points.ravel().round(2), abs(result.weights).round(1)
    (array([0.2 , 0.21, 0.7 ]), array([1. , 1. , 0.3]))
    """
    task, alpha = Task.of("blasso", y, op, positive, real, tol, 200), as_level(alpha)
    objective, op = task.objective, task.op
    atoms, size = objective.no_atoms(), objective.size(objective.y)
    sigma, point_errors, weight_errors = size, np.empty((0, op.dim)), np.empty(0)
    if size:
        selection = Selection(objective, alpha, seed)
        fit = selection.best()
        atoms = fit.atoms
    if len(atoms):
        spread = Uncertainty(fit)
        variance = fit.variance / (selection.values - spread.parameters)
        sigma = (variance * selection.values) ** 0.5
        blocks, place = variance * spread.covariances(), spread.place
        weight_errors = np.sqrt(np.einsum("kii->k", blocks[:, :place, :place]))
        axes = op.axes(atoms.points)
        point_errors = np.sqrt(
            abs(np.einsum("kde,kef,kdf->kd", axes, blocks[:, place:, place:], axes))
        )
        point_errors /= atoms.masses[:, None]
    noise = max(sigma, LEAST_NOISE * size) or 1.0
    task = task.at(penalty(op, objective.kind, noise, alpha, seed) * task.scale)
    penalised = task.report(task.slide(atoms if len(atoms) else None), "sliding")
    points = op.to_user(atoms.points)
    rank = sorting(points)
    shared = {field.name: getattr(penalised, field.name) for field in fields(Spikes)}
    shared |= {
        "estimator": "recover",
        "points": points[rank],
        "weights": atoms.weights[rank] * task.scale,
        "sigma": sigma * task.scale,
    }
    return Recovery(
        **shared,
        point_errors=point_errors[rank],
        weight_errors=weight_errors[rank] * task.scale,
        penalised=penalised,
    )
