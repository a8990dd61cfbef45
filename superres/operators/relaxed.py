"""A measure as the unknowns of a moment problem for the core.

On the torus the moment matrices are Toeplitz. In the basis cas = cos + sin they are real, so a
complex measure needs one real block of size n + 2 and not a Hermitian one of size n + 1.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import linalg, sparse

import lasserre as ls
from lasserre.common import Array

from .duals import Kind
from .toeplitz import differences, toeplitz_places

RANK = 1e-5  # Eigenvalues below this share of the largest are the interior-point method's.
EXTRA_ORDERS = 3  # On the plane, at most this many orders above fc are tried.
MAX_SIDE = 420  # Of a Toeplitz block.
MAX_DEGREE = 32  # Of spherical harmonics, which the core holds as polynomials of three variables.


def _too_large(side: int, limit: int) -> ValueError:
    return ls.TooLarge(
        f"this relaxation has a block of size {side:,}, over the limit of {limit}. "
        'Use method="sliding", which certifies the same answer.'
    )


def toeplitz_measures(
    frequencies: Array, kind: Kind, order: int | None
) -> Iterator[ToeplitzMeasure]:
    """The given order, or else each from fc on that fits. On the circle the first is exact."""
    fc = int(frequencies.max())
    dim = frequencies.shape[1]
    if order is not None and order < fc:
        raise ValueError(f"order must be at least fc = {fc}, but is {order}")
    yield ToeplitzMeasure(frequencies, kind, order or fc)
    if order is None and dim > 1:
        with suppress(ls.TooLarge):
            for higher in range(fc + 1, fc + EXTRA_ORDERS + 1):
                yield ToeplitzMeasure(frequencies, kind, higher)


class ToeplitzMeasure:
    """A measure on the torus, by its Hartley moments up to an order."""

    def __init__(self, frequencies: Array, kind: Kind, order: int) -> None:
        dim = frequencies.shape[1]
        self.order: int | None = order
        reach = 2 * order if kind == "complex" else order
        self._shape = (reach + 1,) * dim
        side = (reach + 1) ** dim
        if side > MAX_SIDE:
            raise _too_large(side, MAX_SIDE)
        # Frequency m sits at `centre + strides . m`, so reversing the moments negates m.
        strides = (2 * reach + 1) ** np.arange(dim)[::-1]
        count = (2 * reach + 1) ** dim
        self._centre = count // 2
        apart = differences(reach + 1, dim)
        # cas(j t) cas(k t) = cos((j - k) t) + sin((j + k) t), for centred j and k.
        places = np.stack([apart, apart.T, apart[:, ::-1], apart[::-1]])
        self._entries = places.reshape(4, -1), np.repeat([0.5, 0.5, 0.5, -0.5], side * side)
        self._side = side
        self._count = count
        self.cones: list[Any] = []
        if kind == "complex":
            self._complex(frequencies + order)
        else:
            self._real(kind, self._centre + frequencies @ strides)

    def _block(self, size: int, width: int) -> sparse.csr_array:
        """The map from `width` unknowns to a flat matrix with the moment matrix in its corner."""
        places, entries = self._entries
        cells = (np.arange(self._side)[:, None] * size + np.arange(self._side)).ravel()
        return sparse.csr_array(
            (entries, (np.tile(cells, 4), places.ravel())), (size * size, width)
        )

    def _real(self, kind: str, observed: Array) -> None:
        side = self._side
        count = self._count
        self.parts = [ls.unknowns(count) for _ in range(1 + (kind == "signed"))]
        self.cones = [
            ls.psd((self._block(side, count) @ h).reshape(side, side)) for h in self.parts
        ]
        self.mass = sum(h[self._centre] for h in self.parts)
        self.unknowns = self.parts[0] - self.parts[1] if kind == "signed" else self.parts[0]
        self.matrix = _from_hartley(np.eye(count)[observed], np.eye(count)[count - 1 - observed])

    def _complex(self, index: Array) -> None:
        """[[S, Z], [Z', W]] is PSD and trace W is the mass; Z has the real and imaginary parts."""
        side = self._side
        count = self._count
        size = side + 2
        width = count + 2 * side + 2
        cross, parts = np.divmod(np.arange(2 * side), 2)
        last = count + np.arange(2 * side)
        corner = side * size + side
        cells = [cross * size + side + parts, (side + parts) * size + cross]
        cells.append(corner + np.array([0, 1, size, size + 1, size + 1]))
        used = [last, last, [width - 2, width - 1, width - 1, width - 2, self._centre]]
        entries = np.append(np.ones(4 * side), [1, 1, 1, -1, 1])
        border = sparse.csr_array(
            (entries, (np.concatenate(cells), np.concatenate(used))), (size * size, width)
        )
        self.unknowns = ls.unknowns(width)
        self.parts, self.mass = [self.unknowns[:count]], self.unknowns[self._centre]
        self.cones = [
            ls.psd(((self._block(size, width) + border) @ self.unknowns).reshape(size, size))
        ]
        observed = np.ravel_multi_index(index.T, self._shape)
        hartley = np.zeros((side, width), dtype=complex)
        hartley[cross, last] = 1j**parts
        self.matrix = _from_hartley(hartley[observed], hartley[side - 1 - observed])

    def support(self, solution: ls.Solution) -> tuple[Array, object, bool]:
        index = differences(self._shape[0], len(self._shape))
        moments = [np.asarray(solution.relaxed[part]) for part in self.parts]
        matrices = [_from_hartley(h, h[::-1])[index] for h in moments]
        # The data are scaled, so a matrix that is far below 1 stands for no mass at all.
        floor = RANK * max(1.0, *(linalg.eigvalsh(matrix)[-1] for matrix in matrices))
        places, flat = zip(
            *(toeplitz_places(matrix, len(self._shape), floor) for matrix in matrices)
        )
        return np.vstack(places), [len(part) for part in places], all(flat)


def _from_hartley(forward: Array, backward: Array) -> Array:
    """The Fourier coefficient at k, from the Hartley moments at k and -k."""
    return ((1 - 1j) * forward + (1 + 1j) * backward) / 2


class PolynomialMeasure:
    """A measure on a semi-algebraic set, by the core's own moment matrices.

    `to_places` takes the region's points to the operator's own coordinates.
    """

    order: int | None = None

    def __init__(
        self,
        region: ls.CompactDomain,
        features: ls.Series,
        matrix: Array,
        kind: Kind,
        to_places: Callable[[Array], Array],
    ) -> None:
        self._measure = ls.Measure(region, signed=kind == "signed")
        self._dim = region.dim
        self._to_places = to_places
        self.mass = self._measure.total_variation if kind == "signed" else self._measure(1)
        self.unknowns = self._measure(features)
        self.matrix = matrix
        self.cones: list[Any] = []

    def support(self, solution: ls.Solution) -> tuple[Array, object, bool]:
        try:
            points = solution[self._measure].points
        except ValueError:  # The ranks have not stabilised.
            points = np.empty((0, self._dim))
        return self._to_places(points), solution.ranks, solution.flat


def sphere_measure(
    harmonics: Callable[[Array], Array], degree: int, matrix: Callable[[], Array], kind: Kind
) -> PolynomialMeasure:
    """A measure on the unit sphere, observed through `matrix()` times these harmonics."""
    import sympy

    if degree > MAX_DEGREE:
        raise _too_large((degree // 2 + 1) ** 2, (MAX_DEGREE // 2 + 1) ** 2)
    region = ls.CompactDomain(ls.sphere(sympy.symbols("x y z")))
    features = region.interpolate(lambda u: harmonics(region.from_unit(u)), degree, on_set=True)

    def normalised(points: Array) -> Array:
        return points / np.linalg.norm(points, axis=1, keepdims=True)

    return PolynomialMeasure(region, features, matrix(), kind, normalised)
