"""Grow, refit and prune: the search over supports that every estimator without tuning runs.

A subclass says which larger and smaller supports are worth a try, and which of two fits it prefers.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic, Protocol, TypeVar

from lasserre.sliding import Atoms

CROWDED = 0.75  # The atoms' parameters may use this share of the real values observed.
ROUGH = 1e-3  # Newton's tolerance while searching,
FINE = 1e-9  # and at the end.
MAX_ROUNDS = 100


class Refit(Protocol):
    """Atoms at a local optimum of least squares, and the mean square of their residual."""

    @property
    def atoms(self) -> Atoms: ...

    @property
    def variance(self) -> float: ...


F = TypeVar("F", bound=Refit)


class Stepwise(Generic[F]):
    """`lookahead` more additions are made before a larger support is pruned and judged."""

    lookahead = 0

    def refit(self, atoms: Atoms, tol: float = ROUGH) -> F:
        raise NotImplementedError

    def additions(self, fit: F, depth: int) -> Iterable[Atoms]:
        """Larger supports, most promising first. `depth` additions have not been judged yet."""
        raise NotImplementedError

    def removals(self, fit: F) -> Iterable[Atoms]:
        """Smaller supports, without atoms that do not seem to earn their place."""
        raise NotImplementedError

    def is_better(self, trial: F, fit: F) -> bool:
        """Whether a support that was grown from `fit`, and then pruned, should replace it."""
        raise NotImplementedError

    def is_enough(self, smaller: F, fit: F) -> bool:
        """Whether a removal stands, now that it has been refitted."""
        return True

    def is_astray(self, grown: F, start: F, depth: int) -> bool:
        """Whether to stop looking ahead, after `depth` additions that have not been judged."""
        return False

    def climb(self, fit: F, tol: float = ROUGH) -> F:
        """Add, refit and prune for as long as that gives a better fit."""
        for _ in range(MAX_ROUNDS):
            for larger in self.additions(fit, 0):
                trial = self.pruned(self._grown(self.refit(larger, tol), tol), tol)
                if self.is_better(trial, fit):
                    fit = trial
                    break
            else:
                break
        return fit

    def _grown(self, fit: F, tol: float) -> F:
        start = fit
        for depth in range(1, self.lookahead + 1):
            if self.is_astray(fit, start, depth):
                break
            larger = next(iter(self.additions(fit, depth)), None)
            if larger is None:
                break
            before = fit
            fit = self.refit(larger, tol)
            if len(fit.atoms) < len(larger) and fit.variance > 0.9 * before.variance:
                break  # Newton's method has merged the new atoms away.
        return fit

    def pruned(self, fit: F, tol: float = FINE) -> F:
        while len(fit.atoms):
            for smaller in self.removals(fit):
                trial = self.refit(smaller, tol)
                if self.is_enough(trial, fit):
                    fit = trial
                    break
            else:
                break
        return fit
