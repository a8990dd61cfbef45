"""Definitive screening designs, from conference matrices."""

from __future__ import annotations

from itertools import count
from typing import Any

import numpy as np

from lasserre.common import Array, as_count, one_thread

from ..approximate.solve import solve
from ..models.polynomials import polynomial
from ..problem.inputs import model_and_space
from ..problem.limits import DesignLimits
from ..problem.problem import DesignProblem
from ..reports.assessment import Assessment
from ..reports.results import ExactDesign
from ..runs.hadamard import conference
from ..spaces.printing import printed
from ..spaces.space import DesignSpace

LEAST_ORDER = 4
MOST_EXTRA_RUNS = 1000


@one_thread()
def definitive_screening(
    factors: Any, *, extra_runs: int = 0, center_points: int = 1, model: Any = None
) -> ExactDesign:
    """A three-level design whose main effects are clear of all second-order terms.

    It is a conference matrix, its mirror image and a centre point: 2k + 1 runs for an even number k
    of factors, and 2k + 3 for an odd one. If no such matrix is known, it takes the next.

    Parameters
    ----------
    factors
        `Factors` or a box, without constraints. A factor with two levels or labels has no middle,
        so the centre point becomes a pair of runs.
    extra_runs
        At least so many more runs, which make second-order terms easier to tell apart.
    center_points
        The number of centre points, or of such pairs.
    model
        The model whose efficiency and `coefficients` are reported; by default the main effects.

    Examples
    --------
    >>> import designs, sympy as sp
    >>> factors = designs.Factors(dict.fromkeys(sp.symbols("x1:7"), (0, 10)))
    >>> design = definitive_screening(factors)
    >>> design.points.shape, float(abs(design.aliases()).max().max())
    ((13, 6), 0.0)
    """
    extra_runs = as_count(extra_runs, "extra_runs", at_least=0)
    centres = as_count(center_points, "center_points")
    if max(extra_runs, centres) > MOST_EXTRA_RUNS:
        raise ValueError(f"extra_runs and center_points must be at most {MOST_EXTRA_RUNS}")
    model, space = model_and_space(polynomial(factors, 1) if model is None else model, factors)
    two_level = _two_level_columns(space)
    least = max(space.dim + space.dim % 2 + -(-extra_runs // 2), LEAST_ORDER)
    matrix = next(own for order in count(least) if (own := conference(order)) is not None)
    half = matrix[:, : space.dim].astype(float)
    half[:, two_level] += half[:, two_level] == 0
    middle = np.zeros((centres, space.dim))
    if two_level.any():
        half = np.vstack([half, middle + two_level])
        middle = middle[:0]
    points = printed(space, space.snap(np.vstack([half, -half, middle])))
    runs = len(points)
    problem = DesignProblem(model, space, "D", "natural")
    limits = DesignLimits(1e-6)
    optimum = solve(problem, limits, for_bound=True)
    design = Assessment(problem, points, np.full(runs, 1 / runs), optimum, limits, np.ones(runs))
    return ExactDesign.of(
        design, ["A definitive screening design gives up some efficiency for clear main effects."]
    )


def _two_level_columns(space: DesignSpace) -> Array:
    """A mask of the factors without a middle. Raises unless the others have one."""
    if not space.is_box:
        raise ValueError(
            "a definitive screening design needs a range or levels for each factor, and no "
            "constraints. Use designs.exact on other domains."
        )
    two_level = np.zeros(space.dim, dtype=bool)
    for j, item in space.discrete.items():
        two_level[j] = len(item.values) == 2
        has_middle = (
            not item.labels and len(item.values) > 2 and np.abs(space.levels[j]).min() < 1e-9
        )
        if not (two_level[j] or has_middle):
            raise ValueError(
                f"{space.variables[j]} must have two labels or levels, or a level midway between "
                "its ends. Use designs.exact for other factors."
            )
    return two_level
