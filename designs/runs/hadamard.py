"""Hadamard and conference matrices, by the constructions of Paley and Sylvester."""

from __future__ import annotations

from functools import cache
from itertools import product

import numpy as np
import sympy as sp
from flint import fq_default_ctx

from lasserre.common import Array


@cache
def conference(order: int) -> Array | None:
    """A matrix C with a zero diagonal, 1 or -1 elsewhere, and C' C = (order - 1) I, if known.

    It is antisymmetric if the order is a multiple of 4, and otherwise symmetric.
    """
    if order == 2:
        return np.array([[0, 1], [1, 0]])
    if order < 2 or order % 2:
        return None
    factors = sp.factorint(order - 1)
    if len(factors) == 1:
        [(prime, power)] = factors.items()
        core = _quadratic_characters(int(prime), int(power))
        ones = np.ones((1, order - 1), dtype=int)
        return np.block(
            [[np.zeros((1, 1), dtype=int), ones], [ones.T * (1 if order % 4 else -1), core]]
        )
    if order % 8 == 0 and (half := conference(order // 2)) is not None:
        unit = np.eye(order // 2, dtype=int)
        return np.block([[half, half + unit], [half - unit, -half]])
    return None


def _quadratic_characters(prime: int, power: int) -> Array:
    """chi(a - b) over the field with prime^power elements: 1 for a square, and else -1."""
    field = fq_default_ctx(prime, power)
    digits = np.array(list(product(range(prime), repeat=power)))
    signs = np.array([1 if field(row).is_square() else -1 for row in digits.tolist()])
    signs[0] = 0
    return signs[(digits[:, None] - digits) % prime @ prime ** np.arange(power)[::-1]]


@cache
def hadamard(order: int) -> Array | None:
    """A matrix H of 1 and -1 with H' H = order I and a first column of ones, if known."""
    if order == 1:
        return np.ones((1, 1), dtype=int)
    if order != 2 and (order < 4 or order % 4):
        return None
    double = np.array([[1, 1], [1, -1]])
    if order > 2 and (skew := conference(order)) is not None:
        matrix = skew + np.eye(order, dtype=int)
    elif (half := hadamard(order // 2)) is not None:
        matrix = np.kron(double, half)
    elif order % 8 and (symmetric := conference(order // 2)) is not None:
        unit = np.eye(order // 2, dtype=int)
        matrix = np.kron(symmetric, double) + np.kron(unit, [[1, -1], [-1, -1]])
    else:
        return None
    return matrix * matrix[:, :1]
