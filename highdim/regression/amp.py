"""Approximate message passing with soft thresholding."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lasserre.common import Array, as_count, as_number, one_thread

from ..curves.transitions import weak_tau
from ..inputs import SAFE_RANGE
from .certificates import penalized_gap, residual
from .descent import descend
from .problem import CERTIFIED, LinearModel, RegressionProblem, status_of
from .tuning import square_root_rule

BLOW_UP = 10.0  # In theory the effective noise only falls; this much growth is divergence.
UNSETTLED = 0.05  # Steps that stay this large, relative to the estimate, are an oscillation.
ITERATIONS = 300
DENSEST_DEFAULT = 0.9  # As delta nears 1 the minimax threshold vanishes, and with it the sparsity.
# At finite sizes the plain iteration is barely stable once the support nears n. Shorter steps and
# a capped Onsager term cure that, and leave the fixed point as it is.
PLAIN_ITERATIONS = 50
LARGEST_ONSAGER = 0.95
DAMPED_RATE = 0.7


class DivergenceError(ValueError):
    """Message passing does not converge on this design."""


@dataclass(frozen=True, repr=False, eq=False)
class AMPFit(LinearModel):
    """The outcome of approximate message passing.

    Attributes
    ----------
    lam
        The penalty of the `lasso` whose solution is the fixed point.
    gap
        The relative duality gap of `coef` in that Lasso problem.
    noise
        The effective noise of each iteration, in the units of the coefficients. On Gaussian
        designs it follows `state_evolution`.
    polished
        Whether the fixed point was solved for directly, because the iterates had not reached it.
    """

    lam: float
    tau: float
    gap: float
    noise: Array
    polished: bool

    @property
    def status(self) -> str:
        """`"optimal"` if `gap` is at most 1e-7, and `"bound"` otherwise."""
        return status_of(self.gap)

    def _summary(self) -> dict[str, Any]:
        rows = {"status": self.status, "gap": f"{self.gap:.1e}", "iterations": len(self.noise)}
        return rows | {"tau": self.tau, "lam": self.lam} | super()._summary()


@one_thread()
def amp(
    X: Any, y: Any, tau: float | None = None, *, tol: float = 1e-11, max_iter: int | None = None
) -> AMPFit:
    """Approximate message passing, for designs with independent centred entries of any variance.

    Each step soft-thresholds `b + X'z` at `tau` times the effective noise, and updates the
    residual z with the Onsager term. It raises `DivergenceError` on designs that it cannot handle,
    such as those with correlated columns or a nonzero mean.

    Parameters
    ----------
    tau
        The default, `weak_tau(n / p)`, reaches the weak threshold when there is no noise. With
        noise a larger one is better; `state_evolution` finds the best for a given prior.
    tol
        The iteration stops when a step is this small, relative to b.
    max_iter
        If given, the result is the last iterate. By default it is the fixed point: if 300
        iterations have not reached it, it is solved for directly, as a square-root Lasso.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((200, 400))
    >>> fit = amp(X, 3 * X[:, 5] - X[:, 9])
    >>> fit.support, fit.coef[fit.support].round(6)
    (array([5, 9]), array([ 3., -1.]))
    """
    problem = RegressionProblem.of(X, y)
    n, p = problem.X.shape
    if tau is None:
        tau = weak_tau(min(n / p, DENSEST_DEFAULT))
    tau = as_number(tau, "tau", above=0, at_most=SAFE_RANGE)
    tol = as_number(tol, "tol", above=0)
    limit = ITERATIONS if max_iter is None else as_count(max_iter, "max_iter")
    power = float(np.mean(problem.norms[problem.norms > 0] ** 2)) if problem.norms.any() else 1.0
    coef, noise = _iterate(problem, tau, power, tol, limit)
    # A fixed point has z parallel to the residual, so its threshold is proportional to that.
    ratio = tau * np.sqrt(power / n)
    rest = residual(problem, coef)
    level = float(ratio * np.linalg.norm(rest))
    gap, _ = penalized_gap(problem, coef, rest, rest, level)
    polished = max_iter is None and (gap > CERTIFIED or level < CERTIFIED * ratio)
    if polished:
        face, level = descend(problem, square_root_rule(ratio))
        coef = face.coef(level, p)
        gap, _ = penalized_gap(problem, coef, residual(problem, coef), face.residual(level), level)
    model = problem.restore(coef)[0], 0.0, problem.names
    return AMPFit(*model, problem.lam(level), tau, gap, problem.restore(noise)[0], bool(polished))


def _iterate(
    problem: RegressionProblem, tau: float, power: float, tol: float, limit: int
) -> tuple[Array, Array]:
    """The last iterate and the effective noises; `power` is the squared norm of a column."""
    n, p = problem.X.shape
    coef = np.zeros(p)
    z = problem.y
    onsager = 0.0
    rate = 1.0
    noises = []
    least = np.inf
    for iteration in range(limit):
        noise = np.sqrt(z @ z / (n * power))
        noises.append(noise)
        least = min(least, noise)
        if noise > BLOW_UP * noises[0]:
            raise _divergence(f"its residual grew tenfold in {iteration} iterations")
        if iteration >= PLAIN_ITERATIONS or onsager == LARGEST_ONSAGER or noise > 2 * least:
            rate = DAMPED_RATE
        guess = coef + z @ problem.X * (rate / power)
        threshold = rate * tau * noise
        previous = coef
        coef = guess - np.clip(guess, -threshold, threshold)
        onsager = min(int(np.count_nonzero(coef)) / n, LARGEST_ONSAGER)
        z = residual(problem, coef) + onsager * z
        step = np.linalg.norm(coef - previous)
        size = np.linalg.norm(coef)
        if step <= tol * size:
            break
    if iteration >= 2 * PLAIN_ITERATIONS and step > UNSETTLED * size:
        raise _divergence(f"it still oscillates after {limit} iterations")
    return coef, np.array(noises)


def _divergence(symptom: str) -> DivergenceError:
    return DivergenceError(
        f"AMP diverges: {symptom}. It needs a large X with independent entries of mean zero and "
        "equal variance; centre and scale the columns, or use lasso"
    )
