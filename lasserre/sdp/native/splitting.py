"""A first-order start for large polynomial problems, which never forms the Schur complement.

Douglas-Rachford splitting alternates between the identity, a sparse projection, and the cone, an
eigenvalue decomposition. A few dozen steps show the minimisers. The same iteration then looks
for Gram matrices that vanish on them, a problem with an interior, where it converges quickly.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg as la
from scipy import sparse

from ...algebra.elimination import stack_spread
from ...budget import Budget
from ...common import Array, all_threads, progress
from ..monitor import Monitor
from ..program import SDP, SDPSolution
from .face import CLEAR, RANGE, ROUNDED_RESIDUAL

# The atoms are looked at, and a finish is tried, after each round of this many steps.
ROUND = 12
LEAST_ROUNDS = 4
MOST_ROUNDS = 80
# A round takes as long as a full solve whose moments cubed are this many times the sides cubed.
ROUND_WORK = 400
OVER_RELAXATION = 1.7
# The Gram matrices are asked for a least eigenvalue of this share of their mean one.
MARGIN = 3e-3
GRADIENT_STEPS = 80
# A normal matrix that is fuller than this is factored densely.
FULL = 0.05
# The moments of an unfinished round are taken to have this error.
ROUGH = 1e-2


def applies(program: SDP) -> bool:
    """Is it one polynomial to bound, with the first variable the mass?"""
    plain = program.smooth is None and all(block.constant is None for block in program.blocks)
    plain = plain and not len(program.inequalities)
    return plain and program.rows.shape[0] == 1 and program.rows.indices.tolist() == [0]


class _Splitting:
    """Gram matrices are one flat vector; `maps.T @ grams` is the polynomial that they make."""

    def __init__(self, program: SDP, budget: Budget) -> None:
        from scipy.sparse.linalg import splu

        self.budget = budget
        self.sides = [block.size for block in program.blocks]
        maps = stack_spread(((b.matrix, b.columns) for b in program.blocks), len(program.cost))
        self.constant = maps[:, [0]].toarray().ravel()
        self.maps = maps[:, 1:]
        self.adjoint = sparse.csr_array(self.maps.T)
        self.target = program.cost[1:]
        normal = (self.adjoint @ self.maps).tocsc()
        self.solve: Callable[[Array], Array]
        if normal.nnz > FULL * len(self.target) ** 2:  # Eliminating a long equality fills it.
            with all_threads():
                factor = la.cho_factor(normal.toarray(), overwrite_a=True, check_finite=False)
            self.solve = partial(la.cho_solve, factor, check_finite=False)
        else:
            self.solve = splu(normal, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0).solve

    def blocks(self, flat: Array) -> list[Array]:
        parts = np.split(flat, np.cumsum(np.square(self.sides))[:-1])
        return [part.reshape(side, side) for part, side in zip(parts, self.sides)]

    def blockwise(self, function: Callable[..., Array], flat: Array, *more: list[Array]) -> Array:
        return np.concatenate([function(*parts).ravel() for parts in zip(self.blocks(flat), *more)])

    def run(
        self, state: Array, pull: float, atoms: list[Array], floor: float
    ) -> tuple[Array, Array, Array]:
        """One round, on the face that vanishes on `atoms`, with `pull` as the weight of the bound.

        Gives the state, the Gram matrices and the moments.
        """
        for _ in range(ROUND):
            grams = self.blockwise(partial(_onto_face, floor=floor), state, atoms)
            reflected = 2 * grams - state - pull * self.constant
            multipliers = self.solve(self.adjoint @ reflected - self.target)
            state = state + OVER_RELAXATION * (reflected - self.maps @ multipliers - grams)
            if self.budget.expired:
                break
        return state, grams, np.append(1.0, multipliers / (pull or 1.0))

    def finish(self, grams: Array, atoms: list[Array], accuracy: float) -> Array | None:
        """The nearest Gram matrices that vanish on the atoms and meet the identity, if definite."""
        residual = self.target - self.adjoint @ grams
        search = np.zeros(len(residual))
        before = np.inf
        for step in range(GRADIENT_STEPS):
            if np.abs(residual).max() < ROUNDED_RESIDUAL or self.budget.expired:
                break
            if step == GRADIENT_STEPS // 10 and not self._definite(grams, atoms):
                return None
            guess = self.solve(residual)
            energy = guess @ residual
            search = guess + energy / before * search
            before = energy
            move = self.blockwise(_off, self.maps @ search, atoms)
            trial = grams + energy / (move @ move) * move
            left = self.target - self.adjoint @ trial
            if np.abs(residual).max() < accuracy and np.abs(left).max() > np.abs(residual).max():
                break
            grams = trial
            residual = left
        return grams if np.abs(residual).max() < accuracy and self._definite(grams, atoms) else None

    def _definite(self, grams: Array, atoms: list[Array]) -> bool:
        return all(
            np.linalg.eigvalsh(gram + basis @ basis.T)[0] > 100 * CLEAR
            for gram, basis in zip(self.blocks(grams), atoms)
        )


def _off(matrix: Array, basis: Array) -> Array:
    """The matrix, projected off the span of an orthonormal basis."""
    if not basis.size:
        return matrix
    half = matrix - basis @ (basis.T @ matrix)
    return half - (half @ basis) @ basis.T


def _onto_face(matrix: Array, basis: Array, floor: float) -> Array:
    """The nearest matrix that vanishes on the basis, and is at least `floor` off it."""
    matrix = _off(matrix, basis)
    values, vectors = np.linalg.eigh(matrix)
    low = vectors[:, values < floor]
    return _off(matrix + (low * (floor - values[values < floor])) @ low.T, basis)


def solve(program: SDP, accuracy: float, budget: Budget, monitor: Monitor) -> SDPSolution:
    """A solution on the face of the minimisers, or else the last rough iterate."""
    splitting = _Splitting(program, budget)
    state = inner = splitting.maps @ splitting.solve(splitting.target)
    pull = float(np.linalg.norm(state))
    known = None
    nothing = [np.zeros((side, 0)) for side in splitting.sides]
    rounds = program.width**3 // (ROUND_WORK * sum(side**3 for side in splitting.sides))

    def solution(variables: Array, flat: Array, error: float) -> SDPSolution:
        level = np.array([program.cost[0] - splitting.constant @ flat])
        grams = [(gram + gram.T) / 2 for gram in splitting.blocks(flat)]
        return SDPSolution("solved", variables, level, np.zeros(0), grams, error)

    grams = state
    moments = np.eye(1, program.width)[0]
    # LAPACK can fail on tight clusters of eigenvalues. The next solver then takes over.
    with suppress(np.linalg.LinAlgError):
        for _ in progress(range(min(max(rounds, LEAST_ROUNDS), MOST_ROUNDS)), "first-order start"):
            state, grams, moments = splitting.run(state, pull, nothing, 0.0)
            if budget.expired:
                break
            variables = monitor.atoms(moments, ROUGH)
            if variables is None:
                continue
            if known is None or not np.array_equal(variables, known):
                known = variables
                inner = grams
                pairs = [np.linalg.eigh(block(variables)) for block in program.blocks]
                largest = max(values[-1] for values, _ in pairs)
                atoms = [vectors[:, values > RANGE * largest] for values, vectors in pairs]
                margin = MARGIN * np.trace(splitting.blocks(grams)[0]) / splitting.sides[0]
            inner, on_face, _ = splitting.run(inner, 0.0, atoms, margin)
            margin /= 1.2
            if (exact := splitting.finish(on_face, atoms, accuracy / 5)) is not None:
                return replace(solution(variables, exact, 1e-14), on_face=True, steps=1)
    return replace(solution(moments, grams, ROUGH), status="time limit", central=False, steps=1)
