"""Random and algebraic designs. All but the Bernoulli one have columns of mean square 1.

For an expander, `X != 0` is the adjacency matrix of the graph.
"""

import math
from typing import Any

import numpy as np

from lasserre.common import Array, Seed, as_count, as_generator, as_number

from .fields import Field, digits
from .inputs import check_size

MAX_DEGREE = 64  # Even over two elements, no array has more than 2^64 rows or columns.


def _shape(n: Any, p: Any) -> tuple[int, int]:
    n = as_count(n, "n")
    p = as_count(p, "p")
    check_size(n * p, "the design", "choose fewer rows or columns")
    return n, p


def gaussian_design(n: int, p: int, *, correlation: float = 0.0, seed: Seed = 0) -> Array:
    """Standard normal entries, with the same `correlation` between any two columns.

    Examples
    --------
    >>> gaussian_design(20, 50, seed=1).shape
    (20, 50)
    """
    shape = _shape(n, p)
    rng = as_generator(seed)
    correlation = as_number(correlation, "correlation", at_least=0, below=1)
    X = rng.standard_normal(shape)
    if correlation:
        X *= math.sqrt(1 - correlation)
        X += math.sqrt(correlation) * rng.standard_normal((n, 1))
    return X


def rademacher_design(n: int, p: int, *, seed: Seed = 0) -> Array:
    """Independent random signs.

    Examples
    --------
    >>> np.unique(rademacher_design(5, 8))
    array([-1.,  1.])
    """
    signs = as_generator(seed).integers(2, size=_shape(n, p), dtype=np.int8)
    return (2 * signs - 1).astype(float)


def bernoulli_design(n: int, p: int, *, probability: float = 0.5, seed: Seed = 0) -> Array:
    """Independent entries that are 1 with the given probability, and otherwise 0.

    Examples
    --------
    >>> np.unique(bernoulli_design(5, 8))
    array([0., 1.])
    """
    probability = as_number(probability, "probability", above=0, below=1)
    X = as_generator(seed).random(_shape(n, p))
    return np.less(X, probability, out=X)


def random_expander(n: int, p: int, degree: int | None = None, *, seed: Seed = 0) -> Array:
    """A random left-regular graph: each column has `degree` equal entries in random rows.

    The default degree is `2 log(p)`, rounded up, and at most `n / 2`. Such graphs are good
    expanders with high probability; `expansion` measures the one that was drawn.

    Examples
    --------
    >>> (random_expander(12, 5, degree=3) != 0).sum(axis=0)
    array([3, 3, 3, 3, 3])
    """
    (n, p), rng = _shape(n, p), as_generator(seed)
    if degree is None:
        degree = max(min(math.ceil(2 * math.log(p)), n // 2), 1)
    if as_count(degree, "degree") > n:
        raise ValueError(f"degree must be at most n = {n}, but is {degree}")
    X = np.zeros((n, p))
    columns = np.arange(p)
    for last in range(n - degree, n):  # Floyd's sampling without replacement, for all columns.
        rows = rng.integers(last + 1, size=p)
        X[np.where(X[rows, columns] != 0, last, rows), columns] = math.sqrt(n / degree)
    return X


def polynomial_expander(q: int, k: int, *, p: int | None = None) -> Array:
    """DeVore's design: one column per polynomial f of degree below k over the field of q elements.

    A column is nonzero in the q rows `(x, f(x))` of `q^2`, so two columns share at most `k - 1`
    rows. q is a prime power. `p` keeps only the first of the `q^k` columns.

    Examples
    --------
    >>> polynomial_expander(4, 3).shape
    (16, 64)
    """
    return parvaresh_vardy_expander(q, k, h=2, length=1, p=p)


def parvaresh_vardy_expander(
    q: int, k: int, *, h: int = 2, length: int = 2, p: int | None = None
) -> Array:
    """The expander of Guruswami, Umans and Vadhan, with `q^(length + 1)` rows and `q^k` columns.

    The column of a polynomial f is nonzero in the rows `(x, f_0(x), ..., f_(length - 1)(x))`,
    where `f_i` is `f^(h^i)` modulo an irreducible polynomial of degree k. Sets of at most
    `h^length` columns have `expansion` at most `(k - 1) (h - 1) length / q`. q is a prime power.
    `p` keeps only the first columns.

    Examples
    --------
    >>> parvaresh_vardy_expander(3, 4).shape
    (27, 81)
    """
    q = as_count(q, "q", at_least=2)
    k = as_count(k, "k")
    h = as_count(h, "h", at_least=2)
    length = as_count(length, "length")
    as_number(k, "k", at_most=MAX_DEGREE)
    as_number(length, "length", at_most=MAX_DEGREE)
    p = q**k if p is None else as_count(p, "p")
    if p > q**k:
        raise ValueError(f"p must be at most q^k = {q**k}, but is {p}")
    n = q ** (length + 1)
    check_size(n * p, "the design", "choose a smaller q, or keep fewer columns with p")
    field = Field(q)
    polynomials = digits(np.arange(p), q, k)
    rows = np.arange(q) + np.zeros((p, 1), dtype=int)
    for i in range(length):
        if i:
            polynomials = field.power(polynomials, h, field.irreducible(k))
        rows = rows * q + field.evaluate(polynomials)
    X = np.zeros((n, p))
    X[rows, np.arange(p)[:, None]] = math.sqrt(n / q)
    return X
