"""The reasons for which `recover` calls its own fit a misfit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from lasserre.common import Seed
from lasserre.sliding import Atoms

from ..estimators.blasso import Blasso
from ..estimators.fit import LeastSquares
from ..inputs import Observations, kind_of
from ..operators.duals import point_heights
from ..thresholds import explained_share
from .misfit import CHANCE, residual_fault
from .selection import SpikeSelection
from .stepwise import ROUGH

CARPET = 4  # It takes at least this many spikes to mimic a smooth background.
WORTH_A_CLIMB = 0.5  # A rival whose score is worse by less than this may yet win, once refitted.
ONE_SOURCE = 3.0  # In resolutions. Spikes this near a stronger one may only mend its shape.
MENDED = 0.3  # Another blur is worth a search if it explains this share of what those spikes do.
FEW_TERMS = 0.25  # It may have this share of the degrees of freedom.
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
        return (
            self._peak()
            or self._undetermined()
            or self._background()
            or self._blur()
            or self._residual()
        )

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

    def _blur(self) -> str:
        if self._data.single.has_blur_changes and len(self._atoms):
            score = self._selection.score(self._fit)
            if any(rival < score for rival in self._scores_under_other_blurs()):
                return "the sources are not shaped like the psf: check it"
        return ""

    def _scores_under_other_blurs(self) -> Iterator[float]:
        """Of one spike for each source, beside more and more terms that change the shape of all.

        A wrong blur leaves a white residual once extra spikes have mended each source. These terms
        mend all sources at once, and are charged what they would explain of noise by chance.
        """
        data = self._data
        op = data.single
        plain = self._sources()
        if not len(plain.atoms):
            return
        mended = MENDED * (plain.variance - self._fit.variance)
        factors = np.where(op.observed, data.factors, 1)[:, None]
        constant = np.ones((op.size, int(op.trend is not None)))
        for changes in op.blur_changes(plain.atoms):
            terms = changes.shape[1] * data.op.snapshots
            if terms > FEW_TERMS * data.op.values:
                return
            charge = special.chdtri(terms, CHANCE) / data.op.values
            selection = self._select(data.beside(np.column_stack([constant, changes / factors])))
            rival = selection.evaluate(plain.atoms)
            # Spikes that were fitted under the wrong blur understate the gain.
            if rival.variance < (1 - charge / 4) * plain.variance:
                rival = selection.pruned(selection.refit(plain.atoms), ROUGH)
                yield selection.score(rival) + charge
            is_slight = plain.variance - rival.variance < max(charge * plain.variance, mended)
            if is_slight and changes.shape[1] > 1:
                return
        # Some of the spikes that were left out may be true neighbours.
        yield selection.score(selection.climb(rival)) + charge

    def _sources(self) -> LeastSquares:
        """The fit of one spike for each cluster. Its heaviest may be one of a pair that cancels."""
        objective = self._selection.objective
        space = objective.op.space
        points = self._atoms.points
        values = self._selection.evaluate(objective.no_atoms()).correlation(points)
        order = np.argsort(-point_heights(values, objective.kind))
        kept = order[space.thin(points[order], ONE_SOURCE * space.resolution)]
        if len(kept) == len(points):
            return self._fit
        return self._selection.refit(Blasso(objective, 0.0).guess(points[kept], values[kept]))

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
