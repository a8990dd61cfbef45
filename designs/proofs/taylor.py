"""Rigorous Taylor models of a sensitivity on boxes, and the bounds that they give.

On a box with centre c, Taylor's theorem gives s(c + t) <= s(c) + g . t + t' H t / 2 for some H in
an interval enclosure of the Hessian. Its excess over the true maximum falls with the square of the
box's width. Where a constraint p >= 0 cuts the box, s + lambda p with lambda >= 0 takes the place
of s, and keeps that rate on the boundary. Near a kink or an infinite slope, the plain range serves.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from lasserre.common import Array

from ..problem.coordinates import Coordinates
from ..problem.sensitivity import Sensitivity
from ..problem.smooth_terms import SmoothTerms
from ..smooth.formulas import Jet, balls, evaluate
from ..smooth.intervals import EPSILON, Ball

ROUNDING = 1e-13  # What the sums of a bound may lose, relative to the bound.


class Taylor(NamedTuple):
    """Functions on boxes: values and gradients at the centres; Hessians and ranges on the boxes.

    The axes are the coordinates, if any, then the draws, the boxes and the functions.
    """

    value: Ball
    gradient: Ball
    hessian: Ball
    range: Ball


def sensitivity_model(
    terms: SmoothTerms, sensitivity: Sensitivity, centres: Array, radii: Array
) -> tuple[Array, Ball, Ball, Array]:
    """Of s: an upper bound and the gradient at the centres, the Hessian, and a plain bound."""
    typed = taylor_model(terms.expressions, terms.coordinates, centres, radii, terms)
    h, slopes, bends, ranges = (_combined(ball, sensitivity.coefficients) for ball in typed)
    widths = radii[:, terms.coordinates.space.moving].T[:, None, :, None]
    prior = np.ones(1) if terms.prior is None else terms.prior

    def total(a: Array, b: Array) -> Array:
        return prior @ np.einsum("...r,...r->...", a, b)

    # Over a box, the functions stray from their values at the centre by no more than this.
    slope_drift = slopes.radius + (bends.size * widths[None]).sum(axis=1)
    drift = h.radius + ((np.abs(slopes.middle) + (slope_drift + slopes.radius) / 2) * widths).sum(0)
    gradient = Ball(
        2 * total(h.middle, slopes.middle),
        2 * (total(h.radius, slopes.size) + total(np.abs(h.middle), slopes.radius)),
    )
    crossed = total((np.abs(slopes.middle) + slope_drift / 2)[:, None], slope_drift[None])
    # The typed terms' doubts count with the net amount of each term, which may nearly cancel.
    matrix = sensitivity.coefficients.mT
    amounts = np.abs(h.middle @ matrix)
    rounding = 2 * (sum(matrix.shape[-2:]) + 2) * EPSILON * np.abs(h.middle) @ np.abs(matrix)
    own = total(amounts, typed.hessian.radius) + total(rounding, typed.hessian.size)
    own += total(drift, bends.size)
    hessian = Ball(
        2 * (total(slopes.middle[:, None], slopes.middle[None]) + total(h.middle, bends.middle)),
        2 * (crossed + crossed.swapaxes(0, 1) + own),
    )
    largest = np.fmin(ranges.size, np.abs(h.middle) + drift)
    offset = sensitivity.offset
    return offset + total(h.size, h.size), gradient, hessian, offset + total(largest, largest)


def taylor_model(
    expressions: Sequence[sp.Expr],
    coordinates: Coordinates,
    centres: Array,
    radii: Array,
    terms: SmoothTerms | None,
) -> Taylor:
    """For the expressions of `terms`, or for constraints, which have no parameters."""

    def jets(inputs: dict[sp.Symbol, Jet], second: bool) -> list[Jet]:
        if terms is None:
            return evaluate(expressions, inputs, second=second)
        return terms.jets(inputs, second=second)

    at_centres = jets(coordinates.over(centres, 0 * radii), False)
    on_boxes = jets(coordinates.over(centres, radii), True)
    dim = len(coordinates.space.moving)
    shape = (terms.draws if terms else 1, len(centres))
    return Taylor(
        balls([jet.value for jet in at_centres], shape),
        balls([jet.gradient for jet in at_centres], (dim, *shape)),
        balls([jet.hessian for jet in on_boxes], (dim, dim, *shape)),
        balls([jet.value for jet in on_boxes], shape),
    )


def _combined(ball: Ball, matrix: Array) -> Ball:
    """The functions times a matrix, with the rounding of that product."""
    radius = ball.radius + (matrix.shape[-2] + 2) * EPSILON * ball.size
    return Ball(ball.middle @ matrix, radius @ np.abs(matrix))


def lagrangian(
    value: Array,
    gradient: Ball,
    hessian: Ball,
    constraints: Taylor,
    cutting: Array,
    is_equality: Array,
    widths: Array,
) -> tuple[Array, Ball, Ball]:
    """The model of s + lambda . p, with the multipliers that cancel most of the gradient."""
    normals = np.moveaxis(constraints.gradient.middle[:, 0] * widths[..., None], 1, 0)
    lengths = np.maximum(np.linalg.norm(normals, axis=1), 1e-300)
    pull = np.nan_to_num((gradient.middle * widths).T[..., None], posinf=0.0, neginf=0.0)
    used = cutting | is_equality
    for _ in range(3):
        inverse = np.linalg.pinv(normals / lengths[:, None] * used[:, None], rcond=1e-8)
        multipliers = -(inverse @ pull)[..., 0] / lengths * used
        wrong = (multipliers < 0) & ~is_equality
        if not wrong.any():
            break
        used = used & ~wrong
    multipliers[wrong] = 0

    def weighted(ball: Ball) -> Ball:
        radius = (ball.radius + ROUNDING * ball.size)[..., 0, :, :] * np.abs(multipliers)
        return Ball((ball.middle[..., 0, :, :] * multipliers).sum(axis=-1), radius.sum(axis=-1))

    extra_value, extra_gradient, extra_hessian = map(weighted, constraints[:3])
    return (
        value + extra_value.middle + extra_value.radius,
        Ball(gradient.middle + extra_gradient.middle, gradient.radius + extra_gradient.radius),
        Ball(hessian.middle + extra_hessian.middle, hessian.radius + extra_hessian.radius),
    )


def quadratic_maximum(value: Array, gradient: Ball, hessian: Ball, widths: Array) -> Array:
    """A bound on value + g . t + t' H t / 2 for |t| <= widths, one coordinate at a time.

    With t = widths * v, each product v_i v_j is at most (v_i^2 + v_j^2) / 2.
    """
    areas = widths[:, None] * widths[None]
    diagonal = np.einsum("iib->ib", hessian.middle * areas)
    bends = (hessian.size * areas).sum(axis=1) - np.abs(diagonal) + diagonal
    slopes = gradient.size * widths
    is_inside = slopes < -bends
    rises = np.where(is_inside, slopes**2 / (-2 * bends), slopes + bends / 2)
    return value + rises.sum(axis=0) + ROUNDING * (slopes + np.abs(diagonal)).sum(axis=0)
