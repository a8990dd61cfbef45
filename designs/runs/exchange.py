"""Annealed exchange of runs against candidates, with or without blocks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg as la

from lasserre.common import Array, Kiefer

from ..problem.limits import DesignLimits
from ..problem.objective import InformationFunction
from .sweeps import LEAST_GAIN, BlockState, block_moves, block_sweeps, gains_of, sweeps

REFRESH = 8  # Sweeps between two computations from scratch, which clear the updates' rounding.
COLD_SWEEPS = 32
RIDGE = 1e-7  # Lets the exchange start from a singular design. One run adds about 1.
MOST_DRAWS = 12  # Of a prior, for one exchange. Newton's method then uses them all.
GROUPS_TRIED = 2  # For each block in a hot sweep. A cold sweep tries them all.
COLD_SWAPS = 16  # For each run in a cold sweep. A hot sweep tries one.
SWAP_WORK = 1e7  # Over the runs and the entries of M: the swaps that a large design can have.


@dataclass(frozen=True, eq=False)
class Surrogate:
    """What the exchange follows: a weighted sum of log determinants, or of minus log traces.

    Layer k has the regressors of the draw `draws[k]`, times `bases[k]` if there are bases. With
    `roots`, its criterion is the trace of root' M^-1 root.
    """

    draws: Array
    weights: Array
    bases: Array | None = None
    roots: Array | None = None

    @classmethod
    def of(
        cls,
        objective: InformationFunction,
        rows: Array,
        rng: np.random.Generator,
        *,
        by_determinant: bool = False,
    ) -> Surrogate:
        """The criterion itself for D, Ds and q = -1; else a trace with its gradient at `rows`."""
        draws = np.zeros(1, dtype=int)
        weights = np.ones(1)
        if (prior := objective.prior) is not None:
            draws = np.arange(len(prior))
            weights = prior
        if len(draws) > MOST_DRAWS:
            # Systematic sampling covers the prior more evenly than independent draws would.
            marks = (np.arange(MOST_DRAWS) + rng.random()) / MOST_DRAWS
            picked = np.searchsorted(np.cumsum(weights)[:-1], marks)
            draws, counts = np.unique(picked, return_counts=True)
            weights = counts / MOST_DRAWS
        root = objective.root
        tangent: Kiefer | None = None
        if objective.q not in (0, -1) and not by_determinant:
            tangent = objective.at(rows)
        if tangent is not None:
            root = rows.mT @ (rows @ tangent.gradient_root)
        elif by_determinant or (objective.q != -1 and not objective.is_partial):
            return cls(draws, weights)
        roots = root.reshape(-1, *root.shape[-2:])[draws]
        if objective.q != 0:
            return cls(draws, weights, roots=roots)
        # Ds is det M over the determinant of the nuisance terms' own information.
        size, count = root.shape[-2:]
        nuisance = np.array([np.pad(la.null_space(own.T), [(0, 0), (0, count)]) for own in roots])
        bases = np.concatenate([np.broadcast_to(np.eye(size), nuisance.shape), nuisance])
        return cls(np.tile(draws, 2), np.append(weights, -weights), bases)

    def __call__(self, values: Array) -> Array:
        """The layers `(layers, k, p)` of the regressors at k points."""
        layers = (values[None] if values.ndim == 2 else values)[self.draws]
        return layers if self.bases is None else layers @ self.bases

    def kernel(self, extra: int) -> Array:
        """The matrices K, with zeros for `extra` regressors that do not count."""
        if self.roots is None:
            return np.empty((len(self.draws), 0, 0))
        return np.pad(self.roots @ self.roots.mT, [(0, 0), (0, extra), (0, extra)])


class Exchange:
    """`values` are the regressors of the candidates, and `given` those of the runs that stay."""

    def __init__(self, surrogate: Surrogate, values: Array, given: Array, ridge: float) -> None:
        self._table = np.ascontiguousarray(surrogate(values).mT)
        rows = surrogate(given)
        self._given = rows.mT @ rows + max(ridge, RIDGE) * np.eye(rows.shape[2])
        self._fixed = np.empty(0), surrogate.weights, surrogate.kernel(0)

    def _state(self, chosen: Array, repeats: Array) -> tuple[Array, Array]:
        """M^-1, and each candidate's x' M^-1 x and x' M^-1 K M^-1 x."""
        inverse = _inverse(self._given, self._table[..., chosen].mT, repeats)
        images = inverse @ self._table
        own = np.zeros((len(images), 2, images.shape[2]))
        own[:, 0] = np.einsum("kpn,kpn->kn", images, self._table)
        if (kernel := self._fixed[2]).size:
            own[:, 1] = np.einsum("kpn,kpn->kn", images, kernel @ images)
        return inverse, own

    def annealed(
        self,
        chosen: Array,
        repeats: Array,
        available: Array,
        heats: Array,
        rng: np.random.Generator,
        limits: DesignLimits,
        cold_sweeps: int = COLD_SWEEPS,
    ) -> Array:
        """One sweep at each heat, then sweeps until no exchange gains.

        Each entry of `chosen` stands for `repeats` runs. `available` counts unused candidates.
        """
        chosen = chosen.astype(np.int64)
        repeats = repeats.astype(float)
        available = available.copy()
        count = self._table.shape[2]
        noise = rng.gumbel(size=2 * count + 4096)
        # The first sweep may start from a singular design, and so leaves more rounding.
        schedule = np.append(heats, np.zeros(cold_sweeps))
        batch = REFRESH if limits.time_limit is None or self._table.size < 1e5 else 1
        for part in np.split(schedule, [1, *range(2, len(schedule), batch)]):
            offsets = rng.integers(len(noise) - count, size=(len(part), len(chosen)))
            state = (*self._state(chosen, repeats), chosen, repeats, available)
            changes = sweeps(self._table, *self._fixed, *state, part, noise, offsets)
            if limits.expired or (not changes and not part[-1:].any()):
                break
        return chosen

    def gains(self, chosen: Array) -> Array:
        """The gain of every exchange, `(runs, candidates)`."""
        _, size, count = self._table.shape
        state = self._state(chosen, np.ones(len(chosen)))
        scratch = np.zeros((3, size)), np.zeros((3, count))
        gains = np.empty((len(chosen), count))
        for row, column in zip(gains, chosen.tolist()):
            gains_of(self._table, *self._fixed, *state, column, 1.0, *scratch, row)
        return gains


