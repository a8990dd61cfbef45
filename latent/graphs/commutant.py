"""The symmetric matrices that commute with a given one and vanish on a forbidden set."""

import numpy as np

from lasserre.common import Array

# Eigenvalues closer than this, relative to their range, are one eigenvalue. The same figure
# decides the rank, unless close eigenvalues have made the eigenvectors less accurate than that.
RANK_TOL = 1e-10
PRIME = 2**61 - 1
MOST_NUMBERS = 2 * 10**8  # In the matrix whose rank is taken.


def commutant(K: Array, forbidden: Array) -> tuple[int, float, Array]:
    """In floating point: its dimension, the smallest singular value counted as nonzero, and the
    matrix of unit norm that is nearest to belonging to it.

    A matrix commutes with K if it is block diagonal in K's eigenspaces, which leaves one linear
    equation per forbidden entry. For a simple spectrum and no loops, these are the rows of `U * U`.
    """
    values, U = np.linalg.eigh(K / (np.abs(K).max() or 1))
    rounding = len(K) * np.finfo(float).eps * np.abs(values).max()
    gaps = np.diff(values)
    apart = gaps > max(RANK_TOL * np.ptp(values), rounding)
    spaces = np.append(0, apart.cumsum())
    a, b = np.nonzero(np.triu(spaces[:, None] == spaces))
    i, j = np.nonzero(np.triu(forbidden))
    _refuse_large(len(i), len(a))
    norms = np.where(a == b, 0.5, 0.5**0.5)
    equations = (U[i][:, a] * U[j][:, b] + U[i][:, b] * U[j][:, a]) * norms
    if len(i) == len(a) - 1 or len(i) == 0:
        equations = np.vstack([equations, np.zeros(len(a))])
    _, singular, right = np.linalg.svd(equations, full_matrices=False)
    nonzero = singular[singular > max(RANK_TOL, rounding / gaps[apart].min(initial=np.inf))]
    half = (U[:, a] * right[-1] * norms) @ U[:, b].T
    return len(a) - len(nonzero), float(nonzero.min(initial=1.0)), half + half.T


def generic_dimension(support: Array, forbidden: Array, rng: np.random.Generator) -> int:
    """The dimension for almost all weights on a support, in exact arithmetic.

    Floating point fails here: on a long kite with random weights the deciding singular value is
    below rounding error. So the weights are drawn modulo a large prime. A rank can only drop there,
    so the answer 1 is proved, and a larger one is wrong with a chance below `N**4 / PRIME`.
    """
    from flint import nmod_mat

    size = len(support)
    weights = np.triu(rng.integers(1, PRIME, support.shape) * support)
    W = nmod_mat((weights + np.triu(weights, 1).T).tolist(), PRIME)
    kernel, nullity = W.nullspace()
    i, j = np.nonzero(np.triu(forbidden))
    a, b = np.triu_indices(nullity)
    _refuse_large(len(i), 20 * (size + len(a)))
    if W.minpoly().degree() != size - max(nullity - 1, 0):
        raise ArithmeticError("the random weights gave a repeated eigenvalue; try another seed")
    # Only the eigenvalue 0 repeats. The commutant is then spanned by the powers of W and the
    # symmetric matrices on its kernel.
    spanning = []
    power = W
    places = list(zip(i.tolist(), j.tolist()))
    for _ in range(size - nullity):
        spanning.append([int(power[place]) for place in places])
        power = power * W
    V = np.array([[int(kernel[r, c]) for r in range(size)] for c in range(nullity)], dtype=object)
    spanning += [((V[c, i] * V[d, j] + V[d, i] * V[c, j]) % PRIME).tolist() for c, d in zip(a, b)]
    return len(spanning) - (nmod_mat(spanning, PRIME).rank() if places else 0)


def _refuse_large(rows: int, columns: int) -> None:
    if rows * columns > MOST_NUMBERS:
        raise ValueError(
            f"this needs about {8 * rows * columns / 1e9:.1f} GB: there are too many forbidden "
            "entries, or too large an eigenspace; treat the connected components one by one"
        )
