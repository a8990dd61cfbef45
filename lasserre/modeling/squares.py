"""The bound that an objective shows when it is written as a sum of squares plus a constant.

Least-squares problems often have only singular Gram matrices, which no solver can prove.
"""

from dataclasses import replace

import numpy as np
import sympy as sp

from ..certificates.proof import Proof
from ..certificates.witness import Scaled, Witness
from ..domains.domain import Domain
from ..domains.piece import Piece
from ..hierarchy.outcome import Outcome
from ..polynomials.exact import ZERO, Polynomial
from ..polynomials.frame import Frame
from ..polynomials.parsing import Parser
from ..relaxation.setting import Setting, Weight


def with_visible_bound(
    outcome: Outcome, expression: sp.Expr, polynomial: Polynomial, domain: Domain
) -> Outcome:
    """The outcome for the minimum of `expression`, with that bound if it is the better one."""
    if outcome.empty:
        return outcome
    parser, constant, squares = Parser(domain.variables), ZERO, []
    for term in sp.Add.make_args(expression):
        number, rest = term.as_coeff_Mul()
        powers = [factor.as_base_exp() for factor in sp.Mul.make_args(rest)]
        if not term.free_symbols:
            constant += parser(term, "objective").offset
        elif number > 0 and all(power.is_even for _, power in powers):
            root = sp.Mul(*(base ** (power // 2) for base, power in powers))
            squares.append((parser(number, "objective").offset, parser(root, "objective")))
        else:
            return outcome
    total = Polynomial.total(root * root * number for number, root in squares) + constant
    if total - polynomial or (outcome.lower is not None and outcome.lower >= constant):
        return outcome
    setting = Setting(Piece(domain.variables), Frame.identity(domain.dim), False, None)
    target, one = Scaled.of(polynomial, setting), Weight((), Polynomial.constant(1))
    floor = (constant - target.offset) / target.height
    terms = [
        (one, [root], np.array([[number / target.height]], dtype=object))
        for number, root in squares
    ]
    witness = Witness(setting, outcome.order, None, target, floor, None, Proof(floor, terms, {}))
    return replace(outcome, lower=constant, witnesses=(witness,) * len(domain.pieces))
