"""The compiled branch and bound for a polynomial P on a box with linear cuts.

A cell is a face of the box, or a part of one. It holds P and the cuts in its own k coordinates t,
which run from -1 to 1. A cell is discarded, or trimmed, where no maximiser above the bar can lie:

- Value. P(t) <= P(0) + sum of g_i t_i + h_i t_i^2, since |t^a| <= sum of t_i^2 a_i / |a|. The cuts
  enter with multipliers, and the coordinates are then maximised one by one. Near a peak on a cut,
  the quadratic part is maximised as a whole.
- Slope. Inside its range, a coordinate cannot move uphill unless a cut is in the way.
- Curvature. With m cuts, P is not strictly convex in m + 1 coordinates inside their ranges.

The last rule makes the work about 3^n for a quadratic model: all coordinates but m are at an end,
or near the middle. It is that of Hansen, Jaumard, Ruiz and Xiong for quadratics on a box.
"""

from typing import NamedTuple

import numpy as np

from lasserre.common import Array, compiled

TOUCHING = 1e-12  # A cut with coefficients of size 1 is known to this, after all substitutions.
WIDENED = 1e-15  # Each part of a cell is this much wider, so that rounding leaves no gap.
SMALLEST = 1e-7  # A cell with no larger radius is a point. Its bound stands as it is.
WORTH_TRIMMING = 0.75  # The share of its range to which a coordinate must shrink.
STRIPS = 16  # Of half a range, on each of which the curvature is bounded.
SLACK = 2**30  # The direction of a cut on which the maximiser is known not to lie.
ENDS_FIRST = (
    3.0  # A coordinate that still has an end counts so many times in the choice of a split.
)
# An outer part begins where the curvature is this share of the mixed derivatives. Those shrink as
# more coordinates are settled, and the part can then serve as a convex one.
DOMINANCE = 0.5
PENALTY = 1e3  # On leaving a tight cut, relative to the curvature of P.
MOST_CHILDREN = 5
CELL_WORK = 120  # What a cell costs besides its coefficients, counted in those.


class MonomialTable(NamedTuple):
    """The first `counts[k]` monomials are those in the first k variables.

    Monomial m has the degree `powers[j, m]` in variable j. `lowered[j, m]` is its quotient by that
    variable, and `without[j, m]` is what remains once the variable is taken off the list. Its own
    variables are `members[starts[m] : starts[m + 1]]`.
    """

    counts: Array
    degrees: Array
    powers: Array
    lowered: Array
    without: Array
    starts: Array
    members: Array


class FaceCells(NamedTuple):
    """A stack. Cell s has `dims[s]` coordinates, and stands for `shares[s]` of the search.

    `lines[s]` has affine functions of t, with the constant last: first the cuts, which are at
    least 0, and then the coordinates of the whole box. `ends[s, i]` tells whether t_i = -1 and
    t_i = 1 are ends of the whole range that belong to the cell. Parallel cuts are next to each
    other, and have the same number in `directions`, which ascends. The maximiser is known to
    lie on the cuts that `is_tight` marks.
    """

    dims: Array
    shares: Array
    coefficients: Array
    lines: Array
    ends: Array
    directions: Array
    is_tight: Array


@compiled()
def transform(
    monomials: MonomialTable, coefficients: Array, dim: int, j: int, matrix: Array
) -> None:
    """Replace t_j^e by the sum of matrix[e, d] t_j^d over d <= e, in place."""
    powers = monomials.powers[j]
    lowered = monomials.lowered[j]
    for m in range(monomials.counts[dim]):
        power = powers[m]
        if power:
            value = coefficients[m]
            coefficients[m] = value * matrix[power, power]
            target = m
            for d in range(power - 1, -1, -1):
                target = lowered[target]
                coefficients[target] += value * matrix[power, d]


