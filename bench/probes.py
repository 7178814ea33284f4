"""Start-up, latency and memory measurements, each run inside a worker.

Imports are local, because some of these time them.
"""

import time
import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path


def _best(call: Callable[[], object], number: int) -> float:
    call()
    return min(timeit.repeat(call, number=number, repeat=5)) / number


def import_time() -> float:
    began = time.perf_counter()
    import fastcluster_jit  # noqa: F401

    return time.perf_counter() - began


def first_assign() -> float:
    """Seconds from before any import to the end of a process's first `assign`."""
    began = time.perf_counter()
    import numpy as np

    from fastcluster_jit import assign

    X = np.random.default_rng(0).standard_normal((10_000, 8), np.float32)
    assign(X, X[:8])
    return time.perf_counter() - began


FIRST_JOBS = {
    "k-means of 150 x 4": ("KMeans", (150, 4), "f8", 3, {}),
    "k-medians of 300,000 pixels": ("KMeans", (300_000, 3), "u1", 16, {"metric": "manhattan"}),
    "k-means of 20,000 x 256": ("KMeans", (20_000, 256), "f4", 64, {}),
    "A mixture of 20,000 x 6": ("GaussianMixture", (20_000, 6), "f8", 5, {}),
}


def first_job(title: str) -> float:
    """Seconds for a process's first fit, after its imports."""
    import numpy as np

    name, shape, dtype, k, options = FIRST_JOBS[title]
    X = (120 + 9 * np.random.default_rng(0).standard_normal(shape)).astype(dtype)
    model = _estimator(name)(k, random_state=0, **options)
    return timeit.timeit(lambda: model.fit(X), number=1)


def warmup() -> float:
    import fastcluster_jit as fcj

    return timeit.timeit(lambda: fcj.warmup(verbose=0), number=1)


def default_and_one_thread(job: str, n: int) -> list[float]:
    """Mean seconds of a call with each setting, which take turns. A mean counts the stalls that a minimum hides."""
    import numpy as np

    import fastcluster_jit as fcj

    X = np.random.default_rng(0).standard_normal((n, 16), np.float32)

    def call(n_threads: int | None) -> object:
        if job == "assign":
            return fcj.assign(X, X[:32], n_threads=n_threads)
        return _estimator(job)(16, max_iter=10, tol=0, random_state=0, n_threads=n_threads).fit(X)

    call(None)
    number = max(1, int(0.15 / timeit.timeit(lambda: call(1), number=1)))
    turns = [[timeit.timeit(partial(call, n_threads), number=number) for n_threads in (None, 1)] for _ in range(5)]
    return (np.mean(turns, axis=0) / number).tolist()


def _estimator(name: str) -> type:
    if name == "KMeans":
        from fastcluster_jit import KMeans

        return KMeans
    from fastcluster_jit import GaussianMixture

    return GaussianMixture


def one_row(contender: str, job: str) -> float:
    from bench.cases import Case
    from bench.contenders import CONTENDERS

    case = Case(job, "noise", 1000, 16)
    X, start = case.load()
    return _best(CONTENDERS[contender].adapter(case, X[:1], start, None), 1000)


def footprint(name: str, path: Path, mmap_mode: str | None) -> tuple[float, int]:
    """Return a fit's seconds, and the peak bytes that Python, NumPy and Numba hold above the input."""
    import numpy as np

    X = np.load(path, mmap_mode)
    model = _estimator(name)(16, max_iter=10, tol=0, random_state=0)
    model.fit(X)
    seconds = min(timeit.repeat(lambda: model.fit(X), number=1, repeat=2))
    tracemalloc.start()  # it slows allocation, so the timed fits go without
    model.fit(X)
    return seconds, tracemalloc.get_traced_memory()[1]


def interrupt_delay(name: str) -> float:
    """The longest wait from a SIGINT to its KeyboardInterrupt, over moments spread through a large fit."""
    import os
    import signal
    import threading

    import numpy as np

    X = np.random.default_rng(0).standard_normal((4_000_000, 32), np.float32)
    _estimator(name)(64, max_iter=1, tol=0).fit(X[:20_000])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    delays = []
    for moment in (0.01, 0.1, 0.5, 1.5, 3):
        due = time.perf_counter() + moment
        threading.Timer(moment, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            _estimator(name)(64, max_iter=10**6, tol=0).fit(X)
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - due)
    return max(delays)


def machine_limits() -> tuple[float, float]:
    """Return float32 multiply-adds a second in a matrix product, and bytes a second in a streaming read."""
    import numpy as np

    square, tall = np.ones((3072, 3072), np.float32), np.ones((1 << 18, 1024), np.float32)
    arithmetic = len(square) ** 3 / _best(lambda: square @ square, 1)
    return arithmetic, tall.nbytes / _best(lambda: tall @ tall[0], 1)
