"""Super-resolution beside the SDPs that users write in CVXPY, ESPRIT, the FFT, DIPY and astropy.

Run `python -m benchmarks.superres`. Our times include the certificate, unless the row says not.
"""

import subprocess
import sys

import cvxpy as cp
import numpy as np
from scipy import fft, linalg, sparse
from scipy.spatial.transform import Rotation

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
    places = directions(spikes, generator)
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


def in_new_process(program):
    """The seconds that the program prints, and its peak memory, which Linux alone reports."""
    # getrusage would report the peak of this process, which its child inherits.
    program += "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    output = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    seconds, kilobytes = map(float, output.stdout.split())
    return seconds, f"{kilobytes / 1e6:.2f} GB at the peak"


def million():
    program = (
        "import time, superres; from benchmarks.superres import on_circle, SIGMA\n"
        "op, y, _ = on_circle(500_000, 100); start = time.perf_counter()\n"
        "assert superres.blasso(y, op, sigma=SIGMA).status == 'optimal'\n"
        "print(time.perf_counter() - start)"
    )
    seconds, note = in_new_process(program)
    row("BLasso, a million samples, 100 spikes", seconds, target="2 GB", note=note)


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


def many_sources():
    program = (
        "import time, numpy as np, superres\n"
        "g, op = np.random.default_rng(0), superres.SphericalHarmonics(512)\n"
        "t = g.normal(size=(100, 3)); t /= np.linalg.norm(t, axis=1, keepdims=True)\n"
        "y = op(t, g.uniform(0.5, 1.5, 100)) + g.normal(size=op.size)\n"
        "small = superres.SphericalHarmonics(2); superres.recover(small(t[:1], 1), small)\n"
        "start = time.perf_counter(); assert superres.recover(y, op).status == 'optimal'\n"
        "print(time.perf_counter() - start)"
    )
    seconds, note = in_new_process(program)
    row("recover, sphere, L = 512, 100 spikes", seconds, target="2 s, 0.5 GB", note=note)


def directions(count, generator):
    points = generator.normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def fibres(voxels=5000, b=3000):
    """Two fibres that cross at 35 degrees, in 64 gradients at a signal-to-noise ratio of 50."""
    from dipy.core.gradients import gradient_table
    from dipy.core.sphere import HemiSphere, disperse_charges
    from dipy.data import default_sphere
    from dipy.direction import peaks_from_model
    from dipy.reconst.csdeconv import ConstrainedSphericalDeconvModel

    def response(cosines):
        return np.exp(-b * (3e-4 + 1.4e-3 * cosines**2))

    generator = np.random.default_rng(0)
    gradients = disperse_charges(HemiSphere(xyz=directions(64, generator)), 500)[0].vertices
    turns, angle = Rotation.random(voxels, generator).as_matrix(), np.radians(35)
    truth = np.array([[0, 0, 1], [np.sin(angle), 0, np.cos(angle)]]) @ turns
    signals = response(truth @ gradients.T).mean(axis=1) + generator.normal(0, 0.02, (voxels, 64))
    nodes, shares = np.polynomial.legendre.leggauss(40)
    gains = (shares * response(nodes)) @ np.polynomial.legendre.legvander(nodes, 8) / 2
    op = superres.SphereSamples(gradients, gains * (np.arange(9) % 2 == 0))
    ours, results = timed(lambda: superres.batch(superres.recover, signals, op, positive=True), 3)
    table = gradient_table(np.r_[0, [b] * 64], bvecs=np.vstack([np.zeros(3), gradients]))
    model = ConstrainedSphericalDeconvModel(table, (np.array([1.7e-3, 3e-4, 3e-4]), 1.0))
    data = np.column_stack([np.ones(voxels), signals])
    theirs, peaks = timed(
        lambda: peaks_from_model(model, data, default_sphere, 0.5, 15, return_sh=False), 3
    )

    def resolved(found):
        return np.mean(
            [
                len(a) == 2 and abs(a @ t.T).max(0).min() > np.cos(np.radians(10))
                for a, t in zip(found, truth)
            ]
        )

    shares = (
        resolved([result.points for result in results]),
        resolved([axes[values > 0] for axes, values in zip(peaks.peak_dirs, peaks.peak_values)]),
    )
    note = "{:.1%} resolved within 10 degrees; DIPY {:.1%}".format(*shares)
    row(
        "Fibres, per voxel, without proofs",
        ours / voxels,
        "DIPY's deconvolution and peaks",
        theirs / voxels,
        "0.5x",
        note,
    )


def samples():
    generator = np.random.default_rng(0)
    pixels, places = directions(50_000, generator), directions(200, generator)
    l = np.arange(129)
    op = superres.SphereSamples(pixels[pixels[:, 2] > 0.4], np.exp(-2 * l * (l + 1) / 128**2))
    y = op(places[places[:, 2] > 0.4][:50], np.ones(50)) + generator.normal(0, 100, op.size)
    row("recover, 30% of a sky, L = 128, 50 spikes", timed(lambda: superres.recover(y, op), 3)[0])
    for shape, count in (((256, 256), 150), ((32, 64, 64), 40)):
        image = superres.Image(shape, 1.5)
        y = image(generator.uniform(0, shape, (count, len(shape))), np.full(count, 20))
        y += generator.normal(0, 0.01, shape)
        seconds = timed(lambda y=y, image=image: superres.recover(y, image), 3)[0]
        row(f"recover, image {shape}, {count} spikes", seconds)
    x = np.linspace(0, 1, 200)
    y = np.interp(x, [0, 0.25, 0.5, 0.8, 1], [0, 1, 0, 1, 0.5]) + generator.normal(0, 0.02, 200)
    row(
        "spline_knots, 200 samples, 3 knots",
        timed(lambda: superres.spline_knots(x, y))[0],
        target="1 s",
    )


def uneven_times():
    from astropy.timeseries import LombScargle

    for count in (80, 1000, 100_000):
        generator = np.random.default_rng(0)
        t = np.sort(generator.uniform(0, count, count))
        y = np.cos(2 * np.pi * np.outer(t, [0.031, 0.77]) + 1) @ [3, 2] + generator.normal(
            size=count
        )
        ours, lines = timed(lambda t=t, y=y: superres.line_spectrum(y, times=t), 3)
        assert np.count_nonzero(lines.frequencies) == 2
        theirs = timed(lambda t=t, y=y: LombScargle(t, y).autopower(method="fast"), 3)[0]
        row(
            f"line_spectrum, {count:,} uneven times",
            ours,
            "astropy's fast Lomb-Scargle",
            theirs,
            "0.2x",
        )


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
    many_sources()
    fibres()
    samples()
    uneven_times()
    without_tuning()
