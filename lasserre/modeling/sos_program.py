"""Sum-of-squares programs, as users state and solve them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.basis import Basis, basis_size
from ..algebra.families import MONOMIALS
from ..algebra.parsing import to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, rationals, to_float
from ..budget import Budget, OutOfTime, TooLarge
from ..common import as_count, one_thread
from ..hierarchy.moment_bounds import MomentBounds
from ..hierarchy.refuting import refute
from ..hierarchy.solve import placed_search, solve
from ..problem.options import Options
from ..sdp.program import SolverStatus
from ..sets.domain import Domain, as_variables
from ..structure.blocks import Clique
from ..structure.size import Size
from .claims import as_claimed
from .relaxation import Exportable
from .sos_compilation import Nonnegative, SOSCompilation
from .sos_solution import Refutation, RelaxedValues, SOSSolution

# The moment problem is infeasible where the program is unbounded, and the other way round.
DUAL_STATUSES: dict[SolverStatus, SolverStatus] = {
    "infeasible": "unbounded",
    "unbounded": "infeasible",
}
FAILURES: dict[SolverStatus, str] = {
    "solved": "The relaxation was solved, but its Gram matrices could not be rounded exactly.",
    "inaccurate": "The relaxation was solved too roughly for its Gram matrices to be rounded.",
    "infeasible": "The constraints appear to have no sum-of-squares certificates.",
    "unbounded": "The objective appears to be unbounded.",
    "time limit": "The time ran out before a relaxation was solved.",
    "stalled": "The solver stalled.",
}
REFUTED = "No values satisfy the constraints: `refutation` holds the exact proof."
UNCERTIFIED = "Nothing is proved, since certify=False. `relaxed` holds the solver's answer."


def unknown_polynomial(
    variables: Sequence[sp.Symbol], degree: int, *, min_degree: int = 0, name: str = "c"
) -> tuple[sp.Expr, list[sp.Symbol]]:
    """A polynomial with a new symbol as each coefficient, and those symbols.

    >>> len(unknown_polynomial(sp.symbols("x y"), 2, min_degree=2)[1])
    3
    """
    symbols = as_variables(variables)
    degree = as_count(degree, "degree", at_least=0)
    skipped = basis_size(len(symbols), as_count(min_degree, "min_degree", at_least=0) - 1)
    order = math.ceil(degree / 2)
    Size.of_cliques([Clique(tuple(range(len(symbols))), 2 * order)]).check(order, Budget())
    words = Basis.graded(MONOMIALS, len(symbols), degree).words[skipped:]
    coefficients: list[sp.Symbol] = [sp.Dummy(f"{name}{k}") for k in range(len(words))]
    terms = (c * to_sympy(Polynomial({word: ONE}), symbols) for c, word in zip(coefficients, words))
    return sp.Add(*terms), coefficients


def nonnegative(polynomial: Any, domain: Domain | None = None) -> Nonnegative:
    """The `SOSProgram` constraint that a polynomial is nonnegative on a domain, or everywhere.

    A symmetric matrix must be positive semidefinite there. Entries may hold all that `minimize`
    lifts, such as sines and roots, as long as they are linear in the unknowns.

    >>> x, c = sp.symbols("x c")
    >>> SOSProgram([c], minimize=c, subject_to=[nonnegative(x**2 + 2 * x + c)]).solve().value
    1.0000...
    """
    return Nonnegative(as_claimed(polynomial), domain)


class SOSProgram:
    """Choose `unknowns` so that polynomials, linear in them, are nonnegative on their domains.

    `subject_to` holds `nonnegative` constraints and linear sympy relations between the unknowns.
    The objective is linear, a convex quadratic, one with `sum_squares`, `norm` and `Abs` terms, or
    `phi`. A domain with irrational coefficients is widened to a rational one, by 1e-12 of them.

    >>> import lasserre as ls
    >>> x, a, b = sp.symbols("x a b")
    >>> above = nonnegative(a + b * x - x**2, ls.box({x: (0, 2)}))
    >>> solution = SOSProgram([a, b], minimize=a + b, subject_to=[above]).solve()
    >>> round(float(solution[b]), 5), solution.certificates[0].verify()
    (2.0, True)
    """

    def __init__(
        self,
        unknowns: Iterable[sp.Symbol],
        *,
        minimize: Any = None,
        maximize: Any = None,
        subject_to: Iterable[Any] = (),
    ) -> None:
        if minimize is not None and maximize is not None:
            raise ValueError("give either `minimize` or `maximize`, not both")
        self.unknowns = as_variables(unknowns)
        several = isinstance(subject_to, Iterable) and not isinstance(subject_to, str)
        items = list(subject_to) if several else [subject_to]
        given = next((item for item in (minimize, maximize) if item is not None), 0)
        self.sign = 1 if maximize is None else -1
        self._compilation = SOSCompilation(self.unknowns, given, self.sign, items)

    @one_thread()
    def relax(self, order: int, *, tighten: bool = True) -> Exportable:
        """The semidefinite program of one order, for `to_picos()` and `write_sdpa(path)`.

        It is stated on the moment side, so it maximises where this program minimises.
        """
        options = replace(Options.of(order=order, tighten=tighten), exact=True)
        gain = self.sign * self._compilation.objective.gain
        offset = to_float(self._compilation.linear_objective[0])
        return Exportable(self._compilation.problem, options, -gain, gain * offset)

    @one_thread()
    def solve(
        self,
        *,
        order: int | None = None,
        max_order: int | None = None,
        solver: str = "auto",
        tol: float = 1e-7,
        time_limit: float | None = None,
        memory_limit: float | None = None,
        certify: bool = True,
        verbose: bool = False,
    ) -> SOSSolution:
        """Climb until there are exact certificates, and the objective has stopped improving.

        The value is within about `tol` of that order's optimum. Options are those of `minimize`.
        With `certify=False` one order is solved, and only `relaxed` holds an answer.
        """
        options = Options.of(
            order=order,
            max_order=max_order,
            solver=solver,
            tol=tol,
            time_limit=time_limit,
            memory_limit=memory_limit,
            certify=certify,
            verbose=verbose,
        )
        options = replace(options, exact=True)
        return self._solution(solve(self._compilation.problem, options), options)

    def _solution(self, found: MomentBounds, options: Options) -> SOSSolution:
        relaxed = self._relaxed(found)
        if found.rows is not None:
            values = self._compilation.values(found.rows)
            return SOSSolution(
                "feasible",
                self._compilation.objective(values),
                relaxed.value,
                values,
                found.order,
                "Exact certificates prove every constraint.",
                relaxed,
            )
        refutation = self._refutation(found, options, relaxed.status) if options.certify else None
        return SOSSolution(
            "infeasible" if refutation else "not found",
            self.sign * math.inf,
            relaxed.value,
            {},
            found.order,
            REFUTED if refutation else _failure(found, relaxed.status),
            relaxed,
            refutation,
        )

    def _refutation(
        self, found: MomentBounds, options: Options, status: SolverStatus
    ) -> Refutation | None:
        if not all(claim.lift is None or claim.lift.is_onto for claim in self._compilation.claims):
            return None
        try:
            options.budget.check()
            if found.relaxed and not found.relaxed.alone:
                relaxation = found.relaxed.relaxation
            else:
                relaxation = placed_search(self._compilation.problem, options).relaxation(False)
            requirements = self._compilation.requirements
            points = refute(requirements, relaxation, options.budget, status == "infeasible")
        except (OutOfTime, TooLarge):
            return None
        if points is None:
            return None
        return Refutation(
            tuple(points),
            tuple(self._compilation.requirements),
            tuple(self._compilation.constraints),
        )

    def _relaxed(self, found: MomentBounds) -> RelaxedValues:
        status = DUAL_STATUSES.get(found.solver_status, found.solver_status)
        multipliers = found.relaxed.multipliers if found.relaxed else found.multipliers
        has_solution = found.accuracy < math.inf and status not in DUAL_STATUSES
        value = math.nan
        floats = {}
        if has_solution and multipliers and np.isfinite(multipliers.rows).all():
            values = self._compilation.values(rationals(multipliers.rows).tolist())
            value = self._compilation.objective(values)
            floats = {symbol: sp.Float(exact.p / exact.q) for symbol, exact in values.items()}
        return RelaxedValues(status, value, found.accuracy, floats, self._compilation, found)


def _failure(found: MomentBounds, status: SolverStatus) -> str:
    if not found.was_certified:
        return UNCERTIFIED
    note = f" ({found.note})" if found.note else ""
    return (
        f"No values with exact certificates were found up to order {found.order}{note}. "
        f"{FAILURES[status]}"
    )
