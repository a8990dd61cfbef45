"""Kiefer's phi_q and its derivatives, against plain eigenvalues and finite differences."""

import numpy as np
import pytest

from lasserre.common import Kiefer


def plain_log_phi(matrix, q, root):
    if root is None:
        values = np.linalg.eigvalsh(matrix)
    elif q > 0:
        values = np.linalg.eigvalsh(root.T @ matrix @ root)
    else:
        values = 1 / np.linalg.eigvalsh(root.T @ np.linalg.solve(matrix, root))
    return np.log(values).mean() if q == 0 else np.log(np.mean(values**q)) / q


@pytest.mark.parametrize(
    ("q", "columns"), [(0, None), (0, 4), (0, 2), (-1, 4), (-1, 1), (-3.5, 3), (0.5, 4), (1, 4)]
)
def test_value_gradient_and_hessian(q, columns):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(9, 4))
    matrix = rows.T @ rows
    root = None if columns is None else rng.normal(size=(4, columns))
    changes = rng.normal(size=(2, 4, 4))
    changes += changes.mT
    at = Kiefer(q, np.linalg.cholesky(matrix).T, root)

    def moved(s, t):
        return plain_log_phi(matrix + s * changes[0] + t * changes[1], q, root)

    h = 1e-4
    assert at.log_value == pytest.approx(moved(0, 0))
    slope = np.sum(at.gradient_root @ at.gradient_root.T * changes[0])
    assert slope == pytest.approx((moved(h, 0) - moved(-h, 0)) / (2 * h), rel=1e-6)
    mixed = (moved(h, h) - moved(h, -h) - moved(-h, h) + moved(-h, -h)) / (4 * h * h)
    assert at.dense_hessian(changes)[0, 1] == pytest.approx(-mixed, rel=1e-4)
