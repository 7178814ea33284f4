"""Compiling ahead of time, in several processes that share the disk cache."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor
from numpy.typing import DTypeLike

from .._centers.metrics import METRICS
from .._data.arrays import FLOAT32, FLOAT64
from .._options import as_flag, as_verbosity, as_workers, choose
from .._progress import progress_of
from .._runtime import signatures
from .._runtime.cache import writable_folder
from .._runtime.threads import load_thread_loops
from .._simd.target import LEVEL_NAME, LEVELS
from .exercises import JOBS, Exercise, exercises_for


def _chosen(names: str | Iterable[str] | None, title: str, choices: Mapping[str, Any]) -> list[str]:
    given = ["all"] if names is None else [names] if isinstance(names, str) else list(names)
    for name in given:
        choose(name, f"Each of {title}", {**choices, "all": None})
    return [name for name in choices if name in given or "all" in given]


def _as_computed(dtypes: Iterable[DTypeLike]) -> list[np.dtype]:
    try:
        return list(dict.fromkeys(FLOAT32 if np.dtype(dtype) == FLOAT32 else FLOAT64 for dtype in dtypes))
    except TypeError as error:
        raise ValueError(f"dtypes must be a list of dtypes, such as ['float32'], not {dtypes!r}.") from error


def _run(exercise: Exercise) -> set[signatures.Kernel]:
    exercise.run()
    return signatures.in_use()


def _run_in_new_process(exercise: Exercise) -> set[signatures.Kernel]:
    load_thread_loops(is_new_process=True)
    return _run(exercise)


def _in_processes(function: Callable[..., Any], items: Sequence[Any], level: str, n_processes: int) -> Iterator[Any]:
    """Unlike those of multiprocessing, loky's processes do not run the user's script again."""
    pool = ProcessPoolExecutor(min(n_processes, len(items)), env=signatures.environment_for(LEVELS[level]))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(kill_workers=True)


def warmup(
    dtypes: Iterable[DTypeLike] = (np.float32, np.float64),
    *,
    jobs: str | Iterable[str] | None = None,
    metrics: str | Iterable[str] | None = None,
    sparse: bool = True,
    levels: str | Iterable[str] = (),
    n_threads: int | None = None,
    verbose: int = 1,
) -> None:
    """Compile kernels into the disk cache, so that no later call has to.

    Call it while building an image. The cache lies beside the package, or in ``NUMBA_CACHE_DIR``.

    Parameters
    ----------
    dtypes : iterable of dtypes, default=(float32, float64)
        Input that is not float32 is computed in float64, and so is float32 that turns out to need it.
    jobs : iterable of str, default=None
        What will be called, from "assign", "kmeans", "batch", "minibatch", "bisecting", "mixture", "silhouette",
        "tables", "limits", "medoids" and "prototypes". None is all. "assign" covers `predict`, `score` and `transform`
        of k-means models, and "tables" covers `scale`, `missing` and `describe`.
    metrics : iterable of str, default=None
        None is all.
    sparse : bool, default=True
        Whether to compile for sparse matrices too.
    levels : iterable of str or "all", default=()
        Feature levels to compile for beside this CPU's. On x86-64 they are "sse2", "sse4", "avx2", "avx2-vnni",
        "avx512" and "avx512-vnni".
    n_threads : int or None, default=None
        The number of processes that compile. None uses the CPUs that the process may use.
    verbose : int, default=1
        Show a progress bar.
    """
    others = [level for level in _chosen(levels, "levels", LEVELS) if level != LEVEL_NAME]
    storages = (False, True)[: 1 + as_flag(sparse, "sparse")]
    cases = itertools.product(
        _chosen(jobs, "jobs", JOBS), _as_computed(dtypes), _chosen(metrics, "metrics", METRICS), storages
    )
    wanted = {exercise for case in cases for exercise in exercises_for(*case)}
    # Neighbours run at the same time, so they should share few kernels.
    exercises = sorted(
        wanted,
        key=lambda each: (
            each.metric == "cosine",
            [*JOBS, "places"].index(each.job),
            each.sparse,
            each.metric,
            each.dtype.itemsize,
        ),
    )
    n_processes, can_share = (
        as_workers(n_threads).n_threads,
        writable_folder() and not multiprocessing.current_process().daemon,
    )
    if others and not can_share:
        raise RuntimeError(
            "Other levels need a cache that can be written, and a process that may start others. "
            "Set NUMBA_CACHE_DIR, and call warmup from a main program."
        )
    if not exercises:
        return

    def completed(results: Iterator[Any], count: int, level: str) -> list[Any]:
        with progress_of(f"Compiling for {level}", as_verbosity(verbose)) as progress:
            return list(progress.count(results, count, lambda _: "") if progress else results)

    apart = can_share and (n_processes > 1 or bool(others))
    results = _in_processes(_run_in_new_process, exercises, LEVEL_NAME, n_processes) if apart else map(_run, exercises)
    kernels = set().union(*completed(results, len(exercises), LEVEL_NAME))
    load_thread_loops()
    for kernel in kernels:
        if not kernel.starts_threads:
            kernel.compile()
    for level in others:
        theirs = signatures.for_level(kernels, LEVELS[level])
        completed(_in_processes(signatures.Kernel.compile, theirs, level, n_processes), len(theirs), level)
