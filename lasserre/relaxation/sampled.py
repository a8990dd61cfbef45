"""The sampled form of a measure's blocks, on nodes that satisfy its equalities."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..algebra.basis import Basis
from ..algebra.nodes import box_nodes, candidates_for, unisolvent_rows
from ..algebra.system import System
from ..common import Array
from ..sdp.sampling import Nodes, Sampling
from ..sets.scaled import ScaledSet
from ..structure.passes import Structure

# Points that interpolate worse than this have missed part of the variety.
LEAST_PIVOT = 1e-7
# With more variables than this, projecting the candidates costs more than sampling saves.
VARIETY_DIM = 10


def sampled_form(structure: Structure, free: Array) -> Sampling | None:
    """For a single clique in a box, whose moments at the places `free` are the variables."""
    module = structure.module
    (clique,) = structure.space.cliques
    whole = structure.space.basis(clique)
    numbers = {variable: j for j, variable in enumerate(clique.variables)}
    if not module.equalities:
        nodes = _in_box(whole, whole.subset(free))
    elif whole.dim <= VARIETY_DIM and structure.space.elimination is not None:
        variety = ScaledSet(
            [], [h.scaled.renumbered(numbers) for h in module.equalities], whole.dim
        )
        points, arrived = variety.project(candidates_for(whole.dim, 2 * len(free)), steps=20)
        inside = arrived & (np.abs(points).max(axis=1) <= 1 + 0.5 / clique.degree**2)
        nodes = _chosen(points[inside], whole.subset(free))
    else:
        return None
    if nodes is None:
        return None
    generators = [block.generator.polynomial.renumbered(numbers) for block in structure.matrices]
    values = System(generators, whole.dim).values(nodes.points).T
    pairs = zip(values, structure.matrices)
    return Sampling(nodes, [(g, *nodes.orthonormal(block.basis)) for g, block in pairs])


@lru_cache(maxsize=6)
def _in_box(whole: Basis, basis: Basis) -> Nodes | None:
    if basis is whole:
        return Nodes(box_nodes(basis.dim, basis.degree), basis)
    return _chosen(candidates_for(basis.dim, len(basis)), basis)


def _chosen(candidates: Array, basis: Basis) -> Nodes | None:
    if len(candidates) < len(basis):
        return None
    rows, pivot = unisolvent_rows(basis.values(candidates))
    return Nodes(candidates[rows], basis) if pivot > LEAST_PIVOT else None
