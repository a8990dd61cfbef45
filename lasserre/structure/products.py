"""The generators of each clique: its constraints, and products that are redundant but help."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Literal

from ..algebra.basis import Basis, basis_size
from ..algebra.polynomial import Polynomial
from ..sets.basic import BasicSet
from ..sets.box import Box
from .blocks import Clique, GramBlock, distribute
from .module import Constraint, QuadraticModule

# "none" is the textbook relaxation. "linear" adds bounds and products of linear constraints, and
# "all" the products of all pairs of constraints, where those are next to free.
Products = Literal["none", "linear", "all"]
Factors = tuple[Constraint, ...]

# Products of linear constraints are added while they cost at most this many moment matrices.
PRODUCT_BUDGET = 12
# Products are next to free up to this many operations in a Schur complement, and this many blocks.
FREE_WORK = 5e8
MOST_PRODUCTS = 2000
# At order 1, more products than this are left to `cuts`, which adds those that are violated.
MOST_SCALAR_PRODUCTS = 120


def full_blocks(
    module: QuadraticModule, cliques: Sequence[Clique], products: Products
) -> list[GramBlock]:
    """For each generator of each clique, the block on all the words that its degree leaves."""
    lists, homeless = distribute(module.inequalities, cliques)
    one = Basis.graded(module.family, 0, 0)
    blocks = []
    scalars: dict[Factors, None] = dict.fromkeys((g,) for g in homeless)
    for clique, own in zip(cliques, lists):
        for factors in [(), *_factors(module, clique, own, products, len(cliques) == 1)]:
            generator = module.generator(factors)
            degree = (clique.degree - generator.polynomial.degree) // 2
            if degree > 0 and clique.variables:
                basis = Basis.graded(module.family, len(clique.variables), degree)
                blocks.append(GramBlock(generator, basis, clique))
            elif factors or len(cliques) == 1:
                scalars[factors] = None
    return blocks + [GramBlock(module.generator(factors), one, None) for factors in scalars]


def _factors(
    module: QuadraticModule, clique: Clique, own: list[Constraint], products: Products, alone: bool
) -> list[Factors]:
    if products == "none":
        return [(g,) for g in own]
    others = [g for g in own if not g.is_bound]
    linear = [g for g in others if g.scaled.degree == 1]
    bounds = {j: _bounds(module, j, with_linear=True) for j in clique.variables}
    count = len(linear) + sum(map(len, bounds.values()))
    is_box = not linear and all(len(pair) != 1 for pair in bounds.values())
    complete = clique.degree > 1 and not is_box and _is_affordable(count, clique)
    if not (complete and alone):
        bounds = {j: _bounds(module, j, with_linear=False) for j in clique.variables}
    factors: list[Factors] = [(g,) for g in others]
    for pair in bounds.values():
        # (x - a)(b - x) >= 0 implies both of its factors at the same order.
        if len(pair) == 2 and clique.degree > 1 and pair[0].room + pair[1].room > 0:
            factors.append(pair)
        else:
            factors += [(g,) for g in pair]
    sides = [g for pair in bounds.values() for g in pair]
    if products == "all" and alone and _is_tiny(len(others) + len(sides), clique):
        pairs = combinations(others + sides, 2)
        factors += [(g, k) for g, k in pairs if g.scaled.degree + k.scaled.degree <= clique.degree]
    elif complete:
        factors += combinations(linear + sides, 2)
    return list(dict.fromkeys(factors))


def _bounds(module: QuadraticModule, variable: int, with_linear: bool) -> Factors:
    """A variable's declared bounds, and those of the box that the relaxation would not imply.

    It implies the ranges that ellipsoids give, and `with_linear` those of the linear constraints.
    """
    declared = [module.declared_bounds.get((variable, side)) for side in (0, 1)]
    if module.box is None:
        return tuple(g for g in declared if g)
    if all(g is not None and g.room <= 1 for g in declared):
        return tuple(g for g in declared if g)
    implied = _implied_box(module.set, with_linear)[variable]
    bounds = []
    for side, (g, end, known) in enumerate(zip(declared, module.box[variable], implied)):
        if g is not None and g.room <= 1:
            bounds.append(g)
        elif end != known:
            bounds.append(module.bound(variable, side))
    return tuple(bounds)


@lru_cache(maxsize=8)
def _implied_box(basic_set: BasicSet, with_linear: bool) -> Box:
    def is_kept(p: Polynomial, is_equality: bool) -> bool:
        if p.degree != 2:
            return with_linear and p.degree == 1
        squares = [p.terms.get(((j, 2),), 0) for j in p.variables]
        return all(c < 0 for c in squares) or (is_equality and all(c > 0 for c in squares))

    g = tuple(p for p in basic_set.g if is_kept(p, False))
    h = tuple(p for p in basic_set.h if is_kept(p, True))
    if len(g) + len(h) == len(basic_set.g + basic_set.h):
        return basic_set.box
    return BasicSet(basic_set.variables, g, h, basic_set.rounded).box


def _is_tiny(constraints: int, clique: Clique) -> bool:
    """Whether the products of all pairs of that many constraints are next to free."""
    count = math.comb(constraints, 2)
    if clique.order == 1:
        return count <= MOST_SCALAR_PRODUCTS
    work = count * basis_size(len(clique.variables), clique.order - 1) * clique.moments**2
    return work <= FREE_WORK and count <= MOST_PRODUCTS


def _is_affordable(constraints: int, clique: Clique) -> bool:
    dim = len(clique.variables)
    sides = math.comb(constraints, 2) * basis_size(dim, clique.order - 1)
    is_cheap = clique.order > 1 and sides <= PRODUCT_BUDGET * basis_size(dim, clique.order)
    return is_cheap or _is_tiny(constraints, clique)
