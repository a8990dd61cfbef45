"""From a matrix and its noise to a graph: select, estimate, judge."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
from scipy.special import ndtri, stdtrit

from lasserre.common import Array, Seed, as_count, as_number, one_of, one_thread, spawn_seeds

from .commutant import RANK_TOL, commutant
from .commutator import Commutator, ratio
from .entries import Entries, forbidden_mask
from .evidence import FIT_LEVEL, isotropy
from .exhaustive import sparsest
from .results import GraphFit
from .selectors import SelectedEdges, backward, boosted, plain_normal, stepwise
from .sources import MOST_VERTICES, EstimateSource
from .verdict import judge

METHODS = ("stepwise", "backward", "boosted", "l0", "fixed")
MOST_CANDIDATES = 8000  # All pairs of 127 vertices. Time grows as the cube of this number.


@dataclass(frozen=True)
class GraphOptions:
    """The keywords that every front end takes; `graph_from_samples` describes them."""

    method: str
    forbidden: Any
    allowed: Any
    loops: bool
    alpha: float
    threshold: float | None
    lam: float | None
    splits: int
    seed: Seed
    n_jobs: int | None

    def __post_init__(self) -> None:
        one_of(self.method, "method", METHODS)
        as_number(self.alpha, "alpha", above=0, below=1)
        as_count(self.splits, "splits")
        if not isinstance(self.seed, np.random.Generator):  # Checking would advance it.
            spawn_seeds(self.seed, 0)
        if self.threshold is not None:
            as_number(self.threshold, "threshold", above=0)
        if self.lam is not None:
            as_number(self.lam, "lam", above=0)
            one_of(self.method, "method, when lam is given,", ["l0"])


def candidates(labels: Sequence[Hashable], forbidden: Any, loops: bool, allowed: Any) -> Entries:
    mask = forbidden_mask(labels, forbidden, loops, allowed)
    if mask.all():
        raise ValueError("every edge is forbidden")
    if not mask.diagonal().any():
        raise ValueError(
            "every loop is allowed, so the identity commutes with K and no graph is identifiable; "
            "forbid at least one pair (i, i)"
        )
    return Entries.of(~mask, labels)


def refuse_large(entries: Entries) -> None:
    size = len(entries.labels)
    count = len(entries)
    if count > MOST_CANDIDATES or size > MOST_VERTICES:
        gigabytes = 8e-9 * count * (4 * count + size**2)
        raise ValueError(
            f"{size} vertices with {count:,} candidate edges would need about {gigabytes:.1f} GB; "
            f"the limits are {MOST_VERTICES} and {MOST_CANDIDATES:,}. Narrow the search with "
            "`allowed` or `forbidden`, or treat independent groups of vertices one by one"
        )


@one_thread()
def recover(source: EstimateSource, options: GraphOptions) -> GraphFit:
    entries = candidates(source.labels, options.forbidden, options.loops, options.allowed)
    refuse_large(entries)
    method = options.method
    threshold = options.threshold
    if (pvalue := isotropy(source.estimate)) > FIT_LEVEL:
        message = (
            "K is a multiple of the identity, within its noise, and so commutes with every graph: "
            "there are no edges, or too few samples to see them"
        )
        empty = nx.empty_graph(entries.labels)
        return GraphFit(empty, "unidentified", message, method, np.eye(0), None, pvalue, False)
    if threshold is None:
        freedom = source.estimate.noise.freedom
        level = options.alpha / (2 * len(entries))
        threshold = -float(ndtri(level) if freedom == np.inf else stdtrit(freedom, level))
    weighted = Commutator(source.estimate, entries, weighted=True)
    form = (
        weighted if method == "stepwise" else Commutator(source.estimate, entries, weighted=False)
    )
    if method == "stepwise":
        choice = stepwise(form, threshold)
    elif method == "backward":
        choice = backward(form, threshold)
    elif method == "boosted":
        choice = boosted(form, weighted, source.halve, options.splits, options.seed, options.n_jobs)
    elif method == "l0":
        choice = sparsest(form, threshold, options.lam)
    else:
        choice = SelectedEdges(np.arange(len(entries)), plain_normal(form))

    w, H = form.solve(choice.support, choice.normal)
    noise = form.influence(H, choice.support, form.rotated(w, choice.support))
    covariance = noise @ noise.T
    errors = np.sqrt(covariance.diagonal())
    level_used = None if method == "fixed" else threshold
    verdict = judge(weighted, choice, float(np.abs(ratio(w, errors)).min()), level_used)
    other = verdict.alternative
    return GraphFit(
        _graph(entries, choice.support, w, errors),
        verdict.status,
        verdict.message,
        method,
        covariance / np.abs(w).mean() ** 2,
        level_used,
        verdict.pvalue,
        verdict.unique,
        None if other is None else _graph(entries, other.support, other.weights, None),
    )


def recover_exactly(K: Array, entries: Entries) -> GraphFit:
    """The one admissible matrix that commutes with a K that has no noise."""
    dimension, margin, W = commutant(K, entries.forbidden)
    if dimension == 0:
        raise ValueError(
            "no admissible matrix commutes with K exactly. If K is an estimate, describe its noise "
            "with n_samples, covariance or replicates"
        )
    if dimension > 1:
        raise ValueError(
            f"the graph is not identifiable: {dimension} independent admissible matrices commute "
            "with K. Forbid more edges, or describe a small noise to get a sparse one of them"
        )
    w = W[entries.rows, entries.cols]
    # Whatever is left on the forbidden entries measures the rounding error in the others.
    rounding = max(RANK_TOL, 100 * np.abs(W[entries.forbidden]).max() / margin)
    support = np.flatnonzero(np.abs(w) >= min(rounding, np.abs(w).max()))
    zeros = np.zeros(len(support))
    graph = _graph(entries, support, w[support], zeros)
    message = "no other admissible matrix commutes with K"
    return GraphFit(graph, "identified", message, "exact", np.diag(zeros), None, 1.0, True)


def _graph(entries: Entries, support: Array, w: Array, errors: Array | None) -> nx.Graph:
    scale = np.abs(w).mean() * (-1 if w.sum() < 0 else 1)
    graph = nx.Graph()
    graph.add_nodes_from(entries.labels)
    for k, edge in enumerate(entries.pairs(support)):
        graph.add_edge(*edge, weight=float(w[k] / scale))
        if errors is not None:
            weight = float(w[k] / scale)
            error = float(errors[k] / abs(scale))
            statistic = weight / error if error else np.copysign(np.inf, weight)
            graph.edges[edge].update(stderr=error, statistic=statistic)
    return graph
