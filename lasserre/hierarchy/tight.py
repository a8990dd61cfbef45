"""Exact proofs that a polynomial is nonnegative, when its minimum may be exactly zero."""

from ..certificates.proof import prove
from ..certificates.witness import Scaled, Witness
from ..domains.piece import Piece
from ..polynomials.exact import Polynomial
from ..relaxation.limits import Size
from ..relaxation.setting import Setting
from ..relaxation.space import Space
from ..solvers.dispatch import Solver
from .minimum import useful_cliques
from .settings import FLATNESS_WORK
from .straighten import straighten


def nonnegative_exactly(
    p: Polynomial, piece: Piece, orders: range, solver: Solver
) -> Witness | None:
    """A witness with the bound 0, from one of the orders."""
    forms = [(p, piece, dict[int, Polynomial]())]
    if new := straighten(p, piece):
        forms.append((new.objective, new.piece, new.forward))
    for order in orders:
        for polynomial, where, chart in forms:
            cliques = useful_cliques(polynomial, where, order)
            size = Size.of_cliques(cliques, where.dim, order)
            if solver.expired or not size.fits or (order > orders[0] and size.work > FLATNESS_WORK):
                return None
            setting = Setting(where, where.frame([polynomial]), False, None, cliques=cliques)
            target = Scaled.of(polynomial, setting)
            floor = -target.offset / target.height
            if proof := prove(Space(setting, order), target.polynomial, floor, solver):
                return Witness(setting, order, None, target, floor, None, proof, chart)
    return None
