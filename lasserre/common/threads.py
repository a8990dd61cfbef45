"""BLAS threads, for the length of a call.

The NumPy and SciPy wheels each carry an OpenBLAS. A loop that alternates between them is several
times slower on two threads than on one, because the idle pool spins.

A limit must be lifted by the Python thread that set it: threadpoolctl ignores any other, and some
BLAS libraries keep one limit for each thread. It must also be set by one thread at a time, or the
second would take the first one's limit for the user's setting, and restore that. So the first
call to arrive sets and lifts the limit, and calls that overlap with it leave BLAS alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock, local
from typing import Any

_limited = Lock()
_this_thread = local()


@cache
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller sees it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold every BLAS to one thread, unless another call does. Usable as a decorator."""
    if not _limited.acquire(blocking=False):
        yield
        return
    try:
        with _pools().limit(limits=1) as limiter:
            _this_thread.limiter = limiter
            yield
    finally:
        _this_thread.limiter = None
        _limited.release()


@contextmanager
def all_threads() -> Iterator[None]:
    """Inside `one_thread`, give the caller's threads back for a run of large calls to one BLAS."""
    limiter = getattr(_this_thread, "limiter", None)
    if limiter is None:
        yield
        return
    # This block sets nothing. It notes the present limit, and returns to it at the end.
    with _pools().limit(limits=None):
        limiter.restore_original_limits()
        yield
