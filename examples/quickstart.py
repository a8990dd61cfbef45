"""The three headline jobs: minimise, recover spikes, design an experiment. Each is certified."""

import numpy as np
import sympy as sp

import designs
import lasserre as ls
import superres

x, y, z = sp.symbols("x y z")
np.set_printoptions(suppress=True)

print("1. All minimisers of Motzkin's polynomial on the disc of radius 2")
motzkin = x**4 * y**2 + x**2 * y**4 - 3 * x**2 * y**2 + 1
minimum = ls.minimize(motzkin, ls.ball([x, y], radius=2))
print(minimum)
assert minimum.status == "optimal" and minimum.certificate.exact().verify()
print("The certificate holds in exact arithmetic.")

print("\n2. Signed spikes on the sphere, from monomial moments and from spherical harmonics")
s = 0.5**0.5
points = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [s, s, 0], [s, 0, s], [0, s, s]]
weights = [1, 1, 1, -1, -1, -1]
for op in (superres.Moments(ls.sphere([x, y, z]), degree=5), superres.SphericalHarmonics(5)):
    spikes = superres.bme(op(points, weights), op)
    print(spikes)
    assert spikes.status == "optimal"

print("\n3. The D-optimal and the q = -2 design of degree 3 on Wynn's polygon")
r = sp.sqrt(2)
polygon = ls.Domain([4 * x >= -r, 4 * y >= -r, 3 * x <= y + r, 3 * y <= x + r])
for criterion in ("D", -2):
    design = designs.optimal(designs.polynomial([x, y], degree=3), polygon, criterion=criterion)
    print(design)
    assert design.efficiency >= 1 - 1e-6
