"""Whether a graph is determined by its eigenspaces."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import networkx as nx
import numpy as np

from lasserre.common import (
    Seed,
    Summary,
    as_count,
    as_number,
    one_thread,
    parallel_map,
    spawn_seeds,
)

from .commutant import commutant, generic_dimension
from .entries import as_symmetric, forbidden_mask

MOST_GENERIC = 500  # Vertices. Exact arithmetic costs N**4.


@dataclass(frozen=True, repr=False, eq=False)
class Identifiability(Summary):
    """Whether the multiples of W are the only admissible matrices that commute with it.

    `dimension` is that of the space of such matrices. `margin` is the smallest singular value
    that was counted as nonzero, or None if the arithmetic was exact. The result is true if W is
    identifiable.

    >>> import latent, networkx as nx
    >>> result = latent.identifiability(nx.path_graph(6))
    >>> bool(result), result.dimension
    (False, 3)
    """

    identifiable: bool
    dimension: int
    margin: float | None

    def __bool__(self) -> bool:
        return self.identifiable

    def _summary(self) -> dict[str, Any]:
        rows = {"identifiable": self.identifiable, "dimension": self.dimension}
        return rows if self.margin is None else {**rows, "margin": self.margin}


def identifiability(
    graph: Any, *, forbidden: Any = None, loops: bool = False, generic: bool = False, seed: Seed = 0
) -> Identifiability:
    """Is this weighted graph determined, up to scale, by its eigenspaces and its known zeros?

    `graph` is a networkx graph or a symmetric matrix. `forbidden` lists the entries known to be
    zero: pairs of vertices, a graph or a boolean matrix. The diagonal is forbidden too, unless
    `loops`. With `generic`, the answer is for almost all weights on the same edges, and is
    computed exactly from random ones.

    >>> import latent, networkx as nx
    >>> complete = nx.complete_graph(5)
    >>> latent.identifiability(complete).dimension  # equal weights repeat an eigenvalue
    6
    >>> latent.identifiability(complete, generic=True).identifiable
    True
    """
    W, labels = as_symmetric(graph, "graph")
    mask = forbidden_mask(labels, forbidden, loops)
    if W[mask].any():
        i, j = np.argwhere(mask & (W != 0))[0]
        hint = "; pass loops=True to allow loops" if i == j and not loops else ""
        raise ValueError(f"graph has the forbidden edge {(labels[i], labels[j])}{hint}")
    margin = None
    if generic:
        _refuse_large(len(W))
        dimension = generic_dimension(W != 0, mask, np.random.default_rng(spawn_seeds(seed, 1)[0]))
    else:
        dimension, margin, _ = commutant(W, mask)
    return Identifiability(dimension == int(W.any()), dimension, margin)


def _refuse_large(size: int) -> None:
    if size > MOST_GENERIC:
        raise ValueError(
            f"the exact test takes at most {MOST_GENERIC} vertices, not {size} (it would cost "
            f"{size**4:.0e} operations); test given weights instead, with generic=False"
        )


def kite(n_vertices: int) -> nx.Graph:
    """The kite: a path on 0, ..., N - 1 whose last three vertices form a triangle.

    Any graph that contains a kite through all its vertices is identifiable for almost all weights.

    >>> import latent
    >>> list(latent.kite(5).edges)
    [(0, 1), (1, 2), (2, 3), (2, 4), (3, 4)]
    """
    size = as_count(n_vertices, "n_vertices", at_least=3)
    graph = nx.path_graph(size)
    graph.add_edge(size - 3, size - 1)
    return graph


def erdos_renyi_threshold(n_vertices: int) -> float:
    """`log(N) / N`: the edge probability above which large random graphs are identifiable.

    >>> import latent
    >>> round(latent.erdos_renyi_threshold(50), 4)
    0.0782
    """
    size = as_count(n_vertices, "n_vertices", at_least=2)
    return math.log(size) / size


def identifiable_fraction(
    n_vertices: int, p: float, *, draws: int = 100, seed: Seed = 0, n_jobs: int | None = None
) -> float:
    """The share of Erdos-Renyi graphs G(N, p), with generic weights, that are identifiable.

    >>> import latent
    >>> threshold = latent.erdos_renyi_threshold(30)
    >>> [latent.identifiable_fraction(30, c * threshold, draws=10) for c in (0.3, 3)]
    [0.0, 1.0]
    """
    size = as_count(n_vertices, "n_vertices", at_least=2)
    _refuse_large(size)
    draw = partial(_random_graph_passes, size, as_number(p, "p", at_least=0, at_most=1))
    seeds = spawn_seeds(seed, as_count(draws, "draws"))
    return float(np.mean(parallel_map(draw, seeds, n_jobs=n_jobs, description="random graphs")))


@one_thread()
def _random_graph_passes(size: int, p: float, seed: np.random.SeedSequence) -> bool:
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((size, size)) < p, 1)
    support = upper | upper.T
    if (~support.any(axis=0)).sum() >= 2:
        return False  # An edge between two isolated vertices commutes with the rest.
    return generic_dimension(support, np.eye(size, dtype=bool), rng) == 1
