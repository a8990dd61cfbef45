"""Local interpolation on an oversampled grid.

A trigonometric polynomial sampled at four times its Nyquist rate is, to rounding, its local
Lagrange interpolant. That evaluates it anywhere at a cost that does not depend on its degree.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from lasserre.common import Array

OVERSAMPLING = 4  # Grid points per Nyquist interval. Half a step is then a phase of pi / 8.
GRID_LOSS = np.cos(np.pi / (2 * OVERSAMPLING))  # The least share of a peak on a grid, per axis.
REACH = 19  # Nodes on each side. The interpolation error is below (pi / 8)^39, which is 1e-16.
TERMS = 15  # Powers of the offset from the nearest node. The next is (pi / 8)^15 / 15!, 6e-19.
NODES = np.arange(-REACH, REACH + 1)


@cache
def taylor_table() -> Array:
    """[q, node, p]: the coefficient of x^p in the q-th derivative of a node's Lagrange weight."""
    table = np.zeros((3, len(NODES), TERMS))
    for row, node in zip(table[0], NODES.tolist()):
        others = [other for other in NODES.tolist() if other != node]
        product = [1] + [0] * (TERMS - 1)
        for other in others:
            product = [low - other * same for low, same in zip([0, *product], product)]
        scale = math.prod(node - other for other in others)
        row[:] = [term / scale for term in product]
    for q in (1, 2):
        table[q, :, :-1] = table[q - 1, :, 1:] * np.arange(1, TERMS)
    return table


def offset_powers(offsets: Array) -> Array:
    table = np.empty((TERMS, *offsets.shape))
    table[0] = 1
    table[1] = offsets
    for done in (1, 2, 4, 8):
        more = min(done, TERMS - 1 - done)
        np.multiply(table[1 : 1 + more], table[done], out=table[1 + done : 1 + done + more])
    return table.transpose(*range(1, table.ndim), 0)


def stencils(places: Array, length: int, orders: int) -> tuple[Array, Array]:
    """Grid indices (k, nodes), and the weights (k, orders, nodes) of values and derivatives."""
    position = places * length
    nearest = np.rint(position)
    table = taylor_table()[:orders] * (float(length) ** np.arange(orders))[:, None, None]
    weights = offset_powers(position - nearest) @ table.reshape(-1, TERMS).T
    index = (nearest.astype(int)[:, None] + NODES) % length
    return index, weights.reshape(len(places), orders, len(NODES))