@compiled()
def narrow(
    monomials: MonomialTable,
    cells: FaceCells,
    s: int,
    j: int,
    low: float,
    high: float,
    matrix: Array,
) -> None:
    """Keep the part of cell s with t_j from `low` to `high`. `matrix` is room to work in."""
    centre = (low + high) / 2
    radius = (high - low) / 2 + WIDENED
    matrix[0, 0] = 1.0
    for e in range(1, len(matrix)):
        matrix[e, 0] = centre * matrix[e - 1, 0]
        for d in range(1, e):
            matrix[e, d] = centre * matrix[e - 1, d] + radius * matrix[e - 1, d - 1]
        matrix[e, e] = radius * matrix[e - 1, e - 1]
    transform(monomials, cells.coefficients[s], cells.dims[s], j, matrix)
    lines = cells.lines[s]
    for row in range(len(lines)):
        lines[row, -1] += centre * lines[row, j]
        lines[row, j] *= radius


@compiled()
def _copy(monomials: MonomialTable, cells: FaceCells, source: int, target: int) -> None:
    dim = cells.dims[source]
    cells.dims[target] = dim
    for m in range(monomials.counts[dim]):
        cells.coefficients[target, m] = cells.coefficients[source, m]
    for row in range(cells.lines.shape[1]):
        cells.lines[target, row, -1] = cells.lines[source, row, -1]
        for i in range(dim):
            cells.lines[target, row, i] = cells.lines[source, row, i]
    for i in range(dim):
        for side in range(2):
            cells.ends[target, i, side] = cells.ends[source, i, side]


@compiled()
def _face(
    monomials: MonomialTable, cells: FaceCells, source: int, target: int, j: int, end: float
) -> None:
    """The face of a cell on which t_j is `end`, which is -1 or 1."""
    dim = cells.dims[source] - 1
    cells.dims[target] = dim
    whole = cells.coefficients[source]
    face = cells.coefficients[target]
    for m in range(monomials.counts[dim]):
        face[m] = 0.0
    for m in range(monomials.counts[dim + 1]):
        face[monomials.without[j, m]] += whole[m] * (end if monomials.powers[j, m] & 1 else 1.0)
    for row in range(cells.lines.shape[1]):
        line = cells.lines[source, row]
        cells.lines[target, row, -1] = line[-1] + end * line[j]
        for i in range(dim):
            cells.lines[target, row, i] = line[i + (i >= j)]
    for i in range(dim):
        for side in range(2):
            cells.ends[target, i, side] = cells.ends[source, i + (i >= j), side]


@compiled(error_model="numpy")
def _cutting(lines: Array, dim: int, ranges: Array, active: Array) -> int:
    """Trim the ranges to the cuts, and list those that touch the cell. Gives their number."""
    count = 0
    for row in range(len(active)):
        reach = 0.0
        for i in range(dim):
            reach += abs(lines[row, i])
        room = lines[row, -1] + reach + TOUCHING
        if room < 0:
            return -1
        if lines[row, -1] - reach <= TOUCHING:
            active[count] = row
            count += 1
            for i in range(dim):
                _keep_rising(ranges, i, room - abs(lines[row, i]), lines[row, i])
    return count


@compiled(error_model="numpy")
def _keep_rising(ranges: Array, i: int, constant: float, slope: float) -> None:
    """Trim a range to where constant + slope t >= 0."""
    if slope > 0:
        ranges[i, 0] = max(ranges[i, 0], -constant / slope)
    elif slope < 0:
        ranges[i, 1] = min(ranges[i, 1], -constant / slope)
    elif constant < 0:
        ranges[i, 0] = np.inf


@compiled(error_model="numpy")
def _profiles(
    monomials: MonomialTable, coefficients: Array, dim: int, profiles: Array, bends: Array
) -> None:
    """As a polynomial in t_i, P has the coefficients profiles[i, d, 0] +- profiles[i, d, 1].

    `bends[i]` is what the terms in several variables add to h_i.
    """
    for i in range(dim):
        bends[i] = 0.0
        for d in range(profiles.shape[1]):
            profiles[i, d, 0] = profiles[i, d, 1] = 0.0
    for m in range(1, monomials.counts[dim]):
        first = monomials.starts[m]
        last = monomials.starts[m + 1]
        value = coefficients[m]
        degree = monomials.degrees[m]
        if last == first + 1:
            i = monomials.members[first]
            profiles[i, degree, 0] = value
            continue
        size = abs(value)
        share = size / degree
        for place in range(first, last):
            i = monomials.members[place]
            power = monomials.powers[i, m]
            profiles[i, power, 1] += size
            bends[i] += share * power


