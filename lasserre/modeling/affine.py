"""Arrays of affine functions of integrals and free scalars, and constraints on them."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Rational
from typing import Any, Literal

import numpy as np
import sympy as sp
from flint import fmpq
from scipy import sparse

from ..algebra.rationals import ZERO, read_float, to_floats
from ..common import Array, as_array, as_count
from ..sets.relations import PositiveSemidefinite


def new_token() -> int:
    """An identity that survives pickling."""
    return uuid.uuid4().int


@dataclass(frozen=True, eq=False)
class Source:
    """A vector of quantities that a solution gives values to. A plain source is free scalars."""

    size: int
    token: int = field(default_factory=new_token, kw_only=True)

    def __hash__(self) -> int:
        return hash(self.token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self.token == other.token


class Affine:
    """`constant + sum of matrix @ source`, with the shape of `constant`. It acts like an array.

    Far from the origin, what moments say about a measure's shape is in their last digits. So where
    floats would lose some of a constant, `exact` holds all the constants as rationals.
    """

    __array_ufunc__ = None  # So that `array @ expression` comes here,
    _op_priority = 100.0  # and `sympy.Rational(1, 2) * expression` too.

    def __init__(
        self, constant: Array, parts: dict[Source, sparse.csr_array], exact: Array | None = None
    ) -> None:
        self.constant = constant if exact is None else to_floats(exact)
        self.parts = parts
        self.exact = exact

    @property
    def rational_constant(self) -> Array:
        return _read_floats(self.constant) if self.exact is None else self.exact

    @classmethod
    def of(cls, source: Source, shape: tuple[int, ...]) -> Affine:
        return cls(np.zeros(shape), {source: sparse.eye_array(source.size, format="csr")})

    @property
    def shape(self) -> tuple[int, ...]:
        return self.constant.shape

    def __len__(self) -> int:
        return len(self.constant)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """One opaque object, so that `sparse @ expression` comes here and does not iterate."""
        array = np.empty((), dtype=object)
        array[()] = self
        return array

    def __repr__(self) -> str:
        return f"<affine expression of shape {self.shape}>"

    def _picked(self, arrange: Callable[[Array], Array]) -> Affine:
        places = np.asarray(arrange(np.arange(self.constant.size).reshape(self.shape)))
        flat = places.ravel()
        same = np.array_equal(flat, np.arange(self.constant.size))
        parts = self.parts if same else {s: matrix[flat] for s, matrix in self.parts.items()}
        exact = None if self.exact is None else self.exact.ravel()[flat].reshape(places.shape)
        return Affine(self.constant.ravel()[flat].reshape(places.shape), parts, exact)

    def _mapped(self, matrix: Any, shape: tuple[int, ...]) -> Affine:
        matrix = sparse.csr_array(matrix)
        parts = {source: matrix @ part for source, part in self.parts.items()}
        exact = None
        if self.exact is not None:
            entries = matrix.tocoo()
            exact = np.full(matrix.shape[0], ZERO)
            products = _read_floats(entries.data) * self.exact.ravel()[entries.col]
            np.add.at(exact, entries.row, products)
            exact = exact.reshape(shape)
        return Affine((matrix @ self.constant.ravel()).reshape(shape), parts, exact)

    def _spread(self, shape: tuple[int, ...]) -> Affine:
        return self if shape == self.shape else self._picked(lambda a: np.broadcast_to(a, shape))

    def __getitem__(self, index: Any) -> Affine:
        return self._picked(lambda places: places[index])

    def reshape(self, *shape: Any) -> Affine:
        return self._picked(lambda places: places.reshape(*shape))

    @property
    def T(self) -> Affine:
        return self._picked(np.transpose)

    def sum(self) -> Affine:
        return self._mapped(np.ones((1, self.constant.size)), ())

    def __add__(self, other: Any) -> Affine:
        if getattr(other, "is_convex_term", False):
            return NotImplemented
        other = as_affine(other)
        shape = _common_shape(self.shape, other.shape)
        left = self._spread(shape)
        right = other._spread(shape)
        parts = dict(left.parts)
        for source, matrix in right.parts.items():
            parts[source] = parts[source] + matrix if source in parts else matrix
        is_plain = left.exact is None and right.exact is None
        exact = None
        if not is_plain or np.logical_and(left.constant, right.constant).any():
            exact = np.asarray(left.rational_constant + right.rational_constant)
        return Affine(np.asarray(left.constant + right.constant), parts, exact)

    __radd__ = __add__

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Any) -> Affine:
        return (
            NotImplemented if getattr(other, "is_convex_term", False) else self + -as_affine(other)
        )

    def __rsub__(self, other: Any) -> Affine:
        return -self + other

    def __mul__(self, other: Any) -> Affine:
        factor = _numbers(other)
        if not factor.ndim:
            parts = {source: matrix * float(factor) for source, matrix in self.parts.items()}
            exact = None if self.exact is None else np.asarray(self.exact * _read_floats(factor))
            return Affine(np.asarray(self.constant * factor), parts, exact)
        shape = _common_shape(self.shape, factor.shape)
        return self._spread(shape)._mapped(
            sparse.diags_array(np.broadcast_to(factor, shape).ravel()), shape
        )

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Affine:
        divisor = _numbers(other)
        if not divisor.all():
            raise ValueError("an expression is divided by zero")
        return self * (1 / divisor)

    def __rmatmul__(self, other: Any) -> Affine:
        matrix = other if sparse.issparse(other) else _numbers(other)
        if not self.shape or matrix.shape[-1:] != self.shape[:1]:
            raise ValueError(f"cannot multiply shapes {matrix.shape} and {self.shape}")
        wide = sparse.kron(
            matrix.reshape(-1, len(self)), sparse.eye_array(math.prod(self.shape[1:]))
        )
        return self._mapped(wide, matrix.shape[:-1] + self.shape[1:])

    def __matmul__(self, other: Any) -> Affine:
        return self.T.__rmatmul__((other if sparse.issparse(other) else _numbers(other)).T).T

    def __eq__(self, other: Any) -> Condition:  # type: ignore[override]
        return Condition("zero", self - other)

    def __ge__(self, other: Any) -> Condition:
        return Condition("nonnegative", self - other)

    def __le__(self, other: Any) -> Condition:
        return Condition("nonnegative", -(self - other), flipped=True)

    def __ne__(self, other: Any) -> bool:
        raise ValueError("`!=` is not a convex constraint; use ==, <= or >=")

    __gt__ = __ge__
    __lt__ = __le__
    __hash__ = None  # type: ignore[assignment]


@dataclass(frozen=True, eq=False)
class Condition:
    """The expression is zero, nonnegative entry by entry, or a positive semidefinite matrix."""

    kind: Literal["zero", "nonnegative", "psd"]
    expression: Affine
    flipped: bool = False
    token: int = field(default_factory=new_token)

    def __bool__(self) -> bool:
        raise TypeError("a constraint has no truth value. Write `a <= e <= b` as two constraints.")


def _common_shape(left: tuple[int, ...], right: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(left, right)
    except ValueError:
        raise ValueError(f"expressions of shapes {left} and {right} do not match") from None


def _numbers(value: Any) -> Array:
    if isinstance(value, Affine):
        raise TypeError(
            "moments may only be multiplied by numbers. For a square, see `sum_squares`."
        )
    if isinstance(value, sp.Expr) and value.free_symbols:
        raise TypeError(f"{value} holds a variable, so it belongs inside a measure: mu({value})")
    return as_array(value, "a constant in an expression")


def _read_floats(floats: Array) -> Array:
    return np.array(list(map(read_float, floats.ravel().tolist()))).reshape(floats.shape)


def _constant(value: Any) -> Affine:
    """Numbers as an expression, which keeps the integers and fractions that floats would round."""
    floats = _numbers(value)
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return Affine(floats, {})
    given = np.array(value, dtype=object).ravel().tolist()
    places = [k for k, number in enumerate(given) if isinstance(number, Rational)]
    meant = [fmpq(int(given[k].numerator), int(given[k].denominator)) for k in places]
    own = floats.ravel()[places]
    if np.abs(own).max(initial=0) <= 2**53 and meant == _read_floats(own).tolist():
        return Affine(floats, {})
    exact = _read_floats(floats.ravel())
    exact[places] = meant
    return Affine(floats, {}, exact.reshape(floats.shape))


def as_affine(value: Any) -> Affine:
    """An expression from one, from numbers, or from nested lists of either."""
    if isinstance(value, Affine):
        return value
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if not isinstance(value, list | tuple) or not _holds_expression(value):
        return _constant(value)
    items = [as_affine(item) for item in value]
    if len({item.shape for item in items}) > 1:
        raise ValueError("the entries of a list of expressions must all have the same shape")
    return concatenated(items).reshape(len(items), *items[0].shape)


def _holds_expression(value: Any) -> bool:
    return isinstance(value, Affine) or (
        isinstance(value, list | tuple) and any(map(_holds_expression, value))
    )


def concatenated(items: Sequence[Affine]) -> Affine:
    """All entries, as one vector."""
    constant = np.concatenate([np.zeros(0), *(item.constant.ravel() for item in items)])
    parts: dict[Source, sparse.csr_array] = {}
    start = 0
    for item in items:
        for source, matrix in item.parts.items():
            after = len(constant) - start - matrix.shape[0]
            starts = np.pad(matrix.indptr, (start, after), mode="edge")
            placed = sparse.csr_array(
                (matrix.data, matrix.indices, starts), (len(constant), source.size)
            )
            parts[source] = parts[source] + placed if source in parts else placed
        start += item.constant.size
    if all(item.exact is None for item in items):
        return Affine(constant, parts)
    return Affine(
        constant, parts, np.concatenate([item.rational_constant.ravel() for item in items])
    )


def unknowns(shape: int | tuple[int, ...] = ()) -> Affine:
    """Free real scalars, for use in a `MomentProblem` beside its measures.

    >>> unknowns((2, 3)).T.shape
    (3, 2)
    """
    sizes = tuple(
        as_count(n, "shape") for n in (shape if isinstance(shape, tuple | list) else [shape])
    )
    return Affine.of(Source(math.prod(sizes)), sizes)


def as_square(matrix: Any) -> Affine:
    expression = as_affine(matrix)
    if (
        len(expression.shape) != 2
        or expression.shape[0] != expression.shape[1]
        or not len(expression)
    ):
        raise ValueError(f"matrix must be square, but has shape {expression.shape}")
    return expression


def _holds_symbol(value: Any) -> bool:
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return any(map(_holds_symbol, value))
    return isinstance(value, sp.Basic | sp.MatrixBase) and bool(value.free_symbols)


def psd(matrix: Any) -> Any:
    """The constraint that a symmetric matrix of expressions is positive semidefinite.

    Of moments and unknowns, it is a `Condition` of a `MomentProblem`. Of sympy expressions in
    some variables, it is a relation of a `Domain`, and the matrix may be Hermitian.

    >>> t = unknowns()
    >>> psd([[t, 1], [1, t]]).kind
    'psd'
    """
    if _holds_symbol(matrix):
        return PositiveSemidefinite(matrix)
    return Condition("psd", as_square(matrix))
