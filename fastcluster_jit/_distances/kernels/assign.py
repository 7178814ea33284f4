"""Kernels that compute costs for every row, with no pruning."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.block import Block
from ..._simd.lanes import bits, lowest_bit, minimum
from ..._simd.memory import advance, load, row_numbers, store
from .norms import Norm, to_distance
from .tile import StripReader, count_up, lanes_to_pack, nearest, nearest_other, pack_strip, pair_costs, strips, unpack


@helper
def out_of_range(cost: float, matrix: np.ndarray, row: int, centers: np.ndarray, label: int) -> bool:
    """Whether a cost that is tiny or not finite is anything but the true zero of a row on its centre."""
    if cost != 0:
        return True
    differs = False
    for column in range(matrix.shape[1]):
        differs |= matrix[row, column] != centers[label, column]
    return differs


@record
class Assign(NamedTuple):
    """Finds each row's nearest centre and its cost."""

    rows: Rows
    norm: Norm
    centers: np.ndarray
    rooted: bool  # Whether to write distances in place of costs.
    smallest_cost: float  # A cost below this may have underflowed.
    chunk_size: int
    labels: np.ndarray
    costs: np.ndarray
    doubtful: np.ndarray  # One flag, raised by NaN, overflow or underflow.

    def report(self, start: int, cost: Block, label: Block, matrix: np.ndarray, positions: np.ndarray) -> None:
        """Write the results of the strip at `start`."""
        count = self.rows.size - start
        store(self.labels, start, label, count)
        store(self.costs, start, to_distance(self.norm, cost) if self.rooted else cost, count)
        extreme = bits((cost < self.smallest_cost) | (cost == np.inf))
        while extreme and lowest_bit(extreme) < count:
            at, extreme = lowest_bit(extreme), extreme & extreme - 1
            if out_of_range(self.costs[start + at], matrix, positions[at], self.centers, self.labels[start + at]):
                self.doubtful[0] = True

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, centers = self.rows, self.centers
        positions, matrix = rows.open(TILE, scratch)
        blank, everyone = strips(centers, 4), empty(scratch, len(centers), np.int32)
        strip = empty(scratch, (centers.shape[1], blank.width), centers.dtype)
        count_up(everyone)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size), TILE):
            rows.span(start, positions, matrix)
            count = min(TILE, rows.size - start)
            for lane in range(0, count, blank.width):
                pack_strip(matrix, positions, lane, lanes_to_pack(self.norm, count), strip)
                ahead = rows.beyond(start + lane, blank.width, (len(centers) + 3) >> 2)
                cost, label = nearest(self.norm, blank, strip, 0, centers, everyone, ahead)
                self.report(start + lane, cost, label, matrix, positions[lane:])


@helper
def fill_table(rows: Rows, start: int, norm: Norm, centers: np.ndarray, reader: StripReader, table: np.ndarray) -> None:
    """Write the cost from each centre to each row of the tile at `start`."""
    (positions, matrix, strip), blank = reader, strips(table, 4)
    rows.span(start, positions, matrix)
    for lane in range(0, TILE, blank.width):
        pack_strip(matrix, positions, lane, TILE, strip)
        ahead = rows.beyond(start + lane, blank.width, (len(centers) + 3) >> 2)
        for first in range(0, len(centers), 4):
            which = minimum(first + row_numbers(blank), len(centers) - 1)
            store(table, (which, lane), pair_costs(norm, blank, strip, 0, centers, which, ahead))
            ahead = advance(ahead, len(strip))


@record
class Transform(NamedTuple):
    """Finds the cost of every pair of a row and a centre."""

    rows: Rows
    norm: Norm
    centers: np.ndarray
    rooted: bool
    chunk_size: int
    costs: np.ndarray  # (n, k)

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, centers = self.rows, self.centers
        positions, matrix = rows.open(TILE, scratch)
        strip = empty(scratch, (centers.shape[1], strips(centers, 1).width), centers.dtype)
        table = empty(scratch, (len(centers), TILE), centers.dtype)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size), TILE):
            fill_table(rows, start, self.norm, centers, StripReader(positions, matrix, strip), table)
            for center in range(len(centers) if self.rooted else 0):
                store(table, (center, 0), to_distance(self.norm, load(table, (center, 0), TILE)))
            unpack(table, len(centers), self.costs, start)


@record
class RunnerUp(NamedTuple):
    """Finds each row's nearest centre other than its own."""

    rows: Rows
    norm: Norm
    centers: np.ndarray
    own_labels: np.ndarray
    chunk_size: int
    labels: np.ndarray
    costs: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, centers = self.rows, self.centers
        positions, matrix = rows.open(TILE, scratch)
        blank = strips(centers, 4)
        strip = empty(scratch, (centers.shape[1], blank.width), centers.dtype)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size), TILE):
            rows.span(start, positions, matrix)
            for lane in range(0, min(TILE, rows.size - start), blank.width):
                pack_strip(matrix, positions, lane, TILE, strip)
                count = rows.size - start - lane
                own = load(self.own_labels, start + lane, blank, count)
                least, label = nearest_other(self.norm, blank, strip, centers, own)
                store(self.labels, start + lane, label, count)
                store(self.costs, start + lane, least, count)
