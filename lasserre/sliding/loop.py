"""The loop: refine, add atoms at the peaks, and stop on a proof."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from .atoms import Atoms
from .fits import AtomFit

F = TypeVar("F", bound=AtomFit)

ROUGH = 1e-2  # While atoms are still missing, Newton need not be more exact than this.
FINE = 1e-2  # Before a proof, Newton's error is this share of the gap that is asked for.
PROGRESS = 1e-14  # A smaller relative fall in the value is rounding.
PATIENCE = 3  # Rounds without progress before the loop gives up.


class DualityGap(NamedTuple):
    """A relative duality gap, the places that keep it open, and whatever backs it."""

    gap: float
    peaks: Atoms
    evidence: Any = None


class SlidingProblem(Protocol[F]):
    """The pieces that `slide` calls."""

    def evaluate(self, atoms: Atoms) -> F:
        """The objective at these atoms."""

    def refine(self, fit: F, tol: float) -> F:
        """A local minimum near `fit`, usually from `lasserre.sliding.refine`."""

    def peaks(self, fit: F, tol: float) -> Atoms:
        """New atoms where eta is negative by more than `tol`, from a quick search. It may miss.

        Their masses are a first guess, and must be zero if the total mass is fixed.
        """

    def prove(self, fit: F, tol: float) -> DualityGap:
        """The gap of `fit` over the whole domain, to an accuracy of `tol`."""


@dataclass(frozen=True, eq=False)
class SlidingResult(Generic[F]):
    """Where `slide` stopped. `message` is empty if the gap is within the tolerance."""

    fit: F
    proof: DualityGap
    rounds: int
    message: str


def slide(
    problem: SlidingProblem[F], start: Atoms, *, tol: float = 1e-8, max_iter: int = 200
) -> SlidingResult[F]:
    """Minimise from `start`, where the objective is finite, until the proven gap is at most `tol`.

    The measure on [-1, 1] of mass 1 with the largest variance:

    >>> import lasserre as ls, sympy as sp
    >>> from lasserre.sliding import MomentFit, RegionSpace, refine
    >>> x = sp.Symbol("x")
    >>> region = ls.CompactDomain(ls.box({x: (-1, 1)}))
    >>> space, powers = RegionSpace(region), region.series([x, x**2])
    >>> loss = lambda m: (m[0] ** 2 - m[1], np.array([2 * m[0], -1]), np.diag([2.0, 0]))
    >>> class Variance:
    ...     def evaluate(self, atoms):
    ...         return MomentFit(atoms, powers.jet, loss)
    ...     def refine(self, fit, tol):
    ...         return refine(self.evaluate, space, fit, tol=tol, fixed_mass=True)
    ...     def peaks(self, fit, tol):
    ...         return self.prove(fit, tol).peaks
    ...     def prove(self, fit, tol):  # eta is concave, so it is lowest at an end
    ...         ends = np.array([[-1.0], [1.0]])
    ...         gaps = (fit.moments - powers(ends)) @ fit.gradient
    ...         return DualityGap(gaps.max(), Atoms.of(ends, np.zeros(2))[gaps > tol])
    >>> atoms = slide(Variance(), Atoms.of(np.array([[0.3]]), np.ones(1))).fit.atoms
    >>> np.sort(atoms.points.ravel()).round(9), atoms.weights.round(9)
    (array([-1.,  1.]), array([0.5, 0.5]))
    """
    fit = problem.evaluate(start)
    rough = True
    best: tuple[F, DualityGap] | None = None
    record = np.inf
    idle = 0
    rounds = 0
    while True:
        last = rounds >= max_iter or idle >= PATIENCE
        if rough:
            fit = problem.refine(fit, ROUGH)
            peaks = problem.peaks(fit, 2 * ROUGH)
        # Once peaks are small, a rough Newton method would not see the atoms put there.
        if tol < ROUGH and (not rough or last or idle or not len(peaks)):
            fit = problem.refine(fit, FINE * tol)
            rough = False
            peaks = problem.peaks(fit, tol)
        if last or not len(peaks):
            proof = problem.prove(fit, tol)
            if proof.gap <= tol:
                return SlidingResult(fit, proof, rounds, "")
            if best is None or proof.gap < best[1].gap:
                best = fit, proof
            peaks = proof.peaks
            if last or not len(peaks):
                why = "max_iter was reached" if rounds >= max_iter else "progress stopped"
                return SlidingResult(*best, rounds, f"{why} at a gap of {best[1].gap:.1e}")
        idle = 0 if fit.value + PROGRESS * abs(fit.value) < record else idle + 1
        record = min(record, fit.value)
        rounds = rounds + 1
        fit = _grown(problem, fit, peaks)


def _grown(problem: SlidingProblem[F], fit: F, peaks: Atoms) -> F:
    if peaks.masses.any():
        guess = problem.evaluate(fit.atoms + peaks)
        if guess.value < fit.value:
            return guess
    return problem.evaluate(fit.atoms + peaks.with_masses(np.zeros(len(peaks))))
