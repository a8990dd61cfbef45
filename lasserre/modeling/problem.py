"""The generalised moment problem: several measures, and constraints on their moments."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ..common import as_count, one_thread, progress
from ..hierarchy.settings import Settings, least_order
from ..relaxation.limits import Size
from ..relaxation.objectives import LogPhi, Smooth, Squares
from .affine import Affine, Condition, Source, as_affine, concatenated, psd
from .components import Component, components_of
from .convex import Convex, Phi
from .measure import Integrals, Measure
from .relaxation import Relaxation
from .solution import Solution


class MomentProblem:
    """Minimise or maximise a function of moments, under linear and semidefinite constraints.

    The objective is a linear expression, one with `sum_squares` and `norm` terms, or `phi`.
    With none, any feasible measures are sought.

    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> mu = ls.Measure(ls.box({x: (0, 1)}))
    >>> solution = MomentProblem(maximize=mu(x**2), subject_to=[mu(1) == 1, mu(x) == 0.3]).solve()
    >>> solution.status, solution[mu].weights.round(9).tolist()
    ('optimal', [0.7, 0.3])
    """

    def __init__(
        self, *, minimize: Any = None, maximize: Any = None, subject_to: Iterable[Condition] = ()
    ) -> None:
        if minimize is not None and maximize is not None:
            raise ValueError("give either `minimize` or `maximize`, not both")
        several = isinstance(subject_to, Iterable) and not isinstance(subject_to, str)
        self.conditions: list[Condition] = list(subject_to) if several else [subject_to]  # type: ignore[list-item]
        for number, condition in enumerate(self.conditions, 1):
            if not isinstance(condition, Condition):
                raise TypeError(
                    f"constraint {number} is {condition!r}, not a constraint on moments such as "
                    "mu(x) >= 0 or psd(...). Constraints on points belong to the measure's domain."
                )
        self.sign = 1 if maximize is None else -1
        # What is minimised is `linear`, plus `smooth[0]` of the expression `smooth[1]`.
        self.linear = as_affine(0.0)
        self.smooth: tuple[Smooth, Affine] | None = None
        if minimize is not None or maximize is not None:
            self._set_objective(maximize if minimize is None else minimize)
        if self.linear.constant.size != 1:
            raise ValueError(f"the objective must be a scalar, but has shape {self.linear.shape}")
        expressions = [
            self.linear,
            *(c.expression for c in self.conditions),
            *(self.smooth or ())[1:],
        ]
        self.sources: list[Source] = list(dict.fromkeys(s for e in expressions for s in e.parts))
        if not self.sources:
            raise ValueError("the problem mentions no measure and no unknown")

    def _set_objective(self, objective: Any) -> None:
        if isinstance(objective, Phi | Convex) and self.sign != getattr(objective, "sign", -1):
            raise ValueError(
                "a convex objective can only be minimised, and a concave one maximised"
            )
        if isinstance(objective, Convex):
            self.linear = objective.linear
            self.conditions += objective.conditions
            self.smooth = (
                (Squares(), concatenated(objective.squares)) if objective.squares else None
            )
        elif not isinstance(objective, Phi):
            self.linear = as_affine(objective) * self.sign
        elif ends := objective.as_linear():
            self.linear = -ends[0]
            self.conditions += ends[1]
        else:
            self.smooth = LogPhi(objective.q, objective.transform), objective.matrix
            self.conditions.append(psd(objective.matrix))

    @property
    def is_logarithmic(self) -> bool:
        return self.smooth is not None and isinstance(self.smooth[0], LogPhi)

    def reported(self, value: float) -> float:
        """The user's objective, from the value of what is minimised less its constant."""
        if self.is_logarithmic:
            return math.exp(min(-value, 700)) if abs(value) < math.inf else -value
        return self.sign * (value + self.linear.constant.item()) + 0.0

    @property
    def measures(self) -> list[Measure]:
        return list(dict.fromkeys(s.measure for s in self.sources if isinstance(s, Integrals)))

    @property
    def least_order(self) -> int:
        degrees = [source.degree for source in self.sources if isinstance(source, Integrals)]
        degrees += [piece.degree for measure in self.measures for piece in measure.domain.pieces]
        return least_order(*degrees)

    def size(self, order: int) -> Size:
        dims = [
            m.domain.dim
            for m in self.measures
            for _ in range(len(m.domain.pieces) * (1 + m.signed))
        ]
        return Size.of(dims or [0], order, coupled=True)

    @cached_property
    def _components(self) -> dict[bool, list[Component]]:
        return {}

    @one_thread()
    def relax(self, order: int, *, tighten: bool = True) -> Relaxation:
        """The semidefinite relaxation with moments up to degree `2 * order`."""
        Settings(order=as_count(order, "order", at_least=0)).first_order(self.least_order)
        self.size(order).check(order)
        if tighten not in self._components:
            self._components[tighten] = components_of(
                self.measures, self.sources, self.conditions, tighten
            )
        return Relaxation(self, self._components[tighten], order)

    @one_thread()
    def solve(
        self,
        *,
        order: int | None = None,
        max_order: int | None = None,
        solver: str = "auto",
        tol: float = 1e-7,
        time_limit: float | None = None,
        tighten: bool = True,
    ) -> Solution:
        """Climb until atomic measures attain the proven bound. Options are those of `minimize`."""
        settings = Settings.of(order, max_order, solver, tol, time_limit, tighten)
        first, best, note = settings.first_order(self.least_order), None, ""
        for order in progress(range(first, 10**6), "order"):
            if best and (note := settings.obstacle(order, first, None, self.size) or ""):
                break
            relaxation = self.relax(order, tighten=settings.tighten)
            found = relaxation.findings(settings)
            best = best.improved_by(found) if best else found
            if best.status in ("optimal", "infeasible") or not self.measures:
                break
        assert best is not None
        return Solution.of(relaxation, best, note)
