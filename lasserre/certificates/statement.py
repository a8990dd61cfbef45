"""A problem as its author wrote it, before the lift, as plain data that can be saved and printed.

Expressions are numbered. The variables come first, and each further one is an `Operation` on
earlier ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import to_float
from .proof import Constraints

NUMBERS = ("rational", "float")
CONSTANTS = ("pi", "E", "I")
FUNCTIONS = (
    *("Abs", "sign", "re", "im", "conjugate", "sin", "cos", "tan", "cot", "sec", "csc", "exp"),
    # These can be lifted only if their argument is a constant.
    *("log", "asin", "acos", "atan"),
)
# The number of parts that each head takes. None is two or more.
ARITIES: dict[str, int | None] = {
    **dict.fromkeys(NUMBERS + CONSTANTS, 0),
    **dict.fromkeys(FUNCTIONS, 1),
    **dict.fromkeys(("Add", "Mul", "Max", "Min")),
    "Pow": 2,
}
# Written out, all the expressions together may have this many parts.
MOST_PARTS = 20_000_000
# No constant among them may have more bits than this.
MOST_BITS = 1_000_000


@dataclass(frozen=True)
class Operation:
    head: str
    parts: tuple[int, ...]
    number: fmpq | None


@dataclass(frozen=True)
class Variable:
    """`kind` is "real", "complex", or "entry" for a real entry of a matrix variable."""

    name: str
    kind: str


@dataclass(frozen=True)
class StatedRelation:
    """Two `sides` joined by ">=" or "=". For "psd", they are a matrix's entries by rows."""

    kind: str
    sides: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class StatedSet:
    polynomials: Constraints
    relations: tuple[StatedRelation, ...]


@dataclass(frozen=True, eq=False)
class Statement:
    """The objective is `objective`, or if that is None, the sum of number times expression over
    `terms`. `termwise` says how its fractions were lifted."""

    variables: tuple[Variable, ...]
    operations: tuple[Operation, ...]
    objective: int | None
    terms: tuple[tuple[fmpq, int], ...]
    termwise: bool
    domain: tuple[StatedSet, ...]

    def polynomials(self) -> list[Polynomial]:
        sets = [one.polynomials for one in self.domain]
        return [p for one in sets for p in one.nonnegative + one.vanishing]

    def fault(self) -> str | None:
        """What makes it ill formed, or too large to read, if anything does."""
        sizes = [1] * len(self.variables)
        bits = [0.0] * len(self.variables)
        for one in self.operations:
            arity = ARITIES[one.head]
            if len(one.parts) < 2 if arity is None else len(one.parts) != arity:
                return f"{one.head} has {len(one.parts)} part(s)"
            if (one.number is None) == (one.head in NUMBERS):
                return "a rational or a float must have a number, and nothing else may"
            if max(one.parts, default=-1) >= len(sizes):
                return "an operation may only use earlier expressions"
            sizes.append(min(1 + sum(sizes[k] for k in one.parts), MOST_PARTS + 1))
            bits.append(self._bits(one, bits))
            if bits[-1] > MOST_BITS:
                return f"a constant has over {MOST_BITS:,} bits"
        relations = [relation for one in self.domain for relation in one.relations]
        for relation in relations:
            count = len(relation.sides)
            is_square = count > 0 and math.isqrt(count) ** 2 == count
            if not (is_square if relation.kind == "psd" else count == 2):
                return f"a relation of the kind {relation.kind} has {count} side(s)"
        used = [k for relation in relations for k in relation.sides]
        used += [k for _, k in self.terms] + [self.objective or 0]
        if not self.domain or (self.objective is None) != bool(self.terms):
            return "it needs a set, and either an objective or terms"
        if max(used) >= len(sizes):
            return "an expression is not listed"
        if sum(sizes) + sum(sizes[k] for k in used) > MOST_PARTS:
            return f"its expressions have over {MOST_PARTS:,} parts when written out"
        return None

    def _bits(self, operation: Operation, known: Sequence[float]) -> float:
        """An estimate of the length of the numbers that expanding it would give."""
        own = [known[k] for k in operation.parts]
        if operation.number is not None:
            return operation.number.height_bits()
        if operation.head not in ("Pow", "exp"):
            return sum(own) if operation.head == "Mul" else max(own, default=1) + 1
        place = operation.parts[-1] - len(self.variables)
        exponent = self.operations[place].number if place >= 0 else None
        if operation.head == "exp" and not self._is_constant(operation):
            return own[0]
        power = 2.0 ** min(own[-1], 64) if exponent is None else abs(to_float(exponent))
        return (own[0] + 1) * max(power, 1)

    def _is_constant(self, operation: Operation) -> bool:
        seen = set(operation.parts)
        stack = list(seen)
        while stack:
            place = stack.pop() - len(self.variables)
            if place < 0:
                return False
            stack += set(self.operations[place].parts) - seen
            seen.update(self.operations[place].parts)
        return True

    def formulas(self, names: Sequence[str]) -> list[str]:
        """Each expression as text, given the names of the variables."""
        texts = list(names)
        # A part needs brackets if it binds less tightly than its place asks: 0 is a sum, 1 is a
        # product, 2 is a power, and 3 is a name or a call.
        strengths = [3] * len(names)
        for one in self.operations:
            strength = {"Add": 0, "Mul": 1, "Pow": 2}.get(one.head, 3)
            least = {"Mul": 1, "Pow": 3}.get(one.head, 0)
            parts = [texts[k] if strengths[k] >= least else f"({texts[k]})" for k in one.parts]
            if one.number is not None:
                text = repr(to_float(one.number)) if one.head == "float" else str(one.number)
                strength = 3 if text.isdigit() else 1
            elif strength < 3:
                text = (" + ", "*", "**")[strength].join(parts)
            else:
                text = f"{one.head}({', '.join(parts)})" if parts else one.head
            texts.append(text)
            strengths.append(strength)
        return texts
