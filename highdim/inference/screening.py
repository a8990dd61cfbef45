"""Randomized Pick-Freeze: which few of many independent inputs drive a function."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from lasserre.common import (
    Array,
    Seed,
    as_array,
    as_count,
    as_flag,
    as_generator,
    as_number,
    one_of,
    parallel_map,
    portable,
)

from ..inputs import check_size
from .plan import PickFreezePlan
from .sobol import Screening, as_threshold

SETS_PER_LOG = 10  # Default sets per unit of log(p): enough for about five inputs that matter.
FEWEST_SETS = 30
FEWEST_SAMPLES = 50  # Each batch behind the standard errors needs a few rows.
ROWS_PER_PROBE = 100  # A probe is four points.


def pick_freeze_plan(
    inputs: Any,
    *,
    n_sets: int | None = None,
    n_samples: int = 2000,
    design: str = "rademacher",
    probability: float = 0.5,
    seed: Seed = 0,
) -> PickFreezePlan:
    """The points for a simulator that runs elsewhere; see `pick_freeze` for the arguments.

    Evaluate `plan.points()`, or each `plan.block(j)`, and pass the outputs to `plan.analyze`. The
    plan pickles, and the same call makes it again.

    Examples
    --------
    >>> from scipy.stats import uniform
    >>> plan = pick_freeze_plan([uniform()] * 20, design="bernoulli", n_samples=500)
    >>> plan.analyze(plan.points()[:, 4] ** 2).support
    array([4])
    """
    names, laws = _laws(inputs)
    p = len(laws)
    rng = as_generator(seed)
    if n_sets is None:
        n_sets = max(FEWEST_SETS, math.ceil(SETS_PER_LOG * math.log(p)))
    n_sets = as_count(n_sets, "n_sets", at_least=2)
    n_samples = as_count(n_samples, "n_samples", at_least=FEWEST_SAMPLES)
    probability = as_number(probability, "probability", above=0, below=1)
    paired = one_of(design, "design", ("rademacher", "bernoulli")) == "rademacher"
    if paired and probability != 0.5:
        raise ValueError("probability applies to design='bernoulli' only")
    entries = n_samples * (3 * p + 2 * n_sets) + n_sets * p * (2 + n_samples // ROWS_PER_PROBE)
    check_size(entries, "the plan", "lower n_samples or n_sets")
    draws = np.empty((2 * n_samples, p))
    for j, law in enumerate(laws):
        draws[:, j] = _draw(law, names[j] if names else j, len(draws), rng)
    sets = rng.random((n_sets, p)) < probability
    # An input that is in all sets or in none would be invisible.
    unseen = np.flatnonzero(sets.all(axis=0) | ~sets.any(axis=0))
    sets[rng.integers(n_sets, size=len(unseen)), unseen] ^= True
    frozen = np.vstack([np.ones(p, dtype=bool), sets, *([~sets] if paired else [])])
    probe_sets = rng.random((len(frozen), max(n_samples // ROWS_PER_PROBE, 1), p)) < 0.5
    return PickFreezePlan(draws[:n_samples], draws[n_samples:], frozen, probe_sets, design, names)


def _laws(inputs: Any) -> tuple[tuple[Any, ...] | None, list[Any]]:
    if not isinstance(inputs, Iterable) or getattr(inputs, "ndim", 1) == 0:
        raise TypeError("inputs must be a list of scipy.stats distributions, or a dict of them")
    names = tuple(inputs) if isinstance(inputs, Mapping) else None
    laws = list(inputs.values() if isinstance(inputs, Mapping) else inputs)
    if not laws:
        raise ValueError("inputs is empty")
    return names, laws


def _draw(law: Any, name: Any, count: int, rng: np.random.Generator) -> Array:
    if hasattr(law, "rvs"):
        values = law.rvs(size=count, random_state=rng)
    elif hasattr(law, "icdf"):
        values = law.sample(count, rng=rng)
    else:
        raise TypeError(
            f"inputs[{name!r}] must be a scipy.stats distribution, such as uniform(0, 1), "
            f"not {type(law).__name__}"
        )
    return as_array(values, f"a sample of inputs[{name!r}]", ndim=1)


def pick_freeze(
    function: Callable[[Array], Any],
    inputs: Any,
    *,
    n_sets: int | None = None,
    n_samples: int = 2000,
    design: str = "rademacher",
    probability: float = 0.5,
    threshold: float | None = None,
    vectorized: bool = True,
    seed: Seed = 0,
    n_jobs: int | None = None,
) -> Screening:
    """Find the inputs of an additive function that matter, and their first-order Sobol indices.

    The variance due to a random set of inputs is the sum of their indices, so a few sets give a
    sparse regression. The result says if the function is not additive.

    Parameters
    ----------
    function
        Maps a `(k, p)` array of points to k values; or one point to one value, if not `vectorized`.
    inputs
        One scipy.stats distribution per input, as a list or by name in a dict.
        They are independent.
    n_sets
        The number of random sets: `10 log(p)` and at least 30 by default, enough for about five
        inputs that matter.
    n_samples
        The Monte Carlo sample per set.
    design, probability
        `"bernoulli"` puts each input in a set with the given probability, and takes
        `(n_sets + 1) * n_samples` evaluations. `"rademacher"` compares each set with its
        complement, which takes `(2 * n_sets + 1) * n_samples` and cancels most of the noise.
    threshold
        The least share that is reported; `0.5 / sqrt(n_samples)` by default.
    seed, n_jobs
        The answer is the same for any number of workers.

    Examples
    --------
    >>> from scipy.stats import uniform
    >>> result = pick_freeze(lambda x: 1e9 + x[:, 0] + 2 * x[:, 1], [uniform()] * 3)
    >>> result.indices.round(1), result.additive, result.evaluations
    (array([0.2, 0.8, 0. ]), True, 122000)
    """
    if not callable(function):
        raise TypeError(f"function must be callable, not {type(function).__name__}")
    options: dict[str, Any] = {"design": design, "probability": probability, "seed": seed}
    plan = pick_freeze_plan(inputs, n_sets=n_sets, n_samples=n_samples, **options)
    threshold = as_threshold(threshold, n_samples)
    run = partial(_evaluate, portable(function), as_flag(vectorized, "vectorized"), plan)
    outputs = parallel_map(run, range(plan.n_blocks), n_jobs=n_jobs, description="pick-freeze")
    return plan.analyze(outputs, threshold=threshold)


def _evaluate(
    function: Callable[[Array], Any], vectorized: bool, plan: PickFreezePlan, index: int
) -> Array:
    points = plan.block(index)
    values = function(points) if vectorized else [function(point) for point in points]
    values = as_array(values, "the function's output")
    if values.shape not in ((len(points),), (len(points), 1)):
        hint = "; if it takes one point at a time, pass vectorized=False" if vectorized else ""
        raise ValueError(
            f"the function must give one value for each of {len(points)} points, "
            f"but gave shape {values.shape}{hint}"
        )
    return values.ravel().copy()  # A view would keep the whole block alive.
