"""Damped Newton on places and weights, with atoms that vanish and merge."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..common import Array
from .atoms import Atoms
from .fits import AtomFit
from .spaces import Manifold
from .step import QuadraticModel, Unknowns

F = TypeVar("F", bound=AtomFit)

NOISE = 1e-14  # The rounding of a value, relative to the terms that it sums.
LEAST_DAMPING = 1e-15
FIRST_DAMPING = 1e-11
MOST_DAMPING = 1e6
MERGE_RADII = (0.3, 1e-2, 1e-4)  # In resolutions. A merge stands only if the value does not rise.
MERGE_EVERY = 5


def refine(
    evaluate: Callable[[Atoms], F],
    space: Manifold,
    fit: F,
    *,
    tol: float = 1e-10,
    max_iter: int = 100,
    fixed_mass: bool = False,
    held: Array | None = None,
    coupling_along: Callable[[F, Array, Array], Array] | None = None,
) -> F:
    """A local minimum near `fit`, over masses, phases and places. No atom is added.

    It stops when eta and its gradient are within `tol` of zero at every atom, in units of
    `Derivatives.unit`, or when rounding hides further progress. With `fixed_mass` the masses keep
    their sum, and eta need only be the same at every atom.

    `held` is a mask of the 1 + e unknowns of an atom, its mass first, that stay as they are. No
    inequality may tie them to the others. Atoms whose masses are held do not merge.

    `coupling_along(fit, owners, directions)` gives the coupling between the rows of `directions`,
    each a vector of the unknowns of the atom `owners[n]`. With it, the system is formed only in
    the directions that are free, which pays where most coordinates sit on a boundary.

    One atom whose first two moments on the circle are those of 2 at t = 0.3:

    >>> from lasserre.sliding import MomentFit, Torus
    >>> def waves(t):
    ...     a, w = 2 * np.pi * t + [0, np.pi / 2], 2 * np.pi
    ...     return np.sin(a), w * np.cos(a)[..., None], -w * w * np.sin(a)[..., None, None]
    >>> y = 2 * waves(np.array([[0.3]]))[0][0]
    >>> loss = lambda m: ((m - y) @ (m - y) / 2, m - y, np.eye(2))
    >>> evaluate = lambda atoms: MomentFit(atoms, waves, loss)
    >>> fit = refine(evaluate, Torus(0.16), evaluate(Atoms.of(np.array([[0.2]]), np.ones(1))))
    >>> fit.atoms.points.round(9), fit.atoms.weights.round(9)
    (array([[0.3]]), array([2.]))
    """
    unknowns = Unknowns(fixed_mass, held, coupling_along)
    may_merge = held is None or not held[0]
    while True:
        fit = _descended(evaluate, space, fit, unknowns, tol, max_iter, may_merge)
        merged = _merged(evaluate, space, fit) if may_merge else fit
        if merged is fit:
            return fit
        fit = merged


def _descended(
    evaluate: Callable[[Atoms], F],
    space: Manifold,
    fit: F,
    unknowns: Unknowns[F],
    tol: float,
    max_iter: int,
    may_merge: bool,
) -> F:
    damping = FIRST_DAMPING
    least_error = np.inf
    misses = 0
    for iteration in range(1, max_iter + 1):
        if not len(fit.atoms):
            return fit
        model = QuadraticModel(fit, space, unknowns)
        if model.error <= tol:
            break
        noise = _noise(fit)
        found, damping = _advance(evaluate, space, fit, model, damping, unknowns)
        if found is None:
            break
        # Once values cannot judge a step, only a falling error justifies another.
        misses = misses + 1 if fit.value - found.value <= noise else 0
        if model.error < 0.9 * least_error:
            least_error = model.error
            misses = 0
        fit = found
        if misses >= 2:
            break
        if may_merge and iteration % MERGE_EVERY == 0:
            fit = _merged(evaluate, space, fit)
    return fit if fit.atoms.masses.all() else evaluate(fit.atoms[fit.atoms.masses > 0])


def _noise(fit: AtomFit) -> float:
    return NOISE * (abs(fit.value) + fit.derivatives.unit * float(fit.atoms.masses.sum()))


def _advance(
    evaluate: Callable[[Atoms], F],
    space: Manifold,
    fit: F,
    model: QuadraticModel[F],
    damping: float,
    unknowns: Unknowns[F],
) -> tuple[F | None, float]:
    """A fit that is no worse, and the damping for the step after it."""
    noise = _noise(fit)
    while damping < MOST_DAMPING:
        step = model.step(damping)
        if step is not None and step[1] > -noise:
            trial = evaluate(step[0])
            fall = step[1]
            if fit.value - trial.value >= 0.5 * fall - noise:
                return trial, max(damping / 10, LEAST_DAMPING)
            if not trial.value <= fit.value and np.isfinite(trial.value) and len(trial.atoms):
                # In a curved valley a good step climbs the wall, and a second one comes down.
                second = QuadraticModel(trial, space, unknowns).step(damping)
                trial = trial if second is None else evaluate(second[0])
            if fit.value - trial.value >= 1e-3 * fall:
                return trial, damping
        damping = max(damping * (100 if damping < 1e-4 else 8), FIRST_DAMPING)
    return None, damping


def _merged(evaluate: Callable[[Atoms], F], space: Manifold, fit: F) -> F:
    atoms = fit.atoms
    tried = 0
    for radius in MERGE_RADII if len(atoms) > 1 else ():
        pairs = space.pairs(atoms.points, radius * space.resolution)
        if not len(pairs):
            break
        if len(pairs) != tried:
            trial = evaluate(_joined(atoms, pairs.tolist(), space))
            tried = len(pairs)
            if trial.value <= fit.value + _noise(fit):
                return trial
    return fit


def _joined(atoms: Atoms, pairs: list[list[int]], space: Manifold) -> Atoms:
    """Each pair as one atom at its centre of mass. An atom joins one pair only."""
    used: set[int] = set()
    chosen = []
    for pair in pairs:
        if used.isdisjoint(pair):
            used.update(pair)
            chosen.append(pair)
    first, second = np.transpose(chosen)
    points = atoms.points.copy()
    weights = atoms.weights
    masses = atoms.masses
    share = masses[second] / np.maximum(masses[first] + masses[second], np.finfo(float).tiny)
    points[first] = space.between(points[first], points[second], share)
    weights[first] += weights[second]
    weights[second] = 0
    joined = Atoms.of(points, weights)
    return joined[joined.masses > 0]
