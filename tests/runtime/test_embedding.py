"""The library inside a host program, each case in a process of its own."""

import os
import re
import shutil
import signal
import sys
import textwrap
import time
from pathlib import Path

import pytest
from support import output_of, run_python, start_python

import fastcluster_jit as fcj
from fastcluster_jit._data.memory import _memory_limit
from fastcluster_jit._runtime import cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals and OpenMP")
each_layer = pytest.mark.parametrize("layer", ["omp", "workqueue"])

FIT = """
import multiprocessing, os, threading
import numpy as np

X = np.random.default_rng(0).random((60_000, 3), np.float32)

def fit(_=None, **options):
    import fastcluster_jit as fcj
    kmeans = fcj.KMeans(16, max_iter=5, tol=0, random_state=0, **options).fit(X)
    mixture = fcj.GaussianMixture(4, max_iter=3, tol=0, random_state=0, **options).fit(X)
    restarted = fcj.KMeans(16, n_init=3, random_state=0, **options).fit(X[:8000])
    return kmeans.cluster_centers_.tobytes() + mixture.means_.tobytes() + restarted.cluster_centers_.tobytes()

def host_kernel():
    import numba
    @numba.njit(parallel=True, nogil=True)
    def total(values):
        result = 0.0
        for at in numba.prange(len(values)):
            result += values[at]
        return result
    total(np.ones(10))
    return total

if __name__ == "__main__":
"""

HOSTS = {
    "threads": """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(6) as pool:
            futures = [pool.submit(fit) for _ in range(12)]
            results = [fit() for _ in range(3)] + [future.result() for future in futures]
    """,
    "fork": """
        results = [fit(), fit(n_threads=5)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results += pool.map(fit, range(4))
        results.append(fit())
    """,
    "spawn": """
        results = [fit()]
        multiprocessing.set_start_method("spawn")
        with multiprocessing.Pool(2) as pool:
            results += pool.map(fit, range(2))
    """,
    "joblib": """
        import joblib
        results = [fit()]
        for backend in ("loky", "threading", "multiprocessing"):
            results += joblib.Parallel(2, backend=backend)(joblib.delayed(fit)() for _ in range(2))
    """,
    "first imported after the host's threads and a fork": """
        host_kernel()
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.write(writer, fit())
            os._exit(0)
        os.close(writer)
        results = [os.read(reader, 10_000), fit()]
    """,
    "first imported after the host's own OpenMP and a fork": """
        import ctypes
        nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)
        reader, writer = os.pipe()
        if os.fork() == 0:
            import signal
            signal.alarm(600)
            os.write(writer, fit())
            os._exit(0)
        os.close(writer)
        results = [os.read(reader, 10_000), fit()]
    """,
    "the host's parallel code in another thread": """
        results, done = [fit()], threading.Event()
        total = host_kernel()
        def keep_busy():
            while not done.is_set():
                total(np.ones(100_000))
        thread = threading.Thread(target=keep_busy)
        thread.start()
        results += [fit(), fit()]
        done.set()
    """,
    "after the main thread has ended": """
        results = [fit(), fit()]
        threading.excepthook = lambda failure: os._exit(2)
        def late():
            threading.main_thread().join()
            os._exit(fit() != results[0])
        threading.Thread(target=late).start()
    """,
}


def run_host(tmp_path, body, **environment):
    script = tmp_path / "host.py"
    script.write_text(FIT + textwrap.indent(textwrap.dedent(body), "    "))
    return run_python(script, NUMBA_NUM_THREADS=2, **environment)


@each_layer
@pytest.mark.parametrize("host", HOSTS)
def test_same_result_in_every_host(host, layer, tmp_path):
    body = textwrap.dedent(HOSTS[host]) + "print(len(results) > 1, len(set(results)), flush=True)"
    assert run_host(tmp_path, body, NUMBA_THREADING_LAYER=layer) == "True 1"


@each_layer
def test_n_threads_is_for_that_call_alone(layer, tmp_path):
    body = """
        import numba, fastcluster_jit as fcj
        from fastcluster_jit._runtime import contention, jobs
        from unittest import mock
        contention.Contention.is_high = False
        for n_threads in (1, 2, 5):
            with mock.patch.object(jobs, "start", wraps=jobs.start) as start:
                fit(n_threads=n_threads)
            print(max(call.args[3] for call in start.call_args_list), end=" ")
        print(len(jobs.work_in_parallel.signatures), end=" ")
        numba.set_num_threads(1)
        fit(n_threads=2)
        print(numba.get_num_threads())
    """
    assert run_host(tmp_path, body, NUMBA_THREADING_LAYER=layer) == f"1 2 5 {int(layer == 'omp')} 1"


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two CPUs")
@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("pass", 2),
        ("os.environ['OMP_NUM_THREADS'] = '1,4'", 1),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", 1),
        ("import joblib; joblib.cpu_count = lambda: 1", 1),  # It is joblib that reads container quotas.
    ],
)
def test_default_thread_count(limit, expected):
    code = f"""
        import os
        from fastcluster_jit._runtime.threads import default_thread_count
        {limit}
        print(default_thread_count())
    """
    assert run_python(code, NUMBA_NUM_THREADS=2, OMP_NUM_THREADS="") == str(expected)


