"""One order of the hierarchy, open to inspection and to other solvers."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ..common import Array, Summary, one_thread
from ..extraction.fitting import Atoms
from ..extraction.polish import SAME_POINT
from ..hierarchy.moments import Findings, solve_order
from ..hierarchy.settings import Settings
from ..polynomials.series import Series
from ..relaxation.assembly import Assembly, Data
from ..relaxation.objectives import LogPhi
from ..relaxation.program import Block, SmoothTerm
from ..relaxation.space import Space
from ..solvers import conic, sdpa
from .affine import ASYMMETRY, Affine, Source, as_affine, concatenated
from .components import Component
from .matrices import localizing
from .measure import Integrals, Measure
from .solution import Solution

if TYPE_CHECKING:
    from .bridge import Bridge
    from .problem import MomentProblem


UNEVEN = 10  # Measures whose masses differ by more than this get a unit each.


class Relaxation(Summary):
    """A semidefinite relaxation of a `MomentProblem`, made by its `relax`.

    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> mu = ls.Measure(ls.Domain([x**2 <= 1]))
    >>> relaxation = ls.MomentProblem(minimize=mu(x), subject_to=[mu(1) == 1]).relax(order=1)
    >>> relaxation.moment_matrix(mu).tolist(), relaxation.localizing_matrices(mu)[0].tolist()
    ([[y_0, y_1], [y_1, y_2]], [[y_0 - y_2]])
    """

    def __init__(self, problem: MomentProblem, components: list[Component], order: int) -> None:
        self.problem, self.components, self.order = problem, components, order
        built = {id(one.setting): one.setting for one in components}
        spaces = {key: Space(setting, order) for key, setting in built.items()}
        self.spaces = [spaces[id(one.setting)] for one in components]
        self._starts = np.cumsum([0, *(space.size for space in self.spaces)]).tolist()
        self._scalars: dict[Source, int] = {}
        self.width = self._starts[-1]
        for source in problem.sources:
            if not isinstance(source, Integrals):
                self._scalars[source], self.width = self.width, self.width + source.size
        self._maps: dict[Source, sparse.csr_array] = {}
        self.units = np.ones(
            len(self.spaces)
        )  # Each space's moments are held in this unit of mass.
        self.data = self._data()
        units = self.data.mass_units(self._starts)
        if units.max(initial=0) > UNEVEN * units.min(initial=np.inf):
            self.units, self._maps = units, {}
            self.data = self._data()

    def functional(self, expression: Affine) -> sparse.csr_array:
        """The linear part of an expression, as a matrix on the moments and scalars."""
        if not expression.parts:
            return sparse.csr_array((expression.constant.size, self.width))
        maps = sparse.vstack([self.map_of(source) for source in expression.parts], format="csr")
        return sparse.hstack(list(expression.parts.values()), format="csr") @ maps

    def map_of(self, source: Source) -> sparse.csr_array:
        """The quantities of a source, as a matrix on the moments and scalars."""
        if source in self._scalars:
            return sparse.eye_array(source.size, self.width, k=self._scalars[source], format="csr")
        if not isinstance(source, Integrals) or source.measure not in self.problem.measures:
            raise ValueError(
                "the expression holds a measure or an unknown that is not in the problem"
            )
        if source.degree > 2 * self.order:
            raise ValueError(
                f"the expression has degree {source.degree}, above the {2 * self.order} of this "
                f"relaxation. Use order {(source.degree + 1) // 2} or more."
            )
        if source not in self._maps:
            dense, known = np.zeros((source.size, self.width)), {}
            for one, space, start, unit in zip(
                self.components, self.spaces, self._starts, self.units
            ):
                if one.measure == source.measure:
                    if id(space) not in known:
                        known[id(space)] = _coefficients(source, space)
                    dense[:, start : start + space.size] = known[id(space)] * (
                        unit if source.absolute else unit * one.sign
                    )
            self._maps[source] = sparse.csr_array(dense)
        return self._maps[source]

    def _data(self) -> Data:
        problem, matrices = self.problem, []
        for condition in problem.conditions:
            expression = condition.expression
            if condition.kind == "psd":
                matrices.append(self._symmetric(expression))
            elif condition.kind == "nonnegative":
                rows, levels = self.functional(expression), expression.constant.reshape(-1, 1, 1)
                matrices += [Block.of(rows[[i]], level) for i, level in enumerate(levels)]
        zeros = concatenated([c.expression for c in problem.conditions if c.kind == "zero"])
        smooth = None
        if problem.smooth and problem.is_logarithmic:
            last = matrices[-1]
            assert last.constant is not None
            smooth = SmoothTerm(
                problem.smooth[0], last.spread(self.width), last.constant.ravel(), len(matrices) - 1
            )
        elif problem.smooth:
            smooth = SmoothTerm(
                problem.smooth[0], self.functional(problem.smooth[1]), problem.smooth[1].constant
            )
        cost = self.functional(problem.linear).toarray()[0]
        return Data(cost, self.functional(zeros), -zeros.constant, matrices, smooth)

    def _symmetric(self, expression: Affine) -> Block:
        matrix, constant = self.functional(expression), expression.constant
        mirrored = matrix[np.arange(constant.size).reshape(constant.shape).T.ravel()]
        for one, other in ((matrix, mirrored), (constant, constant.T)):
            if abs(one - other).max() > ASYMMETRY * abs(one).max():
                raise ValueError("the matrix in a psd constraint or in phi is not symmetric")
        return Block.of((matrix + mirrored) / 2, (constant + constant.T) / 2)

    @cached_property
    def assembly(self) -> Assembly:
        return Assembly(self.spaces, self.data)

    def accepts(self, atoms: Atoms) -> bool:
        """Opposite atoms at one place cancel, and would overstate the total variation."""
        if not any(isinstance(s, Integrals) and s.absolute for s in self.problem.sources):
            return True
        placed = [(c, c.setting.frame.from_unit(p)) for c, p in zip(self.components, atoms.points)]
        return not any(
            (np.abs((p[:, None] - q) / a.setting.frame.floats[1]).max(axis=2) < SAME_POINT).any()
            for a, p in placed
            for b, q in placed
            if a.measure == b.measure and a.sign > b.sign
        )

    def findings(self, settings: Settings) -> Findings:
        return solve_order(self.spaces, self.data, settings.solver, settings.tol, self.accepts)

    @one_thread()
    def solve(
        self, *, solver: str = "auto", tol: float = 1e-7, time_limit: float | None = None
    ) -> Solution:
        """Solve this order alone."""
        found = self.findings(Settings.of(self.order, None, solver, tol, time_limit))
        return Solution.of(self, found, f"only order {self.order} was solved")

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
        return localizing(self, measure, solution, piece, sign, constraints=False)[0]

    def localizing_matrices(
        self,
        measure: Measure,
        solution: Solution | None = None,
        *,
        piece: int | None = None,
        sign: int | None = None,
    ) -> list[Any]:
        """As `moment_matrix`, with the moments weighed by each declared inequality in turn."""
        return localizing(self, measure, solution, piece, sign, constraints=True)

    def of_components(self, source: Integrals, moments: Array, chosen: list[int]) -> Array:
        """Integrals against some of the components only."""
        kept = np.zeros(self.width)
        for index in chosen:
            span = slice(*self._starts[index : index + 2])
            kept[span] = moments[span]
        return self.map_of(source) @ kept

    @cached_property
    def _bridge(self) -> Bridge:
        from .bridge import Bridge

        return Bridge(self)

    def to_picos(self) -> Any:
        """A new `picos.Problem` with the same optimal value, to extend, solve and `decode`."""
        return self._bridge.compile()

    def expression(self, expression: Any) -> Any:
        """An expression such as `mu(x * y)` in the variables of `to_picos()`."""
        return self._bridge.expression(as_affine(expression))

    @one_thread()
    def decode(self, problem: Any, *, tol: float = 1e-7) -> Solution:
        """A checked solution from a solved `to_picos()` problem, with what was added to it."""
        return self._bridge.decode(problem, Settings.of(None, None, "auto", tol, None).tol)

    def gain_and_offset(self) -> tuple[float, float]:
        """The user's objective is gain times the cost of the conic form, plus offset."""
        smooth, sign = self.data.smooth, self.problem.sign
        if smooth and isinstance(smooth.function, LogPhi):
            return -conic.unit(smooth.function), 0.0
        return sign, sign * self.problem.linear.constant.item()

    @one_thread()
    def write_sdpa(self, path: str | os.PathLike[str]) -> None:
        """Write the sparse SDPA format.

        It minimises, so a maximum comes out with its sign changed.
        """
        gain, offset = self.gain_and_offset()
        program = conic.linearised(self.assembly.program)
        sdpa.write(program, path, abs(gain), offset * np.sign(gain))

    def _summary(self) -> dict[str, Any]:
        program = self.assembly.program
        sides = np.array([block.size for block in program.blocks])
        return {
            "order": self.order,
            "variables": len(program.cost),
            "equalities": len(program.rhs),
            "matrix sides": sides,
        }

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_bridge"}


def _coefficients(source: Integrals, space: Space) -> Array:
    frame, chebyshev = space.setting.frame, space.setting.chebyshev
    table = np.zeros((source.size, space.size))
    if isinstance(source.integrands, Series):
        for monomial, values in source.integrands.terms_in(frame, chebyshev).items():
            table[:, space.index[monomial]] = values
    else:
        for row, polynomial in zip(table, source.integrands):
            row[:] = space.vector(frame.pull(polynomial, chebyshev))
    return table
