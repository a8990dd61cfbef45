"""Sparsity: groups of variables whose moments a relaxation keeps together.

In the correlative cliques of Waki, Kim, Kojima and Muramatsu, each term of the objective and each
whole constraint lies in one clique. In the finer cliques of terms, only each term does. A long
constraint is then one scalar inequality, and variables that occur linearly join no matrix at all.
Where terms of a high degree link so many variables that even those cliques are large, each such
term can have a clique of its own.
"""

import heapq
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations

from ..algebra.polynomial import Terms, degree_of
from .blocks import Clique

Group = tuple[int, ...]
# Overlapping cliques that are larger than this cost more than their union does.
LARGEST_BAG = 130


def correlative_cliques(
    objectives: Iterable[Terms], constraints: Iterable[Terms], variables: Sequence[int], order: int
) -> list[Clique]:
    groups = {p.variables for p in constraints}
    if tuple(variables) not in groups:
        groups.update(tuple([j for j, _ in word]) for p in objectives for word in p.terms)
    return [Clique(group, 2 * order) for group in chordal_cliques(groups, variables)]


def _nonlinear_supports(polynomials: Iterable[Terms]) -> dict[Group, int]:
    """The variables of each term that is not linear, and the highest degree of such a term."""
    degrees: dict[Group, int] = {}
    for p in polynomials:
        for word in p.terms:
            if (degree := degree_of(word)) > 1:
                group = tuple([j for j, _ in word])
                degrees[group] = max(degrees.get(group, 0), degree)
    return degrees


def term_cliques(polynomials: Iterable[Terms], variables: Sequence[int]) -> list[Clique]:
    """Each clique has the least order that holds its own terms."""
    degrees = _nonlinear_supports(polynomials)
    nonlinear = {j for group in degrees for j in group}
    high: dict[int, list[tuple[Group, int]]] = {}
    for group, degree in degrees.items():
        if degree > 2:
            high.setdefault(group[0], []).append((group, degree))
    cliques = []
    for group in chordal_cliques(degrees, sorted(nonlinear)) if nonlinear else ():
        members = set(group)
        own = [d for j in group for other, d in high.get(j, ()) if members.issuperset(other)]
        cliques.append(Clique(group, (max(own, default=2) + 1) // 2 * 2))
    return cliques + [Clique((j,), 1) for j in variables if j not in nonlinear] or [Clique((), 2)]


def support_cliques(polynomials: Sequence[Terms], cliques: Sequence[Clique]) -> list[Clique]:
    """The cliques of terms at order 1, and the variables of each higher term at its own order."""
    result = [clique._replace(degree=min(clique.degree, 2)) for clique in cliques]
    homes: dict[int, list[Clique]] = {}
    supports = _nonlinear_supports(polynomials)
    for group in sorted(supports, key=len, reverse=True):
        degree = (supports[group] + 1) // 2 * 2
        fitting = (one for one in homes.get(group[0], ()) if one.degree >= degree)
        if degree > 2 and not any(set(group).issubset(one.variables) for one in fitting):
            result.append(Clique(group, degree))
            for j in group:
                homes.setdefault(j, []).append(result[-1])
    return result


def chordal_cliques(groups: Collection[Group], variables: Sequence[int]) -> list[Group]:
    """The maximal cliques of a chordal graph in which each group is connected.

    Each meets those before it inside one of them, which is the running intersection property.
    The graph comes from minimum-degree elimination; networkx's routines are quadratic.
    """
    neighbours: dict[int, set[int]] = {j: set() for j in variables}
    for group in groups:
        if len(group) == len(neighbours):
            return [tuple(variables)]
        for i, j in combinations(group, 2):
            neighbours[i].add(j)
            neighbours[j].add(i)
    queue = [(len(near), vertex) for vertex, near in neighbours.items()]
    heapq.heapify(queue)
    bags: dict[int, frozenset[int]] = {}
    while queue:
        degree, vertex = heapq.heappop(queue)
        if vertex not in neighbours or len(neighbours[vertex]) != degree:
            continue
        if degree == len(neighbours) - 1 or degree > LARGEST_BAG:
            break
        bags[vertex] = bag = frozenset(neighbours.pop(vertex))
        for other in bag:
            neighbours[other] |= bag
            neighbours[other] -= {vertex, other}
            heapq.heappush(queue, (len(neighbours[other]), other))
    # What is left when the loop stops is one complete graph, or is treated as one.
    cliques = [frozenset(neighbours)]
    place = {cliques[0]: 0}
    for vertex, bag in reversed(bags.items()):
        index = place.pop(bag, len(cliques))
        cliques[index : index + 1] = [bag | {vertex}]
        place[cliques[index]] = index
    return [tuple(sorted(clique)) for clique in cliques]
