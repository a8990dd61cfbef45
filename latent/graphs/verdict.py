"""The status of a selected graph."""

from dataclasses import dataclass

import numpy as np

from lasserre.common import Array

from .commutant import generic_dimension
from .commutator import Commutator
from .elimination import EliminationStep
from .evidence import FIT_LEVEL, SAFE_MARGIN, misfit, rival
from .selectors import SelectedEdges, prune

RIVAL_LEVEL = 2e-3  # Below this p-value, the data exclude any second solution.
RIVAL_START = 800  # A second graph is sought among so many of the likeliest edges.
SURE = 3.0  # Standard errors.
DENSE = 0.5  # With more than this share of the candidate edges, sparsity settles nothing.


@dataclass(frozen=True)
class GraphVerdict:
    status: str
    message: str
    pvalue: float
    unique: bool
    alternative: EliminationStep | None = None


def judge(
    form: Commutator, choice: SelectedEdges, weakest: float, threshold: float | None
) -> GraphVerdict:
    """Check a support on the weighted form. There is no `threshold` if nothing was selected."""
    support = choice.support
    entries = form.entries
    w = form.solve(support, choice.normal)[0]
    pvalue = misfit(form, support, w)[1]
    unique = rival(form) < RIVAL_LEVEL

    def verdict(
        status: str, message: str, alternative: EliminationStep | None = None
    ) -> GraphVerdict:
        return GraphVerdict(status, message, pvalue, unique and alternative is None, alternative)

    remedy = "forbid more edges, or bring more data"
    if pvalue < FIT_LEVEL:
        return verdict(
            "misfit",
            f"the graph found does not commute with K within its noise (p = {pvalue:.1g}): "
            "no sparse graph has K's eigenspaces, or a true edge or loop is forbidden, or the "
            "noise is understated, or the data are too few to find the graph",
        )
    if threshold is None:
        if unique:
            return verdict("identified", "no other weights on these edges commute with K")
        return verdict("unidentified", f"other weights commute with K within its noise; {remedy}")
    if not unique and (other := _alternative(form, support, w, threshold)) is not None:
        return verdict(
            "unidentified",
            f"another graph, with {len(other.support)} edge(s), commutes with K as well as this "
            f"one with {len(support)}: see `alternative`. The model is not identifiable, or "
            f"eigenvalues of K are equal within its noise; {remedy}",
            other,
        )
    pattern = entries.matrices(np.ones(len(support)), support) != 0
    if (dimension := generic_dimension(pattern, entries.forbidden, np.random.default_rng(0))) > 1:
        unique = False
        return verdict(
            "unidentified",
            f"the graph found is not identifiable: whatever its weights, {dimension} independent "
            f"admissible matrices have its eigenspaces; {remedy}",
        )
    if form.singular:
        return verdict("unidentified", "other graphs commute with K exactly; forbid more edges")
    if weakest < threshold + SAFE_MARGIN:
        return verdict(
            "weak",
            f"the weakest edge has statistic {weakest:.1f}, near the threshold {threshold:.1f}: it "
            "may be false, and others like it may be missing; bring more data",
        )
    others, weights, errors = form.additions(support, choice.normal)
    reach = (np.abs(weights) + SURE * errors) / np.median(np.abs(w))
    if reach.max(initial=0) > 1:
        edge = entries.pairs([others[np.argmax(reach)]])[0]
        return verdict(
            "weak", f"the data do not exclude an edge {edge} as heavy as those found; {remedy}"
        )
    if unique:
        return verdict("identified", "every edge is clear, and no other graph commutes with K")
    if len(support) > DENSE * len(entries):
        return verdict("unidentified", f"other graphs commute with K within its noise; {remedy}")
    return verdict(
        "identified",
        "every edge is clear, and no second sparse graph was found; dense ones are not excluded",
    )


def _alternative(
    form: Commutator, support: Array, w: Array, threshold: float
) -> EliminationStep | None:
    """A clear graph that fits, under a normalisation that excludes the multiples of w."""
    found = np.zeros(len(form.entries))
    found[support] = w / np.linalg.norm(w)
    across = form.flattest - np.outer(form.flattest @ found, found)
    normal = across[np.argmax(np.linalg.norm(across, axis=1))]
    start = np.union1d(support, np.argsort(-np.abs(normal))[:RIVAL_START])
    step = prune(form, start, normal, threshold)
    clear = step.statistic > threshold + SAFE_MARGIN
    return step if clear and misfit(form, step.support, step.weights)[1] > FIT_LEVEL else None
