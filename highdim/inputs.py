"""Checks and scalings that every part of the package applies to a design matrix."""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dpstrf

from lasserre.common import Array, as_array

EPS = float(np.finfo(float).eps)
ROUNDING = 64 * EPS  # Relative error of a sum of products; anything smaller is taken as zero.
SLACK = 1e-10  # The share by which an iterate may pass a bound and still count as on it.
GRAM_CONDITION = 1e7  # Up to this condition number, a Gram matrix used twice loses nothing.
SINGULAR = 1e-9  # The squared sine to other columns below which a Gram matrix loses one.
MAX_ENTRIES = 1e9  # The largest dense array that the package allocates: 8 GB.
SAFE_RANGE = 1e60  # Fourth powers of numbers within this factor of 1 stay in floating-point range.


def check_size(entries: float, what: str, way_out: str) -> None:
    if entries > MAX_ENTRIES:
        size = f"{8e-9 * entries:.3g}" if entries < 1e300 else "more than 1e290"
        raise ValueError(
            f"{what} would take {size} GB, past the limit of {8e-9 * MAX_ENTRIES:.0f} GB; {way_out}"
        )


def as_design(X: Any, name: str = "X", check_finite: bool = True) -> Array:
    """A dense float matrix, from anything array-like or a SciPy sparse matrix."""
    if hasattr(X, "toarray"):
        check_size(float(np.prod(X.shape, dtype=float)), f"{name}, made dense,", "pass a part")
        X = X.toarray()
    X = as_array(X, name, ndim=2, check_finite=check_finite)
    return X if X.flags.forc else np.ascontiguousarray(X)


def design_and_norms(X: Any) -> tuple[Array, Array]:
    """`as_design` and `column_norms` in one pass over X: finite norms show finite entries."""
    X = as_design(X, check_finite=False)
    with np.errstate(invalid="ignore"):
        norms = column_norms(X)
    return (X if np.isfinite(norms).all() else as_design(X)), norms


def as_vector(value: Any, name: str, length: int, per: str) -> Array:
    """A flat array with one entry per row or column of X. A single column is flattened."""
    vector = as_array(value, name, ndim=(1, 2))
    if vector.shape not in ((length,), (length, 1)):
        raise ValueError(
            f"{name} must have one entry per {per} of X ({length}), but has shape {vector.shape}"
        )
    return vector.reshape(length)


def aligned(y: Any, X: Any) -> Any:
    """y in the order of the rows of X, if both are pandas objects with the same row labels."""
    if not (hasattr(X, "loc") and hasattr(y, "loc")) or y.index.equals(X.index):
        return y
    unique = X.index.is_unique and y.index.is_unique
    same_labels = unique and len(y) == len(X) and y.index.isin(X.index).all()
    return y.loc[X.index] if same_labels else y


def column_norms(X: Array) -> Array:
    """Euclidean norms, also where the squares of the entries overflow or underflow."""
    with np.errstate(over="ignore"):
        squares = np.vecdot(X.T, X.T) if X.flags.f_contiguous else np.einsum("ij,ij->j", X, X)
    norms = np.sqrt(squares)
    extreme = np.flatnonzero((norms < 1 / SAFE_RANGE) | (norms > SAFE_RANGE))
    if extreme.size:
        peaks = nonzero(np.abs(X[:, extreme]).max(axis=0))
        norms[extreme] = peaks * np.linalg.norm(X[:, extreme] / peaks, axis=0)
    return norms


def norm(vector: Array) -> float:
    """The Euclidean norm, without overflow or underflow."""
    return float(column_norms(vector[:, None])[0])


def nonzero(scales: Array) -> Array:
    """`scales` with ones for zeros, to divide by."""
    return np.where(scales > 0, scales, 1.0)


def unit_columns(X: Array) -> Array:
    """Each column over its norm; zero columns stay zero."""
    return X / nonzero(column_norms(X))


def power_of_two(scale: float) -> float:
    """A number near `scale` by which division is exact; 1 for zero."""
    return float(np.ldexp(1.0, np.frexp(scale)[1] - 1)) if scale > 0 else 1.0


def centred(values: Array) -> tuple[Array, Array]:
    """`values` less their column means, and the means. Constant columns become exactly zero."""
    shifted = values - values[0]
    mean = shifted.mean(axis=0)
    shifted -= mean
    return shifted, values[0] + mean


def safe_cholesky(gram: Array) -> Array | None:
    """The upper Cholesky factor, or None if the matrix is too ill-conditioned to rely on."""
    factor, info = dpotrf(gram)
    safe = not info and dpocon(factor, np.linalg.norm(gram, 1))[0] > 1 / GRAM_CONDITION
    return factor if safe else None


def independent_columns(gram: Array) -> Array:
    """A well-conditioned set of columns that nearly spans the rest, preferring early ones."""
    scale = np.linspace(1, 0.1, len(gram)) / np.sqrt(nonzero(gram.diagonal()))
    _, order, rank, _ = dpstrf(gram * scale * scale[:, None], tol=SINGULAR, lower=True)
    return np.sort(order[:rank] - 1)


def largest(values: Array, count: int) -> Array:
    """The indices of the `count` largest values, in no particular order."""
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(-values, count)[:count]
