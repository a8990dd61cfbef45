"""Units, offsets, the order of variables, dependent terms, and what a limited proof claims."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import designs
import lasserre as ls
from designs import polynomial
from tests.designs.oracles import assert_same_design, bounded_mixture, cube, cut_cube, x, y, z


@settings(max_examples=8)
@given(st.integers(-(10**6), 10**6), st.integers(-3, 6), st.sampled_from(["D", "I"]))
def test_d_and_i_move_with_the_units(shift, power, criterion):
    def solved(u):
        domain = ls.Domain([u >= 0, y >= 0, u + 2 * y <= 2, y <= 0.8], [x, y])
        return designs.optimal(polynomial([x, y]), domain, criterion)

    plain, moved = solved(x), solved((x - shift) / sp.Integer(10) ** power)
    assert moved.efficiency >= 1 - 1e-6
    back = (moved.points - [shift, 0]) / [10.0**power, 1]
    assert_same_design(plain, back, moved.weights)
    assert moved.value == pytest.approx(plain.value * 10.0 ** (4 / 3 * power * (criterion == "D")))


@pytest.mark.parametrize("criterion", ["A", "E", -0.3, 0.4])
def test_natural_units_agree_with_exact_eigenvalues(criterion):
    design = designs.optimal(polynomial([x], 4), ls.box({x: (1000, 1010)}), criterion)
    q = designs.Criterion.of(criterion).q
    with mpmath.workdps(120):
        rows = [
            [mpmath.sqrt(w) * mpmath.mpf(t) ** k for k in range(5)]
            for t, w in zip(design.points.ravel().tolist(), design.weights.tolist())
        ]
        values = [abs(v) for v in mpmath.eigsy(mpmath.matrix(rows).T * mpmath.matrix(rows))[0]]
        expected = min(values) if criterion == "E" else (sum(v**q for v in values) / 5) ** (1 / q)
    assert design.value == pytest.approx(float(expected), rel=1e-9, abs=0)
    assert design.efficiency >= 1 - 1e-6


def test_coded_units_give_the_design_of_the_unit_box():
    coded = designs.optimal(
        polynomial([x, y]), ls.box({x: (150, 200), y: (0.1, 0.5)}), "A", units="coded"
    )
    plain = designs.optimal(polynomial([x, y]), cube(x, y), "A")
    assert coded.value == pytest.approx(plain.value)
    assert coded.coding == {x: (175, 25), y: (0.3, 0.2)}
    assert_same_design(coded, plain.points * [25, 0.2] + [175, 0.3], plain.weights)
    assert "coded units" in repr(coded)
    assert "natural units" in repr(plain)


def test_coded_mixtures_are_pseudo_components():
    domain = ls.simplex([x, y, z]) & ls.Domain([x >= 0.2, y >= 0.1, z >= 0.3])
    design = designs.optimal(designs.scheffe([x, y, z]), domain, "A", units="coded")
    assert design.value == pytest.approx(0.013610396087560773)


def test_the_order_of_variables_and_terms_does_not_matter():
    constraints = [x >= 0, y >= 0, x + 2 * y <= 2, x <= 1.5]
    first = designs.optimal(polynomial([x, y]), ls.Domain(constraints, [x, y]), -2)
    second = designs.optimal(polynomial([x, y])[::-1], ls.Domain(constraints, [y, x]), -2)
    assert_same_design(first, second.points[:, ::-1], second.weights)


@pytest.mark.parametrize(
    ("domain", "dropped"),
    [(ls.sphere([x, y, z]), [z**2]), (bounded_mixture(), [z, x * z, y * z, z**2])],
)
def test_dependent_terms_are_dropped_for_d_and_refused_for_a(domain, dropped):
    model = polynomial([x, y, z])
    design = designs.optimal(model, domain)
    assert design.dropped == dropped
    reduced = designs.optimal([term for term in model if term not in dropped], domain)
    assert design.value == pytest.approx(reduced.value)
    with pytest.raises(ValueError, match=r"z\*\*2\] depend on earlier"):
        designs.optimal(model, domain, "A")


def test_terms_that_differ_by_rounding_are_dependent():
    model = [1, x + sp.sqrt(2) * y, sp.sqrt(2) * x + 2 * y, x / 3 + 1, x * (1 / 3) + 1]
    assert designs.optimal(model, cube(x, y)).dropped == [model[2], model[4]]


def test_a_limited_proof_claims_less_and_says_so():
    design = designs.optimal(polynomial([x, y, z]), cut_cube(), max_order=2)
    assert design.status == "bound"
    assert 0.8 < design.efficiency < 0.999
    assert design.estimated_efficiency > 1 - 1e-8
    assert design.upper_bound > 0.4312287207068097
    assert "max_order" in design.message


def test_a_search_that_is_cut_short_is_not_called_optimal():
    design = designs.optimal(polynomial([x], 14), cube(x), "A", max_iter=1, time_limit=1e-4)
    assert design.status == "bound"
    assert (
        design.efficiency
        <= design.value / designs.optimal(polynomial([x], 14), cube(x), "A").value
        < 1 - 1e-6
    )


def test_results_pickle_and_escape_names():
    odd = sp.Symbol("<b>")
    design = pickle.loads(pickle.dumps(designs.exact([1, odd], cube(odd), 2)))
    assert design.sensitivity([1.0]) == pytest.approx(1)
    assert design.audit().max_variance == pytest.approx(2)
    assert "<b>" not in design._repr_html_()
    np.testing.assert_array_equal(design.points, [[-1], [1]])


@pytest.mark.parametrize("criterion", ["D", "I"])
def test_a_thin_slanted_band_is_a_sheared_square(criterion):
    band = ls.Domain([x + y <= 1, x + y >= -1, x - y <= 0.002, x - y >= -0.002])
    design = designs.optimal(polynomial([x, y]), band, criterion)
    square = designs.optimal(polynomial([x, y]), cube(x, y), criterion)
    assert design.efficiency >= 1 - 1e-6
    assert_same_design(square, design.points @ [[1, 500], [1, -500]], design.weights)


@pytest.mark.parametrize("criterion", ["A", "E"])
def test_a_factor_in_tiny_units_leaves_only_its_square_to_estimate(criterion):
    design = designs.optimal(polynomial([x, y]), ls.box({x: (0, 1e-6), y: (20, 80)}), criterion)
    # The coefficient of x^2 has variance 64 / range^4 at best, which dwarfs all the others.
    assert design.value == pytest.approx(
        (6 if criterion == "A" else 1) * 1e-24 / 64, rel=1e-7, abs=0
    )
    assert design.efficiency >= 1 - 1e-6


def test_a_box_around_a_disc_changes_nothing():
    design = designs.optimal(polynomial([x, y]), ls.ball([x, y]) & cube(x, y))
    assert design.value == pytest.approx(0.25290092958454885, rel=1e-9)


def test_a_sphere_that_touches_the_edges_of_a_box_is_proved_at_a_low_order():
    domain = cube(x, y, z) & ls.Domain([sp.Eq(x**2 + y**2 + z**2, 2)])
    design = designs.optimal(polynomial([x, y, z], 3), domain, max_order=4)
    assert 1 - 1e-6 <= design.efficiency <= design.estimated_efficiency
