"""Values, gradients and Hessians of sparse polynomials, at many points at once.

Each term, and each of its derivatives, is a product of a few entries of one table of univariate
values. The cost therefore follows the terms, and not the number of variables.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from ..common import Array
from .families import MONOMIALS, Expansion, Family
from .polynomial import Terms, Word
from .rationals import ONE, ZERO, rationals, to_floats

# Values, gradients and Hessians.
Jet = tuple[Array, Array, Array]
# Up to this many entries, a dense product costs less than calling a sparse one.
DENSE_ENTRIES = 20_000
# Points are taken in chunks of about this many floats.
WORK_ENTRIES = 2_000_000


class System:
    """Polynomials compiled for evaluation, in floats or, if `exact`, rounded once at the end."""

    def __init__(self, polynomials: Sequence[Terms], dim: int, exact: bool = False) -> None:
        self.count = len(polynomials)
        self.dim = dim
        self.exact = exact
        self.family = next((p.family for p in polynomials if isinstance(p, Expansion)), MONOMIALS)
        words = [word for p in polynomials for word in p.terms]
        width = max(map(len, words), default=0) or 1
        padding = ((0, 0),) * width
        flat = [n for word in words for pair in (word + padding)[:width] for n in pair]
        # Slot a of term t holds the variable `variables[a, t]` to the power `powers[a, t]`.
        self.variables, self.powers = np.array(flat, int).reshape(-1, width, 2).transpose(2, 1, 0)
        self.owners = np.repeat(np.arange(self.count), [len(p.terms) for p in polynomials])
        values = [c for p in polynomials for c in (p.terms.values() if exact else p.floats)]
        self.coefficients = np.array(values, dtype=object if exact else float)
        self.degree = int(self.powers.max(initial=0))
        self._sums: dict[int, _Sums] = {}

    @classmethod
    def of_words(cls, words: Iterable[Word], family: Family, dim: int) -> System:
        """Each word as a polynomial of its own."""
        system = cls([Expansion(dict.fromkeys(words, ONE), family)], dim)
        system.count = len(system.owners)
        system.owners = np.arange(system.count)
        return system

    @cached_property
    def majorant(self) -> System:
        """The same in floats, with each coefficient replaced by its size.

        For monomials, its values at |x| bound the sizes of the terms, and so their rounding.
        """
        other = copy.copy(self)
        other.coefficients = np.abs(
            to_floats(self.coefficients) if self.exact else self.coefficients
        )
        other.exact = False
        other._sums = {}
        return other

    def _up_to(self, order: int) -> _Sums:
        if order not in self._sums:
            self._sums[order] = _Sums(self, order)
        return self._sums[order]

    def values(self, points: Array) -> Array:
        """Shape (points, polynomials)."""
        return self._up_to(0)(points)

    def derivatives(self, points: Array, order: int = 2) -> SystemDerivatives:
        sums = self._up_to(order)
        return SystemDerivatives(sums, sums(points))

    def jet(self, points: Array) -> Jet:
        """Values (k, m), gradients (k, m, d) and Hessians (k, m, d, d)."""
        sums = self._up_to(2)
        side = self.dim + 1
        full: Array = np.zeros((len(points), self.count * side * side))
        full[:, sums.keys] = sums(points)
        full = full.reshape(len(points), self.count, side, side)
        return full[:, :, 0, 0], full[:, :, 1:, 0], full[:, :, 1:, 1:]

    def restrictions(self, point: Array) -> Array:
        """For polynomials in monomials, their sum along each axis through a point.

        Entry (k, j) is the coefficient of t^k, for k > 0, in the sum at `point + t e_j`.
        """
        point = rationals(point) if self.exact else point
        factors = MONOMIALS.values(point, self.degree)[self.powers, self.variables]
        table = np.full((self.degree + 1, self.dim), ZERO if self.exact else 0.0)
        for slot in range(len(factors)):
            others = np.delete(factors, slot, axis=0).prod(axis=0) * self.coefficients
            np.add.at(table, (self.powers[slot], self.variables[slot]), others)
        # Repeated synthetic division moves the origin of each row to the point.
        for low in range(self.degree):
            for k in range(self.degree - 1, max(low, 1) - 1, -1):
                table[k] += point * table[k + 1]
        return to_floats(table) if self.exact else table


class SystemDerivatives:
    """A system's derivatives at k points. They stay sparse until they are asked for."""

    def __init__(self, sums: _Sums, entries: Array) -> None:
        self._sums = sums
        self._entries = entries
        self.values = entries[:, sums.value_places]

    def gradients(self) -> Array:
        """Shape (k, m, d)."""
        places, owners, variables = self._sums.first
        gradients = np.zeros((*self.values.shape, self._sums.dim))
        gradients[:, owners, variables] = self._entries[:, places]
        return gradients

    def hessians(self, weights: Array) -> Array:
        """At each point the Hessian of a weighted sum of the polynomials, (k, d, d)."""
        places, owners, rows, columns = self._sums.second
        count = len(weights)
        dim = self._sums.dim
        targets = np.arange(count)[:, None] * dim**2 + (rows * dim + columns)
        terms = self._entries[:, places] * weights[:, owners]
        flat = np.bincount(targets.ravel(), terms.ravel(), count * dim**2)
        return flat.astype(float, copy=False).reshape(count, dim, dim)

    def sparse_gradients(self, k: int) -> sparse.csr_array:
        """The Jacobian at point k."""
        places, owners, variables = self._sums.first
        shape = (self.values.shape[1], self._sums.dim)
        return sparse.csr_array((self._entries[k, places], (owners, variables)), shape)

    def sparse_hessian(self, k: int, weights: Array) -> sparse.csr_array:
        """The Hessian of a weighted sum at point k."""
        places, owners, rows, columns = self._sums.second
        terms = self._entries[k, places] * weights[owners]
        return sparse.csr_array((terms, (rows, columns)), (self._sums.dim,) * 2)


