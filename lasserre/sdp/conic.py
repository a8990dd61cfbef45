"""A smooth objective as matrix inequalities, for solvers that take linear objectives only.

Powers of a matrix are towers of geometric means: [[A, Z], [Z, B]] PSD says Z <= A # B. See
H. Fawzi and J. Saunderson, "Lieb's concavity theorem, matrix geometric means, and semidefinite
optimization".
"""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy import sparse

from ..common import Array
from .objectives import LogPhi
from .program import SDP, Block, Inequalities, SDPSolution

# A tower has up to as many blocks as the denominator of its power.
MAX_DENOMINATOR = 32


class _Tower:
    """Matrices are arrays (rows, columns, 1 + variables), with the constant term first."""

    def __init__(self, width: int, extra: int) -> None:
        self.used = width
        self.width = width + extra
        self.inequalities: list[Array] = []

    def unknown(self, size: int, symmetric: bool = True) -> Array:
        """A new symmetric, or else lower triangular, matrix."""
        i, j = np.tril_indices(size)
        matrix = np.zeros((size, size, 1 + self.width))
        matrix[i, j, 1 + self.used + np.arange(len(i))] = 1
        if symmetric:
            matrix[j, i] = matrix[i, j]
        self.used += len(i)
        return matrix

    def bordered(self, top: Array, corner: Array, bottom: Array) -> None:
        rows = [np.hstack([top, corner]), np.hstack([corner.transpose(1, 0, 2), bottom])]
        self.inequalities.append(np.vstack(rows))

    def mean(self, first: Array, second: Array, weight: Fraction) -> Array:
        """A matrix that is at most first^(1 - weight) second^weight."""
        levels = {Fraction(0): first, Fraction(1): second}
        storeys = []
        level = weight
        while level not in levels:
            levels[level] = self.unknown(len(first))
            end = Fraction(int(2 * level > 1))
            storeys.append((end, level, 2 * level - end))
            level = 2 * level - end
        for end, middle, other in storeys:
            self.bordered(levels[end], levels[middle], levels[other])
        return levels[weight]


def _identity(size: int, scalar: Array) -> Array:
    return np.eye(size)[:, :, None] * scalar


def _phi(tower: _Tower, matrix: Array, function: LogPhi, weight: Fraction) -> Array:
    """A scalar that is at most phi_q of the transformed matrix, divided by `unit(function)`."""
    size = len(matrix)
    if function.q == 0:
        triangle = tower.unknown(size, symmetric=False)
        tower.bordered(matrix, triangle, triangle * np.eye(size)[:, :, None])
        level = triangle[:1, :1]
        for k in range(1, size):
            level = tower.mean(level, triangle[k : k + 1, k : k + 1], Fraction(1, k + 1))
        return level
    transform = function.transform / np.sqrt(unit(function))
    matrix = np.einsum("ai,ijk,bj->abk", transform, matrix, transform, optimize=True)
    level = tower.unknown(1)
    if function.q > 0:
        power = tower.mean(_identity(size, level), matrix, weight)
        tower.inequalities.append(np.trace(power) / size - level)
    else:
        power = tower.unknown(size)
        tower.inequalities.append(tower.mean(power, matrix, weight) - _identity(size, level))
        tower.inequalities.append(level - np.trace(power) / size)
    return level


def unit(function: LogPhi) -> float:
    """phi_q of the transformed identity."""
    return float(np.exp(-function(np.eye(len(function.transform)).ravel())))


def _weight(q: float) -> Fraction:
    exact = q if q >= 0 else -q / (1 - q)
    weight = Fraction(exact).limit_denominator(MAX_DENOMINATOR)
    if abs(weight - exact) > 1e-14 or (q and weight in (0, 1)):
        raise ValueError(
            f"phi_q with q = {q:g} has no small exact conic form: q (or q / (q - 1), if q is "
            "negative) "
            f"must be a fraction with denominator at most {MAX_DENOMINATOR}. Use solver='native'."
        )
    return weight


def linearised(program: SDP) -> SDP:
    """The same minimisers with a linear cost. New variables and blocks come after the old.

    A sum of squares keeps its value. For -log phi_q the value becomes -phi_q / `unit`.
    """
    smooth = program.smooth
    width = len(program.cost)
    if smooth is None:
        return program
    function = smooth.function
    if isinstance(function, LogPhi):
        size = len(function.transform)
        weight = _weight(function.q)
        tower = _Tower(width, (weight.denominator + 1) * size * (size + 1) // 2 + size**2 + 1)
        argument = np.zeros((size**2, 1 + tower.width))
        argument[:, 0] = smooth.constant
        argument[:, 1 : 1 + width] = smooth.matrix.toarray()
        cost = -_phi(tower, argument.reshape(size, size, -1), function, weight)[
            0, 0, 1 : 1 + tower.used
        ]
        flat = [m[:, :, : 1 + tower.used] for m in tower.inequalities]
        added = [
            Block.of(sparse.csr_array(m[:, :, 1:].reshape(-1, tower.used)), m[:, :, 0])
            for m in flat
        ]
    else:
        added = [_arrow(smooth.matrix, smooth.constant)]
        cost = np.append(program.cost, 1.0)
    rows = program.rows.copy()
    scalars = program.inequalities.matrix.copy()
    for matrix in (rows, scalars):
        matrix.resize((matrix.shape[0], len(cost)))
    inequalities = Inequalities(scalars, program.inequalities.constant)
    return SDP(cost, rows, program.rhs, inequalities, program.blocks + added)


def _arrow(matrix: sparse.csr_array, constant: Array) -> Block:
    """[[t, z'], [z, I]], for a new last variable t."""
    height, width = matrix.shape
    entries = matrix.tocoo()
    places = np.concatenate([[0], 1 + entries.row, (1 + entries.row) * (height + 1)])
    columns = np.concatenate([[width], *[entries.col] * 2])
    values = np.append(1.0, [entries.data] * 2)
    fixed = np.eye(height + 1)
    fixed[0] = fixed[:, 0] = np.append(0.0, constant)
    shape = ((height + 1) ** 2, width + 1)
    return Block.of(sparse.csr_array((values, (places, columns)), shape=shape), fixed)


def restricted(program: SDP, lifted: SDP, solution: SDPSolution) -> SDPSolution:
    """A solution to `linearised(program)` as one to `program`."""
    if program.smooth is None:
        return solution
    factor = 1.0
    if isinstance(program.smooth.function, LogPhi) and solution.status == "solved":
        factor = 1 / max(-lifted.value(solution.variables), 1e-300)  # The slope of the logarithm.
    squares = not isinstance(program.smooth.function, LogPhi)
    return replace(
        solution,
        tangent=-solution.grams[-1][0, 1:] if squares else None,
        variables=solution.variables[: len(program.cost)],
        multipliers=factor * solution.multipliers,
        weights=factor * solution.weights,
        grams=[factor * gram for gram in solution.grams[: len(program.blocks)]],
    )
