"""Draws the README's picture: `python docs/picture.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import sympy as sp

import designs
import lasserre as ls
import superres


def main() -> None:
    x, y = sp.symbols("x y")
    figure, axes = plt.subplots(1, 3, figsize=(13, 3.7), layout="constrained")
    motzkin = x**4 * y**2 + x**2 * y**4 - 3 * x**2 * y**2 + 1
    ls.minimize(motzkin, ls.ball([x, y], radius=2)).plot(axes[0])
    op = superres.SphericalHarmonics(5)
    superres.bme(op([[1, 0, 0], [0, 0.6, 0.8], [0, -0.8, -0.6]], [1, -2, 1]), op).plot(axes[1])
    region = ls.ball([x, y]) & ls.Domain([x + y <= 0.8])
    designs.optimal(designs.polynomial([x, y], degree=2), region).plot(axes[2])
    titles = ["Every minimiser", "Spikes on the sphere", "An optimal design"]
    for ax, title in zip(axes, titles):
        ax.set_title(title)
    figure.savefig(Path(__file__).with_name("picture.png"), dpi=80)


if __name__ == "__main__":
    main()