@compiled()
def _curve(profile: Array) -> float:
    """What the powers of one coordinate t give to the h of the bound h t^2."""
    total = profile[2, 0]
    for d in range(3, len(profile)):
        total += abs(profile[d, 0]) if d & 1 else max(profile[d, 0], 0.0)
    return total


@compiled(error_model="numpy")
def _multiplier(line: Array, slopes: Array, curves: Array, dim: int, margin: float) -> float:
    """The multiplier of one cut that makes the bound least. Any other would be valid too.

    It is the root of the cut's value at the maximiser, which is piecewise linear and rises.
    """
    low = 0.0
    high = np.inf
    at_low = at_high = 0.0
    for corner in range(-1, 2 * dim):
        trial = 0.0
        if corner >= 0:
            i = corner // 2
            width = max(-2 * curves[i], margin)
            trial = ((width if corner & 1 else -width) - slopes[i]) / line[i]
            if not low < trial < high:
                continue
        value = line[-1] + TOUCHING
        for i in range(dim):
            place = (slopes[i] + trial * line[i]) / max(-2 * curves[i], margin)
            value += line[i] * min(max(place, -1.0), 1.0)
        if value < 0:
            low = trial
            at_low = value
        elif corner < 0:
            return 0.0
        else:
            high = trial
            at_high = value
    return low if high == np.inf else low + (high - low) * at_low / (at_low - at_high)


@compiled(error_model="numpy")
def _peak(slope: float, curve: float) -> float:
    """The maximum of slope t + curve t^2 for |t| <= 1."""
    return slope * slope / (-4 * curve) if abs(slope) < -2 * curve else abs(slope) + curve


@compiled(error_model="numpy")
def _rise(
    lines: Array, active: Array, dim: int, slopes: Array, curves: Array, room: Array, margin: float
) -> float:
    """A bound on P(t) - P(0) within the cuts. `slopes` become those of the Lagrangian."""
    for n in range(len(active)):
        room[n] = 0.0
    for _ in range(1 if len(active) < 2 else 3):
        for n in range(len(active)):
            line = lines[active[n]]
            for i in range(dim):
                slopes[i] -= room[n] * line[i]
            room[n] = _multiplier(line, slopes, curves, dim, margin)
            for i in range(dim):
                slopes[i] += room[n] * line[i]
    total = 0.0
    for n in range(len(active)):
        total += room[n] * (lines[active[n], -1] + TOUCHING)
    for i in range(dim):
        total += _peak(slopes[i], curves[i])
    return total


@compiled(error_model="numpy")
def _joint_rise(
    monomials: MonomialTable,
    cells: FaceCells,
    s: int,
    active: Array,
    multipliers: Array,
    slopes: Array,
    curves: Array,
    form: Array,
) -> float:
    """As `_rise`, from the augmented Lagrangian, if that is concave. Its error is of third order.

    For a cut g, the term lambda g - rho g^2 is at least 0 wherever g <= lambda / rho.
    """
    dim = cells.dims[s]
    total = 0.0
    size = 0.0
    # The Lagrangian is total + form[dim] . t - t' form t, of which the lower triangle is filled.
    for i in range(dim):
        form[i, i] = -curves[i]
        form[dim, i] = slopes[i]
        size = max(size, abs(curves[i]))
    for m in range(monomials.counts[dim]):
        first = monomials.starts[m]
        if monomials.degrees[m] == 2 and monomials.starts[m + 1] == first + 2:
            j = monomials.members[first]
            i = monomials.members[first + 1]
            form[i, j] = -cells.coefficients[s, m] / 2
            form[i, i] += abs(form[i, j])
            form[j, j] += abs(form[i, j])
    for n in range(len(active)):
        line = cells.lines[s, active[n]]
        reach = TOUCHING
        for i in range(dim):
            reach += abs(line[i])
        rho = PENALTY * size / reach**2
        if not cells.is_tight[active[n]]:
            rho = min(rho, max(multipliers[n], 0.0) / (abs(line[-1]) + reach))
        total += multipliers[n] * (line[-1] + TOUCHING) + rho * (TOUCHING**2 - line[-1] ** 2)
        for i in range(dim):
            form[dim, i] -= 2 * rho * line[-1] * line[i]
            for j in range(i + 1):
                form[i, j] += rho * line[i] * line[j]
    for j in range(dim):
        pivot = form[j, j]
        if not pivot > size / PENALTY**2:
            return np.inf
        total += form[dim, j] ** 2 / (4 * pivot)
        for i in range(j + 1, dim + 1):
            for column in range(j + 1, min(i + 1, dim)):
                form[i, column] -= form[i, j] * form[column, j] / pivot
    return total + PENALTY**2 * WIDENED * size


