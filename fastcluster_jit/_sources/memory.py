"""Refuses a request that cannot fit in memory."""

import contextlib
import functools
import math
import os
from pathlib import Path


@functools.cache
def _memory_limit() -> float:
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for container_limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(container_limit).read_text()))
    return min(limits)


class TooLargeError(ValueError, MemoryError):
    """A request that is refused because it cannot fit in memory."""


def require_memory(n_bytes: float, purpose: str) -> None:
    if n_bytes > _memory_limit():
        raise TooLargeError(
            f"{purpose} would need about {n_bytes / 2**30:,.1f} GiB of memory, "
            f"and this process can have {_memory_limit() / 2**30:,.1f} GiB."
        )
