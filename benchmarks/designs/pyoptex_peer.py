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
    create_fixed_structure_design,
    create_parameters,
    default_fn,
)
from pyoptex.doe.fixed_structure.metric import Aopt, Dopt, Iopt


def polynomials(factors, coefficients):
    """`factors` lists, for each monomial, its columns with repeats; -1 stands for the number 1."""
    factors, coefficients = np.array(factors).T, np.array(coefficients)

    def evaluate(runs):
        padded = np.ones((len(runs), runs.shape[1] + 1))
        padded[:, :-1] = runs
        return padded[:, factors].prod(axis=1) @ coefficients

    return evaluate


def design(job, seed):
    set_seed(seed)
    factors = [
        Factor(f"x{j}", type="continuous", levels=np.linspace(-1, 1, count))
        for j, count in enumerate(job["levels"])
    ]
    metric = {"D": Dopt, "A": Aopt, "I": Iopt}[job["criterion"]]()
    functions = default_fn(factors, metric, polynomials(*job["model"]))
    if job["constraints"]:
        slacks = polynomials(*job["constraints"])

        def broken(runs):
            return (slacks(runs) < -1e-12).any(axis=1)

        functions = functions._replace(constraints=broken, constraintso=broken)
    parameters = create_parameters(factors, functions, job["runs"])
    return create_fixed_structure_design(parameters)[1].Y.tolist()


def main():
    job = json.load(sys.stdin)
    times, found = [], []
    for seed in range(job["seeds"]):
        start = time.perf_counter()
        found.append(design(job, seed))
        times.append(time.perf_counter() - start)
    print(json.dumps({"time": statistics.median(times), "designs": found}))


if __name__ == "__main__":
    main()
