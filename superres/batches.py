"""Many signals at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from lasserre.common import parallel_map, spawn_seeds

R = TypeVar("R")


def batch(
    estimator: Callable[..., R],
    signals: Any,
    *arguments: Any,
    n_jobs: int | None = None,
    **options: Any,
) -> list[R]:
    """`estimator(signal, *arguments, **options)` for each row of `signals`, in order.

    The work runs on joblib's current back end, and the answer does not depend on `n_jobs`.

    >>> import superres
    >>> op = superres.Fourier(8)
    >>> results = batch(superres.blasso, [op([t], [1]) for t in (0.2, 0.4)], op, lam=0.1)
    >>> [round(result.points.item(), 9) for result in results]
    [0.2, 0.4]
    """
    if not callable(estimator):
        raise TypeError(f"estimator must be a function such as superres.recover, not {estimator!r}")
    if hasattr(signals, "to_numpy"):  # A DataFrame iterates over its labels.
        signals = signals.to_numpy()
    if isinstance(signals, str) or not isinstance(signals, Iterable):
        raise TypeError(
            f"signals must be a list or an array of signals, not {type(signals).__name__}"
        )
    if isinstance(options.get("seed"), np.random.Generator):  # Workers would each advance a copy.
        options["seed"] = spawn_seeds(options["seed"], 1)[0]
    call = partial(_one, estimator, arguments, options)
    return parallel_map(call, list(enumerate(signals)), n_jobs=n_jobs, description="signals")


def _one(estimator: Callable[..., R], arguments: Any, options: Any, task: tuple[int, Any]) -> R:
    try:
        return estimator(task[1], *arguments, **options)
    except (TypeError, ValueError) as error:
        error.add_note(f"This is signal {task[0]} of the batch.")
        raise
