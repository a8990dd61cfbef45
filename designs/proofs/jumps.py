"""Bounds on the boxes in which a regressor jumps, as that of an unknown knot does.

Intervals would let each term take either side of the jump on its own. So the sides are taken in
turn, and on each of them the terms are smooth.
"""

from __future__ import annotations

import copy
from itertools import product

import numpy as np
import sympy as sp

from lasserre.common import Array

from ..problem.sensitivity import Sensitivity
from ..problem.smooth_terms import SmoothTerms
from ..smooth.formulas import balls
from ..smooth.functions import Signum, UnitStep
from .taylor import quadratic_maximum, sensitivity_model

MOST_JUMPS = 3  # Each has three sides: below, on and above it.


class Jumps:
    """Those of a model without a prior, if they are few."""

    def __init__(self, terms: SmoothTerms) -> None:
        self._terms = terms
        self._steps = set().union(*(own.atoms(Signum, UnitStep) for own in terms.expressions))
        edges = {_oriented(step.args[0])[0] for step in self._steps}
        is_few = len(edges) <= MOST_JUMPS and terms.prior is None
        self._edges = sorted(edges, key=str) if is_few else []

    def _with(self, expressions: list[sp.Expr]) -> SmoothTerms:
        other = copy.copy(self._terms)
        other.expressions = expressions
        return other

    def _on_sides(self, signs: tuple[int, ...]) -> SmoothTerms:
        values = {}
        for step in self._steps:
            edge, orientation = _oriented(step.args[0])
            sign = orientation * signs[self._edges.index(edge)]
            values[step] = sp.Integer(max(sign, 0) if isinstance(step, UnitStep) else sign)
        return self._with([own.xreplace(values) for own in self._terms.expressions])

    def bounds(self, sensitivity: Sensitivity, centres: Array, radii: Array) -> Array:
        """One for each box. It is infinite where there is no jump to allow for."""
        if not self._edges:
            return np.full(len(centres), np.inf)
        coordinates = self._terms.coordinates
        jets = self._with(self._edges).jets(coordinates.over(centres, radii), second=False)
        [middles], [spreads] = balls([jet.value for jet in jets], (1, len(centres)))
        is_crossed = np.abs(middles) <= spreads
        bounds = np.where(is_crossed.any(axis=1), 0.0, np.inf)
        for signs in product((-1, 0, 1), repeat=len(self._edges)):
            is_possible = (is_crossed | (middles * signs > 0)).all(axis=1)
            own = np.flatnonzero(is_possible & is_crossed.any(axis=1))
            if len(own):
                sided = self._on_sides(signs)
                value, gradient, hessian, plain = sensitivity_model(
                    sided, sensitivity, centres[own], radii[own]
                )
                widths = radii[own][:, coordinates.space.moving].T
                bound = np.fmin(plain, quadratic_maximum(value, gradient, hessian, widths))
                bounds[own] = np.maximum(bounds[own], np.fmin(bound, np.inf))
        return bounds


def _oriented(argument: sp.Expr) -> tuple[sp.Expr, int]:
    return (-argument, -1) if argument.could_extract_minus_sign() else (argument, 1)
