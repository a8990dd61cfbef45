"""Models that are nonlinear in their parameters, and generalised linear models.

One observation with mean m(x, theta) and variance V(m) carries the information f f', where f is the
gradient of m in theta over the root of V. So the design problem is that of the regressors f, at a
guess of theta or at each draw from a prior.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from lasserre.common import Array, Summary, as_array, one_of

from ..smooth.formulas import check_supported
from ..smooth.functions import Kink, LogGumbelCdf, Logistic, LogLogistic, LogNormalCdf, stabilised
from ..spaces.candidates import is_table
from ..spaces.text import matches


@dataclass(frozen=True, repr=False, eq=False)
class NonlinearModel(Summary):
    """What `nonlinear` returns.

    Attributes
    ----------
    mean, family
        As they were given.
    parameters
        The symbols whose values the experiment is to estimate.
    draws, weights
        Their values, one draw from the prior a row, and each draw's weight. A guess is one draw.

    Examples
    --------
    >>> a, b, x = sp.symbols("a b x")
    >>> nonlinear(a * sp.exp(-b * x), {a: 1, b: 2}).parameters
    (a, b)
    """

    mean: sp.Expr
    family: str
    parameters: tuple[sp.Symbol, ...]
    draws: Array
    weights: Array

    def regressors(self) -> list[sp.Expr]:
        """The functions f, one for each parameter."""
        mean = self._without_logarithms(self.mean) if self.family == "normal" else self.mean
        predictor, weight = _linked(stabilised(self._without_poles(mean)), self.family)
        # A mean in pieces is taken to be continuous, so moving a knot adds nothing by itself.
        slopes = (predictor.diff(own).replace(Kink, lambda _: 0) for own in self.parameters)
        return [stabilised(slope) * weight for slope in slopes]

    def _without_logarithms(self, mean: sp.Expr) -> sp.Expr:
        """exp(h (log x - log c)) as (x / c)^h, which has a value at the dose 0."""
        factors = mean.free_symbols - set(self.parameters)
        replacements = {}
        for growth in mean.atoms(sp.exp):
            exponent = sp.expand_mul(growth.args[0])
            logs = [own for own in exponent.atoms(sp.log) if own.free_symbols & factors]
            slope = exponent.coeff(logs[0]) if len(logs) == 1 else sp.Integer(0)
            if slope != 0:
                rest = sp.expand_mul(exponent / slope - logs[0])
                if not (rest.free_symbols | slope.free_symbols) & factors:
                    sign = -1 if slope.could_extract_minus_sign() else 1
                    replacements[growth] = ((logs[0].args[0] * sp.exp(rest)) ** sign) ** (
                        sign * slope
                    )
        return mean.xreplace(replacements)

    def _without_poles(self, mean: sp.Expr) -> sp.Expr:
        """1 / (1 + (c / x)^h) as (x / c)^h / (1 + (x / c)^h), which has a value at the dose 0."""
        replacements = {}
        for power in mean.atoms(sp.Pow):
            constant, rest = power.base.as_coeff_Add()
            base, exponent = rest.as_base_exp()
            above, below = (
                part.free_symbols - set(self.parameters) for part in base.as_numer_denom()
            )
            if power.exp == -1 and constant and below and not above:
                inverse = (1 / base) ** exponent
                replacements[power] = inverse / (constant * inverse + 1)
        return mean.xreplace(replacements)

    def _summary(self) -> dict[str, Any]:
        rows = {"mean": str(self.mean), "family": self.family}
        for parameter, column in zip(self.parameters, self.draws.T):
            spread = f" to {column.max():g}, in {len(column)} draws" if np.ptp(column) else ""
            rows[f"parameter {parameter}"] = f"{column.min():g}{spread}"
        return rows


def nonlinear(mean: Any, parameters: Any, family: str = "normal") -> NonlinearModel:
    """A model given by its mean response, for `optimal`, `exact` and `audit`.

    Parameters
    ----------
    mean
        A sympy expression in the factors and the parameters.
    parameters
        A guess, as a mapping from each parameter to its value; or draws from a prior, as a
        DataFrame with one column for each parameter and perhaps a column "weight". The criterion
        is then the mean of its logarithm over the draws.
    family
        "normal" for a constant variance, "binomial" if `mean` is a probability, or "poisson".

    Examples
    --------
    >>> import designs, lasserre as ls
    >>> a, b, x = sp.symbols("a b x")
    >>> model = nonlinear(1 / (1 + sp.exp(-a - b * x)), {a: 0, b: 1}, family="binomial")
    >>> designs.optimal(model, ls.box({x: (-10, 10)})).points.ravel().round(4)
    array([-1.5434,  1.5434])
    """
    family = one_of(family, "family", ("normal", "binomial", "poisson"))
    if not isinstance(mean, sp.Expr):
        raise TypeError(
            f"mean must be a sympy expression, not {type(mean).__name__}; text is never evaluated"
        )
    check_supported(stabilised(mean), "mean")
    if not hasattr(parameters, "items"):
        raise TypeError(
            "parameters must map each parameter to its value, or be a DataFrame of draws from a "
            f"prior, not {type(parameters).__name__}"
        )
    symbols = {symbol.name: symbol for symbol in mean.free_symbols}
    columns: dict[sp.Symbol, Array] = {}
    weights = None
    for key, values in parameters.items():
        if str(key) in symbols:
            if symbols[str(key)] in columns:
                raise ValueError(f"parameters names {key} twice")
            column = as_array(values, f"the parameter {key}", ndim=(0, 1))
            columns[symbols[str(key)]] = np.atleast_1d(column)
        elif matches(key, ["weight"]):
            weights = as_array(values, "the weights of the draws", ndim=1)
        elif isinstance(parameters, Mapping) or not is_table(parameters):
            # A table of draws often has further columns, such as the number of the chain.
            raise ValueError(f"parameters names {key}, but mean holds only {sorted(symbols)}")
    if not columns:
        raise ValueError(f"parameters names none of the symbols of mean, {sorted(symbols)}")
    return NonlinearModel(mean, family, tuple(columns), *_draws(list(columns.values()), weights))


def _draws(columns: list[Array], weights: Array | None) -> tuple[Array, Array]:
    """The distinct draws, and their weights."""
    lengths = {len(column) for column in columns} - {1}
    if len(lengths | ({len(weights)} if weights is not None else set())) > 1:
        raise ValueError("the parameters and weights differ in their numbers of draws")
    draws = np.column_stack(np.broadcast_arrays(*columns))
    weights = np.ones(len(draws)) if weights is None else weights
    if weights.min() < 0 or not weights.any():
        raise ValueError("the weights of the draws must be at least 0, and not all 0")
    draws = np.broadcast_to(draws, (len(weights), len(columns)))
    distinct, owners = np.unique(draws[weights > 0], axis=0, return_inverse=True)
    return distinct, np.bincount(owners.ravel(), weights[weights > 0]) / weights.sum()


def _linked(mean: sp.Expr, family: str) -> tuple[sp.Expr, sp.Expr]:
    """A predictor and a weight such that f is the predictor's gradient times the weight.

    For the usual links the weight is formed from logarithms. Its plain formula is 0 / 0 in floating
    point wherever the response is nearly certain.
    """
    if family == "normal":
        return mean, sp.Integer(1)
    if family == "poisson":
        growth = [f.args[0] for f in sp.Mul.make_args(mean) if isinstance(f, sp.exp)]
        rest = sp.Mul(*(f for f in sp.Mul.make_args(mean) if not isinstance(f, sp.exp)))
        if not growth:
            return mean, 1 / sp.sqrt(mean)
        return sp.Add(*growth) + sp.log(rest), sp.sqrt(rest) * sp.exp(sp.Add(*growth) / 2)
    # Success and failure carry the same information.
    for chance in (mean, 1 - mean):
        if isinstance(chance, Logistic):
            z = chance.args[0]
            return z, sp.exp((LogLogistic(z) + LogLogistic(-z)) / 2)
        if isinstance(chance, sp.exp):
            scale, rate = (-chance.args[0]).as_coeff_Mul()
            if scale > 0 and isinstance(rate, sp.exp):
                z = rate.args[0] + sp.log(scale)
                return z, sp.exp(z - sp.exp(z) / 2 - LogGumbelCdf(z) / 2)
    for part in mean.atoms(sp.erf, sp.erfc):
        odd = part if isinstance(part, sp.erf) else 1 - part
        if (2 * mean - 1 + odd).is_zero or (2 * mean - 1 - odd).is_zero:
            z = sp.sqrt(2) * part.args[0]
            logarithm = -(z**2 + LogNormalCdf(z) + LogNormalCdf(-z)) / 2
            return z, sp.exp(logarithm) / sp.sqrt(2 * sp.pi)
    # Failure's chance is written with the mirrored functions, so that nothing cancels near 1.
    mirrored = mean.xreplace({own: 1 - Logistic(-own.args[0]) for own in mean.atoms(Logistic)})
    return mean, 1 / (sp.sqrt(mean) * sp.sqrt(sp.expand_mul(1 - mirrored, deep=False)))
