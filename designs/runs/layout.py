"""What an exact design must look like: its runs that are fixed, its blocks and its replicates."""

from __future__ import annotations

from dataclasses import dataclass

from lasserre.common import Array

from ..problem.blocks import Blocks


@dataclass(frozen=True, eq=False)
class Layout:
    """The unit points `fixed` come first, then `free` runs to choose. `blocks` covers them all.

    At least `replicates` of the free runs repeat another. Without `replace`, no candidate is used
    more often than it is listed.
    """

    fixed: Array
    free: int
    blocks: Blocks | None = None
    replicates: int = 0
    replace: bool = True

    @property
    def runs(self) -> int:
        return len(self.fixed) + self.free
