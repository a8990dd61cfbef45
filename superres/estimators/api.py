"""The three estimators as users call them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Seed, as_array, as_count, as_number, one_of, one_thread, progress

from ..calibration import penalty
from ..inputs import Observations
from ..operators.base import Operator
from ..results import Path, Spikes
from .continuation import Continuation
from .objectives import Name
from .task import ScaledProblem

if TYPE_CHECKING:
    from lasserre import MomentProblem

ESTIMATORS: tuple[Name, ...] = ("bme", "blasso", "sqrt_blasso")


@one_thread()
def bme(
    y: ArrayLike,
    op: Operator,
    *,
    method: str = "auto",
    positive: bool = False,
    real: bool = False,
    tol: float = 1e-8,
    max_iter: int = 200,
    order: int | None = None,
    solver: str = "auto",
) -> Spikes:
    """Beurling minimal extrapolation: the least total variation among measures with F mu = y.

    Args:
        y: The observations. NaN marks a missing one. Snapshots, on a further last axis, share their
            places. The total variation then sums the norm of each spike's weights.
        op: What was observed.
        method: "sliding", "hierarchy" (the moment relaxation), "dual" (its dual polynomial and
            root finding, in one dimension) or "auto", which slides and falls back on the hierarchy.
        positive: Allow only nonnegative weights.
        real: Allow only real weights. It matters for `Fourier` and `SensorArray` alone.
        tol: The relative duality gap at which the status is "optimal".
        max_iter: The most rounds of new atoms at each penalty of the sliding route.
        order: Solve this order of the relaxation alone, instead of climbing.
        solver: The SDP solver of `lasserre.MomentProblem`, for the routes that use one.

    >>> import superres
    >>> op = superres.SphericalHarmonics(5)
    >>> result = bme(op([[0, 0, 1], [0.6, 0.8, 0]], [2, -1]), op)
    >>> result.status, result.weights.round(9)
    ('optimal', array([ 2., -1.]))
    """
    data = Observations.read(y, op, positive, real)
    return ScaledProblem.of("bme", data, tol, max_iter).solve(method, order, solver)


@one_thread()
def blasso(
    y: ArrayLike,
    op: Operator,
    *,
    lam: float | None = None,
    sigma: float | None = None,
    errors: ArrayLike | None = None,
    alpha: float = 0.05,
    method: str = "auto",
    positive: bool = False,
    real: bool = False,
    tol: float = 1e-8,
    max_iter: int = 200,
    order: int | None = None,
    solver: str = "auto",
    seed: Seed = 0,
) -> Spikes:
    """The Beurling Lasso: minimise `|y - F mu|^2 / (2 n) + lam TV(mu)`.

    Give `lam`, or the noise level `sigma` for the lam of `calibrate` at the level `alpha`. With
    `errors`, each residual is first divided by its own, and `sigma` is the factor between them and
    the true deviations. The other arguments are those of `bme`.

    >>> import superres
    >>> op = superres.Fourier(16)
    >>> result = blasso(op([0.3], [2.0]), op, lam=0.5)
    >>> result.points.round(9), abs(result.weights).round(9)
    (array([[0.3]]), array([1.5]))
    """
    if (lam is None) == (sigma is None):
        raise ValueError("give blasso exactly one of lam and sigma; recover needs neither")
    data = Observations.read(y, op, positive, real, errors)
    task = ScaledProblem.of("blasso", data, tol, max_iter)
    if lam is None:
        lam = penalty(data.op, data.kind, sigma, alpha, seed)
    return task.at(lam).solve(method, order, solver)


@one_thread()
def sqrt_blasso(
    y: ArrayLike,
    op: Operator,
    *,
    lam: float | None = None,
    errors: ArrayLike | None = None,
    alpha: float = 0.05,
    method: str = "auto",
    positive: bool = False,
    real: bool = False,
    tol: float = 1e-8,
    max_iter: int = 200,
    order: int | None = None,
    solver: str = "auto",
    seed: Seed = 0,
) -> Spikes:
    """The square-root BLasso: minimise `|y - F mu| / sqrt(n) + lam TV(mu)`.

    By default `lam` is that of `calibrate` at the level `alpha`, which needs no noise level. More
    than about `1 / lam^2` equal spikes give the zero measure at any noise level; `recover` has no
    such limit. The other arguments are those of `blasso`.

    >>> import superres
    >>> op = superres.Fourier(32)
    >>> noise = np.random.default_rng(0).normal(0, 0.1, op.size)
    >>> result = sqrt_blasso(op([0.2, 0.6], [1, -1]) + noise, op)
    >>> result.points.ravel().round(2), round(result.sigma, 1), result.overfit
    (array([0.2, 0.6]), 0.1, False)
    """
    data = Observations.read(y, op, positive, real, errors)
    task = ScaledProblem.of("sqrt_blasso", data, tol, max_iter)
    if lam is None:
        lam = penalty(data.op, data.kind, None, alpha, seed)
    return task.at(lam).solve(method, order, solver)


@one_thread()
def blasso_path(
    y: ArrayLike,
    op: Operator,
    *,
    lams: ArrayLike | None = None,
    count: int = 20,
    ratio: float = 0.02,
    errors: ArrayLike | None = None,
    positive: bool = False,
    real: bool = False,
    tol: float = 1e-8,
    max_iter: int = 200,
) -> Path:
    """Certified BLasso solutions at falling penalties, each started from the one before.

    By default there are `count` penalties, from the one at which the first spike appears down to
    `ratio` times it.

    >>> import superres
    >>> op = superres.Fourier(16)
    >>> blasso_path(op([0.2, 0.7], [2, 1]), op, count=4).counts
    array([0, 2, 2, 2])
    """
    data = Observations.read(y, op, positive, real, errors)
    task = ScaledProblem.of("blasso", data, tol, max_iter)
    if lams is None:
        top = Continuation(task.objective, task.tol, task.max_iter).first_penalty() * task.scale
        ratio = as_number(ratio, "ratio", above=0, below=1)
        lams = (top or 1.0) * np.geomspace(1, ratio, as_count(count, "count"))
    lams = np.sort(as_array(lams, "lams", ndim=1))[::-1]
    fits = []
    atoms = None
    for lam in progress(lams, "penalties"):
        step = task.at(lam)
        found = step.slide(atoms)
        fits.append(step.report(found, "sliding"))
        atoms = found.atoms if len(found.atoms) else None
    return Path(lams, tuple(fits))


def moment_problem(
    y: ArrayLike,
    op: Operator,
    estimator: Name = "bme",
    *,
    lam: float | None = None,
    positive: bool = False,
    real: bool = False,
    order: int | None = None,
) -> MomentProblem:
    """The `lasserre.MomentProblem` that the "hierarchy" and "dual" routes solve, in y's units.

    Its relaxations compile to PICOS. On the torus it is a plain SDP on Toeplitz matrices with
    frequencies up to `order`: by default fc, or fc + 1 on a small plane. Elsewhere, give the order
    to its `relax` or `solve`.

    >>> import superres
    >>> op = superres.Fourier(3)
    >>> round(moment_problem(op([0.1, 0.6], [1, 2j]), op).solve().relaxation_value, 5)
    3.0
    """
    from .relaxations import statements

    name = one_of(estimator, "estimator", ESTIMATORS)
    task = ScaledProblem.of(name, Observations.read(y, op, positive, real), 1e-8, 1)
    if (lam is None) != (estimator == "bme"):
        raise ValueError("lam is needed for blasso and sqrt_blasso, and has no meaning for bme")
    objective = (task if lam is None else task.at(lam)).in_user_units()
    return next(statements(objective, order)).problem
