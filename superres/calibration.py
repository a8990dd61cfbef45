"""Penalties at which pure noise gives a spike with a chosen probability."""

from __future__ import annotations

from numpy.typing import ArrayLike

from lasserre.common import Seed, as_count, as_number, one_thread

from .inputs import as_operator, kind_of, weighted
from .operators.base import Operator
from .operators.duals import Kind
from .operators.snapshots import Snapshots
from .thresholds import as_level


def penalty(op: Operator, kind: Kind, sigma: float | None, alpha: float, seed: Seed) -> float:
    """The BLasso's lam for this noise level, or the square-root BLasso's if it is None."""
    height = op.noise_height(kind, as_level(alpha), seed, relative=sigma is None)
    if sigma is None:
        return height / op.count**0.5
    return height * as_number(sigma, "sigma", above=0) / op.count


@one_thread()
def calibrate(
    op: Operator,
    *,
    sigma: float | None = None,
    alpha: float = 0.05,
    errors: ArrayLike | None = None,
    snapshots: int = 1,
    positive: bool = False,
    real: bool = False,
    seed: Seed = 0,
) -> float:
    """The lam at which pure noise gives any spike with probability about `alpha`.

    With `sigma`, the root mean square of one observation's noise, it is the BLasso's lam. Without,
    it is the square-root BLasso's, which does not depend on the noise level. `errors` is that of
    `blasso`, and `snapshots` the number of columns of its y. `seed` matters only where the supremum
    is simulated: for `Moments` and `MarkovSystem`.

    >>> import superres
    >>> round(calibrate(superres.Fourier(32)), 8)
    0.34856462
    """
    op = as_operator(op)
    kind = kind_of(op, positive, real)
    op = weighted(op, errors, op.observed)[0].for_kind(kind)
    if as_count(snapshots, "snapshots") > 1:
        op = Snapshots(op, 1, snapshots)
    return penalty(op, kind, sigma, alpha, seed)
