"""A user's model and domain, checked against each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy as sp

import lasserre as ls

from ..models.nonlinear import NonlinearModel
from ..models.terms import as_terms, check_size
from ..spaces.candidates import CandidateTable, is_table
from ..spaces.space import DesignSpace

Model = Sequence[sp.Expr] | NonlinearModel

MAX_TABLE_ENTRIES = 1e8  # Candidates times terms. Several arrays of 8 bytes an entry are held.


def model_and_space(model: Any, domain: Any) -> tuple[Model, DesignSpace]:
    """The user's first two arguments, checked against each other."""
    if isinstance(model, NonlinearModel):
        used = {"the mean": model.mean.free_symbols - set(model.parameters)}
    else:
        model = as_terms(model, "the model")
        check_size(len(model))
        used = {f"model term {i}": term.free_symbols for i, term in enumerate(model, 1)}
    if is_table(domain):
        if len(domain) * len(used) > MAX_TABLE_ENTRIES:
            raise ls.TooLarge(
                f"{len(domain):,} candidates for {len(used)} terms would take several gigabytes. "
                "Pass a sample of the table, or declare the domain by designs.Factors."
            )
        domain = CandidateTable(domain, set().union(*used.values()))
    space = DesignSpace(domain)
    for name, symbols in used.items():
        check_symbols(space, symbols, name)
    if isinstance(model, NonlinearModel) and (both := set(space.variables) & set(model.parameters)):
        raise ValueError(f"{min(both, key=str)} is both a parameter of the model and a factor")
    return model, space


def check_symbols(space: DesignSpace, symbols: set[sp.Symbol], name: str) -> None:
    """Raise unless each symbol is a numeric factor or an indicator."""
    known = set(space.factors.symbols if space.factors else space.variables)
    if space.factors:
        space.factors.refuse_labelled(sp.Tuple(*symbols), name)
    if unknown := symbols - known:
        symbol = min(unknown, key=str)
        hint = "A parameter needs a value, in designs.nonlinear."
        if str(symbol) in map(str, known):
            hint = "One of them has that name, with other assumptions: use one Symbol for both."
        raise ValueError(
            f"{name} holds the symbol {symbol}, which is not one of the factors "
            f"{list(space.variables)}. {hint}"
        )
