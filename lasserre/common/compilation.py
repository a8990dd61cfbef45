"""The one way in which the five packages compile a function with numba."""

from collections.abc import Callable
from typing import Any


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit(**options)`, with the machine code kept on disk wherever that is possible."""
    from numba import njit

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:
            # numba found no writable folder, as in a read-only install without a home. Nothing
            # is compiled before the first call, so no error in the function is hidden here.
            return njit(**options)(function)

    return decorate
