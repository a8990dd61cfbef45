"""What a search for a minimum has proved so far, as the gate judges it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from flint import fmpq

from ..algebra.rationals import ONE, to_float
from ..certificates.checker import lattice_above, value_lattice
from ..certificates.curves import Curve
from ..certificates.gate import Member, Status
from ..certificates.proof import Lattice, Proof
from ..common import Array
from ..extraction.merging import is_near
from ..sdp.program import INACCURATE
from .node import INFINITY, Node
from .state import SearchState


@dataclass(frozen=True, eq=False)
class Bounds:
    """What is proved about a minimum, as the gate judged it.

    Attributes:
        members: The best points, with the best one first.
        lower: The proved bound. It is None if there is none, and then `proofs` is empty too; or
            if the domain is empty, which `proofs` then shows.
        proofs: One for each set of the domain, if there is a bound or the domain is empty.
        is_complete: Flat relaxations show that `members` lacks no minimiser.
        estimate: The solver's own bound, which is not proved.
        note: Why the search stopped short, if it did.
    """

    status: Status
    members: Sequence[Member] = ()
    lower: fmpq | None = None
    proofs: tuple[Proof, ...] = ()
    scale: fmpq = ONE
    lengths: Array | float = 1.0
    curve: Curve | None = None
    is_complete: bool = False
    order: int = 0
    ranks: tuple[int, ...] = ()
    estimate: float = math.nan
    note: str = ""

    @property
    def upper(self) -> fmpq | None:
        return self.members[0].value if self.members else None


def verdict(search: SearchState) -> Bounds:
    """What is proved so far, as the gate judges it."""
    found = [_rounded_up(search, *root.best_proof()) for root in search.roots]
    bound = min(bound for bound, _ in found) if len(found) == len(search.sets) else -INFINITY
    members = search.incumbents.members
    lower = bound if abs(bound) < INFINITY else None
    status = search.gate.status(members, lower, bound == INFINITY, search.curve)
    if status == "unbounded":
        return Bounds(status, curve=search.curve, order=search.order)
    proofs = tuple(proof for _, proof in found if proof) if status != "unknown" else ()
    if status == "infeasible":
        return Bounds(status, proofs=proofs, order=search.order)
    estimates = [
        to_float(one.objective.in_user_units(float(one.solution.multipliers[0])))
        for one in search.relaxed.values()
        if one.solution and one.solution.error < INACCURATE
    ]
    return Bounds(
        status,
        members,
        None if status == "unknown" else lower,
        proofs,
        search.gate.scale(members[0]) if members else ONE,
        search.incumbents.lengths if members else 1.0,
        is_complete=status == "optimal" and all(map(partial(is_complete, search), search.roots)),
        order=search.order,
        ranks=search.ranks,
        estimate=min(estimates + search.other_estimates, default=math.nan),
        note=search.note,
    )


def is_complete(search: SearchState, node: Node) -> bool:
    """Whether the node is shown to hold no minimiser but the incumbents."""
    if node.lower_bound > search.incumbents.value + search.incumbents.tie:
        return True
    if node.is_flat and node.is_flat():
        return True
    if len(node.box.fixed) == node.set.dim:
        point = node.box.floats()[0]
        incumbents = search.incumbents
        return bool(is_near(incumbents.points, point, incumbents.radius(point)).any())
    return len(node.children) > 1 and all(map(partial(is_complete, search), node.children))


def _rounded_up(search: SearchState, bound: fmpq, proof: Proof | None) -> tuple[fmpq, Proof | None]:
    """The next value that the objective can take, if those are evenly spaced."""
    incumbents = search.incumbents
    if not incumbents.spacing or proof is None or abs(bound) == INFINITY:
        return bound, proof
    if incumbents and bound >= incumbents.value - incumbents.allowed_gap:
        return bound, proof
    higher = lattice_above(bound, *value_lattice(search.objective, search.two_values))
    return higher, Proof((), Lattice(search.two_values, bound, (proof,)))
