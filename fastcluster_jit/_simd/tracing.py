"""Makes functions on `Block` callable from Numba kernels.

A `@traced` function is plain Python that runs while the kernel compiles: its loops unroll, and
what it does to its blocks becomes inline vector code. It costs no compilation of its own.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import lower_builtin, lower_getattr_generic, models, register_model
from numba.np.numpy_support import as_dtype

from .block import INDEX, Block, Literal, llvm_type

_ARRAY_FIELDS = "meminfo", "parent", "nitems", "itemsize", "data", "shape", "strides"  # As in Numba's model.


class BlockType(types.Type):
    def __init__(self, dtype: np.dtype, height: int, width: int) -> None:
        self.element, self.height, self.width = dtype, height, width
        super().__init__(f"Block({dtype}, {height}, {width})")


@register_model(BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: BlockType) -> None:
        super().__init__(manager, block, ir.ArrayType(llvm_type(block.element, block.width), block.height))


@infer_getattr
class _BlockShape(AttributeTemplate):
    key = BlockType

    def generic_resolve(self, block: BlockType, name: str) -> types.Type | None:
        return types.int64 if name in ("height", "width") else None


@lower_getattr_generic(BlockType)
def _lower_shape(context: Any, builder: ir.IRBuilder, block: BlockType, value: ir.Value, name: str) -> ir.Value:
    return context.get_constant(types.int64, getattr(block, name))


class TracedArray(NamedTuple):
    """A kernel's array, as a traced function sees it."""

    context: Any
    builder: ir.IRBuilder
    type: types.Array
    value: ir.Value

    @property
    def dtype(self) -> np.dtype:
        return as_dtype(self.type.dtype)

    def field(self, name: str) -> ir.Value:
        return self.builder.extract_value(self.value, _ARRAY_FIELDS.index(name))

    def _by_axis(self, name: str) -> list[Block]:
        values = self.field(name)
        return [
            Block(self.builder, INDEX, [self.builder.extract_value(values, axis)]) for axis in range(self.type.ndim)
        ]

    @property
    def shape(self) -> list[Block]:
        return self._by_axis("shape")

    @property
    def strides(self) -> list[Block]:
        return self._by_axis("strides")

    def pointers(self, index: Sequence[Block]) -> list[ir.Value]:
        """One for each row of the index's blocks. Axes that it leaves out are at 0."""
        builder, data, parts = self.builder, self.field("data"), [part.astype(INDEX) for part in index]
        if self.type.layout != "C":
            offset = functools.reduce(operator.add, map(operator.mul, parts, self.strides, strict=False))
            return [cgutils.pointer_add(builder, data, row) for row in offset.rows]
        offset, last = parts[0], None
        for axis, size in enumerate(self.shape[1:] if self.type.ndim > 1 else (), 1):
            offset = offset * size
            if axis < len(parts) and axis == self.type.ndim - 1 and parts[axis].height == 1:
                last = parts[axis]
            elif axis < len(parts):
                offset = offset + parts[axis]
        start = data if last is None else builder.gep(data, last.rows)
        return [builder.gep(start, [row]) for row in offset.rows]

    def require_within(self, starts: Sequence[Block], stops: Sequence[Block]) -> None:
        """The bounds check, for as many axes as are given."""
        faults = [
            (start.astype(INDEX) < 0) | (stop.astype(INDEX) > size)
            for start, stop, size in zip(starts, stops, self.shape, strict=False)
        ]
        with cgutils.if_unlikely(
            self.builder, functools.reduce(self.builder.or_, (row for each in faults for row in each.rows))
        ):
            self.context.call_conv.return_user_exc(self.builder, IndexError, ("access out of bounds",))


def make_array(
    context: Any, builder: ir.IRBuilder, kind: types.Array, data: ir.Value, shape: list[Block], strides: list[Block]
) -> ir.Value:
    """An array that nothing owns."""
    fields = {
        "nitems": functools.reduce(operator.mul, shape).rows[0],
        "itemsize": cgutils.intp_t(as_dtype(kind.dtype).itemsize),
        "data": data,
        "shape": cgutils.pack_array(builder, [size.rows[0] for size in shape]),
        "strides": cgutils.pack_array(builder, [stride.rows[0] for stride in strides]),
    }
    array = context.get_value_type(kind)(None)
    for name, value in fields.items():
        array = builder.insert_value(array, value, _ARRAY_FIELDS.index(name))
    return array


