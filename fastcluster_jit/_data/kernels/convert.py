"""Reads rows of any numeric dtype, byte order and strides as float32 or float64.

The layout is data, not a type, so a new layout compiles nothing.
"""

import ctypes
import functools
import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from ..._compiler.policy import call_address, entry_address
from ..._runtime.entry import cached
from ..._runtime.helpers import helper
from ..._simd.across import deinterleave, max_lanes, sum_lanes, transpose
from ..._simd.block import Block, Literal, intrinsic_lanewise, lane_count, llvm_type
from ..._simd.lanes import bits, cast, maximum, minimum, multiply_add, where
from ..._simd.memory import lane_numbers, load, row_numbers, store, zeros
from ..._simd.target import REGISTER_BYTES
from ..._simd.tracing import TracedArray, traced

FORMATS = ("f4", "f8", "u1", "i1", "f2", "V2", "u2", "i2", "u4", "i4", "u8", "i8", "b1")  # V2 is bfloat16.
_FLOAT32, _FLOAT64, _UINT8 = range(3)
_N_VECTOR_FORMATS = 6
_SWAPPED = 16

# The words of a layout.
CONVERTER, ADDRESS, TILE_STRIDE, ROW_STRIDE, COLUMN_STRIDE, FORMAT, ITEMSIZE, AFFINE, UNIT = range(9)
_LAYOUT_WORDS = 9

TILE = 64  # Rows per tile on every CPU, so that one 64-bit word has a bit for each.


def _half_to_float(half: Block) -> Block:
    if REGISTER_BYTES > 16:
        return half.view(np.float16).astype(np.float32)
    # By hand, because CPUs without F16C would need a runtime library.
    word = half.astype(np.int32)
    magnitude = ((word & 0x7FFF) << 13).view(np.float32) * 2.0**112
    special = (((word & 0x3FF) << 13) | (0xFF << 23)).view(np.float32)
    return where((word & 0x7C00) == 0x7C00, special, magnitude) * (1 - (word >> 15) * 2).astype(np.float32)


def _to_float(raw: Block, name: str) -> Block:
    """float32 if that is exact, and otherwise float64."""
    if name == "f2":
        return _half_to_float(raw)
    if name == "V2":
        return (raw.astype(np.uint32) << 16).view(np.float32)
    if name == "b1":
        return minimum(raw, 1).astype(np.float32)  # NumPy takes any byte but 0 for True.
    return raw.view(np.dtype(name)).astype(np.float32 if name == "f4" or raw.dtype.itemsize < 4 else np.float64)


def _vectors(addresses: Block, dtype: np.dtype, width: int) -> Block:
    builder, pointer = addresses.builder, llvm_type(dtype, width).as_pointer()
    return Block(builder, dtype, [builder.load(builder.inttoptr(row, pointer), align=1) for row in addresses.rows])


def _read(address: Block, form: Block, dtype: np.dtype, width: int, codes: list[int]) -> Block:
    """`width` consecutive numbers as `dtype`. Their format is one of `codes`."""
    builder, codes = address.builder, [operator.index(form)] if isinstance(form, Literal) else codes
    cases, done = [builder.append_basic_block() for _ in codes], builder.append_basic_block()
    switch = builder.switch(form.rows[0], cases[0])
    builder.position_at_end(done)
    result = builder.phi(llvm_type(dtype, width))
    for code, case in zip(codes, cases, strict=True):
        switch.add_case(code, case)
        builder.position_at_end(case)
        name = FORMATS[code % _SWAPPED]
        raw = _vectors(address, np.dtype(f"u{name[1]}"), width)
        raw = intrinsic_lanewise("bswap", raw) if code >= _SWAPPED else raw
        result.add_incoming(_to_float(raw, name).astype(dtype).rows[0], case)
        builder.branch(done)
    builder.position_at_end(done)
    return Block(builder, dtype, [result])


@traced
def _element(address: Block, form: Block, out: TracedArray) -> Block:
    swapped = [_SWAPPED + code for code, name in enumerate(FORMATS) if name[1] != "1"]
    return _read(address, form, out.dtype, 1, [*range(len(FORMATS)), *swapped])


@traced
def _sixteen(address: Block, form: Block, out: TracedArray) -> Block:
    return _read(address, form, out.dtype, 16, list(range(_N_VECTOR_FORMATS)))


@traced
def _eight_rows(column_addresses: Block, dtype: np.dtype, out: TracedArray) -> Block:
    return _vectors(column_addresses, dtype, 8).astype(out.dtype)


