"""The reasons for which `recover` calls its own fit a misfit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lasserre.common import Seed
from lasserre.sliding import Atoms

from ..inputs import Observations, kind_of
from ..thresholds import explained_share
from .misfit import CHANCE, residual_fault
from .selection import SpikeSelection

CARPET = 4  # It takes at least this many spikes to mimic a smooth background.
WORTH_A_CLIMB = 0.5  # A rival whose score is worse by less than this may yet win, once refitted.
ABOVE_NOISE = 1.2  # Times the largest singular value of pure noise.


class Diagnosis:
    """Each test returns what is wrong, in words, or nothing. `select` makes the search for data."""

    def __init__(
        self,
        data: Observations,
        select: Callable[[Observations], SpikeSelection],
        atoms: Atoms,
        sigma: float,
        alpha: float,
        seed: Seed,
    ) -> None:
        self._data = data
        self._select = select
        self._selection = select(data)
        self._costs = self._selection.costs
        self._atoms = atoms
        self._fit = self._selection.evaluate(atoms)
        self._sigma = sigma
        self._alpha = alpha
        self._seed = seed

    def fault(self) -> str:
        return self._peak() or self._undetermined() or self._background() or self._residual()

    def _peak(self) -> str:
        """A peak can be left only if the search was not free to put a spike on every one."""
        data = self._data
        widest = kind_of(data.single, False, False)
        if data.kind == widest and len(self._atoms) < self._costs.most:
            return ""
        objective = replace(self._selection.objective, kind=widest)
        selection = SpikeSelection(objective, self._costs, self._selection.floor)
        fit = selection.evaluate(self._atoms)
        best = selection.best_place(fit)
        share = best[1] if best else float(selection.peaks(fit)[1].max(initial=0))
        tube = data.op.tube(widest, self._alpha, self._seed)
        freedom = data.op.values - self._costs.width * len(self._atoms)
        if share <= explained_share(tube, CHANCE, freedom):
            return ""
        why = "there is no room for more spikes"
        if data.kind != widest:
            why = f"its weight is not {'real' if data.kind == 'signed' else 'positive'}"
        return f"a significant peak is left in the residual: {why}"

    def _undetermined(self) -> str:
        """Snapshots of rank r say no more than r of them, and enough spikes can fit any such."""
        data = self._data
        op = data.single
        if not data.op.weight_shape:
            return ""
        sizes = np.linalg.svd(data.y.reshape(op.size, -1), compute_uv=False)
        edge = self._sigma * (op.count**0.5 + data.op.snapshots**0.5)
        rank = max(int(np.count_nonzero(sizes > ABOVE_NOISE * edge)), 1)
        width = rank * (1 + (data.kind == "complex")) + op.freedom
        if len(self._atoms) * width < rank * op.values:
            return ""
        return (
            f"{len(self._atoms)} spikes can fit any snapshots of rank {rank}, so their places mean "
            "nothing: check the operator's gains and positions, or observe more"
        )

    def _background(self) -> str:
        """The strongest spikes beside a smooth background may score better than all the spikes."""
        atoms = self._atoms
        if len(atoms) < CARPET or (smooth := self._data.single.smooth_backgrounds()) is None:
            return ""
        columns, remedy = smooth
        selection = self._select(self._data.beside(columns))
        atoms = atoms[np.argsort(-atoms.masses)]
        counts = np.unique(np.geomspace(1, len(atoms) // 2 + 1, 8).astype(int) - 1)
        rival = min((selection.evaluate(atoms[:count]) for count in counts), key=selection.score)
        # Each column is charged as much as a spike.
        score = self._selection.score(self._fit) - columns.shape[1] * self._costs.steps[0]
        if selection.score(rival) < score + WORTH_A_CLIMB:
            rival = selection.climb(selection.refit(rival.atoms))
        if selection.score(rival) < score and len(rival.atoms) <= len(atoms) - CARPET:
            return f"most spikes only mimic a smooth background: {remedy}"
        return ""

    def _residual(self) -> str:
        data = self._data
        op = data.single
        atoms = self._atoms
        fit = self._fit
        # y less the residual would carry the residual's rounding, and so depend on it.
        signal = fit.dictionary.synthesize(atoms.weights) if len(atoms) else np.zeros_like(data.y)
        rows = [vector.reshape(op.size, -1)[op.observed] for vector in (fit.residual, signal)]
        parts = data.op.snapshots * (1 + op.is_complex)
        fitted = self._costs.width * len(atoms) + parts * op.count - data.op.values
        return residual_fault(rows[0], rows[1], np.flatnonzero(op.observed), parts, fitted)
