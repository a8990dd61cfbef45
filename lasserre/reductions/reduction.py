"""What the reductions of a polynomial's minimum on one basic set have in common."""

from __future__ import annotations

from dataclasses import dataclass

from ..algebra.polynomial import Polynomial
from ..certificates.curves import Curve
from ..certificates.proof import Proof
from ..common import Array
from ..sets.basic import BasicSet


@dataclass(frozen=True, eq=False)
class Reduction:
    """Each lower bound of `objective` on `set` is one for the original problem.

    It has as many variables, and its bounds need no conversion. Points are rational.
    What comes back need not be feasible: the gate judges it afterwards.
    """

    # Only a reduction that keeps its points may itself be reduced by a change of variables.
    moves_points = False

    objective: Polynomial
    set: BasicSet

    def reduce_point(self, point: Array) -> Array:
        return point

    def restore_point(self, point: Array) -> Array:
        return point

    def restore_curve(self, curve: Curve) -> Curve:
        return curve

    def restore_proof(self, proof: Proof) -> Proof:
        return proof
