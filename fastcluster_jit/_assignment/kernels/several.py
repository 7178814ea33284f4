"""Each row's several nearest centres, from a table of costs for one strip of rows at a time."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE
from ..._distances.kernels.norms import to_distance
from ..._distances.kernels.paired import PairedDistances
from ..._distances.kernels.tile import pack, pair_costs, strips
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.block import Block
from ..._simd.lanes import bits, cast, lowest_bit, maximum, minimum, where
from ..._simd.memory import Ahead, full_like, load, row_numbers, store

_BISECTIONS = 10


@record
class ExactEstimates(NamedTuple):
    """Offers what `QuantisedEstimates` does, with no error."""

    paired: PairedDistances

    def open(self, scratch: Scratch) -> tuple[np.ndarray, np.ndarray]:
        centers = self.paired.centers
        width = strips(centers, 1).width
        return empty(scratch, (len(centers), width), centers.dtype), empty(
            scratch, (centers.shape[1], width), centers.dtype
        )

    def fill(self, matrix: np.ndarray, positions: np.ndarray, work: Any, ahead: Ahead) -> None:
        (table, strip), (_, norm, centers) = work, self.paired
        pack(matrix, positions, 0, strip, 0)
        for first in range(0, len(centers), 4):
            which = minimum(first + row_numbers(strips(table, 4)), len(centers) - 1)
            store(table, (which, 0), pair_costs(norm, strips(table, 4), strip, 0, centers, which, ()))

    def reach(self, work: Any, cost: Block) -> Block:
        return cost

    def correct(self, matrix: np.ndarray, row: int, labels: np.ndarray, rows: np.ndarray, costs: np.ndarray) -> None:
        pass


@helper
def _enough(table: np.ndarray, n_clusters: int, count: int, minima: np.ndarray) -> Block:
    """For each lane, a cost that at least `count` centres are within, and not many more.

    It bisects among the least costs of a few times as many sets of centres.
    """
    high = full_like(strips(table, 1), 0)
    low = full_like(high, np.inf)
    for at in range(len(minima)):
        least = load(table, (at, 0), high)
        for center in range(at + len(minima), n_clusters, len(minima)):
            least = minimum(load(table, (center, 0), high), least)
        store(minima, (at, 0), least)
        low, high = minimum(least, low), maximum(least, high)
    for _ in range(_BISECTIONS):
        middle, n_within = (low + high) * 0.5, full_like(high, 0, np.int32)
        below, above = low, high
        for at in range(len(minima)):
            least = load(minima, (at, 0), high)
            within = least <= middle
            n_within += cast(within, np.int32)
            below, above = where(within, maximum(least, below), below), where(within, above, minimum(least, above))
        low, high = where(n_within >= count, low, above), where(n_within >= count, below, high)
    return high


@helper
def _sort(costs: np.ndarray, labels: np.ndarray) -> None:
    """Shell's sort, by cost and then by label."""
    gap = 1
    while 9 * gap < len(labels):
        gap = 3 * gap + 1
    while gap:
        for at in range(gap, len(labels)):
            cost, label, hole = costs[at], labels[at], at
            while hole >= gap and (
                costs[hole - gap] > cost or (costs[hole - gap] == cost and labels[hole - gap] > label)
            ):
                costs[hole], labels[hole] = costs[hole - gap], labels[hole - gap]
                hole -= gap
            costs[hole], labels[hole] = cost, label
        gap //= 3


@record
class FindSeveral(NamedTuple):
    paired: PairedDistances
    estimates: Any
    rooted: bool
    chunk_size: int
    labels: np.ndarray  # Out, (n, m).
    costs: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        (rows, norm, centers), count, work = self.paired, self.labels.shape[1], self.estimates.open(scratch)
        table, width, n_clusters = work[0], work[0].shape[1], len(centers)
        positions, matrix = rows.open(TILE, scratch)
        minima = empty(scratch, (min(4 * count, n_clusters), width), table.dtype)
        listed, counts = empty(scratch, (width, n_clusters), np.int32), empty(scratch, width, np.int32)
        costs, repeated = empty(scratch, (1, n_clusters + 8), centers.dtype), empty(scratch, n_clusters, np.int32)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size), width):
            if start % TILE == 0:
                rows.span(start, positions, matrix)
            own = positions[start % TILE : start % TILE + width]
            self.estimates.fill(matrix, own, work, rows.beyond(start, width, max(1, n_clusters >> 4)))
            reach = self.estimates.reach(work, _enough(table, n_clusters, count, minima))
            store(counts, 0, full_like(reach, 0, np.int32))
            for center in range(n_clusters):
                lanes = bits(load(table, (center, 0), reach) <= reach)
                while lanes:
                    lane, lanes = lowest_bit(lanes), lanes & lanes - 1
                    listed[lane, counts[lane]] = center
                    counts[lane] += 1
            for lane in range(min(width, rows.size - start)):
                labels = listed[lane, : counts[lane]]
                for at in range(len(labels)):
                    costs[0, at] = table[labels[at], lane]
                self.estimates.correct(matrix, own[lane], labels, repeated, costs)
                _sort(costs[0], labels)
                for at in range(min(count, len(labels))):
                    self.labels[start + lane, at] = labels[at]
                    self.costs[start + lane, at] = to_distance(norm, costs[0, at]) if self.rooted else costs[0, at]
