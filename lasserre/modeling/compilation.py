"""A user's measures, unknowns and conditions, as the core's `Problem`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..common import Array
from ..problem.problem import Integrals, Problem
from ..sdp.objectives import LogPhi, Smooth
from ..sdp.program import SDP, Block, Inequalities, SmoothTerm
from .affine import Affine, Condition, Source, concatenated
from .measure import Integrands, Measure

# A matrix is symmetric if it differs from its transpose by this share of its size.
ASYMMETRY = 1e-12


@dataclass(frozen=True, eq=False)
class Component:
    """A nonnegative measure on one piece of a domain. A signed measure has two for each piece."""

    measure: Measure
    piece: int
    sign: int


class Compilation:
    """What is minimised is `linear`, plus `smooth[0]` of the expression `smooth[1]`.

    `sign` is -1 if the user maximises. A criterion's matrix must be the last of the conditions.
    """

    def __init__(
        self,
        sign: int,
        linear: Affine,
        smooth: tuple[Smooth, Affine] | None,
        conditions: Sequence[Condition],
    ) -> None:
        self.sign = sign
        self.linear = linear
        self.smooth = smooth
        self.conditions = conditions
        expressions = [linear, *(c.expression for c in conditions), *(smooth or ())[1:]]
        sources = list(dict.fromkeys(source for e in expressions for source in e.parts))
        if not sources:
            raise ValueError("the problem mentions no measure and no unknown")
        self.integrands = [source for source in sources if isinstance(source, Integrands)]
        self.unknowns = [source for source in sources if not isinstance(source, Integrands)]
        self.measures = list(dict.fromkeys(source.measure for source in self.integrands))
        self.lifts = {measure: measure.lift_for(self.integrands) for measure in self.measures}
        self.components = [
            Component(measure, piece, sign)
            for measure in self.measures
            for piece in range(len(self.lifts[measure].pieces))
            for sign in (1, -1)[: 1 + measure.signed]
        ]

    @property
    def is_logarithmic(self) -> bool:
        return self.smooth is not None and isinstance(self.smooth[0], LogPhi)

    def reported(self, value: float) -> float:
        """The user's objective, from the value of what is minimised less its constant."""
        if self.is_logarithmic:
            return math.exp(min(-value, 700)) if not math.isinf(value) else -value
        return float(self.sign * (value + self.linear.constant.item())) + 0.0

    def integrals(
        self, source: Integrands, piece: int | None = None, sign: int | None = None
    ) -> Integrals:
        """Against the whole measure, or against one piece or one signed part of it."""
        if source.measure not in self.measures:
            raise ValueError("the expression holds a measure that is not in the problem")
        signs = {
            k: 1 if source.absolute or sign else one.sign
            for k, one in enumerate(self.components)
            if one.measure == source.measure
            and piece in (None, one.piece)
            and sign in (None, one.sign)
        }
        return Integrals(source.within(self.lifts[source.measure]), signs)

    def points(self, component: int, lifted: Array) -> Array | None:
        """The user's points for the atoms of a component. None if one of them is on a pole."""
        one = self.components[component]
        lift = self.lifts[one.measure]
        if lift.is_trivial and lift.is_onto:
            return lifted
        points = [lift.restored(point, one.piece) for point in lifted]
        if any(point is None for point in points):
            return None
        return np.array(points).reshape(-1, one.measure.domain.dim)

    def scalars(self, source: Source) -> slice:
        """The places of some unknowns among the problem's scalars."""
        if source not in self.unknowns:
            raise ValueError("the expression holds an unknown that is not in the problem")
        start = sum(one.size for one in self.unknowns[: self.unknowns.index(source)])
        return slice(start, start + source.size)

    @cached_property
    def _starts(self) -> dict[Source, int]:
        sources = [*self.integrands, *self.unknowns]
        return dict(zip(sources, np.cumsum([0, *(source.size for source in sources)]).tolist()))

    def _functional(self, expression: Affine) -> sparse.csr_array:
        """The linear part of an expression, as a matrix on the problem's variables."""
        width = sum(source.size for source in self._starts)
        if not expression.parts:
            return sparse.csr_array((expression.constant.size, width))
        joined = sparse.hstack(list(expression.parts.values()), format="csr")
        columns = np.concatenate([self._starts[s] + np.arange(s.size) for s in expression.parts])
        return sparse.csr_array(
            (joined.data, columns[joined.indices], joined.indptr), (joined.shape[0], width)
        )

    def _symmetric(self, expression: Affine) -> Block:
        matrix = self._functional(expression)
        constant = expression.constant
        mirrored = matrix[np.arange(constant.size).reshape(constant.shape).T.ravel()]
        # Entries (i, j) and (j, i) may be two variables that stand for one integral.
        if abs(constant - constant.T).max() > ASYMMETRY * abs(
            constant
        ).max() or not self._are_alike(matrix - mirrored, matrix):
            raise ValueError("the matrix in a psd constraint or in phi is not symmetric")
        return Block.of((matrix + mirrored) / 2, (constant + constant.T) / 2)

    def _are_alike(self, difference: sparse.csr_array, matrix: sparse.csr_array) -> bool:
        """Whether a combination of the variables vanishes, for generic measures and scalars."""
        generator = np.random.default_rng(0)
        points = {
            measure: generator.uniform(0.5, 1, measure.domain.dim) for measure in self.measures
        }
        parts = [source.at_generic_point(points[source.measure]) for source in self.integrands]
        values = np.concatenate(
            [*parts, *(generator.uniform(1, 2, source.size) for source in self.unknowns)]
        )
        return bool(
            np.abs(difference @ values).max()
            <= 1e3 * ASYMMETRY * (abs(matrix) @ np.abs(values)).max()
        )

    @cached_property
    def problem(self) -> Problem:
        by_kind = {
            kind: [c.expression for c in self.conditions if c.kind == kind]
            for kind in ("zero", "nonnegative", "psd")
        }
        zeros = concatenated(by_kind["zero"])
        signs = concatenated(by_kind["nonnegative"])
        blocks = list(map(self._symmetric, by_kind["psd"]))
        cost = self._functional(self.linear).toarray()[0]
        smooth = None
        if self.smooth and self.is_logarithmic:
            argument = blocks[-1].spread(len(cost)), blocks[-1](0 * cost).ravel()
            smooth = SmoothTerm(self.smooth[0], *argument, len(blocks) - 1)
        elif self.smooth:
            smooth = SmoothTerm(
                self.smooth[0], self._functional(self.smooth[1]), self.smooth[1].constant
            )
        inequalities = Inequalities(self._functional(signs), signs.constant)
        exact = None
        if any(condition.expression.exact is not None for condition in self.conditions):
            matrices = [(e.rational_constant + e.rational_constant.T) / 2 for e in by_kind["psd"]]
            constants = [-zeros.rational_constant, signs.rational_constant, *matrices]
            exact = tuple(number for part in constants for number in part.flat)
        counted = {source.measure for source in self.integrands if source.absolute}
        parts = [(k, one) for k, one in enumerate(self.components) if one.measure in counted]
        return Problem(
            tuple(self.lifts[one.measure].pieces[one.piece] for one in self.components),
            tuple(map(self.integrals, self.integrands)),
            SDP(cost, self._functional(zeros), -zeros.constant, inequalities, blocks, smooth),
            tuple(
                (i, j)
                for i, a in parts
                for j, b in parts
                if a.measure == b.measure and a.sign > b.sign
            ),
            exact,
        )
