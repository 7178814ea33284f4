"""Orders rows with few columns so that every tile is compact.

The order is that of a four-way k-d tree whose nodes are whole numbers of tiles. Segments are sorted
apart from each other, which keeps the time linear and the memory traffic local.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import max_lanes
from ..._simd.lanes import bits, lowest_bit, maximum, minimum, where
from ..._simd.memory import lane_numbers, load, store, zeros
from .rows import TILE, Rows

SEGMENT = TILE * 4**6
LEAF = TILE * 4**4  # A node that one thread sorts all the way down.
MOST_COLUMNS = 16
_BUCKETS = 1024
_SAMPLE = 16


@helper
def _widest_column(matrix: np.ndarray, positions: np.ndarray) -> tuple[int, float, float]:
    """The column in which a sample of the rows has the longest range, with that range's start and length."""
    n_columns = matrix.shape[1]
    low = high = load(matrix, (positions[0], 0), MOST_COLUMNS, n_columns)
    for pick in range(1, _SAMPLE):
        # Uneven steps, since even ones can keep to one column of an image.
        at = (pick * 40503 & 0xFFFF) * len(positions) >> 16
        values = load(matrix, (positions[at], 0), MOST_COLUMNS, n_columns)
        low, high = minimum(low, values), maximum(high, values)
    length = max_lanes(high - low)
    column = lowest_bit(bits(high - low == length))
    return column, max_lanes(where(lane_numbers(low) == column, low, -np.inf)), length


@helper
def _sort_roughly(
    matrix: np.ndarray, positions: np.ndarray, spare: np.ndarray, keys: np.ndarray, starts: np.ndarray
) -> None:
    """A counting sort along the widest column, which is fine enough to cut the rows into quarters."""
    column, low, length = _widest_column(matrix, positions)
    if length == 0:
        return
    n_buckets = min(_BUCKETS, len(positions) // 4)
    scale = (n_buckets - 1) / length
    for bucket in range(0, n_buckets, 16):
        store(starts, bucket, zeros(starts, 1, 16))
    for at in range(len(positions)):
        place = (matrix[positions[at], column] - low) * scale
        key = np.uint16(minimum(maximum(place, 0), n_buckets - 1))
        keys[at] = key
        starts[key] += 1
    total = 0
    for bucket in range(n_buckets):
        starts[bucket], total = total, total + starts[bucket]
    for at in range(len(positions)):
        key = keys[at]
        spare[starts[key]] = positions[at]
        starts[key] += 1
    for at in range(len(positions)):
        positions[at] = spare[at]


@record
class SortRows(NamedTuple):
    """A chunk is a node of `node_size` rows. It is cut into quarters, or into tiles if it is a `LEAF`."""

    rows: Rows
    node_size: int
    selection: np.ndarray  # Out: the source row for each position.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, start = self.rows, chunk * self.node_size
        size = min(self.node_size, rows.size - start)
        positions, matrix = rows.open((size + TILE - 1) & -TILE, scratch)
        rows.span(start, positions, matrix)
        spare, keys = empty(scratch, size, np.int32), empty(scratch, size, np.uint16)
        starts = empty(scratch, _BUCKETS, np.int32)
        for first in range(0, size, 4 * TILE):
            # Depth first: every node that begins here, from the largest down.
            node = self.node_size
            while node > (TILE if self.node_size == LEAF else self.node_size // 4):
                if first & (node - 1) == 0 and size - first > node // 4:
                    _sort_roughly(matrix, positions[first : min(first + node, size)], spare, keys, starts)
                node //= 4
        for at in range(size):
            row = np.int64(positions[at])
            if not len(rows.values):
                row = rows.selection[start + row] if len(rows.selection) else start + row
            self.selection[start + at] = row


@record
class Unsort(NamedTuple):
    """Puts each position's label at its source row."""

    labels: np.ndarray
    selection: np.ndarray
    by_source_row: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        for position in range(chunk * LEAF, min((chunk + 1) * LEAF, len(self.selection))):
            self.by_source_row[self.selection[position]] = self.labels[position]
