"""Reads rows of any numeric dtype, byte order and strides as float32 or float64.

The layout is data, not a type, so a new layout compiles nothing.
"""

import ctypes
import functools
import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._runtime.entry import callback
from ..._runtime.helpers import helper
from ..._simd.across import deinterleave, max_lanes, sum_lanes, transpose
from ..._simd.block import Block, call, llvm_type
from ..._simd.lanes import bits, cast, maximum, minimum, multiply_add, where
from ..._simd.memory import lane_numbers, load, row_numbers, store, zeros
from ..._simd.tracing import traced

FORMATS = ("f4", "f8", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "b1", "V2")  # The last is bfloat16.
_SWAPPED = 16

# The words of a layout.
CONVERTER, ADDRESS, TILE_STRIDE, ROW_STRIDE, COLUMN_STRIDE, N_COLUMNS, FORMAT, AFFINE, UNIT = range(9)
_LAYOUT_WORDS = 9

TILE = 64  # Rows per tile on every CPU, so that one 64-bit word has a bit for each.


def _half_to_double(half: Block) -> Block:
    # By hand, because CPUs without F16C would need a runtime library.
    word = half.astype(np.int64)
    magnitude = ((word & 0x7FFF) << 42).view(np.float64) * 2.0**1008
    special = (((word & 0x3FF) << 42) | (0x7FF << 52)).view(np.float64)
    return where((word & 0x7C00) == 0x7C00, special, magnitude) * (1 - (word >> 15) * 2)