class _Sums:
    """The values and the derivatives up to an order that do not vanish identically.

    Output o is a weighted sum of features, and a feature is a product of entries of the table.
    `keys[o]` is its place in an array (polynomial, 1 + variable, 1 + variable).
    """

    def __init__(self, system: System, order: int) -> None:
        self.exact = system.exact
        self.family = system.family
        self.degree = system.degree
        self.dim = system.dim
        side = system.dim + 1
        slots = range(len(system.powers))
        choices: list[tuple[int, ...]] = [()]
        choices += [(a,) for a in slots if order > 0]
        choices += [(a, b) for a in slots for b in slots[a:] if order > 1]
        plain = system.powers * system.dim + system.variables
        factors = []
        terms = []
        features = []
        keys = [np.arange(system.count) * side**2]
        count = 0
        for taken in choices:
            orders = np.bincount(np.array(taken, int), minlength=len(slots))[:, None]
            alive = np.flatnonzero((system.powers >= orders).all(axis=0))
            factors.append(plain[:, alive] + (system.degree + 1) * system.dim * orders)
            terms.append(alive)
            i, j = [*(system.variables[a, alive] + 1 for a in taken), 0, 0][:2]
            for row, column in [(i, j), (j, i)][: max(len(set(taken)), 1)]:
                features.append(count + np.arange(len(alive)))
                keys.append((system.owners[alive] * side + row) * side + column)
            count += len(alive)
        self.keys, outputs = np.unique(np.concatenate(keys), return_inverse=True)
        self.value_places = outputs[: system.count]
        self._outputs = outputs[system.count :]
        self._factors = np.hstack(factors)
        self._features = np.concatenate(features)
        self._weights = system.coefficients[np.concatenate(terms)[self._features]]
        first = system.family.derivatives(system.degree)
        stacked = np.vstack([np.eye(len(first), dtype=int), first, first @ first][: order + 1])
        self._differentiate = stacked.astype(self._weights.dtype) if order else None

    @cached_property
    def _layout(self) -> tuple[Array, Array, Array]:
        owners, rest = np.divmod(self.keys, (self.dim + 1) ** 2)
        rows, columns = np.divmod(rest, self.dim + 1)
        return owners, rows - 1, columns - 1

    @cached_property
    def first(self) -> tuple[Array, Array, Array]:
        """The outputs that are first derivatives, with their polynomials and variables."""
        owners, rows, columns = self._layout
        places = np.flatnonzero((rows >= 0) & (columns < 0))
        return places, owners[places], rows[places]

    @cached_property
    def second(self) -> tuple[Array, Array, Array, Array]:
        owners, rows, columns = self._layout
        places = np.flatnonzero(columns >= 0)
        return places, owners[places], rows[places], columns[places]

    @cached_property
    def _matrix(self) -> Array | sparse.csr_array:
        height = len(self.keys)
        width = self._factors.shape[1]
        if height * width > DENSE_ENTRIES:
            return sparse.csr_array(
                (self._weights, (self._outputs, self._features)), (height, width)
            )
        flat = np.bincount(self._outputs * width + self._features, self._weights, height * width)
        return flat.reshape(height, width)

    def _products(self, points: Array) -> Array:
        table = self.family.values(points.T, self.degree)
        if self._differentiate is not None:
            table = self._differentiate @ table.reshape(len(table), -1)
        table = table.reshape(-1, len(points))
        result = table[self._factors[0]]
        for row in self._factors[1:]:
            result *= table[row]
        return result

    def __call__(self, points: Array) -> Array:
        if not len(points) or not len(self._features):
            return np.zeros((len(points), len(self.keys)))
        if self.exact:
            products = self._products(rationals(points))
            sums = np.full((len(self.keys), len(points)), ZERO, dtype=object)
            np.add.at(sums, self._outputs, products[self._features] * self._weights[:, None])
            return to_floats(sums.T)
        chunk = max(WORK_ENTRIES // (self._factors.shape[1] + 1), 1)
        if len(points) > chunk:
            return np.vstack([self(points[i : i + chunk]) for i in range(0, len(points), chunk)])
        return (self._matrix @ self._products(points)).T
