"""Refuses a request that cannot fit in memory."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

lazy import psutil

_ALWAYS_FITS = 2**26


def _container_limits(root: Path) -> Iterator[int]:
    """Those of this process's control group and of every group above it, which psutil does not report."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            folder, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            if not controllers or "memory" in controllers.split(","):
                for level in (PurePosixPath(group), *PurePosixPath(group).parents):
                    with contextlib.suppress(OSError, ValueError):
                        yield int((root / "sys/fs/cgroup" / folder / level.relative_to("/") / name).read_text())


@functools.cache
def _memory_limit(root: Path = Path("/")) -> int:
    return min([psutil.virtual_memory().total, *_container_limits(root)])


class TooLargeError(ValueError, MemoryError):
    """A request that is refused because it cannot fit in memory."""


def require_memory(n_bytes: float, purpose: str) -> None:
    if n_bytes > _ALWAYS_FITS and n_bytes > _memory_limit():
        raise TooLargeError(
            f"{purpose} would need about {n_bytes / 2**30:,.1f} GiB of memory, "
            f"and this process can have {_memory_limit() / 2**30:,.1f} GiB."
        )