@compiled(error_model="numpy")
def _keep_high(ranges: Array, i: int, slope: float, curve: float, excess: float) -> None:
    """Trim a range to where slope t + curve t^2 is within `excess` of its maximum."""
    least = _peak(slope, curve) - excess
    for side in range(2):
        sign = 2.0 * side - 1.0
        shortfall = least - (sign * slope + curve)
        if shortfall > 0:
            # The distance from this end to the first root, in a form that does not cancel.
            climb = -sign * slope - 2 * curve
            root = np.sqrt(max(climb * climb + 4 * curve * shortfall, 0.0))
            distance = 2 * shortfall / (climb + root) if climb > 0 else (root - climb) / curve / 2
            if 0 < distance < 2:
                _keep_rising(ranges, i, 1 - distance, -sign)


@compiled(error_model="numpy")
def _curvature(profile: Array, sign: float, strip: int) -> float:
    """A lower bound on the second derivative in one strip, counted from the end t = sign."""
    outer = sign * (1 - strip / STRIPS)
    inner = outer - sign / STRIPS
    total = 0.0
    a = b = 1.0
    for d in range(2, len(profile)):
        middle = profile[d, 0]
        spread = profile[d, 1]
        total += d * (d - 1) * min(middle * a - spread * abs(a), middle * b - spread * abs(b))
        a *= outer
        b *= inner
    return total


@compiled(error_model="numpy")
def _convex_until(profile: Array, sign: float, bar: float) -> float:
    """How far inwards from the end t = sign the second derivative surely exceeds `bar`."""
    for strip in range(2 * STRIPS):
        if not _curvature(profile, sign, strip) > bar:
            return sign * (1 - strip / STRIPS)
    return -2 * sign


@compiled()
def _couplings(monomials: MonomialTable, coefficients: Array, dim: int, j: int, out: Array) -> None:
    """Bounds on the sizes of the mixed second derivatives in t_j and each t_i."""
    for i in range(dim):
        out[i] = 0.0
    for m in range(monomials.counts[j], monomials.counts[dim]):
        if monomials.powers[j, m]:
            size = abs(coefficients[m]) * monomials.powers[j, m]
            for place in range(monomials.starts[m], monomials.starts[m + 1]):
                i = monomials.members[place]
                out[i] += size * monomials.powers[i, m]
    out[j] = 0.0


@compiled(error_model="numpy")
def _curvature_bars(
    monomials: MonomialTable,
    cells: FaceCells,
    s: int,
    active: Array,
    rank: int,
    profiles: Array,
    margin: float,
    bars: Array,
    room: Array,
) -> None:
    """For each coordinate, a second derivative that it cannot exceed inside its range.

    That is 0 if no cut holds it. Otherwise each cut excuses one convex coordinate. Once there are
    so many, a further one must not complete a positive definite matrix with them.
    """
    dim = cells.dims[s]
    least = room[0]
    couplings = room[1]
    count = 0
    for i in range(dim):
        least[i] = bars[i] = 0.0
        if count < rank and not (cells.ends[s, i, 0] or cells.ends[s, i, 1]):
            own = 2 * profiles[i, 2, 0]
            for strip in range(2 * STRIPS):
                if own <= 0:
                    break
                own = min(own, _curvature(profiles[i], 1.0, strip) - margin)
            least[i] = max(own, 0.0)
            count += own > 0
    for j in range(dim):
        if least[j] and count == rank:
            _couplings(monomials, cells.coefficients[s], dim, j, couplings)
            dominance = least[j]
            for i in range(dim):
                dominance -= (couplings[i] + margin) * (least[i] > 0)
            for i in range(dim):
                bars[i] += (couplings[i] + margin) ** 2 / dominance if dominance > 0 else np.inf
    for i in range(dim):
        is_held = False
        for row in active:
            is_held = is_held or cells.lines[s, row, i] != 0
        if not is_held:
            bars[i] = 0.0
        elif least[i] or count < rank:
            bars[i] = np.inf
        bars[i] += margin


