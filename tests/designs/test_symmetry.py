"""The symmetries that a proof may use."""

from itertools import permutations, product

import numpy as np
import sympy as sp

import lasserre as ls
from designs.proofs.faces import monomials
from designs.proofs.symmetry import alike_factors, averaged, ordering
from tests.designs.oracles import cube

V = sp.symbols("v:6")
REGION = ls.CompactDomain(cube(*V) & ls.Domain([V[0] - V[1] + V[2] + V[3] / 2 <= 1]))
CLASSES = alike_factors(REGION, lambda swap: True)


def images(points):
    flip = np.array([1, -1, 1, 1, 1, 1])
    group = product(permutations(range(3)), permutations((4, 5)), product([1, -1], repeat=2))
    return np.array(
        [(points * flip)[:, [*a, 3, *b]] * flip * [1, 1, 1, 1, *signs] for a, b, signs in group]
    )


def test_the_classes_are_those_of_the_cut_and_the_ordered_part_meets_every_orbit_once():
    assert CLASSES == [([0, 1, 2], [1, -1, 1], False), ([4, 5], [1, 1], True)]
    orbits = images(np.random.default_rng(0).uniform(-1, 1, (50, 6)))
    assert ((orbits @ ordering(CLASSES, 6).T >= 0).all(axis=2).sum(axis=0) == 1).all()


def test_the_averaged_polynomial_is_the_mean_over_the_whole_group():
    rng = np.random.default_rng(0)
    powers = monomials(6, 4).powers.T
    coefficients = rng.normal(size=len(powers))
    orbits = images(rng.uniform(-1, 1, (5, 6)))
    table = (orbits[:, :, None] ** powers).prod(axis=3)
    mean = (table @ coefficients).mean(axis=0)
    assert np.allclose(table[0] @ averaged(powers, coefficients, CLASSES), mean)
