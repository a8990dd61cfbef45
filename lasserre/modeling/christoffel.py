"""The Christoffel function of given moments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..algebra.series import Series
from ..common import Array, Summary, as_count, as_points, one_thread
from .sequences import MOMENT_ROUNDING, Standardised

# With less noise than this, a tiny eigenvalue shows a variety and not lost digits.
CLEAN = 1e-12
# The noise must be below this share of the least eigenvalue.
RESOLVED = 1e-2


@dataclass(frozen=True, repr=False, eq=False)
class Christoffel(Summary):
    """x -> 1 / (v(x)' M^-1 v(x)), for the moment matrix M and basis v of `degree`."""

    degree: int
    _orthonormal: Series
    _mass: float

    def __call__(self, points: Any) -> Array:
        series = self._orthonormal
        values = series(series.scaling.to_unit(as_points(points, series.dim)))
        return self._mass / np.einsum("ij,ij->i", values, values)

    def _summary(self) -> dict[str, Any]:
        return {"degree": self.degree, "variables": self._orthonormal.dim}


@one_thread()
def christoffel(moments: Any, variables: Any = None, *, degree: int | None = None) -> Christoffel:
    """The Christoffel function, which is nearly zero off the support. Arguments as `extract_atoms`.

    `degree` is by default half that of the moments. If their matrix is singular, the function
    vanishes, to rounding, off the variety that holds the support.

    >>> christoffel([2, 0, 2 / 3])([0.0, 1.0]).round(9).tolist()
    [2.0, 0.5]
    """
    data = Standardised(moments, variables, 0.0)
    degree = data.order if degree is None else as_count(degree, "degree", at_least=0)
    if degree > data.order:
        raise ValueError(
            f"degree {degree} needs moments up to degree {2 * degree}, not {data.degree}"
        )
    matrix, noise = data.matrix(degree)
    values, vectors = np.linalg.eigh(matrix.values)
    if noise > CLEAN and noise > RESOLVED * values[0] / values[-1]:
        raise ValueError(
            f"the moments have too few digits for degree {degree}, since the measure lies far from "
            "the origin for its width. Compute them about a nearer point, or lower `degree`."
        )
    whitening = vectors / np.sqrt(values.clip(MOMENT_ROUNDING * values[-1]))
    return Christoffel(degree, Series(data.scaling, degree, whitening), float(data.mass))
