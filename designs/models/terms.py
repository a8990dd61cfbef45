"""A user's list of terms."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any

import sympy as sp

import lasserre as ls

MAX_TERMS = 600  # A full quadratic in 33 factors. Work grows like the sixth power of this.


def check_size(terms: int) -> None:
    if terms > MAX_TERMS:
        raise ls.TooLarge(
            f"the model has more than {MAX_TERMS} terms, which is the limit: a design for it "
            "would take hours. Lower the degree, or list only the terms that matter."
        )


def as_terms(terms: Any, name: str) -> list[sp.Expr]:
    """Sympy expressions, from a list of them and of numbers."""
    terms = list(terms) if isinstance(terms, sp.MatrixBase) else terms
    if isinstance(terms, str | bytes | set | dict) or not isinstance(terms, Iterable):
        raise TypeError(
            f"{name} must be a list of sympy expressions, such as [1, x, x**2] or "
            f"designs.polynomial([x, y], degree=2), not {type(terms).__name__}"
        )
    listed = [term.as_expr() if isinstance(term, sp.Poly) else term for term in terms]
    if not listed:
        raise ValueError(f"{name} is empty: give at least one term")
    for number, term in enumerate(listed, 1):
        if isinstance(term, bool) or not isinstance(term, sp.Expr | numbers.Number):
            raise TypeError(
                f"term {number} of {name} must be a sympy expression or a number, not "
                f"{type(term).__name__}. Text is never evaluated."
            )
    return list(map(sp.S, listed))
