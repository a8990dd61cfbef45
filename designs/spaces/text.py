"""Headers, labels and numbers as people type them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import SupportsFloat

# "1,234" is a thousand in one country and a little over 1 in the next.
AMBIGUOUS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
AMBIGUOUS_POINT = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*")
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def plain(cell: object) -> str:
    """The text without its case, its spacing, and the quote that keeps it from being a formula."""
    text = str(cell).replace("\ufeff", "").replace("\N{MINUS SIGN}", "-").replace("_", " ")
    return "".join(text.split()).removeprefix("'").casefold()


def as_float(cell: object) -> float | None:
    """The finite number that a cell holds, also as text with a decimal point or comma."""
    if isinstance(cell, str):
        text = cell.strip().removeprefix("'").replace("\N{MINUS SIGN}", "-")
        if not NUMBER.fullmatch(text) or AMBIGUOUS_COMMA.fullmatch(text):
            return None
        cell = float(text.replace(",", "."))
    if not isinstance(cell, SupportsFloat) or isinstance(cell, complex):
        return None
    try:
        number = float(cell)
    except TypeError:
        return None
    return number if math.isfinite(number) else None


def matches(cell: object, names: Sequence[object]) -> list[int]:
    """The places of the names that a cell may stand for. A closer likeness hides looser ones."""
    text = str(cell)
    number = as_float(cell)
    return (
        [n for n, name in enumerate(names) if str(name) == text]
        or [n for n, name in enumerate(names) if str(name).strip() == text.strip()]
        or [n for n, name in enumerate(names) if plain(name) == plain(text)]
        or [n for n, name in enumerate(names) if number is not None and as_float(name) == number]
    )
