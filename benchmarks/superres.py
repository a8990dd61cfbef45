"""Super-resolution beside the SDPs that users write in CVXPY, beside ESPRIT, and beside the FFT.

Run `python -m benchmarks.superres`. Every time of ours includes the certificate.
"""

import subprocess
import sys

import cvxpy as cp
import numpy as np
from scipy import fft, linalg, sparse

import superres
from benchmarks.timing import cold, heading, row, timed

SIGMA = 0.1


def on_circle(fc, spikes, seed=0):
    """Spikes of random phase and size, at least 1 / fc apart, and their noisy coefficients."""
    generator, op = np.random.default_rng(seed), superres.Fourier(fc)
    places = np.sort(generator.uniform(0, 1 - spikes / fc, spikes)) + np.arange(spikes) / fc
    weights = generator.uniform(0.5, 1.5, spikes) * np.exp(2j * np.pi * generator.random(spikes))
    noise = generator.normal(0, SIGMA / np.sqrt(2), (op.size, 2)) @ [1, 1j]
    return op, op(places, weights) + noise, places


def on_sphere(degree, spikes, seed=0):
    generator, op = np.random.default_rng(seed), superres.SphericalHarmonics(degree)
    places = generator.normal(size=(spikes, 3))
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    weights = generator.uniform(0.5, 1.5, spikes) * generator.choice([-1, 1], spikes)
    return op, op(places, weights) + generator.normal(0, SIGMA, op.size)


def blasso(y, op, repeats=9, estimator=superres.blasso):
    options = {"sigma": SIGMA} if estimator is superres.blasso else {}
    seconds, result = timed(lambda: estimator(y, op, **options), repeats)
    assert result.status == "optimal", result
    return seconds, result


def dual_sdp(y, lam):
    """The dual BLasso, with the bounded real lemma of Candes and Fernandez-Granda."""
    n = len(y)
    block = cp.Variable((n + 1, n + 1), hermitian=True)
    c = block[:n, n]
    traces = [cp.sum(cp.diag(block[:n, :n], k)) == (k == 0) for k in range(n)]
    gain = cp.real(y.conj() @ c) - n * lam * cp.sum_squares(c) / 2
    problem = cp.Problem(cp.Maximize(gain), [block >> 0, block[n, n] == 1, *traces])
    return lam * problem.solve(solver=cp.SCS)


def esprit(y, spikes):
    half = len(y) // 2
    signal = linalg.svd(linalg.hankel(y[: half + 1], y[half:]))[0][:, :spikes]
    turns = linalg.eigvals(linalg.lstsq(signal[:-1], signal[1:])[0])
    return np.sort(-np.angle(turns) / (2 * np.pi) % 1)


