"""Batches whose answer does not depend on the number of workers."""

import numbers
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TypeVar

import numpy as np

from .checks import as_count
from .reporting import progress
from .threads import one_thread

T = TypeVar("T")
R = TypeVar("R")
Seed = int | np.random.Generator | np.random.SeedSequence | None


def as_generator(seed: Seed) -> np.random.Generator:
    if seed is not None and not isinstance(seed, np.random.Generator | np.random.SeedSequence):
        seed = as_count(seed, "seed", at_least=0)
    return np.random.default_rng(seed)


def spawn_seeds(seed: Seed, count: int) -> list[np.random.SeedSequence]:
    """One independent seed per task, for `numpy.random.default_rng`."""
    entropy = as_generator(seed).integers(2**63, size=2)
    return np.random.SeedSequence(entropy.tolist()).spawn(count)


def portable(function: Callable[..., R]) -> Callable[..., R]:
    """A user's function, made fit for back ends that use plain pickle, which refuses lambdas."""
    from joblib import wrap_non_picklable_objects

    return wrap_non_picklable_objects(function)


def as_n_jobs(n_jobs: int | None) -> int | None:
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs must be None or a nonzero integer (-1: all cores), not {n_jobs!r}"
        )
    return n_jobs


def parallel_map(
    function: Callable[[T], R], tasks: Sequence[T], *, n_jobs: int | None, description: str
) -> list[R]:
    """`function` of each task, in order, on joblib's current back end."""
    n_jobs = as_n_jobs(n_jobs)
    from joblib import Parallel, delayed, effective_n_jobs

    # The bar counts tasks as they are handed out, since not every back end can yield results.
    calls = (delayed(function)(task) for task in progress(tasks, description))
    # Workers that are threads of this process share its BLAS, and so need one limit for them all.
    with one_thread() if effective_n_jobs(n_jobs) > 1 else nullcontext():
        return Parallel(n_jobs=n_jobs)(calls)
