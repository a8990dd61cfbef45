"""Structure that makes a relaxation smaller: cliques of variables, and sign symmetries."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from ..common import Array
from ..polynomials.exact import Monomial, Polynomial

Clique = tuple[int, ...]


def find_cliques(
    objective: Polynomial, constraints: Iterable[Polynomial], dim: int
) -> list[Clique]:
    """The maximal cliques of a chordal extension of the interaction graph.

    Each meets those before it inside one of them (the running intersection property).
    """
    import networkx as nx

    graph = nx.empty_graph(dim)
    groups = {tuple(j for j, _ in monomial) for monomial in objective.terms}
    for group in groups | {g.variables for g in constraints}:
        graph.add_edges_from(combinations(group, 2))
    # Minimum-degree elimination. networkx's own chordal routines are quadratic in the vertices.
    queue = [(graph.degree(vertex), vertex) for vertex in graph]
    heapq.heapify(queue)
    bags: dict[int, frozenset[int]] = {}
    while queue:
        degree, vertex = heapq.heappop(queue)
        if vertex in graph and graph.degree(vertex) == degree:
            bags[vertex] = frozenset(graph[vertex])
            graph.add_edges_from(combinations(bags[vertex], 2))
            graph.remove_node(vertex)
            for neighbour in bags[vertex]:
                heapq.heappush(queue, (graph.degree(neighbour), neighbour))
    cliques: list[frozenset[int]] = []
    place: dict[frozenset[int], int] = {}
    for vertex, neighbours in reversed(bags.items()):
        index = place.pop(neighbours, len(cliques))
        cliques[index : index + 1] = [neighbours | {vertex}]
        place[cliques[index]] = index
    return [tuple(sorted(clique)) for clique in cliques]


def sign_symmetries(
    invariant: Iterable[Polynomial], equalities: Sequence[Polynomial], dim: int
) -> Array:
    """A basis (rows of 0 or 1) of the flips that keep the polynomials, and each h up to sign."""

    def odd(monomial: Monomial) -> int:
        return sum(1 << j for j, power in monomial if power % 2)

    def conditions() -> Iterable[int]:
        for h in equalities:
            yield from (odd(monomial) ^ odd(next(iter(h.terms))) for monomial in h.terms)
        yield from (odd(monomial) for p in invariant for monomial in p.terms)

    flips = [1 << j for j in range(dim)]
    for condition in conditions():
        broken = [flip for flip in flips if (flip & condition).bit_count() % 2]
        if broken:
            flips = [f ^ broken[0] if f in broken else f for f in flips if f != broken[0]]
        if not flips:
            break
    return np.array([[flip >> j & 1 for j in range(dim)] for flip in flips], int).reshape(-1, dim)
