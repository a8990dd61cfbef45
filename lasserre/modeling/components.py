"""Measures as sums of nonnegative ones on basic sets: one per piece, and two if signed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..hierarchy.climb import uses_chebyshev
from ..hierarchy.presolve import box_if_cheap
from ..hierarchy.region import tight_box
from ..polynomials.exact import Monomial, rational
from ..polynomials.frame import Frame
from ..polynomials.series import Series
from ..relaxation.setting import Setting
from ..solvers.dispatch import Solver
from .affine import Condition, Source
from .measure import Integrals, Measure


@dataclass(frozen=True, eq=False)
class Component:
    measure: Measure
    piece: int
    sign: int
    setting: Setting


def components_of(
    measures: Sequence[Measure],
    sources: Sequence[Source],
    conditions: Sequence[Condition],
    tighten: bool,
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
            frame = piece.frame(integrands, box)
            frame = frame if box else _standardised(frame, _given_moments(measure, conditions))
            setting = Setting(piece, frame, chebyshev, box, tighten=tighten)
            components += [
                Component(measure, number, s, setting) for s in (1, -1)[: 1 + measure.signed]
            ]
    return components


def _given_moments(measure: Measure, conditions: Sequence[Condition]) -> dict[Monomial, float]:
    """The value of each equality in which the measure integrates a single monomial."""
    given = {}
    for expression in (c.expression for c in conditions if c.kind == "zero"):
        for source, matrix in expression.parts.items():
            if (
                isinstance(source, Integrals)
                and source.measure == measure
                and not isinstance(source.integrands, Series)
            ):
                for row in np.flatnonzero(np.diff(matrix.indptr) == 1):
                    entry = matrix.indptr[row]
                    p = source.integrands[matrix.indices[entry]]
                    if len(p.terms) == 1 and matrix.data[entry]:
                        given[next(iter(p.terms))] = -expression.constant.flat[row] / (
                            matrix.data[entry] * p.floats[0]
                        )
    return given


def _standardised(frame: Frame, given: dict[Monomial, float]) -> Frame:
    """The frame, moved to the mean and the deviation of each variable for which they are given."""
    centre, scale, mass = list(frame.centre), list(frame.scale), given.get((), 0.0)
    for j in range(len(centre) if mass > 0 else 0):
        mean = given.get(((j, 1),), 0.0) / mass
        if (variance := given.get(((j, 2),), 0.0) / mass - mean**2) > 0:
            centre[j], scale[j] = rational(mean), rational(math.sqrt(variance))
    return Frame(tuple(centre), tuple(scale))
