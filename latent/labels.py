"""Matching pandas labels, so that the order of rows and columns does not matter."""

from collections.abc import Hashable, Sequence
from typing import Any


def positions(found: Sequence[Hashable], wanted: Sequence[Hashable]) -> list[int] | None:
    """Where each wanted label stands in `found`, or None unless both list the same labels once.

    A number also matches its text, since that is what the header of a CSV file makes of it.
    """
    place: dict[Hashable, int] = {str(label): i for i, label in enumerate(found)}
    place |= {label: i for i, label in enumerate(found)}
    order = [place.get(label, place.get(str(label), -1)) for label in wanted]
    return order if sorted(order) == list(range(len(found))) else None


def rows_as_columns(table: Any) -> Any:
    """A square data frame with its rows in the order of its columns; anything else as it is."""
    if hasattr(table, "columns") and (order := positions(table.index, table.columns)):
        return table.iloc[order]
    return table


def numbered(labels: Sequence[Hashable]) -> bool:
    """Whether these are the labels 0, 1, 2 and so on, which pandas gives when there are none."""
    return list(labels) == list(range(len(labels)))


def columns_in_order(table: Any, wanted: Sequence[Hashable], name: str) -> Any:
    """A data frame with the `wanted` columns in that order. Without names, positions count."""
    if not hasattr(table, "columns"):
        return table
    if order := positions(table.columns, wanted):
        return table.iloc[:, order]
    if numbered(table.columns) or numbered(wanted):
        return table
    raise ValueError(f"{name} must have the labels {list(wanted)}, but has {list(table.columns)}")
