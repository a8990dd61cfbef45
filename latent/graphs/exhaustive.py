"""The l0 selector, by branch and bound."""

import numpy as np

from lasserre.common import Array

from .commutator import Commutator
from .selectors import SelectedEdges, stepwise

MOST_CANDIDATES = 28  # Eight vertices.


def sparsest(form: Commutator, threshold: float, lam: float | None) -> SelectedEdges:
    """The support S that minimises `min |W K - K W|^2 / |W|^2 + lam * len(S)`, over W on S.

    By default an edge must gain what a statistic of `threshold` would gain in the noisiest
    direction.
    """
    count = len(form.entries)
    if count > MOST_CANDIDATES:
        raise ValueError(
            f"method='l0' would search 2**{count} supports, and takes at most {MOST_CANDIDATES} "
            "candidate edges; forbid more of them, or use method='stepwise'"
        )
    norms = np.where(form.entries.rows == form.entries.cols, 1.0, 2**0.5)
    gram = 2 * form.gram / np.outer(norms, norms)
    pilot = stepwise(form, threshold)
    if lam is None:
        w = form.solve(pilot.support, pilot.normal)[0]
        W = form.rotated(w, pilot.support)
        spreads = np.subtract.outer(W.diagonal(), W.diagonal()) / np.linalg.norm(W)
        lam = (threshold * form.noise.largest(np.abs(spreads))) ** 2
    support = _search(gram, lam, pilot.support)
    normal = np.zeros(count)
    normal[support] = np.linalg.eigh(gram[np.ix_(support, support)])[1][:, 0] * norms[support]
    return SelectedEdges(support, normal)


def _search(gram: Array, lam: float, best: Array) -> Array:
    """Depth first. The smallest eigenvalue only grows as entries leave, which gives the bound."""
    record = np.linalg.eigvalsh(gram[np.ix_(best, best)])[0] + lam * len(best)
    # Each node holds the entries left; its first `fixed` ones stay in all its descendants.
    stack = [(np.arange(len(gram)), 0)]
    while stack:
        support, fixed = stack.pop()
        value = np.linalg.eigvalsh(gram[np.ix_(support, support)])[0]
        if value + lam * len(support) < record:
            best = support
            record = value + lam * len(support)
        if len(support) in (1, fixed) or value + lam * max(fixed, 1) >= record:
            continue
        children = np.array([np.delete(support, k) for k in range(fixed, len(support))])
        values = np.linalg.eigvalsh(gram[children[:, :, None], children[:, None, :]])[:, 0]
        # The dearest removals go first: they have the most descendants, and are cut at once.
        order = np.argsort(-values)
        support = np.concatenate([support[:fixed], support[fixed:][order]])
        for k, child_value in enumerate(values[order], start=fixed):
            if child_value + lam * max(k, 1) < record:
                stack.append((np.delete(support, k), k))
    return np.sort(best)
