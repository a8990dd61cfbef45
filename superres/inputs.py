"""From the user's data and options to what the estimators work on, and back."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, as_array, as_flag
from lasserre.sliding import Atoms

from .operators.base import EPSILON, Operator, check_gain
from .operators.duals import Kind
from .operators.snapshots import Snapshots


def as_operator(op: object) -> Operator:
    if not isinstance(op, Operator):
        raise TypeError(
            "op must be an operator, such as superres.Fourier or superres.SphereSamples, "
            f"not {type(op).__name__}"
        )
    return op


def kind_of(op: Operator, positive: object, real: object) -> Kind:
    positive = as_flag(positive, "positive")
    real = as_flag(real, "real")
    return "positive" if positive else "complex" if op.is_complex and not real else "signed"


def by_label(values: ArrayLike, like: object, name: str) -> ArrayLike:
    """If both are pandas objects, `values` in the order of the index of `like`."""
    if not (hasattr(values, "reindex") and hasattr(like, "reindex")):
        return values
    ours, theirs = values.index, like.index  # type: ignore[union-attr, attr-defined]
    if ours.equals(theirs):  # type: ignore[union-attr]
        return values
    if not ours.is_unique or not theirs.isin(ours).all():  # type: ignore[union-attr]
        raise ValueError(
            f"the index of {name} must hold each label of the data once; to pair them by "
            f"position, pass {name}.to_numpy()"
        )
    return values.reindex(theirs)


def inverse_errors(errors: Array, known: Array) -> Array:
    """One over each known observation's deviation, and zero for the others."""
    bad = known & ~(errors > 0)
    if bad.any():
        raise ValueError(
            f"errors must be positive wherever there are data, but entry {bad.argmax()} is "
            f"{errors[bad][0]:g}"
        )
    return known / np.where(known, errors, 1)


def weighted(op: Operator, errors: ArrayLike | None, known: Array) -> tuple[Operator, Array]:
    """The operator whose known observations have equal noise, and the factors that make it so."""
    factors = known.astype(float)
    if errors is not None:
        if np.ndim(errors) == 0:
            errors = np.full(op.size, as_array(errors, "errors"))
        factors = inverse_errors(op.flat(errors, "errors", allow_nan=True), known)
    if not op.gain[known].any():
        raise ValueError("y holds nothing but NaN where it is observed")
    if errors is None and np.count_nonzero(known) == op.count:
        return op, factors
    check_gain(op.gain * factors, "the largest gain over its error")
    return op.with_gain(op.gain * factors, known), factors


def normalised(y: Array) -> tuple[Array, float]:
    """y over a power of two near its largest entry, which is exact, and that power."""
    largest = float(np.abs(np.ascontiguousarray(y).view(float)).max())
    scale = 2.0 ** max(int(np.frexp(largest)[1]) - 1, -1022)
    return y / scale, scale


def stored_precision(y: Array) -> float:
    """The relative rounding of data that have been through single precision, or else 0.

    Such values fill the 24 bits of its mantissa, and no more. Small integers do not fill them.
    """
    digits = np.frexp(np.ascontiguousarray(y).view(float))[0] * 2.0**24
    if (digits != np.rint(digits)).any():
        return 0.0
    digits = digits[digits != 0]
    return 2.0**-24 if len(digits) >= 4 and np.mean(digits % 16 != 0) >= 0.5 else 0.0


