"""Blocks for an inequality that fits in no clique, such as a ball around a sparse objective.

On its own, such a g is one scalar inequality, which holds only on average. Term sparsity (Wang,
Magron, Lasserre and Mai, "CS-TSSOS") adds v^2 g >= 0 for each square v^2 among the words of g, and
the moment matrix on the words of g, which ties the new moments to the cliques' own. In a
box, each clique also gets the shadow of g: its terms in that clique, plus the peak of the others.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..algebra.basis import Basis, powers_of
from ..algebra.polynomial import Polynomial
from ..sets.propagation import Inequality
from .blocks import Clique, GramBlock, distribute
from .module import Constraint, QuadraticModule

# With more words than this, their moment matrix costs more than the rest of the relaxation.
MOST_WORDS = 50
# The certificate holds all of g for each shadow, so a longer g would make it quadratic in size.
MOST_SHADOWED_TERMS = 200


def long_constraint_blocks(module: QuadraticModule, cliques: Sequence[Clique]) -> list[GramBlock]:
    homes: dict[int, list[Clique]] = {}
    for clique in cliques:
        for j in clique.variables:
            homes.setdefault(j, []).append(clique)
    blocks = []
    for g in distribute(module.inequalities, cliques)[1]:
        met = dict.fromkeys(clique for j in g.scaled.variables for clique in homes[j])
        # In a clique of a lower degree, g could only be multiplied by a constant.
        high = [clique for clique in met if clique.degree >= g.scaled.degree + 2]
        if high and g.scaled.degree > 1:
            blocks += _term_blocks(module, g) + _shadow_blocks(module, g, high)
    return blocks


def _term_blocks(module: QuadraticModule, g: Constraint) -> list[GramBlock]:
    variables = g.scaled.variables
    if len(g.scaled.terms) > MOST_WORDS:
        return []
    clique = Clique(variables, 2 * g.scaled.degree)
    local = g.scaled.renumbered({j: k for k, j in enumerate(variables)})
    powers = powers_of([word for word in local.terms if word], len(variables))
    squares = powers[(powers % 2 == 0).all(axis=1)]
    if len(squares) < 2:
        return []
    with_one = Basis(module.family, np.vstack([0 * powers[:1], powers]))
    blocks = [GramBlock(module.generator(()), with_one, clique)]
    for root in squares // 2:
        # Off its centre, a square (v - c)^2 has both v and 1 in its root.
        is_shifted = (powers == root).all(axis=1).any()
        basis = Basis(module.family, np.array([0 * root, root]) if is_shifted else root[None])
        blocks.append(GramBlock(module.generator((g,)), basis, clique))
    return blocks


def _shadow_blocks(
    module: QuadraticModule, g: Constraint, cliques: list[Clique]
) -> list[GramBlock]:
    if module.box is None or len(g.user.terms) > MOST_SHADOWED_TERMS:
        return []
    blocks = []
    for clique in cliques:
        inside = set(clique.variables)
        terms = g.user.terms.items()
        others = Polynomial({w: c for w, c in terms if not inside.issuperset(j for j, _ in w)})
        peak = Inequality(others).highest(module.box)
        assert peak is not None
        shadow = module.constraint(g.user - others + peak)
        if shadow.scaled.degree:
            generator = module.generator((replace(shadow, summands=(g.user, -others + peak)),))
            order = (clique.degree - shadow.scaled.degree) // 2
            basis = Basis.graded(module.family, len(clique.variables), order)
            blocks.append(GramBlock(generator, basis, clique))
    return blocks
