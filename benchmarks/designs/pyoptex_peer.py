"""pyoptex on one job, in its own interpreter: a JSON job on stdin, time and designs on stdout.

It imports nothing from this project. Polynomials come as powers and coefficients in pyoptex's
coded factors, and are evaluated by NumPy.
"""

import json
import statistics
import sys
import time

import numpy as np
from pyoptex._seed import set_seed
from pyoptex.doe.fixed_structure import (
    Factor,
    RandomEffect,
    create_fixed_structure_design,
    create_parameters,
    default_fn,
    splitk_plot,
)
from pyoptex.doe.fixed_structure.metric import Aopt, Dopt, Iopt
from pyoptex.doe.fixed_structure.splitk_plot import metric as split_metrics

# pyoptex has no fixed blocks. Random ones with this variance ratio have the same best designs.
NEARLY_FIXED = 1e4


def polynomials(factors, coefficients):
    """`factors` lists, for each monomial, its columns with repeats; -1 stands for the number 1."""
    factors, coefficients = np.array(factors).T, np.array(coefficients)

    def evaluate(runs):
        padded = np.ones((len(runs), runs.shape[1] + 1))
        padded[:, :-1] = runs
        return padded[:, factors].prod(axis=1) @ coefficients

    return evaluate


def broken_constraints(job):
    slacks = polynomials(*job["constraints"])
    return lambda runs: (slacks(runs) < -1e-12).any(axis=1)


def factors_of(job, effects):
    return [
        Factor(f"x{j}", effect, type="continuous", levels=np.linspace(-1, 1, count))
        for j, (count, effect) in enumerate(zip(job["levels"], effects))
    ]


def split_plot_design(job):
    """By pyoptex's own algorithm for split plots, which is its fastest for them."""
    whole = splitk_plot.Plot(level=1, size=len(job["blocks"]), ratio=job["variance_ratio"])
    runs = splitk_plot.Plot(level=0, size=job["blocks"][0])
    factors = factors_of(job, [whole] * job["hard"] + [runs] * len(job["levels"]))
    metric = getattr(split_metrics, job["criterion"] + "opt")()
    functions = splitk_plot.default_fn(factors, metric, polynomials(*job["model"]))
    if job["constraints"]:
        broken = broken_constraints(job)
        functions = functions._replace(constraints=broken, constraintso=broken)
    parameters = splitk_plot.create_parameters(factors, functions)
    return splitk_plot.create_splitk_plot_design(parameters)[1].Y.tolist()


def design(job, seed):
    set_seed(seed)
    if job["hard"]:
        return split_plot_design(job)
    factors = factors_of(job, [None] * len(job["levels"]))
    metric = {"D": Dopt, "A": Aopt, "I": Iopt}[job["criterion"]]()
    functions = default_fn(factors, metric, polynomials(*job["model"]))
    if job["constraints"]:
        broken = broken_constraints(job)
        functions = functions._replace(constraints=broken, constraintso=broken)
    effects = []
    if job["blocks"]:
        labels = np.repeat(np.arange(len(job["blocks"])), job["blocks"])
        effects = [RandomEffect(labels, job["variance_ratio"] or NEARLY_FIXED)]
    parameters = create_parameters(factors, functions, job["runs"], block_effects=effects)
    return create_fixed_structure_design(parameters)[1].Y.tolist()


def main():
    job = json.load(sys.stdin)
    times, found = [], []
    for seed in range(job["seeds"]):
        start = time.process_time()
        found.append(design(job, seed))
        times.append(time.process_time() - start)
    print(json.dumps({"time": statistics.median(times), "designs": found}))


if __name__ == "__main__":
    main()