LONG_CALLS = {
    "many chunks": "fcj.assign(np.broadcast_to(X[0], (10**7, 40)), X, metric='manhattan')",
    "one long chunk": "fcj.responsibilities(np.ones((1, 5000)), [1], np.ones((1, 5000)), np.eye(5000)[None])",
}


@each_layer
@pytest.mark.parametrize("call", LONG_CALLS)
def test_ctrl_c_stops_a_long_call(layer, call):
    """The call would run for seconds or minutes. bench/ has the time that stopping takes."""
    code = f"""
        import os, signal, numpy as np, fastcluster_jit as fcj
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((20_000, 40))
        def small_calls():
            return fcj.assign(X, X[:9], metric="manhattan")[1].sum(), fcj.responsibilities([[1]], [1], [[1]], [[[1]]])
        before = small_calls()
        print("ready", flush=True)
        try:
            {LONG_CALLS[call]}
        except KeyboardInterrupt:
            print("stopped", small_calls() == before, flush=True)
        os._exit(0)
    """
    process = start_python(code, NUMBA_THREADING_LAYER=layer)
    assert process.stdout.readline() == "ready\n"
    time.sleep(0.7)
    process.send_signal(signal.SIGINT)
    assert output_of(process) == "stopped True"


ASSIGN = """
    import numpy as np, fastcluster_jit as fcj
    from fastcluster_jit._runtime import jobs
    for dtype in {dtypes}:
        print(fcj.assign(np.array([[3, 4]], dtype), np.zeros((1, 2), dtype), metric="manhattan")[1][0], end=" ")
    print("compiled" if jobs.stage.stats.cache_misses else "loaded")
"""


def test_the_cache_survives_concurrent_writers_and_damage(tmp_path):
    orders = [["f4", "f8"], ["f8", "f4"]] * 2
    for process in [start_python(ASSIGN.format(dtypes=order), NUMBA_CACHE_DIR=tmp_path) for order in orders]:
        assert output_of(process).startswith("7.0 7.0")
    assert run_python(ASSIGN.format(dtypes=orders[0]), NUMBA_CACHE_DIR=tmp_path) == "7.0 7.0 loaded"
    for damage in (lambda data: data[:40], lambda data: data[:2000] + bytes(64) + data[2064:], lambda data: b""):
        for path in tmp_path.rglob("stage-*.kernel"):
            path.write_bytes(damage(path.read_bytes()))
        for outcome in ("compiled", "loaded"):
            assert run_python(ASSIGN.format(dtypes=["f4"]), NUMBA_CACHE_DIR=tmp_path) == f"7.0 {outcome}"


def test_a_cache_that_cannot_be_written_is_read(tmp_path):
    code, warm = ASSIGN.format(dtypes=["f4"]), tmp_path / "warm"
    assert run_python(code, NUMBA_CACHE_DIR=warm) == "7.0 compiled"
    # Permissions would not stop root.
    read_only = "\n    import os, tempfile; os.access = lambda *_: False; tempfile.TemporaryFile = None" + code
    shutil.copytree(Path(fcj.__file__).parent, tmp_path / "fastcluster_jit", ignore=shutil.ignore_patterns("*.kernel"))
    assert run_python(read_only, cwd=tmp_path, NUMBA_CACHE_DIR=warm, XDG_CACHE_HOME=tmp_path) == "7.0 loaded"


@pytest.fixture
def install(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(fcj.__file__).parent, tmp_path / "fastcluster_jit", ignore=ignore)


def test_an_edit_to_a_helper_is_noticed(install):
    code, options = ASSIGN.format(dtypes=["f4"]), {"cwd": install.parent, "PYTHONDONTWRITEBYTECODE": 1}
    assert run_python(code, **options) == "7.0 compiled"
    norms = install / "_distances" / "kernels" / "norms.py"
    norms.write_text(norms.read_text().replace("abs(difference)", "abs(difference) * 2"))
    assert run_python(code, **options) == "14.0 compiled"


