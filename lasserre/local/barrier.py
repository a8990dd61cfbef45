"""A local minimiser of a large sparse problem, by a primal-dual barrier method.

With slacks g(x) = s > 0 and multipliers z > 0, each step is Newton's for the Karush-Kuhn-Tucker
conditions with s z = mu. An active-set method would need a step for each constraint that it meets.
The Hessian is shifted until the step has positive curvature, as in Chiang and Zavala, "An
inertia-free filter line-search algorithm for large-scale nonlinear programming".
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..algebra.system import System
from ..budget import Budget
from ..common import Array
from ..sets.scaled import ScaledSet
from ..sets.tangents import DEPENDENT_ROWS, solve_kkt

MOST_STEPS = 80
FIRST_SLACK = 1e-2
FIRST_BARRIER = 1e-4
# Each step aims at this share of the mean of s z.
CENTRING = 0.1
# The barrier falls to this value, which is at the rounding of the objective.
LAST_BARRIER = 1e-15
# A step goes this share of the way to where a slack or a multiplier would vanish.
TO_BOUNDARY = 0.9995
# No coordinate moves further than this in one step.
LONGEST_MOVE = 0.4
# The method has converged once the constraints hold to this, and the barrier is at its end.
FEASIBLE = 1e-12
# The method gives up after this many short steps.
PATIENCE = 12
# A step is short if it is cut below this share of its length.
SHORT = 0.02
# A Hessian without positive curvature is first shifted by this.
FIRST_SHIFT = 1e-5
# The shift then grows by this factor at each try.
SHIFT_GROWTH = 10
MOST_SHIFT = 1e4


@np.errstate(all="ignore")
def barrier_descent(
    objective: System, scaled: ScaledSet, start: Array, budget: Budget
) -> tuple[Array, float]:
    """The point, and its value, which is infinite if the constraints were not met."""
    is_bound = ~scaled.is_equality
    point = start.copy()
    slacks = np.where(is_bound, scaled.values(point[None])[0].clip(FIRST_SLACK), 0.0)
    multipliers = np.where(is_bound, FIRST_BARRIER / slacks, 0.0)
    shift = 0.0
    short_steps = 0
    for _ in range(MOST_STEPS):
        budget.charge(2e-3 + 1.5e-5 * (scaled.dim + len(slacks)))
        own = objective.derivatives(point[None])
        constraints = scaled.system.derivatives(point[None])
        residuals = constraints.values[0] - slacks
        mean = slacks @ multipliers / max(is_bound.sum(), 1)
        barrier = max(CENTRING * mean, LAST_BARRIER)
        hessian = own.sparse_hessian(0, np.ones(1)) - constraints.sparse_hessian(0, multipliers)
        jacobian = constraints.sparse_gradients(0)
        softness = np.where(is_bound, slacks / multipliers, DEPENDENT_ROWS)
        centring = np.where(is_bound, barrier / multipliers - slacks, 0.0)
        top = multipliers @ jacobian - own.gradients()[0, 0]
        shift = shift / SHIFT_GROWTH if shift > FIRST_SHIFT else 0.0
        while shift < MOST_SHIFT:
            shifted = hessian + (shift + 1e-11) * sparse.eye_array(scaled.dim)
            move, change = solve_kkt(shifted, jacobian, top, centring - residuals, softness)
            rates = (jacobian @ move)[is_bound]
            if move @ shifted @ move + rates**2 @ (1 / softness[is_bound]) >= 0:
                break
            shift = max(SHIFT_GROWTH * shift, FIRST_SHIFT)
        else:
            break
        slack_change = np.where(is_bound, centring - softness * change, 0.0)
        length = min(_longest(slacks, slack_change), LONGEST_MOVE / np.abs(move).max())
        point += length * move
        slacks += length * slack_change
        multipliers += change * np.where(
            is_bound, _longest(multipliers[is_bound], change[is_bound]), length
        )
        is_feasible = np.abs(residuals).max() < FEASIBLE
        is_still = abs(own.gradients()[0, 0] @ move) < FEASIBLE
        short_steps += length < SHORT
        if is_feasible and is_still and mean < 10 * LAST_BARRIER:
            break
        if short_steps > PATIENCE or not budget.has_time_for(0):
            break
    (point,), (arrived,) = scaled.project(point[None], steps=4)
    return point, float(objective.values(point[None])[0, 0]) if arrived else np.inf


def _longest(values: Array, changes: Array) -> float:
    """The step, up to 1, that keeps positive values positive."""
    falls = changes < 0
    return min(1.0, TO_BOUNDARY * float((-values[falls] / changes[falls]).min(initial=np.inf)))
