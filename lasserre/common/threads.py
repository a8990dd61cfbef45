"""BLAS threads, for the length of a call.

The NumPy and SciPy wheels each carry an OpenBLAS. A loop that alternates between them is several
times slower on two threads than on one, because the idle pool spins.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

_lock = Lock()
_holders = 0
_limiter: Any = None


@cache
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller sees it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold every BLAS to one thread. Usable as a decorator; nests, also across Python threads."""
    global _holders, _limiter
    with _lock:
        if _holders == 0:
            _limiter = _pools().limit(limits=1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limiter.restore_original_limits()


@contextmanager
def all_threads() -> Iterator[None]:
    """Inside `one_thread`, give the caller's threads back for a run of large calls to one BLAS."""
    with _lock:
        if _holders:
            _limiter.restore_original_limits()
    try:
        yield
    finally:
        with _lock:
            if _holders:
                _pools().limit(limits=1)
