"""Values, gradients and Hessians of sparse polynomials, at many points at once."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from ..common import Array
from .bases import differentiation, univariate
from .exact import ZERO, Polynomial, rationals, to_float

Jet = tuple[Array, Array, Array]
DENSE_ENTRIES = 20_000  # Up to here, a dense product costs less than calling a sparse one.
WORK_ENTRIES = 2_000_000  # Points are taken in chunks of about this many floats.


class System:
    """Polynomials compiled for evaluation, in floats or (`exact`) rounded once at the end.

    Each term, and each of its derivatives, is a product of a few entries of one table of
    univariate values. The cost therefore follows the terms, not the number of variables.
    """

    def __init__(self, polynomials: Sequence[Polynomial], dim: int, exact: bool = False) -> None:
        self.count, self.dim, self.exact = len(polynomials), dim, exact
        self.chebyshev = any(p.chebyshev for p in polynomials)
        terms = [monomial for p in polynomials for monomial in p.terms]
        width = max(map(len, terms), default=0) or 1
        flat = [n for m in terms for pair in m + ((0, 0),) * (width - len(m)) for n in pair]
        self._variables, self._powers = np.array(flat, int).reshape(-1, width, 2).transpose(2, 1, 0)
        self._owners = np.repeat(np.arange(self.count), [len(p.terms) for p in polynomials])
        values = [c for p in polynomials for c in (p.terms.values() if exact else p.floats)]
        self._coefficients = np.array(values, dtype=object if exact else float)
        self._degree = int(self._powers.max(initial=0))
        self._factors = self._powers * dim + self._variables

    def values(self, points: Array) -> Array:
        """Shape (points, polynomials)."""
        return self._values(points)

    def rational_values(self, points: Array) -> Array:
        """`values` of an exact system, before rounding."""
        return self._values.unrounded(points)

    def entries(self, points: Array) -> Array:
        """The values and derivatives that are not identically zero, laid out as `layout` says."""
        return self._jets[0](points)

    @cached_property
    def layout(self) -> tuple[Array, ...]:
        """For each entry: its polynomial and the two variables of its derivative (-1 for none)."""
        owner, i, j = np.unravel_index(self._jets[1], (self.count, self.dim + 1, self.dim + 1))
        return owner, i - 1, j - 1

    def jet(self, points: Array) -> Jet:
        """Values (k, m), gradients (k, m, d) and Hessians (k, m, d, d)."""
        side = self.dim + 1
        full: Array = np.zeros((len(points), self.count * side * side))
        full[:, self._jets[1]] = self.entries(points)
        full = full.reshape(len(points), self.count, side, side)
        return full[:, :, 0, 0], full[:, :, 1:, 0], full[:, :, 1:, 1:]

    @cached_property
    def _values(self) -> "_Sums":
        terms = np.arange(len(self._owners))
        return _Sums(self, self._factors, terms, terms, self._owners, self.count, False)

    @cached_property
    def _jets(self) -> tuple["_Sums", Array]:
        side, stride = self.dim + 1, (self._degree + 1) * self.dim
        slots = range(len(self._powers))
        factors, terms, features, keys, count = [], [], [], [], 0
        for taken in [(), *((a,) for a in slots), *((a, b) for a in slots for b in slots[a:])]:
            orders = np.bincount(np.array(taken, int), minlength=len(slots))[:, None]
            alive = np.flatnonzero((self._powers >= orders).all(axis=0))
            factors.append(self._factors[:, alive] + stride * orders)
            terms.append(alive)
            i, j = [*(self._variables[a, alive] + 1 for a in taken), 0, 0][:2]
            for row, column in [(i, j), (j, i)][: max(len(set(taken)), 1)]:
                features.append(count + np.arange(len(alive)))
                keys.append((self._owners[alive] * side + row) * side + column)
            count += len(alive)
        unique, outputs = np.unique(np.concatenate(keys), return_inverse=True)
        feature = np.concatenate(features)
        term = np.concatenate(terms)[feature]
        return _Sums(self, np.hstack(factors), feature, term, outputs, len(unique), True), unique


class _Sums:
    """outputs[o] = sum of coefficient[term] * the product of table[factors[:, feature]]."""

    def __init__(
        self,
        system: System,
        factors: Array,
        features: Array,
        terms: Array,
        outputs: Array,
        size: int,
        derivatives: bool,
    ) -> None:
        self.exact, self.degree, self.chebyshev = system.exact, system._degree, system.chebyshev
        self.factors, self.features, self.outputs, self.size = factors, features, outputs, size
        self.weights = system._coefficients[terms]
        self.derive = None
        if derivatives:
            first = differentiation(self.degree, self.chebyshev)
            stacked = np.vstack([np.eye(len(first), dtype=int), first, first @ first])
            self.derive = stacked.astype(self.weights.dtype)
        shape = (size, factors.shape[1])
        if not self.exact and size * shape[1] <= DENSE_ENTRIES:
            flat = np.bincount(outputs * shape[1] + features, self.weights, size * shape[1])
            self.matrix = flat.reshape(shape)
        elif not self.exact:
            self.matrix = sparse.csr_array((self.weights, (outputs, features)), shape=shape)

    def _products(self, points: Array) -> Array:
        table = univariate(points.T, self.degree, self.chebyshev)
        if self.derive is not None:
            table = self.derive @ table.reshape(len(table), -1)
        table = table.reshape(-1, len(points))
        result = table[self.factors[0]]
        for row in self.factors[1:]:
            result *= table[row]
        return result

    def unrounded(self, points: Array) -> Array:
        products = self._products(rationals(points))
        sums = np.full((self.size, len(points)), ZERO, dtype=object)
        np.add.at(sums, self.outputs, products[self.features] * self.weights[:, None])
        return sums.T

    def __call__(self, points: Array) -> Array:
        if not len(points) or not self.size:
            return np.zeros((len(points), self.size))
        if self.exact:
            return np.frompyfunc(to_float, 1, 1)(self.unrounded(points)).astype(float)
        chunk = max(WORK_ENTRIES // (self.factors.shape[1] + 1), 1)
        if len(points) > chunk:
            return np.vstack([self(points[i : i + chunk]) for i in range(0, len(points), chunk)])
        return (self.matrix @ self._products(points)).T
