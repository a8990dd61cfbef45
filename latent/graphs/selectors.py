"""Rules that pick a support: thresholded backward, stepwise, and boosted backward."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from lasserre.common import Array, Seed, one_thread, parallel_map, spawn_seeds

from .commutator import Commutator, Estimate, ratio
from .elimination import EliminationStep, eliminate
from .entries import Entries
from .evidence import FIT_LEVEL, SAFE_MARGIN, misfit

# Equal positive weights on a connected graph sum to at least about sqrt(N) times their norm.
# Weights that reach this share of it can be normalised by their sum.
SAFE_SUM = 0.5
FORWARD_STEPS = 30
LARGE = 800  # Candidate edges.
SHORT_START = 3  # Edges per vertex.

Halver = Callable[[np.random.Generator], Estimate]


@dataclass(frozen=True)
class SelectedEdges:
    """A support, and the normalisation `normal @ w = 1` under which it was found."""

    support: Array
    normal: Array


def normals(form: Commutator) -> Iterator[Array]:
    """Guesses at the direction of the weights, the likeliest first.

    Any vector that is not orthogonal to the weights can normalise them, and the closer the better.
    The entries of K suit weights of any sign when K is a monotone function of W; the sum suits
    positive weights; the flattest direction needs no assumption, but is the noisiest.
    """
    rows = form.entries.rows
    cols = form.entries.cols
    values = form.estimate.values
    U = form.estimate.U
    # Ranks keep the order of the eigenvalues, and stop one large eigenvalue from deciding alone.
    for spectrum in (np.arange(len(values)), values):
        guess = ((U * (spectrum - spectrum.mean())) @ U.T)[rows, cols]
        if guess.any():
            yield guess / np.linalg.norm(guess)
    yield np.ones(len(rows))
    yield form.flattest[0]


def plain_normal(form: Commutator) -> Array:
    """The sum of all entries, as in the literature, unless the weights nearly cancel in it."""
    ones = np.where(form.entries.rows == form.entries.cols, 1.0, 2.0)
    guess = next(normals(form))
    for w in (guess, form.solve(np.arange(len(ones)), guess)[0]):
        if abs(w.sum()) > SAFE_SUM * np.sqrt(len(form.gaps)) * np.linalg.norm(w):
            return ones
    return guess


def prune(form: Commutator, support: Array, normal: Array, threshold: float) -> EliminationStep:
    """The first support on the backward path whose edges are all significant."""
    return next(step for step in eliminate(form, support, normal) if step.statistic > threshold)


def backward(form: Commutator, threshold: float) -> SelectedEdges:
    """Remove the least significant edge until all are significant."""
    normal = plain_normal(form)
    return SelectedEdges(prune(form, np.arange(len(normal)), normal, threshold).support, normal)


def stepwise(form: Commutator, threshold: float) -> SelectedEdges:
    """Backward elimination, then forward steps that bring back edges that were lost early.

    Further starts are tried until one gives a clear result; otherwise the best is kept.
    """
    ranked = []
    for support, normal in _starts(form):
        step = prune(form, support, normal, threshold)
        seen: set[bytes] = set()
        while (key := step.support.tobytes()) not in seen and len(seen) < FORWARD_STEPS:
            seen.add(key)
            # The weights found so far are the best guess at their own direction.
            normal = np.zeros(len(normal))
            normal[step.support] = step.weights / np.linalg.norm(step.weights)
            support = step.support
            others, weights, errors = form.additions(support, normal)
            scores = np.abs(ratio(weights, errors))
            if scores.max(initial=0) > threshold:
                support = np.union1d(support, others[np.argmax(scores)])
            step = prune(form, support, normal, threshold)
        excess, pvalue = misfit(form, step.support, step.weights)
        if pvalue > FIT_LEVEL and step.statistic > threshold + SAFE_MARGIN:
            return SelectedEdges(step.support, normal)
        ranked.append(
            (excess + threshold**2 * len(step.support), SelectedEdges(step.support, normal))
        )
    return min(ranked, key=lambda pair: pair[0])[1]


def _starts(form: Commutator) -> Iterator[tuple[Array, Array]]:
    """Each normalisation, from all the entries and from those where it is largest.

    A large problem tries the short starts first, and only one full start.
    """
    everything = np.arange(len(form.entries))
    few = SHORT_START * len(form.gaps)
    large = len(everything) > LARGE
    for normal in normals(form):
        if not large:
            yield everything, normal
        if few < len(everything) and np.ptp(normal) > 0:
            yield np.sort(np.argsort(-np.abs(normal))[:few]), normal
    if large:
        yield everything, next(normals(form))


def trajectory(form: Commutator, normal: Array, K: Array) -> tuple[list[EliminationStep], Array]:
    """The whole backward path of `form`, and `|W K - K W| / |W|` along it."""
    steps = list(eliminate(form, np.arange(len(normal)), normal))
    criteria = []
    for step in steps:
        W = form.entries.matrices(step.weights, step.support)
        product = W @ K
        criteria.append(np.linalg.norm(product - product.T) / np.linalg.norm(W))
    return steps, np.array(criteria)


def boosted(
    form: Commutator,
    weighted: Commutator,
    halve: Halver,
    splits: int,
    seed: Seed,
    n_jobs: int | None,
) -> SelectedEdges:
    """Run the path on random halves, and judge it against the estimate from all the data.

    Each half proposes its last support whose criterion is no larger than its first. The smallest
    proposal that fits all the data, on the `weighted` form, wins; failing that, the largest.
    """
    normal = plain_normal(form)
    task = partial(_propose, halve, form.entries, normal, form.estimate.matrix)
    proposals = parallel_map(task, spawn_seeds(seed, splits), n_jobs=n_jobs, description="splits")
    for support in sorted(proposals, key=len):
        if misfit(weighted, support, weighted.solve(support, normal)[0])[1] > FIT_LEVEL:
            break
    return SelectedEdges(support, normal)


@one_thread()
def _propose(
    halve: Halver, entries: Entries, normal: Array, K: Array, seed: np.random.SeedSequence
) -> Array:
    form = Commutator(halve(np.random.default_rng(seed)), entries, weighted=False)
    steps, criteria = trajectory(form, normal, K)
    return steps[np.flatnonzero(criteria <= criteria[0])[-1]].support
