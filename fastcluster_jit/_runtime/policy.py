"""The one compile policy for kernel code, as a Numba compiler pipeline.

- Kernels own no arrays, so they have no reference counts, which threads would contend for.
- There is no fastmath: sums keep their written order, and NaN stays visible.
- An index is never negative, so it is not wrapped around.
- Vectors are explicit, so LLVM neither unrolls nor vectorises loops. Most are too short to gain.
- Code is optimised once, in the finished kernel, and not again for each helper on the way up.
"""

import functools
import gc
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import compiler, lowering
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import register_pass
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering

from .interrupts import allow_interrupt


def _with_unsigned_index(signature: Any) -> Any:
    array, index, *value = signature.args
    parts = tuple(index) if isinstance(index, types.BaseTuple) else (index,)
    if not isinstance(array, types.Array) or not all(isinstance(part, types.Integer) for part in parts):
        return signature
    unsigned = types.UniTuple(types.uintp, len(parts)) if isinstance(index, types.BaseTuple) else types.uintp
    return signature.replace(args=(array, unsigned, *value))


class _Lower(lowering.Lower):
    def lower_getitem(self, result_type: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        return super().lower_getitem(result_type, expr, array, index, _with_unsigned_index(signature))

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        return super().lower_setitem(array, index, value, _with_unsigned_index(signature))

    def post_lower(self) -> None:
        super().post_lower()
        module = self.module
        hints = [["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", ir.IntType(32)(1)]]
        loop = module.add_metadata([module.add_metadata(hint) for hint in hints])
        loop.operands = (loop, *loop.operands)  # LLVM wants a loop's metadata to begin with itself.
        order = {block: number for number, block in enumerate(self.function.blocks)}
        for block, number in order.items():
            targets = block.terminator.operands if block.is_terminated else ()
            if any(isinstance(target, ir.Block) and order[target] <= number for target in targets):
                block.terminator.set_metadata("llvm.loop", loop)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "fastcluster_jit_lowering"
    lowering_class = _Lower


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [(_Lowering if step is NativeLowering else step, text) for step, text in manager.passes]
        manager.finalize()
        return [manager]


class _LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def compile_helper(function: Callable[..., Any], arguments: tuple[types.Type, ...]) -> Any:
    """Compile `function` as far as LLVM code that a kernel can link and inline."""
    allow_interrupt()
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.nrt, flags.fastmath, flags.error_model = False, False, "numpy"
    flags.boundscheck = bool(numba.config.BOUNDSCHECK)
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _LinkOnlyLibrary(target.codegen(), function.__qualname__)
    # Compiling makes so many objects that collecting them meanwhile takes a seventh of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library, _Compiler)
    finally:
        if collecting:
            gc.enable()
