"""Polynomial problems with independently computed answers.

They are from Henrion and Lasserre's GloptiPoly guide, from Floudas et al., "Handbook of test
problems in local and global optimization", or built to defeat a plain hierarchy.
"""

from dataclasses import dataclass, field

import sympy as sp

import lasserre as ls

x, y, z, t, u, x1, x2, x3, x4, x5 = sp.symbols("x y z t u x1 x2 x3 x4 x5")
R = sp.Rational


@dataclass
class Case:
    variables: list
    objective: sp.Expr
    status: str
    value: float | None = None
    points: list | None = None  # None: infinitely many, or none.
    inequalities: list = field(default_factory=list)
    equalities: list = field(default_factory=list)
    firm: bool = True  # False: a minimiser is degenerate, so that no flatness is claimed.

    def domain(self):
        relations = [g >= 0 for g in self.inequalities] + [sp.Eq(h, 0) for h in self.equalities]
        return ls.Domain(relations, variables=self.variables)


CASES = {
    "six_hump_camel": Case(
        [x, y],
        4 * x**2 + x * y - 4 * y**2 - 21 * x**4 / 10 + 4 * y**4 + x**6 / 3,
        "optimal",
        -1.0316284534898774,
        [[-0.0898420131003, 0.7126564030207], [0.0898420131003, -0.7126564030207]],
    ),
    "floudas_3_5_outside_ellipsoid": Case(
        [x1, x2, x3],
        -2 * x1 + x2 - x3,
        "optimal",
        -4.0,
        [[0.5, 0.0, 3.0], [2.0, 0.0, 0.0]],
        inequalities=[
            24
            - 20 * x1
            + 9 * x2
            - 13 * x3
            + 4 * x1**2
            - 4 * x1 * x2
            + 4 * x1 * x3
            + 2 * x2**2
            - 2 * x2 * x3
            + 2 * x3**2,
            4 - x1 - x2 - x3,
            6 - 3 * x2 - x3,
            x1,
            2 - x1,
            x2,
            x3,
            3 - x3,
        ],
    ),
    "three_maximisers_qcqp": Case(
        [x, y],
        -((x - 1) ** 2) - (x - y) ** 2 - (y - 3) ** 2,
        "optimal",
        -2.0,
        [[1.0, 2.0], [2.0, 2.0], [2.0, 3.0]],
        inequalities=[1 - (x - 1) ** 2, 1 - (x - y) ** 2, 1 - (y - 3) ** 2],
    ),
    "floudas_4_10_two_quartics": Case(
        [x, y],
        -x - y,
        "optimal",
        -5.508013271595274,
        [[2.3295201974776, 3.1784930741177]],
        inequalities=[
            2 * x**4 - 8 * x**3 + 8 * x**2 + 2 - y,
            4 * x**4 - 32 * x**3 + 88 * x**2 - 96 * x + 36 - y,
            x,
            3 - x,
            y,
            4 - y,
        ],
    ),
    "goldstein_price": Case(
        [x, y],
        (1 + (x + y + 1) ** 2 * (19 - 14 * x + 3 * x**2 - 14 * y + 6 * x * y + 3 * y**2))
        * (30 + (2 * x - 3 * y) ** 2 * (18 - 32 * x + 12 * x**2 + 48 * y - 36 * x * y + 27 * y**2)),
        "optimal",
        3.0,
        [[0.0, -1.0]],
    ),
    "motzkin_on_disc": Case(
        [x, y],
        x**4 * y**2 + x**2 * y**4 - 3 * x**2 * y**2 + 1,
        "optimal",
        0.0,
        [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]],
        inequalities=[4 - x**2 - y**2],
    ),
    "motzkin_unconstrained": Case(
        [x, y],
        x**4 * y**2 + x**2 * y**4 - 3 * x**2 * y**2 + 1,
        "optimal",
        0.0,
        [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]],
    ),
    "robinson_on_sphere": Case(
        [x, y, z],
        x**6
        + y**6
        + z**6
        - (x**4 * y**2 + x**2 * y**4 + x**4 * z**2 + x**2 * z**4 + y**4 * z**2 + y**2 * z**4)
        + 3 * x**2 * y**2 * z**2,
        "optimal",
        0.0,
        [
            [-0.7071067811865, -0.7071067811865, 0.0],
            [-0.7071067811865, 0.0, -0.7071067811865],
            [-0.7071067811865, 0.0, 0.7071067811865],
            [-0.7071067811865, 0.7071067811865, 0.0],
            [-0.5773502691896, -0.5773502691896, -0.5773502691896],
            [-0.5773502691896, -0.5773502691896, 0.5773502691896],
            [-0.5773502691896, 0.5773502691896, -0.5773502691896],
            [-0.5773502691896, 0.5773502691896, 0.5773502691896],
            [0.0, -0.7071067811865, -0.7071067811865],
            [0.0, -0.7071067811865, 0.7071067811865],
            [0.0, 0.7071067811865, -0.7071067811865],
            [0.0, 0.7071067811865, 0.7071067811865],
            [0.5773502691896, -0.5773502691896, -0.5773502691896],
            [0.5773502691896, -0.5773502691896, 0.5773502691896],
            [0.5773502691896, 0.5773502691896, -0.5773502691896],
            [0.5773502691896, 0.5773502691896, 0.5773502691896],
            [0.7071067811865, -0.7071067811865, 0.0],
            [0.7071067811865, 0.0, -0.7071067811865],
            [0.7071067811865, 0.0, 0.7071067811865],
            [0.7071067811865, 0.7071067811865, 0.0],
        ],
        equalities=[x**2 + y**2 + z**2 - 1],
    ),
    "rosenbrock_box": Case(
        [x, y],
        (1 - x) ** 2 + 100 * (y - x**2) ** 2,
        "optimal",
        0.0,
        [[1.0, 1.0]],
        inequalities=[4 - x**2, 4 - y**2],
    ),
    "himmelblau": Case(
        [x, y],
        (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2,
        "optimal",
        0.0,
        [
            [-3.7793102533777, -3.2831859912862],
            [-2.8051180869527, 3.1313125182506],
            [3.0, 2.0],
            [3.5844283403305, -1.8481265269644],
        ],
    ),
    "maxcut_5_cycle": Case(
        [x1, x2, x3, x4, x5],
        -(5 - x1 * x2 - x2 * x3 - x3 * x4 - x4 * x5 - x5 * x1) / 2,
        "optimal",
        -4.0,
        [
            [-1.0, -1.0, 1.0, -1.0, 1.0],
            [-1.0, 1.0, -1.0, -1.0, 1.0],
            [-1.0, 1.0, -1.0, 1.0, -1.0],
            [-1.0, 1.0, -1.0, 1.0, 1.0],
            [-1.0, 1.0, 1.0, -1.0, 1.0],
            [1.0, -1.0, -1.0, 1.0, -1.0],
            [1.0, -1.0, 1.0, -1.0, -1.0],
            [1.0, -1.0, 1.0, -1.0, 1.0],
            [1.0, -1.0, 1.0, 1.0, -1.0],
            [1.0, 1.0, -1.0, 1.0, -1.0],
        ],
        equalities=[x1**2 - 1, x2**2 - 1, x3**2 - 1, x4**2 - 1, x5**2 - 1],
    ),
    "cubic_on_unbounded_polyhedron": Case(
        [x, y],
        x**3 - x**2 + 2 * x * y - y**2 + y**3,
        "optimal",
        0.0,
        [[0.0, 1.0], [1.0, 0.0]],
        inequalities=[x, y, x + y - 1],
    ),
    "gloptipoly_rational_lifted": Case(
        [x, t],
        t,
        "optimal",
        -0.3333333333333333,
        [[0.5, -0.3333333333333]],
        inequalities=[4 - x**2, 1 - t**2],
        equalities=[t * (x + 1) ** 2 - (x**2 - 2 * x)],
    ),
    "far_box_double_well": Case(
        [x, y],
        (x - 1001) ** 2 * (x - 1003) ** 2 + (y - 2000) ** 2,
        "optimal",
        0.0,
        [[1001.0, 2000.0], [1003.0, 2000.0]],
        inequalities=[(x - 1000) * (1004 - x), (y - 1990) * (2010 - y)],
    ),
    "mixed_scale_box": Case(
        [x, y],
        -x * y + (x / 10000 - R(1, 2)) ** 2,
        "optimal",
        -0.75,
        [[10000.0, 0.0001]],
        inequalities=[x * (10000 - x), y * (R(1, 10000) - y)],
    ),
    "circle_of_minimisers": Case(
        [x, y], (x**2 + y**2 - 1) ** 2, "optimal", 0.0, inequalities=[4 - x**2 - y**2]
    ),
    "axes_of_minimisers": Case([x, y], x**2 * y**2, "optimal", 0.0),
    "cusp_no_kkt": Case([x], x, "optimal", 0.0, [[0.0]], inequalities=[x**3, 1 - x**2], firm=False),
    "interval_by_two_linear_bounds": Case(
        [x], R(11, 10) - x**2, "optimal", 0.1, [[-1.0], [1.0]], inequalities=[x + 1, 1 - x]
    ),
    "linear_on_binary_square": Case(
        [x, y], x - y, "optimal", -1.0, [[0.0, 1.0]], equalities=[x**2 - x, y**2 - y]
    ),
    "half_line_gap": Case([x], x, "optimal", 1.0, [[1.0]], inequalities=[x, x**2 - 1]),
    "shifted_paraboloid_constant": Case(
        [x, y], (x - 1) ** 2 + (y - 2) ** 2, "optimal", 0.0, [[1.0, 2.0]]
    ),
    "dependent_equalities": Case(
        [x, y],
        x + y,
        "optimal",
        -1.4142135623730951,
        [[-0.7071067811865, -0.7071067811865]],
        equalities=[x**2 + y**2 - 1, 2 * x**2 + 2 * y**2 - 2, x * (x**2 + y**2 - 1)],
    ),
    "empty_disc_and_half_plane": Case(
        [x, y], x + y, "infeasible", inequalities=[1 - x**2 - y**2, x + y - 2]
    ),
    "unbounded_saddle_quartic": Case([x, u], u**4 - 2 * x * u, "unbounded"),
    "unbounded_odd_degree": Case([x, y], x + x * y + x * y**2, "unbounded"),
}
