"""Each check of the checker has a forgery that it alone catches, beside a true proof like it."""

from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from flint import fmpq

import lasserre as ls
from lasserre.certificates.checker import Facts, proves
from lasserre.certificates.proof import (
    Cases,
    Ceiling,
    Lattice,
    Lemma,
    Proof,
    PutinarCertificate,
    Split,
    Substitution,
    WeightedSquares,
)
from lasserre.sets.box import Box
from lasserre.sets.propagation import Narrowing

X, Y = ls.Polynomial.variable(0), ls.Polynomial.variable(1)
ONE, NOTHING = ls.Polynomial.constant(1), ls.Polynomial({})
x, y = sp.symbols("x y")


def square(*factors, of=ONE, times=1):
    return WeightedSquares(factors, (of,), np.array([[fmpq(times)]]))


def identity(target, floor, *squares, multiples=(), box=None, steps=()):
    return Proof(steps, PutinarCertificate(target, fmpq(floor), squares, multiples, box))


def holds(proof, target, floor, g=(), h=()):
    return proves(proof, target, None if floor is None else fmpq(floor), Facts.of(g, h, 2))


def box(lower, upper):
    return Box((fmpq(lower), None), (fmpq(upper), None))


def within(lower, upper):
    """The steps from lower <= X <= upper to that range, and those two constraints."""
    g = (X - lower, -X + upper)
    ranges = ((fmpq(lower), None), (fmpq(lower), fmpq(upper)))
    return tuple(Narrowing(p, {0: ends}) for p, ends in zip(g, ranges)), g


def test_the_identity_must_balance():
    assert holds(identity(X * X, 0, square(of=X)), X * X, 0)
    assert not holds(identity(X * X, 1, square(of=X)), X * X, 1)


def test_the_identity_must_be_about_the_claim():
    proof = identity(X * X, 0, square(of=X))
    assert holds(proof, X * X + 2, 1)
    assert not holds(proof, X * X, 1)
    assert not holds(proof, X * X - X, 0)
    assert not holds(proof, X * X, None)


def test_gram_matrices_must_be_semidefinite():
    assert not holds(identity(-X * X, 0, square(of=X, times=-1)), -X * X, 0)


def test_a_gram_matrix_must_be_symmetric():
    # Its lower triangle alone is that of the identity matrix.
    gram = np.array([[fmpq(1), fmpq(-9)], [fmpq(0), fmpq(1)]])
    target = X * X + Y * Y - X * Y * 9
    assert not holds(identity(target, 0, WeightedSquares((), (X, Y), gram)), target, 0)


def test_weights_must_be_constraints():
    proof = identity(X, 0, square(X))
    assert holds(proof, X, 0, g=[X])
    assert not holds(proof, X, 0, g=[Y])


def test_multiples_must_be_of_equalities():
    proof = identity(-X, 0, multiples=((X, -ONE),))
    assert holds(proof, -X, 0, h=[X])
    assert not holds(proof, -X, 0, g=[X])


def test_words_of_another_family_are_refused():
    # As Chebyshev polynomials, x times -x is -(1 + T_2) / 2, whose words read as -(1 + x^2) / 2.
    target = -X * X / fmpq(2)
    h, p = (ls.Expansion(q.terms, ls.CHEBYSHEV) for q in (X, -X))
    forged = identity(target, fmpq(1, 2), multiples=((h, p),))
    assert not proves(forged, target, fmpq(1, 2), Facts.of([], [h], 2))
    assert not ls.ExactCertificate(
        ls.Domain([sp.Eq(x, 0)]), -x * x / 2, sp.S.Half, (forged,)
    ).verify()


def test_a_remainder_must_be_nonnegative_on_its_box():
    steps, g = within(-1, 1)
    assert holds(identity(X, -1, box=box(-1, 1), steps=steps), X, -1, g)
    assert not holds(identity(X, 0, box=box(-1, 1), steps=steps), X, 0, g)


@pytest.mark.parametrize("claimed", [box(0, 1), box(0, 0)])
def test_the_box_of_a_remainder_must_hold_the_set(claimed):
    steps, g = within(-1, 1)
    assert not holds(identity(X, 0, box=claimed, steps=steps), X, 0, g)


def test_a_remainder_needs_a_closed_range():
    open_box = Box((None, None), (None, None))
    assert not holds(identity(X, -100, box=open_box), X, -100)


def test_a_narrowing_must_use_a_constraint():
    steps, g = within(0, 1)
    proof = identity(X, 0, box=box(0, 1), steps=steps)
    assert holds(proof, X, 0, g)
    assert not holds(proof, X, 0, g[1:])


def test_a_narrowing_must_follow_from_its_constraint():
    steps, g = within(-1, 1)
    too_narrow = replace(steps[1], ranges={0: (fmpq(0), fmpq(1))})
    assert not holds(identity(X, 0, box=box(0, 1), steps=(steps[0], too_narrow)), X, 0, g)


def test_steps_alone_prove_only_an_empty_set():
    steps, _ = within(1, 2)
    empty = Proof((steps[0], Narrowing(-X, None)), None)
    assert holds(empty, NOTHING, None, [X - 1, -X])
    assert not holds(Proof((Narrowing(-X, None),), None), NOTHING, None, [-X])
    assert not holds(Proof(steps[:1], None), NOTHING, None, [X - 1])


def test_a_ceiling_must_lie_above_the_floor():
    def proof(level):
        # Where x <= level and x >= 1, nothing is left.
        gap = square(X - 1), square(-X + level)
        return identity(NOTHING, 1 - level, *gap, steps=(Ceiling(fmpq(level)),))

    assert holds(proof(0), X, 0, [X - 1])
    assert not holds(proof(0), X, 5, [X - 1])
    assert not holds(proof(0), X, None, [X - 1])


