"""What the symbols of a model stand for at a unit point: a factor, its coded value, or a label."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cache

import numpy as np
import sympy as sp

from lasserre.common import Array

from ..smooth.formulas import Jet, evaluate, stacked
from ..smooth.functions import stabilised
from ..smooth.intervals import ARITHMETIC_ERROR, Interval
from ..spaces.coding import Coding
from ..spaces.slices import rational
from ..spaces.space import DesignSpace

AT_END = 1e-12  # A unit coordinate this near -1 or 1 is the end of the range itself.
# Coded terms lie in the span of the typed ones if they miss it by no more than this share.
SAME_SPAN = 1e-8


class Coordinates:
    """`contrasted` maps categorical columns to the label that the model leaves out.

    The indicators of those columns stand for orthonormal contrasts.
    """

    def __init__(
        self, space: DesignSpace, coding: Coding, contrasted: Mapping[int, int] | None = None
    ) -> None:
        self.space = space
        self.coding = coding
        self.contrasted = dict(contrasted or {})
        lines = [coding.get(j) for j in range(space.dim)]
        self._origins = np.array([float(rational(own[0])) if own else 0.0 for own in lines])
        self._units = np.array([float(rational(own[1])) if own else 1.0 for own in lines])

    def values(self, terms: Sequence[sp.Expr], points: Array) -> Array:
        """Each term (columns) at each unit point (rows)."""
        jets = evaluate(list(map(stabilised, terms)), self.at(points))
        return stacked([np.asarray(jet.value) for jet in jets], (1, len(points)))[0]

    def at(self, points: Array, *, slopes: bool = False) -> dict[sp.Symbol, Jet]:
        """The symbols at unit points, perhaps with their derivatives in the moving coordinates."""
        space = self.space
        user = space.centre + space.scale * points
        # A root or a logarithm must not see an end of the range that rounding has moved outwards.
        at_end = np.abs(np.abs(points) - 1) < AT_END
        user = np.where(at_end, np.clip(user, space.region.lower, space.region.upper), user)
        values = ((user - self._origins) / self._units).T[:, None]
        inputs = {symbol: Jet(value) for symbol, value in zip(space.variables, values)}
        return self._completed(inputs, points, slopes)

    def over(self, centres: Array, radii: Array) -> dict[sp.Symbol, Jet]:
        """The ranges of the symbols on boxes of unit points, with their derivatives."""
        space = self.space
        radii = radii + ARITHMETIC_ERROR
        user = Interval(centres - radii, centres + radii) * space.scale + space.centre
        values = user.clipped(space.region.lower, space.region.upper)
        if self.coding:
            values = (values + -self._origins) * (1 / self._units)
        inputs = {
            symbol: Jet(Interval(values.low[None, :, j], values.high[None, :, j]))
            for j, symbol in enumerate(space.variables)
        }
        return {
            symbol: Jet(Interval.of(jet.value), jet.gradient)
            for symbol, jet in self._completed(inputs, centres, slopes=True).items()
        }

    def _completed(
        self, inputs: dict[sp.Symbol, Jet], points: Array, slopes: bool
    ) -> dict[sp.Symbol, Jet]:
        space = self.space
        for j, direction in zip(space.moving.tolist(), np.eye(len(space.moving))) if slopes else ():
            gradient = direction[:, None, None] * space.scale[j] / self._units[j]
            inputs[space.variables[j]] = Jet(inputs[space.variables[j]].value, gradient)
        for symbol, (j, position) in space.factors.indicators.items() if space.factors else ():
            count = len(space.levels[j])
            left_out = self.contrasted.get(j)
            table = np.eye(count) if left_out is None else _contrasts(count, left_out)
            inputs[symbol] = Jet(table[space.nearest_level(points, j), position][None])
        return inputs


@cache
def _contrasts(count: int, left_out: int) -> Array:
    """Contrasts between labels (rows) with mean 0 and mean square 1, orthogonal to each other.

    They are those nearest to "this label against the one left out". Any two such sets differ by a
    rotation, so no criterion depends on the order of the labels. Two labels give -1 and 1.
    """
    effects = np.delete(np.eye(count), left_out, axis=1)
    effects[left_out] = -1
    left, _, right = np.linalg.svd(effects, full_matrices=False)
    return np.insert(np.sqrt(count) * left @ right, left_out, 0.0, axis=1)


def with_contrasts(
    coordinates: Coordinates, terms: Sequence[sp.Expr], points: Array
) -> Coordinates:
    """With contrasts for each categorical factor where they leave the model as it is.

    That needs all labels but one in the model, and the terms that they multiply.
    """
    space = coordinates.space
    symbols = set().union(*(term.free_symbols for term in terms))
    left_out = {j: _left_out(space, j, symbols) for j in space.discrete}
    chosen = {j: label for j, label in left_out.items() if label is not None}
    if not chosen:
        return coordinates
    span = np.linalg.qr(coordinates.values(terms, points))[0]

    def keeps_span(contrasted: Mapping[int, int]) -> bool:
        trial = Coordinates(space, coordinates.coding, contrasted)
        return spans_the_same(span, trial.values(terms, points))

    if not keeps_span(chosen):
        kept: dict[int, int] = {}
        for j, label in chosen.items():
            if keeps_span(kept | {j: label}):
                kept[j] = label
        chosen = kept
    return Coordinates(space, coordinates.coding, chosen)


def _left_out(space: DesignSpace, j: int, symbols: Collection[sp.Symbol]) -> int | None:
    indicators = space.factors.indicators if space.factors else {}
    absent = [
        label for s, (column, label) in indicators.items() if column == j and s not in symbols
    ]
    return absent[0] if len(absent) == 1 and len(space.levels[j]) > 1 else None


def spans_the_same(span: Array, values: Array) -> bool:
    """Whether the columns of `values` are a basis of the span of the orthonormal columns `span`."""
    sizes = np.linalg.norm(values, axis=0)
    if not (np.isfinite(sizes).all() and sizes.all()):
        return False
    inside = span.T @ (values / sizes)
    if np.abs(values / sizes - span @ inside).max() > SAME_SPAN:
        return False
    return bool(np.linalg.matrix_rank(inside) == span.shape[1])
