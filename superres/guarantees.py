"""When recovery is exact, and how far an estimate is from the truth."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lasserre.common import Array, Summary, as_number, one_thread

from .estimators.api import bme
from .inputs import as_operator, kind_of
from .operators.base import Operator
from .operators.fourier import Fourier
from .operators.sphere import SphericalHarmonics
from .results import DualPolynomial, Spikes

# Separation times fc that suffices for any signs, and the least fc for which it is proved.
# The first is Fernandez-Granda's; the others are Candes and Fernandez-Granda's.
THEOREMS = {
    (1, "complex"): [(1.26, 1000), (2.0, 128)],
    (2, "signed"): [(2.38, 512)],
}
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

    def _summary(self) -> dict[str, Any]:
        return dict(vars(self))


def separation(points: Any, op: Operator, *, real: bool = False) -> Separation:
    """Check the separation condition, which suffices for exact recovery but is not necessary.

    `certificate` decides for given signs. `real` says that the weights are known to be real, which
    the theorem in two dimensions needs.

    >>> import superres
    >>> result = separation([0.1, 0.102], superres.Fourier(1000))
    >>> result.holds, result.guaranteed
    (True, True)
    """
    if not isinstance(as_operator(op), Fourier | SphericalHarmonics):
        raise TypeError("separation is defined for Fourier and SphericalHarmonics; use certificate")
    places, kind = op.places(points), kind_of(op, False, real)
    distance = float(_nearest(op, places, places, 2)[0].min()) if len(places) > 1 else np.inf
    if isinstance(op, SphericalHarmonics):
        return Separation(distance, distance * op.L, None, None, False)
    assert isinstance(op, Fourier)
    scaled, needed = (
        distance * op.fc,
        THEOREMS[(1, "complex") if op.dim == 1 else (2, "signed")][0][0],
    )
    theorems = THEOREMS.get((op.dim, "complex" if op.dim == 1 else kind), [])
    proved = any(scaled >= least and op.fc >= fc for least, fc in theorems)
    return Separation(distance, scaled, needed, scaled >= needed, proved and bool(op.gain.all()))


def _nearest(op: Operator, points: Array, among: Array, rank: int = 1) -> tuple[Array, Array]:
    """The distance to, and the index of, the nearest (or second nearest) of `among`."""
    from scipy.spatial import cKDTree

    torus = isinstance(op, Fourier)
    tree = cKDTree(among, boxsize=1.0 if torus else None)
    distances, index = (part[:, 0] for part in tree.query(points, [rank], p=np.inf if torus else 2))
    if isinstance(op, SphericalHarmonics):
        distances = 2 * np.arcsin(np.minimum(distances / 2, 1))
    return distances, index


@dataclass(frozen=True, repr=False, eq=False)
class Certificate(Summary):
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

    def plot(self, ax: Any = None) -> Any:
        """The support and its signs, over the dual polynomial and what BME returns."""
        return self.solution.plot(ax, truth=(self.points, self.signs))

    def _summary(self) -> dict[str, Any]:
        return {"exact recovery": self.holds, "why": self.message, "gap": self.solution.gap}


@one_thread()
def certificate(
    points: Any,
    weights: Any,
    op: Operator,
    *,
    positive: bool = False,
    real: bool = False,
    tol: float = 1e-8,
) -> Certificate:
    """The dual certificate of a support, if it has one. Only the signs of `weights` matter.

    Close spikes are recovered if their signs agree, and not if they differ:

    >>> import superres
    >>> op = superres.Fourier(16)
    >>> [certificate([0.5, 0.51], signs, op).holds for signs in ([1, 1], [1, -1])]
    [True, False]
    """
    points, weights = as_operator(op).measure(points, weights)
    kind, signs = kind_of(op, positive, real), np.sign(weights)
    if not len(signs) or not signs.all():
        raise ValueError("weights must be nonzero, and there must be at least one")
    if kind != "complex" and (signs.imag.any() or (positive and signs.real.min() < 0)):
        raise ValueError(
            f"weights must be {'positive' if positive else 'real'}, as the options say"
        )
    if len(points) > 1 and not _nearest(op, points, points, 2)[0].all():
        raise ValueError("points must be distinct")
    solution = bme(op(points, signs), op, positive=positive, real=real, tol=tol)
    holds, message = _verdict(solution, points, signs, tol)
    return Certificate(holds, points, signs, solution, message)


def _verdict(solution: Spikes, points: Array, signs: Array, tol: float) -> tuple[bool | None, str]:
    count, polynomial = len(signs), solution.dual_polynomial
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
    apart, index = _nearest(op, solution.points, points)
    masses = np.zeros(count, dtype=complex)
    near = apart < 1e-3 * op.space.resolution * np.abs(op.axes(op.places(points[:1]))).max()
    np.add.at(masses, index[near], solution.weights[near])
    if np.abs(masses - signs).max() > 1e-3:
        return False, "another measure with the same moments has the same total variation"
    places, kind = op.places(points), "signed" if polynomial.is_real else "complex"
    kind = "positive" if (signs == 1).all() and polynomial.is_real else kind
    peaks = op.field(polynomial.coefficients).peaks(kind, 1 - TOUCHING, 0.0)[0]  # type: ignore[arg-type]
    places = np.vstack([places, peaks])
    keep = op.space.thin(places, 0.1 * op.space.resolution)
    keep[:count] = True
    gram = op.frame(places[keep]).gram(slice(None))[:, 0, :, 0]
    spectrum = np.linalg.eigvalsh(gram.real if polynomial.is_real else gram)
    if spectrum[0] > INDEPENDENT * spectrum[-1]:
        return True, "the dual polynomial meets the signs, and leaves room for no other measure"
    if (
        isinstance(op, Fourier)
        and op.dim == 1
        and op.is_plain
        and count <= op.fc
        and np.ptp(signs) == 0
    ):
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

    def to_frame(self) -> Any:
        """One row per true spike."""
        import pandas as pd

        return pd.DataFrame({"mass_error": self.mass_errors, "near_error": self.near_errors})

    def _summary(self) -> dict[str, Any]:
        return {name.replace("_", " "): value for name, value in vars(self).items()}


def localization(
    result: Spikes, points: Any, weights: Any, *, radius: float | None = None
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
    if not isinstance(result, Spikes):
        raise TypeError(f"result must come from an estimator, but is {type(result).__name__}")
    op = result.dual_polynomial.op
    points, weights = op.measure(points, weights)
    if radius is None and not isinstance(op, Fourier | SphericalHarmonics):
        raise ValueError("give the radius within which a spike is near, in the domain's units")
    if radius is None:
        radius = 0.1649 / op.fc if isinstance(op, Fourier) else 0.1649 * 2 * np.pi / op.L  # type: ignore[attr-defined]
    radius = as_number(radius, "radius", above=0)
    distances, index = _nearest(op, result.points, points)
    near, masses = distances <= radius, np.abs(result.weights)
    totals, spreads = np.zeros(len(points), dtype=complex), np.zeros(len(points))
    np.add.at(totals, index[near], result.weights[near])
    np.add.at(spreads, index[near], masses[near] * distances[near] ** 2)
    return Localization(np.abs(totals - weights), spreads, float(masses[~near].sum()), radius)