def test_an_install_with_no_writable_folder(install):
    # Files in the places of the cache folders stop root too, which permissions would not.
    for folder in [install, *(path for path in install.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    blocked = install / "__pycache__"
    places = {"HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": blocked}
    process = start_python(ASSIGN.format(dtypes=["f4", "f8"]), cwd=install.parent, **places)
    output, errors = process.communicate()
    assert (output, errors.count("Set NUMBA_CACHE_DIR to a writable folder")) == ("7.0 7.0 compiled\n", 1)


def test_an_upgrade_after_the_import_does_not_poison_the_cache(install):
    upgrade = """
    import pathlib, fastcluster_jit as fcj
    fcj.assign
    norms = pathlib.Path("fastcluster_jit/_distances/kernels/norms.py")
    norms.write_text(norms.read_text().replace("abs(difference)", "abs(difference) * 2"))"""
    code, options = ASSIGN.format(dtypes=["f4"]), {"cwd": install.parent, "PYTHONDONTWRITEBYTECODE": 1}
    assert run_python(upgrade + code, **options) == "7.0 compiled"
    assert run_python(code, **options) == "14.0 compiled"


@pytest.mark.parametrize("n_registrations", [1, 300])
def test_ctrl_c_while_numba_prepares_to_compile(n_registrations, tmp_path):
    code = f"""
    import itertools, signal, numpy as np, fastcluster_jit as fcj
    from numba.core.base import OverloadSelector
    signal.signal(signal.SIGINT, signal.default_int_handler)
    fcj.assign
    count, append = itertools.count(1), OverloadSelector.append
    def interrupted(*arguments):
        if next(count) == {n_registrations}:
            signal.raise_signal(signal.SIGINT)
        append(*arguments)
    OverloadSelector.append = interrupted
    try:
        fcj.assign(np.ones((1, 2), "f4"), np.ones((1, 2), "f4"))
    except KeyboardInterrupt:
        print("stopped", end=" ")"""
    assert run_python(code + ASSIGN.format(dtypes=["f4"]), NUMBA_CACHE_DIR=tmp_path) == "stopped 7.0 compiled"


def test_the_host_keeps_its_openmp_setting_and_can_limit_ours():
    code = """
        import ctypes, numpy as np, threadpoolctl, fastcluster_jit as fcj
        from fastcluster_jit._runtime.threads import default_thread_count
        openmp = ctypes.CDLL("libgomp.so.1")
        openmp.omp_set_num_threads(1)
        fcj.assign(np.ones((200_000, 8)), np.ones((9, 8)), n_threads=2)
        usual = default_thread_count()
        with threadpoolctl.threadpool_limits(1):
            print(default_thread_count(), end=" ")
        print(openmp.omp_get_max_threads(), default_thread_count() == usual)
    """
    assert run_python(code, NUMBA_NUM_THREADS=2) == "1 1 True"


def test_switches_that_turn_off_numba_or_tqdm():
    code = """
        import fastcluster_jit as fcj
        try:
            print(fcj.KMeans(1, verbose=1).fit([[1.0], [3.0]]).inertia_)
        except RuntimeError as error:
            print(error)
    """
    assert "Unset NUMBA_DISABLE_JIT" in run_python(code, NUMBA_DISABLE_JIT=1)
    assert start_python(code, TQDM_DISABLE=1).communicate() == ("2.0\n", "")


@pytest.mark.parametrize(
    ("membership", "name"), [("0::/a/b", "a/memory.max"), ("4:cpu,memory:/a/b", "memory/a/memory.limit_in_bytes")]
)
def test_the_memory_limit_of_an_outer_control_group(membership, name, tmp_path):
    files = {"proc/self/cgroup": membership, f"sys/fs/cgroup/{name}": "1000", "sys/fs/cgroup/a/b/memory.max": "max"}
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text + "\n")
    assert _memory_limit(tmp_path) == 1000


def test_a_thousand_fits_leave_memory_threads_and_files_flat():
    code = """
        import gc, os, numpy as np, scipy.sparse, fastcluster_jit as fcj
        X = np.random.default_rng(0).standard_normal((12_000, 20), np.float32)
        fits = [
            lambda: fcj.KMeans(40, max_iter=2, tol=0).fit(X),
            lambda: fcj.KMeans(3).fit(X[:500]),
            lambda: fcj.KMeans(3, max_iter=2, tol=0).fit(fcj.from_chunks(lambda: [X[:500]])),
            lambda: fcj.BisectingKMeans(3, metric="manhattan").fit(scipy.sparse.csr_array(X[:300])),
            lambda: fcj.GaussianMixture(2, covariance_type="diag", max_iter=2, tol=0).fit(X[:2000]),
        ]

        def usage_after(n_rounds):
            for fit in fits * n_rounds:
                fit()
            gc.collect()
            megabytes = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
            return np.array([megabytes, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))])

        before = usage_after(20)
        print(*(usage_after(200) - before))
    """
    megabytes, n_threads, n_files = map(float, run_python(code).split())
    assert megabytes < 10 and n_threads <= os.cpu_count() and n_files == 0


def test_the_key_of_the_cache_covers_every_file_with_kernel_code(install, monkeypatch):
    monkeypatch.setattr(cache, "_PACKAGE", install)
    compiled = [
        path
        for path in install.rglob("*.py")
        if re.search(r"^@(helper|record|traced|intrinsic|cached)", path.read_text(), re.M)
    ]
    assert len({path.parent for path in compiled}) >= 12
    for path in compiled:
        before = cache._source_digest()
        path.write_text(path.read_text() + "\n")
        assert cache._source_digest() != before, path
