"""Unknown coefficients that make polynomials nonnegative: the dual side of a moment problem."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from flint import fmpq, fmpq_mat
from scipy import sparse

from ..certificates.decomposition import Decomposition
from ..certificates.identity import Identity
from ..certificates.proof import ACCURACY, PROMISING, Claim, rounded
from ..domains.piece import Piece
from ..polynomials.exact import ONE, ZERO, Polynomial, degree_of, rational, to_float
from ..relaxation.assembly import Assembly, Data
from ..relaxation.setting import Setting
from ..relaxation.space import Space
from .climb import uses_chebyshev
from .settings import Settings


@dataclass(frozen=True, eq=False)
class Family:
    """parts[0] + sum of unknown j times parts[j + 1], on a piece."""

    piece: Piece
    parts: list[Polynomial]

    def at(self, values: Sequence[fmpq]) -> Polynomial:
        return Polynomial.total(part * value for part, value in zip(self.parts, [ONE, *values]))

    @property
    def least(self) -> int:
        return math.ceil(max(self.piece.degree, *(part.degree for part in self.parts)) / 2)


@dataclass(frozen=True, eq=False)
class Choice:
    """Exact values, a proof for each family, and the solver's own optimum."""

    values: list[fmpq]
    identities: list[Identity]
    optimum: float
    slack: float = 0.0  # What the values give up against it.


def choose(
    families: list[Family], goal: Family, extra: int, settings: Settings
) -> Choice | Literal["unbounded"] | None:
    """Values that nearly minimise the constant `goal`, `extra` orders above the least."""
    settings_of = [_setting(family) for family in families]
    if not any(any(setting.frame.centre) for setting in settings_of):
        return _choose(families, goal, extra, settings)
    change = _recentred(families, settings_of)

    def changed(family: Family) -> Family:
        parts = [Polynomial.total(p * c for p, c in zip(family.parts, row) if c) for row in change]
        return Family(family.piece, parts)

    found = _choose(list(map(changed, families)), changed(goal), extra, settings)
    if not isinstance(found, Choice):
        return found
    return replace(
        found, values=(fmpq_mat([[ONE, *found.values]]) * fmpq_mat(change)).entries()[1:]
    )


def _recentred(families: list[Family], settings: list[Setting]) -> list[list[fmpq]]:
    """New parts as rows of combinations of the old, in echelon form in the frames.

    Far from the origin, 1, x and x^2 are nearly the same polynomial, and only their combinations
    have a scale.
    """
    count = len(families[0].parts)
    pulled = [[s.frame.pull(p, s.chebyshev) for p in f.parts] for f, s in zip(families, settings)]
    keys = {(-degree_of(m), k, m) for k, parts in enumerate(pulled) for p in parts for m in p.terms}
    table = [[pulled[k][j].terms.get(m, ZERO) for _, k, m in sorted(keys)] for j in range(count)]
    first, *rest = (row + [fmpq(int(i == j)) for i in range(count)] for j, row in enumerate(table))
    echelon = fmpq_mat(rest).rref()[0].tolist() if rest else []
    for row in echelon:
        pivot = next(k for k, value in enumerate(row) if value)
        first = [a - first[pivot] * b for a, b in zip(first, row)] if pivot < len(keys) else first
    return [row[len(keys) :] for row in (first, *echelon)]


def _setting(family: Family) -> Setting:
    piece = family.piece
    box = piece.box if piece.box.bounded else None
    frame = piece.frame([part for part in family.parts if len(part.terms) > 1])
    return Setting(
        piece, frame, uses_chebyshev(box, piece.dim, 2 * family.least), box, derive=False
    )


