"""A safe lower bound for a moment problem, from any multipliers at all.

For feasible moments, objective >= base + the integrals of the slack polynomials. Each of those
has a sum-of-squares identity, whose residual bounds it below.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..common import Array
from ..polynomials.exact import Polynomial, rational, to_float
from ..relaxation.assembly import Assembly, Data
from ..relaxation.program import Answer
from ..solvers.dispatch import Solver
from .decomposition import ROUNDING, Decomposition
from .proof import best_floor, with_free_floor

# A free scalar, or the mass of a measure, has no bound to charge a residual against. A residual
# at the level of rounding is charged against this many times the size of the solution.
ROUNDING_LEVEL = 1e-12
OVERSIZE = 100


@dataclass(frozen=True, eq=False)
class Duality:
    """`shortfall` is how far below zero a slack polynomial may go, on a measure of unknown mass."""

    bound: float
    shortfall: float = 0.0
    slack: Array | None = None
    multipliers: Array | None = None


def safe_bound(assembly: Assembly, data: Data, answer: Answer, unit: float) -> Duality:
    """`data` may differ from the assembly's in its objective. `unit` is the solution's size."""
    numbers = [answer.variables, answer.multipliers, *answer.grams]
    if not all(np.isfinite(part).all() for part in numbers):
        return Duality(-np.inf)
    gradient, base = tangent_of(data, assembly.moments(answer.variables), answer.tangent)
    multipliers = answer.multipliers[: len(data.rhs)]
    roots = [V * np.sqrt(w.clip(0)) for w, V in map(np.linalg.eigh, assembly.matrix_duals(answer))]
    maps = [block.spread(len(data.cost)) for block in data.matrices]
    loose = (
        ~assembly.known | (np.arange(len(data.cost)) >= assembly.starts[-1]) | _uncovered(assembly)
    )
    for attempt in range(3):
        duals = [(root @ root.T).ravel() for root in roots]
        slack = gradient - multipliers @ data.rows - sum(z @ m for z, m in zip(duals, maps))
        sizes = (
            np.abs(gradient)
            + np.abs(multipliers) @ abs(data.rows)
            + sum(np.abs(z) @ abs(m) for z, m in zip(duals, maps))
        )
        rounding = ROUNDING_LEVEL * sizes.max(initial=0)
        if np.abs(slack[loose]).max(initial=0) <= rounding:
            break
        if attempt == 2 or not np.isfinite(slack).all():
            return Duality(-np.inf)
        multipliers, roots = _corrected(data, maps, loose, slack, multipliers, roots)
    terms = [
        multipliers * data.rhs,
        *(-z * b.constant.ravel() for z, b in zip(duals, data.matrices) if b.constant is not None),
    ]
    base += sum(term.sum() - ROUNDING * np.abs(term).sum() for term in terms)
    base -= OVERSIZE * unit * np.abs(slack[loose]).sum()
    slack = np.where(loose, 0.0, slack)
    masses, shortfall = _mass_bounds(assembly, data), 0.0
    for index, mass in enumerate(masses):
        noise = ROUNDING * assembly.of_space(sizes, index).sum()
        deficit = max(noise - _floor(assembly, answer, assembly.of_space(slack, index), index), 0.0)
        if np.isfinite(mass) or deficit <= rounding:
            base -= deficit * (mass if np.isfinite(mass) else OVERSIZE * unit)
        else:
            shortfall = max(shortfall, deficit)
    if shortfall and (price := _price_of_mass(assembly, data)):
        return Duality(base / (1 + shortfall / price), 0.0, slack, multipliers)
    return Duality(-np.inf if shortfall or np.isnan(base) else base, shortfall, slack, multipliers)


def tangent_of(data: Data, moments: Array, tangent: Array | None) -> tuple[Array, float]:
    """A linear function that lies below the objective."""
    if data.smooth is None:
        return data.cost, 0.0
    z = data.smooth.argument(moments) if tangent is None else tangent
    try:
        slope = data.smooth.function.derivatives(z, np.zeros((len(z), 1)))[0]
    except np.linalg.LinAlgError:
        return data.cost, -np.inf
    return data.cost + slope @ data.smooth.matrix, data.smooth.function(z) - slope @ (
        z - data.smooth.constant
    )


def _uncovered(assembly: Assembly) -> Array:
    """Moments that pruning left in no matrix, so that their coefficient must vanish."""
    mask = np.zeros(len(assembly.known), dtype=bool)
    for index, (space, localizers) in enumerate(zip(assembly.spaces, assembly.localizers)):
        if assembly.changed and not space.ideal_labels:
            part = assembly.of_space(mask, index)
            part[:] = True
            for one in localizers:
                part[one.columns[one.matrix.indices]] = False
    return mask


def _corrected(
    data: Data, maps: list, loose: Array, slack: Array, multipliers: Array, roots: list[Array]
) -> tuple[Array, list[Array]]:
    """The least change, relative to each dual matrix, that cancels the slack on `loose`."""
    weight = np.abs(multipliers).max(initial=0) or 1.0
    parts = [weight * data.rows[:, loose].toarray().T]
    for matrix, root in zip(maps, roots):
        stack = matrix[:, loose].toarray().T.reshape(-1, *root.shape)
        parts.append((root.T @ stack @ root).reshape(len(stack), -1))
    step = np.linalg.lstsq(np.hstack(parts), slack[loose])[0]
    first, *rest = np.split(step, np.cumsum([part.shape[1] for part in parts])[:-1])
    spectra = [
        np.linalg.eigh(np.eye(len(root)) + change.reshape(root.shape))
        for root, change in zip(roots, rest)
    ]
    return multipliers + weight * first, [
        R @ V * np.sqrt(w.clip(0)) for R, (w, V) in zip(roots, spectra)
    ]


def _floor(assembly: Assembly, answer: Answer, vector: Array, index: int) -> float:
    space = assembly.spaces[index]
    found = Decomposition.of(assembly, answer, vector, 0.0, index)
    if space.setting.box is not None:
        return found.floor
    polynomial = Polynomial(dict(zip(space.index, map(rational, vector.tolist()))))
    proof = with_free_floor(space.setting, polynomial, found)
    if proof or not polynomial.degree:
        return to_float(proof.floor if proof else polynomial.offset)
    # The Gram matrices at hand are too near singular: bound this one polynomial afresh.
    height, polynomial = polynomial.height, polynomial / polynomial.height
    alone = Assembly([space], Data.of_polynomial(space.vector(polynomial), True), pruned=True)
    proof = None if alone.impossible else best_floor(alone, polynomial, Solver())
    return to_float(proof.floor * height) if proof else -np.inf


def _mass_bounds(assembly: Assembly, data: Data) -> Array:
    """The bound on each mass from constraints sum of a_i mass_i <= b, with no a_i negative."""
    width, places = len(data.cost), assembly.starts[:-1]
    linear = [
        (-block.spread(width).toarray(), block.constant[0])
        for block in data.matrices
        if block.size == 1 and block.constant is not None
    ]
    dense = data.rows.toarray()
    rows, limits = map(np.concatenate, zip((dense, data.rhs), (-dense, -data.rhs), *linear))
    on_masses = rows[:, places]
    usable = (np.count_nonzero(rows, axis=1) == (on_masses > 0).sum(axis=1))[:, None] & (
        on_masses > 0
    )
    ratios = np.divide(
        limits[:, None], on_masses, out=np.full(on_masses.shape, np.inf), where=usable
    )
    return ratios.min(axis=0, initial=np.inf).clip(0)


def _price_of_mass(assembly: Assembly, data: Data) -> float:
    """A c > 0 with objective >= c * total mass, as for a total variation; else 0."""
    prices = data.cost[assembly.starts[:-1]]
    plain = np.count_nonzero(data.cost) == len(prices) and (
        data.smooth is None or data.smooth.block is None
    )
    return max(float(prices.min()), 0.0) if plain else 0.0
