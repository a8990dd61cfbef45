"""Objectives that are not linear: sums of squares, norms, and Kiefer's criteria."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from scipy import sparse

from ..algebra.parsing import as_expression
from ..common import Array, as_array, as_number
from ..sdp.objectives import LogPhi, Smooth, Squares
from .affine import Affine, Condition, as_affine, as_square, concatenated, psd, unknowns


@dataclass(frozen=True, eq=False)
class Convex:
    """`sign * (linear + the sum of squares of squares)`, with `conditions` that define norms."""

    linear: Affine
    squares: tuple[Affine, ...] = ()
    conditions: tuple[Condition, ...] = ()
    sign: int = 1

    is_convex_term = True
    __array_ufunc__ = None
    _op_priority = 101.0

    def __add__(self, other: Any) -> Convex:
        if not isinstance(other, Convex):
            other = Convex(as_affine(other) * self.sign, sign=self.sign)
        if other.sign != self.sign:
            raise ValueError("a convex and a concave term cannot be added: the sum is neither")
        parts = (self.squares + other.squares, self.conditions + other.conditions)
        return Convex(self.linear + other.linear, *parts, self.sign)

    __radd__ = __add__

    def __mul__(self, other: Any) -> Convex:
        factor = as_number(other, "the factor of a convex term")
        squares = tuple(vector * math.sqrt(abs(factor)) for vector in self.squares)
        return Convex(
            self.linear * abs(factor),
            squares,
            self.conditions,
            -self.sign if factor < 0 else self.sign,
        )

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Convex:
        return self * float(as_affine(1.0).__truediv__(other).constant)

    def __neg__(self) -> Convex:
        return self * -1

    def __sub__(self, other: Any) -> Convex:
        return self + other * -1

    def __rsub__(self, other: Any) -> Convex:
        return -self + other


def sum_squares(expression: Any) -> Any:
    """The sum of squares of the entries, as a term of an objective.

    For an `SOSProgram`, the entries are linear sympy expressions in its unknowns.

    >>> import lasserre as ls
    >>> t = ls.unknowns()
    >>> round(ls.MomentProblem(minimize=sum_squares([t - 1, t + 1])).solve().value, 8)
    2.0
    """
    if (entries := _symbolic(expression)) is not None:
        return sp.Add(*(entry**2 for entry in entries.flat))
    return Convex(as_affine(0.0), (as_affine(expression).reshape(-1),))


def norm(expression: Any) -> Any:
    """The Euclidean norm of the entries, as a term of an objective.

    >>> import lasserre as ls
    >>> t = ls.unknowns()
    >>> round(ls.MomentProblem(minimize=norm([t - 3, 4]), subject_to=[t <= 0]).solve().value, 8)
    5.0
    """
    if _symbolic(expression) is not None:
        return sp.sqrt(sum_squares(expression))
    vector = as_affine(expression).reshape(-1)
    level = unknowns()
    side = len(vector) + 1
    edge = np.arange(1, side)
    places = np.concatenate([np.arange(side) * (side + 1), edge, edge * side])
    entries = np.concatenate([np.zeros(side, int), edge, edge])
    arrow = sparse.csr_array((np.ones(len(places)), (places, entries)), shape=(side**2, side))
    matrix = (arrow @ concatenated([level, vector])).reshape(side, side)
    return Convex(level, conditions=(psd(matrix),))


@dataclass(frozen=True, eq=False)
class Phi:
    """phi_q of `transform @ matrix @ transform.T`."""

    matrix: Affine
    q: float
    transform: Array

    def as_linear(self) -> tuple[Affine, list[Condition]] | None:
        """The two ends, q = 1 and q = -inf, as a linear objective under conditions."""
        metric = self.transform.T @ self.transform
        if self.q == 1:
            return (self.matrix * (metric / len(metric))).sum(), [psd(self.matrix)]
        if self.q == -math.inf:
            inverse = np.linalg.inv(self.transform)
            level = unknowns()
            size = np.linalg.norm(inverse, 2) ** 2
            return level / size, [psd(self.matrix - level * (inverse @ inverse.T / size))]
        return None


@dataclass(frozen=True, eq=False)
class SymbolicPhi:
    """As `Phi`, of a sympy matrix that is linear in the unknowns of an `SOSProgram`."""

    matrix: sp.Matrix
    q: float
    transform: Array

    def at(self, values: Mapping[sp.Symbol, sp.Expr]) -> float:
        matrix = np.array(self.matrix.xreplace(values), dtype=float)
        if self.q == -math.inf:
            return float(np.linalg.eigvalsh(self.transform @ matrix @ self.transform.T)[0])
        if self.q == 1:
            return float(np.trace(self.transform @ matrix @ self.transform.T)) / len(matrix)
        return math.exp(-LogPhi(self.q, self.transform)(matrix.ravel()))


def phi(matrix: Any, q: float, *, transform: Any = None) -> Phi | SymbolicPhi:
    """Kiefer's (trace(M^q) / p)^(1/q) of M = `transform @ matrix @ transform.T`, to maximise.

    q = 0 is det(M)^(1/p), and q = -inf the least eigenvalue. Keep `matrix` well conditioned, and
    put any change to a badly conditioned basis in `transform`.

    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> mu = ls.Measure(ls.box({x: (-2, 2)}))
    >>> criterion = phi(mu([[1, x], [x, x**2]]), 0)
    >>> round(ls.MomentProblem(maximize=criterion, subject_to=[mu(1) == 1]).solve().value, 8)
    2.0
    """
    entries = _symbolic(matrix)
    expression = as_square(matrix if entries is None else np.zeros(entries.shape))
    q = -math.inf if isinstance(q, float) and q == -math.inf else as_number(q, "q", at_most=1)
    change = (
        np.eye(len(expression)) if transform is None else as_array(transform, "transform", ndim=2)
    )
    if change.shape != expression.shape or not np.linalg.slogdet(change)[0]:
        raise ValueError(f"transform must be an invertible matrix of shape {expression.shape}")
    if entries is not None:
        return SymbolicPhi(sp.Matrix(entries), q, change.copy())
    return Phi(expression, q, change.copy())


def as_minimum(
    objective: Any, sign: int
) -> tuple[Affine, tuple[Smooth, Affine] | None, list[Condition]]:
    """The linear and the smooth part of what is minimised, and the conditions that those need."""
    if isinstance(objective, SymbolicPhi):
        raise TypeError("the matrix holds a variable, so it belongs inside a measure: mu(M)")
    if isinstance(objective, Phi | Convex) and sign != getattr(objective, "sign", -1):
        raise ValueError("a convex objective can only be minimised, and a concave one maximised")
    if isinstance(objective, Convex):
        squares = (Squares(), concatenated(objective.squares)) if objective.squares else None
        return objective.linear, squares, list(objective.conditions)
    if not isinstance(objective, Phi):
        return as_affine(objective) * sign, None, []
    if ends := objective.as_linear():
        return -ends[0], None, ends[1]
    return (
        as_affine(0.0),
        (LogPhi(objective.q, objective.transform), objective.matrix),
        [psd(objective.matrix)],
    )


def _symbolic(given: Any) -> Array | None:
    """The entries as an array of sympy expressions, if they hold symbols."""
    if isinstance(given, Affine) or getattr(given, "dtype", object) != np.dtype(object):
        return None
    if isinstance(given, list | tuple) and any(isinstance(item, Affine) for item in given):
        return None
    entries = np.array(given, dtype=object)
    if not any(isinstance(entry, sp.Expr) and entry.free_symbols for entry in entries.flat):
        return None
    read = [as_expression(entry, "an entry of the objective") for entry in entries.flat]
    return np.array(read, dtype=object).reshape(entries.shape)
