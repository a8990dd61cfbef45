"""The estimators as moment problems for the core.

On the torus the moment matrices are Toeplitz. In the basis cas = cos + sin they are real, so a
complex measure needs one real block of size n + 2 and not a Hermitian one of size n + 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

import lasserre as ls
from lasserre.common import Array

from ..operators.fourier import Fourier
from ..operators.harmonics import harmonics
from ..operators.moments import Moments
from ..operators.sphere import SphericalHarmonics
from .objectives import Objective
from .toeplitz import differences, toeplitz_places

RANK = 1e-5  # Eigenvalues below this share of the largest are the interior-point method's.
MAX_SIDE = 420  # Of a Toeplitz block.
MAX_DEGREE = 32  # Of spherical harmonics, which the core holds as polynomials of three variables.


def _too_large(side: int, limit: int) -> ValueError:
    return ls.TooLarge(
        f"this relaxation has a block of size {side:,}, over the limit of {limit}. "
        'Use method="sliding", which certifies the same answer.'
    )


class _Toeplitz:
    """A measure on the torus, by its Hartley moments up to an order."""

    def __init__(self, op: Fourier, kind: str, order: int | None) -> None:
        self.op, self.order = op, op.fc if order is None else order
        if self.order < op.fc:
            raise ValueError(f"order must be at least fc = {op.fc}, but is {order}")
        reach = 2 * self.order if kind == "complex" else self.order
        self._shape = (reach + 1,) * op.dim
        side = (reach + 1) ** op.dim
        if side > MAX_SIDE:
            raise _too_large(side, MAX_SIDE)
        # Frequency m sits at `centre + strides . m`, so reversing the moments negates m.
        strides, count = (2 * reach + 1) ** np.arange(op.dim)[::-1], (2 * reach + 1) ** op.dim
        self._centre, apart = count // 2, differences(reach + 1, op.dim)
        # cas(j t) cas(k t) = cos((j - k) t) + sin((j + k) t), for centred j and k.
        places = np.stack([apart, apart.T, apart[:, ::-1], apart[::-1]])
        self._entries = places.reshape(4, -1), np.repeat([0.5, 0.5, 0.5, -0.5], side * side)
        self._side, self._count = side, count
        self.cones: list[Any] = []
        if kind == "complex":
            self._complex()
        else:
            self._real(kind, self._centre + op.frequencies @ strides)

    def _block(self, size: int, width: int) -> Any:
        """The map from `width` unknowns to a flat matrix with the moment matrix in its corner."""
        places, entries = self._entries
        cells = (np.arange(self._side)[:, None] * size + np.arange(self._side)).ravel()
        return sparse.csr_array(
            (entries, (np.tile(cells, 4), places.ravel())), (size * size, width)
        )

    def _real(self, kind: str, observed: Array) -> None:
        side, count = self._side, self._count
        self.parts = [ls.unknowns(count) for _ in range(1 + (kind == "signed"))]
        self.cones = [
            ls.psd((self._block(side, count) @ h).reshape(side, side)) for h in self.parts
        ]
        self.mass = sum(h[self._centre] for h in self.parts)
        self.unknowns = self.parts[0] - self.parts[1] if kind == "signed" else self.parts[0]
        self.matrix = _from_hartley(np.eye(count)[observed], np.eye(count)[count - 1 - observed])

    def _complex(self) -> None:
        """[[S, Z], [Z', W]] is PSD and trace W is the mass; Z has the real and imaginary parts."""
        side, count, op = self._side, self._count, self.op
        size, width = side + 2, count + 2 * side + 2
        cross, parts = np.divmod(np.arange(2 * side), 2)
        last, corner = count + np.arange(2 * side), side * size + side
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
        observed = np.ravel_multi_index((op.frequencies + self.order).T, self._shape)
        hartley = np.zeros((side, width), dtype=complex)
        hartley[cross, last] = 1j**parts
        self.matrix = _from_hartley(hartley[observed], hartley[side - 1 - observed])

    def support(self, solution: Any) -> tuple[Array, Any, bool]:
        """The places, the ranks of the moment matrices, and whether those had stabilised."""
        index = differences(self._shape[0], self.op.dim)
        moments = [np.asarray(solution[part]) for part in self.parts]
        matrices = [_from_hartley(h, h[::-1])[index] for h in moments]
        floor = RANK * max(
            1.0, *(linalg.eigvalsh(matrix)[-1] for matrix in matrices)
        )  # y is scaled.
        places, flat = zip(*(toeplitz_places(matrix, self.op.dim, floor) for matrix in matrices))
        return np.vstack(places), [len(part) for part in places], all(flat)


def _from_hartley(forward: Array, backward: Array) -> Array:
    """The Fourier coefficient at k, from the Hartley moments at k and -k."""
    return ((1 - 1j) * forward + (1 + 1j) * backward) / 2


class _Polynomial:
    """A measure on a semi-algebraic set, by the core's own moment matrices."""

    def __init__(self, op: Moments | SphericalHarmonics, kind: str) -> None:
        self.op = op
        self.cones: list[Any] = []
        if isinstance(op, Moments):
            region, series = op.region, op.features
        else:
            import sympy

            if op.L > MAX_DEGREE:
                raise _too_large((op.L // 2 + 1) ** 2, (MAX_DEGREE // 2 + 1) ** 2)
            region = ls.Region(ls.sphere(sympy.symbols("x y z")))
            series = region.interpolate(
                lambda u: harmonics(op.L, region.from_unit(u)).T, op.L, on_set=True
            )
        self._measure = ls.Measure(region, signed=kind == "signed")
        self.mass = self._measure.total_variation if kind == "signed" else self._measure(1)
        self.unknowns, self.matrix = self._measure(series), np.eye(op.size)

    def support(self, solution: Any) -> tuple[Array, Any, bool]:
        try:
            points = solution[self._measure].points
        except ValueError:  # The ranks have not stabilised.
            points = np.empty((0, self.op.dim))
        return self.op.places(points), solution.ranks, solution.flat


@dataclass(frozen=True, eq=False)
class Statement:
    """A moment problem, the rows that hold y, and the map from their multipliers to c."""

    problem: Any
    measure: _Toeplitz | _Polynomial
    rows: Any
    to_dual: Array


def state(objective: Objective, order: int | None) -> Statement:
    """`order` is that of the Toeplitz matrices, and is not used off the torus."""
    op, measure = objective.op, _measure(objective, order)
    select = np.eye(op.size)[op.observed]
    if op.is_complex:
        select = np.vstack([select, -1j * select])
    matrix, data = (select @ (op.gain[:, None] * measure.matrix)).real, (select @ objective.y).real
    to_dual = select.conj().T
    value: Any
    if objective.name == "bme":
        if op.is_complex and objective.kind != "complex":  # Then k and -k say the same.
            independent = linalg.orth(matrix)
            matrix, data, to_dual = (
                independent.T @ matrix,
                data @ independent,
                to_dual @ independent,
            )
        rows, value = matrix @ measure.unknowns == data, measure.mass
    else:
        residual = ls.unknowns(len(data))
        rows, to_dual = matrix @ measure.unknowns + residual == data, to_dual / objective.lam
        if objective.name == "blasso":
            value = ls.sum_squares(residual) * (0.5 / op.count) + objective.lam * measure.mass
        else:
            value = ls.norm(residual) * op.count**-0.5 + objective.lam * measure.mass
    problem = ls.MomentProblem(minimize=value, subject_to=[rows, *measure.cones])
    return Statement(problem, measure, rows, to_dual)


def _measure(objective: Objective, order: int | None) -> _Toeplitz | _Polynomial:
    op = objective.op
    if isinstance(op, Fourier):
        return _Toeplitz(op, objective.kind, order)
    if isinstance(op, Moments | SphericalHarmonics):
        return _Polynomial(op, objective.kind)
    raise ValueError('functions that are not polynomials have no relaxation: use method="sliding"')