@dataclass(frozen=True, eq=False)
class Observations:
    """The user's data as a flat vector `y` of moderate size, in white noise, for the operator `op`.

    Attributes:
        single: The operator of one snapshot, with the errors in its gain. It may have a trend.
        factors: What each of the user's observations was multiplied by.
        triangle: The columns of the trend, times `factors`, are `single.trend @ triangle`.
        scale: The user's data over `y`.
        whole: `y` before the trend was taken out, with a column for each stored snapshot.
        mix: With snapshots, the rows that take the stored ones back to the user's.
        precision: The relative rounding of the user's data, if it is that of single precision.
    """

    op: Operator
    y: Array
    kind: Kind
    single: Operator
    factors: Array
    triangle: Array | None
    scale: float
    whole: Array
    mix: Array | None
    precision: float

    @classmethod
    def read(
        cls,
        y: ArrayLike,
        op: object,
        positive: object,
        real: object,
        errors: ArrayLike | None = None,
        trend: Array | None = None,
    ) -> Observations:
        """`trend` has columns that are fitted freely beside the spikes."""
        op = as_operator(op)
        kind = kind_of(op, positive, real)
        errors = None if errors is None else by_label(errors, y, "errors")
        data = op.flat(y, "y", snapshots=True, allow_complex=op.is_complex, allow_nan=True)
        single, factors = weighted(op, errors, op.observed & _known_rows(data, op.observed))
        single = single.for_kind(kind)
        single.check_precision()
        plain = cls(single, data, kind, single, factors, None, 1.0, data, None, 0.0).with_data(data)
        return plain if trend is None else plain.beside(trend)

    def with_data(self, data: Array) -> Observations:
        """Other data, which have been checked, and are known at the same observations."""
        single = self.single
        rows = np.where(single.observed, data.T, 0j if single.is_complex else 0.0)
        precision = stored_precision(rows)
        rows, scale = normalised(rows * self.factors)
        op = single
        mix = None
        if data.ndim == 2 and data.shape[1] == 1:
            rows = rows[0]
            mix = np.ones((1, 1))
        elif data.ndim == 2:
            if self.kind == "positive":
                raise ValueError("positive=True takes one snapshot: leave it out, or fit their sum")
            mix = _row_space(rows.T, self.kind)
            rows = mix.conj() @ rows
            op = Snapshots(single, len(mix), data.shape[1])
        y = single.detrended(rows).T.ravel()
        return replace(self, op=op, y=y, scale=scale, whole=rows.T, mix=mix, precision=precision)

    def beside(self, columns: Array) -> Observations:
        """The same data with these columns as the trend."""
        basis, triangle = np.linalg.qr(columns * self.factors[:, None])
        single = self.single.with_trend(basis)
        op = single
        if self.op.weight_shape:
            op = Snapshots(single, self.whole.shape[1], self.op.snapshots)
        y = single.detrended(self.whole.T).T.ravel()
        return replace(self, op=op, y=y, single=single, triangle=triangle)

    def mixed(self, stored: Array) -> Array:
        """From one value per stored snapshot, on the last axis, to one for each of the user's."""
        return stored if self.mix is None else stored.reshape(-1, len(self.mix)) @ self.mix

    def user_weights(self, atoms: Atoms) -> Array:
        phases = self.single.user_phases(atoms.points)
        return self.mixed((atoms.weights.T * phases).T)

    def trend_terms(self, atoms: Atoms) -> Array:
        """The multiple of each column of the trend that fits best beside these atoms."""
        assert self.single.trend is not None and self.triangle is not None
        rest = self.whole.reshape(self.single.size, -1).T.copy()
        if len(atoms):
            dictionary = self.single.whole_dictionary(atoms.points)
            for row, weights in zip(rest, atoms.weights.reshape(len(atoms), -1).T):
                row -= dictionary.synthesize(weights)
        terms = np.linalg.solve(self.triangle, self.single.trend.conj().T @ rest.T) * self.scale
        return terms[:, 0] if self.mix is None else self.mixed(terms)


def _known_rows(data: Array, observed: Array) -> Array:
    missing = np.isnan(data).reshape(len(data), -1)
    partial = observed & missing.any(axis=1) & ~missing.all(axis=1)
    if partial.any():
        raise ValueError(
            f"observation {partial.argmax()} is NaN in some snapshots only. Snapshots must miss "
            "the same observations: drop those snapshots, or set the whole row to NaN."
        )
    return ~missing[:, 0]


def _row_space(matrix: Array, kind: Kind) -> Array:
    """Orthonormal rows that span those of a matrix. They are real unless the weights are complex.

    Turning the snapshots changes neither a residual nor a mass, so n combinations stand for all.
    """
    if kind != "complex" and matrix.dtype.kind == "c":
        matrix = np.vstack([matrix.real, matrix.imag])
    _, sizes, rows = np.linalg.svd(matrix, full_matrices=False)
    return rows[: max(np.count_nonzero(sizes > 16 * EPSILON * sizes[0]), 1)]
