"""The generalised moment problem: several measures, and constraints on their moments."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import tee
from typing import Any

from ..common import as_count, one_thread
from ..hierarchy.moment_bounds import MomentBounds
from ..hierarchy.solve import solve, solve_in_turn
from ..problem.options import Options
from .affine import Condition
from .compilation import Compilation
from .convex import as_minimum
from .measure import Measure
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
        conditions = []
        for number, condition in enumerate(subject_to if several else [subject_to], 1):
            if not isinstance(condition, Condition):
                raise TypeError(
                    f"constraint {number} is {condition!r}, not a constraint on moments such as "
                    "mu(x) >= 0 or psd(...). Constraints on points belong to the measure's domain."
                )
            conditions.append(condition)
        sign = 1 if maximize is None else -1
        objective = next((given for given in (minimize, maximize) if given is not None), 0.0)
        linear, smooth, more = as_minimum(objective, sign)
        if linear.constant.size != 1:
            raise ValueError(f"the objective must be a scalar, but has shape {linear.shape}")
        self._compilation = Compilation(sign, linear, smooth, conditions + more)

    @property
    def measures(self) -> list[Measure]:
        return self._compilation.measures

    @property
    def least_order(self) -> int:
        return self._compilation.problem.least_order

    @one_thread()
    def relax(self, order: int, *, tighten: bool = True) -> Relaxation:
        """The semidefinite relaxation with moments up to degree `2 * order`."""
        return Relaxation(
            self._compilation,
            Options.of(order=as_count(order, "order", at_least=0), tighten=tighten),
        )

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
        tighten: bool = True,
        certify: bool = True,
        verbose: bool = False,
    ) -> Solution:
        """Climb until atomic measures attain the proven bound. Options are those of `minimize`.

        With `certify=False` one order is solved, and only `relaxed` holds an answer.
        """
        options = Options.of(
            order=order,
            max_order=max_order,
            solver=solver,
            tol=tol,
            time_limit=time_limit,
            memory_limit=memory_limit,
            tighten=tighten,
            certify=certify,
            verbose=verbose,
        )
        return Solution.of(self._compilation, solve(self._compilation.problem, options))


@one_thread()
def solve_hierarchy(
    relaxations: Iterable[MomentProblem], is_final: Callable[[Solution], bool], **options: Any
) -> None:
    """Solve ever tighter problems in turn, until `is_final` accepts a solution.

    This is for a hierarchy whose matrices the caller writes, such as Toeplitz ones on a torus. The
    options are those of `MomentProblem.solve`, and all the problems share one budget.
    """
    stated, solved = tee(relaxation._compilation for relaxation in relaxations)

    def judge(bounds: MomentBounds) -> bool:
        return is_final(Solution.of(next(solved), bounds))

    solve_in_turn((one.problem for one in stated), Options.of(**options), judge)
