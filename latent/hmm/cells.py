"""Cutting one coordinate into cells that follow the data, whatever their units and tails."""

import numpy as np

from lasserre.common import Array

# Two values are one if they differ by a few rounding errors, and by a tiny share of the range.
NOISE_ULPS = 16
NOISE_SHARE = 1e-9
FEWEST_TO_SPLIT = 8  # Fewer observations say nothing of the shape inside a cell.
LOPSIDED = 0.25  # Halves whose counts differ by this share, beyond chance, are told apart.
CELLS_PER_RESOLUTION = 6  # The most cells, as a multiple of the resolution.


def cut(values: Array, resolution: int) -> Array:
    """Edges around the sorted `values`, by halving cells that are heavy, wide or lopsided.

    Edges fall midway between the multiples of the smallest gap in the data. For rounded data
    each cell is then a whole number of rounding intervals.
    """
    gaps = np.diff(values)
    noise = NOISE_ULPS * np.finfo(float).eps * np.abs(values[1:])
    gaps = gaps[gaps > np.minimum(noise, NOISE_SHARE * (values[-1] - values[0]))]
    if not len(gaps):
        raise ValueError("y, or one of its columns, is constant: it says nothing of any state")
    step = gaps.min()
    usual_gap = np.median(gaps[:: 1 + len(gaps) // 4096])
    low, lower, centre, upper, high = quantiles(values, [0.01, 0.1, 0.5, 0.9, 0.99])
    # Halve in a coordinate that is linear over the bulk and logarithmic far from it.
    scale = 3 * max(upper - lower, usual_gap)
    bulk_low, bulk_high = np.arcsinh((np.array([low, high]) - centre) / scale)
    bulk = max(bulk_high - bulk_low, usual_gap / scale)

    ends = np.nextafter([values[0] - step / 2, values[-1] + step / 2], [-np.inf, np.inf])
    edges = [ends]
    left = ends[:1]
    right = ends[1:]
    while len(left) and sum(map(len, edges)) < CELLS_PER_RESOLUTION * resolution:
        a = np.arcsinh((left - centre) / scale)
        b = np.arcsinh((right - centre) / scale)
        middle = _snap(centre + scale * np.sinh((a + b) / 2), values, step)
        first, half, stop = np.searchsorted(values, [left, middle, right])
        count = stop - first
        heavy = count > 2 * len(values) / resolution
        lopsided = np.abs(2 * half - first - stop) > LOPSIDED * count + 2 * np.sqrt(count)
        wide = (b - a > 1.5 * bulk / resolution) & (b > bulk_low - bulk / 4)
        wide &= a < bulk_high + bulk / 4
        atom = values[np.minimum(first, len(values) - 1)] == values[stop - 1]
        coarse = b - a > 6 * bulk / resolution
        split = wide | ((heavy | lopsided | coarse) & (count >= FEWEST_TO_SPLIT))
        split &= ~(atom & (count > 1) & (right - left < 1.5 * usual_gap))
        split &= (middle - left > step / 2) & (right - middle > step / 2)
        edges.append(middle[split])
        left = np.concatenate([left[split], middle[split]])
        right = np.concatenate([middle[split], right[split]])
    return np.sort(np.concatenate(edges))


def quantiles(values: Array, levels: list[float]) -> Array:
    """Order statistics of the sorted `values`."""
    return values[np.round(np.array(levels) * (len(values) - 1)).astype(int)]


def _snap(places: Array, values: Array, step: float) -> Array:
    """The nearest odd multiples of `step / 2`, counted from a neighbouring observation."""
    anchor = values[np.searchsorted(values, places).clip(0, len(values) - 1)]
    offset = places - anchor
    # 0.49, not 0.5: places that fall on an observation must not be decided by rounding error.
    return places - np.remainder(offset + 0.01 * step, step) + 0.51 * step
