"""One damped Newton step on masses, phases and places.

The unknowns of an atom are its change of mass, and its mass times its displacement. The moments
are linear in those to first order, so the model is convex near an optimum, and it stays good when
a mass changes by a large factor.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from ..common import Array
from .atoms import Atoms
from .fits import AtomFit, Clustered
from .linear import FreeCoupling, FreeSystem, NewtonSystem, diagonal, per_atom
from .spaces import Manifold

F = TypeVar("F", bound=AtomFit)

REACH = 1.5  # The longest move, in units of the resolution. The model means nothing beyond.
WEIGHTLESS = 1e-14  # An atom with less than this share of the largest mass keeps its place.
MAX_PASSES = 12  # How often one step may be solved again with more constraints held.


@dataclass(frozen=True)
class Unknowns(Generic[F]):
    """What a step may change, and how its system is formed. `refine` explains the fields."""

    fixed_mass: bool = False
    held: Array | None = None
    coupling_along: Callable[[F, Array, Array], Array] | None = None


class QuadraticModel(Generic[F]):
    """The quadratic model of an objective around a fit."""

    def __init__(self, fit: F, space: Manifold, unknowns: Unknowns[F]) -> None:
        self.atoms = fit.atoms
        self._fit = fit
        self._space = space
        self._unknowns = unknowns
        self._derivatives = fit.derivatives
        slopes, gradients, _, _, self.unit = self._derivatives
        masses = self.atoms.masses
        self._place = 1 + self.atoms.angles  # Where the coordinates of the place begin.
        self._chart = space.chart(self.atoms.points, gradients[:, self._place - 1 :])
        self._light = masses <= WEIGHTLESS * masses.max()
        if unknowns.fixed_mass:
            slopes = slopes - masses @ slopes / masses.sum()
        self._gradient = np.column_stack([slopes, gradients])
        if unknowns.held is not None:
            self._gradient[:, unknowns.held] = 0
        self._convex = False

    @cached_property
    def error(self) -> float:
        """How far eta is from vanishing, and from being stationary, at the atoms."""
        errors = self._gradient.copy()
        places = errors[:, self._place :]
        if self._chart.projectors is not None:
            places[:] = per_atom(self._chart.projectors, places)
        places *= self._space.resolution
        if self._light.any():
            errors[self._light, 1:] = 0
            errors[self._light, 0] = np.minimum(errors[self._light, 0], 0)
        return float(np.abs(errors).max() / self.unit)

    @cached_property
    def _coupling(self) -> Array | Clustered | FreeCoupling:
        """It is first read while the chart holds only the constraints that atoms press against."""
        along = self._unknowns.coupling_along
        if along is None:
            return self._derivatives.coupling()
        values, vectors = np.linalg.eigh(self._projectors())
        owners, columns = np.nonzero(values > 0.5)
        directions = vectors[owners, :, columns]
        matrix = along(self._fit, owners, directions)
        return FreeCoupling(len(self.atoms), owners, directions, matrix)

    @cached_property
    def _metric(self) -> Array:
        """Marquardt's scale for the damping, with a floor for directions that the loss ignores."""
        if isinstance(self._coupling, FreeCoupling):
            sizes = np.abs(self._coupling.diagonal())
        else:
            sizes = np.abs(diagonal(self._coupling, self._gradient.shape[1]))
        sizes[:, 0] += self.unit / (self.atoms.masses.sum() or np.inf)
        floor = sizes[:, :1] / self._space.resolution**2
        sizes[:, self._place :] = np.maximum(sizes[:, self._place :], 1e-2 * floor)
        return sizes

    def _own(self, damping: float) -> Array:
        """Each atom's own block: the curvature of eta over the mass, and the damping."""
        count, width = self._gradient.shape
        own = np.zeros((count, width, width))
        own[:, 1:, 1:] = self._derivatives.curvatures
        if self._chart.projectors is not None:
            places = own[:, self._place :, self._place :]
            projectors = self._chart.projectors
            places[:] = projectors @ (places + self._chart.bending) @ projectors
        if self._convex:
            lengths = np.where(np.arange(width) < self._place, 1.0, self._space.resolution)
            lengths = np.outer(lengths, lengths)
            values, vectors = np.linalg.eigh(own * lengths)
            own = (vectors * np.abs(values)[:, None]) @ vectors.swapaxes(1, 2) / lengths
        own /= np.where(self._light, np.inf, self.atoms.masses)[:, None, None]
        own.reshape(count, -1)[:, :: width + 1] += damping * self._metric
        return own

    def step(self, damping: float) -> tuple[Atoms, float] | None:
        """The next atoms and the fall that the model predicts, or None if it needs more damping."""
        masses = self.atoms.masses
        dropped = self._light & (self._gradient[:, 0] >= 0)
        self._chart.release()
        for _ in range(MAX_PASSES):
            try:
                change, fall = self._solve(damping, dropped)
            except np.linalg.LinAlgError:
                if self._convex:
                    return None
                self._convex = True
                continue
            after = masses + change[:, 0]
            negative = ~dropped & (after < 0)
            if negative.any():
                # Those that reach zero first go first: the others may recover without them.
                times = masses[negative] / -change[negative, 0]
                dropped[np.flatnonzero(negative)[times <= 0.25 + times.min()]] = True
                continue
            moves = change[:, 1:] / np.maximum(masses, np.where(after > 0, after, 1))[:, None]
            if not self._chart.block(moves[:, self._place - 1 :]):
                return self._moved(np.where(dropped, 0, after), moves), fall
        return None

    def _solve(self, damping: float, dropped: Array) -> tuple[Array, float]:
        projectors, offsets = self._freedom(dropped)
        system: FreeSystem | NewtonSystem
        if isinstance(self._coupling, FreeCoupling):
            system = FreeSystem(self._coupling, self._own(damping), projectors)
        else:
            system = NewtonSystem(self._coupling, self._own(damping), projectors)
        pull = self._gradient if offsets is None else self._gradient + system.times(offsets)
        change = system.solve(-pull)
        if self._unknowns.fixed_mass:
            total = np.zeros_like(change)
            total[:, 0] = 1
            response = system.solve(total)
            if not response[:, 0].sum() > 0:
                raise np.linalg.LinAlgError
            for _ in range(2):  # Where the loss ignores the total mass, the first pass cancels.
                excess = change[:, 0].sum() - self.atoms.masses[dropped].sum()
                change -= excess / response[:, 0].sum() * response
        if offsets is None:
            return change, -float(np.vdot(self._gradient, change)) / 2
        change += offsets
        return change, -float(np.vdot(self._gradient + system.times(change) / 2, change))

    def _projectors(self) -> Array:
        """For each atom, the projector on what the chart and the caller leave free."""
        count, width = self._gradient.shape
        projectors = np.tile(np.eye(width), (count, 1, 1))
        if self._chart.projectors is not None:
            projectors[:, self._place :, self._place :] = self._chart.projectors
        if (held := self._unknowns.held) is not None:
            projectors[:, held] = 0
            projectors[:, :, held] = 0
        return projectors

    def _freedom(self, dropped: Array) -> tuple[Array | None, Array | None]:
        """The step is offsets + projectors @ z. None stands for no restriction."""
        unrestricted = self._chart.projectors is None and self._unknowns.held is None
        if unrestricted and not (dropped | self._light).any():
            return None, None
        projectors = self._projectors()
        offsets = np.zeros_like(self._gradient)
        offsets[:, self._place :] = self.atoms.masses[:, None] * self._chart.offsets
        projectors[self._light, 1:] = 0
        projectors[dropped] = 0
        offsets[dropped] = 0
        offsets[dropped, 0] = -self.atoms.masses[dropped]
        return projectors, offsets

    def _moved(self, masses: Array, moves: Array) -> Atoms:
        signs = self.atoms.turned_signs(moves[:, : self._place - 1])
        moves = moves[:, self._place - 1 :]
        lengths = np.abs(moves).max(axis=1) / (REACH * self._space.resolution)
        atoms = Atoms(self._chart.move(moves / np.maximum(lengths, 1)[:, None]), masses, signs)
        return atoms if masses.all() else atoms[masses > 0]
