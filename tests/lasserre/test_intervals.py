"""The enclosures of real roots, which the checker trusts, against Sturm sequences."""

import pytest
import sympy as sp
from flint import fmpq, fmpq_poly
from hypothesis import given, settings
from hypothesis import strategies as st

from lasserre.algebra.parsing import to_rational
from lasserre.sets.intervals import real_roots

T = fmpq_poly([0, 1])


def covered(p):
    """The numbers of real roots in each enclosure. They must add up to all."""
    exact = sp.Poly(map(to_rational, p.coeffs()[::-1]), sp.Symbol("t"))
    counts = [exact.count_roots(to_rational(a), to_rational(b)) for a, b in real_roots(p)]
    assert sum(counts) == exact.count_roots()
    return counts


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-50, 50), min_size=3, max_size=7),
    st.sampled_from([0, 1, 10**12]),
    st.integers(-40, 40),
)
def test_each_root_has_a_narrow_enclosure_in_any_units(coefficients, offset, exponent):
    unit = fmpq(3) ** exponent
    p = fmpq_poly([*coefficients, 1])((T - offset) / unit)
    assert set(covered(p)) <= {1}
    assert all(b - a < unit / 2**50 for a, b in real_roots(p))


@pytest.mark.parametrize(("degree", "bits"), [(4, 2000), (20, 100)])
def test_a_tight_cluster_shares_one_enclosure(degree, bits):
    # Mignotte's polynomial has two roots that are about 2^(-bits degree / 2) apart.
    assert sorted(covered(T**degree - 2 * (2**bits * T - 1) ** 2)) == [1, 1, 2]
