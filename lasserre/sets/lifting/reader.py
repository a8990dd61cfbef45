"""A parser that names each term that is not polynomial with a new variable.

The user's variable j keeps the number j, which for a complex one is its real part. While an
expression is read, the imaginary unit is one more variable, whose square is replaced by -1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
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
    is_variable,
    parts_of,
    read_number,
    symbols_of,
    to_rational,
    whole_power,
)
from ...algebra.polynomial import Polynomial, Word
from ...algebra.rationals import ONE, ZERO, simplest_within
from ...budget import Budget
from .angles import Angle
from .chains import Chain
from .definitions import Definition, Maximum, Name, Ratio, Root

UNIT = -1
CIRCULAR = (TrigonometricFunction, sp.exp)
IMAGINARY_UNIT = Polynomial.variable(UNIT)
# Fractions are added over one denominator up to this degree, and named one by one above it.
COMMON_DEGREE = 4
MOST_ROOT = 64
SIMPLE_DENOMINATOR = 1000
# From this many angles on, relaxations of high degree cost more than a chain of new variables.
CHAIN_ANGLES = 5
# The square of a quadratic is named in problems of this many variables, if it holds the second.
MANY_VARIABLES = 16
COST_VARIABLES = 3
# An imaginary part below this share of the real part comes from the rounding of float data.
NEGLIGIBLE = fmpq(1, 10**12)


def real_and_imaginary(p: Polynomial) -> tuple[Polynomial, Polynomial]:
    parts: tuple[dict[Word, fmpq], dict[Word, fmpq]] = {}, {}
    for word, value in p.terms.items():
        power = word[0][1] if word and word[0][0] == UNIT else 0
        rest = word[1:] if power else word
        part = parts[power % 2]
        part[rest] = part.get(rest, ZERO) + (-value if power % 4 > 1 else value)
    return Polynomial(parts[0]), Polynomial(parts[1])


def conjugate(p: Polynomial) -> Polynomial:
    return p.composed({UNIT: -IMAGINARY_UNIT})


def reduced(p: Polynomial) -> Polynomial:
    """The same polynomial with no power of the imaginary unit."""
    if UNIT not in p.variables:
        return p
    real, imaginary = real_and_imaginary(p)
    return real + imaginary * IMAGINARY_UNIT


def _plain_degree(node: sp.Expr, depth: int = 6) -> float:
    """The degree as written. It is infinite for what is no polynomial, or is nested deeply."""
    if node.is_number or is_variable(node):
        return float(not node.is_number)
    if depth and (node.is_Add or node.is_Mul):
        degrees = [_plain_degree(part, depth - 1) for part in node.args]
        return max(degrees) if node.is_Add else sum(degrees)
    if depth and node.is_Pow and node.exp.is_Integer and node.exp > 0:
        return int(node.exp) * _plain_degree(node.base, depth - 1)
    return math.inf


class LiftingParser(Parser):
    """`expressions` are all that it will read: together they decide the unit of each angle.

    Attributes:
        count: The number of variables so far, old and new.
        definitions: What each new variable stands for, but for those of the next two.
        imaginary: For each complex variable, the number of its imaginary part.
        angles: The variables that were met in a sine or a cosine.
        is_plain: Whether a plain parser could have read everything so far.
        floors: Lower bounds of polynomials that were written as a constant plus squares.
    """

    def __init__(
        self, variables: Sequence[sp.Symbol], expressions: Sequence[sp.Basic], budget: Budget
    ) -> None:
        super().__init__(variables, budget)
        self._expressions = expressions
        self.count = len(variables)
        self.definitions: dict[int, Definition] = {}
        self.imaginary = {j: self._new() for j, one in enumerate(variables) if is_complex(one)}
        self.angles: dict[int, Angle] = {}
        self.floors: dict[Polynomial, fmpq] = {}
        self.is_plain = True
        # Until the imaginary unit has been met, nothing needs to be searched for it.
        self._is_all_real = not self.imaginary
        self._chain = Chain(self.define)
        self._costs: set[sp.Expr] = set()
        self._defined: dict[Definition, Polynomial] = {}

    def __getstate__(self) -> dict[str, Any]:
        """What was read is known by the ids of its nodes, which pickling changes."""
        return vars(self) | {"_known": {}}

    def name_convex_costs(self, objective: sp.Expr, sign: int) -> None:
        """Name each quadratic q, if the objective is a quadratic but for a few terms c q^2, c > 0.

        In many variables order 1 is then within reach, and being convex in q loses nothing there.
        """
        if self.count < MANY_VARIABLES or self.imaginary:
            return
        squares = set()
        for term in sp.Add.make_args(objective):
            number, rest = term.as_coeff_Mul()
            degree = _plain_degree(rest)
            is_square = rest.is_Pow and rest.exp == 2 and rest.base.is_Add and sign * number > 0
            if is_square and degree == 4 and len(rest.free_symbols) >= COST_VARIABLES:
                squares.add(rest)
            elif degree > 2:
                return
        # With as many squares as variables it is a least-squares problem, which order 1 cannot see.
        if squares and len(squares) <= self.count / 2:
            self._costs = squares
            self.is_plain = False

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

    def objective(self, expression: sp.Expr) -> Quotient:
        """A rational function stays one. Beside other new variables, a fraction gets its own."""
        numerator, denominator = self.quotient(expression, "objective")
        numerator = self.real(numerator, "the objective")
        if self.definitions:
            return self._whole((numerator, denominator)), {}
        return numerator, denominator

    def lowered(self, p: Polynomial) -> Polynomial:
        """A constraint, as a quadratic one if it multiplies the sines of many angles."""
        if not self.angles or len(self._units) < CHAIN_ANGLES:
            return p
        joints = {k: j for j, angle in self.angles.items() for k in (angle.cosine, angle.sine)}
        is_long = any(len({joints[k] for k, _ in word if k in joints}) > 2 for word in p.terms)
        return self._chain.quadratic(p, joints) if is_long else p

    def real(self, p: Polynomial, name: str) -> Polynomial:
        if UNIT not in p.variables:
            return p
        real, imaginary = real_and_imaginary(p)
        if imaginary and (not real or imaginary.height > NEGLIGIBLE * real.height):
            raise ValueError(
                f"{name} is not real: it has an imaginary part. Complex numbers have no order, so "
                "take sympy.re, sympy.im or sympy.Abs of it."
            )
        return real

    def _is_whole(self, product: sp.Expr) -> bool:
        return _with_roots_joined(product) is not product

    def _read(self, node: sp.Expr) -> Quotient:
        if node.is_Pow and isinstance(node.base, sp.Abs) and (whole_power(node) or 1) % 2 == 0:
            self.is_plain = False
            above, below = self.quotient(node.base.args[0], self._name)
            square = reduced(self.times(above, conjugate(above)))
            self.floors[square] = ZERO
            below = {factor: 2 * power for factor, power in below.items()}
            return self._power((square, below), int(node.exp) // 2)
        if self._costs and node in self._costs:
            return self.define(Name(self(node.base, self._name))) ** 2, {}
        if node.is_Pow and node.base.is_Add and node.exp.is_negative:
            self._note_floor(node.base)
        if node.is_Mul and (joined := _with_roots_joined(node)) is not node:
            return self.quotient(joined, self._name)
        numerator, denominator = super()._read(node)
        if not self._is_all_real:
            numerator = reduced(numerator)
        return numerator, denominator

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
        return super()._irrational(node)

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
        denominators = [denominator for _, denominator in parts if denominator]
        degrees: dict[Polynomial, int] = {}
        for factor, power in (pair for one in denominators for pair in one.items()):
            degrees[factor] = max(degrees.get(factor, 0), factor.degree * power)
        largest = max(
            (sum(f.degree * k for f, k in one.items()) for one in denominators), default=0
        )
        if sum(degrees.values()) <= max(COMMON_DEGREE, largest):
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
        if (plain := _with_real_variables(node)) != node:
            return self.quotient(plain, self._name)
        if (argument := _phase(node)) is not None:
            return self._wave(node, argument)
        raise NotPolynomial(
            f"{self._name} holds {node}, which has no polynomial form. {_advice(node)}"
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
        exponent = _fraction(node.exp)
        if exponent.q > MOST_ROOT:
            raise NotPolynomial(
                f"{self._name} holds {node}, which is a root of order {exponent.q}; the limit is "
                f"{MOST_ROOT}. Round the exponent to a simpler fraction."
            )
        self._note_floor(node.base)
        base = self._argument(node.base)
        root = self.define(Root(base, int(exponent.q)))
        if exponent < 0:
            return Polynomial.constant(1), {root: -int(exponent.p)}
        whole, rest = divmod(int(exponent.p), int(exponent.q))
        if base.degree < exponent.q:
            return self.expanded({base: whole, root: rest}), {}
        return self.expanded({root: int(exponent.p)}), {}

    @cached_property
    def _units(self) -> dict[sp.Expr, sp.Expr]:
        """For each angle, the largest number of which all its coefficients are whole multiples."""
        units: dict[sp.Expr, sp.Expr] = {}
        functions = (part for part in parts_of(*self._expressions) if isinstance(part, CIRCULAR))
        for node in parts_of(*map(_with_real_variables, functions)):
            argument = _phase(node)
            for variable, slope in ({} if argument is None else _slopes(argument, node)[0]).items():
                unit = units.setdefault(variable, abs(slope))
                if not (slope / unit).is_Rational:
                    raise NotPolynomial(
                        f"{variable} has the frequencies {unit} and {slope}, whose ratio is not "
                        "rational, so they have no common period. Round one of them."
                    )
                units[variable] = unit / (slope / unit).q
        return units

    def _wave(self, node: sp.Expr, argument: sp.Expr) -> Quotient:
        """A circular function, from exp(i argument) as a product of powers of c + i s."""
        slopes, shift = _slopes(argument, node)
        self._is_all_real = False
        turn = self._inner(sp.cos(shift)) + self._inner(sp.sin(shift)) * IMAGINARY_UNIT
        for variable, slope in slopes.items():
            if variable not in self.numbers:
                raise ValueError(self._undeclared(variable))
            j = self.numbers[variable]
            if j not in self.angles:
                self.angles[j] = Angle(self._units[variable], self._new(), self._new())
            angle = self.angles[j]
            multiple = int(slope / angle.unit)
            sine = Polynomial.variable(angle.sine) * (1 if multiple > 0 else -1)
            point = Polynomial.variable(angle.cosine) + sine * IMAGINARY_UNIT
            self._check_expansion(abs(multiple) + 1, 2, abs(multiple))
            turn = reduced(self.times(turn, reduced(point ** abs(multiple))))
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


def _fraction(number: sp.Number) -> fmpq:
    """As an exponent or a frequency, the float 1 / 3 means the fraction that rounds to it."""
    value = read_number(number)
    simple = simplest_within(value, abs(value) / 2**51)
    return simple if number.is_Float and simple.q <= SIMPLE_DENOMINATOR else value


def _with_roots_joined(node: sp.Mul) -> sp.Expr:
    """sympy writes sqrt(2 x) as sqrt(2) sqrt(x). Undoing that keeps the coefficients rational."""
    roots = [part for part in node.args if part.is_Pow and part.exp.is_Rational and part.exp.q == 2]
    numbers = [part for part in roots if part.base.is_Rational and part.exp == sp.S.Half]
    others = [part for part in roots if numbers and symbols_of(part.base)]
    if not others:
        return node
    number = numbers[0].base
    (base, exponent) = others[0].args
    root = sp.Pow(sp.Mul(number, base, evaluate=False), exponent, evaluate=False)
    rest = [part for part in node.args if part is not numbers[0] and part is not others[0]]
    return sp.Mul(number ** (sp.S.Half - exponent), root, *rest, evaluate=False)


def _with_real_variables(node: sp.Expr) -> sp.Expr:
    """sympy takes a plain symbol as complex, and writes re(exp(I x)) with re(x) and im(x)."""
    if not node.has(sp.re, sp.im, sp.conjugate):
        return node
    real = [x for x in symbols_of(node) if not is_complex(x)]
    parts = ((sp.re, 1), (sp.im, 0), (sp.conjugate, 1))
    return node.xreplace({part(x): factor * x for x in real for part, factor in parts})


def _phase(node: sp.Basic) -> sp.Expr | None:
    """The x of sin(x), of the other circular functions, and of exp(i x), if it is not constant."""
    if isinstance(node, TrigonometricFunction):
        argument = node.args[0]
    elif isinstance(node, sp.exp) and not sp.expand(node.args[0] / sp.I).has(sp.I):
        argument = node.args[0] / sp.I
    else:
        return None
    return argument if symbols_of(argument) else None


def _slopes(argument: sp.Expr, node: sp.Expr) -> tuple[dict[sp.Expr, sp.Expr], sp.Expr]:
    """The coefficients and the constant of an argument that is affine in real variables."""
    slopes: dict[sp.Expr, sp.Expr] = {}
    shift = sp.S.Zero
    for term in sp.Add.make_args(sp.expand(argument)):
        numbers, others = sp.sift(sp.Mul.make_args(term), lambda f: f.is_number, binary=True)
        if not others:
            shift += term.replace(lambda part: part.is_Float, lambda f: to_rational(read_number(f)))
            continue
        slope = sp.Mul(*(to_rational(_fraction(f)) if f.is_Float else f for f in numbers))
        if (
            len(others) > 1
            or not is_variable(others[0])
            or is_complex(others[0])
            or not slope.is_real
        ):
            raise NotPolynomial(
                f"{node} has no polynomial form: its argument must be a sum of multiples of real "
                "variables. Make that argument a variable of its own, or approximate the term by "
                "a polynomial."
            )
        slopes[others[0]] = slopes.get(others[0], sp.S.Zero) + slope
    return slopes, shift


def _advice(node: sp.Expr) -> str:
    if isinstance(node, sp.exp | sp.log):
        return (
            "If its argument occurs nowhere else, make the whole term the variable, with its own "
            "range. A sum of logarithms is the logarithm of a product, which has the same "
            "optimisers. Otherwise approximate it by a polynomial: the bounds are then about that "
            "polynomial."
        )
    if isinstance(node, sp.Piecewise | sp.sign | sp.Heaviside | sp.floor | sp.ceiling):
        return "Write it with Abs, Max or Min if it is continuous, or else solve each case apart."
    return "Approximate it by a polynomial: the bounds are then about that polynomial."
