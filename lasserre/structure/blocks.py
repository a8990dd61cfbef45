"""The units of structure: cliques of variables, and Gram blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..algebra.basis import Basis, basis_size, renamed
from ..algebra.polynomial import Word
from ..common import Array
from .module import Constraint, Generator


class Clique(NamedTuple):
    """A relaxation has the moments of all words in these variables, up to `degree`.

    The degree is twice the order, or 1 for a variable that occurs only linearly.
    """

    variables: tuple[int, ...]
    degree: int

    @property
    def moments(self) -> int:
        return basis_size(len(self.variables), self.degree)

    @property
    def order(self) -> int:
        return self.degree // 2


@dataclass(frozen=True, eq=False)
class GramBlock:
    """The term generator * b' G b of a certificate, for a positive semidefinite matrix G.

    Its dual is the localizing matrix of the generator on the words b. Variable j of the basis is
    `clique.variables[j]`. With the basis {1} the block is a scalar, and needs no clique.
    """

    generator: Generator
    basis: Basis
    clique: Clique | None

    @property
    def is_scalar(self) -> bool:
        return not self.basis.degree

    @property
    def words(self) -> list[Word]:
        return renamed(self.basis.words, self.clique.variables if self.clique else ())

    def restricted(self, places: Array) -> GramBlock:
        """Only the words at these places."""
        return GramBlock(self.generator, self.basis.subset(places), self.clique)


def distribute(
    constraints: Sequence[Constraint], cliques: Sequence[Clique]
) -> tuple[list[list[Constraint]], list[Constraint]]:
    """For each clique the constraints that fit in it, and then those that fit in none."""
    members = [set(clique.variables) for clique in cliques]
    homes: dict[int, list[int]] = {}
    for index, clique in enumerate(cliques):
        for variable in clique.variables:
            homes.setdefault(variable, []).append(index)
    lists: list[list[Constraint]] = [[] for _ in cliques]
    homeless = []
    for constraint in constraints:
        p = constraint.scaled
        candidates = homes[p.variables[0]] if p.variables else [0]
        fitting = [
            k
            for k in candidates
            if members[k].issuperset(p.variables) and p.degree <= cliques[k].degree
        ]
        for index in fitting:
            lists[index].append(constraint)
        if not fitting:
            homeless.append(constraint)
    return lists, homeless
