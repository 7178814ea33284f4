"""A disk cache that stays right under concurrent writers, upgrades and read-only installs."""

import contextlib
import functools
import hashlib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

from ..simd.target import MACHINE

# Each is told True when a kernel begins to compile, and False when it is done.
COMPILE_LISTENERS: list[Callable[[bool], None]] = []


def _announce(compiling: bool) -> None:
    for listener in list(COMPILE_LISTENERS):
        listener(compiling)


@functools.cache
def _source_digest() -> bytes:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


class SignatureCache(NullCache):
    """Gives every signature, CPU and version of the kernel sources an index file of its own.

    Numba shares one index among a function's signatures, which concurrent writers corrupt, and it
    does not notice a change to a helper in another file.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _files(self, signature: Any) -> FunctionCache:
        config = numba.config
        key = repr((signature, MACHINE, numba.__version__, config.BOUNDSCHECK, config.OPT)).encode()
        named = types.FunctionType(self._function.__code__, self._function.__globals__)
        named.__qualname__ = f"{self._function.__name__}_{hashlib.sha256(_source_digest() + key).hexdigest()[:24]}"
        return FunctionCache(named)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Unpickling a damaged file can raise anything, and compiling again is always right.
        loaded = None
        with contextlib.suppress(Exception):
            # Numba's `load_overload` first imports all that compiling would need, which takes longer than loading.
            rtsys.initialize(target_context)
            loaded = self._files(sig)._load_overload(sig, target_context)
        if loaded is None:
            _announce(True)
        return loaded

    def save_overload(self, sig: Any, data: Any) -> None:
        _announce(False)
        # Numba raises RuntimeError when no folder is writable.
        with contextlib.suppress(OSError, RuntimeError):
            files = self._files(sig)
            files.flush()
            files.save_overload(sig, data)
