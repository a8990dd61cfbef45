"""The square-root BLasso: the BLasso whose penalty is lam times its own residual."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.linalg import lapack

from lasserre.sliding import Atoms, refine

from .blasso import Blasso
from .continuation import MAX_STAGES, RESOLVED, SKETCH, STAGE, STEADY, Continuation
from .fit import LeastSquares, RootMeanSquare
from .objectives import PrimalDual

FIRST_FALL = 0.15  # Overlaps between peaks make a smaller first guess of sigma / |y| unreliable.
NEAR = 0.25  # Within this relative distance of sigma, Newton takes over from the secants.
SETTLED = 1e-6  # A relative error in sigma, or a sigma / |y|, that counts as nearly none.
SPARSE_FALL = 2e-3  # With few atoms the next sigma is reliable, and may fall by this factor.
COLLAPSE = 0.03  # If sigma is predicted to fall by more than this factor, it may be zero.


def square_root(path: Continuation, start: LeastSquares | None = None) -> PrimalDual:
    """Find the sigma at which the BLasso with penalty lam * sigma has a residual of sigma.

    On a fixed support the squared residual is A + B sigma^2, which gives the next sigma.
    """
    objective = path.objective
    op = path.op
    tol = path.tol
    lam = path.objective.lam
    if start is None:
        sigma = _first_guess(path)
        error = 1.0
        atoms = path.first_atoms(lam * sigma)
    else:
        atoms = start.atoms
        sigma = start.variance**0.5
        error = SKETCH
    size = objective.size(objective.y)
    low = 0.0
    high = np.inf
    best = None
    previous = None
    for stage in range(MAX_STAGES):
        accuracy = max(min(SKETCH, error**2), tol)
        if error > SKETCH:
            fit = path.sketch(lam * sigma, atoms, accuracy)
        else:
            problem = Blasso(objective, lam * sigma)
            fit = problem.refine(
                problem.evaluate(atoms), path.accuracy(lam * sigma, accuracy) / 100
            )
        atoms = fit.atoms
        variance = fit.variance
        # A residual a little below sigma keeps the dual inside its ball, and costs little.
        margin = min(tol / 10 * (sigma + lam * atoms.masses.sum()) / sigma, 0.1)
        error = abs(variance**0.5 / sigma - 1 + margin / 2)
        last = stage == MAX_STAGES - 1 or lam * sigma < RESOLVED * path.top
        if error <= margin / 2 + max(tol / 5, path.accuracy(lam * sigma, 0.0) / 10) or last:
            found = path.finish(lam * sigma, atoms)
            stuck = best is not None and found.gap > best.gap / 2 and len(found.atoms) == len(atoms)
            best = found.better(best)
            if best.gap <= tol or last or stuck:
                break
            fit = Blasso(objective, lam * sigma).evaluate(found.atoms)
            atoms = fit.atoms
            variance = fit.variance
            previous = None
            low = 0.0
            high = np.inf
            error = abs(found.sigma / sigma - 1)
        elif error > 10 * accuracy:
            low, high = (sigma, high) if variance > sigma**2 else (low, sigma)
        rest, slope = _line(path, fit, sigma, previous, error > SKETCH)
        previous = (sigma, variance)
        room = (1 - margin / 2) ** 2 - slope
        is_sparse = not op.coherent and len(atoms) <= min(op.single.count / 5, op.dense_atoms)
        guess = (max(rest, 0) / room) ** 0.5 if room > 0 else variance**2 / sigma**3
        if error > SETTLED and abs(guess / sigma - 1) < NEAR and lam * guess > STEADY * path.top:
            atoms, guess, error = *_by_newton(path, atoms, guess), 0.0
            low = 0.0
            high = np.inf
        elif guess < COLLAPSE * sigma and (guess < SETTLED * size or not is_sparse):
            dual = fit.residual / (op.count * lam * sigma)
            exact = path.limit(atoms, dual, lam * sigma / 100, insist=False)
            if exact is not None:
                stuck = best is not None and best.gap / 2 < exact.gap < SKETCH**2
                best = exact.better(best)
                if best.gap <= tol or (stuck and exact.sigma < RESOLVED * size):
                    break
        guess = max(min(guess, size), sigma * (SPARSE_FALL if is_sparse else STAGE / 2))
        sigma = guess if low < guess < high else (low + min(high, 4 * sigma)) / 2
    assert best is not None
    return best


def _line(
    path: Continuation,
    fit: LeastSquares,
    sigma: float,
    previous: tuple[float, float] | None,
    far: bool,
) -> tuple[float, float]:
    """A and B: far from the solution by projecting the residual off the atoms, else by a secant."""
    op = path.op
    lam = path.objective.lam
    count = len(fit.atoms)
    if far and not op.coherent and 0 < count <= op.dense_atoms:
        slopes, gradients, _, coupling, _ = fit.derivatives
        sides = np.zeros((2, count, 1 + gradients.shape[1]))
        sides[0, :, 0] = slopes - fit.lam
        sides[0, :, 1:] = gradients
        sides[1, :, 0] = lam
        _, solved, failed = lapack.dposv(coupling(), sides.reshape(2, -1).T)
        if not failed:
            inside, slope = np.diag(sides.reshape(2, -1) @ solved)
            return fit.variance - inside, slope
    slope = min(lam**2 * count * op.count / op.energy, 0.9)
    if previous is not None and previous[0] != sigma:
        slope = (fit.variance - previous[1]) / (sigma**2 - previous[0] ** 2)
    return fit.variance - slope * sigma**2, slope


def _by_newton(path: Continuation, atoms: Atoms, sigma: float) -> tuple[Atoms, float]:
    """Close to the solution, the square root itself is smooth enough for Newton's method."""
    objective = path.objective
    evaluate = partial(RootMeanSquare, path.op, objective.y, objective.lam)
    tol = Blasso(objective, objective.lam * sigma).reachable(atoms, path.tol / 100)
    fit = refine(evaluate, path.op.space, evaluate(atoms), tol=tol, max_iter=8)
    return fit.atoms, fit.sigma


def _first_guess(path: Continuation) -> float:
    """The sigma of the solution if the first peaks were orthogonal spikes."""
    objective = path.objective
    op = path.op
    sigma = size = objective.size(objective.y)
    for _ in range(0 if op.coherent else 4):
        explained = np.maximum(path.heights**2 - (objective.lam * sigma) ** 2, 0).sum()
        sigma = max(size**2 - explained * op.count / op.energy, (FIRST_FALL * size) ** 2) ** 0.5
    if objective.lam**2 * op.count**2 < op.energy or op.coherent:  # Then it may be far too small.
        return max(sigma, STAGE * path.top / objective.lam)
    return sigma
