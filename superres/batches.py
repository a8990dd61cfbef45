"""Many signals at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from lasserre.common import one_thread, parallel_map, spawn_seeds

from .recovery.api import SharedRecovery, recover

R = TypeVar("R")

TASKS = 64  # Signals are handed out in about this many runs, enough to keep the workers even.
SHORTEST_SHARED_RUN = 50  # Where the signals of a run share work, it is no shorter than this.


def batch(
    estimator: Callable[..., R],
    signals: Iterable[object],
    *arguments: object,
    n_jobs: int | None = None,
    **options: Any,
) -> list[R]:
    """`estimator(signal, *arguments, **options)` for each row of `signals`, in order.

    The work runs on joblib's current back end, and the answer does not depend on `n_jobs`. With
    `recover`, the signals share the calibration and the operator's tables, and each result computes
    its standard errors, its status and its proof only when one of them is read.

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
    rows = signals if isinstance(signals, np.ndarray) else list(signals)
    length = len(rows) // TASKS + 1
    if estimator is recover and len(rows) > SHORTEST_SHARED_RUN:
        length = max(length, SHORTEST_SHARED_RUN)
    runs = [(start, rows[start : start + length]) for start in range(0, len(rows), length)]
    # Runs in one process share one of these, and a worker gets its own copy.
    shared = SharedRecovery() if estimator is recover else estimator
    call = partial(_run, shared, arguments, options)
    parts = parallel_map(call, runs, n_jobs=n_jobs, description="runs of signals")
    return [result for part in parts for result in part]


def _run(
    estimator: Callable[..., Any],
    arguments: tuple[object, ...],
    options: dict[str, object],
    run: tuple[int, Sequence[object]],
) -> list[Any]:
    results = []
    with one_thread():
        for index, signal in enumerate(run[1], run[0]):
            try:
                results.append(estimator(signal, *arguments, **options))
            except (TypeError, ValueError) as error:
                error.add_note(f"This is signal {index} of the batch.")
                raise
    return results
