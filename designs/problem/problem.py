"""A model, a domain and a criterion, checked and put in the form that the algorithms use."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from lasserre.common import Array, Kiefer, one_of, prior_mean
from lasserre.sliding import Atoms

from ..models.nonlinear import NonlinearModel
from ..spaces.coding import coded_units
from ..spaces.slices import rational
from ..spaces.space import DesignSpace
from ..spaces.uniform import UniformMeasure, mean_products
from .boxes import check_bounded
from .coordinates import Coordinates, with_contrasts
from .criteria import Criterion
from .fit import DesignFit, with_given
from .inputs import Model
from .objective import NULL, InformationFunction, triangular_factor
from .peaks import PeakSearch
from .polynomial_terms import PolynomialRegressors
from .regressors import BasisChange, Regressors
from .samples import draw_sample, focused, is_listed
from .search_space import SearchSpace
from .sensitivity import Sensitivity
from .smooth_terms import SmoothRegressors, SmoothTerms

IN_MODEL = 1e-9  # A function is in the model if a combination of the terms comes this near it.
MEAN_POINTS = 2**16  # For the mean of terms that are not polynomials; fewer under a large prior.


class DesignProblem:
    """The best measure for the runs that are still to be chosen.

    `fixed` are the unit points of runs that stay, and `free_runs` counts the others. With both,
    M = share (M(measure) + given' given), where `share` is the free runs' part of all.
    """

    def __init__(
        self,
        model: Model,
        space: DesignSpace,
        criterion: Any,
        units: str,
        fixed: Array | None = None,
        free_runs: int = 1,
    ) -> None:
        self.criterion = Criterion.of(criterion)
        self.units = one_of(units, "units", ("natural", "coded"))
        self.space = space
        self.nonlinear = model if isinstance(model, NonlinearModel) else None
        self.coordinates = Coordinates(space, coded_units(space) if units == "coded" else {})
        fixed = np.empty((0, space.dim)) if fixed is None else fixed
        count = len(model.parameters if isinstance(model, NonlinearModel) else model)
        sample = draw_sample(space, count)
        self.regressors: Regressors
        if isinstance(model, NonlinearModel) or not all(map(is_polynomial, model)):
            terms = SmoothTerms(model, self.coordinates)
            terms.finite_values(sample)
            check_bounded(terms)
            sample = focused(sample, terms)
            self.regressors = SmoothRegressors(terms, np.vstack([sample, fixed]))
        else:
            coding = self.coordinates.coding
            self.regressors = PolynomialRegressors(model, space, coding, np.vstack([sample, fixed]))
        self.size = self.regressors.size
        self.prior = self.regressors.prior
        # Points on which the regressors are orthonormal.
        self.reference = np.vstack([sample, fixed])
        self.change = self._basis_change()
        self.objective = self._objective()
        self.share = free_runs / (free_runs + len(fixed))
        self.given = None
        if len(fixed):
            self.given = triangular_factor(self.regressors(fixed)) / math.sqrt(free_runs)
        # The determinant, like every variance, is convex in a factor that the model is linear in.
        is_convex = self.regressors.is_linear[space.moving].all() and self.criterion.name in (
            "D",
            "G",
        )
        ends_only = bool(is_convex) and len(space.unconstrained) == len(space.moving) > 0
        self.search_space = SearchSpace(
            space, sample, self.regressors.degree, is_listed(space, count), ends_only
        )

    @property
    def coding(self) -> dict[sp.Symbol, tuple[float, float]]:
        """Each coded factor's origin and unit."""
        return {
            self.space.variables[j]: (float(rational(origin)), float(rational(unit)))
            for j, (origin, unit) in self.coordinates.coding.items()
        }

    def _basis_change(self) -> BasisChange:
        """In coded units, the indicators of a categorical factor stand for contrasts."""
        if self.units == "coded" and not self.nonlinear:
            coded = with_contrasts(self.coordinates, self.regressors.terms, self.reference)
            if coded.contrasted:
                return self.change_to(coded.values(self.regressors.terms, self.reference))
        return self.regressors.change

    def change_to(self, values: Array) -> BasisChange:
        """For another basis of the model, given by its values on the `reference` points."""
        return BasisChange(np.linalg.lstsq(self.regressors(self.reference), values)[0].T)

    def _objective(self) -> InformationFunction:
        criterion = self.criterion
        dropped = self.regressors.dropped
        if dropped and criterion.needs_basis:
            raise ValueError(
                f"the terms {dropped} depend on earlier ones on this domain, and the criterion "
                f"{criterion.name} changes with the basis. Remove them from the model "
                "(designs.scheffe suits mixtures), or use D, I or G."
            )
        if criterion.vector is not None:
            if len(criterion.vector) != self.size:
                raise ValueError(
                    f"the vector of c has {len(criterion.vector)} entries, for {self.size} terms"
                )
            root = self.change.solve(np.array(criterion.vector))[..., None]
        elif criterion.terms is not None:
            root = self.change.inverse[..., self._places_of(criterion.terms)]
        elif criterion.name == "I":
            return InformationFunction.of(-1, self.spread, self.prior, -math.log(self.size))
        elif criterion.q == 0:
            log_determinant = prior_mean(np.asarray(self.change.log_determinant), self.prior)
            log_scale = 2 * float(log_determinant) / self.size
            return InformationFunction(0, np.eye(self.size), log_scale, self.prior)
        else:
            root = self.change.inverse if criterion.q < 0 else self.change.transform.mT
        return InformationFunction.of(criterion.q, root, self.prior)

    def _places_of(self, terms: Sequence[sp.Expr]) -> list[int]:
        own = [sp.expand(term) for term in self.regressors.terms]
        for term in terms:
            if sp.expand(term) not in own:
                kind = "parameters" if self.nonlinear else "terms"
                raise ValueError(
                    f"Ds names {term}, but the model's {kind} are {self.regressors.terms}"
                )
        return sorted({own.index(sp.expand(term)) for term in terms})

    @cached_property
    def has_constant(self) -> bool:
        """Whether some combination of the terms is 1 on the whole domain."""
        return self._in_model(np.ones((len(self.reference), 1)))[1].all().item()

    def _in_model(self, functions: Array) -> tuple[Array, Array]:
        """For values at the `reference` points: their coefficients in g, and whether those fit."""
        values = self.regressors(self.reference)
        coefficients = values.mT @ functions / len(functions)
        misses = np.abs(values @ coefficients - functions).max(axis=-2)
        return coefficients, misses < IN_MODEL * np.abs(functions).max(axis=0)

    def between_blocks(self, hard_columns: Sequence[int]) -> Array:
        """Orthonormal combinations of the regressors that depend on these factors alone."""
        if self.prior is not None:
            return np.empty((self.size, 0))
        space = self.space
        hard = {space.variables[j] for j in hard_columns}
        if space.factors:
            hard |= {s for s, (j, _) in space.factors.indicators.items() if j in hard_columns}
        # A function of the hard factors may be a term itself, or a sum of terms: the products of a
        # process variable with all components of a mixture add up to that variable.
        terms = [] if self.nonlinear else self.regressors.terms
        parts = {sp.Integer(1)} | {
            sp.Mul(*(part for part in sp.Mul.make_args(term) if part.free_symbols <= hard))
            for term in terms
        }
        functions = self.coordinates.values(sorted(parts, key=str), self.reference)
        coefficients, fits = self._in_model(np.nan_to_num(functions, posinf=0.0, neginf=0.0))
        rows = coefficients.T[fits]
        rows = rows / np.abs(rows).max(axis=1, keepdims=True)
        _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
        return directions[sizes > NULL].T

    def restricted(self, combinations: Array, root: Array) -> DesignProblem:
        """The problem of the trace of root' M^-1 root, for the regressors g @ combinations."""
        other = copy.copy(self)
        other.regressors = self.regressors.combined(combinations)
        other.size = combinations.shape[1]
        other.given = None if self.given is None else triangular_factor(self.given @ combinations)
        other.objective = InformationFunction.of(-1, root, None, -math.log(root.shape[1]))
        return other

    @cached_property
    def uniform(self) -> UniformMeasure:
        return UniformMeasure(self.space)

    @cached_property
    def _gram(self) -> tuple[Array, bool]:
        regressors = self.regressors
        if isinstance(regressors, PolynomialRegressors):
            return self.uniform.gram(regressors.basis, regressors.coefficients)
        if not len(self.space.moving) and self.space.count(self.space.free_levels) <= MEAN_POINTS:
            points = np.vstack(list(self.space.listing(self.space.free_levels)))
            return mean_products(regressors, points, np.ones(len(points))), True
        count = MEAN_POINTS if self.prior is None else MEAN_POINTS // 8
        return mean_products(regressors, *self.uniform.draw(count)), False

    @property
    def mean_is_exact(self) -> bool:
        return self._gram[1]

    @cached_property
    def spread(self) -> Array:
        """A matrix B such that B B' is the mean of g g' over the domain."""
        values, vectors = np.linalg.eigh(self._gram[0])
        values = np.maximum(values, np.finfo(float).eps * values[..., -1:])
        return vectors * np.sqrt(values)[..., None, :]

    @cached_property
    def table(self) -> Array:
        """The regressors' table on the sample."""
        return self.regressors.table(self.search_space.sample)

    def fit(self, objective: InformationFunction, atoms: Atoms) -> DesignFit:
        if self.space.levels:
            atoms = Atoms(self.space.snap(atoms.points), atoms.masses, atoms.signs)
        return DesignFit(self.regressors, objective, atoms, self.given)

    def rows(self, points: Array, weights: Array) -> Array:
        """The information matrix of g for these points alone is rows' rows."""
        return self.regressors(points) * np.sqrt(weights)[:, None]

    def value(self, atoms: Atoms) -> float:
        """The criterion of a measure together with the fixed runs, before it is scaled."""
        rows = with_given(self.rows(atoms.points, atoms.masses), self.given)
        return self.share * self.objective.value(rows)

    def level(self, stage: InformationFunction, tangent: Kiefer) -> float:
        """No measure has a `value` above this times the largest sensitivity of a stage."""
        return self.share * stage.level(tangent, self.objective)

    def peaks(self) -> PeakSearch:
        """A new search for the local maxima of sensitivity functions."""
        return PeakSearch(self.search_space, self.regressors)

    def variance(self, rows: Array) -> Sensitivity | None:
        """The prediction variance f' M^-1 f, or None if M is singular."""
        tangent = InformationFunction(0, np.eye(self.size), 0.0, self.prior).at(rows)
        return Sensitivity(self.regressors, tangent.whitener) if tangent else None

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "table"}


def is_polynomial(term: sp.Expr) -> bool:
    return term.is_number or term.is_polynomial() is True
