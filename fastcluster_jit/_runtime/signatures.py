"""Names compiled kernels, so that another process can compile them for a CPU that it could not run them on."""

import importlib
from collections.abc import Iterable
from typing import NamedTuple

import numba
from numba import types

from .._compiler.records import RecordType
from .._simd.target import Level
from .entry import DISPATCHERS


class Kernel(NamedTuple):
    module: str
    name: str
    arguments: tuple[types.Type, ...]

    @property
    def starts_threads(self) -> bool:
        return bool(getattr(importlib.import_module(self.module), self.name).targetoptions.get("parallel"))

    def compile(self) -> None:
        getattr(importlib.import_module(self.module), self.name).compile(self.arguments)


def in_use() -> set[Kernel]:
    return {Kernel(each.__module__, each.__name__, arguments) for each in DISPATCHERS for arguments in each.signatures}


def _with_digits(kind: types.Type, digits: types.Type) -> types.Type:
    if isinstance(kind, RecordType):
        return RecordType([_with_digits(field, digits) for field in kind], kind.instance_class)
    return (
        kind.copy(dtype=digits) if isinstance(kind, types.Array) and kind.dtype in (types.int8, types.int16) else kind
    )


def for_level(kernels: Iterable[Kernel], level: Level) -> list[Kernel]:
    """Levels call the same kernels, but for the digits of the screen, which are their only int8 or int16 arrays."""
    found = {
        kernel._replace(arguments=tuple(_with_digits(kind, getattr(types, digits)) for kind in kernel.arguments))
        for kernel in kernels
        for digits in level.dot_digits
    }
    return sorted(found, key=repr)


def environment_for(level: Level) -> dict[str, str]:
    """The variables that make a new process compile for this level, into this process's cache."""
    return {
        "NUMBA_CPU_NAME": level.cpu,
        "NUMBA_CPU_FEATURES": level.features,
        "NUMBA_CACHE_DIR": str(numba.config.CACHE_DIR),
    }
