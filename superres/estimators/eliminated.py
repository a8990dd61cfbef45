"""The BLasso of snapshots with the weights eliminated, so that Newton's system stays small.

The norm of a vector w is the least of (|w|^2 / m + m) / 2 over m > 0. Given these masses m and the
places, the weights solve a ridge regression. What is left is a function of a positive measure,
with 1 + d unknowns for each atom however many snapshots there are. Its Hessian is a Schur
complement.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms, Derivatives, refine

from ..operators.base import EPSILON, Operator
from ..operators.dictionaries import ALL
from ..operators.duals import DualFunction
from .fit import LeastSquares

RIDGE = 1e-14  # Relative. It keeps atoms that coincide from making the regression singular.
MAX_CORRECTIONS = 8  # Of weights that came from an approximate Gram matrix.
LIGHTEST = 1e-7  # A mass counts as at least this share of the one that the penalty would halve.


class EliminatedWeights:
    """A fit whose `atoms` have the masses m. `fit` has the weights that go with them."""

    def __init__(
        self, op: Operator, y: Array, image: DualFunction, lam: float, is_real: bool, atoms: Atoms
    ) -> None:
        """`image` is F* y."""
        self.atoms = atoms
        self._lam = lam
        self._part: Callable[[Array], Array] = np.real if is_real else np.asarray
        if not len(atoms):
            signs = np.empty((0, *op.weight_shape), float if is_real else complex)
            self.fit = LeastSquares(op, y, lam, Atoms(atoms.points, atoms.masses, signs))
            self.value = self.fit.value
            return
        dictionary = op.dictionary(atoms.points)
        self._gram = self._part(dictionary.gram(ALL)) / op.count
        own = self._gram[:, 0, :, 0]
        sizes = own.diagonal().real + RIDGE * op.energy / op.count
        self._masses = np.maximum(atoms.masses, LIGHTEST * lam / sizes + 1e-100)
        self._normal = own + np.diag(lam / self._masses + RIDGE * sizes)
        weights = np.linalg.solve(self._normal, self._part(dictionary.jet(image)[0]) / op.count)
        self.fit = LeastSquares(op, y, lam, Atoms.of(atoms.points, weights))
        for _ in range(0 if op.single.has_exact_gram else MAX_CORRECTIONS):
            pull = self._part(dictionary.jet(self.fit.correlation)[0])
            change = np.linalg.solve(self._normal, pull - lam * weights / self._masses[:, None])
            if abs(change).max() <= 10 * EPSILON * abs(weights).max():
                break
            weights = weights + change
            self.fit = LeastSquares(op, y, lam, Atoms.of(atoms.points, weights))
        self._signs = weights / self._masses[:, None]  # They have norm 1 only at the optimum.
        penalty = (self.fit.atoms.masses**2 / self._masses + self._masses).sum() / 2
        self.value = self.fit.variance / 2 + lam * float(penalty)

    @cached_property
    def derivatives(self) -> Derivatives:
        lam = self._lam
        signs = self._signs
        masses = self._masses
        gram = self._gram
        _, slopes, bends = map(self._part, self.fit.dictionary.jet(self.fit.correlation))
        (count, dim, _) = slopes.shape
        each = np.arange(len(signs))
        squares = (abs(signs) ** 2).sum(axis=1)
        gradients = -np.einsum("km,kdm->kd", signs.conj(), slopes).real
        curvatures = -np.einsum("km,kdem->kde", signs.conj(), bends).real
        # The Hessian at fixed weights, and how each unknown changes the gradient in the weights.
        hessian = (gram * (signs.conj() @ signs.T)[:, None, :, None]).real
        hessian[:, 0] = hessian[..., 0] = 0
        hessian[each, 0, each, 0] = lam * squares / masses
        mixed = gram[:, 0, :, :, None] * signs[:, None]
        mixed[:, :, 0] = 0
        mixed[each, each, 0] = -lam * signs / masses[:, None]
        mixed[each, each, 1:] -= slopes / masses[:, None, None]
        if lam:
            # The engine's unknown is the mass times the move, and it takes eta's curvature apart.
            hessian[each, 0, each, 1:] = hessian[each, 1:, each, 0] = -gradients / masses[:, None]
            spread = np.einsum("kdm,kem->kde", slopes.conj(), slopes).real / lam
            curvatures -= spread
            hessian[each, 1:, each, 1:] += spread / masses[:, None, None]
        size = count * (1 + dim)
        solved = np.linalg.solve(self._normal, mixed.reshape(count, -1)).reshape(count, size, -1)
        schur = np.tensordot(mixed.reshape(solved.shape).conj(), solved, ([0, 2], [0, 2])).real
        coupling = hessian.reshape(size, size) - schur
        if not lam:  # The masses are then held, and their rows only give the damping its scale.
            coupling[:: 1 + dim, :: 1 + dim] = np.diag(gram[each, 0, each, 0].real)
        slopes = lam * (1 - squares) / 2
        return Derivatives(slopes, gradients, curvatures, lambda: coupling, self.fit.unit)


def refine_snapshots(fit: LeastSquares, tol: float, max_iter: int) -> LeastSquares:
    """`lasserre.sliding.refine`, for a fit whose weights are vectors."""
    op = fit.op
    atoms = fit.atoms
    if not len(atoms):
        return fit
    is_real = atoms.signs.dtype.kind != "c"
    evaluate = partial(EliminatedWeights, op, fit.y, op.dual_function(fit.y), fit.lam, is_real)
    start = evaluate(Atoms(atoms.points, atoms.masses, np.ones(len(atoms))))
    held = None
    if not fit.lam:
        start = evaluate(start.atoms.with_masses(start.fit.atoms.masses))
        held = np.arange(1 + start.derivatives.gradients.shape[1]) == 0
    return refine(evaluate, op.space, start, tol=tol, max_iter=max_iter, held=held).fit
