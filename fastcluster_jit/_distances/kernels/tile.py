"""The distance tile, and the packing that feeds it.

A panel holds points column by column, so that points run along the lanes. The tile takes a strip
of a panel and a few other points, broadcast, and keeps the costs of all pairs in registers, as the
microkernel of a matrix product does (Goto and van de Geijn 2008).
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime.helpers import helper
from ..._simd.across import deinterleave, keep_least, transpose
from ..._simd.block import Block
from ..._simd.lanes import bits, cast, minimum, where
from ..._simd.memory import (
    Ahead,
    advance,
    full_like,
    lane_numbers,
    load,
    load_flat,
    read_ahead,
    registers,
    row_numbers,
    store,
    zeros,
)
from ..._simd.target import REGISTER_BYTES, REGISTER_COUNT
from ..._simd.tracing import TracedArray, traced
from .norms import Norm, add_term


class StripReader(NamedTuple):
    """Where a kernel locates a tile of rows, as `Rows.open` gives it, and packs one strip of them at a time."""

    positions: np.ndarray
    matrix: np.ndarray
    strip: np.ndarray


@traced
def strips(like: TracedArray, height: int) -> Block:
    """Zeros as wide as a strip. Four rows of them fill half the registers."""
    return registers(like, height, REGISTER_COUNT // 8)


@traced
def square(like: TracedArray) -> Block:
    """Zeros in a square of one register's width."""
    return registers(like, REGISTER_BYTES // like.dtype.itemsize, 1)


@traced
def _pack_consecutive(matrix: TracedArray, row: Block, like: Block, panel: TracedArray, lane: Block) -> None:
    store(panel, (row_numbers(like), lane), deinterleave(load_flat(matrix, row, like.height * like.width), like))


@helper
def pack(matrix: np.ndarray, positions: np.ndarray, first_column: int, panel: np.ndarray, lane: int) -> None:
    """Write the rows at `positions`, whole registers of them, into the panel's lanes from `lane` on."""
    block = square(matrix)
    steps = row_numbers(block)
    n_columns = min(len(panel), matrix.shape[1] - first_column)
    for at in range(0, len(positions), block.width):
        first = positions[at]
        if matrix.shape[1] == n_columns <= 3 and not bits(load(positions, at, block) != lane_numbers(block) + first):
            # A whole transposition would mostly move padding.
            if n_columns == 1:
                _pack_consecutive(matrix, first, zeros(matrix, 1, block), panel, lane + at)
            elif n_columns == 2:
                _pack_consecutive(matrix, first, zeros(matrix, 2, block), panel, lane + at)
            else:
                _pack_consecutive(matrix, first, zeros(matrix, 3, block), panel, lane + at)
            continue
        rows = load(positions, at + steps)
        for column in range(0, n_columns - block.width + 1, block.width):
            store(panel, (column + steps, lane + at), transpose(load(matrix, (rows, first_column + column), block)))
        if n_columns % block.width:
            column = n_columns & -block.width
            values = transpose(load(matrix, (rows, first_column + column), block, n_columns - column))
            store(panel, (minimum(column + steps, n_columns - 1), lane + at), values)


@helper
def lanes_to_pack(norm: Norm, count: int) -> int:
    return count


@helper
def pack_strip(matrix: np.ndarray, positions: np.ndarray, lane: int, count: int, strip: np.ndarray) -> None:
    """Fill a panel one strip wide with a tile's rows from `lane` on, as far as its first `count` rows go.

    A strip of a wider panel would use only some of the cache's sets, and leave it sooner.
    """
    pack(matrix, positions[lane : min(lane + strip.shape[1], (count + 15) & -16)], 0, strip, 0)


@helper
def unpack(panel: np.ndarray, n_columns: int, out: np.ndarray, first_row: int) -> None:
    """Write the panel's lanes as the rows of `out` from `first_row` on, as far as `out` goes."""
    block = square(panel)
    steps = row_numbers(block)
    last_row = len(out) - 1
    for lane in range(0, min(panel.shape[1], len(out) - first_row), block.width):
        rows = minimum(first_row + lane + steps, last_row)
        for column in range(0, n_columns, block.width):
            values = transpose(load(panel, (minimum(column + steps, n_columns - 1), lane), block))
            store(out, (rows, column), values, n_columns - column)


@helper
def pair_costs(
    norm: Norm, total: Block, panel: np.ndarray, lane: int, points: np.ndarray, which: Block | int, ahead: Ahead
) -> Block:
    """Add to `total` the cost from each of the points `which` to each lane from `lane` on."""
    for column in range(len(panel)):
        read_ahead(ahead, column)
        total = add_term(norm, total, load(panel, (column, lane), total), load(points, (which, column)))
    return total


@helper
def nearest(
    norm: Norm, blank: Block, panel: np.ndarray, lane: int, centers: np.ndarray, candidates: np.ndarray, ahead: Ahead
) -> tuple[Block, Block]:
    """Each lane's least cost and its centre, among ascending `candidates`. `blank` is the tile to use."""
    least = full_like(zeros(blank, 1, blank), math.inf)
    label = full_like(least, 0, np.int32)
    for first in range(0, len(candidates), blank.height):
        which = load(candidates, minimum(first + row_numbers(blank), len(candidates) - 1))
        least, label = keep_least(pair_costs(norm, blank, panel, lane, centers, which, ahead), which, least, label)
        ahead = advance(ahead, len(panel))
    return least, label


@helper
def nearest_other(norm: Norm, blank: Block, strip: np.ndarray, centers: np.ndarray, own: Block) -> tuple[Block, Block]:
    """Each lane's least cost and its centre, among all but the lane's `own`."""
    least, label = full_like(zeros(blank, 1, blank), math.inf), own
    for first in range(0, len(centers), blank.height):
        which = cast(minimum(first + row_numbers(blank), len(centers) - 1), np.int32)
        costs = where(own == which, math.inf, pair_costs(norm, blank, strip, 0, centers, which, ()))
        least, label = keep_least(costs, which, least, label)
    return least, label


@helper
def count_up(numbers: np.ndarray) -> None:
    for at in range(len(numbers)):
        numbers[at] = at


@helper
def clear(values: np.ndarray) -> None:
    for at in range(0, len(values), 8):
        store(values, at, zeros(values, 1, 8), len(values) - at)
