"""Factorisation, by FLINT, whose exponent vectors are dense: so for few variables only."""

from flint import fmpq_mpoly_ctx

from .exact import Polynomial

FACTOR_DIM = 30


def repeated_factors(p: Polynomial) -> list[tuple[Polynomial, int]]:
    """The irreducible factors that divide p more than once, and how often."""
    return [(factor, count) for factor, count in _factors(p) if count > 1]


def square_part(p: Polynomial) -> tuple[Polynomial, Polynomial]:
    """s and r with p = s^2 r."""
    factors = _factors(p)
    if all(count == 1 for _, count in factors):
        return Polynomial.constant(1), p
    root = rest = Polynomial.constant(1)
    for factor, count in factors:
        root, rest = root * factor ** (count // 2), rest * factor ** (count % 2)
    return root, rest


def _factors(p: Polynomial) -> list[tuple[Polynomial, int]]:
    if not 0 < len(p.variables) <= FACTOR_DIM:
        return [(p, 1)]
    dense = {tuple(dict(m).get(j, 0) for j in p.variables): c for m, c in p.terms.items()}
    unit, factors = fmpq_mpoly_ctx.get(("x", len(p.variables)), "lex").from_dict(dense).factor()
    result = [(Polynomial.constant(unit), 1)]
    for factor, count in factors:
        terms = {
            tuple((j, int(k)) for j, k in zip(p.variables, powers) if k): c
            for powers, c in factor.terms()
        }
        result.append((Polynomial(terms), count))
    return result
