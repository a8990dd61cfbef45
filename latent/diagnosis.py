"""How a fit says that the data do not determine it."""

import warnings


class IdentifiabilityWarning(UserWarning):
    """The data do not determine what was asked for. The result's status and message say why.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", IdentifiabilityWarning)  # make it an exception
    """


def report(status: str, message: str, *, stacklevel: int = 3) -> None:
    """Warn the caller of a public function, unless the status is "identified"."""
    if status != "identified":
        warnings.warn(message, IdentifiabilityWarning, stacklevel=stacklevel)
