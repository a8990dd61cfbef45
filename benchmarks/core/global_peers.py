"""SCIP on a whole problem, and Clarabel and CSDP on its relaxation of order 1."""

import time
from pathlib import Path

import numpy as np
import sympy as sp
from scipy import sparse

from lasserre.algebra.families import MONOMIALS
from lasserre.algebra.parsing import Parser
from lasserre.certificates.bounds import Normalised
from lasserre.hierarchy.ladder import Ladder
from lasserre.problem.options import Options
from lasserre.problem.problem import Problem
from lasserre.relaxation.relaxation import RelaxedProblem
from lasserre.structure.module import QuadraticModule
from lasserre.structure.passes import Structure

from .peers import csdp
from .public import Model


def scip(model: Model, seconds: float, gap: float = 1e-6) -> tuple[float, float, float]:
    """The time of its solve alone, and its two bounds. It is told which variables are binary."""
    import pyscipopt

    solver = pyscipopt.Model()
    solver.hideOutput()
    solver.setParams({"limits/time": seconds, "limits/gap": gap})
    equalities = set(model.equalities)
    unknowns = {}
    for v in model.domain().variables:
        if equalities & {v**2 - 1, v**2 - v}:
            bit = solver.addVar(vtype="B")
            unknowns[v] = 2 * bit - 1 if v**2 - 1 in equalities else bit
            equalities -= {v**2 - 1, v**2 - v}
        else:
            unknowns[v] = solver.addVar(lb=None)

    def translated(expression: sp.Expr):
        terms = []
        for term, number in sp.expand(expression).as_coefficients_dict().items():
            powers = term.as_powers_dict().items() if term != 1 else ()
            terms.append(
                float(number) * pyscipopt.quickprod(unknowns[v] ** int(k) for v, k in powers)
            )
        return pyscipopt.quicksum(terms)

    for g in model.inequalities:
        solver.addCons(translated(g) >= 0)
    for h in model.equalities:
        if h in equalities:
            solver.addCons(translated(h) == 0)
    level = solver.addVar(lb=None)
    solver.addCons(translated(model.objective) <= level)
    solver.setObjective(level)
    start = time.perf_counter()
    solver.optimize()
    return time.perf_counter() - start, solver.getDualbound(), solver.getPrimalbound()


def clarabel(model: Model) -> tuple[float, float]:
    """The time of its solve alone on our own first relaxation, and its unproved bound."""
    import clarabel as peer

    domain = model.domain()
    (basic_set,) = domain.pieces
    polynomial = Parser(domain.variables)(model.objective, "objective")
    options = Options()
    module = QuadraticModule(basic_set, basic_set.box.scaling, MONOMIALS, basic_set.box)
    objective = Normalised.of(polynomial, module)
    cliques = Ladder([polynomial], basic_set, options)[0].restricted(module.variables)
    structure = Structure.of(module, cliques, "linear", options.budget)
    sdp = RelaxedProblem(Problem.of_polynomial(objective.scaled, [basic_set]), [structure]).sdp
    parts = [sdp.rows, -sdp.inequalities.matrix]
    cones = [peer.ZeroConeT(len(sdp.rhs)), peer.NonnegativeConeT(len(sdp.inequalities))]
    for block in sdp.blocks:
        i, j = np.tril_indices(block.size)
        weights = sparse.diags_array(np.where(i == j, -1.0, -(2**0.5)))
        parts.append(weights @ block.spread(sdp.width)[i * block.size + j])
        cones.append(peer.PSDTriangleConeT(block.size))
    matrix = sparse.csc_matrix(sparse.vstack(parts))
    rhs = np.zeros(matrix.shape[0])
    rhs[: len(sdp.rhs) + len(sdp.inequalities)] = [*sdp.rhs, *sdp.inequalities.constant]
    settings = peer.DefaultSettings()
    settings.verbose = False
    start = time.perf_counter()
    zero = sparse.csc_matrix((sdp.width, sdp.width))
    solution = peer.DefaultSolver(zero, sdp.cost, matrix, rhs, cones, settings).solve()
    return time.perf_counter() - start, float(objective.in_user_units(solution.obj_val))


def tabu_cut(nodes: int, edges: list[tuple[int, int]], moves: int) -> int:
    """The least sum of x_i x_j that a plain tabu search over single flips finds."""
    rng = np.random.default_rng(0)
    adjacency = np.zeros((nodes, nodes), dtype=int)
    adjacency[*np.transpose(edges)] = 1
    adjacency += adjacency.T
    signs = rng.choice([-1, 1], nodes)
    fields = adjacency @ signs
    value = best = signs @ fields // 2
    free_at = np.zeros(nodes, dtype=int)
    for move in range(moves):
        changes = -2 * signs * fields
        is_allowed = (free_at <= move) | (value + changes < best)
        k = np.where(is_allowed, changes, nodes**2).argmin()
        value += changes[k]
        signs[k] *= -1
        fields += 2 * signs[k] * adjacency[k]
        free_at[k] = move + nodes // 50 + rng.integers(1, nodes // 10)
        best = min(best, value)
    return int(best)


def csdp_max_cut(path: Path, nodes: int, edges: list[tuple[int, int]]) -> tuple[float, float]:
    """The time of its solve on the relaxation of Goemans and Williamson, and its unproved bound."""
    lines = [str(nodes), "1", str(nodes), " ".join(["1"] * nodes)]
    lines += [f"0 1 {i + 1} {j + 1} -0.5" for i, j in edges]
    lines += [f"{k} 1 {k} {k} 1" for k in range(1, nodes + 1)]
    path.write_text("\n".join(lines) + "\n")
    start = time.perf_counter()
    bound = -csdp(path, 0.0)
    return time.perf_counter() - start, bound
