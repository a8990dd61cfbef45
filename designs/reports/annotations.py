"""What a run sheet shows besides the factors: run numbers, names of blocks, and other columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lasserre.common import Array

from ..problem.blocks import Blocks
from ..spaces.sheets import Sheet
from ..spaces.space import DesignSpace
from ..spaces.text import as_float

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Annotations:
    """`others` has a row for each run, and `candidates` the index in a table of each new one.

    Runs and blocks that were made already keep their numbers and names. New ones count on.
    """

    run_numbers: list[int]
    block_names: list[object] | None = None
    others: pd.DataFrame | None = None
    candidates: pd.Index | None = None

    @classmethod
    def of(
        cls, space: DesignSpace, sheet: Sheet | None, points: Array, blocks: Blocks | None
    ) -> Annotations:
        """`sheet` holds the first of the `points`, which were made already."""
        numbers = [] if sheet is None else sheet.run_numbers
        made = len(numbers)
        first = max(numbers, default=0) + 1
        numbers += range(first, first + len(points) - made)
        names = None
        parts = []
        if sheet is not None and sheet.others is not None:
            parts.append(sheet.others.reset_index(drop=True))
            if blocks and (column := sheet.blocks(space.variables)) is not None:
                parts[0] = parts[0].drop(columns=column.name)
                names = _block_names(column.tolist(), blocks)
        chosen = None
        if (table := space.candidates) is not None:
            taken = np.empty(0, dtype=int) if sheet is None else sheet.candidates
            places = table.places_of(points[made:], taken)
            chosen = table.others.index[places]
            parts.append(table.labelled_others.iloc[places].set_axis(range(made, len(points))))
        parts = [part.loc[:, ~part.columns.duplicated()] for part in parts if part.shape[1]]
        if not parts:
            return cls(numbers, names, None, chosen)
        import pandas as pd

        return cls(numbers, names, pd.concat(parts).reindex(range(len(points))), chosen)


def _block_names(cells: list[object], blocks: Blocks) -> list[object]:
    """`cells` name the blocks of the first runs."""
    firsts = np.unique(blocks.labels[: len(cells)], return_index=True)[1]
    names = [cells[row] for row in firsts]
    numbers = [number for number in map(as_float, names) if number is not None]
    if len(numbers) == len(names):
        names = [int(number) if number.is_integer() else number for number in numbers]
    else:
        numbers.append(len(names))
    first = int(max(numbers, default=-1)) + 1
    return [*names, *range(first, first + len(blocks.sizes) - len(names))]
