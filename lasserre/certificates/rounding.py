"""A solver's duals rounded to rationals that satisfy the dual equations exactly.

For each measure, the cost less the multipliers' combination of the constraints must be a sum of
squares and multiples. For each free scalar, it must be zero. Residuals in a box can be charged
instead, so only the measures that the caller lists are made exact.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from flint import fmpq

from ..algebra.families import Expansion
from ..algebra.ideal import Ideal
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ONE, rational, to_float, to_floats
from ..budget import Budget
from ..common import Array
from ..relaxation.relaxation import Multipliers, RelaxedProblem
from ..sdp.objectives import Squares
from ..sdp.program import SDPSolution
from ..structure.module import Constraint, QuadraticModule
from ..structure.moments import MomentSpace
from .completion import complete
from .cones import Cone, GramEntries, Vector, add_multiple
from .decomposition import Decomposition, GramTerm
from .facial import reduced_faces
from .images import Images
from .proof import PutinarCertificate, WeightedSquares

# In more variables than this, a Groebner basis is not worth a guess at a face.
IDEAL_DIM = 6


@dataclass(frozen=True, eq=False)
class ScaledCertificate:
    """Rational squares and multiples in a module's coordinates, which add up to some polynomial."""

    module: QuadraticModule
    squares: list[tuple[list[tuple[Constraint, ...]], list[Expansion], Array]]
    multiples: dict[Constraint, Expansion]

    def in_user_variables(
        self, target: Polynomial, floor: fmpq, height: fmpq, has_remainder: bool = False
    ) -> PutinarCertificate:
        """If `height` times that polynomial is target - floor, up to a remainder in the box."""
        scaling = self.module.scaling
        restored: dict[frozenset[tuple[Word, float]], Polynomial] = {}

        def restore(p: Expansion) -> Polynomial:
            if len(p.terms) > 1:
                return scaling.restore(p)
            key = frozenset(zip(p.terms, p.floats))
            if key not in restored:
                restored[key] = scaling.restore(p)
            return restored[key]

        squares = []
        for products, basis, gram in self.squares:
            for factors in products if gram.any() else ():
                unit = math.prod((1 / g.height for g in factors), start=height)
                words = tuple(map(restore, basis))
                for users in product(*(g.summands or (g.user,) for g in factors)):
                    squares.append(WeightedSquares(users, words, gram * unit))
        multiples = [
            (h.user, scaling.restore(p) * (height / h.height)) for h, p in self.multiples.items()
        ]
        # A fixed variable is left out of the identity, and so leaves a remainder that vanishes.
        has_remainder |= len(self.module.variables) < self.module.dim
        box = self.module.enclosure if has_remainder else None
        return PutinarCertificate(target, floor, tuple(squares), tuple(multiples), box)


@dataclass(frozen=True, eq=False)
class ExactDual:
    """`rows` are the exact multipliers of the problem's rows. `multipliers` are all, in floats."""

    rows: list[fmpq]
    multipliers: Multipliers
    slope: Array
    certificates: dict[int, ScaledCertificate]


def gathered(space: MomentSpace, values: Iterable[fmpq]) -> dict[Constraint, Expansion]:
    """The multiplier of each equality, from the next value for each row of the ideal."""
    terms: dict[Constraint, dict[Word, fmpq]] = {}
    for (h, word), value in zip(space.ideal_labels, values):
        terms.setdefault(h, {})[word] = value
    return {h: Expansion(own, space.module.family) for h, own in terms.items()}


