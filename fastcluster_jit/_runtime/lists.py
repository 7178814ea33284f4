"""Turns masks into lists of positions."""

import numpy as np
from llvmlite import ir

from .._simd.block import Block, call
from .._simd.lanes import count_bits, lowest_bit
from .._simd.memory import lane_numbers, store, zeros
from .._simd.target import REGISTER_BYTES
from .._simd.tracing import TracedArray, traced
from .helpers import helper


def _append_by_compressing(places: TracedArray, count: Block, first: Block, mask: Block) -> Block:
    builder, blank = count.builder, zeros(places, 1, 16)
    for start in range(0, 64, 16):
        part = (mask >> start) & 0xFFFF
        lanes = builder.bitcast(part.astype(np.int16).rows[0], ir.VectorType(ir.IntType(1), 16))
        numbers = (lane_numbers(blank) + (first + start)).rows[0]
        packed = call(builder, "llvm.x86.avx512.mask.compress.v16i32", numbers.type, numbers, blank.rows[0], lanes)
        store(places, count, blank.with_rows([packed]))
        count = count + count_bits(part)
    return count


def _append_one_by_one(places: np.ndarray, count: int, first: int, mask: int) -> int:
    while mask:
        places[count] = first + lowest_bit(mask)
        mask &= mask - 1
        count += 1
    return count


# append_bits(places, count, first, mask) writes `first` plus the number of each set bit to the int32 `places`,
# from `count` on, and returns the new count. `places` needs a register to spare.
append_bits = traced(_append_by_compressing) if REGISTER_BYTES == 64 else helper(_append_one_by_one)