@helper
def _copy_rows(layout: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    """Adjacent columns are read as vectors, and so are adjacent rows of floats."""
    address, tile_stride, form, itemsize = layout[ADDRESS], layout[TILE_STRIDE], layout[FORMAT], layout[ITEMSIZE]
    row_stride, column_stride = layout[ROW_STRIDE], layout[COLUMN_STRIDE]
    n_in_vectors = out.shape[1] & -16 if form < _N_VECTOR_FORMATS and column_stride == itemsize else 0
    (count, n_columns), row, eight = out.shape, 0, zeros(out, 8, 8)
    while row < count:
        first = positions[row]
        start = address + first // TILE * tile_stride + first % TILE * row_stride
        by_column = form <= _FLOAT64 and row_stride == itemsize and row + 8 <= count and first % TILE <= TILE - 8
        if by_column and not bits(load(positions, row, 8) != lane_numbers(eight) + first):
            for column in range(0, n_columns, 8):
                addresses = minimum(column + row_numbers(eight), n_columns - 1) * column_stride + start
                columns = _eight_rows(addresses, np.float64, out) if form else _eight_rows(addresses, np.float32, out)
                store(out, (row + row_numbers(eight), column), transpose(columns), n_columns - column)
            row += 8
            continue
        for column in range(0, n_in_vectors, 16):
            store(out, (row, column), _sixteen(start + column * itemsize, form, out))
        # For the usual formats, a constant takes the switch out of the loop.
        if form == _UINT8:
            for column in range(n_in_vectors, n_columns):
                out[row, column] = _element(start + column * column_stride, _UINT8, out)
        elif form == _FLOAT32:
            for column in range(n_in_vectors, n_columns):
                out[row, column] = _element(start + column * column_stride, _FLOAT32, out)
        elif form == _FLOAT64:
            for column in range(n_in_vectors, n_columns):
                out[row, column] = _element(start + column * column_stride, _FLOAT64, out)
        else:
            for column in range(n_in_vectors, n_columns):
                out[row, column] = _element(start + column * column_stride, form, out)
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
def _shifts_and_scales(address: Block, count: int) -> tuple[Block, Block]:
    pairs = _vectors(address, np.dtype(np.float64), 2 * lane_count(count))
    both = deinterleave(pairs, zeros(pairs, 2, count))
    return both[0], both[1]


@helper
def _rescale(out: np.ndarray, row: int, affine: int) -> None:
    for column in range(0, out.shape[1] & -8, 8):
        shifts, scales = _shifts_and_scales(affine + 16 * column, 8)
        store(out, (row, column), (cast(load(out, (row, column), 8), shifts) - shifts) * scales)
    for column in range(out.shape[1] & -8, out.shape[1]):
        shift, scale = _shifts_and_scales(affine + 16 * column, 1)
        out[row, column] = (out[row, column] - shift) * scale


def _convert(layout: np.ndarray, positions: np.ndarray, count: int, out: np.ndarray) -> None:
    _copy_rows(layout, positions, out[:count])
    affine, unit = layout[AFFINE], layout[UNIT]
    for row in range(count if unit or affine else 0):
        if affine:
            _rescale(out, row, affine)
        if unit:
            _normalise(out, row)


@intrinsic
def _address(typing_context: Any, out: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return entry_address(context, builder, _convert, (types.int64[::1], types.int32[::1], types.int64, out))

    return types.int64(out), generate


@cached
@njit(no_cfunc_wrapper=True, _nrt=False)
def load_converter(out: np.ndarray) -> int:
    return _address(out)


@functools.cache
def converter(dtype: np.dtype) -> int:
    return load_converter(np.empty((2, 2), dtype))


class _Layout(ctypes.c_int64 * _LAYOUT_WORDS):  # type: ignore[misc]
    """Keeps alive the arrays that its words point into."""

    arrays: tuple[np.ndarray | None, ...]


def describe(array: np.ndarray, dtype: np.dtype, affine: np.ndarray | None, unit: bool) -> np.ndarray:
    """The layout that reads `array`, which is (n, d) or packed as (n_tiles, d, TILE), as `dtype`.

    Each row of `affine` is a column's shift and scale. Rows are then scaled to unit length if `unit`.
    """
    form = FORMATS.index(array.dtype.str[1:]) + (0 if array.dtype.isnative else _SWAPPED)
    tile_stride = array.strides[0] * (1 if array.ndim == 3 else TILE)
    strides = tile_stride, array.strides[2 if array.ndim == 3 else 0], array.strides[1]
    affine_address = 0 if affine is None else affine.ctypes.data
    layout = _Layout(converter(dtype), array.ctypes.data, *strides, form, array.itemsize, affine_address, unit)
    layout.arrays = array, affine
    return np.frombuffer(layout, np.int64)


@intrinsic
def convert(typing_context: Any, layout: Any, positions: Any, count: Any, out: Any) -> Any:
    """Write the rows at the first `count` positions to the first rows of `out`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        call_address(builder, builder.load(TracedArray(context, builder, layout, args[0]).field("data")), args)
        return context.get_dummy_value()

    return types.none(layout, positions, types.int64, out), generate