def _to_double(raw: Block, name: str) -> Block:
    if name == "f2":
        return _half_to_double(raw)
    if name == "V2":
        return (raw.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
    # NumPy takes any byte but 0 for True.
    return minimum(raw.astype(np.float64), 1) if name == "b1" else raw.view(np.dtype(name)).astype(np.float64)


@intrinsic
def _element(typing_context: Any, address: Any, form: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        result = cgutils.alloca_once(builder, ir.DoubleType())
        done = builder.append_basic_block()
        switch = builder.switch(args[1], done)
        for number, name in enumerate(FORMATS):
            dtype = np.dtype(name)
            raw_dtype = np.dtype(f"u{dtype.itemsize}")
            for swapped in (0, _SWAPPED)[: dtype.itemsize]:
                case = builder.append_basic_block()
                switch.add_case(number + swapped, case)
                builder.position_at_end(case)
                word = builder.load(builder.inttoptr(args[0], llvm_type(raw_dtype).as_pointer()), align=1)
                if swapped:
                    word = call(builder, f"llvm.bswap.{word.type}", word.type, word)
                builder.store(_to_double(Block(builder, raw_dtype, [word]), name).rows[0], result)
                builder.branch(done)
        builder.position_at_end(done)
        return builder.load(result)

    return types.float64(types.int64, types.int64), generate


def _vectors(addresses: Block, dtype: np.dtype, width: int) -> Block:
    builder, pointer = addresses.builder, llvm_type(dtype, width).as_pointer()
    return Block(builder, dtype, [builder.load(builder.inttoptr(row, pointer), align=1) for row in addresses.rows])


@traced
def _sixteen(address: Block, dtype: np.dtype) -> Block:
    return _vectors(address, dtype, 16)


@traced
def _eight_rows(column_addresses: Block, dtype: np.dtype) -> Block:
    return transpose(_vectors(column_addresses, dtype, 8))


@helper
def _copy_rows(
    layout: np.ndarray, form: int, dtype: Any, itemsize: int, positions: np.ndarray, out: np.ndarray
) -> None:
    """Columns or rows that are `itemsize` apart are read as vectors of `dtype`."""
    address, tile_stride = layout[ADDRESS], layout[TILE_STRIDE]
    row_stride, column_stride = layout[ROW_STRIDE], layout[COLUMN_STRIDE]
    n_in_vectors = out.shape[1] & -16 if itemsize and column_stride == itemsize else 0
    (count, n_columns), row, eight = out.shape, 0, zeros(out, 8, 8)
    while row < count:
        first = positions[row]
        start = address + first // TILE * tile_stride + first % TILE * row_stride
        by_column = itemsize >= 4 and row_stride == itemsize and row + 8 <= count and first % TILE <= TILE - 8
        if by_column and not bits(load(positions, row, 8) != lane_numbers(eight) + first):
            for column in range(0, n_columns, 8):
                addresses = minimum(column + row_numbers(eight), n_columns - 1) * column_stride + start
                store(out, (row + row_numbers(eight), column), _eight_rows(addresses, dtype), n_columns - column)
            row += 8
            continue
        for column in range(0, n_in_vectors, 16):
            store(out, (row, column), _sixteen(start + column * itemsize, dtype))
        for column in range(n_in_vectors, n_columns):
            out[row, column] = _element(start + column * column_stride, form)
        row += 1


@helper
def _normalise(out: np.ndarray, row: int) -> None:
    n_columns = out.shape[1]
    largest = cast(zeros(out, 1, 16), np.float64)
    squares = largest
    for column in range(0, n_columns, 16):
        values = cast(load(out, (row, column), largest, n_columns - column), np.float64)
        largest = maximum(abs(values), largest)
        squares = multiply_add(values, values, squares)
    total, first_scale = sum_lanes(squares), 1.0
    if not 1e-280 < total < 1e280:
        first_scale = 2.0**600 if max_lanes(largest) < 1 else 2.0**-600
        total = 0.0
        for column in range(n_columns):
            value = out[row, column] * first_scale
            total += value * value
    if 0 < total < math.inf:
        scale = 1 / math.sqrt(total)
        for column in range(0, n_columns, 16):
            values = cast(load(out, (row, column), largest, n_columns - column), np.float64)
            store(out, (row, column), values * first_scale * scale, n_columns - column)


@traced
def _shifts_and_scales(address: Block) -> tuple[Block, Block]:
    pairs = _vectors(address, np.dtype(np.float64), 16)
    both = deinterleave(pairs, zeros(pairs, 2, 8))
    return both[0], both[1]


@helper
def _rescale(out: np.ndarray, row: int, affine: int) -> None:
    for column in range(0, out.shape[1] & -8, 8):
        shifts, scales = _shifts_and_scales(affine + 16 * column)
        store(out, (row, column), (cast(load(out, (row, column), 8), shifts) - shifts) * scales)
    for column in range(out.shape[1] & -8, out.shape[1]):
        shift, scale = _element(affine + 16 * column, 1), _element(affine + 16 * column + 8, 1)
        out[row, column] = (out[row, column] - shift) * scale


def _convert(layout_pointer: Any, positions_pointer: Any, count: int, out_pointer: Any) -> None:
    layout = numba.carray(layout_pointer, _LAYOUT_WORDS)
    positions = numba.carray(positions_pointer, count)
    n_columns, form = layout[N_COLUMNS], layout[FORMAT]
    out = numba.carray(out_pointer, (count, n_columns))
    # A constant format takes the switch out of the loop.
    if form == 0:
        _copy_rows(layout, 0, np.float32, 4, positions, out)
    elif form == 1:
        _copy_rows(layout, 1, np.float64, 8, positions, out)
    elif form == 2:
        _copy_rows(layout, 2, np.uint8, 1, positions, out)
    else:
        _copy_rows(layout, form, np.uint8, 0, positions, out)
    affine = layout[AFFINE]
    for row in range(count):
        if layout[UNIT]:
            _normalise(out, row)
        if affine:
            _rescale(out, row, affine)


@functools.cache
def converter(dtype: np.dtype) -> Any:
    pointers = [types.CPointer(element) for element in (types.int64, types.int32, numba.from_dtype(dtype))]
    return callback(_convert, pointers[0], pointers[1], types.int64, pointers[2])


class _Layout(ctypes.c_int64 * _LAYOUT_WORDS):  # type: ignore[misc]
    """Keeps alive the arrays that its words point into."""

    arrays: tuple[np.ndarray | None, ...]


def describe(array: np.ndarray, dtype: np.dtype, affine: np.ndarray | None, unit: bool) -> np.ndarray:
    """The layout that reads `array`, which is (n, d) or packed as (n_tiles, d, TILE), as `dtype`.

    Rows are scaled to unit length if `unit`. Each row of `affine` is a column's shift and scale.
    """
    form = FORMATS.index(array.dtype.str[1:]) + (0 if array.dtype.isnative else _SWAPPED)
    tile_stride = array.strides[0] * (1 if array.ndim == 3 else TILE)
    strides = tile_stride, array.strides[2 if array.ndim == 3 else 0], array.strides[1]
    affine_address = 0 if affine is None else affine.ctypes.data
    layout = _Layout(converter(dtype).address, array.ctypes.data, *strides, array.shape[1], form, affine_address, unit)
    layout.arrays = array, affine
    return np.frombuffer(layout, np.int64)


@intrinsic
def convert(typing_context: Any, layout: Any, positions: Any, count: Any, out: Any) -> Any:
    """Write the rows at the first `count` positions to the first rows of `out`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        values = [
            context.make_array(kind)(context, builder, arg).data if isinstance(kind, types.Array) else arg
            for kind, arg in zip(signature.args, args, strict=True)
        ]
        prototype = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(builder.load(values[0]), prototype.as_pointer()), values)
        return context.get_dummy_value()

    return types.none(layout, positions, types.int64, out), generate
