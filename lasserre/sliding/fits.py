"""What Newton's method needs to know of an objective at given atoms."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ..common import Array
from .atoms import Atoms


class Clustered(NamedTuple):
    """A coupling too large to factor: its diagonal blocks, and its product with a vector.

    `groups` partitions the atoms, `blocks` holds the matrix of each group, and `apply` maps a
    `(k, 1 + e)` array to another.
    """

    groups: list[Array]
    blocks: list[Array]
    apply: Callable[[Array], Array]


class Derivatives(NamedTuple):
    """For k atoms with e coordinates each. Nothing here is multiplied by the masses.

    With f(mu) = loss(integral of phi) and eta(t) = phi(t) . gradient of the loss:

    - `slopes` (k,), `gradients` (k, e) and `curvatures` (k, e, e) are eta and its derivatives.
    - `coupling` is J H J', for the Hessian H of the loss. J has 1 + e rows per atom, atom by atom:
      phi, then its derivative in each coordinate.
    - `unit` is the size of a slope that counts as an error of 1, such as the penalty.
    """

    slopes: Array
    gradients: Array
    curvatures: Array
    coupling: Callable[[], Array | Clustered]
    unit: float


class AtomFit(Protocol):
    """An objective at some atoms. The value is cheap, and infinite where it is undefined."""

    @property
    def atoms(self) -> Atoms: ...

    @property
    def value(self) -> float: ...

    @property
    def derivatives(self) -> Derivatives:
        """Read only where the value is finite, and more than once: cache it."""


class MomentFit:
    """The `AtomFit` of loss(sum of w_j phi(t_j)), for real weights.

    `features(points)` gives phi (k, p), its gradients (k, p, d) and its Hessians (k, p, d, d), as
    `Series.jet` does. `loss(moments)` gives a value, a gradient (p,) and a Hessian (p, p).

    >>> line = lambda t: (t, np.ones((len(t), 1, 1)), np.zeros((len(t), 1, 1, 1)))
    >>> square = lambda m: (m @ m / 2, m, np.eye(1))
    >>> MomentFit(Atoms.of(np.array([[0.5]]), np.array([4.0])), line, square).value
    2.0
    """

    def __init__(
        self,
        atoms: Atoms,
        features: Callable[[Array], tuple[Array, Array, Array]],
        loss: Callable[[Array], tuple[float, Array, Array]],
        unit: float = 1.0,
    ) -> None:
        self.atoms = atoms
        self._unit = unit
        self._jet = features(atoms.points)
        self.moments = atoms.weights @ self._jet[0]
        value, self.gradient, self._hessian = loss(self.moments)
        self.value = float(value)

    @cached_property
    def derivatives(self) -> Derivatives:
        values, gradients, hessians = self._jet
        signed = self.atoms.signs[:, None] * self.gradient
        return Derivatives(
            np.einsum("kp,kp->k", signed, values),
            np.einsum("kp,kpd->kd", signed, gradients),
            np.einsum("kp,kpde->kde", signed, hessians),
            self._coupling,
            self._unit,
        )

    def _coupling(self) -> Array:
        values, gradients, _ = self._jet
        rows = np.concatenate([values[:, None], gradients.swapaxes(1, 2)], axis=1)
        rows = (rows * self.atoms.signs[:, None, None]).reshape(-1, values.shape[1])
        return rows @ self._hessian @ rows.T
