"""The one compile policy, and records that kernels can call methods on."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import types
from numba.core import boxing
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import models, overload, overload_method, register_model, typeof_impl, unbox

from .cache import SignatureCache

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)

# Kernels own no arrays, so they need no reference counts, which threads would contend for.
# There is no fastmath: sums keep their written order, and NaN stays visible.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_HELPER_OPTIONS = {**_OPTIONS, "forceinline": True, "no_cfunc_wrapper": True}

if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation would inherit a held lock.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def entry_point(function: Callable[..., Any], parallel: bool = False) -> Any:
    """Compile `function` to be called from Python, without the GIL, and cache it on disk."""
    options = {"parallel": True} if parallel else _OPTIONS
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    dispatcher._cache = SignatureCache(function)
    return dispatcher


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile `function` once, for kernels to call by its address, and cache it on disk."""
    compiled = CFunc(function, (signature.args, signature.return_type), {}, {"error_model": "numpy"})
    compiled._cache = SignatureCache(function)
    compiled.compile()
    return compiled


def _with_signature(choose: Callable[..., Any], model: Callable[..., Any]) -> Callable[..., Any]:
    """Numba binds a call's arguments by the signature of the function that chooses the implementation."""
    choose.__signature__ = inspect.signature(model)  # type: ignore[attr-defined]
    return choose


def helper(function: Function) -> Function:
    """Let kernels call `function`."""
    overload(function, jit_options=_HELPER_OPTIONS)(_with_signature(lambda *args: function, function))
    return function


class RecordType(types.NamedTuple):
    pass


register_model(RecordType)(models.TupleModel)
unbox(RecordType)(boxing.unbox_tuple)


def _record_type(value: Any, context: Any) -> RecordType:
    kinds = [typeof_impl(field, context) for field in value]
    # A read-only input must not compile a second copy of a kernel.
    kinds = [kind.copy(readonly=False) if isinstance(kind, types.Array) else kind for kind in kinds]
    return RecordType(kinds, type(value))


_methods: set[str] = set()


def _expose_method(name: str, model: Callable[..., Any]) -> None:
    def choose(record_type: RecordType, *args: types.Type) -> Any:
        return getattr(record_type.instance_class, name, None)

    _methods.add(name)
    overload_method(RecordType, name, jit_options=_HELPER_OPTIONS, strict=False)(_with_signature(choose, model))


def record(cls: Record) -> Record:
    """Let kernels take this `NamedTuple` and call its methods. Each class compiles its own kernel."""
    typeof_impl.register(cls)(_record_type)
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_") and name not in _methods:
            _expose_method(name, member)
    return cls
