"""The minimum of p / q by Dinkelbach's method: the level c at which p - c q just touches zero."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq

from ..common import Array
from ..domains.domain import Domain
from ..extraction.polish import TIE
from ..hierarchy.climb import Climb
from ..hierarchy.curves import falls_without_end, point_on
from ..hierarchy.minimum import minimum
from ..hierarchy.outcome import Outcome
from ..hierarchy.settings import Settings
from ..hierarchy.tight import nonnegative_exactly
from ..polynomials.exact import ZERO, Polynomial, rational, to_float
from ..polynomials.jets import Jet, System
from ..polynomials.parsing import Parser
from .certificate import Certificate, ExactCertificate
from .nonnegativity import prove_nonnegative
from .result import Result

ROUNDS = 12
POLE = 1e-12  # A denominator this small, relative to its coefficients, is taken as zero.


def optimize_quotient(
    expression: sp.Expr, domain: Domain, sign: int, settings: Settings, starts: Array | None
) -> Result:
    numerator, denominator = expression.as_numer_denom()
    parser = Parser(domain.variables)
    parser(numerator, "the numerator"), parser(denominator, "the denominator")
    if not parser.rounded:
        exact = sp.nsimplify(numerator / denominator, rational=True)
        numerator, denominator = sp.fraction(sp.cancel(exact))
    orientation, positivity = _sign_of(denominator, domain, settings)
    numerator, denominator = orientation * numerator, orientation * denominator
    p, q = parser(numerator, "the numerator") * sign, parser(denominator, "the denominator")
    search = _Search(p, q, domain, settings)
    outcome = search.run(starts)
    if positivity is None and not outcome.empty:
        outcome = replace(outcome, note="the denominator could not be proved to keep its sign")
    elif outcome.upper is not None:
        outcome = search.bounded(outcome)
    quotient = (denominator, positivity, outcome.lower) if outcome.lower is not None else None
    return Result.of(
        outcome,
        domain,
        expression,
        sign,
        numerator=numerator,
        _rounded=parser.rounded,
        _quotient=quotient,
    )


def _sign_of(
    q: sp.Expr, domain: Domain, settings: Settings
) -> tuple[int, Certificate | ExactCertificate | None]:
    """The sign that makes the denominator nonnegative, and the proof of that."""
    parser = Parser(domain.variables)
    for orientation in (1, -1):
        outcome = minimum(
            parser(orientation * q, "the denominator"), domain.pieces, _side(settings)
        )
        result = Result.of(outcome, domain, orientation * q, 1, _rounded=parser.rounded)
        if result.lower_bound > 0:
            return orientation, result.certificate
        if result.value >= -settings.tol * result.scale:
            return orientation, prove_nonnegative(orientation * q, domain).certificate
    raise ValueError(
        f"the denominator {q} changes sign on the domain. Keep to one side of its zeros, as in "
        f"`domain & Domain([{q} >= margin])`."
    )


def _side(settings: Settings) -> Settings:
    return replace(settings, order=None, max_order=None, all_points=False)


class _Search:
    def __init__(self, p: Polynomial, q: Polynomial, domain: Domain, settings: Settings) -> None:
        self.p, self.q, self.domain, self.settings = p, q, domain, settings
        self.system = System([p, q], domain.dim, exact=True)
        self._samples = np.zeros((0, domain.dim))

    def _values(self, points: Array) -> list[tuple[fmpq, Array]]:
        pairs = zip(self.system.rational_values(points), points) if len(points) else ()
        return [(a / b, point) for (a, b), point in pairs if b > 0]

    def _local(self, starts: Array | None) -> Array:
        """Local minima of the quotient itself, which give the first level."""
        ends = [np.zeros((0, self.domain.dim))]
        for piece in self.domain.pieces:
            box = piece.box if piece.box.bounded else None
            attempt = Climb(self.p + self.q, None, piece, box, _side(self.settings)).attempts[0]
            setting = attempt.setting
            feasible, arrived = setting.shape.project(attempt.reader.starts())
            self._samples = np.vstack([self._samples, setting.frame.from_unit(feasible[arrived])])
            parts = [setting.frame.pull(part, setting.chebyshev) for part in (self.p, self.q)]
            feasible = (
                feasible if starts is None else np.vstack([feasible, setting.frame.to_unit(starts)])
            )
            jet = _quotient_jet(System([part / part.height for part in parts], piece.dim))
            points, values = (
                setting.shape.descend(jet, feasible, 40)
                if setting.shape.is_dense
                else (feasible, np.zeros(len(feasible)))
            )
            points, arrived = setting.shape.nearest(points[np.isfinite(values)])
            ends.append(setting.frame.from_unit(points[arrived]))
        return np.vstack(ends)

    def _typical(self, best: fmpq) -> fmpq:
        """How far the quotient typically is above its minimum."""
        heights = sorted(value - best for value, _ in self._values(self._samples))
        return heights[len(heights) // 2] if heights else ZERO

    def run(self, starts: Array | None) -> Outcome:
        """The best points, with no bound yet."""
        found = self._values(self._local(starts))
        for _ in range(ROUNDS):
            level = min((value for value, _ in found), default=None)
            # Rounding the level keeps the coefficients short, and moves the points by 1e-16.
            gap = self.p - self.q * rational(to_float(level or 0))
            outcome = minimum(gap, self.domain.pieces, self.settings)
            if outcome.empty or (
                outcome.curve and falls_without_end(outcome.curve, self.p, self.q)
            ):
                return outcome
            points = point_on(outcome.curve, gap) if outcome.curve else outcome.points
            fresh = self._values(points[self.domain.contains(points)] if outcome.curve else points)
            if not fresh and not found:
                break
            best, where = min(fresh + found, key=lambda pair: pair[0])
            scale = outcome.scale / self.system.rational_values(where[None])[0, 1]
            scale = min(scale, self._typical(best) or scale)
            tied = [pair for pair in fresh if pair[0] <= best + rational(TIE) * scale]
            settled = level is not None and level - best <= rational(TIE) * scale
            found = tied or [(best, where)]
            if settled or self.settings.solver.expired:
                outcome = replace(outcome, scale=scale, complete=outcome.complete and bool(tied))
                break
        values = tuple(value for value, _ in found)
        points = np.reshape([point for _, point in found], (-1, self.domain.dim))
        return replace(
            outcome,
            points=points,
            values=values,
            lower=None,
            witnesses=(),
            curve=None,
            tol=self.settings.tol,
            estimate=np.nan,
        )

    def bounded(self, outcome: Outcome) -> Outcome:
        """With a proof that p - c q >= 0, for a level c as near the best value as possible."""
        assert outcome.upper is not None
        for share in (self.settings.tol / 4, 1e-4, 1e-1):
            level = rational(to_float(outcome.upper - rational(share) * outcome.scale))
            settings = replace(
                self.settings, all_points=False, tol=min(share, self.settings.tol) / 2
            )
            proof = minimum(
                self.p - self.q * level, self.domain.pieces, settings, starts=outcome.points
            )
            if proof.lower is not None and proof.lower >= 0:
                return replace(outcome, lower=level, witnesses=proof.witnesses)
            # Where p and q vanish together, no margin on the level leaves one in p - c q.
            if proof.lower is not None and proof.status == "optimal":
                orders, gap = range(proof.order, proof.order + 1), self.p - self.q * level
                found = [
                    nonnegative_exactly(gap, k, orders, settings.solver) for k in self.domain.pieces
                ]
                if all(found):
                    return replace(outcome, lower=level, witnesses=tuple(filter(None, found)))
        return replace(
            outcome, note="the infimum may be at infinity, or at a zero of the denominator"
        )


def _quotient_jet(system: System) -> Any:
    def jet(points: Array) -> Jet:
        values, gradients, hessians = system.jet(points)
        q = values[:, 1]
        ratio = values[:, 0] / q
        slope = (gradients[:, 0] - ratio[:, None] * gradients[:, 1]) / q[:, None]
        cross = slope[:, :, None] * gradients[:, 1, None]
        bend = hessians[:, 0] - ratio[:, None, None] * hessians[:, 1] - cross - cross.mT
        return (
            np.where(q > POLE, ratio, np.inf),
            np.nan_to_num(slope),
            np.nan_to_num(bend / q[:, None, None]),
        )

    return jet
