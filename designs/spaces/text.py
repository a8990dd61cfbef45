"""Headers, labels and numbers as people type them."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import SupportsFloat

# A number counts as rounded only if its last digit stands for at most this share of the mixture's
# total, or of the gap between two levels. A coarser miss is a different run.
FINE_ROUNDING = 0.0101
# "1,234" is a thousand in one country and a little over 1 in the next.
AMBIGUOUS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
AMBIGUOUS_POINT = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*")
DECIMAL_COMMA = re.compile(r"^[^,]*,[^,.]*$")
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# Marks of thousands are beyond doubt if they are spaces, repeat, or come before a decimal mark.
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([ ,.])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def _normal(cell: object) -> str:
    """One spelling for accents, wide digits, fixed spaces and the minus sign."""
    return unicodedata.normalize("NFKC", str(cell)).replace("\N{MINUS SIGN}", "-")


def plain(cell: object) -> str:
    """The text without its case, its spacing, and the quote that keeps it from being a formula."""
    text = _normal(cell).replace("\ufeff", "").replace("_", " ")
    return "".join(text.split()).removeprefix("'").casefold()


def as_float(cell: object) -> float | None:
    """The finite number that a cell holds, also as text with a decimal point or comma."""
    if isinstance(cell, str):
        # A raised digit is a power or a footnote, which normalising would join to the number.
        if any(letter.isdigit() and not letter.isdecimal() for letter in cell):
            return None
        text = _normal(cell).strip().removeprefix("'")
        if not NUMBER.fullmatch(text) and (grouped := GROUPED.fullmatch(text)):
            text = text.replace(grouped[1], "")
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
