"""When recovery is exact, and how far an estimate is from the truth."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, Summary, as_number, one_thread

from .estimators.api import bme
from .inputs import as_operator, kind_of
from .operators.base import Operator
from .operators.dictionaries import ALL
from .operators.duals import Kind
from .results import DualPolynomial, Recovery, Spikes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

SAME = 1e-6  # Relative to the total variation, weights that differ by less are the same.
TOUCHING = 1e-6  # A peak of the certificate this near 1 could carry mass.
INDEPENDENT = 1e-9  # Unit vectors with a smaller singular value are dependent.


@dataclass(frozen=True, repr=False, eq=False)
class Separation(Summary):
    """The least distance between two points, against the resolution of the operator.

    Attributes:
        distance: Around the torus (the larger coordinate, in two dimensions), or along the sphere.
        scaled: `distance` times fc, or times L.
        holds: Whether `scaled` is at least `needed`: 1.26 on the circle, and 2.38 in two
            dimensions. None on the sphere, where no constant is known.
        guaranteed: Whether a theorem then promises exact recovery. They need a large fc too.

    >>> import superres
    >>> round(separation([0.01, 0.5, 0.99], superres.Fourier(100)).scaled, 9)
    2.0
    """

    distance: float
    scaled: float
    needed: float | None
    holds: bool | None
    guaranteed: bool

    def _summary(self) -> dict[str, object]:
        return dict(vars(self))


def separation(points: ArrayLike, op: Operator, *, real: bool = False) -> Separation:
    """Check the separation condition, which suffices for exact recovery but is not necessary.

    `certificate` decides for given signs. `real` says that the weights are known to be real, which
    the theorem in two dimensions needs.

    >>> import superres
    >>> result = separation([0.1, 0.102], superres.Fourier(1000))
    >>> result.holds, result.guaranteed
    (True, True)
    """
    rule = as_operator(op).separation_rule(kind_of(op, False, real))
    if rule is None:
        raise TypeError("separation is defined on the torus and for harmonics; use certificate")
    places = op.places(points)
    distance = float(op.nearest(places, places, 2)[0].min()) if len(places) > 1 else np.inf
    scaled = distance * rule.cutoff
    holds = None if rule.needed is None else scaled >= rule.needed
    guaranteed = bool(np.isfinite(rule.proved) and scaled >= rule.proved)
    return Separation(distance, scaled, rule.needed, holds, guaranteed)


@dataclass(frozen=True, repr=False, eq=False)
class DualCertificate(Summary):
    """Whether BME recovers every measure with a given support and given signs.

    Attributes:
        holds: True if `dual_polynomial` has height at most 1, meets the signs on the support, and
            reaches 1 only where spikes are linearly independent. False if another measure with
            the same moments has as little total variation. None if neither could be shown.
        solution: What BME makes of unit weights with these signs.

    >>> import superres
    >>> certificate([0.5, 0.51], [1, -1], superres.Fourier(16)).solution.value < 2
    True
    """

    holds: bool | None
    points: Array
    signs: Array
    solution: Spikes
    message: str

    @property
    def dual_polynomial(self) -> DualPolynomial:
        return self.solution.dual_polynomial

    def plot(self, ax: Axes | None = None) -> Axes:
        """The support and its signs, over the dual polynomial and what BME returns."""
        return self.solution.plot(ax, truth=(self.points, self.signs))

    def _summary(self) -> dict[str, object]:
        return {"exact recovery": self.holds, "why": self.message, "gap": self.solution.gap}


@one_thread()
def certificate(
    points: ArrayLike,
    weights: ArrayLike,
    op: Operator,
    *,
    positive: bool = False,
    real: bool = False,
    tol: float = 1e-8,
) -> DualCertificate:
    """The dual certificate of a support, if it has one. Only the signs of `weights` matter.

    Close spikes are recovered if their signs agree, and not if they differ:

    >>> import superres
    >>> op = superres.Fourier(16)
    >>> [certificate([0.5, 0.51], signs, op).holds for signs in ([1, 1], [1, -1])]
    [True, False]
    """
    points, weights = as_operator(op).measure(points, weights)
    _refuse_snapshots(weights, "certificate")
    kind = kind_of(op, positive, real)
    signs = np.sign(weights)
    if not len(signs) or not signs.all():
        raise ValueError("weights must be nonzero, and there must be at least one")
    if kind != "complex" and (signs.imag.any() or (positive and signs.real.min() < 0)):
        raise ValueError(
            f"weights must be {'positive' if positive else 'real'}, as the options say"
        )
    if len(points) > 1 and not op.nearest(points, points, 2)[0].all():
        raise ValueError("points must be distinct")
    solution = bme(op(points, signs), op, positive=positive, real=real, tol=tol)
    holds, message = _verdict(solution, points, signs, tol)
    return DualCertificate(holds, points, signs, solution, message)


def _refuse_snapshots(weights: Array, name: str) -> None:
    if weights.ndim > 1:
        raise ValueError(f"{name} takes one weight for each point, and no snapshots")


def _verdict(solution: Spikes, points: Array, signs: Array, tol: float) -> tuple[bool | None, str]:
    count = len(signs)
    polynomial = solution.dual_polynomial
    if solution.sigma == 0 and abs(solution.value - count) > max(SAME, 10 * tol) * count:
        if solution.value > count:
            raise ValueError("points must lie in the operator's domain")
        return (
            False,
            f"a measure with the same moments has total variation {solution.value:.6g} < {count}",
        )
    if solution.status != "optimal":
        return None, solution.message
    op = polynomial.op
    apart, index = op.nearest(solution.points, points)
    masses = np.zeros(count, dtype=complex)
    near = apart < 1e-3 * op.space.resolution * np.abs(op.axes(op.places(points[:1]))).max()
    np.add.at(masses, index[near], solution.weights[near])
    if np.abs(masses - signs).max() > 1e-3:
        return False, "another measure with the same moments has the same total variation"
    places = op.places(points)
    kind: Kind = "complex"
    if polynomial.is_real:
        kind = "positive" if (signs == 1).all() else "signed"
    peaks = op.dual_function(polynomial.coefficients).peaks(kind, 1 - TOUCHING, 0.0)[0]
    places = np.vstack([places, peaks])
    keep = op.space.thin(places, 0.1 * op.space.resolution)
    keep[:count] = True
    gram = op.dictionary(places[keep]).gram(ALL)[:, 0, :, 0]
    spectrum = np.linalg.eigvalsh(gram.real if polynomial.is_real else gram)
    if spectrum[0] > INDEPENDENT * spectrum[-1]:
        return True, "the dual polynomial meets the signs, and leaves room for no other measure"
    if op.always_recovers(count) and np.ptp(signs) == 0:
        return True, "at most fc spikes of one sign are always recovered"
    return None, "the measure is optimal, but its dual polynomial does not show that it is unique"


@dataclass(frozen=True, repr=False, eq=False)
class Localization(Summary):
    """The three errors that the BLasso's localization theorem bounds.

    Attributes:
        mass_errors: For each true spike, how far the sum of the weights near it is from its own.
        near_errors: For each true spike, the sum of modulus times squared distance, near it.
        far_mass: The total variation that is near no true spike.
        radius: How near is near.

    >>> import superres
    >>> op = superres.Fourier(16)
    >>> fit = superres.blasso(op([0.3], [2]), op, lam=0.5)
    >>> localization(fit, [0.3], [2]).to_frame().round(9)
       mass_error  near_error
    0         0.5         0.0
    """

    mass_errors: Array
    near_errors: Array
    far_mass: float
    radius: float

    def to_frame(self) -> pd.DataFrame:
        """One row per true spike."""
        import pandas as pd

        return pd.DataFrame({"mass_error": self.mass_errors, "near_error": self.near_errors})

    def _summary(self) -> dict[str, object]:
        return {name.replace("_", " "): value for name, value in vars(self).items()}


def localization(
    result: Spikes | Recovery, points: ArrayLike, weights: ArrayLike, *, radius: float | None = None
) -> Localization:
    """The near and far errors of an estimate, given the true points and weights.

    `radius` is by default 0.1649 / fc on the torus, the same phase on the sphere (1.036 / L), and
    must be given elsewhere.

    >>> import superres
    >>> op = superres.Fourier(16)
    >>> fit = superres.bme(op([0.3, 0.8], [2, 1]), op)
    >>> round(localization(fit, [0.3], [2]).far_mass, 9)
    1.0
    """
    if not isinstance(result, Spikes | Recovery):
        raise TypeError(f"result must come from an estimator, but is {type(result).__name__}")
    op = result.dual_polynomial.op
    points, weights = op.measure(points, weights)
    _refuse_snapshots(weights, "localization")
    _refuse_snapshots(result.weights, "localization")
    radius = op.near_radius if radius is None else radius
    if radius is None:
        raise ValueError("give the radius within which a spike is near, in the domain's units")
    radius = as_number(radius, "radius", above=0)
    distances, index = op.nearest(result.points, points)
    near = distances <= radius
    masses = np.abs(result.weights)
    totals = np.zeros(len(points), dtype=complex)
    spreads = np.zeros(len(points))
    np.add.at(totals, index[near], result.weights[near])
    np.add.at(spreads, index[near], masses[near] * distances[near] ** 2)
    return Localization(np.abs(totals - weights), spreads, float(masses[~near].sum()), radius)
