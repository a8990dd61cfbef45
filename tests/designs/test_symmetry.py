"""The symmetries that a proof may use, and what it must allow for when they are not exact."""

from itertools import permutations, product

import numpy as np
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import lasserre as ls
from designs.problem.symmetry import alike_factors, asymmetry, in_order, ordered
from tests.designs.oracles import cube

V = sp.symbols("v:6")
REGION = ls.CompactDomain(cube(*V) & ls.Domain([V[0] - V[1] + V[2] + V[3] / 2 <= 1]))
CLASSES = alike_factors(REGION, lambda swap: True)


def test_the_classes_are_those_of_the_cut_and_the_ordered_part_meets_every_orbit():
    assert CLASSES == [([0, 1, 2], [1, -1, 1], False), ([4, 5], [1, 1], True)]
    points = REGION.sample(200)
    part = ordered(REGION.domain, REGION.scaling, CLASSES)
    assert part.contains(in_order(points, CLASSES)).all()
    assert part.contains(points).mean() < 0.2


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_the_asymmetry_bounds_the_change_under_the_whole_group(seed):
    rng = np.random.default_rng(seed)
    powers = rng.integers(0, 3, (2, 6)) * (rng.random((2, 6)) < 0.4)
    terms = {tuple((j, k) for j, k in enumerate(row.tolist()) if k): rng.normal() for row in powers}

    def series(u):
        angles = np.arccos(u)
        return sum(
            c * np.prod([np.cos(k * angles[:, j]) for j, k in t], 0) for t, c in terms.items()
        )

    points = rng.choice([-1.0, 0.0, 1.0], (200, 6))
    flip = np.array([1, -1, 1, 1, 1, 1])
    for first, last, signs in product(
        permutations(range(3)), permutations((4, 5)), product([1, -1], repeat=2)
    ):
        image = (points * flip)[:, [*first, 3, *last]] * flip * [1, 1, 1, 1, *signs]
        assert np.abs(series(image) - series(points)).max() <= asymmetry(terms, CLASSES) + 1e-12
