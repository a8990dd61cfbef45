"""Numbers that are named by sympy expressions, such as moments and unknowns, as users see them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import sympy as sp

from ..algebra.parsing import to_sympy
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ONE
from ..common import Array, current_axes, safe_label
from ..problem.problem import Integrals
from ..relaxation.relaxation import MissingMoment

# More bars than this are not named.
NAMED_BARS = 40


def monomial_moments(
    words: Iterable[Word],
    variables: Sequence[sp.Symbol],
    signs: dict[int, int],
    integrate: Callable[[Integrals], Array],
) -> dict[sp.Expr, float]:
    """The moments of some measures' sum, but for those that the relaxation lacks."""
    moments = {}
    for word in words:
        monomial = Polynomial({word: ONE})
        with suppress(MissingMoment):
            moments[to_sympy(monomial, variables)] = integrate(Integrals((monomial,), signs)).item()
    return moments


def values_frame(values: Mapping[Any, Any], column: str) -> Any:
    import pandas as pd

    names = [safe_label(_name(key)) for key in values]
    return pd.DataFrame({column: list(map(float, values.values()))}, index=names)


def plot_values(values: Mapping[Any, Any], ax: Any) -> Any:
    ax = current_axes(ax)
    ax.bar(range(len(values)), list(map(float, values.values())))
    if len(values) <= NAMED_BARS:
        names = [_name(key).replace("$", r"\$") for key in values]
        ax.set_xticks(range(len(values)), names, rotation=90)
    ax.set(xlabel="unknown", ylabel="value")
    return ax


def _name(key: Any) -> str:
    return key.name if isinstance(key, sp.Symbol) else str(key)
