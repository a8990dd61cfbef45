"""Is a polynomial nonnegative? An exact certificate, a counterexample, or "not found"."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import sympy as sp

from ..certificates.identity import Identity, WeightedSquares
from ..certificates.witness import NotExact
from ..common import Array, Summary, one_thread
from ..domains.domain import Domain
from ..domains.piece import Piece
from ..hierarchy.curves import point_on
from ..hierarchy.minimum import minimum
from ..hierarchy.settings import Settings, least_order
from ..hierarchy.tight import nonnegative_exactly
from ..polynomials.exact import ZERO, Polynomial
from ..polynomials.factors import square_part
from ..polynomials.jets import System
from ..polynomials.parsing import Parser, as_expression, to_sympy
from .certificate import ExactCertificate
from .optimize import as_domain
from .result import Result
from .squares import with_visible_bound

EXTRA_ORDERS = 2


@dataclass(frozen=True, repr=False, eq=False)
class Verdict(Summary):
    """`certificate` if "proved", `counterexample` if "disproved", and neither if "not found".

    `lower_bound` is the best bound that was proved. A verdict is true only if it is "proved".
    """

    status: Literal["proved", "disproved", "not found"]
    certificate: ExactCertificate | None
    counterexample: Array | None
    lower_bound: float
    message: str

    def __bool__(self) -> bool:
        return self.status == "proved"

    @property
    def squares(self) -> list[tuple[sp.Rational, sp.Expr]]:
        """From `sos_decompose`: pairs (c, q), c > 0, whose `c * q**2` sum to the polynomial."""
        certificate = self.certificate
        if (
            not certificate
            or certificate.denominator != 1
            or any(p.g or p.h for p in certificate.domain.pieces)
        ):
            raise ValueError(f"there is no plain sum of squares to show. {self.message}")
        (piece,) = certificate.pieces
        constant = [(piece.floor, sp.S.One)] if piece.floor else []
        return [pair for term in piece.terms for pair in term.squares()] + constant

    def _summary(self) -> dict[str, Any]:
        point = {} if self.counterexample is None else {"counterexample": self.counterexample}
        return {"status": self.status, **point, "message": self.message}


def sos_decompose(polynomial: Any, *, time_limit: float | None = None) -> Verdict:
    """Write a polynomial as an exact sum of squares, or find a point where it is negative.

    >>> x, y = sp.symbols("x y")
    >>> p = x**4 - 2 * x**2 * y + 2 * y**2 - 2 * y + 1
    >>> sp.expand(sum(c * q**2 for c, q in sos_decompose(p).squares) - p)
    0
    """
    return _decide(polynomial, None, Settings.of(None, None, "auto", 1e-7, time_limit), plain=True)


def prove_nonnegative(
    polynomial: Any,
    domain: Domain | None = None,
    *,
    max_order: int | None = None,
    time_limit: float | None = None,
) -> Verdict:
    """Prove exactly that a polynomial is nonnegative on a domain, or find a point where it is not.

    >>> import lasserre as ls
    >>> x = sp.Symbol("x")
    >>> prove_nonnegative(x - x**3, ls.box({x: (0, 1)})).status
    'proved'
    >>> prove_nonnegative(x - x**3, ls.box({x: (0, 2)})).counterexample.tolist()
    [2.0]
    """
    return _decide(
        polynomial, domain, Settings.of(None, max_order, "auto", 1e-7, time_limit), plain=False
    )


@one_thread()
def _decide(given: Any, where: Any, settings: Settings, plain: bool) -> Verdict:
    expression = as_expression(given, "polynomial")
    domain = as_domain(where, expression if expression.free_symbols or where else sp.Dummy())
    parser = Parser(domain.variables)
    p = parser(expression, "polynomial")
    rounded = parser.rounded or any(piece.rounded for piece in domain.pieces)
    first = settings.first_order(least_order(p.degree, *(piece.degree for piece in domain.pieces)))
    last = first if plain else settings.max_order or first + EXTRA_ORDERS
    outcome = minimum(p, domain.pieces, replace(settings, max_order=last, all_points=False))
    outcome = with_visible_bound(outcome, expression, p, domain)
    result = Result.of(outcome, domain, expression, 1, _rounded=rounded)
    points = point_on(outcome.curve, p) if outcome.curve else result.points
    for point in points if outcome.curve or result.value < 0 else ():
        if _refutes(point, p, domain, surely=result.value < -settings.tol * result.scale):
            return Verdict(
                "disproved",
                None,
                point,
                result.lower_bound,
                "The polynomial is negative at `counterexample`.",
            )
    certificate = (
        None
        if rounded
        else _certificate(p, expression, result, range(first, last + 1), settings, plain)
    )
    if certificate:
        return Verdict(
            "proved",
            certificate,
            None,
            max(result.lower_bound, 0.0),
            "An exact certificate proves it.",
        )
    reason = "a coefficient is irrational" if rounded else f"none was found up to order {last}"
    return Verdict(
        "not found",
        None,
        None,
        result.lower_bound,
        f"No counterexample, and no exact certificate: {reason}. The minimum is in "
        f"[{result.lower_bound:.6g}, {result.upper_bound:.6g}].",
    )


def _refutes(point: Array, p: Polynomial, domain: Domain, surely: bool) -> bool:
    """Negative there, and exactly feasible unless the value is `surely` below zero."""
    if System([p], domain.dim, exact=True).rational_values(point[None])[0, 0] >= 0:
        return False
    for piece in domain.pieces:
        values = System(piece.g + piece.h, domain.dim, exact=True).rational_values(point[None])[0]
        if all(v >= 0 for v in values[: len(piece.g)]) and not any(values[len(piece.g) :]):
            return True
    return surely


def _certificate(
    p: Polynomial,
    expression: sp.Expr,
    result: Result,
    orders: range,
    settings: Settings,
    plain: bool,
) -> ExactCertificate | None:
    domain = result.domain
    if result.certificate and result.lower_bound >= 0:
        try:
            if (exact := result.certificate.exact()).bound >= 0:
                return replace(exact, objective=expression, bound=sp.S.Zero)
        except NotExact:
            pass
    identities = [exact_identity(p, piece, orders, settings) for piece in domain.pieces]
    if all(identities):
        return ExactCertificate(domain, expression, sp.S.Zero, tuple(filter(None, identities)))
    if plain or len(domain.pieces) > 1:
        return None
    # Artin: times a positive polynomial, a nonnegative one is often a sum of squares.
    factor = Polynomial.total(Polynomial.variable(j) ** 2 for j in range(domain.dim)) + 1
    for power in range(1, len(orders)):
        if identity := exact_identity(
            p * factor**power, domain.pieces[0], orders[power : power + 1], settings
        ):
            denominator = to_sympy(factor, domain.variables) ** power
            sign = exact_identity(
                factor**power, Piece(domain.variables), range(power, power + 1), settings
            )
            positive = ExactCertificate(domain, denominator, sp.S.Zero, (sign,) if sign else ())
            return ExactCertificate(
                domain,
                expression * denominator,
                sp.S.Zero,
                (identity,),
                False,
                denominator,
                positive,
            )
    return None


def exact_identity(
    p: Polynomial, piece: Piece, orders: range, settings: Settings
) -> Identity | None:
    """A proof of p >= 0 on a piece. A repeated factor is a square already, and is taken out."""
    root, rest = square_part(p)
    if not rest.degree and rest.offset >= 0:
        gram = np.array([[rest.offset]], dtype=object)
        return Identity(p, ZERO, (WeightedSquares((), (root,), gram),) if p else ())
    lowered = range(max(orders.start - root.degree, (piece.degree + 1) // 2), orders.stop)
    if root.degree and (witness := nonnegative_exactly(rest, piece, lowered, settings.solver)):
        inner = witness.identity()
        squares = tuple(replace(s, basis=tuple(b * root for b in s.basis)) for s in inner.squares)
        return Identity(p, ZERO, squares, tuple((h, q * root * root) for h, q in inner.multiples))
    witness = nonnegative_exactly(p, piece, orders, settings.solver)
    return witness.identity() if witness else None