class BlockPlan(NamedTuple):
    """Settings in the order of their `blocks`, each the candidate `chosen` of its block's group.

    A setting stands for `repeats` runs. Only the blocks in `movable` may change their group.
    """

    chosen: Array
    repeats: Array
    blocks: Array
    groups: Array
    movable: Array


class BlockedExchange:
    """The blocks' effects are further regressors, `shifts`, with the information `beforehand`.

    `values` are the regressors of `group_count` groups of candidates, all of one length. `given`
    are those of the runs that stay, which lie in `given_blocks`.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        values: Array,
        group_count: int,
        given: Array,
        given_blocks: Array,
        effects: tuple[Array, float],
        ridge: float,
    ) -> None:
        shifts, beforehand = effects
        self._shifts = np.ascontiguousarray(shifts)
        layers = surrogate(values)
        size = layers.shape[2]
        grouped = layers.reshape(len(layers), group_count, -1, size)
        self._table = np.ascontiguousarray(grouped.transpose(1, 0, 3, 2))
        rows = self._extended(surrogate(given), given_blocks)
        diagonal = np.append(np.full(size, ridge), np.full(shifts.shape[1], beforehand))
        self._given = rows.mT @ rows + np.diag(np.maximum(diagonal, RIDGE))
        self._fixed = (
            self._table,
            self._shifts,
            surrogate.weights,
            surrogate.kernel(shifts.shape[1]),
        )

    def _extended(self, layers: Array, blocks: Array) -> Array:
        shifts = self._shifts[blocks]
        return np.concatenate([layers, np.broadcast_to(shifts, (len(layers), *shifts.shape))], 2)

    def annealed(
        self,
        plan: BlockPlan,
        available: Array,
        heats: Array,
        rng: np.random.Generator,
        limits: DesignLimits,
        cold_sweeps: int,
    ) -> BlockPlan:
        """As `Exchange.annealed`. Whole blocks change their group too, and runs change blocks."""
        chosen, blocks, groups = (
            a.astype(np.int64) for a in (plan.chosen, plan.blocks, plan.groups)
        )
        repeats = plan.repeats.astype(float)
        available = available.copy()
        group_count, _, _, count = self._table.shape
        starts = np.searchsorted(blocks, np.arange(len(groups) + 1))
        noise = rng.gumbel(size=2 * count + 4096)
        schedule = np.append(heats, np.zeros(cold_sweeps))
        swaps = int(np.clip(SWAP_WORK / (len(chosen) * self._given.size), 1, COLD_SWAPS))
        offsets = rng.integers(len(noise) - count, size=(len(schedule), len(chosen)))
        hot = self._trials(plan, len(heats), min(GROUPS_TRIED, group_count - 1), 1, rng)
        luck = rng.logistic(size=(len(heats), hot[0].shape[1] + hot[1].shape[1]))
        for sweep, heat in enumerate(schedule):
            if sweep < 2 or not sweep % REFRESH:
                runs = self._table[groups[blocks], :, :, chosen].swapaxes(0, 1)
                inverse = _inverse(self._given, self._extended(runs, blocks), repeats)
                state = BlockState(*self._fixed, inverse, chosen, repeats, blocks, starts, groups)
            chance = schedule[sweep : sweep + 1], noise, offsets[sweep]
            changes = block_sweeps(state, available, *chance)
            if heat:
                trials = hot[0][sweep], hot[1][sweep], heat * luck[sweep]
            else:
                cold = self._trials(plan, 1, group_count * (group_count > 1), swaps, rng)
                bars = np.full(cold[0].shape[1] + cold[1].shape[1], LEAST_GAIN)
                trials = cold[0][0], cold[1][0], bars
            changes += block_moves(state, *trials)
            if limits.expired or not (changes or heat):
                break
        return plan._replace(chosen=chosen, groups=groups)

    def _trials(
        self, plan: BlockPlan, count: int, groups: int, swaps: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """For `count` sweeps, so many groups to try for each block, and partners for each run."""
        group_count = len(self._table)
        blocks = np.tile(np.repeat(plan.movable, groups), (count, 1))
        if groups == group_count:
            targets = np.tile(np.arange(group_count), (count, len(plan.movable)))
        else:
            targets = rng.integers(group_count, size=blocks.shape)
        pairs = rng.integers(len(plan.chosen), size=(count, swaps * len(plan.chosen), 2))
        return np.stack([blocks, targets], axis=2).astype(np.int64), pairs


def _inverse(given: Array, runs: Array, repeats: Array) -> Array:
    inverse = np.linalg.inv(given + runs.mT * repeats @ runs)
    return np.ascontiguousarray((inverse + inverse.mT) / 2)