def field_of(context: Any, builder: ir.IRBuilder, kind: types.BaseTuple, value: ir.Value, position: int) -> ir.Value:
    if isinstance(value.type, ir.PointerType):  # A record.
        return context.data_model_manager[kind].get(builder, value, position)
    return builder.extract_value(value, position % len(kind))


def wrap(context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> Any:
    """A kernel's value, as a traced function sees it."""
    if isinstance(kind, BlockType):
        return Block(builder, kind.element, [builder.extract_value(value, row) for row in range(kind.height)])
    if isinstance(kind, types.IntegerLiteral):
        return Literal(builder, kind.literal_value)
    if isinstance(kind, types.Number | types.Boolean):
        return Block(builder, as_dtype(kind), [value])
    if isinstance(kind, types.Array):
        return TracedArray(context, builder, kind, value)
    if isinstance(kind, types.NumberClass):
        return as_dtype(kind.instance_type)
    if isinstance(kind, types.DType):
        return as_dtype(kind.dtype)
    items = [wrap(context, builder, item, field_of(context, builder, kind, value, at)) for at, item in enumerate(kind)]
    return kind.instance_class(*items) if isinstance(kind, types.BaseNamedTuple) else tuple(items)


def _numba_type(result: Any) -> types.Type:
    if result is None:
        return types.none
    if isinstance(result, tuple):
        return types.Tuple([_numba_type(item) for item in result])
    if result.height * result.width == 1:
        return from_dtype(result.dtype)
    return BlockType(result.dtype, result.height, result.width)


def _unwrap(context: Any, builder: ir.IRBuilder, result: Any) -> ir.Value:
    if result is None:
        return context.get_dummy_value()
    if isinstance(result, tuple):
        parts = [_unwrap(context, builder, item) for item in result]
    elif result.height * result.width == 1:
        return result.rows[0]
    else:
        parts = result.rows
    return context.make_tuple(builder, _numba_type(result), parts)


def _expose(function: Callable[..., Any], body: Callable[..., Any], *patterns: tuple[Any, ...]) -> None:
    """Let kernels call `function`, with arguments that match one of `patterns` if any are given."""

    def trace(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> Any:
        return body(*(wrap(context, builder, *argument) for argument in zip(kinds, values, strict=True)))

    @functools.cache
    def signature(kinds: tuple[types.Type, ...]) -> Any:
        # The result's type comes from a trial run whose code is thrown away.
        context = cpu_target.target_context
        prototype = context.call_conv.get_function_type(types.none, ())
        builder = ir.IRBuilder(ir.Function(ir.Module(), prototype, "trial").append_basic_block())
        blanks = [context.get_value_type(kind)(ir.Undefined) for kind in kinds]
        return _numba_type(trace(context, builder, kinds, blanks))(*kinds)

    class Template(AbstractTemplate):
        key = function
        prefer_literal = True

        def generic(self, args: tuple[types.Type, ...], kws: Any) -> Any:
            if kws or (patterns and not any(isinstance(arg, BlockType) for arg in args)):
                return None
            return signature(tuple(args))

    def lower(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
        return _unwrap(context, builder, trace(context, builder, sig.args, args))

    infer_global(function, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Integer constants reach `function` as a `Literal`, other scalars as 1 x 1 blocks."""
    _expose(function, function)
    return function


_BINARY = (BlockType, BlockType), (BlockType, types.Number), (types.Number, BlockType)
for _name in ("add", "sub", "mul", "truediv", "and_", "or_", "xor", "lt", "le", "gt", "ge", "eq", "ne"):
    _expose(getattr(operator, _name), getattr(operator, _name), *_BINARY)
_expose(operator.iadd, operator.add, *_BINARY)
_expose(abs, abs, (BlockType,))
