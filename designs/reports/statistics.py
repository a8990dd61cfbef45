"""What a design will tell of each coefficient: standard errors, inflation, power and aliases."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from lasserre.common import Array, as_array, as_number, one_of, prior_mean

from ..models.terms import as_terms, check_size
from ..problem.coordinates import Coordinates, spans_the_same, with_contrasts
from ..problem.inputs import check_symbols
from ..problem.objective import NULL
from ..problem.problem import DesignProblem, is_polynomial
from ..smooth.formulas import check_supported
from ..smooth.functions import stabilised
from ..spaces.coding import coded_units
from .assessment import Assessment
from .variances import is_inestimable, null_directions

if TYPE_CHECKING:
    import pandas as pd


class CodedTerms:
    """Terms on a scale from -1 to 1, whatever units the model is in.

    Polynomials are taken in the coded factors, if that leaves the model as it is. Any other term is
    mapped from its own range. The parameters of a nonlinear model stay as they are.
    """

    def __init__(self, problem: DesignProblem) -> None:
        self._problem = problem
        terms = problem.regressors.terms
        reference = problem.reference
        self.change = problem.change
        self._coded: Coordinates | None = None
        self._may_shift = problem.has_constant
        if problem.nonlinear:
            self._coded = Coordinates(problem.space, coded_units(problem.space))
            return
        coding = problem.coordinates.coding or coded_units(problem.space)
        polynomials = [term for term in terms if is_polynomial(term)]
        coded = with_contrasts(Coordinates(problem.space, coding), polynomials, reference)
        span = np.linalg.qr(problem.regressors(reference))[0]
        # Each way of coding is tried in turn. The last only scales the terms, and so always serves.
        for coordinates, may_shift in (
            (coded, self._may_shift),
            (None, self._may_shift),
            (None, False),
        ):
            self._coded = coordinates
            self._may_shift = may_shift
            values = self.values(terms, reference)
            if spans_the_same(span, values):
                self.change = problem.change_to(values)
                break

    def values(self, terms: Sequence[sp.Expr], points: Array) -> Array:
        """Each term (columns) at each unit point (rows)."""
        problem = self._problem
        is_coded = np.array(
            [self._coded is not None and is_polynomial(term) for term in terms], bool
        )
        values = np.empty((len(points), len(terms)))
        if self._coded is not None:
            own = [term for term, coded in zip(terms, is_coded) if coded]
            values[:, is_coded] = self._coded.values(own, points)
        if others := [term for term, coded in zip(terms, is_coded) if not coded]:
            sample = problem.coordinates.values(others, problem.search_space.sample)
            low = sample.min(axis=0)
            high = sample.max(axis=0)
            middle = (low + high) / 2 * (self._may_shift & (low < high))
            half = np.maximum(high - middle, middle - low)
            own_values = problem.coordinates.values(others, points)
            values[:, ~is_coded] = (own_values - middle) / np.where(half > 0, half, 1)
        return values


def coefficient_table(
    design: Assessment, effect: Any, sigma: float, alpha: float, units: str
) -> pd.DataFrame:
    import pandas as pd

    problem = design.problem
    sigma = as_number(sigma, "sigma", above=0)
    alpha = as_number(alpha, "alpha", above=0, below=1)
    units = one_of(units, "units", ("coded", "natural"))
    if design.counts is None:
        raise ValueError(
            "standard errors need numbers of runs, but these weights are shares. Audit the design "
            "with whole numbers as weights, as designs.efficient_rounding gives."
        )
    names = list(map(str, problem.regressors.terms))
    effects = _effects(effect, names)
    is_normal = problem.nonlinear is None or problem.nonlinear.family == "normal"
    if not is_normal and sigma != 1:
        raise ValueError("sigma must be 1 for a binomial or Poisson model: its mean sets the noise")
    scale = sigma / np.sqrt(design.counts.sum())
    change = CodedTerms(problem).change
    variances = _variances(design.rows, change.inverse)
    freedom = _degrees_of_freedom(design, change.transform) if is_normal else np.inf
    power = _power(np.abs(effects) / 2 / (scale * np.sqrt(variances)), freedom, alpha)
    with np.errstate(invalid="ignore"):
        inflation = np.where(
            np.isinf(variances), np.inf, variances * _spreads(design, change.transform)
        )
    if units == "natural":
        if problem.units == "coded":
            raise ValueError(
                "this design's model is in coded units, and has no natural coefficients"
            )
        variances = _variances(design.rows, problem.change.inverse)
    columns = {
        "standard error": scale * np.sqrt(prior_mean(variances, problem.prior)),
        "vif": prior_mean(inflation, problem.prior),
        "power": prior_mean(np.where(np.isinf(variances), np.nan, power), problem.prior),
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="term"))


def _effects(effect: Any, names: list[str]) -> Array:
    """One number for all terms, one for each, or a mapping by term."""
    if hasattr(effect, "items"):
        given = {str(term): value for term, value in effect.items()}
        if unknown := sorted(set(given) - set(names)):
            raise ValueError(f"effect names {unknown[0]}, but the terms are {names}")
        return np.array([as_number(given[n], "effect") if n in given else np.nan for n in names])
    effects = as_array(effect, "effect", ndim=(0, 1))
    if effects.ndim and len(effects) != len(names):
        raise ValueError(f"effect has {len(effects)} entries, for {len(names)} terms")
    return effects


def _variances(rows: Array, inverse: Array) -> Array:
    """The diagonal of the inverse information of the terms; infinite for what is not estimable."""
    variances = np.square(np.linalg.pinv(rows, rcond=NULL).mT @ inverse).sum(axis=-2)
    return np.where(is_inestimable(null_directions(rows), inverse), np.inf, variances)


def _spreads(design: Assessment, transform: Array) -> Array:
    """The information about each coefficient, were its term alone with the constant."""
    problem = design.problem
    values = problem.regressors(design.unit_points) @ transform.mT
    every = np.concatenate([values, np.ones((*values.shape[:-1], 1))], axis=-1)
    # Confounding with fixed blocks is inflation. The variance of random ones is not.
    is_random = design.blocks is not None and design.blocks.variance_ratio is not None
    every = design.weighted(every) if is_random else every * np.sqrt(design.weights)[:, None]
    columns = every[..., :-1]
    ones = every[..., -1:] / np.linalg.norm(every[..., -1:], axis=-2, keepdims=True)
    is_constant = [term.is_number for term in problem.regressors.terms]
    if any(is_constant):
        columns = np.where(is_constant, columns, columns - ones @ (ones.mT @ columns))
    return np.square(columns).sum(axis=-2)


def _degrees_of_freedom(design: Assessment, transform: Array) -> Array:
    """Those of the error that each term is tested against."""
    assert design.counts is not None
    values = design.problem.regressors(design.unit_points[design.counts > 0])
    runs = design.counts.sum()
    tolerance = NULL * np.linalg.norm(values, axis=(-2, -1))
    rank = np.linalg.matrix_rank(values, tolerance)
    blocks = design.blocks
    if blocks is None or blocks.variance_ratio == 0:
        return np.asarray(runs - rank)[..., None]
    within = values - blocks.means(values)
    rank_with_blocks = len(blocks.sizes) + np.linalg.matrix_rank(within, tolerance)
    if blocks.variance_ratio is None:
        return np.asarray(runs - rank_with_blocks)[..., None]
    # A term that is constant within each block is tested against the error between blocks.
    sizes = np.linalg.norm(values @ transform.mT, axis=-2)
    is_between = np.linalg.norm(within @ transform.mT, axis=-2) <= NULL * sizes
    between = np.asarray(rank_with_blocks - rank)[..., None]
    return np.where(is_between, between, np.asarray(runs - rank_with_blocks)[..., None])


def _power(shifts: Array, freedom: Array | float, alpha: float) -> Array:
    """Of a two-sided t-test, when the coefficient is `shifts` standard errors from zero."""
    from scipy import stats

    if np.all(np.isinf(freedom)):
        critical = stats.norm.isf(alpha / 2)
        return stats.norm.sf(critical - shifts) + stats.norm.sf(critical + shifts)
    freedom = np.where(np.asarray(freedom) > 0, freedom, np.nan)
    critical = stats.t.isf(alpha / 2, freedom)
    return stats.nct.sf(critical, freedom, shifts) + stats.nct.sf(critical, freedom, -shifts)


def alias_table(design: Assessment, terms: Any) -> pd.DataFrame:
    import pandas as pd

    problem = design.problem
    if design.variance is None:
        raise ValueError("the design cannot estimate its own model; audit() lists the lost terms")
    coded = CodedTerms(problem)
    others = _other_terms(problem, terms)
    values = design.weighted(_finite(coded.values(others, design.unit_points), others))
    own = design.weighted(problem.regressors(design.unit_points))
    matrix = prior_mean(coded.change.inverse.mT @ (np.linalg.pinv(own) @ values), problem.prior)
    index = pd.Index(list(map(str, problem.regressors.terms)), name="term")
    return pd.DataFrame(_cleaned(matrix), index=index, columns=list(map(str, others)))


def correlation_table(design: Assessment, terms: Any) -> pd.DataFrame:
    import pandas as pd

    problem = design.problem
    coded = CodedTerms(problem)
    others = [t for t in _other_terms(problem, terms) if t not in problem.regressors.terms]
    own = problem.regressors(design.unit_points) @ coded.change.transform.mT
    extra = _finite(coded.values(others, design.unit_points), others)
    values = np.hstack([prior_mean(own, problem.prior), extra])
    listed = [*problem.regressors.terms, *others]
    shown = [not term.is_number for term in listed]
    values = values[:, shown]
    centred = (values - design.weights @ values) * np.sqrt(design.weights)[:, None]
    lengths = np.linalg.norm(centred, axis=0)
    centred /= np.where(lengths > NULL * np.abs(values).max(axis=0), lengths, np.nan)
    names = pd.Index([str(term) for term, kept in zip(listed, shown) if kept], name="term")
    return pd.DataFrame(_cleaned(centred.T @ centred).clip(-1, 1), index=names, columns=names)


def _other_terms(problem: DesignProblem, terms: Any) -> list[sp.Expr]:
    """The user's terms, or else the two-factor interactions that the model lacks."""
    space = problem.space
    if terms is not None:
        listed = as_terms([terms] if isinstance(terms, sp.Expr) else terms, "terms")
        for number, term in enumerate(listed, 1):
            check_symbols(space, term.free_symbols, f"term {number}")
            check_supported(stabilised(term), f"term {number}")
        return listed
    effects = [[symbol] for symbol in space.variables]
    for j, item in space.discrete.items():
        if item.labels and space.factors:
            effects[j] = [
                space.factors.indicator(space.variables[j], own) for own in item.labels[1:]
            ]
    products = [a * b for pair in combinations(effects, 2) for a in pair[0] for b in pair[1]]
    check_size(len(products) // 4)
    return [term for term in products if term not in problem.regressors.terms]


def _finite(values: Array, terms: Sequence[sp.Expr]) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(
            f"{terms[int(np.isfinite(values).all(axis=0).argmin())]} is not finite on the domain"
        )
    return values


def _cleaned(matrix: Array) -> Array:
    """Without the rounding that would hide an exact zero."""
    return np.where(np.abs(matrix) < 1e-12, 0.0, matrix)