def test_a_lemma_must_be_proved():
    lemma = Lemma(X, fmpq(0), identity(X, 0, square(X - 1), square()))
    proof = identity(X * Y * Y, 0, square(X, of=Y), steps=(lemma,))
    assert holds(proof, X * Y * Y, 0, [X - 1])
    assert not holds(proof, X * Y * Y, 0)


def test_a_split_must_prove_both_sides():
    above, below = (identity(X * X, 0, square(side, side)) for side in (X, -X))
    assert holds(Proof((), Split(X, (above, below))), X * X, 0)
    linear = identity(X, 0, square(X))
    assert not holds(Proof((), Split(X, (linear,))), X, 0)
    assert not holds(Proof((), Split(X, (linear, linear))), X, 0)


def test_cases_must_be_the_factors_of_an_equality():
    target = X * Y
    parts = tuple(identity(target, 0, multiples=(pair,)) for pair in ((X, Y), (Y, X)))
    proof = Proof((), Cases((X, Y), parts))
    assert holds(proof, target, 0, h=[X * Y * -3])
    assert not holds(proof, target, 0, h=[X * Y + 1])


def test_a_substitution_must_reach_every_point():
    shifted = Substitution({0: X - 1}, {0: X + 1}, (identity(X * X, 0, square(of=X)),))
    assert holds(Proof((), shifted), (X - 1) ** 2, 0)
    # Only nonnegative x are squares.
    folded = Substitution({0: X}, {0: X * X}, (identity(X * X, 0, square(of=X)),))
    assert not holds(Proof((), folded), X, 0)


def test_a_lattice_rounds_up_only_to_values_that_are_possible():
    binary = X * X - X
    half = fmpq(-1, 2)
    inner = identity(X, half, square(of=X), square(times=-half), multiples=((binary, -ONE),))

    def rounded(*values):
        return Proof((), Lattice({0: tuple(map(fmpq, values))}, half, (inner,)))

    assert holds(rounded(0, 1), X, 0, h=[binary])
    assert not holds(rounded(0, 1), X, 1, h=[binary])
    assert not holds(rounded(1, 3), X, 1, h=[binary])
    assert not holds(Proof((), Lattice({}, half, (inner,))), X, 0, h=[binary])


def test_a_certificate_answers_for_its_own_bound():
    result = ls.minimize(x**4 - 2 * x**2, ls.box({x: (-2, 2)}))
    for certificate in (result.certificate, result.certificate.exact()):
        assert certificate.verify()
        assert replace(certificate, bound=-2).verify()
        assert not replace(certificate, bound=-0.999999).verify()
        assert not replace(certificate, bound=np.inf).verify()
        assert not replace(certificate, domain=ls.box({x: (-2, 2)}), upper=True, bound=-1).verify()


def test_a_certificate_answers_for_every_piece_of_its_domain():
    left, right = ls.box({x: (-2, -1)}), ls.box({x: (1, 2)})
    exact = ls.minimize(x, right).certificate.exact()
    assert not replace(exact, domain=left).verify()
    assert not replace(exact, domain=right | left).verify()


def test_a_quotient_needs_the_sign_of_its_denominator():
    exact = ls.minimize(1 / x, ls.box({x: (1, 2)})).certificate.exact()
    assert exact.verify()
    assert not replace(exact, denominator_proof=None).verify()
    # The same identity proves -1 - b (-x) <= 0, which says nothing about -1 / -x.
    wrong = ls.minimize(-x + 3, exact.domain).certificate.exact()
    assert not replace(exact, denominator_proof=wrong).verify()


def test_a_multiplier_must_not_divide():
    # Where x = 0, x times 1 / x would show that 1 = 0.
    inverse = ls.Polynomial({((0, -1),): fmpq(1)})
    steps, g = within(-1, 1)
    forged = identity(NOTHING, 1, multiples=((X, -inverse),), box=box(-1, 1), steps=steps)
    assert not holds(forged, NOTHING, None, g, h=[X])


def test_a_variable_has_only_one_number():
    # As an index, -1 is y. But a substitution for y would pass it by, and so shift y's range.
    alias = ls.Polynomial.variable(-1)
    positive = (fmpq(0), None)
    steps = Narrowing(Y, {1: positive}), Lemma(alias, fmpq(0), identity(alias, 0, square(alias)))
    inner = identity(Y, 0, square(Y), steps=(Narrowing(alias, {-1: positive}),))
    assert not holds(Proof(steps, Substitution({1: Y - 1}, {1: Y + 1}, (inner,))), Y, 1, [Y])


def test_parts_of_the_wrong_shape_are_no_proof():
    honest = identity(X * X, 0, square(of=X))
    wide = WeightedSquares((), (X, Y), np.array([[fmpq(1)]]))
    for forged in (
        identity(X * X, 0, wide),
        identity(X * X, 0, square(of=X), box=Box((fmpq(0),), (fmpq(1),))),
        replace(honest, steps=(Narrowing(ONE, {2: (None, None)}),)),
        replace(honest, steps=("a step of no known kind",)),
        Proof((), Split(ls.Polynomial.variable(2), (honest, honest))),
    ):
        assert not holds(forged, X * X, 0)


def test_a_bound_must_be_a_number():
    exact = ls.minimize(x**2).certificate.exact()
    assert not replace(exact, bound=5 * x**2 - 1).verify()


def test_no_bound_at_all_is_not_shown_as_an_empty_domain():
    trivial = ls.ExactCertificate(ls.Domain([x >= 0]), x, -sp.oo, ())
    assert trivial.verify()
    assert "objective >= -inf" in repr(trivial)
    assert "empty" in repr(replace(trivial, upper=True))
    assert not replace(trivial, upper=True).verify()
