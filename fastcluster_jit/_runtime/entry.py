"""Compiles the functions that get machine code of their own, and caches it on disk."""

import contextlib
import gc
import os
from collections.abc import Iterator
from typing import Any, NoReturn

import numba
from numba.core.compiler_lock import global_compiler_lock

from .._compiler.interrupts import holding_interrupts
from .._compiler.policy import KernelCompiler
from .cache import SignatureCache

DISPATCHERS: list[Any] = []

if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation would inherit a held lock.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def _refuse_without_jit(*_: Any) -> NoReturn:
    raise RuntimeError("fastcluster_jit's kernels cannot run as plain Python. Unset NUMBA_DISABLE_JIT.")


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    # Compiling makes so many objects that collecting them meanwhile takes a seventh of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with holding_interrupts():
            yield
    finally:
        if collecting:
            gc.enable()


def cached(dispatcher: Any) -> Any:
    """Compile an `@njit` function for the CPU's feature level, and cache it safely."""
    if numba.config.DISABLE_JIT:
        return _refuse_without_jit
    dispatcher._compiler.pipeline_class, dispatcher._cache = KernelCompiler, SignatureCache(dispatcher.py_func)
    for method in ("_compile_for_args", "compile"):
        setattr(dispatcher, method, _compiling()(getattr(dispatcher, method)))
    DISPATCHERS.append(dispatcher)
    return dispatcher
