"""Compiles the functions that get machine code of their own, and caches it on disk."""

import os
from collections.abc import Callable
from typing import Any, NoReturn

import numba
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock

from .cache import SignatureCache
from .interrupts import holding_interrupts

if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation would inherit a held lock.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def _refuse_without_jit(*_: Any) -> NoReturn:
    raise RuntimeError("fastcluster_jit's kernels cannot run as plain Python. Unset NUMBA_DISABLE_JIT.")


def cached(dispatcher: Any) -> Any:
    """Compile and cache an `@njit` function safely."""
    if numba.config.DISABLE_JIT:
        return _refuse_without_jit
    dispatcher._cache = SignatureCache(dispatcher.py_func)
    dispatcher._compile_for_args = holding_interrupts()(dispatcher._compile_for_args)
    return dispatcher


def callback(function: Callable[..., Any], *arguments: Any) -> Any:
    """Compile `function` once, for kernels to call by its address."""
    if numba.config.DISABLE_JIT:
        _refuse_without_jit()
    with holding_interrupts():
        compiled: Any = CFunc(function, (arguments, numba.void), {}, {"error_model": "numpy"})
        compiled._cache = SignatureCache(function)
        compiled.compile()
    return compiled
