"""Both bounds as they move: in one redrawn line on a terminal, or printed with `verbose`."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING

from flint import fmpq

from ..algebra.rationals import to_float
from ..common.reporting import QUIET_SECONDS
from ..local.incumbents import Incumbents
from ..problem.options import Options

if TYPE_CHECKING:
    from tqdm import tqdm


class Display:
    def __init__(self, options: Options, is_wanted: bool) -> None:
        self._verbose = is_wanted and options.solver.verbose
        self._sign = options.sign
        self._bar: tqdm | None = None
        if is_wanted and not self._verbose and sys.stderr and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(delay=QUIET_SECONDS, leave=False, bar_format="{desc} [{elapsed}]")

    def __enter__(self) -> Display:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, floor: fmpq, incumbents: Incumbents, pieces: int) -> None:
        if self._bar is None and not self._verbose:
            return
        best = to_float(incumbents.value) if incumbents else math.inf
        lower, upper = sorted([self._sign * to_float(floor), self._sign * best])
        line = f"bounds [{lower:.10g}, {upper:.10g}], {pieces:,} piece(s)"
        if self._bar is None:
            print(line)
        else:
            self._bar.set_description_str(line, refresh=False)
            self._bar.update()
