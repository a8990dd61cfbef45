"""BME on the torus when y belongs to a measure of one sign.

Its dual polynomial is then the constant, which says nothing of the support, and close spikes make
sliding slow. But y fills the Toeplitz moment matrix, which gives the places directly.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from lasserre.sliding import Atoms

from ..operators.fourier import Fourier
from .objectives import Candidate, Objective
from .penalised import Penalised
from .toeplitz import differences, toeplitz_places

MAX_SIDE = 1100  # Larger Toeplitz matrices take seconds to decompose.


def one_signed(objective: Objective, tol: float) -> Candidate | None:
    """The solution, if y is complete and its Toeplitz matrix is a phase times a PSD one."""
    op, y = objective.op, objective.y
    if not isinstance(op, Fourier) or not op.is_plain or (op.fc + 1) ** op.dim > MAX_SIDE:
        return None
    mass = y[op.size // 2]
    sign = {"complex": np.sign(mass), "signed": np.sign(mass.real), "positive": 1.0}[objective.kind]
    moments = y * np.conj(sign)
    if not sign or np.abs(moments - moments[::-1].conj()).max() > tol * abs(mass):
        return None
    matrix = moments[differences(op.fc + 1, op.dim)]
    floor = 10 * op.rounding * abs(mass) * len(matrix) ** 0.5
    if lapack.zpotrf(matrix + (floor + tol * abs(mass)) * np.eye(len(matrix)))[1]:
        return None
    places, _ = toeplitz_places(matrix, op.dim, floor)
    if not len(places):
        return None
    frame = op.frame(places)
    gram, pull = frame.gram(slice(None))[:, 0, :, 0].real, frame.jet(op.field(moments))[0].real
    masses = np.linalg.lstsq(gram, pull)[0]
    atoms = Atoms(places, masses, np.full(len(places), sign))[masses > 0]
    problem = Penalised(objective, 0.0)
    fit = problem.refine(problem.evaluate(atoms), tol, 10)
    return objective.judge(fit.atoms, fit.residual, sign * op.constant(), 1.0)
