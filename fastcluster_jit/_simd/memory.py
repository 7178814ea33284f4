"""Making blocks, and moving them between arrays and registers.

An index is what NumPy's would be, and names the first lane. A column of integers in it picks one
row of the block for each of its entries. Lanes run along the last axis.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .block import I32, INDEX, Block, Literal, Operand, call, common, lane_count, llvm_suffix, llvm_type
from .lanes import minimum
from .target import REGISTER_BYTES
from .tracing import TracedArray, traced


def constant(builder: ir.IRBuilder, dtype: Any, values: Any) -> Block:
    """A block that holds the 2-D array `values`."""
    dtype = np.dtype(dtype)
    rows = np.asarray(values, dtype).tolist()
    kind = llvm_type(dtype, len(rows[0]))
    return Block(builder, dtype, [kind(row if len(row) > 1 else row[0]) for row in rows])


@traced
def zeros(like: Any, height: int, width: Block | int) -> Block:
    """Zeros in the dtype of the array or block `like`."""
    return constant(like.builder, like.dtype, np.zeros((height, lane_count(width))))


@traced
def registers(like: Any, height: int, count: int) -> Block:
    """Zeros, with rows that are `count` registers wide."""
    return zeros(like, height, lane_count(count) * REGISTER_BYTES // like.dtype.itemsize)


@traced
def full_like(like: Block, value: Operand, dtype: Any = None) -> Block:
    blank = constant(like.builder, like.dtype if dtype is None else dtype, np.zeros((like.height, like.width)))
    return blank.with_rows(common(blank, value)[1].broadcast(like.height, like.width))


@traced
def row_numbers(like: Block) -> Block:
    """The column 0, 1, 2 and so on, as high as `like`."""
    return constant(like.builder, INDEX, np.arange(like.height)[:, None])


@traced
def lane_numbers(like: Block) -> Block:
    return constant(like.builder, np.int32, np.arange(like.width)[None])


def _pointers(array: TracedArray, index: Any, width: int, count: Operand) -> list[ir.Value]:
    given = index if isinstance(index, tuple) else (index,)
    parts = [part if isinstance(part, Block) else Literal(array.builder, part) for part in given]
    if array.context.enable_boundscheck:
        lanes = Literal(array.builder, width) if count is None else minimum(count + Literal(array.builder, 0), width)
        array.require_within(parts, [*(part + 1 for part in parts[:-1]), parts[-1] + lanes])
    vectors = llvm_type(array.dtype, width).as_pointer()
    return [array.builder.bitcast(pointer, vectors) for pointer in array.pointers(parts)]


def _masked(action: str, block: Block, pointer: ir.Value, value: ir.Value, count: Operand) -> ir.Value:
    mask = (lane_numbers(block) < count).rows[0]
    name = f"llvm.masked.{action}.{llvm_suffix(block.dtype, block.width)}.p0"
    if action == "load":
        return call(block.builder, name, value.type, pointer, I32(1), mask, value)
    return call(block.builder, name, ir.VoidType(), value, pointer, I32(1), mask)


def _access(like: Block, count: Operand, emit: Callable[[bool], list[ir.Value]]) -> list[ir.Value]:
    """`emit` makes a whole access or a masked one. Before AVX-512 masks are slow, so a test avoids most of them."""
    if count is None or REGISTER_BYTES == 64:
        return emit(count is None)
    builder, outcomes = like.builder, []
    with builder.if_else((constant(builder, INDEX, [[like.width]]) - count <= 0).rows[0], likely=True) as ways:
        for way, whole in zip(ways, (True, False), strict=True):
            with way:
                outcomes.append((emit(whole), builder.block))
    merged = [builder.phi(row.type) for row in outcomes[0][0]]
    for rows, origin in outcomes:
        for phi, row in zip(merged, rows, strict=True):
            phi.add_incoming(row, origin)
    return merged


@traced
def load(array: TracedArray, index: Any, like: Block | int = 1, count: Operand = None) -> Block:
    """Rows as wide as `like`. Only the first `count` lanes are read, and the rest are zero."""
    blank = zeros(array, 1, like)
    pointers = _pointers(array, index, blank.width, count)

    def read(whole: bool) -> list[ir.Value]:
        if whole:
            return [array.builder.load(pointer, align=1) for pointer in pointers]
        return [_masked("load", blank, pointer, blank.rows[0], count) for pointer in pointers]

    return blank.with_rows(_access(blank, count, read))


def load_flat(matrix: TracedArray, row: Block, width: int) -> Block:
    """`width` entries from the start of a row on, through the rows that follow it."""
    first = _pointers(matrix, (row, 0), 1, None)[0]
    pointer = matrix.builder.bitcast(first, llvm_type(matrix.dtype, width).as_pointer())
    return Block(matrix.builder, matrix.dtype, [matrix.builder.load(pointer, align=1)])


@traced
def store(array: TracedArray, index: Any, block: Block, count: Operand = None) -> None:
    """Write the first `count` lanes, or all, in the array's dtype. Earlier rows win an overlap."""
    block = block.astype(array.dtype)
    pointers = _pointers(array, index, block.width, count)

    def write(whole: bool) -> list[ir.Value]:
        for pointer, row in reversed(list(zip(pointers, block.rows, strict=True))):
            if whole:
                array.builder.store(row, pointer, align=1)
            else:
                _masked("store", block, pointer, row, count)
        return []

    _access(block, count, write)


@traced
def item_bytes(array: TracedArray) -> Block:
    """Unlike `itemsize`, it is known while compiling."""
    return constant(array.builder, INDEX, [[array.dtype.itemsize]])


@traced
def address_of(array: TracedArray) -> Block:
    return Block(array.builder, INDEX, [array.builder.ptrtoint(array.field("data"), llvm_type(INDEX))])


@traced
def prefetch(addresses: Block) -> None:
    """Ask for a cache line for each row. It is harmless if there is no such address."""
    for address in addresses.rows:
        pointer = addresses.builder.inttoptr(address, cgutils.voidptr_t)
        call(addresses.builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(2), I32(1))


@traced
def line_offsets(like: Block) -> Block:
    """A column with the offset of each cache line in a row of `like`."""
    return constant(like.builder, INDEX, np.arange(0, like.width * like.dtype.itemsize, 64)[:, None])


Ahead = tuple[Any, ...]  # An address to prefetch, and the bytes to go on at each step. Empty for none.


@traced
def read_ahead(ahead: Ahead, step: Block) -> None:
    """A CPU drops prefetches that come in bursts, so an inner loop asks for one line at each step."""
    if ahead:
        prefetch(ahead[0] + ahead[1] * step)


@traced
def advance(ahead: Ahead, n_steps: Block) -> Ahead:
    return ahead and (ahead[0] + ahead[1] * n_steps, ahead[1])
