"""A parser that names each term that is not polynomial with a new variable.

The user's variable j keeps the number j, which for a complex one is its real part.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import sympy as sp
from flint import fmpq
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from ...algebra.parsing import (
    NotPolynomial,
    Parser,
    Quotient,
    is_complex,
    parts_of,
    read_number,
    whole_power,
)
from ...algebra.polynomial import Polynomial
from ...algebra.rationals import ONE, ZERO
from ...budget import Budget
from .angles import Angle
from .chains import Chain
from .definitions import Definition, IrrationalNumber, Maximum, Name, Ratio, Root
from .expressions import (
    advice_on,
    meant_fraction,
    phase_of,
    rewritten,
    slopes_of,
    with_real_variables,
)
from .imaginary import IMAGINARY_UNIT, NEGLIGIBLE, UNIT, conjugate, real_and_imaginary, reduced

CIRCULAR = (TrigonometricFunction, sp.exp)
# Fractions may be added over one denominator up to this degree.
COMMON_DEGREE = 4
# Above this order, a root is a root of roots.
DIRECT_ROOT = 6
# No prime in a root's order may exceed this, since it is the degree of a constraint.
MOST_ROOT = 64
# A root of roots has at most this many levels.
MOST_STEPS = 8
# From this many angles on, relaxations of high degree cost more than a chain of new variables.
CHAIN_ANGLES = 5


class LiftingParser(Parser):
    """`expressions` are all that it will read: together they decide the unit of each angle.

    Irrational numbers are rounded, unless `names_constants`: then each is a variable too.

    Attributes:
        count: The number of variables so far, old and new.
        definitions: What each new variable stands for, but for `imaginary` and `angles`.
        constants: The variables that stand for irrational numbers, with their rounded values.
        imaginary: For each complex variable, the number of its imaginary part.
        angles: The variables that were met in a sine or a cosine.
        is_plain: Whether a plain parser could have read everything so far.
        has_added: Whether fractions in several variables were brought to one denominator.
        floors: Lower bounds of polynomials that were written as a constant plus squares.
    """

    def __init__(
        self,
        variables: Sequence[sp.Symbol],
        expressions: Sequence[sp.Basic],
        budget: Budget,
        names_constants: bool = False,
    ) -> None:
        super().__init__(variables, budget)
        self._expressions = expressions
        self.count = len(variables)
        self.constants: dict[int, Polynomial] = {}
        self._names_constants = names_constants
        self.definitions: dict[int, Definition] = {}
        self.imaginary = {j: self._new() for j, one in enumerate(variables) if is_complex(one)}
        self.angles: dict[int, Angle] = {}
        self.floors: dict[Polynomial, fmpq] = {}
        self.is_plain = True
        self.has_added = False
        self._may_add = False
        # Until the imaginary unit has been met, nothing needs to be searched for it.
        self._is_all_real = not self.imaginary
        self._chain = Chain(self.define)
        self._squares: set[sp.Expr] = set()
        self._defined: dict[Definition, Polynomial] = {}

    def __getstate__(self) -> dict[str, Any]:
        """What was read is known by the ids of its nodes, which pickling changes."""
        return vars(self) | {"_known": {}}

    def name_squares(self, squares: set[sp.Expr]) -> None:
        """From now on, read each of these terms q^2 as the square of a new variable."""
        if squares and not self.imaginary:
            self._squares = squares
            self.is_plain = False

    @property
    def has_terms(self) -> bool:
        """Whether a term other than a constant has been given a variable."""
        return len(self.definitions) > len(self.constants)

    def _new(self) -> int:
        self.count += 1
        return self.count - 1

    def define(self, definition: Definition) -> Polynomial:
        """The variable that stands for a term. The same term always gets the same one."""
        if definition not in self._defined:
            number = self._new()
            self.definitions[number] = definition
            self._defined[definition] = Polynomial.variable(number)
        return self._defined[definition]

    def __call__(self, expression: Any, name: str) -> Polynomial:
        """The expression as a polynomial, which may hold the imaginary unit."""
        return self._whole(self.quotient(expression, name))

    def objective(self, expression: sp.Expr, termwise: bool) -> Quotient:
        """A rational function stays one. Beside other new variables, a fraction gets its own."""
        self._may_add = not termwise
        numerator, denominator = self.quotient(expression, "objective")
        self._may_add = False
        if self.has_added:
            self._known.clear()
        numerator = self.real(numerator, "the objective")
        if self.has_terms or termwise:
            return self._whole((numerator, denominator)), {}
        return numerator, denominator

    def lowered(self, p: Polynomial) -> Polynomial:
        """A constraint, as a quadratic one if it multiplies the sines of many angles."""
        if not self.angles or len(self.units) < CHAIN_ANGLES:
            return p
        joints = {k: j for j, angle in self.angles.items() for k in (angle.cosine, angle.sine)}
        is_long = any(len({joints[k] for k, _ in word if k in joints}) > 2 for word in p.terms)
        return self._chain.quadratic(p, joints) if is_long else p

    def real(self, p: Polynomial, name: str) -> Polynomial:
        if UNIT not in p.variables:
            return p
        real, imaginary = real_and_imaginary(p)
        imaginary = imaginary.composed(self.constants)
        if imaginary and (not real or imaginary.height > NEGLIGIBLE * real.height):
            raise ValueError(
                f"{name} is not real: it has an imaginary part. Complex numbers have no order, so "
                "take sympy.re, sympy.im or sympy.Abs of it."
            )
        return real

    def _is_whole(self, product: sp.Expr) -> bool:
        return rewritten(product) is not product

    def _read(self, node: sp.Expr) -> Quotient:
        if node.is_Pow and isinstance(node.base, sp.Abs) and (whole_power(node) or 1) % 2 == 0:
            self.is_plain = False
            above, below = self.quotient(node.base.args[0], self._name)
            square = reduced(self.times(above, conjugate(above)))
            self.floors[square] = ZERO
            below = {factor: 2 * power for factor, power in below.items()}
            return self._power((square, below), int(node.exp) // 2)
        if self._squares and node in self._squares:
            return self.define(Name(self(node.base, self._name))) ** 2, {}
        if self.constants and self._is_constant_power(node):
            power = node.base**node.exp
            return self._value(power) if power.is_Rational else (self._irrational(node), {})
        if node.is_Pow and node.base.is_Add and node.exp.is_negative:
            self._note_floor(node.base)
        if node.is_Mul and (joined := rewritten(node)) is not node:
            return self.quotient(joined, self._name)
        numerator, denominator = super()._read(node)
        if not self._is_all_real:
            numerator = reduced(numerator)
        return numerator, denominator

    def _is_constant_power(self, node: sp.Expr) -> bool:
        """A number such as 1 / pi is one constant, and no fraction."""
        if whole_power(node) is None:
            return False
        held = set(self._inner(node.base).variables)
        return bool(held) and held <= self.constants.keys() and node.is_number

    def _note_floor(self, node: sp.Expr) -> None:
        """Expanding hides that a sum of squares is nonnegative, so that is noted beforehand."""
        floor = ZERO
        for term in sp.Add.make_args(node):
            number, rest = term.as_coeff_Mul()
            power = whole_power(rest) or 1
            if rest is sp.S.One and number.is_finite:
                floor += read_number(number)
            elif power % 2 or not number.is_positive or UNIT in self._inner(rest.base).variables:
                return
        numerator, denominator = self.quotient(node, self._name)
        if not denominator:
            self.floors[numerator] = max(floor, self.floors.get(numerator, floor))

    def _inner(self, node: sp.Expr) -> Polynomial:
        return self.quotient(node, self._name)[0]

    def _variable(self, node: sp.Expr) -> Polynomial:
        j = self.numbers[node]
        if j in self.imaginary:
            return Polynomial.variable(j) + Polynomial.variable(self.imaginary[j]) * IMAGINARY_UNIT
        return Polynomial.variable(j)

    def _irrational(self, node: sp.Expr) -> Polynomial:
        if node is sp.I:
            self._is_all_real = self.is_plain = False
            return IMAGINARY_UNIT
        if node.is_finite and (parts := node.as_real_imag())[1] != 0:
            return self._inner(parts[0]) + self._inner(parts[1]) * self._inner(sp.I)
        was_rounded = self.rounded
        value = super()._irrational(node)
        if not self._names_constants:
            return value
        self.rounded = was_rounded
        constant = self.define(IrrationalNumber(node, value.offset))
        self.constants[constant.variables[0]] = value
        return constant

    def _reciprocal(self, divisor: Polynomial) -> Quotient:
        self.is_plain = False
        if UNIT not in divisor.variables:
            return Polynomial.constant(1), {divisor: 1}
        modulus = reduced(self.times(divisor, conjugate(divisor)))
        if not modulus.degree:
            return conjugate(divisor) / modulus.offset, {}
        self.floors[modulus] = ZERO
        return conjugate(divisor), {modulus: 1}

    def _sum(self, parts: list[Quotient]) -> Quotient:
        """Fractions are named one by one, unless a common denominator loses nothing.

        In several variables it may: where two denominators vanish, the sum becomes 0 / 0. That
        would add points to a constraint, but does an objective no harm.
        """
        denominators = [denominator for _, denominator in parts if denominator]
        degrees: dict[Polynomial, int] = {}
        for factor, power in (pair for one in denominators for pair in one.items()):
            degrees[factor] = max(degrees.get(factor, 0), factor.degree * power)
        is_shared = any(
            sum(f.degree * k for f, k in one.items()) == sum(degrees.values())
            for one in denominators or [{}]
        )
        is_small = sum(degrees.values()) <= COMMON_DEGREE
        held = {j for factor in degrees for j in factor.variables}
        is_univariate = len(held - self.constants.keys()) == 1
        are_squares = all(power % 2 == 0 for one in denominators for power in one.values())
        if is_shared or (is_small and is_univariate):
            return super()._sum(parts)
        if is_small and self._may_add and not (are_squares or self.has_terms):
            self.has_added = True
            return super()._sum(parts)
        return Polynomial.total(map(self._whole, parts)), {}

    def _whole(self, quotient: Quotient) -> Polynomial:
        """A fraction as a polynomial in new variables. A square is kept as a square."""
        numerator, denominator = quotient
        if not denominator or not numerator:
            return numerator
        if UNIT in numerator.variables:
            real, imaginary = (self._whole((p, denominator)) for p in real_and_imaginary(numerator))
            return real + imaginary * IMAGINARY_UNIT
        above = {f: k for f, k in numerator.factors() if f.degree}
        power = math.gcd(*above.values(), *denominator.values())
        root, below = (
            self.expanded({f: k // power for f, k in part.items()}) for part in (above, denominator)
        )
        word, coefficient = next(iter(numerator.terms.items()))
        multiple = coefficient / (root**power).terms[word]
        # Interval arithmetic is exact for a quadratic without mixed terms, and t q = p then gives a
        # stronger relaxation than a name does. Any other denominator needs a name for its range.
        if below.degree > 2 or any(len(word) > 1 for word in below.terms):
            factors = tuple((q, k // power, self.floors.get(q)) for q, k in denominator.items())
            below = self.define(Name(below, factors))
        return self.define(Ratio(root / root.height, below)) ** power * (
            multiple * root.height**power
        )

    def _function(self, node: sp.Expr) -> Quotient:
        self.is_plain = False
        if isinstance(node, sp.conjugate | sp.adjoint | sp.transpose | sp.re | sp.im):
            p, below = self.quotient(node.args[0], self._name)
            if isinstance(node, sp.re | sp.im):
                return real_and_imaginary(p)[isinstance(node, sp.im)], below
            return p if isinstance(node, sp.transpose) else conjugate(p), below
        if isinstance(node, sp.Abs):
            return self._modulus(self(node.args[0], self._name)), {}
        if isinstance(node, sp.Max | sp.Min):
            sign = 1 if isinstance(node, sp.Max) else -1
            return self._maximum([self._argument(part) * sign for part in node.args]) * sign, {}
        if node.is_Pow and (node.exp.is_Rational or node.exp.is_Float):
            return self._root(node)
        if (plain := with_real_variables(node)) != node:
            return self.quotient(plain, self._name)
        if (argument := phase_of(node)) is not None:
            return self._wave(node, argument)
        raise NotPolynomial(
            f"{self._name} holds {node}, which has no polynomial form. {advice_on(node)}"
        )

    def _argument(self, node: sp.Expr) -> Polynomial:
        name = self._name
        return self.real(self(node, name), f"{node}, in {name},")

    def _modulus(self, p: Polynomial) -> Polynomial:
        if UNIT not in p.variables:
            return self.define(Maximum((p, -p)))
        square = reduced(self.times(p, conjugate(p)))
        self.floors[square] = ZERO
        return self.define(Root(square, 2))

    def _maximum(self, parts: list[Polynomial]) -> Polynomial:
        flat: list[Polynomial] = []
        for p in parts:
            inner = self.definitions.get(p.variables[0]) if len(p.variables) == 1 else None
            if isinstance(inner, Maximum) and p.degree == 1 and p.terms[((p.variables[0], 1),)] > 0:
                flat += [p.composed({p.variables[0]: part}) for part in inner.parts]
            else:
                flat.append(p)
        return self.define(Maximum(tuple(dict.fromkeys(flat))))

    def _root(self, node: sp.Expr) -> Quotient:
        exponent = meant_fraction(node.exp)
        order = int(exponent.q)
        steps = [order] if order <= DIRECT_ROOT else sp.factorint(order, MOST_ROOT, multiple=True)
        if max(steps, default=1) > MOST_ROOT or len(steps) > MOST_STEPS:
            raise NotPolynomial(
                f"{self._name} holds {node}, which is a root of order {order}. Round the exponent "
                "to a simpler fraction, such as one with three decimals."
            )
        self._note_floor(node.base)
        base = self._argument(node.base)
        whole, rest = divmod(abs(int(exponent.p)), order)
        if len(steps) > 1:
            factors = {base: whole, self._tower(base, rest, steps): 1}
        elif base.degree < order and exponent > 0:
            factors = {base: whole, self.define(Root(base, order)): rest}
        else:
            factors = {self.define(Root(base, order)): abs(int(exponent.p))}
        if exponent > 0:
            return self.expanded(factors), {}
        return Polynomial.constant(1), {p: power for p, power in factors.items() if power}

    def _tower(self, base: Polynomial, power: int, steps: Sequence[int]) -> Polynomial:
        """base^(power / product of steps), by Horner's rule in that mixed radix.

        Each root is then a geometric mean of low degree: x^(3/8) = sqrt(sqrt(x sqrt(x))).
        """
        base = self._named(base)
        power, digit = divmod(power, steps[0])
        tower = self._named(self.define(Root(base, steps[0])) ** digit)
        for step in steps[1:]:
            power, digit = divmod(power, step)
            tower = self.define(Root(base**digit * tower, step))
        return tower

    def _named(self, p: Polynomial) -> Polynomial:
        return p if p.degree < 2 else self.define(Name(p))

    @cached_property
    def units(self) -> dict[sp.Expr, sp.Expr]:
        """For each angle, the largest number of which all its coefficients are whole multiples."""
        units: dict[sp.Expr, sp.Expr] = {}
        functions = (part for part in parts_of(*self._expressions) if isinstance(part, CIRCULAR))
        for node in parts_of(*map(with_real_variables, functions)):
            argument = phase_of(node)
            for variable, slope in (
                {} if argument is None else slopes_of(argument, node)[0]
            ).items():
                unit = units.setdefault(variable, abs(slope))
                if not (slope / unit).is_Rational:
                    raise NotPolynomial(
                        f"{variable} has the frequencies {unit} and {slope}, whose ratio is not "
                        "rational, so they have no common period. Round one of them."
                    )
                units[variable] = unit / (slope / unit).q
        return units

    def turn(self, slopes: Mapping[sp.Expr, sp.Expr]) -> Polynomial:
        """exp(i x) for a combination x of the angles, as a product of powers of c + i s."""
        self._is_all_real = False
        turn = Polynomial.constant(1)
        for variable in slopes.keys() - self.numbers.keys():
            raise ValueError(self._undeclared(variable))
        for variable, slope in sorted(slopes.items(), key=lambda pair: self.numbers[pair[0]]):
            j = self.numbers[variable]
            if j not in self.angles:
                self.angles[j] = Angle(self.units[variable], self._new(), self._new())
            angle = self.angles[j]
            multiple = int(slope / angle.unit)
            sine = Polynomial.variable(angle.sine) * (1 if multiple > 0 else -1)
            point = Polynomial.variable(angle.cosine) + sine * IMAGINARY_UNIT
            self._check_expansion(abs(multiple) + 1, 2, abs(multiple))
            turn = reduced(self.times(turn, reduced(point ** abs(multiple))))
        return turn

    def _wave(self, node: sp.Expr, argument: sp.Expr) -> Quotient:
        """A circular function, from exp(i argument)."""
        slopes, shift = slopes_of(argument, node)
        turn = self._inner(sp.cos(shift)) + self._inner(sp.sin(shift)) * IMAGINARY_UNIT
        turn = reduced(self.times(turn, self.turn(slopes)))
        if isinstance(node, sp.exp):
            return turn, {}
        cosine, sine = real_and_imaginary(turn)
        one = Polynomial.constant(ONE)
        quotients: dict[type, Quotient] = {
            sp.cos: (cosine, {}),
            sp.sin: (sine, {}),
            sp.tan: (sine, {cosine: 1}),
            sp.cot: (cosine, {sine: 1}),
            sp.sec: (one, {cosine: 1}),
            sp.csc: (one, {sine: 1}),
        }
        return quotients[type(node)]
