"""Blocks and split plots, against generalised least squares and enumeration."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest
import sympy as sp

import designs
import lasserre as ls
from designs import Factors, categories, levels, polynomial
from tests.designs.oracles import blocked_information, cube, phi, regressors, x, y, z


def plain_value(design, model, q, ratio):
    table = regressors(model, design.variables, design.points)
    return phi(blocked_information(table, design.blocks, ratio), q)


@pytest.mark.parametrize(
    ("q", "ratio", "hard"), [(0, None, []), (-1, None, []), (0, 2, []), (0, 1, [x]), (-1, 3, [x])]
)
def test_the_search_finds_what_enumeration_does_and_the_bound_holds(q, ratio, hard):
    space = Factors({x: levels([-1, 2]), y: levels([-1, 0, 1])})
    model, sizes = [1, x, y, y**2], [2, 2, 3]
    settings = np.array(list(product([-1, 2], [-1, 0, 1])))
    table, labels = regressors(model, (x, y), settings), np.repeat([0, 1, 2], sizes)
    options = [
        [
            c
            for c in combinations_with_replacement(range(6), n)
            if not (hard and np.ptp(settings[list(c), 0]))
        ]
        for n in sizes
    ]
    tables = table[np.array([a + b + c for a, b, c in product(*options) if a <= b])]
    weighting = 7 * blocked_information(np.eye(7), labels, ratio)
    values = np.linalg.eigvalsh(tables.mT @ weighting @ tables / 7)
    values = values[values[:, 0] > 1e-9]
    best = (np.exp(np.log(values).mean(axis=1)) if q == 0 else 1 / (1 / values).mean(axis=1)).max()
    design = designs.exact(
        model, space, 7, q, blocks=sizes, hard_to_change=hard, variance_ratio=ratio
    )
    assert np.bincount(design.blocks).tolist() == sizes
    assert design.value == pytest.approx(best)
    assert plain_value(design, model, q, ratio) == pytest.approx(best)
    assert 0.7 < design.efficiency <= 1


@pytest.mark.parametrize("criterion", ["D", "A"])
def test_an_orthogonal_split_plot_is_proved_optimal(criterion):
    model = polynomial([x, y, z], 2, interaction_only=True)
    design = designs.exact(model, cube(x, y, z), 16, criterion, blocks=[4] * 4, hard_to_change=[x])
    np.testing.assert_allclose(design.information, np.diag([0.2, 0.2, 1, 1, 1, 1, 1]), atol=1e-12)
    assert design.status == "optimal"


def test_a_factorial_is_blocked_orthogonally():
    model = polynomial([x, y, z], 2, interaction_only=True)
    design = designs.exact(model, cube(x, y, z), 8, blocks=[4, 4])
    assert design.status == "optimal"
    assert len(set(zip(design.blocks, design.points.prod(axis=1)))) == 2


def test_seven_treatments_in_blocks_of_three_are_the_fano_plane():
    space = Factors({z: categories(list("abcdefg"))})
    design = designs.exact(polynomial(space), space, 21, blocks=[3] * 7)
    incidence = np.zeros((7, 7))
    np.add.at(incidence, (design.points[:, 0].astype(int), design.blocks), 1)
    np.testing.assert_array_equal(incidence @ incidence.T, 1 + 2 * np.eye(7))


def test_a_constrained_split_plot_keeps_its_plots_also_when_rounded():
    domain = cube(x, y) & ls.Domain([x**2 + y <= 0.7, x + y >= -1.3])
    model = polynomial([x, y])
    design = designs.exact(model, domain, 12, blocks=[3] * 4, hard_to_change=[x], starts=4)
    assert design.value == pytest.approx(plain_value(design, model, 0, 1))
    assert design.efficiency > 0.85
    for sheet in (design.to_frame(seed=1), design.to_frame(resolution=0.1)):
        assert sheet["block"].tolist() == np.repeat(range(4), 3).tolist()
        assert (sheet.groupby("block")["x"].nunique() == 1).all()
        assert domain.contains(sheet[["x", "y"]].to_numpy()).all()
    first, second = (design.to_frame(seed=seed) for seed in (1, 2))
    assert not first.equals(second)
    assert sorted(first.to_numpy().tolist()) == sorted(second.to_numpy().tolist())


@pytest.mark.parametrize("ratio", [None, 0.5])
def test_an_audit_takes_blocks_as_sizes_labels_or_a_column(ratio):
    model = polynomial([x, y])
    design = designs.exact(model, cube(x, y), 11, blocks=[5, 6], variance_ratio=ratio, starts=2)
    expected = plain_value(design, model, 0, ratio)
    for points, blocks in [
        (design.points, [5, 6]),
        (design.points, np.array(["Mon", "Tue"])[design.blocks]),
        (design.to_frame(), None),
        (design, None),
    ]:
        report = designs.audit(points, model, cube(x, y), blocks=blocks, variance_ratio=ratio)
        assert report.value == pytest.approx(expected)


def test_a_follow_up_is_a_block_of_its_own():
    made = [*product([-1, 1], repeat=2), (0, 0)]
    design = designs.exact(polynomial([x, y]), cube(x, y), 9, augment=made, blocks=[4], starts=2)
    assert design.blocks.tolist() == [0] * 5 + [1] * 4
    assert design.value == pytest.approx(plain_value(design, polynomial([x, y]), 0, None))


def test_centre_points_are_spread_over_blocks():
    design = designs.exact([1, x, y], cube(x, y), 10, blocks=[5, 5], center_points=2)
    assert sorted(design.blocks[~design.points.any(axis=1)]) == [0, 1]


@pytest.mark.parametrize(("count", "hard"), [(4, 0), (8, 0), (8, 2)])
def test_a_large_factorial_is_blocked_orthogonally(count, hard):
    six = sp.symbols("x:6")
    model = polynomial(six, 2, interaction_only=True)
    blocks = [64 // count] * count
    design = designs.exact(
        model, cube(*six), 64, blocks=blocks, hard_to_change=six[6 - hard :], starts=1
    )
    assert design.status == "optimal"
    assert (design.to_frame().groupby("block")[list(map(str, six[6 - hard :]))].nunique() == 1).all(
        axis=None
    )


def test_a_process_variable_counts_as_a_whole_plot_term_of_a_mixture():
    space = Factors({x: (0, 1), y: (0, 1), z: (10, 20)}, [sp.Eq(x + y, 1)])
    design = designs.exact([x, y, x * z, y * z], space, 8, blocks=[2] * 4, hard_to_change=[z])
    assert design.status == "optimal"


@pytest.mark.parametrize(
    ("treatments", "size", "count"),
    [(13, 4, 13), (16, 4, 20), (16, 6, 16), (15, 7, 15), (21, 5, 21)],
)
def test_a_balanced_incomplete_block_design_is_found(treatments, size, count):
    space = Factors({x: categories([f"variety {i}" for i in range(treatments)])})
    runs = size * count
    design = designs.exact(polynomial(space, 1), space, runs, blocks=[size] * count, starts=1)
    incidence = np.zeros((treatments, count))
    owners = np.unique(design.blocks, return_inverse=True)[1]
    np.add.at(incidence, (design.points[:, 0].astype(int), owners), 1)
    together = (incidence @ incidence.T)[np.triu_indices(treatments, 1)]
    assert set(together) == {runs * (size - 1) / (treatments * (treatments - 1))}
