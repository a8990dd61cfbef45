"""A model, a domain and a criterion, checked and put in the form that the algorithms use."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg as la

from lasserre.common import Array, one_of
from lasserre.sliding import Atoms

from ..spaces.coding import coded_units
from ..spaces.slices import rational
from ..spaces.space import DesignSpace
from ..spaces.uniform import UniformMeasure
from .criteria import Criterion
from .fit import DesignFit, Sensitivity
from .objective import InformationFunction
from .regressors import Regressors, listed_terms
from .search_space import PeakSearch, SearchSpace


class DesignProblem:
    """`coding` maps each coded factor to the origin and the unit of its coded values."""

    def __init__(self, model: Any, domain: Any, criterion: Any, units: str) -> None:
        self.criterion, model = Criterion.of(criterion), listed_terms(model)
        self.units = one_of(units, "units", ("natural", "coded"))
        self.space = DesignSpace(domain)
        frame, coding = self.space.region.frame, coded_units(self.space) if units == "coded" else {}
        lines = [coding.get(j, (0, 1)) for j in range(self.space.dim)]
        frame = replace(
            frame,
            centre=tuple((c - origin) / unit for c, (origin, unit) in zip(frame.centre, lines)),
            scale=tuple(s / unit for s, (_, unit) in zip(frame.scale, lines)),
        )
        self.coding = {
            self.space.variables[j]: (float(rational(a)), float(rational(b)))
            for j, (a, b) in coding.items()
        }
        self.search_space = SearchSpace(self.space, len(model))
        self.regressors = Regressors(model, self.space, frame, self.search_space.sample)
        self.size = self.regressors.size
        self.search_space.resolution = 1 / max(self.regressors.degree, 2)
        self.objective = self._objective()
        linear = self.regressors.basis.powers[:, self.space.moving].max(initial=0) <= 1
        boxed = len(self.space.unconstrained) == len(self.space.moving)
        if linear and boxed and self.criterion.q == 0:
            # The determinant, like every variance, is then convex in each coordinate of a run.
            self.search_space.keep_to_ends()

    def _objective(self) -> InformationFunction:
        criterion, regressors, size = self.criterion, self.regressors, self.size
        if regressors.dropped and criterion.needs_basis:
            raise ValueError(
                f"the terms {regressors.dropped} depend on earlier ones on this domain, and the "
                f"criterion {criterion.name} changes with the basis. Remove them from the model "
                "(designs.scheffe suits mixtures), or use D, I or G."
            )
        if criterion.vector is not None:
            if len(criterion.vector) != size:
                raise ValueError(
                    f"the vector of c has {len(criterion.vector)} entries, for {size} terms"
                )
            return InformationFunction.of(-1, regressors.solve(np.array(criterion.vector))[:, None])
        if criterion.name == "I":
            return InformationFunction.of(-1, self.spread, -math.log(size))
        if criterion.q == 0:
            return InformationFunction(0, np.eye(size), 2 * regressors.log_determinant / size)
        root = regressors.inverse if criterion.q < 0 else regressors.transform.T
        return InformationFunction.of(criterion.q, root)

    @cached_property
    def uniform(self) -> UniformMeasure:
        return UniformMeasure(self.space)

    @cached_property
    def _gram(self) -> tuple[Array, bool]:
        return self.uniform.gram(self.regressors.basis, self.regressors.coefficients)

    @property
    def mean_is_exact(self) -> bool:
        return self._gram[1]

    @cached_property
    def spread(self) -> Array:
        """A matrix B such that B B' is the mean of g g' over the domain."""
        values, vectors = la.eigh(self._gram[0])
        return vectors * np.sqrt(np.maximum(values, np.finfo(float).eps * values[-1]))

    @cached_property
    def table(self) -> Array:
        """The basis on the sample."""
        return self.regressors.basis(self.search_space.sample)

    def fit(
        self, objective: InformationFunction, atoms: Atoms, given: Array | None = None
    ) -> DesignFit:
        if self.space.levels:
            atoms = Atoms(self.space.snap(atoms.points), atoms.masses, atoms.signs)
        return DesignFit(self.regressors, objective, atoms, given)

    def rows(self, points: Array, weights: Array) -> Array:
        """The information matrix of g for this design is rows' rows."""
        return self.regressors(points) * np.sqrt(weights)[:, None]

    def peaks(self) -> PeakSearch:
        """A new search for the local maxima of sensitivity functions."""
        return PeakSearch(self.search_space, self.regressors)

    def variance(self, rows: Array) -> Sensitivity | None:
        """The prediction variance f' M^-1 f, or None if M is singular."""
        tangent = InformationFunction(0, np.eye(self.size), 0.0).at(rows)
        return Sensitivity(self.regressors, tangent.whitener) if tangent else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "table"}
