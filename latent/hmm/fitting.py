"""The stages of a fit, in order: spectral start, least squares, choice of size, likelihood."""

from dataclasses import dataclass

import numpy as np

from lasserre.common import Array

from ..chains import floored, stationary
from .binning import Binned
from .contrast import Fit, contrast, least_squares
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
class Model:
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


def fit_model(sample: Binned, settings: Settings, rng: np.random.Generator) -> Model:
    dim = len(sample.positions)
    largest = _largest_size(sample, settings)
    triples = tabulate(sample, largest)
    count = rank_test(triples, 1, RANK_LEVEL)
    states = settings.states or count.n_states
    if states > (distinct := len(np.unique(triples.labels[sample.counts > 0]))):
        raise ValueError(
            f"n_states is {states}, but the values of y fall in only {distinct} distinct groups"
        )
    smallest = int(np.ceil(states ** (1 / dim) - 1e-9))
    if isinstance(settings.size, int) and settings.size < smallest:
        raise ValueError(f"size must be at least {smallest} for {states} states")
    largest = min(max(largest, smallest), LARGEST_SIZE[dim])

    pilot_size = max(smallest, min(largest, 2 * states + 4 if dim == 1 else smallest + 2))
    pilot = triples.sieve(settings.basis, pilot_size)
    spectral = _spectral(pilot, states, rng)
    plain = plain_starts(pilot, states)
    starts = plain if spectral is None else [(spectral.probabilities, spectral.transitions), *plain]
    first = min((least_squares(pilot, *s, free=True) for s in starts), key=lambda f: f.contrast)

    selection = None
    if isinstance(settings.size, str):
        path = _path(first, settings.basis, _ladder(max(smallest, 2), largest, dim))
        columns = zip(*((f.sieve.size, f.sieve.dimension, f.contrast) for f in path))
        sizes, dimensions, contrasts = map(np.array, columns)
        selection = select_size(settings.size, sizes, dimensions, contrasts, triples.count)
        sieve = next(f.sieve for f in path if f.sieve.size == selection.size)
    else:
        sieve = triples.sieve(settings.basis, settings.size)

    if settings.method == "spectral":
        if (fit := _spectral(sieve, states, rng)) is None:
            raise ValueError(
                f"the observable operators have no {states} distinct real eigenvalues, so the "
                "spectral estimator does not exist: the data do not identify that many states"
            )
    else:
        fit = least_squares(sieve, first.probabilities, first.transitions, free=True)
    status, message = _diagnose(triples, count, states)
    if settings.method == "likelihood":
        candidates = [(sieve.ratios(fit.coefficients), fit.transitions)]
        candidates += [(pilot.ratios(pilot.coefficients(p)), Q) for p, Q in plain]
        size = max(sieve.size, pilot_size)
        laws, Q, start = polish(
            sample, settings.basis, size, candidates, settings.max_iter, settings.tol
        )
    else:
        reference = sample.volumes if sample.grid.bounded else sample.marginal
        laws = reference[:, None] * np.maximum(sieve.ratios(fit.coefficients), RATIO_FLOOR)
        Q, start = fit.transitions, None

    Q = floored(Q, TRANSITION_FLOOR)
    start = floored(stationary(Q) if start is None else start, TRANSITION_FLOOR)
    laws = laws / laws.sum(axis=0)
    order = Emissions(sample.grid, laws).order()
    emissions, Q = Emissions(sample.grid, laws[:, order]), Q[np.ix_(order, order)]
    return Model(emissions, Q, start[order], sieve.size, selection, count, status, message)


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


def _ladder(smallest: int, largest: int, dim: int) -> list[int]:
    """Every small size, then steps of about a fifth."""
    sizes = [min(smallest, largest)]
    while sizes[-1] < largest:
        sizes.append(min(largest, sizes[-1] + min(max(1, round(sizes[-1] / 5 / dim)), 4)))
    return sizes


def _path(first: Fit, basis: str, sizes: list[int]) -> list[Fit]:
    """The least-squares fit at each size, all with the transitions of the first."""
    path: list[Fit] = []
    for size in sizes:
        nearest = path[-1] if path and size > path[-1].sieve.size > first.sieve.size else first
        sieve = first.sieve.triples.sieve(basis, size)
        path.append(least_squares(sieve, nearest.probabilities, first.transitions, free=False))
    return path


def _spectral(sieve: Sieve, states: int, rng: np.random.Generator) -> Fit | None:
    features, law = sieve.features, sieve.triples.table
    P12, P13 = (features.T @ law.sum(axis=a) @ features / sieve.triples.count for a in (2, 1))
    P1 = features.T @ law.sum(axis=(1, 2)) / sieve.triples.count
    if (estimate := spectral_estimate(P1, P12, P13, sieve.tensor, states, rng)) is None:
        return None
    A, Q = estimate[0], floored(estimate[1], TRANSITION_FLOOR)
    return Fit(sieve, A, Q, contrast(A, Q, sieve.tensor)[0])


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
