"""Links a kernel's helpers into one module, optimises that once, and emits code for the CPU's feature level."""

import functools
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.cpu import CPUContext
from numba.core.registry import cpu_target

from .._simd.target import LEVEL
from .builder import CallConvention


class Unit(NamedTuple):
    """Unoptimised LLVM code that kernels link."""

    module: llvm.ModuleRef
    needs: list[Any]  # Other units, and libraries of Numba's.

    def with_needs(self, found: dict[int, Any]) -> None:
        """Add it to `found`, after all that it needs."""
        for need in self.needs:
            if id(need) not in found and isinstance(need, Unit):
                need.with_needs(found)
            found.setdefault(id(need), need)
        found[id(self)] = self


class _Library(JITCodeLibrary):
    def add_linking_library(self, library: Any) -> None:
        if not isinstance(library, Unit):
            return super().add_linking_library(library)
        found: dict[int, Any] = {}
        library.with_needs(found)
        # The linker takes only what has been called so far, so callers go first.
        for need in reversed(found.values()):
            self._units.append(need) if isinstance(need, Unit) else super().add_linking_library(need)

    @functools.cached_property
    def _units(self) -> list[Unit]:
        return []

    def finalize(self) -> None:
        for unit in self._units:
            self._final_module.link_in(unit.module, preserve=True)
        super().finalize()

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        # Higher levels take longer, and kernels run no faster.
        builder = self._codegen._pass_builder(opt=1, loop_vectorize=False, slp_vectorize=False)
        builder.getModulePassManager().run(self._final_module, builder)


class _Codegen(JITCPUCodegen):
    _library_class = _Library

    def _get_host_cpu_name(self) -> str:
        return LEVEL.cpu

    def _get_host_cpu_features(self) -> str:
        return LEVEL.features


class _Context(CPUContext):
    @property
    def call_conv(self) -> CallConvention:
        return CallConvention(self)


@functools.cache
def level_context() -> Any:
    """Numba's CPU context, but for the feature level and not for the very CPU."""
    context = cpu_target.target_context.subtarget(_internal_codegen=_Codegen("fastcluster_jit"))
    context.__class__ = _Context
    return context
