"""Estimates a fit's speed-up on many cores from one thread's timings, by Amdahl's law.

What runs outside tasks is serial. A task takes as many rounds as its chunks need on the threads that it would get.
Memory bandwidth and the cost of waking threads are left out, so a real machine gains less.
"""

import math
import time
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest import mock

CORES = 16


def profile(call: Callable[[], object]) -> tuple[float, Counter[str]]:
    """The seconds of a call on one thread, and the parts of its estimated time on `CORES`."""
    from fastcluster_jit._runtime import threads

    run, parts, in_tasks = threads.Workers.run, Counter[str](), [0.0]

    def timed(workers: Any, task: Any, n_chunks: int, steps: float, wave: int | None = None, **limits: int) -> None:
        began = time.perf_counter()
        run(workers, task, n_chunks, steps, wave, **limits)
        seconds = time.perf_counter() - began
        n_threads = min(threads.useful_threads(n_chunks, steps, **limits), CORES, wave or CORES)
        parts[type(task).__name__] += seconds * math.ceil(n_chunks / n_threads) / max(n_chunks, 1)
        in_tasks[0] += seconds

    with mock.patch.object(threads.Workers, "run", timed):
        began = time.perf_counter()
        call()
        seconds = time.perf_counter() - began
    parts["outside tasks"] = seconds - in_tasks[0]
    return seconds, parts


def default_fit(model: str, name: str, n: int | None, k: int) -> tuple[float, Counter[str]]:
    import fastcluster_jit as fcj
    from bench import inputs

    X, options = inputs.load(name, n), {"n_threads": 1, "random_state": 0}
    estimator = {
        "k-means": fcj.KMeans(k, **options),
        "k-medians": fcj.KMeans(k, metric="manhattan", **options),
        "mixture": fcj.GaussianMixture(k, covariance_type="full" if X.shape[1] <= 16 else "diag", **options),
    }[model]
    with warnings.catch_warnings(action="ignore"):
        return min((profile(lambda: estimator.fit(X)) for _ in range(2)), key=lambda found: found[0])
