"""How results and progress are shown."""

import html
import sys
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

QUIET_SECONDS = 2.0  # Work shorter than this shows no progress bar.


class Summary:
    """Prints as a short table: text in a terminal, HTML in a notebook.

    Declare subclasses with `@dataclass(frozen=True, repr=False, eq=False)`.
    """

    def _summary(self) -> dict[str, Any]:
        """The rows to show, by label."""
        raise NotImplementedError

    def __repr__(self) -> str:
        rows = self._summary()
        width = max(map(len, rows), default=0)
        indent = "\n" + " " * (width + 4)
        lines = [
            f"  {label:<{width}}  " + _text(value).replace("\n", indent)
            for label, value in rows.items()
        ]
        return "\n".join([type(self).__name__, *lines])

    def _repr_html_(self) -> str:
        cell = "style='text-align:left;white-space:pre-wrap'"
        rows = "".join(
            f"<tr><th {cell}>{html.escape(label)}</th>"
            f"<td {cell}>{html.escape(_text(value))}</td></tr>"
            for label, value in self._summary().items()
        )
        return f"<table><caption>{html.escape(type(self).__name__)}</caption>{rows}</table>"


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=6, threshold=48, edgeitems=3)
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def safe_label(label: T) -> T | str:
    """The label, with a quote in front if a spreadsheet would read it as a formula."""
    if isinstance(label, str) and label.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + label
    return label


def current_axes(ax: Any, **subplot: Any) -> Any:
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(layout="constrained").add_subplot(**subplot)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """`items`, with a progress bar once the work is long, on a terminal only."""
    if not (sys.stderr and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    return tqdm(items, desc=description, total=total, delay=QUIET_SECONDS, leave=False)
