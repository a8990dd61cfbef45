"""BME when y belongs to a measure of one sign.

Its dual polynomial is then the constant, which says nothing of the support, and close spikes make
sliding slow. But some operators can read the places from the moment matrix that y fills.
"""

from __future__ import annotations

import numpy as np

from lasserre.sliding import Atoms

from ..operators.dictionaries import ALL
from ..operators.duals import signs_of
from .blasso import Blasso
from .objectives import PrimalDual, SpikeProblem


def one_signed(objective: SpikeProblem, tol: float) -> PrimalDual | None:
    """The solution, if y is a sign times the moments of a nonnegative measure that can be read."""
    op = objective.op
    y = objective.y
    constant = op.constant()
    if constant is None:
        return None
    sign = signs_of(np.array([np.vdot(constant, y)]), objective.kind)[0]
    moments = y * np.conj(sign)
    places = op.nonnegative_support(moments, tol)
    if places is None or not len(places):
        return None
    dictionary = op.dictionary(places)
    gram = dictionary.gram(ALL)[:, 0, :, 0].real
    masses = np.linalg.lstsq(gram, dictionary.jet(op.dual_function(moments))[0].real)[0]
    atoms = Atoms(places, masses, np.full(len(places), sign))[masses > 0]
    problem = Blasso(objective, 0.0)
    fit = problem.refine(problem.evaluate(atoms), tol, 10)
    return objective.judge(fit.atoms, fit.residual, sign * constant, 1.0)
