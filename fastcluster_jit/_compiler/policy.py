"""The one compile policy for kernel code.

- Kernels own no arrays, so they have no reference counts, which threads would contend for.
- There is no fastmath: sums keep their written order, and NaN stays visible.
- An index is never negative, so it is not wrapped around.
- Vectors are explicit, so LLVM neither unrolls nor vectorises loops. Most are too short to gain.
- Helpers are inlined into the `run` of a task, and code is optimised once, in the finished kernel.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler
from numba.core.callconv import create_error_model
from numba.core.targetconfig import ConfigStack

from .inference import Typed, infer
from .interrupts import allow_interrupt
from .linking import Unit, level_context
from .lowering import Lowering
from .records import RecordType

_numbers = itertools.count()


class KernelCompiler(compiler.Compiler):
    """Numba's usual pipeline, for the functions that Python calls."""

    def __init__(self, typing_context: Any, context: Any, *others: Any) -> None:
        super().__init__(typing_context, level_context(), *others)


class _Needs(list[Any]):
    """Stands in for a library while a helper is lowered."""

    add_linking_library = list.append


class Helper(NamedTuple):
    name: str
    prototype: ir.FunctionType
    can_fail: bool
    unit: Unit

    def declare(self, context: Any, module: ir.Module) -> ir.Function:
        context.add_linking_libs([self.unit])
        return cgutils.get_or_insert_function(module, self.prototype, self.name)

    def call(self, context: Any, builder: ir.IRBuilder, arguments: Sequence[ir.Value]) -> ir.Value:
        outcome = builder.call(self.declare(context, builder.module), arguments)
        if self.can_fail:
            with cgutils.if_unlikely(builder, builder.extract_value(outcome, 0)):
                context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
        return builder.extract_value(outcome, 1)


def _flags() -> compiler.Flags:
    """Numba's own functions that a helper calls inherit these."""
    flags = compiler.Flags()
    flags.nrt, flags.fastmath, flags.error_model = False, False, "numpy"
    return flags


@functools.cache
def _helper_context() -> Any:
    context = level_context()
    checks, errors = bool(numba.config.BOUNDSCHECK), create_error_model("numpy", context)
    return context.subtarget(enable_nrt=False, enable_boundscheck=checks, error_model=errors)


@functools.cache
def type_helper(function: Callable[..., Any], arguments: tuple[types.Type, ...]) -> Typed:
    allow_interrupt()
    with ConfigStack().enter(_flags()):
        return infer(function, arguments)


@functools.cache
def compile_helper(function: Callable[..., Any], arguments: tuple[types.Type, ...]) -> Helper:
    """Compile `function` as far as LLVM code that a kernel can link and inline."""
    typed, context, needs = type_helper(function, arguments), _helper_context(), _Needs()
    allow_interrupt()
    module = context.create_module(function.__qualname__)
    lowering = Lowering(context, typed, module, f"{function.__qualname__}.{next(_numbers)}")
    with ConfigStack().enter(_flags()), context.push_code_library(needs):
        lowering.lower()
    defined = lowering.function
    defined.linkage = "linkonce_odr"
    is_task = function.__name__ == "run" and isinstance(arguments[0], RecordType)
    defined.attributes.add("noinline" if is_task else "alwaysinline")
    if is_task:  # No store changes a record, so its fields can be read once, ahead of loops.
        defined.args[0].add_attribute("noalias")
        defined.args[0].attributes.dereferenceable = context.get_abi_sizeof(
            context.data_model_manager[arguments[0]].struct
        )
    unit = Unit(llvm.parse_assembly(str(module)), needs)
    return Helper(defined.name, defined.function_type, lowering.builder.can_fail, unit)


def entry_address(
    context: Any, builder: ir.IRBuilder, function: Callable[..., Any], arguments: Sequence[Any]
) -> ir.Value:
    """The address of machine code for a helper, which `call_address` can call from any kernel."""
    helper, module = compile_helper(function, tuple(arguments)), builder.module
    entry = ir.Function(module, ir.FunctionType(cgutils.bool_t, helper.prototype.args), module.get_unique_name("entry"))
    entry.linkage = "internal"
    body = ir.IRBuilder(entry.append_basic_block())
    body.ret(body.extract_value(body.call(helper.declare(context, module), entry.args), 0))
    return builder.ptrtoint(entry, cgutils.intp_t)


def call_address(builder: ir.IRBuilder, address: ir.Value, arguments: Sequence[ir.Value]) -> ir.Value:
    """Returns whether it failed."""
    entry = ir.FunctionType(cgutils.bool_t, [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(address, entry.as_pointer()), arguments)
