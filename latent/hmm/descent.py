"""L-BFGS for losses that are dear to evaluate, in variables of about unit curvature."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from lasserre.common import Array

DIFFERENCE_STEP = 1e-2  # In standard errors, where the loss is quadratic.
FLATTEST = 2e-3  # A smaller curvature, measured on a short sample, is mostly noise.


def descend(
    loss: Callable[[Array], tuple[float, Array]], metric: Array, iterations: int, tol: float
) -> tuple[Array, float, bool]:
    """Minimise `loss(metric @ z)` from zero: the point, its value, and whether it has settled.

    It has settled when two iterations gain less than `tol`.
    """
    origin = np.zeros(len(metric))
    initial = loss(origin)
    # SciPy's first step has length 1. This scale makes it a full gradient step.
    scale = float(np.linalg.norm(initial[1] @ metric))
    if scale == 0:
        return origin, initial[0], True
    values = [initial[0]]

    def scaled(z: Array) -> tuple[float, Array]:
        value, gradient = loss(scale * (metric @ z)) if z.any() else initial
        return value, scale * (gradient @ metric)

    def settled() -> bool:
        return len(values) > 2 and values[-3] - values[-1] < tol

    def watch(intermediate_result: OptimizeResult) -> None:
        values.append(intermediate_result.fun)
        if settled():
            raise StopIteration

    options = {"maxiter": iterations, "maxcor": iterations, "ftol": 0, "gtol": 0}
    result = minimize(scaled, origin, jac=True, method="L-BFGS-B", callback=watch, options=options)
    return scale * (metric @ result.x), result.fun, settled() or len(values) <= iterations


def inverse_root_hessian(gradient: Callable[[Array], Array], size: int) -> Array:
    """A matrix that whitens the Hessian at zero, which is taken by finite differences."""
    steps = DIFFERENCE_STEP * np.eye(size)
    hessian = (np.array([gradient(step) for step in steps]) - gradient(np.zeros(size))).T
    curvatures, vectors = np.linalg.eigh((hessian + hessian.T) / (2 * DIFFERENCE_STEP))
    return vectors / np.sqrt(np.maximum(np.abs(curvatures), FLATTEST))
