"""Measures as sums of nonnegative ones on basic sets: one per piece, and two if signed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..hierarchy.climb import uses_chebyshev
from ..hierarchy.presolve import box_if_cheap
from ..hierarchy.region import tight_box
from ..polynomials.series import Series
from ..relaxation.setting import Setting
from ..solvers.dispatch import Solver
from .affine import Source
from .measure import Integrals, Measure


@dataclass(frozen=True, eq=False)
class Component:
    measure: Measure
    piece: int
    sign: int
    setting: Setting


def components_of(
    measures: Sequence[Measure], sources: Sequence[Source], tighten: bool
) -> list[Component]:
    """Pieces that are proved empty carry no mass, and are left out."""
    components = []
    for measure in measures:
        own = [s for s in sources if isinstance(s, Integrals) and s.measure == measure]
        integrands = [p for s in own if not isinstance(s.integrands, Series) for p in s.integrands]
        degree = max(source.degree for source in own)
        for number, piece in enumerate(measure.domain.pieces):
            box = piece.memo.get("tight box") or box_if_cheap(piece, Solver())
            if box and not (box := tight_box(piece)):
                continue
            chebyshev = uses_chebyshev(box, piece.dim, degree)
            setting = Setting(piece, piece.frame(integrands, box), chebyshev, box, tighten=tighten)
            components += [
                Component(measure, number, s, setting) for s in (1, -1)[: 1 + measure.signed]
            ]
    return components
