"""Runs tasks on Numba's threads where that is safe, and on a Python thread pool elsewhere."""

import contextlib
import functools
import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numba
import numpy as np
import threadpoolctl
lazy import joblib

from .._compiler.interrupts import holding_interrupts
from .._thread_limit import thread_limit
from . import jobs
from .contention import Contention

# Work is counted in steps of about one CPU cycle.
_STEPS_PER_THREAD = 40_000  # Less is not worth waking a thread.
_STEPS_PER_SLICE = 100_000_000  # Python looks for Ctrl-C between slices.
_STEPS_UNDER_CONTENTION = 60_000_000  # Less does not outlast a few turns of the system's scheduler.

_NO_JOB = np.zeros_like(jobs.new_job())


def _numba_threads_started() -> bool:
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


def _linux_says_forked() -> bool:
    """Whether this process came from a fork and has started no new program since: Linux's flag PF_FORKNOEXEC."""
    try:
        return bool(int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]) & 0x40)
    except OSError:
        return False


class _Process:
    """The threads of this process. A forked child gets a new one, as it inherits no threads."""

    def __init__(self, forked: bool) -> None:
        self.pool = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="fastcluster_jit")
        self.contention = Contention()
        # Threads that others started before this import may have been started before a fork,
        # and OpenMP ends a child that uses them.
        self._may_be_forked = forked or _numba_threads_started() or multiprocessing.parent_process() is not None

    @functools.cached_property
    def numba_threads(self) -> int:
        """How many of Numba's threads are safe to use."""
        if self._may_be_forked or _linux_says_forked():
            return 0
        start_method = multiprocessing.get_start_method(allow_none=True)
        # Numba sets the size of OpenMP's team as it starts, and threadpoolctl puts back the host program's choice.
        with holding_interrupts(), threadpoolctl.threadpool_limits(limits=None):
            numba.get_num_threads()
        if start_method is None:
            # Starting Numba's threads settles the start method, which is the host program's choice.
            multiprocessing.set_start_method(None, force=True)
        # The workqueue layer aborts the process if any other thread enters it meanwhile.
        return 0 if numba.threading_layer() == "workqueue" else numba.config.NUMBA_NUM_THREADS


_process = _Process(forked=False)


def _after_fork() -> None:
    global _process
    _process = _Process(forked=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def _cpu_quota() -> int:
    return joblib.cpu_count()


def default_thread_count() -> int:
    """The least that affinity, a container's quota, threadpoolctl, OMP_NUM_THREADS and NUMBA_NUM_THREADS allow."""
    limits = [_cpu_quota(), thread_limit(), numba.config.NUMBA_NUM_THREADS]
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdigit() and int(outermost) > 0:
        limits.append(int(outermost))
    return min(limits)


def _work_on_numba_threads(job: np.ndarray, n_threads: int) -> None:
    setting = numba.get_num_threads()
    if setting == n_threads:
        jobs.work_in_parallel(job, n_threads)
        return
    numba.set_num_threads(n_threads)
    try:
        jobs.work_in_parallel(job, n_threads)
    finally:
        numba.set_num_threads(setting)


def load_thread_loops(is_new_process: bool = False) -> None:
    jobs.work(_NO_JOB, 0)
    if is_new_process or _process.numba_threads:
        jobs.work_in_parallel(_NO_JOB, 0)


def _help(job: np.ndarray, thread: int, task: Any) -> None:
    """Holding `task` keeps alive the arrays that the job points to, even if the caller is interrupted."""
    jobs.work(job, thread)


def _work_on_pool(job: np.ndarray, task: Any, n_threads: int, only_wait: bool) -> None:
    """With `only_wait`, this thread does no chunks itself, so Ctrl-C reaches it in the middle of one."""
    helpers: list[Future[None]] = []
    jobs.work(_NO_JOB, 0)  # Any compiling happens on this thread, where Ctrl-C is held back safely.
    try:
        # RuntimeError: the interpreter is shutting down or is out of threads, so this one does the rest.
        with contextlib.suppress(RuntimeError):
            for thread in range(0 if only_wait else 1, n_threads):
                helpers.append(_process.pool.submit(_help, job, thread, task))
        if only_wait:
            wait(helpers)
        jobs.work(job, 0)
        wait([helper for helper in helpers if not helper.cancel()])
    except BaseException:
        jobs.abandon(job)
        raise


def _work_as_team(job: np.ndarray, task: Any, n_threads: int) -> None:
    on_numba_threads = threading.current_thread() is threading.main_thread() and n_threads <= _process.numba_threads
    was_loaded, began = bool((jobs.work_in_parallel if on_numba_threads else jobs.work).overloads), perf_counter_ns()
    if on_numba_threads:
        _work_on_numba_threads(job, n_threads)
    else:
        _work_on_pool(job, task, n_threads, only_wait=False)
    if was_loaded:
        _process.contention.record(int(job[jobs.NANOSECONDS]), perf_counter_ns() - began)


def _require_success(task: Any, job: np.ndarray) -> None:
    if job[jobs.FAILED]:
        checked = " or indexed out of bounds" if numba.config.BOUNDSCHECK else ""
        raise MemoryError(f"the {type(task).__name__} kernel ran out of memory{checked}")


def in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Result]:
    """As `map`, with this thread taking the next item while others work on one each."""
    pool, running = ThreadPoolExecutor(n_threads, "fastcluster_jit"), deque[Future[Result]]()
    try:
        for item in items:
            try:
                running.append(pool.submit(function, item))
            except RuntimeError:  # As in `_work_on_pool`.
                running.append(Future())
                running[-1].set_result(function(item))
            if len(running) > n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def useful_threads(n_chunks: int, steps: float, most_threads: int = 1024) -> int:
    return max(1, min(n_chunks, most_threads, int(steps) // _STEPS_PER_THREAD))


class Workers:
    """The threads that one public call may use."""

    def __init__(self, n_threads: int | None) -> None:
        self._n_threads = n_threads

    @functools.cached_property
    def n_threads(self) -> int:
        return self._n_threads or default_thread_count()

    def run(self, task: Any, n_chunks: int, steps: float, wave: int | None = None, most_threads: int = 1024) -> None:
        """Run `task` on every chunk. `steps` estimates the work of all chunks together.

        Chunks that are `wave` or more apart never run at once, and run in order.
        """
        job = jobs.new_job()
        jobs.stage(task, job)
        if steps < 2 * _STEPS_PER_THREAD:  # Small problems are mostly such calls.
            jobs.start(job, 0, n_chunks, 1, True)
            return _require_success(task, job)
        n_threads = useful_threads(n_chunks, steps, most_threads)
        n_threads = min(n_threads, self.n_threads) if n_threads > 1 else 1
        n_rounds = int(n_chunks * _STEPS_PER_SLICE / (steps + 1))
        per_slice = min(n_threads * max(1, n_rounds), wave or n_chunks)
        is_short = steps * per_slice < _STEPS_UNDER_CONTENTION * n_chunks
        for first in range(0, n_chunks, per_slice):
            contended = n_threads > 1 and _process.contention.is_high
            alone = n_rounds > 0 and (n_threads == 1 or (contended and is_short))
            jobs.start(job, first, min(first + per_slice, n_chunks), 1 if alone else n_threads, alone)
            if (contended and not alone) or not n_rounds:
                _work_on_pool(job, task, n_threads, only_wait=not n_rounds)
            elif not alone:
                _work_as_team(job, task, n_threads)
            _require_success(task, job)
