"""QR factorisations whose orthogonal factor stays a product of reflections.

Forming it would take longer than the factorisation itself.
"""

import numpy as np
from scipy.linalg import lapack

from ...common import Array

# LAPACK reflects this many columns at once.
PANEL = 32


class Householder:
    """A matrix with no more columns than rows, as a square Q times `triangle` above zeros."""

    def __init__(self, matrix: Array) -> None:
        self.height, self.width = matrix.shape
        self._reflections = matrix, matrix
        if self.width:
            self._reflections = lapack.dgeqrt(min(PANEL, self.width), matrix)[:2]
        # Only the upper triangle of this is the factor.
        self.triangle = np.asfortranarray(self._reflections[0][: self.width])

    def times(self, columns: Array, transposed: bool = False) -> Array:
        """Q, or its transpose, times a matrix."""
        if not self.width:
            return columns
        return lapack.dgemqrt(*self._reflections, columns, "L", "T" if transposed else "N")[0]

    def complement(self) -> Array:
        """Orthonormal rows that span what is orthogonal to the matrix's columns."""
        return self.times(np.eye(self.height, self.height - self.width, -self.width, order="F")).T

    def left_inverse(self) -> Array:
        spanning = self.times(np.eye(self.height, self.width, order="F")).T
        return lapack.dtrtrs(self.triangle, spanning)[0] if self.width else spanning


def folded(triangle: Array, rows: Array, is_triangular: bool = False) -> Array:
    """The triangular factor of a triangle with more rows below it. Both are overwritten."""
    panel = min(PANEL, len(triangle))
    height = len(rows) if is_triangular else 0
    return lapack.dtpqrt(height, panel, triangle, rows, overwrite_a=1, overwrite_b=1)[0]
