"""One order of a general moment problem: solved, bounded safely, and represented by atoms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..certificates.duality import Duality, safe_bound, tangent_of
from ..common import Array
from ..extraction.fitting import Atoms
from ..relaxation.assembly import Assembly, Data
from ..relaxation.program import Answer
from ..relaxation.space import Space
from ..solvers.dispatch import Solver
from .outcome import Status
from .reader import TRUSTED
from .representation import Representation

MARGIN = 2e-9  # Taken off the price of mass, relatively, so that slack polynomials stay positive.
USEFUL = 1e-3  # The solver's error up to which its moments are worth reading.


@dataclass(frozen=True, eq=False)
class Findings:
    """What one order established about the minimum of the data's objective."""

    assembly: Assembly
    answer: Answer
    tol: float
    lower: float = -np.inf
    upper: float = np.inf
    scale: float = 1.0
    atoms: Atoms | None = None
    ranks: tuple[tuple[int, ...], ...] = ()
    flat: bool = False
    ray: Array | None = None  # Multipliers of the rows that prove them impossible to meet.

    @property
    def status(self) -> Status:
        if abs(self.lower) == np.inf:
            return "infeasible" if self.lower > 0 else "unknown"
        return "optimal" if self.upper - self.lower <= self.tol * self.scale else "bound"

    @property
    def moments(self) -> Array:
        return self.assembly.moments(self.answer.variables)

    @property
    def estimate(self) -> float:
        usable = self.answer.error < USEFUL and self.answer.verdict not in (
            "infeasible",
            "unbounded",
        )
        return self.assembly.data.value(self.moments) if usable else np.nan

    def improved_by(self, later: Findings) -> Findings:
        better = later if later.upper <= self.upper else self
        return replace(
            later, lower=max(self.lower, later.lower), upper=better.upper, atoms=better.atoms
        )


def solve_order(
    spaces: Sequence[Space], data: Data, solver: Solver, tol: float, accept: Callable[[Atoms], bool]
) -> Findings:
    """`accept` is a last check of atoms that satisfy the data."""
    unboxed = any(space.setting.box is None for space in spaces)
    assembly = Assembly(spaces, data, pruned=unboxed)
    answer = (
        Answer.empty(assembly.program, "unbounded")
        if assembly.impossible
        else solver(assembly.program)
    )
    found = examine(assembly, answer, solver, tol, accept)
    if assembly.changed and found.status in ("bound", "unknown"):
        whole = Assembly(spaces, data)
        found = examine(whole, solver.alone()(whole.program), None, tol, accept).improved_by(found)
    return found


def examine(
    assembly: Assembly,
    answer: Answer,
    solver: Solver | None,
    tol: float,
    accept: Callable[[Atoms], bool],
) -> Findings:
    """Check a solver's answer. With `solver`, solve again where that makes the bound safe."""
    data, found = assembly.data, Findings(assembly, answer, tol)
    unit = _unit(assembly, answer)
    if np.isnan(found.estimate):
        ray = _infeasibility(assembly, answer, solver, unit)
        return found if ray is None else replace(found, lower=np.inf, ray=ray)
    duality = safe_bound(assembly, data, answer, unit)
    trivial = data.smooth is None and not data.cost.any()
    found = replace(
        found, lower=0.0 if trivial else duality.bound, scale=_scale(assembly, found, unit)
    )
    representation = Representation(assembly, answer, data, unit)
    readings = representation.readings
    flat = answer.central and answer.error < TRUSTED and all(reading.flat for reading in readings)
    found = replace(found, ranks=tuple(reading.ranks for reading in readings), flat=flat)
    for atoms in filter(accept, representation.candidates(None if trivial else duality.slack)):
        if (value := data.value(atoms.moments())) < found.upper:
            found = replace(found, upper=value, atoms=atoms)
        if found.upper <= max(found.lower, found.estimate) + tol * found.scale / 2:
            break
    if (
        solver
        and found.status != "optimal"
        and found.lower < found.estimate - tol * found.scale / 2
    ):
        found = replace(found, lower=max(found.lower, _second_bound(found, duality, solver, unit)))
    return found


def _unit(assembly: Assembly, answer: Answer) -> float:
    """The size of the solution, or of the constants if that is larger."""
    data, sizes = assembly.data, [0.0]
    if len(data.rhs):
        sizes += (
            (np.abs(data.rhs) / abs(data.rows).max(axis=1).toarray().ravel().clip(1e-300))
            .clip(max=1e100)
            .tolist()
        )
    if answer.error < USEFUL and answer.verdict in ("solved", "failed"):
        moments = assembly.moments(answer.variables)
        sizes += [
            moments[assembly.starts[:-1]].sum(),
            np.abs(moments[assembly.starts[-1] :]).max(initial=0),
        ]
    pairs = [(b.constant, b.matrix) for b in data.matrices] + (
        [(data.smooth.constant, data.smooth.matrix)] if data.smooth else []
    )
    given = [
        np.abs(c).max() / np.abs(m.data).max()
        for c, m in pairs
        if c is not None and c.any() and m.data.any()
    ]
    floor = 0.0 if data.rhs.any() else 1e-3 * min(given, default=1e3)
    return float(max(*sizes, floor))


def _scale(assembly: Assembly, found: Findings, unit: float) -> float:
    """The objective's coefficients times the size of the solution; a logarithm has scale 1."""
    data = assembly.data
    scale = float(np.linalg.norm(data.cost)) * unit
    if data.smooth and data.smooth.block is not None:
        return 1.0
    if data.smooth:
        residual, constant = data.smooth.argument(found.moments), data.smooth.constant
        scale += residual @ residual + 1e-2 * (
            constant @ constant or (np.abs(data.smooth.matrix.data).max(initial=0) * unit) ** 2
        )
    return scale or 1.0


def _with_margin(assembly: Assembly, data: Data, margin: float) -> Assembly:
    cost = data.cost.copy()
    cost[assembly.starts[:-1]] -= margin
    return Assembly(assembly.spaces, replace(data, cost=cost), pruned=assembly.changed)


def _second_bound(found: Findings, first: Duality, solver: Solver, unit: float) -> float:
    """Solve again with room in the price of mass, and a criterion replaced by its tangent."""
    assembly = found.assembly
    data, offset = assembly.data, 0.0
    if data.smooth and data.smooth.block is not None and found.atoms:
        cost, offset = tangent_of(data, found.atoms.moments(), None)
        if offset == -np.inf:
            return offset
        data = replace(data, cost=cost, smooth=None)
    needed = 4 * first.shortfall if np.isfinite(first.shortfall) else 0.0
    second = _with_margin(assembly, data, max(needed, MARGIN * found.scale / unit))
    return offset + safe_bound(second, data, solver(second.program), unit).bound


def _infeasibility(
    assembly: Assembly, answer: Answer, solver: Solver | None, unit: float
) -> Array | None:
    """Multipliers that give the zero objective a positive lower bound, if there are any."""
    nothing = replace(assembly.data, cost=np.zeros(len(assembly.data.cost)), smooth=None)
    duality = safe_bound(assembly, nothing, answer, unit)
    if duality.bound <= 0 and solver and answer.verdict in ("infeasible", "failed"):
        second = _with_margin(assembly, nothing, 1.0)
        duality = safe_bound(second, nothing, solver.alone()(second.program), unit)
    return duality.multipliers if duality.bound > 0 else None
