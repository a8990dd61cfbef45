"""Products that must vanish, as a union of the sets on which their factors do.

"At most k of n ingredients" says that every product of k + 1 of them is zero. Those equalities have
no gradient where it matters, so neither Newton's method nor a low order of the hierarchy can use
them. The same set is a union with one piece for each minimal choice of factors that meets every
product, and there the equalities are simple.
"""

from __future__ import annotations

import sympy as sp

import lasserre as ls

MAX_PIECES = 1024  # A larger union costs more than the products do.


def split_on_products(domain: ls.Domain) -> ls.Domain:
    """The same set. It is returned as it is if no product has to vanish."""
    pieces = []
    changed = False
    for piece in domain.pieces:
        nonnegative = {
            g.variables[0]
            for g in piece.g
            if g.degree == 1 and len(g.variables) == 1
            if g.offset <= 0 < g.terms[((g.variables[0], 1),)]
        }
        products: list[set[sp.Expr]] = []
        kept = []
        signed = [(g, False) for g in piece.g] + [(h, True) for h in piece.h]
        for number, (polynomial, is_equality) in enumerate(signed):
            signs = {value > 0 for value in polynomial.terms.values()}
            is_nonlinear = polynomial.degree > 1 and len(polynomial.variables) > 1
            termwise = not polynomial.offset and set(polynomial.variables) <= nonnegative
            if (
                is_nonlinear
                and termwise
                and (signs == {False} or (is_equality and len(signs) == 1))
            ):
                # Terms of one sign have the sum zero only if each of them is zero.
                products += [{domain.variables[j] for j, _ in term} for term in polynomial.terms]
            elif is_nonlinear and is_equality:
                factors = sp.factor_list(piece.equalities[number - len(piece.g)])[1]
                if len(factors) > 1:
                    products.append({factor for factor, _ in factors})
                else:
                    kept.append(number)
            else:
                kept.append(number)
        choices = _hitting_sets(products) if products else []
        if not choices:
            pieces.append(piece)
            continue
        changed = True
        relations = [g >= 0 for g in piece.inequalities] + [sp.Eq(h, 0) for h in piece.equalities]
        union = sp.Or(*(sp.And(*(sp.Eq(factor, 0) for factor in own)) for own in choices))
        pieces += ls.Domain([*(relations[n] for n in kept), union], domain.variables).pieces
    return ls.Domain.of(pieces) if changed else domain


def _hitting_sets(products: list[set[sp.Expr]]) -> list[frozenset[sp.Expr]]:
    """The minimal sets that meet each product, by Berge's method; none if there are too many."""
    choices: list[frozenset[sp.Expr]] = [frozenset()]
    for product in products:
        meeting = [own for own in choices if own & product]
        grown = {own | {factor} for own in choices if not own & product for factor in product}
        choices = meeting + [own for own in grown if not any(other <= own for other in meeting)]
        if len(choices) > MAX_PIECES:
            return []
    return choices
