"""Problems on which the order cannot rise: cuts, splitting, and the structure that is found."""

import itertools
import pickle
from contextlib import nullcontext
from functools import partial

import networkx as nx
import numpy as np
import pytest
import sympy as sp
from dask.distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import parallel_config
from scipy import optimize

import lasserre as ls
from benchmarks.core import families, public, shapes
from lasserre.certificates.gate import Gate
from lasserre.hierarchy import ladder, low_rank, rounds


def solved(model, **options):
    result = ls.minimize(model.objective, model.domain(), **options)
    assert result.certificate.verify()
    return result


@pytest.fixture
def only_splitting(monkeypatch):
    """No higher rung, and no cuts."""
    monkeypatch.setattr(ladder, "EXTRA_ORDERS", 0)
    monkeypatch.setattr(rounds, "MOST_ROUNDS", 1)


def least_over_signs(nodes, edges):
    signs = 1 - 2 * (np.arange(2 ** (nodes - 1))[:, None] >> np.arange(nodes) & 1).astype("i1")
    return sum((signs[:, i] * signs[:, j]).astype("i2") for i, j in edges).min()


def least_over_faces(model, dim):
    """A box QP's minimum is stationary on one of the box's faces."""
    z = sp.symbols(f"x:{dim}")
    Q = np.array(sp.hessian(model.objective, z), float)
    c = np.array([model.objective.diff(v).subs(dict.fromkeys(z, 0)) for v in z], float)
    best = np.inf
    for face in map(np.array, itertools.product([0.0, 1.0, np.nan], repeat=dim)):
        free = np.isnan(face)
        point = np.nan_to_num(face)
        point[free] = np.linalg.lstsq(Q[np.ix_(free, free)], -(c + Q @ point)[free])[0]
        point = point.clip(0, 1)
        best = min(best, point @ Q @ point / 2 + c @ point)
    return best


@settings(max_examples=5)
@given(st.integers(0, 10**6))
def test_box_qp_against_all_faces(seed):
    model = public.box_qp(6, 1.0, seed)
    result = solved(model)
    assert result.status == "optimal"
    assert result.value == pytest.approx(least_over_faces(model, 6), abs=1e-7)


@pytest.mark.parametrize("seed", range(2))
def test_max_cut_is_split_by_symmetry_and_rounded_to_its_lattice(seed, only_splitting):
    result = solved(public.max_cut(18, 0.5, seed))
    best = least_over_signs(18, public.random_edges(18, 0.5, seed))
    assert (result.status, result.lower_bound, result.value) == ("optimal", best, best)
    assert len(result.certificate.pieces) > 1
    assert {tuple(-point) for point in result.points} == set(map(tuple, result.points))
    assert pickle.loads(pickle.dumps(result)).certificate.exact().verify()


@pytest.mark.parametrize("backend", ["threading", "loky", "dask"])
def test_workers_change_nothing(backend, only_splitting):
    z = sp.symbols("z:10")
    weights = np.random.default_rng(0).uniform(0.9, 1.1, 45).tolist()
    cut = sp.Add(*(w * a * b for w, (a, b) in zip(weights, itertools.combinations(z, 2))))
    model = public.Model(cut, [], [v**2 - 1 for v in z])
    alone = solved(model)
    in_this_process = partial(Client, processes=False, dashboard_address=None, threads_per_worker=2)
    with in_this_process() if backend == "dask" else nullcontext(), parallel_config(backend):
        shared = solved(model, n_jobs=2)
    assert (shared.lower_bound, shared.value) == (alone.lower_bound, alone.value)
    assert len(shared.certificate.pieces) == len(alone.certificate.pieces) > 2


def test_more_effort_makes_neither_bound_worse():
    model = public.max_cut(24, 0.5, 1)
    results = [
        solved(model, **effort) for effort in ({"order": 1, "tighten": False}, {"order": 1}, {})
    ]
    for less, more in itertools.pairwise(results):
        assert less.lower_bound <= more.lower_bound <= more.value <= less.value


def test_a_stable_set_against_integer_programming():
    edges = public.random_edges(26, 0.25, 0)
    incidence = np.eye(26)[np.array(edges)].sum(axis=1)
    rows = optimize.LinearConstraint(incidence, ub=1)
    best = optimize.milp(-np.ones(26), constraints=rows, integrality=1, bounds=(0, 1)).fun
    result = solved(public.stable_set(26, 0.25, 0))
    assert (result.status, result.value) == ("optimal", round(best))


def test_the_low_rank_bound_is_that_of_the_interior_point_method(monkeypatch):
    model = public.max_cut(30, 0.5, 0)
    plain = solved(model, order=1, tighten=False)
    monkeypatch.setattr(low_rank, "TRIANGLE_DIM", 10)
    thin = solved(model, order=1, tighten=False)
    assert thin.ranks == () != plain.ranks
    assert thin.lower_bound == pytest.approx(plain.lower_bound, rel=1e-5)
    assert thin.value == plain.value


