"""Approximate message passing with soft thresholding."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lasserre.common import Array, as_count, as_number, one_thread

from ..curves.transitions import weak_tau
from .certificates import penalized_gap, residual
from .problem import LinearModel, Problem

BLOW_UP = 10.0  # In theory the effective noise only falls; this much growth is divergence.
UNSETTLED = 0.05  # Steps that stay this large, relative to the estimate, are an oscillation.
DENSEST_DEFAULT = 0.9  # As delta nears 1 the minimax threshold vanishes, and with it the sparsity.


class DivergenceError(ValueError):
    """Message passing does not converge on this design."""


@dataclass(frozen=True, repr=False, eq=False)
class AMPFit(LinearModel):
    """The last iterate of approximate message passing.

    Attributes
    ----------
    lam
        The penalty of the `lasso` whose solution is a fixed point of the iteration.
    gap
        The relative duality gap of `coef` in that Lasso problem.
    status
        `"converged"`, or `"max_iter"` if the iterates were still moving.
    noise
        The effective noise of each iteration, in the units of the coefficients. On Gaussian
        designs it follows `state_evolution`.
    """

    lam: float
    tau: float
    gap: float
    status: str
    noise: Array

    def _summary(self) -> dict[str, Any]:
        rows = {"status": self.status, "iterations": len(self.noise), "tau": self.tau}
        return rows | {"lam": self.lam, "gap": f"{self.gap:.1e}"} | super()._summary()


@one_thread()
def amp(
    X: Any, y: Any, tau: float | None = None, *, tol: float = 1e-10, max_iter: int = 2000
) -> AMPFit:
    """Approximate message passing, for designs with independent centred entries of any variance.

    Each step soft-thresholds `b + X'z` at `tau` times the effective noise, and updates the
    residual z with the Onsager term. The default `tau` is `weak_tau(n / p)`, which without noise
    recovers whatever basis pursuit does. It stops when a step is below `tol`, relative to b.

    Raises `DivergenceError` on designs that it cannot handle, such as those with correlated
    columns or a nonzero mean.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((200, 400))
    >>> fit = amp(X, 3 * X[:, 5] - X[:, 9])
    >>> fit.status, fit.coef[[5, 9]].round(6)
    ('converged', array([ 3., -1.]))
    """
    problem = Problem.of(X, y)
    X, y = problem.X, problem.y
    n, p = X.shape
    tau = weak_tau(min(n / p, DENSEST_DEFAULT)) if tau is None else as_number(tau, "tau", above=0)
    tol, max_iter = as_number(tol, "tol", above=0), as_count(max_iter, "max_iter")
    power = float(np.mean(problem.norms[problem.norms > 0] ** 2)) if problem.norms.any() else 1.0
    coef, z, noise, onsager = np.zeros(p), y, [], 0.0
    for iteration in range(max_iter):
        noise.append(np.sqrt(z @ z / (n * power)))
        if noise[-1] > BLOW_UP * noise[0]:
            raise _divergence(f"its residual grew tenfold in {iteration} iterations")
        guess = coef + z @ X / power
        previous, coef = coef, guess - np.clip(guess, -tau * noise[-1], tau * noise[-1])
        # The support's size moves in whole steps, which can keep the plain iteration in a small
        # cycle for ever. Averaging it, more and more, leaves the fixed points as they are.
        onsager += (np.count_nonzero(coef) / n - onsager) * min(1, (100 / (iteration + 1)) ** 4)
        z = residual(problem, coef) + onsager * z
        step, size = np.linalg.norm(coef - previous), np.linalg.norm(coef)
        if step <= tol * size:
            break
    if iteration >= 100 and step > UNSETTLED * size:
        raise _divergence(f"it still oscillates after {max_iter} iterations")
    level = max(tau * noise[-1] * power * (1 - onsager), 0.0)
    rest = residual(problem, coef)
    gap, _ = penalized_gap(problem, coef, rest, rest, level)
    status = "converged" if step <= tol * size else "max_iter"
    model = problem.restore(coef)[0], 0.0, problem.names
    history = problem.restore(np.array(noise))[0]
    return AMPFit(*model, float(problem.lam(level)), tau, gap, status, history)


def _divergence(symptom: str) -> DivergenceError:
    return DivergenceError(
        f"AMP diverges: {symptom}. It needs a large X with independent entries of mean zero and "
        "equal variance, and a large enough tau; centre and scale the columns, or use lasso"
    )
