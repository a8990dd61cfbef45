"""A domain, from whatever a user may pass for one."""

from __future__ import annotations

from typing import Any

import sympy as sp

from ..algebra.parsing import Parser, by_name, symbols_of
from ..hierarchy.compact import CompactDomain
from ..sets.domain import Domain


def as_domain(domain: Any, *expressions: sp.Expr) -> Domain:
    """From itself, a compact domain or a list of relations. With none, all of space."""
    if isinstance(domain, CompactDomain):
        return domain.domain
    if isinstance(domain, Domain) and domain.dim:
        return domain
    declared = domain if isinstance(domain, Domain) else Domain(() if domain is None else domain)
    symbols = symbols_of(*expressions).union(declared.variables)
    if not symbols:
        # A NaN swallows the symbols of its sum, so that cause is named first.
        for expression in expressions:
            Parser(())(expression, "the expression")
        raise ValueError("the problem has no variables: give a domain with `variables`")
    return Domain((), by_name(symbols)) & declared