def _choose(
    families: list[Family], goal: Family, extra: int, settings: Settings
) -> Choice | Literal["unbounded"] | None:
    offset, *rest = (to_float(part.offset) for part in goal.parts)
    slopes = np.array(rest)
    if not slopes.any():
        return _centre(families, extra, settings, offset)
    assembly, units, _ = _assemble(families, extra, -slopes)
    answer = None if assembly.impossible else settings.solver(assembly.program)
    if answer and answer.verdict == "infeasible":
        return "unbounded"
    if answer is None or answer.error > PROMISING:
        return None
    sizes = np.array([to_float(unit) for unit in units])
    best = answer.multipliers * sizes
    optimum = offset + float(slopes @ best)
    scale = max(np.abs(slopes) @ np.abs(best), 1e-2 * np.abs(slopes) @ sizes)
    for share in (settings.tol / 2, 10 * settings.tol, 1e3 * settings.tol):
        room = [-goal.parts[0] + rational(optimum + share * scale), *(-p for p in goal.parts[1:])]
        if found := _centre([*families, Family(goal.piece, room)], extra, settings, optimum):
            return replace(found, slack=share * scale)
    return None


def _centre(
    families: list[Family], extra: int, settings: Settings, optimum: float
) -> Choice | None:
    """Exact values near the centre of the feasible set."""
    assembly, units, scaled = _assemble(families, extra, np.zeros(len(families[0].parts) - 1))
    answer = None if assembly.impossible else settings.solver(assembly.program, accuracy=ACCURACY)
    if answer is None or answer.verdict == "unbounded" or answer.error > PROMISING:
        return None
    slack = assembly.data.cost - answer.multipliers @ assembly.data.rows
    claims = []
    for k, (space, (parts, _)) in enumerate(zip(assembly.spaces, scaled)):
        found = Decomposition.of(assembly, answer, assembly.of_space(slack, k), 0.0, k)
        claims.append(Claim(space.setting, parts[0], found, parts[1:]))
    if not (exact := rounded(claims, answer.multipliers.tolist(), reduce=True)):
        return None
    values = [value * unit for value, unit in zip(exact[1], units)]
    identities = [
        proof.identity(claim.setting, family.at(values), ZERO, height)
        for proof, claim, family, (_, height) in zip(exact[0], claims, families, scaled)
    ]
    return Choice(values, identities, optimum)


def _assemble(
    families: list[Family], extra: int, gains: np.ndarray
) -> tuple[Assembly, list[fmpq], list[tuple[list[Polynomial], fmpq]]]:
    """The moment problem whose multipliers, times `units`, are unknowns that maximise `gains`.

    Also each family's polynomials as the relaxation holds them, and the factor taken out of them.
    """
    spaces, pulled = [], []
    for family in families:
        piece, setting = family.piece, _setting(family)
        spaces.append(Space(setting, family.least + (extra if piece.g or piece.h else 0)))
        pulled.append([setting.frame.pull(part, setting.chebyshev) for part in family.parts])
    heights, units = _balanced(pulled)
    scaled = [
        ([p * (u / h) for p, u in zip(parts, [ONE, *units])], h)
        for parts, h in zip(pulled, heights)
    ]
    table = np.hstack(
        [[space.vector(p) for p in parts] for space, (parts, _) in zip(spaces, scaled)]
    )
    rhs = gains * np.array([to_float(unit) for unit in units])
    return (
        Assembly(spaces, Data(table[0], sparse.csr_array(-table[1:]), rhs), pruned=True),
        units,
        scaled,
    )


def _balanced(pulled: list[list[Polynomial]]) -> tuple[list[fmpq], list[fmpq]]:
    """Powers of two for each family and each unknown, which bring the coefficients near 1."""
    sizes = np.array([[to_float(p.height) if p else 0.0 for p in parts] for parts in pulled])
    units = np.ones(sizes.shape[1])
    with np.errstate(divide="ignore"):
        for _ in range(8):
            heights = (sizes * units).max(axis=1).clip(1e-300)
            tops = (sizes / heights[:, None]).max(axis=0)
            units = np.where(tops > 0, 1 / tops, 1.0)
            units /= units[0]
    heights = np.where(sizes.any(axis=1), (sizes * units).max(axis=1), 1.0)
    powers = [
        [fmpq(2) ** round(math.log2(value)) for value in part] for part in (heights, units[1:])
    ]
    return powers[0], powers[1]