@compiled(error_model="numpy")
def _keep_stationary(
    ranges: Array, i: int, profile: Array, lines: Array, active: Array, bar: float, margin: float
) -> None:
    """Trim a range without ends to where the slope and the curvature allow a maximum."""
    doubt = margin + profile[1, 1] + 2 * profile[2, 1]
    for d in range(3, len(profile)):
        doubt += d * (abs(profile[d, 0]) + profile[d, 1])
    for sign in (-1.0, 1.0):
        may_move = True
        for row in active:
            may_move = may_move and sign * lines[row, i] >= 0
        if may_move:
            _keep_rising(ranges, i, doubt - sign * profile[1, 0], -2 * sign * profile[2, 0])
        if bar < np.inf:
            _keep_rising(ranges, i, sign * _convex_until(profile, sign, bar), -sign)


@compiled()
def _radius(cells: FaceCells, s: int, i: int) -> float:
    """Half the range of t_i, in the coordinates of the whole box."""
    total = 0.0
    for row in range(cells.lines.shape[1] - cells.ends.shape[1], cells.lines.shape[1]):
        total += cells.lines[s, row, i]
    return total


@compiled(error_model="numpy")
def _mark(
    monomials: MonomialTable,
    cells: FaceCells,
    s: int,
    j: int,
    profile: Array,
    bar: float,
    rank: int,
    marks: Array,
    room: Array,
) -> None:
    """Divide the range of t_j, from `marks[0]` to `marks[3]`: around its concave part, or in half.

    If the second derivative cannot exceed `bar`, the convex parts are left out.
    """
    convex = bar
    if bar == np.inf:
        _couplings(monomials, cells.coefficients[s], cells.dims[s], j, room)
        convex = 0.0
        for i in range(cells.dims[s]):
            convex = max(convex, room[i] / _radius(cells, s, i))
        convex *= DOMINANCE * rank * _radius(cells, s, j)
    low = min(max(_convex_until(profile, -1.0, convex), marks[0]), marks[3])
    high = max(min(_convex_until(profile, 1.0, convex), marks[3]), low)
    if not (cells.ends[s, j, 0] or cells.ends[s, j, 1] or 0.4 < high - low < 1.7):
        marks[1] = marks[2] = (marks[0] + marks[3]) / 2
        return
    marks[1] = low
    marks[2] = high
    if bar < np.inf:
        marks[0] = low
        marks[3] = high


@compiled(error_model="numpy")
def _split(
    monomials: MonomialTable, cells: FaceCells, s: int, j: int, marks: Array, matrix: Array
) -> int:
    """Replace cell s by its faces at the ends of t_j, and the parts between the `marks`."""
    top = s
    for side in range(2):
        if cells.ends[s, j, side]:
            top += 1
            _face(monomials, cells, s, top, j, 2.0 * side - 1.0)
            cells.ends[s, j, side] = False
    last = -1
    for n in range(len(marks) - 1):
        if marks[n] < marks[n + 1]:
            if last >= 0:
                top += 1
                _copy(monomials, cells, s, top)
                narrow(monomials, cells, top, j, marks[last], marks[last + 1], matrix)
            last = n
    if last >= 0:
        narrow(monomials, cells, s, j, marks[last], marks[last + 1], matrix)
    else:
        _copy(monomials, cells, top, s)
        top -= 1
    share = cells.shares[s] / (top - s + 1)
    for child in range(s, top + 1):
        cells.shares[child] = share
    return top


