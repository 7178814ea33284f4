"""Compiles the functions that get machine code of their own, and caches it on disk."""

import os
from collections.abc import Callable
from typing import Any

import numba
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock

from .cache import SignatureCache

if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation would inherit a held lock.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def cached(dispatcher: Any) -> Any:
    """Cache an `@njit` function safely."""
    dispatcher._cache = SignatureCache(dispatcher.py_func)
    return dispatcher


def callback(function: Callable[..., Any], *arguments: Any) -> Any:
    """Compile `function` once, for kernels to call by its address."""
    compiled: Any = CFunc(function, (arguments, numba.void), {}, {"error_model": "numpy"})
    compiled._cache = SignatureCache(function)
    compiled.compile()
    return compiled
