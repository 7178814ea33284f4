"""The sufficient statistics of clusters, as running sums that rows join and leave."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows, prefetch_row, weight_at
from ..._runtime.helpers import helper, record
from ..._runtime.lists import append_bits
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import sum_lanes
from ..._simd.lanes import bits, cast, multiply_add
from ..._simd.memory import load, registers, store

COUNT, WEIGHT, SCATTER = range(3)
JOINED, LEFT = range(2)
_BATCH = 2 * TILE


@helper
def add_row(
    matrix: np.ndarray,
    row: int,
    sign: float,
    weight: float,
    anchors: np.ndarray,
    cluster: int,
    offsets: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add a row to a cluster's summed offsets and to its `totals`. A `sign` of -1 takes it away."""
    n_columns, weight = matrix.shape[1], sign * weight
    squares = registers(offsets, 1, 1)
    for column in range(0, n_columns, squares.width):
        values = cast(load(matrix, (row, column), squares, n_columns - column), np.float64)
        offset = values - load(anchors, (cluster, column), squares)
        store(offsets, (cluster, column), multiply_add(offset, weight, load(offsets, (cluster, column), squares)))
        squares = multiply_add(offset, offset, squares)
    totals[COUNT] += sign
    totals[WEIGHT] += weight
    totals[SCATTER] += weight * sum_lanes(squares)


@record
class UpdateSums(NamedTuple):
    """Sums are of differences from the centre, in float64, so that an offset costs no precision."""

    rows: Rows
    weights: np.ndarray  # Empty if all are 1.
    centers: np.ndarray  # (k, padded d) float64.
    labels: np.ndarray
    counted: np.ndarray  # The cluster whose sums hold each row, or -1. With one part, it is brought up to date.
    moved: np.ndarray  # A bit for each row to move.
    n_parts: int  # A chunk is one part of the clusters, for one slab of the rows.
    sums: np.ndarray  # (n_slabs, k, padded d): the net change.
    flows: np.ndarray  # (n_slabs, 2, k, 3): COUNT, WEIGHT and SCATTER of what JOINED and, negated, LEFT.

    def run(self, chunk: int, scratch: Scratch) -> None:
        slab, part = chunk // self.n_parts, chunk % self.n_parts
        low, high = len(self.centers) * part // self.n_parts, len(self.centers) * (part + 1) // self.n_parts
        rows, sums, flows = self.rows, self.sums[slab], self.flows[slab]
        positions, matrix = rows.open(_BATCH, scratch)
        movers = empty(scratch, _BATCH + 16, np.int32)
        tile, stop = len(self.moved) * slab // len(self.sums), len(self.moved) * (slab + 1) // len(self.sums)
        while tile < stop:
            count = 0
            while tile < stop and count < TILE:
                moved = self.moved[tile]
                if moved and self.n_parts > 1:
                    n_left = rows.size - tile * TILE
                    olds, news = (
                        load(self.counted, tile * TILE, TILE, n_left),
                        load(self.labels, tile * TILE, TILE, n_left),
                    )
                    moved &= bits(((olds >= low) & (olds < high)) | ((news >= low) & (news < high)))
                if moved:
                    count = append_bits(movers, count, tile * TILE, moved)
                tile += 1
            store(positions, 0, load(movers, 0, _BATCH))
            rows.locate(positions, count, matrix)
            for at in range(count):
                if len(rows.values):
                    prefetch_row(matrix, positions[min(at + 6, count - 1)])
                position, row = movers[at], positions[at]
                weight = weight_at(self.weights, position)
                old, new = self.counted[position], self.labels[position]
                if self.n_parts == 1:
                    self.counted[position] = new
                if low <= new < high:
                    add_row(matrix, row, 1.0, weight, self.centers, new, sums, flows[JOINED, new])
                if low <= old < high:
                    add_row(matrix, row, -1.0, weight, self.centers, old, sums, flows[LEFT, old])