def test_a_chain_on_balls_closes_in_small_blocks():
    model = public.chain_on_balls("Rosenbrock", 40)
    result = solved(model, tol=1e-6, all_points=False)
    z = sp.symbols("x:40")
    f = sp.lambdify([z], model.objective)
    balls = {"type": "ineq", "fun": lambda p: 1 - (p.reshape(2, 20) ** 2).sum(axis=1)}
    local = optimize.minimize(f, np.eye(40)[0] * 0.7, constraints=balls, tol=1e-12)
    assert result.status == "optimal"
    assert result.value == pytest.approx(local.fun, rel=1e-7)
    assert max(len(term.basis) for term in result.certificate.terms) <= 41


def test_only_the_cliques_that_need_it_get_a_higher_order():
    f, z, a, b = families.double_wells(150, 0)
    u, v, w = sp.symbols("u v w")
    # Choi and Lam's quartic has the minimum 0, and is no sum of squares.
    hard = 1 + u**2 * v**2 + v**2 * w**2 + w**2 * u**2 - 4 * u * v * w
    result = ls.minimize(f + hard, ls.box(dict.fromkeys([*z, u, v, w], (-2, 2))), split=False)
    assert (result.status, result.order) == ("optimal", 3)
    assert result.value == pytest.approx(families.best_chain(a, b), abs=1e-7)
    sides = [len(term.basis) for term in result.certificate.terms]
    assert sides.count(20) == 1 and sides.count(6) > 120


def test_rotations_are_found_by_the_barrier_method():
    result = solved(public.rotation_averaging(8, 0))
    rotations = result.points[0].reshape(8, 3, 3)
    assert result.status == "optimal"
    assert rotations.mT @ rotations == pytest.approx(np.tile(np.eye(3), (8, 1, 1)), abs=1e-9)


def test_a_pool_with_no_stated_bounds():
    """Haverly's first problem. The pool's quality is free while nothing flows."""
    a, b, px, py, cx, cy, quality = z = sp.symbols("a b px py cx cy quality")
    profit = 9 * (px + cx) + 15 * (py + cy) - 6 * a - 16 * b - 10 * (cx + cy)
    relations = [
        *(v >= 0 for v in z),
        sp.Eq(a + b, px + py),
        sp.Eq(quality * (px + py), 3 * a + b),
        quality * px + 2 * cx <= 2.5 * (px + cx),
        quality * py + 2 * cy <= 1.5 * (py + cy),
        px + cx <= 100,
        py + cy <= 200,
    ]
    result = ls.maximize(profit, ls.Domain(relations))
    assert (result.status, result.value) == ("optimal", pytest.approx(400))
    assert result.certificate.verify()


def test_a_cost_that_is_convex_in_a_quadratic_stays_at_order_one():
    z = sp.symbols("z:18")
    powers = [z[i] ** 2 + z[i + 1] ** 2 + z[i] * z[i + 2] for i in range(0, 18, 3)]
    cost = sp.Add(*(k * p**2 + 2 * p for k, p in enumerate(powers, 1)))
    domain = ls.Domain([sp.Add(*powers) >= 1]) & ls.box(dict.fromkeys(z, (-1, 1)))
    result = ls.minimize(cost, domain, all_points=False)
    # At the optimum all marginal costs are equal, so power k is proportional to 1 / k.
    assert result.value == pytest.approx(2 + 1 / sum(1 / k for k in range(1, 7)), rel=1e-7)
    assert (result.status, result.order, result.points.shape[1]) == ("optimal", 1, 18)
    assert result.certificate.verify()


def test_a_sparse_cubic_gets_a_clique_for_each_term():
    rng = np.random.default_rng(0)
    z = sp.symbols("x:20")
    triples = np.array([rng.choice(20, 3, replace=False) for _ in range(70)])
    weights = rng.integers(-9, 10, 70)
    terms = (int(w) * z[i] * z[j] * z[k] for w, (i, j, k) in zip(weights, triples))
    result = solved(public.Model(sp.Add(*terms), [*z, *(1 - v for v in z)], []))
    # A multilinear polynomial is least at a vertex.
    vertices = np.arange(2**20)
    masks = (1 << triples).sum(axis=1)
    best = sum(np.int16(w) * (vertices & mask == mask) for w, mask in zip(weights, masks)).min()
    assert (result.status, result.value) == ("optimal", best)


def test_a_convex_problem_on_a_simplex_is_proved_by_its_multipliers(capsys):
    rng = np.random.default_rng(0)
    z = sp.symbols("x:40")
    factor = rng.integers(-9, 10, (40, 60))
    Q = factor @ factor.T
    objective = sp.Add(*(int(Q[i, j]) * z[i] * z[j] for i in range(40) for j in range(40)))
    result = solved(public.Model(objective, list(z), [sum(z) - 1]), verbose=True)
    # The minimiser is a multiple of that of x'Qx - 2 sum(x) on the orthant.
    root = np.linalg.cholesky(Q)
    ray = optimize.nnls(root.T, np.linalg.solve(root, np.ones(40)))[0]
    assert result.status == "optimal" and result.flat
    assert result.points == pytest.approx(ray[None] / ray.sum(), abs=1e-9)
    assert "error 1.0e-14" in capsys.readouterr().out


