"""Restricted isometry and restricted orthogonality constants."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from lasserre.common import Array, one_of, one_thread

from ..inputs import SAFE_RANGE, column_norms, largest, unit_columns
from .constant import (
    CALL_WORK,
    STARTS,
    Constant,
    SearchAllowance,
    as_order,
    design_for_pairs,
    meet,
    subsets,
    top_sum,
)
from .sparse_eigen import SWAPS, best_block, enumeration_work, relaxation, sparse_eigenvalue

BATCH_ENTRIES = 500_000


@dataclass(frozen=True, repr=False, eq=False)
class Isometry(Constant):
    """The restricted isometry constant: the larger of the one-sided `c_min` and `c_max`."""

    c_min: Constant
    c_max: Constant

    def _summary(self) -> dict[str, Any]:
        sides = {"c_min": self.c_min, "c_max": self.c_max}
        ends = {k: c.lower if c.exact else np.array([c.lower, c.upper]) for k, c in sides.items()}
        return super()._summary() | ends


def _gram(X: Any, normalize: str) -> Array:
    X = design_for_pairs(X)
    if one_of(normalize, "normalize", ("columns", "sqrt_n", "none")) == "columns":
        X = unit_columns(X)
    elif column_norms(X).max() > SAFE_RANGE:
        raise ValueError("X is too large to be near an isometry; use normalize='columns'")
    return X.T @ X / (len(X) if normalize == "sqrt_n" else 1)


@one_thread()
def restricted_isometry(
    X: Any, s: int, *, normalize: str = "columns", effort: float = 1.0
) -> Isometry:
    """The least constants with `(1 - c_min) |b|^2 <= |Ab|^2 <= (1 + c_max) |b|^2`, for s-sparse b.

    Parameters
    ----------
    normalize
        A is X with unit `"columns"`, as Candès and Tao assume; X over `"sqrt_n"`, as in
        `ric_bounds`; or X itself, for `"none"`.
    effort
        Scales the work allowed, which at 1 takes a few seconds at most. If the supports cannot all
        be visited, the result is an interval. Its witness is an s-sparse unit vector.

    Examples
    --------
    >>> result = restricted_isometry([[1, 0, 1], [0, 1, 1]], 2)
    >>> result.exact, round(result.value, 6)
    (True, 0.707107)
    """
    gram = _gram(X, normalize)
    s = as_order(s, "s", len(gram))
    sides = []
    for name, sign in (("c_min", -1), ("c_max", 1)):
        lower, upper, witness, proof = sparse_eigenvalue(sign * gram, s, SearchAllowance(effort))
        if sign < 0 and upper > 0:
            lower = min(lower, 0.0)
            upper = 0.0
            proof = "a squared norm is not negative"
        ends = max(lower - sign, 0.0), max(upper - sign, 0.0)
        sides.append(Constant(f"constant {name} of order {s}", *ends, witness, proof))
    low = max(sides, key=lambda c: c.lower)
    high = max(sides, key=lambda c: c.upper)
    name = f"restricted isometry constant of order {s}"
    return Isometry(name, low.lower, high.upper, low.witness, high.proof, *sides)


@one_thread()
def restricted_orthogonality(
    X: Any, s: int, t: int, *, normalize: str = "columns", effort: float = 1.0
) -> Constant:
    """The largest `<Ab, Ac>` over unit vectors with disjoint supports of sizes s and t.

    The witness holds b and c as its rows. The options are those of `restricted_isometry`.

    Examples
    --------
    >>> round(restricted_orthogonality([[1, 0, 1], [0, 1, 1]], 1, 2).value, 6)
    1.0
    """
    cross = _gram(X, normalize)
    p = len(cross)
    budget = SearchAllowance(effort)
    as_order(as_order(s, "s", p) + as_order(t, "t", p), "s + t", p)
    np.fill_diagonal(cross, 0.0)
    small, large = sorted((int(s), int(t)))
    energies = top_sum(cross**2, large)
    lower, pair = max(
        (_alternate(cross, start, small, large) for start in largest(energies, STARTS)),
        key=lambda found: found[0],
    )
    upper = float(np.sqrt(top_sum(energies, small)))
    proof = "Frobenius norms"
    if not meet(lower, upper) and budget.spend(subsets(p, small) * (small + 4) * (p + 50)):
        lower, searched, pair = _search(cross, small, large, lower, pair, budget)
        upper, proof = min((upper, proof), (searched, "enumeration"))
    if not meet(lower, upper):
        # <b, Gc> is a quarter of the difference of the form at b + c and at b - c.
        above, below = (
            relaxation(side * cross, s + t, SearchAllowance(effort / 2)) for side in (1, -1)
        )
        upper, proof = min((upper, proof), ((above[0] + below[0]) / 2, above[1]))
    witness = np.zeros((2, p))
    _, witness[0, pair[0]], witness[1, pair[1]] = _top_singular(cross, *pair)
    name = f"restricted orthogonality constant of orders {s} and {t}"
    return Constant(name, lower, max(lower, upper), witness if s <= t else witness[::-1], proof)


def _top_singular(cross: Array, left: Array, right: Array) -> tuple[float, Array, Array]:
    u, values, vt = np.linalg.svd(cross[left[:, None], right], full_matrices=False)
    return float(values[0]), u[:, 0], vt[0]


def _alternate(cross: Array, start: int, s: int, t: int) -> tuple[float, tuple[Array, Array]]:
    def partner(block: Array, vector: Array, size: int) -> tuple[Array, Array]:
        image = vector @ cross[block]
        sizes = np.abs(image)
        sizes[block] = -1.0
        chosen = largest(sizes, size)
        return chosen, image[chosen] / (np.linalg.norm(image[chosen]) or 1.0)

    left = np.array([start])
    vector = np.ones(1)
    value = -1.0
    for _ in range(SWAPS):
        right, image = partner(left, vector, t)
        left, vector = partner(right, image, s)
        previous = value
        value = float(vector @ cross[left[:, None], right] @ image)
        if meet(previous, value):
            break
    return _top_singular(cross, left, right)[0], (left, right)


def _search(
    cross: Array, s: int, t: int, lower: float, pair: tuple[Array, Array], budget: SearchAllowance
) -> tuple[float, float, tuple[Array, Array]]:
    """For each support of size s, the best partner is a sparse eigenvalue problem."""
    p = len(cross)
    squares = cross**2
    unsettled = 0.0
    supports = itertools.combinations(range(p), s)
    while batch := list(itertools.islice(supports, BATCH_ENTRIES // (p * s) + 1)):
        lefts = np.array(batch)
        energies = squares[lefts].sum(axis=1)
        np.put_along_axis(energies, lefts, 0.0, axis=1)
        bounds = np.sqrt(top_sum(energies, t))
        for i in np.argsort(-bounds):
            if meet(lower, bounds[i]):
                break
            # A column can only belong to a better partner if it does with the t - 1 strongest.
            energy = energies[i]
            energy[lefts[i]] = -np.inf
            others = np.flatnonzero(energy + top_sum(energy, t - 1) > lower**2)
            if not budget.spend(3 * CALL_WORK + enumeration_work(len(others), t)):
                unsettled = max(unsettled, bounds[i])
                break
            block = cross[lefts[i][:, None], others]
            value, right = best_block(block.T @ block, t, lower**2, others[:0])
            if len(right):
                lower = float(np.sqrt(value))
                pair = (lefts[i], others[right])
    return lower, max(lower, float(unsettled)), pair
