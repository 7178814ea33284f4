"""A disk cache of machine code that stays right under concurrent writers, damage, upgrades and read-only installs.

Numba's own shares one index among a function's signatures, which concurrent writers corrupt. It does not notice
damage, or a change to a helper in another file, and it reads no folder that it cannot write.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

from .._atomic import replacing
from .._compiler.linking import level_context
from .._simd.target import LEVEL, TRIPLE
from .._warn import warn

_PACKAGE = Path(__file__).parents[1]
_SOURCE_FOLDERS = "_simd", "_compiler", "_runtime", "*/kernels"

# Each is told True when a kernel begins to compile, and False when it is done.
COMPILE_LISTENERS: list[Callable[[bool], None]] = []


def _announce(compiling: bool) -> None:
    for listener in list(COMPILE_LISTENERS):
        listener(compiling)


def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(path for folder in _SOURCE_FOLDERS for path in _PACKAGE.glob(f"{folder}/*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


_IMPORTED_SOURCE = _source_digest()


def _folders() -> list[Path]:
    chosen = [Path(numba.config.CACHE_DIR, _PACKAGE.name)] if numba.config.CACHE_DIR else []
    return [*chosen, _PACKAGE / "__pycache__", Path(AppDirs("numba", False).user_cache_dir, _PACKAGE.name)]


def _readable_folders() -> Iterator[Path]:
    """Those after a writable one are not read, so that an empty NUMBA_CACHE_DIR is an empty cache."""
    for folder in _folders():
        yield folder
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return


def writable_folder() -> Path | None:
    *_, last = _readable_folders()
    return last if last.is_dir() and os.access(last, os.W_OK) else None


@functools.cache
def _warn_once_of_no_cache() -> None:
    places = ", ".join(map(str, _folders()))
    message = f"Compiled kernels cannot be saved in any of {places}, so each process compiles them again."
    warn(f"{message} Set NUMBA_CACHE_DIR to a writable folder.", UserWarning)


class SignatureCache(NullCache):
    """Gives every signature, feature level and version of the sources its own file: a checksum, then a pickle."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__name__

    def _file_name(self, signature: Any) -> str:
        versions = _IMPORTED_SOURCE, sysconfig.get_config_var("EXT_SUFFIX"), numba.__version__, llvmlite.__version__
        key = repr((signature, versions, TRIPLE, LEVEL, numba.config.BOUNDSCHECK, numba.config.OPT))
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name = self._file_name(sig)
        for folder in _readable_folders():
            try:
                content = (folder / name).read_bytes()
            except OSError:
                continue
            if content[:32] == hashlib.sha256(content[32:]).digest():
                # Numba's cache first imports all that compiling would need, which takes longer than loading.
                rtsys.initialize(target_context)
                return CompileResult._rebuild(level_context(), *pickle.loads(content[32:]))
        _announce(True)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        _announce(False)
        with contextlib.suppress(OSError):
            if _source_digest() == _IMPORTED_SOURCE:  # After an upgrade, modules of both versions may be loaded.
                self._write(self._file_name(sig), serialize.dumps(data._reduce()))

    @staticmethod
    def _write(name: str, payload: bytes) -> None:
        for folder in _readable_folders():
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with replacing(folder / name) as file:
                    file.write(hashlib.sha256(payload).digest() + payload)
                return
        _warn_once_of_no_cache()
