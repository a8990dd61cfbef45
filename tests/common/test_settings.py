"""Threads, back ends and installations that are not the default."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
import sympy as sp
from joblib import parallel_config
from scipy import linalg, stats
from threadpoolctl import threadpool_info, threadpool_limits

import highdim
import lasserre as ls
import latent
import superres
from lasserre.common import all_threads, one_thread, parallel_map

PATIENCE = 30  # Seconds. A test that goes wrong ends, instead of waiting for ever.


def threads():
    # SCS brings a BLAS of its own that was built without threads.
    pools = [pool for pool in threadpool_info() if pool.get("threading_layer") != "disabled"]
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def in_a_finished_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def three_threads():
    """BLAS on three threads, as if by the environment: no living thread has set the limit."""
    limiter = in_a_finished_thread(lambda: threadpool_limits(3, "blas"))
    assert threads() == {3}
    yield
    in_a_finished_thread(limiter.restore_original_limits)


def test_threads_come_back_even_after_an_interrupt(three_threads):
    with pytest.raises(KeyboardInterrupt), one_thread(), one_thread():
        with all_threads():
            assert threads() == {3}
        assert threads() == {1}
        raise KeyboardInterrupt
    assert threads() == {3}


@pytest.mark.parametrize("leaving", [(0, 1), (1, 0)])
def test_overlapping_calls_leave_blas_as_the_user_had_it(three_threads, leaving):
    entered, released = [Event(), Event()], [Event(), Event()]

    @one_thread()
    def call(index):
        entered[index].set()
        released[index].wait(PATIENCE)
        with all_threads():
            pass

    with ThreadPoolExecutor(2) as pool:
        calls = []
        for index in range(2):
            calls.append(pool.submit(call, index))
            entered[index].wait(PATIENCE)
        assert threads() == {1}
        for index in leaving:
            released[index].set()
            calls[index].result()
        assert threads() == {3}
        with threadpool_limits(2, "blas"):
            assert threads() == {2}


def test_after_a_call_another_thread_can_set_its_own_limit(three_threads):
    def limited():
        with threadpool_limits(2, "blas"):
            return threads()

    highdim.lasso(np.eye(3), [1, 2, 3], 0.1)
    assert in_a_finished_thread(limited) == {2}


def test_workers_that_are_threads_share_one_limit(three_threads):
    def seen(n_jobs):
        return parallel_map(lambda _: threads(), range(4), n_jobs=n_jobs, description="")

    with parallel_config("threading"):
        assert seen(2) == [{1}] * 4
        assert seen(1) == [{3}] * 4


def bootstrap(n_jobs):
    rows = np.random.default_rng(0).normal(size=(50, 3))
    return latent.bootstrap_matrix(rows, lambda r: r.T @ r, draws=4, n_jobs=n_jobs)


def boosted_graph(n_jobs):
    K = linalg.expm(np.array([[0, 1, 0, 0], [1, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0]]) / 2)
    rows = np.random.default_rng(0).multivariate_normal(np.zeros(4), K, 20_000)
    return latent.graph_from_samples(rows, method="boosted", splits=4, n_jobs=n_jobs).weights


def random_graphs(n_jobs):
    return latent.identifiable_fraction(8, 0.4, draws=6, n_jobs=n_jobs)


def phase_diagram(n_jobs):
    options = {"p": 12, "trials": 2, "estimator": lambda X, y: highdim.lasso(X, y, 1e-7)}
    return highdim.phase_diagram([0.8], [0.1, 0.9], **options, n_jobs=n_jobs).success


def pick_freeze(n_jobs):
    inputs = [stats.uniform()] * 3
    return highdim.pick_freeze(lambda x: x[:, 0], inputs, n_samples=100, n_jobs=n_jobs).indices


def spikes(n_jobs):
    op = superres.Fourier(8)
    signals = [op([place], [1]) for place in (0.2, 0.4)]
    return [fit.points for fit in superres.batch(superres.bme, signals, op, n_jobs=n_jobs)]


@pytest.mark.parametrize(
    "job", [bootstrap, boosted_graph, random_graphs, phase_diagram, pick_freeze, spikes]
)
@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_batches_give_the_same_answer_on_other_back_ends(job, backend):
    alone = job(None)
    with parallel_config(backend):
        assert np.array_equal(job(2), alone)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "qics", None)
    x = sp.Symbol("x")
    with pytest.raises(ValueError, match="pip install qics"):
        ls.minimize(x**2, solver="qics")


READ_ONLY = """
import importlib, pkgutil, tempfile

def refuse(*arguments, **options):
    raise PermissionError("read-only file system")

# This is how numba tries a folder. Permission bits would not do, since root ignores them.
tempfile.TemporaryFile = refuse

for name in ["lasserre", "superres", "designs", "highdim", "latent"]:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        importlib.import_module(module.name)

import doubling
print(doubling.double(21), doubling.double.stats.cache_path, len(doubling.double.signatures))
"""


def test_compiled_code_runs_where_no_folder_is_writable(tmp_path):
    source = "from lasserre.common import compiled\n@compiled()\ndef double(x):\n    return 2 * x\n"
    (tmp_path / "doubling.py").write_text(source)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    command = [sys.executable, "-c", READ_ONLY]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.stdout.split() == ["42", "None", "1"], run.stderr
