"""Sparse estimators beside HiGHS, scikit-learn, celer and skglm, and the cost of the rest."""

import warnings
from functools import partial

import celer
import numpy as np
import skglm
from scipy import sparse, stats
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, lars_path

import highdim as hd
from benchmarks.timing import cold, heading, row, timed

SIGMA = 0.5


def model(n, p, s, correlation=0.0):
    """A design, its noiseless observations of an s-sparse vector, and noisy ones."""
    rng = np.random.default_rng([n, p, s])
    X = hd.gaussian_design(n, p, correlation=correlation, seed=rng)
    clean = X[:, rng.choice(p, s, replace=False)] @ (rng.choice([-1, 1], s) * rng.uniform(1, 2, s))
    return X, clean, clean + SIGMA * rng.standard_normal(n)


def pursuit_primal(X, y):
    return linprog(np.ones(2 * X.shape[1]), A_eq=np.hstack([X, -X]), b_eq=y).fun


def pursuit_dual(X, y):
    limits = np.ones(2 * X.shape[1])
    return -linprog(-y, A_ub=np.vstack([X.T, -X.T]), b_ub=limits, bounds=(None, None)).fun


def dantzig_gram(X, y, bound):
    G, c = X.T @ X, X.T @ y
    limits = np.concatenate([bound + c, bound - c])
    return linprog(np.ones(2 * len(c)), A_ub=np.block([[G, -G], [-G, G]]), b_ub=limits).fun


def dantzig_residuals(X, y, bound):
    n, p = X.shape
    return linprog(
        np.append(np.ones(2 * p), np.zeros(n)),
        A_ub=sparse.hstack([sparse.csr_array((2 * p, 2 * p)), np.vstack([X.T, -X.T])]),
        b_ub=np.full(2 * p, bound),
        A_eq=np.hstack([X, -X, np.eye(n)]),
        b_eq=y,
        bounds=[(0, None)] * (2 * p) + [(None, None)] * n,
    ).fun


def describe(fit):
    assert fit.status == "optimal"
    return f"{len(fit.support)} nonzero, gap {fit.gap:.0e}"


def against_highs(job, ours, formulations, arguments, target):
    seconds, fit = timed(partial(ours, *arguments))
    runs = [timed(partial(f, *arguments), repeats=1, warm=False) for f in formulations]
    np.testing.assert_allclose([value for _, value in runs], fit.value, rtol=1e-6)
    row(job, seconds, "HiGHS, better form", min(runs)[0], target, describe(fit))


def linear_programs():
    X, clean, y = model(200, 1000, 20)
    for label, target in (("sparse", clean), ("dense", y)):
        job = f"basis pursuit 200 x 1000, {label}"
        against_highs(job, hd.basis_pursuit, (pursuit_primal, pursuit_dual), (X, target), "10x")
    usual = SIGMA * np.sqrt(200) * hd.noise_quantile(1000)
    for label, bound in (("usual bound", usual), ("a tenth of it", usual / 10)):
        job = f"Dantzig 200 x 1000, {label}"
        against_highs(job, hd.dantzig, (dantzig_gram, dantzig_residuals), (X, y, bound), "30x")
    X, clean, y = model(2000, 20_000, 200)
    usual = SIGMA * np.sqrt(2000) * hd.noise_quantile(20_000)
    for job, call in {
        "basis pursuit 2,000 x 20,000, sparse": partial(hd.basis_pursuit, X, clean),
        "basis pursuit 2,000 x 20,000, dense": partial(hd.basis_pursuit, X, y),
        "Dantzig 2,000 x 20,000, usual bound": partial(hd.dantzig, X, y, usual),
    }.items():
        seconds, fit = timed(call, repeats=1, warm=False)
        row(job, seconds, target="under 60 s", note=describe(fit))


def lassos():
    peers = {"scikit-learn": Lasso, "celer": celer.Lasso, "skglm": skglm.Lasso}
    for n, p, s, correlation, positive in [
        (200, 1000, 20, 0.0, False),
        (200, 1000, 20, 0.5, False),
        (200, 1000, 20, 0.0, True),
        (2000, 20_000, 100, 0.0, False),
        (5000, 500, 20, 0.0, False),
        (5000, 500, 200, 0.0, False),
        (10_000, 200, 150, 0.0, False),
        (1000, 1000, 30, 0.0, False),
        (1000, 1000, 300, 0.0, False),
    ]:
        X, _, y = model(n, p, s, correlation)
        X = np.asfortranarray(X)  # The peers would otherwise spend time on a copy.
        lam = SIGMA * hd.noise_quantile(p) / np.sqrt(n)
        seconds, fit = timed(partial(hd.lasso, X, y, lam, positive=positive), repeats=3)
        job = f"{'nonnegative ' * positive}Lasso {n} x {p}, {s} effects, correlation {correlation}"
        for name, estimator in peers.items():
            peer = estimator(alpha=lam, fit_intercept=False, positive=positive)
            theirs, _ = timed(partial(peer.fit, X, y), repeats=3)
            value = np.mean((y - X @ peer.coef_) ** 2) / 2 + lam * np.abs(peer.coef_).sum()
            assert fit.value * (1 - 1e-9) <= value <= fit.value * 1.05
            note = f"{describe(fit)}; the peer's excess is {value / fit.value - 1:.0e}"
            row(job, seconds, f"{name}, default tol", theirs, note=note)
    X, _, y = model(200, 1000, 20)
    seconds, path = timed(partial(hd.lasso_path, X, y))
    theirs, (lams, _, _) = timed(partial(lars_path, X, y, method="lasso", max_iter=10_000))
    np.testing.assert_allclose(path.lams[:50], lams[:50], rtol=1e-6)
    note = f"{len(path.knots)} knots, each checked"
    row("Lasso path 200 x 1000", seconds, "scikit-learn LARS", theirs, note=note)


def spacing_tests():
    for n, p in ((200, 1000), (2000, 1000), (2000, 10_000)):
        X, _, y = model(n, p, 5)
        seconds, _ = timed(partial(hd.spacing_test, X, y))
        note = f"{1e9 * seconds / (n * p):.1f} ns per entry of X"
        row(f"t-spacing test {n} x {p}", seconds, target="O(np)", note=note)


def others():
    X, _, y = model(200, 1000, 20)
    small, inputs = hd.gaussian_design(20, 40), [stats.uniform()] * 300
    for job, call in {
        "self-tuned Lasso 200 x 1000": partial(hd.lasso, X, y),
        "AMP 200 x 1000": partial(hd.amp, X, y),
        "exact isometry constant, 20 x 40, order 7": partial(hd.restricted_isometry, small, 7),
        "exact null space constant, 20 x 40, order 2": partial(hd.null_space_property, small, 2),
        "strong threshold at 100 points": partial(hd.strong_threshold, np.linspace(0, 1, 100)),
        "phase diagram, 2,000 programs": hd.phase_diagram,
        "Pick-Freeze, 300 inputs": partial(hd.pick_freeze, lambda x: x[:, 0] + x[:, 1], inputs),
    }.items():
        row(job, timed(call, repeats=1)[0])


def cold_start():
    data = "import numpy as np; X = np.random.default_rng(0).standard_normal((200, 1000)); "
    ours = cold(data + "import highdim; highdim.lasso(X, X[:, 0], 0.1)")
    peer = "from sklearn.linear_model import Lasso; Lasso(0.1).fit(X, X[:, 0])"
    row("cold: import and one Lasso", ours, "scikit-learn", cold(data + peer))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    heading("highdim")
    for part in (linear_programs, lassos, spacing_tests, others, cold_start):
        part()
