"""Short LLVM code for the commonest operations of kernels. Each returns None for what it leaves to Numba."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .._simd.block import Block
from .._simd.lanes import minimum
from .._simd.tracing import TracedArray, make_array, wrap

_WORD = cgutils.intp_t


class Counter(NamedTuple):
    """The iterator of a range."""

    place: ir.Value
    stop: ir.Value
    step: ir.Value

    def advance(self, builder: ir.IRBuilder) -> tuple[ir.Value, ir.Value]:
        """The next number, and whether it is in the range."""
        number = builder.load(self.place)
        builder.store(builder.add(number, self.step, flags=["nsw"]), self.place)
        if isinstance(self.step, ir.Constant):
            return number, builder.icmp_signed("<" if self.step.constant > 0 else ">", number, self.stop)
        rising = builder.icmp_signed(">", self.step, self.step.type(0))
        return number, builder.select(rising, *(builder.icmp_signed(way, number, self.stop) for way in "<>"))


def _range(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value:
    number = args[0].type
    start, stop, step = (number(0), args[0], number(1)) if len(args) == 1 else (*args, number(1))[:3]
    return cgutils.make_anonymous_struct(builder, [start, stop, step])


def _slice(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value | None:
    if len(args) != 2:
        return None
    defaults = _WORD(0), _WORD(types.intp.maxval)
    ends = [
        end if kind == types.intp else default
        for end, kind, default in zip(args, signature.args, defaults, strict=True)
    ]
    return cgutils.make_anonymous_struct(builder, [*ends, _WORD(1)])


def _length(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value | None:
    is_array = isinstance(signature.args[0], types.Array)
    return TracedArray(context, builder, signature.args[0], args[0]).shape[0].rows[0] if is_array else None


def _extreme(beats: Callable[[Block, Block], Block]) -> Callable[..., ir.Value]:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value:
        best, *others = (wrap(context, builder, signature.return_type, value) for value in args)
        for other in others:
            best = best.with_rows([builder.select(beats(other, best).rows[0], other.rows[0], best.rows[0])])
        return best.rows[0]

    return emit


BUILTINS = {range: _range, slice: _slice, len: _length, min: _extreme(operator.lt), max: _extreme(operator.gt)}


def divide_by_shifting(builder: ir.IRBuilder, operation: Any, left: ir.Value, right: ir.Value) -> ir.Value | None:
    """For signed integers and a constant power of two."""
    divisor = right.constant if isinstance(right, ir.Constant) else 0
    if operation not in (operator.floordiv, operator.mod) or divisor <= 0 or divisor & divisor - 1:
        return None
    if operation is operator.mod:
        return builder.and_(left, left.type(divisor - 1))
    return builder.ashr(left, left.type(divisor.bit_length() - 1))


class Index(NamedTuple):
    """Integers for an array's first axes, and perhaps a slice without a step for the next."""

    numbers: list[Block]
    ends: tuple[Block, Block] | None

    @classmethod
    def of(cls, array: TracedArray, kind: types.Type, value: ir.Value) -> Index:
        context, builder = array.context, array.builder
        whole = not isinstance(kind, types.BaseTuple)
        parts = [(kind, value)] if whole else [(part, builder.extract_value(value, at)) for at, part in enumerate(kind)]
        last = parts.pop()[1] if parts[-1][0] == types.slice2_type else None
        if not all(isinstance(part, types.Integer) for part, _ in parts):
            raise TypeError(f"kernel code indexes by integers and then at most one slice, not by {kind}")
        numbers = [wrap(context, builder, *part) for part in parts]
        if last is None:
            return cls(numbers, None)
        start, stop = (wrap(context, builder, types.intp, builder.extract_value(last, at)) for at in (0, 1))
        return cls(numbers, (start, stop))

    def _check(self, array: TracedArray) -> None:
        if array.context.enable_boundscheck and self.numbers:
            array.require_within(self.numbers, [number + 1 for number in self.numbers])

    def pointer(self, array: TracedArray) -> ir.Value:
        if len(self.numbers) != array.type.ndim:
            raise TypeError("kernel code assigns to one entry at a time")
        self._check(array)
        return array.pointers(self.numbers)[0]

    def view(self, array: TracedArray, kind: types.Array) -> ir.Value:
        self._check(array)
        first, shape, strides = self.numbers, array.shape[len(self.numbers) :], array.strides[len(self.numbers) :]
        if self.ends:
            stop = minimum(self.ends[1], shape[0])
            first = [*first, minimum(self.ends[0], stop)]
            shape[0] = stop - first[-1]
        return make_array(array.context, array.builder, kind, array.pointers(first)[0], shape, strides)