def test_an_atom_that_the_gate_refuses_spoils_flatness(monkeypatch):
    x = sp.Symbol("x")
    admit = Gate.admit
    monkeypatch.setattr(Gate, "admit", lambda *a: admit(*a) if a[1][0] > 0 else None)
    result = ls.minimize((x**2 - 1) ** 2, ls.box({x: (-2, 2)}))
    assert (result.status, result.points.tolist(), result.flat) == ("optimal", [[1.0]], False)


def test_a_quadratic_on_a_simplex_keeps_its_digits_among_many_cuts():
    edges = public.random_edges(26, 0.4, 0)
    z = sp.symbols("x:26")
    # By the theorem of Motzkin and Straus, the minimum is 1 / k - 1 for a largest clique of k.
    largest = max(map(len, nx.find_cliques(nx.Graph(edges))))
    objective = -2 * sp.Add(*(z[i] * z[j] for i, j in edges))
    result = solved(public.Model(objective, list(z), [sum(z) - 1]), all_points=False)
    assert (result.status, result.value) == ("optimal", pytest.approx(1 / largest - 1))


def test_offsets_do_not_hide_the_box_that_a_point_gives():
    z = sp.symbols("x:12")
    w = [v / 10 - 3 for v in z]
    objective = sp.Add(*((k + 1) * v**3 - 12 * (k + 1) * v for k, v in enumerate(w)))
    links = [w[k] + w[k + 1] - w[k + 2] - w[k + 3] for k in range(0, 9, 2)]
    result = solved(public.Model(objective, w, links))
    # Each term is least at w = 2, which the links allow.
    assert (result.status, result.value) == ("optimal", pytest.approx(-16 * 78))


def test_limits_that_are_convex_in_quadratics_stay_at_order_one(tmp_path):
    z = sp.symbols("z:18")
    triples = [z[i : i + 3] for i in range(0, 18, 3)]
    limits = [(a**2 + b**2 + c**2) ** 2 + (a * b + b * c + a * c) ** 2 <= 2 for a, b, c in triples]
    domain = ls.Domain(limits) & ls.box(dict.fromkeys(z, (-2, 2)))
    result = ls.maximize(sp.Add(*(sum(triple) ** 2 for triple in triples)), domain)
    # Each term is p + 2 q, for p^2 + q^2 <= 2 and q <= p, so it is largest at p = q = 1.
    assert (result.status, result.value) == ("optimal", pytest.approx(18))
    assert result.certificate.verify() and domain.pieces[0].degree == 4
    result.certificate.exact().save(tmp_path / "proof.json")
    assert ls.load_certificate(tmp_path / "proof.json").verify()
    assert ls.maximize(sum(z), domain, order=1).upper_bound == pytest.approx(6 * 3**0.5)


@pytest.mark.parametrize("far", [2000, -10_000, 20_000])
def test_flatness_without_a_box_does_not_overlook_a_far_minimiser(far):
    x, y = sp.symbols("x y")
    for coupling in (0, (y - x) ** 2):
        result = ls.minimize((x * (x - 1) * (x - far)) ** 2 + coupling)
        assert result.status == "optimal" and (len(result.points) == 3 or not result.flat)


def test_signs_that_leave_no_moment_free():
    x, y = sp.symbols("x y")
    signs = ls.Domain([sp.Eq(x**2, 1), sp.Eq(y**2, 1), sp.Eq(x * y, 0)])
    assert ls.minimize(x * y, signs).status == "infeasible"
    assert ls.minimize(x * y, signs | ls.ball([x, y])).value == pytest.approx(-0.5)


def test_a_point_below_a_steep_curve_is_not_admitted():
    x, y = sp.symbols("x y")
    above = ls.Domain([y >= ((x - 1) * (x - sp.Rational(1, 1000)) * (x - 30)) ** 2])
    result = ls.minimize(y, above, work_limit=1.5)
    assert result.lower_bound <= 0 <= result.value < 1e-9


@pytest.mark.parametrize("seed", range(6))
def test_binary_problems_with_equalities_against_enumeration(seed, only_splitting):
    rng = np.random.default_rng(seed)
    z = sp.symbols("x:8")
    cost, rule = np.triu(rng.integers(-3, 4, (2, 8, 8)))
    points = np.array(list(itertools.product([0, 1], repeat=8)))
    costs, levels = (np.einsum("ki,ij,kj->k", points, m, points) for m in (cost, rule))
    level = int(levels[100])
    equalities = [v**2 - v for v in z] + [shapes.form(rule, z) - level]
    result = solved(public.Model(shapes.form(cost, z), [], equalities))
    assert (result.status, result.value) == ("optimal", costs[levels == level].min())


def test_a_long_product_is_refused_before_it_is_expanded():
    z = sp.symbols("x:40")
    with pytest.raises(ls.TooLarge, match="order 20"):
        ls.minimize(sp.prod(z), ls.Domain([sp.Eq(v**2, 1) for v in z]))
