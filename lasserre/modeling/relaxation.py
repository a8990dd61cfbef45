"""One order of the hierarchy, open to inspection and to other solvers."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ..algebra.parsing import Parser, as_expression
from ..budget import Budget
from ..certificates.measure_gate import Feasible
from ..common import Summary, one_thread
from ..extraction.representation import Extraction
from ..hierarchy.loop import run
from ..hierarchy.measures import MomentSearch
from ..hierarchy.solve import placed_search
from ..problem.options import Options
from ..problem.problem import Problem
from ..reductions.rows import RecombinedRows, recombined
from ..relaxation.relaxation import MissingMoment, RelaxedProblem
from ..sdp import conic, sdpa
from ..sdp.objectives import LogPhi
from ..sets.domain import Domain
from .affine import as_affine
from .compilation import Compilation
from .domains import as_domain
from .matrices import localizing
from .measure import Integrands, Measure
from .solution import Solution

if TYPE_CHECKING:
    from .bridge import Bridge


class Exportable(Summary):
    """A relaxation. The user's objective is `gain` times its conic form's cost, plus `offset`."""

    def __init__(
        self,
        problem: Problem,
        options: Options,
        gain: float,
        offset: float,
        is_minimum: bool = False,
    ) -> None:
        search = placed_search(problem, options, is_minimum)
        self.order = search.order
        self._search = search
        self._relaxed = search.stated_relaxation(prune=False)
        self._gain = gain
        self._offset = offset

    @cached_property
    def _rows(self) -> RecombinedRows | None:
        return recombined(self._relaxed, Budget())

    @property
    def _exported(self) -> RelaxedProblem:
        return self._rows.relaxation if self._rows else self._relaxed

    @cached_property
    def _bridge(self) -> Bridge:
        from .bridge import Bridge

        return Bridge(self._relaxed, self._rows, self._gain, self._offset)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_bridge", "_rows")
        }

    def to_picos(self) -> Any:
        """A new `picos.Problem` with the same optimal value."""
        return self._bridge.compile()

    @one_thread()
    def write_sdpa(self, path: str | os.PathLike[str]) -> None:
        """Write the sparse SDPA format.

        It minimises over the moments, so a maximum over them comes out with its sign changed.
        """
        program = conic.linearised(self._exported.sdp)
        offset = self._offset + (self._gain * self._rows.offset if self._rows else 0.0)
        sdpa.write(program, path, abs(self._gain), offset * np.sign(self._gain))

    def _summary(self) -> dict[str, Any]:
        program = self._relaxed.sdp
        return {
            "order": self.order,
            "variables": program.width,
            "equalities": len(program.rhs),
            "inequalities": len(program.inequalities),
            "matrix sides": np.array([block.size for block in program.blocks]),
        }


@one_thread()
def relax(
    objective: Any, domain: Domain | None = None, *, order: int | None = None, tighten: bool = True
) -> Exportable:
    """The relaxation of `minimize(objective, domain)`, for `to_picos()` and `write_sdpa(path)`.

    It has the cliques that `minimize` starts from at that order, which is the least by default.

    >>> import sympy as sp
    >>> x = sp.Symbol("x")
    >>> problem = relax(x**4 - 2 * x**2).to_picos()
    >>> round(problem.solve().value, 6)
    -1.0
    """
    expression = as_expression(objective, "objective")
    domain = as_domain(domain, expression)
    problem = Problem.of_polynomial(
        Parser(domain.variables)(expression, "objective"), domain.pieces
    )
    return Exportable(problem, Options.of(order=order, tighten=tighten), 1.0, 0.0, is_minimum=True)


class Relaxation(Exportable):
    """A semidefinite relaxation of a `MomentProblem`, made by its `relax`.

    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> mu = ls.Measure(ls.Domain([x**2 <= 1]))
    >>> relaxation = ls.MomentProblem(minimize=mu(x), subject_to=[mu(1) == 1]).relax(order=1)
    >>> relaxation.moment_matrix(mu).tolist(), relaxation.localizing_matrices(mu)[0].tolist()
    ([[y_0, y_1], [y_1, y_2]], [[y_0 - y_2]])
    """

    def __init__(self, compilation: Compilation, options: Options) -> None:
        self._compilation = compilation
        gain = float(compilation.sign)
        offset = compilation.sign * compilation.linear.constant.item()
        if compilation.smooth and isinstance(function := compilation.smooth[0], LogPhi):
            gain = -conic.unit(function)
            offset = 0.0
        super().__init__(compilation.problem, options, gain, offset)

    def _search_of(self, problem: Problem, **keywords: Any) -> MomentSearch:
        options = Options.of(order=self.order, tighten=self._search.options.tighten, **keywords)
        search = MomentSearch(problem, options)
        search.conditioning.placements = self._search.conditioning.placements
        return search

    @one_thread()
    def solve(
        self,
        *,
        solver: str = "auto",
        tol: float = 1e-7,
        time_limit: float | None = None,
        memory_limit: float | None = None,
        certify: bool = True,
        verbose: bool = False,
    ) -> Solution:
        """Solve this order alone."""
        limits = {"time_limit": time_limit, "memory_limit": memory_limit}
        search = self._search_of(
            self._relaxed.problem,
            solver=solver,
            tol=tol,
            certify=certify,
            verbose=verbose,
            **limits,
        )
        run(search.steps(), search.options)
        if search.refusal and search.relaxed is None:
            raise search.refusal
        return Solution.of(self._compilation, search.bounds())

    def moment_matrix(
        self,
        measure: Measure,
        solution: Solution | None = None,
        *,
        piece: int | None = None,
        sign: int | None = None,
    ) -> Any:
        """The moments of products of the monomials 1, x, y, x^2, ... up to the order.

        A sympy matrix in symbols such as `y_21`, the moment of x^2 y; or at `solution`, an array.
        `piece` and `sign` select one piece of a union, and one part of a signed measure.
        """
        return self._matrices(measure, solution, piece, sign, constraints=False)[0]

    def localizing_matrices(
        self,
        measure: Measure,
        solution: Solution | None = None,
        *,
        piece: int | None = None,
        sign: int | None = None,
    ) -> list[Any]:
        """As `moment_matrix`, with the moments weighed by each declared inequality in turn."""
        return self._matrices(measure, solution, piece, sign, constraints=True)

    def _matrices(
        self,
        measure: Measure,
        solution: Solution | None,
        piece: int | None,
        sign: int | None,
        constraints: bool,
    ) -> list[Any]:
        if solution is not None and not isinstance(solution, Solution):
            raise TypeError(f"solution must be a Solution, not {type(solution).__name__}")
        integrate = None if solution is None else solution.relaxed.integrate
        return localizing(
            self._compilation, self.order, measure, integrate, piece, sign, constraints
        )

    def expression(self, expression: Any) -> Any:
        """An expression such as `mu(x * y)` in the variables of `to_picos()`."""
        expression = as_affine(expression)
        relaxed = self._relaxed
        total = sparse.csr_array((expression.constant.size, relaxed.width))
        for source, matrix in expression.parts.items():
            if not isinstance(source, Integrands):
                scalars = sparse.diags_array(
                    relaxed.units.scalars,
                    offsets=relaxed.starts[-1],
                    shape=(relaxed.problem.scalars, relaxed.width),
                )
                total += matrix @ scalars.tocsr()[self._compilation.scalars(source)]
                continue
            integrals = self._compilation.integrals(source)
            try:
                total += matrix @ relaxed.integrate(integrals)
            except MissingMoment:
                raise ValueError(
                    f"the expression has degree {integrals.degree}, and holds a moment that this "
                    f"relaxation lacks. Use order {(integrals.degree + 1) // 2} or more."
                ) from None
        return self._bridge.expression(total, expression.constant)

    @one_thread()
    def decode(self, problem: Any, *, tol: float = 1e-7) -> Solution:
        """A checked solution from a solved `to_picos()` problem, with what was added to it."""
        solution = self._bridge.solution(problem)
        extended = self._bridge.extended(problem, solution)
        if extended is None:
            return self._unchecked(problem, solution)
        search = self._search_of(extended[0], tol=tol)
        relaxation = self._relaxed.for_problem(extended[0])
        search.record(relaxation, relaxation.adopted(self._relaxed, solution, extended[1]))
        return Solution.of(
            self._compilation, replace(search.bounds(), note=f"only order {self.order} was solved")
        )

    def _unchecked(self, problem: Any, solution: Any) -> Solution:
        """The atoms of a flat solution, with no claim about the changed problem."""
        search = self._search_of(self._relaxed.problem, certify=False)
        search.record(self._relaxed, solution)
        found = search.bounds()
        value = float(problem.value) if solution.status == "solved" else np.nan
        if (
            solution.status == "solved"
            and (extraction := Extraction(self._relaxed, solution, search.budget)).is_flat
        ):
            atoms = extraction.in_user_units(extraction.read_off())
            nothing = np.zeros(0)
            found = replace(
                found, best=Feasible(atoms, np.inf, nothing, nothing, nothing), flat=True
            )
        message = (
            "Nothing is checked: the objective was changed, or a constraint is not linear in the "
            "moments. The value is the solver's, and so are the atoms, if its solution is flat."
        )
        return replace(
            Solution.of(self._compilation, found),
            message=message,
            value=value,
            relaxation_value=value,
        )
