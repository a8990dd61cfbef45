"""The stages of a fit, in order: spectral start, least squares, choice of size, likelihood."""

import math
from dataclasses import dataclass

import numpy as np

from lasserre.common import Array

from ..chains import floored, stationary
from .binning import Binned
from .contrast import ContrastFit, contrast, least_squares
from .emissions import Emissions
from .moments import Sieve, Triples
from .polish import polish
from .rank import StateCount, rank_test
from .selection import SizeSelection, select_size
from .spectral import spectral_estimate
from .starts import plain_starts

METHODS = ("likelihood", "least_squares", "spectral")
LARGEST_SIZE = {1: 64, 2: 12}  # Functions per axis; the table of triples grows as its cube.
RATIO_FLOOR = 1e-3  # Negative densities would send smoothing probabilities out of [0, 1].
TRANSITION_FLOOR = 1e-9  # No move is impossible, so no sequence has likelihood zero.
RANK_LEVEL = 1e-3  # The chance of counting a state that is not there.
WEAK_LEVEL = 0.05


@dataclass(frozen=True)
class Settings:
    states: int | None
    basis: str
    size: int | str
    max_size: int | None
    method: str
    max_iter: int
    tol: float


@dataclass(frozen=True)
class FittedChain:
    emissions: Emissions
    transitions: Array
    start: Array
    size: int
    selection: SizeSelection | None
    count: StateCount
    status: str
    message: str


def tabulate(sample: Binned, largest: int) -> Triples:
    """The table of triples, fine enough for bases of up to `largest` functions per axis."""
    if len(sample.positions) == 2:
        groups = LARGEST_SIZE[2]
    else:
        groups = 128 if sample.grid.bounded or largest > 32 else 64
    triples = Triples(sample, groups)
    if triples.count < 10:
        raise ValueError(
            f"y has {triples.count} run(s) of three consecutive complete observations within a "
            "sequence; at least 10 are needed, and a useful fit takes hundreds"
        )
    return triples


def fit_model(sample: Binned, settings: Settings, rng: np.random.Generator) -> FittedChain:
    largest = _largest_size(sample, settings)
    triples = tabulate(sample, largest)
    count = rank_test(triples, 1, RANK_LEVEL)
    states = settings.states or count.n_states
    sizes, pilot_size = _sizes(triples, settings, states, largest)

    # One estimate of the transitions, made in a small basis, serves every size.
    pilot = triples.sieve(settings.basis, pilot_size)
    starts = plain = plain_starts(pilot, states)
    if (spectral := _spectral(pilot, states, rng)) is not None:
        starts = [(spectral.probabilities, spectral.transitions), *plain]
    first = min((least_squares(pilot, *s, free=True) for s in starts), key=lambda f: f.contrast)
    if isinstance(settings.size, str):
        sieve, selection = _select(first, settings.basis, settings.size, sizes)
    else:
        sieve = triples.sieve(settings.basis, settings.size)
        selection = None

    if settings.method != "spectral":
        fit = least_squares(sieve, first.probabilities, first.transitions, free=True)
    elif (spectral := _spectral(sieve, states, rng)) is not None:
        fit = spectral
    else:
        raise ValueError(
            f"the observable operators have no {states} distinct real eigenvalues, so the "
            "spectral estimator does not exist: the data do not identify that many states"
        )
    status, message = _diagnose(triples, count, states)
    ratios = sieve.ratios(fit.coefficients)
    Q = fit.transitions
    start = None
    if settings.method == "likelihood":
        candidates = [(ratios, Q), *((pilot.ratios(pilot.coefficients(p)), R) for p, R in plain)]
        size = max(sieve.size, pilot_size)
        laws, best = polish(
            sample, settings.basis, size, candidates, settings.max_iter, settings.tol
        )
        Q = best.rows[:-1]
        start = best.rows[-1] if len(sample.bounds) > 2 else None
        if not best.converged:
            message += "; the likelihood was still rising after max_iter iterations"
    else:
        reference = sample.volumes if sample.grid.bounded else sample.marginal
        laws = reference[:, None] * np.maximum(ratios, RATIO_FLOOR)
    return FittedChain(
        *_ordered(sample, laws, Q, start), sieve.size, selection, count, status, message
    )