def moment_sdp(y, op, lam):
    """The lowest relaxation on the sphere, with the sparse products of harmonics, in SCS."""
    heights, shares = np.polynomial.legendre.leggauss(op.L + 1)
    around = 2 * np.pi * np.arange(2 * op.L + 1) / (2 * op.L + 1)
    radii = np.sqrt(1 - heights**2)[:, None]
    nodes = np.stack(
        np.broadcast_arrays(radii * np.cos(around), radii * np.sin(around), heights[:, None]), 2
    )
    table = np.array([op(node, 1.0) for node in nodes.reshape(-1, 3)])
    weighted = table * np.repeat(shares / 2 / len(around), len(around))[:, None]
    side, rows = (op.L // 2 + 1) ** 2, []
    for column in table.T[:side]:
        products = (table[:, :side] * column[:, None]).T @ weighted
        rows.append(sparse.csr_array(products * (abs(products) > 1e-10)))
    products, (plus, minus) = sparse.vstack(rows), (cp.Variable(op.size) for _ in range(2))
    cones = [cp.reshape(products @ part, (side, side), order="C") >> 0 for part in (plus, minus)]
    value = cp.sum_squares(y - plus + minus) / (2 * op.size * lam) + plus[0] + minus[0]
    problem = cp.Problem(cp.Minimize(value), cones)
    problem.solve(solver=cp.SCS)
    return problem.solver_stats.solve_time + problem.solver_stats.setup_time, lam * problem.value


def agreement(ours, theirs):
    assert abs(theirs / ours - 1) < 1e-2, (ours, theirs)
    return f"values differ by {abs(theirs / ours - 1):.0e}"


def circle():
    op, y, _ = on_circle(64, 10)
    ours, result = blasso(y, op, 101)
    theirs, value = timed(lambda: dual_sdp(y, result.lam), 1, warm=False)
    row(
        "BLasso, fc = 64, 10 spikes",
        ours,
        "dual SDP, CVXPY + SCS",
        theirs,
        "1,000x",
        agreement(result.value, value),
    )
    root = blasso(y, op, 31, superres.sqrt_blasso)[0]
    row("Square-root BLasso, the same", root, "BLasso", ours, "0.33x")
    for spikes in (10, 100):
        op, y, places = on_circle(1000, spikes)
        ours, result = blasso(y, op, 21)
        theirs, found = timed(lambda y=y, spikes=spikes: esprit(y, spikes), 1, warm=False)
        errors = [abs(t[:, None] - places).min(axis=0).max() for t in (result.points[:, 0], found)]
        assert max(errors) < 0.05 / op.fc
        note = "worst place off by {:.0e}; ESPRIT {:.0e}".format(*errors)
        row(
            f"BLasso, fc = 1,000, {spikes} spikes",
            ours,
            "ESPRIT, given the count",
            theirs,
            "50x",
            note,
        )
    row(
        "Square-root BLasso, the same",
        blasso(y, op, 9, superres.sqrt_blasso)[0],
        "BLasso",
        ours,
        "0.33x",
    )
    op, y, _ = on_circle(10_000, 100)
    ours, padded = blasso(y, op)[0], np.resize(y, fft.next_fast_len(8 * op.size))
    row(
        "BLasso, fc = 10,000, 100 spikes",
        ours,
        "40 FFTs of length 8 n",
        40 * timed(lambda: fft.fft(padded), 41)[0],
        "1x",
    )
    row(
        "Square-root BLasso, the same",
        blasso(y, op, 5, superres.sqrt_blasso)[0],
        "BLasso",
        ours,
        "0.33x",
    )
    op, y, _ = on_circle(10_000, 1000)
    row(
        "BLasso, fc = 10,000, 1,000 spikes",
        blasso(y, op, 3)[0],
        "30 times the 100 spikes",
        30 * ours,
        "1x",
    )


def million():
    program = (
        "import resource, time, superres; from benchmarks.superres import on_circle, SIGMA\n"
        "op, y, _ = on_circle(500_000, 100); start = time.perf_counter()\n"
        "assert superres.blasso(y, op, sigma=SIGMA).status == 'optimal'\n"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    output = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    seconds, kilobytes = map(float, output.stdout.split())
    row(
        "BLasso, a million samples, 100 spikes",
        seconds,
        target="2 GB",
        note=f"{kilobytes / 1e6:.2f} GB at the peak",
    )


def sphere():
    op, y = on_sphere(30, 30)
    ours, result = blasso(y, op)
    theirs, value = moment_sdp(y, op, result.lam)
    row(
        "BLasso, sphere, L = 30, 30 spikes",
        ours,
        "moment SDP, SCS's time alone",
        theirs,
        "30x",
        agreement(result.value, value),
    )
    op, y = on_sphere(100, 100)
    row("BLasso, sphere, L = 100, 100 spikes", blasso(y, op, 3)[0], target="a few seconds")


def without_tuning():
    op, y, _ = on_circle(1000, 100)
    row("recover, fc = 1,000, 100 spikes", timed(lambda: superres.recover(y, op))[0])
    generator, times = np.random.default_rng(0), np.arange(10_000)
    series = np.cos(np.outer(times, generator.uniform(0.1, 3, 10))).sum(axis=1)
    series += generator.normal(size=len(times)).cumsum() / 20
    row(
        "line_spectrum, 10,000 samples, 10 lines, red noise",
        timed(lambda: superres.line_spectrum(series))[0],
    )
    program = "import superres as s; op = s.Fourier(64); s.blasso(op([.2, .7], [1, 1]), op, lam=.1)"
    row("cold: a new process, import and one BLasso", cold(program))


if __name__ == "__main__":
    heading("Super-resolution")
    circle()
    million()
    sphere()
    without_tuning()