@compiled(error_model="numpy")
def search(
    monomials: MonomialTable,
    cells: FaceCells,
    top: int,
    bar: float,
    margin: float,
    most_work: float,
) -> tuple[int, float, float]:
    """Work on the stack from cell `top` down. `margin` is the rounding of P and its derivatives.

    Gives the new top, the work done, and the bar. That has risen if the search stopped at a cell
    that holds a higher point. The cell is then still on top.
    """
    size = cells.ends.shape[1]
    width = max(monomials.degrees[-1], 2) + 1
    cuts = np.zeros(cells.lines.shape[1] - size, dtype=np.int64)
    ranges = np.zeros((size, 2))
    profiles = np.zeros((size, width, 2))
    matrix = np.zeros((width, width))
    bends = np.zeros(size)
    slopes = np.zeros(size)
    curves = np.zeros(size)
    bars = np.zeros(size)
    room = np.zeros((2, size + len(cuts)))
    form = np.zeros((size + 1, size))
    marks = np.zeros(4)
    work = 0.0
    while top >= 0 and work < most_work:
        dim = cells.dims[top]
        coefficients = cells.coefficients[top]
        lines = cells.lines[top]
        ends = cells.ends[top]
        work += CELL_WORK + monomials.counts[dim]
        for i in range(dim):
            ranges[i, 0] = -1.0
            ranges[i, 1] = 1.0
        count = _cutting(lines, dim, ranges, cuts)
        if count < 0:
            top -= 1
            continue
        active = cuts[:count]
        _profiles(monomials, coefficients, dim, profiles, bends)
        for i in range(dim):
            slopes[i] = profiles[i, 1, 0]
            curves[i] = _curve(profiles[i]) + bends[i]
        bound = coefficients[0] + _rise(lines, active, dim, slopes, curves, room[0], margin)
        if bound <= bar:
            top -= 1
            continue
        is_inner = True
        for i in range(dim):
            is_inner = is_inner and not (ends[i, 0] or ends[i, 1])
        if is_inner:
            rise = _joint_rise(monomials, cells, top, active, room[0], slopes, curves, form)
            if coefficients[0] + rise <= bar:
                top -= 1
                continue
        is_feasible = True
        for row in active:
            is_feasible = is_feasible and lines[row, -1] >= 0
        if is_feasible and coefficients[0] > bar:
            return top, work, coefficients[0]

        # The tests of slope and curvature ask only the cuts that the maximiser may lie on.
        rank = 0
        binding = 0
        while binding < count and cells.directions[cuts[binding]] != SLACK:
            direction = cells.directions[cuts[binding]]
            rank += binding == 0 or direction != cells.directions[cuts[binding - 1]]
            binding += 1
        active = cuts[:binding]
        _curvature_bars(monomials, cells, top, active, rank, profiles, margin, bars, room)
        narrowest = 1.0
        for i in range(dim):
            _keep_high(ranges, i, slopes[i], curves[i], bound - bar + margin)
            if not (ends[i, 0] or ends[i, 1]):
                _keep_stationary(ranges, i, profiles[i], lines, active, bars[i], margin)
            ends[i, 0] = ends[i, 0] and ranges[i, 0] == -1.0
            ends[i, 1] = ends[i, 1] and ranges[i, 1] == 1.0
            narrowest = min(narrowest, (ranges[i, 1] - ranges[i, 0]) / 2)
        if narrowest < 0:
            top -= 1
            continue
        if narrowest < WORTH_TRIMMING:
            for i in range(dim):
                if ranges[i, 1] - ranges[i, 0] < 1 + WORTH_TRIMMING:
                    narrow(monomials, cells, top, i, ranges[i, 0], ranges[i, 1], matrix)
                    work += monomials.counts[dim] / 4
            continue

        j = -1
        worst = -1.0
        for i in range(dim):
            # This is about what the coordinate costs the bound. With several cuts the multipliers
            # are not exact, and all its terms count.
            own = profiles[i, 2, 0]
            loss = bends[i] + (curves[i] - bends[i] - own) / 10 + max(own, 0.0) / 2
            loss += (count > 1) * (abs(slopes[i]) + abs(own)) / 8
            if ends[i, 0] or ends[i, 1]:
                loss *= ENDS_FIRST
            elif _radius(cells, top, i) < SMALLEST:
                continue
            if loss > worst:
                j = i
                worst = loss
        if j < 0 or top + MOST_CHILDREN > len(cells.dims):
            return top, work, bound
        marks[0] = ranges[j, 0]
        marks[3] = ranges[j, 1]
        _mark(monomials, cells, top, j, profiles[j], bars[j], rank, marks, room[1])
        work += monomials.counts[dim]
        top = _split(monomials, cells, top, j, marks, matrix)
    return top, work, bar
