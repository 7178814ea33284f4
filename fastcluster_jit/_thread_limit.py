"""Lets `threadpoolctl.threadpool_limits` limit this library's threads, as it does scikit-learn's."""

import os
import threading

import threadpoolctl

_local = threading.local()  # As in OpenMP, a limit holds for the thread that set it.


def thread_limit() -> int:
    """The most threads that threadpoolctl, or else this process's CPU affinity, allows."""
    return getattr(_local, "limit", None) or os.process_cpu_count() or 1


class _Controller(threadpoolctl.LibController):
    user_api, internal_api = "openmp", "fastcluster_jit"
    # threadpoolctl finds a controller by a loaded shared library. Ours load on first use, and NumPy's before that.
    filename_prefixes = ("_multiarray_umath",)

    def get_num_threads(self) -> int:
        return thread_limit()

    def set_num_threads(self, num_threads: int) -> None:
        _local.limit = None if num_threads == os.process_cpu_count() else num_threads

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)