def _ordered(
    sample: Binned, laws: Array, Q: Array, start: Array | None
) -> tuple[Emissions, Array, Array]:
    """Proper laws, with the states in their final order."""
    Q = floored(Q, TRANSITION_FLOOR)
    start = floored(stationary(Q) if start is None else start, TRANSITION_FLOOR)
    laws = laws / laws.sum(axis=0)
    order = Emissions(sample.grid, laws).order()
    return Emissions(sample.grid, laws[:, order]), Q[np.ix_(order, order)], start[order]


def _sizes(
    triples: Triples, settings: Settings, states: int, largest: int
) -> tuple[list[int], int]:
    """The sizes to try (every small one, then steps of about a fifth), and that of the pilot."""
    dim = len(triples.sample.positions)
    if states > (distinct := len(np.unique(triples.labels[triples.sample.counts > 0]))):
        raise ValueError(
            f"n_states is {states}, but the values of y fall in only {distinct} distinct groups"
        )
    smallest = states if dim == 1 else math.isqrt(states - 1) + 1
    if isinstance(settings.size, int) and settings.size < smallest:
        raise ValueError(f"size must be at least {smallest} for {states} states")
    sizes = [max(smallest, 2)]
    while sizes[-1] < largest:
        sizes.append(min(largest, sizes[-1] + min(max(1, round(sizes[-1] / 5 / dim)), 4)))
    return sizes, max(smallest, min(largest, 2 * states + 4 if dim == 1 else smallest + 2))


def _largest_size(sample: Binned, settings: Settings) -> int:
    """Large enough for the contrast to become linear, with many observations per function."""
    dim = len(sample.positions)
    given = settings.size if isinstance(settings.size, int) else settings.max_size
    if given is None:
        wanted = (2.5 if dim == 1 else 4.0) * sample.counts.sum() ** (1 / 3)
        cap = 9 if dim == 2 else 50 if sample.grid.bounded else 32
        return min(round(wanted ** (1 / dim)), cap)
    if given > LARGEST_SIZE[dim]:
        raise ValueError(
            f"size and max_size are at most {LARGEST_SIZE[dim]} in {dim} dimension(s), not "
            f"{given}: the table of triples has {LARGEST_SIZE[dim] ** (3 * dim):,} entries there"
        )
    return given


def _select(
    first: ContrastFit, basis: str, rule: str, sizes: list[int]
) -> tuple[Sieve, SizeSelection]:
    """Least squares at each size, all with the transitions of `first`, and the best of them."""
    triples = first.sieve.triples
    path = [first]
    for size in sizes:
        nearest = path[-1] if path[-1].sieve.size > first.sieve.size else first
        sieve = triples.sieve(basis, size)
        path.append(least_squares(sieve, nearest.probabilities, first.transitions, free=False))
    dimensions = np.array([fit.sieve.dimension for fit in path[1:]])
    contrasts = np.array([fit.contrast for fit in path[1:]])
    states = len(first.transitions)
    selection = select_size(rule, np.array(sizes), dimensions, contrasts, triples.count, states)
    return path[1 + sizes.index(selection.size)].sieve, selection


def _spectral(sieve: Sieve, states: int, rng: np.random.Generator) -> ContrastFit | None:
    features = sieve.features
    law = sieve.triples.table
    P12, P13 = (features.T @ law.sum(axis=a) @ features / sieve.triples.count for a in (2, 1))
    P1 = features.T @ law.sum(axis=(1, 2)) / sieve.triples.count
    if (estimate := spectral_estimate(P1, P12, P13, sieve.tensor, states, rng)) is None:
        return None
    A = estimate[0]
    Q = floored(estimate[1], TRANSITION_FLOOR)
    return ContrastFit(sieve, A, Q, contrast(A, Q, sieve.tensor)[0])


def _diagnose(triples: Triples, count: StateCount, states: int) -> tuple[str, str]:
    if count.n_states < states:
        cause = (
            "consecutive observations look independent"
            if count.n_states == 1
            else f"the law of two consecutive observations has rank {count.n_states}, within noise"
        )
        return "unidentified", (
            f"the data do not identify {states} states: {cause}. Other emission laws fit as well "
            "as these; ask for fewer states, or bring more data"
        )
    if rank_test(triples, 2, WEAK_LEVEL).n_states < states:
        return "weak", (
            f"the data identify {states} states only weakly: singular value {states} of the law of "
            "observations two steps apart is at noise level. Where the emission laws overlap, "
            "they and the transitions may be far off; bring more data"
        )
    if count.n_states > states:
        return "identified", f"the data show at least {count.n_states} states, not only {states}"
    return "identified", f"the spectrum shows {states} state(s)"
