"""Vertices, and the entries of an adjacency matrix that may be nonzero."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from lasserre.common import Array, as_array, as_flag

from ..labels import columns_in_order, numbered, positions, rows_as_columns

ASYMMETRY = 1e-6  # Relative to the largest entry; float32 arithmetic stays below it.


@dataclass(frozen=True)
class Entries:
    """Positions `rows <= cols` of a symmetric matrix, whose vertices are `labels`."""

    labels: tuple[Hashable, ...]
    rows: Array
    cols: Array

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(cls, mask: Array, labels: Sequence[Hashable]) -> "Entries":
        return cls(tuple(labels), *np.nonzero(np.triu(mask)))

    def matrices(self, values: Array, among: Any = slice(None)) -> Array:
        """The symmetric matrices that hold `values` (last axis) at the chosen entries."""
        size = len(self.labels)
        rows = self.rows[among]
        cols = self.cols[among]
        out = np.zeros((*values.shape[:-1], size, size))
        out[..., rows, cols] = values
        out[..., cols, rows] = values
        return out

    @property
    def forbidden(self) -> Array:
        return self.matrices(np.ones(len(self))) == 0

    def pairs(self, among: Any = slice(None)) -> list[tuple[Hashable, Hashable]]:
        return [
            (self.labels[i], self.labels[j]) for i, j in zip(self.rows[among], self.cols[among])
        ]


def labels_of(value: Any, size: int) -> tuple[Hashable, ...]:
    """The nodes of a graph, the columns of a data frame, or else 0, 1, 2 and so on."""
    if isinstance(value, nx.Graph):
        return tuple(value)
    labels = tuple(getattr(value, "columns", range(size)))
    if len(set(labels)) < size:
        raise ValueError("the columns name the vertices, so their names must differ")
    return labels


def as_symmetric(value: Any, name: str) -> tuple[Array, tuple[Hashable, ...]]:
    """A symmetric matrix and its vertices, from an array, a data frame or a networkx graph."""
    if isinstance(value, nx.Graph):
        as_array(
            [w for *_, w in value.edges(data="weight", default=1)],
            f"the weights of {name}",
            allow_empty=True,
        )
        matrix = nx.to_numpy_array(value)
    else:
        matrix = value.toarray() if hasattr(value, "toarray") else rows_as_columns(value)
    matrix = as_array(matrix, name, ndim=2)
    if matrix.shape[0] != matrix.shape[1] or len(matrix) < 2:
        raise ValueError(f"{name} must be square, with two vertices or more, not {matrix.shape}")
    if np.abs(matrix / 2 - matrix.T / 2).max() > ASYMMETRY * np.abs(matrix).max():
        raise ValueError(
            f"{name} must be symmetric; if it nearly is, average it with its transpose"
        )
    return matrix / 2 + matrix.T / 2, labels_of(value, len(matrix))


def as_mask(value: Any, labels: Sequence[Hashable], name: str) -> Array:
    """A boolean matrix, from one, a data frame, a networkx graph, or pairs of vertices."""
    size = len(labels)
    mask = np.zeros((size, size), dtype=bool)
    if isinstance(value, nx.Graph):
        value = value.to_directed().edges()
    elif hasattr(value, "columns") and not _lists_pairs(value, labels):
        return _labelled_mask(value, labels, name)
    elif hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a boolean matrix, a graph, or pairs of vertices")
    items = [tuple(item) if isinstance(item, Iterable) else (item,) for item in value]
    square = len(items) == size and all(len(item) == size for item in items)
    if square and (size > 2 or all(isinstance(v, bool | np.bool_) for i in items for v in i)):
        return as_array(items, name) != 0
    index = {label: i for i, label in enumerate(labels)}
    for item in items:
        if len(item) != 2 or not all(isinstance(v, Hashable) and v in index for v in item):
            raise ValueError(
                f"{name} must be a {size} by {size} boolean matrix, or list pairs of vertices, but "
                f"holds {item!r}"
            )
        mask[index[item[0]], index[item[1]]] = True
    return mask


def _lists_pairs(frame: Any, labels: Sequence[Hashable]) -> bool:
    """Whether a data frame is a list of edges, and not a matrix."""
    if frame.shape[1] != 2 or all(dtype.kind == "b" for dtype in frame.dtypes):
        return False
    return numbered(frame.columns) or positions(frame.columns, labels) is None


def _labelled_mask(frame: Any, labels: Sequence[Hashable], name: str) -> Array:
    if frame.shape != (len(labels),) * 2:
        raise ValueError(
            f"{name} must have one row and one column for each of {list(labels)}, or list pairs of "
            f"them in two columns, but has shape {frame.shape}"
        )
    frame = rows_as_columns(frame)
    # An axis without names follows the other one.
    if numbered(frame.index):
        frame = frame.set_axis(frame.columns, axis=0)
    elif numbered(frame.columns):
        frame = frame.set_axis(frame.index, axis=1)
    for _ in range(2):
        frame = columns_in_order(frame, labels, f"each axis of {name}").T
    return as_array(frame, name) != 0


def forbidden_mask(
    labels: Sequence[Hashable], forbidden: Any, loops: bool, allowed: Any = None
) -> Array:
    """The symmetric set F: the given entries, all that are not `allowed`, and the diagonal unless
    `loops`."""
    loops = as_flag(loops, "loops")
    mask = np.eye(len(labels), dtype=bool) & (not loops)
    if forbidden is not None:
        mask |= as_mask(forbidden, labels, "forbidden")
    if allowed is not None:
        candidates = as_mask(allowed, labels, "allowed")
        mask |= ~(candidates | candidates.T)
    return mask | mask.T