class Rounding:
    """The dual equations of a relaxation's scalars and of some of its measures."""

    def __init__(
        self, relaxation: RelaxedProblem, measures: Collection[int], budget: Budget
    ) -> None:
        self.relaxation = relaxation
        self.measures = sorted(measures)
        self.budget = budget
        self.program = relaxation.problem.program
        self._images = Images(relaxation, measures, budget)
        # For each guide, the face on which a rounding has succeeded.
        self._faces_found: dict[SDPSolution, list[Cone]] = {}

    @cached_property
    def _own_entries(self) -> list[GramEntries]:
        """Those of the problem's inequalities, and then of its matrices."""
        image = self._images.of_row
        scalars = self.program.inequalities
        triangles = [[image(scalars.matrix, i)] for i in range(len(scalars))]
        for block in self.program.blocks:
            rows = np.flatnonzero(np.tri(block.size)).tolist()
            triangles.append([image(block.matrix, row, block.columns) for row in rows])
        return list(map(GramEntries.of_vectors, triangles))

    def __call__(
        self, solution: SDPSolution, slacks: Array, slope: Array, guide: SDPSolution | None
    ) -> ExactDual | None:
        """`slacks` are the slack polynomials in floats, and `slope` is that of the smooth term.

        Singular matrices are restricted to guesses at the ranges of those of the `guide`.
        """
        multipliers = self.relaxation.multipliers(solution)
        target, free = self._free_part(multipliers, slope)
        own = len(free)
        cones = self._own_cones(multipliers)
        first_square = len(cones)
        terms, multiples = self._measure_part(solution, slacks)
        cones += [_squares_cone(k, term, self.relaxation.spaces[k].module) for k, term in terms]
        for face in self._faces(cones, guide, slacks):
            used = [cone for cone in face if len(cone.gram)]
            if exact := complete(target, used, free + multiples, self.budget):
                break
        else:
            return None
        if guide:
            self._faces_found[guide] = face
        found_grams = iter(exact[0])
        grams = [next(found_grams) if len(cone.gram) else np.zeros((0, 0), object) for cone in face]
        squares = zip(terms, face[first_square:], grams[first_square:])
        matrices = [
            to_floats(cone.on_all_indices(gram)) for cone, gram in zip(face[:first_square], grams)
        ]
        count = len(multipliers.inequalities)
        height = len(multipliers.rows)
        floats = np.array([to_float(value) for value in exact[1][:own]])
        weights = np.array([matrix[0, 0] for matrix in matrices[:count]])
        return ExactDual(
            exact[1][:height],
            Multipliers(floats[:height], weights, matrices[count:]),
            -floats[height:] if own > height else slope,
            self._certificates(squares, exact[1][own:]),
        )

    def _faces(
        self, cones: list[Cone], guide: SDPSolution | None, slacks: Array
    ) -> Iterator[list[Cone]]:
        if guide and guide in self._faces_found:
            yield [cone.on_basis(old.basis) for cone, old in zip(cones, self._faces_found[guide])]
            return
        yield cones
        if guide:
            own = [cone.gram for cone in self._own_cones(self.relaxation.multipliers(guide))]
            terms = self._measure_part(guide, slacks)[0]
            yield from reduced_faces(cones, own + [term.gram for _, term in terms])
            if self._zeros:
                bases = [self._vanishing(k, term) for k, term in terms]
                yield cones[: len(own)] + list(map(Cone.on_basis, cones[len(own) :], bases))

    @cached_property
    def _zeros(self) -> dict[int, Ideal]:
        """For the measures whose integrands have common zeros: the ideal of those integrands.

        The squares must vanish at its real zeros, such as a system's equilibria. Those may be
        irrational, or long fractions, and no null space in floats would then show them.
        """
        problem = self.relaxation.problem
        found = {}
        for k in self.measures:
            basic_set = problem.sets[k]
            integrands = list(filter(None, problem.integrands(k)))
            if 0 < basic_set.dim <= IDEAL_DIM and all(p.degree for p in integrands):
                ideal = Ideal.of([*integrands, *basic_set.h], basic_set.dim, self.budget)
                if ideal and ideal.has_zeros:
                    found[k] = ideal
        return found

    def _vanishing(self, measure: int, term: GramTerm) -> list[dict[int, fmpq]] | None:
        """The combinations of a block's words that vanish at the common zeros, if there are any."""
        if measure not in self._zeros:
            return None
        module = self.relaxation.spaces[measure].module
        words = [module.scaling.restore(Expansion({w: ONE}, module.family)) for w in term.words]
        return self._zeros[measure].members(words)

    def _free_part(
        self, multipliers: Multipliers, slope: Array
    ) -> tuple[Vector, list[tuple[Vector, float]]]:
        """What the equations must add up to, and the rows with their multipliers."""
        program = self.program
        target = self._images.of_cost()
        free = [(self._images.of_row(program.rows, i), v) for i, v in enumerate(multipliers.rows)]
        if program.smooth is None:
            return target, free
        for i, value in enumerate(slope.tolist()):
            column = self._images.of_row(program.smooth.matrix, i)
            if isinstance(program.smooth.function, Squares):
                # Any slope gives a tangent of a sum of squares, so that one may be corrected too.
                free.append((column, -value))
            else:
                add_multiple(target, column, rational(value))
        return target, free

    def _own_cones(self, multipliers: Multipliers) -> list[Cone]:
        grams = [*multipliers.inequalities.reshape(-1, 1, 1), *multipliers.matrices]
        pairs = zip(grams, self._own_entries)
        return [Cone(gram, entries, dict, True, [ONE] * len(gram)) for gram, entries in pairs]

    def _measure_part(
        self, solution: SDPSolution, slacks: Array
    ) -> tuple[list[tuple[int, GramTerm]], list[tuple[Vector, float]]]:
        """Each measure's squares, and the multiples of its equalities."""
        terms = []
        multiples = []
        for k in self.measures:
            found = Decomposition.of(self.relaxation, solution, slacks[self.relaxation.span(k)], k)
            space = self.relaxation.spaces[k]
            for (h, word), value in zip(space.ideal_labels, found.multiples.tolist()):
                multiple = h.scaled * Expansion({word: ONE}, space.module.family)
                multiples.append(({(k, w): c for w, c in multiple.terms.items()}, value))
            terms += [(k, term) for term in found.terms()]
        return terms, multiples

    def _certificates(
        self, squares: Iterable[tuple[tuple[int, GramTerm], Cone, Array]], multiples: list[fmpq]
    ) -> dict[int, ScaledCertificate]:
        values = iter(multiples)
        spaces = self.relaxation.spaces
        certificates = {
            k: ScaledCertificate(spaces[k].module, [], gathered(spaces[k], values))
            for k in self.measures
        }
        for (k, term), cone, gram in squares:
            combinations = cone.basis
            if combinations is None:
                combinations = [{i: ONE} for i in range(len(gram))]
            family = spaces[k].module.family
            basis = [
                Expansion({term.words[i]: c for i, c in b.items()}, family) for b in combinations
            ]
            certificates[k].squares.append((term.products, basis, gram))
        return certificates


def _squares_cone(measure: int, term: GramTerm, module: QuadraticModule) -> Cone:
    family = module.family
    words = term.words

    def lift(vector: Vector) -> Vector:
        if term.products == [()]:
            return vector
        inner = Expansion({word: value for (_, word), value in vector.items()}, family)
        return {(measure, word): value for word, value in (inner * term.polynomial).terms.items()}

    scale = module.scaling.scale
    units = [math.prod((scale[j] ** -power for j, power in word), start=ONE) for word in words]
    entries = GramEntries.of_products(measure, words, family)
    return Cone(term.gram, entries, lift, len(term.polynomial.terms) == 1, units)
