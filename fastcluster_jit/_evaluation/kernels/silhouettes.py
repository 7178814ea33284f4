"""Each row's mean distance to its own cluster, and to the nearest other."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows
from ..._distances.kernels.norms import Norm, to_distance
from ..._distances.kernels.tile import pack, pair_costs, strips
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import sum_rows
from ..._simd.lanes import cast, minimum, where
from ..._simd.memory import full_like, lane_numbers, load, row_numbers, store, zeros


@record
class MeanDistances(NamedTuple):
    rows: Rows  # Sorted by cluster.
    norm: Norm
    rooted: bool  # Whether a distance is the root of a cost, and not the cost itself.
    weights: np.ndarray  # Of the rows, with three more. Empty if all are 1.
    sizes: np.ndarray  # The weight of each cluster.
    ends: np.ndarray  # (k + 1): where each cluster begins and ends.
    chunk_size: int  # These rows stay packed while all rows stream past.
    own: np.ndarray  # Out, padded to whole chunks: the sum of the distances within the row's cluster.
    nearest: np.ndarray  # Out, likewise.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, start, size = self.rows, chunk * self.chunk_size, self.chunk_size
        positions, matrix = rows.open(TILE, scratch)
        panels = empty(scratch, (size // TILE, matrix.shape[1], TILE), matrix.dtype)
        totals = empty(scratch, size, np.float64)
        blank, wide = strips(panels, 4), zeros(totals, 1, TILE)
        for at in range(0, size, TILE):
            rows.span(min(start + at, rows.size - 1), positions, matrix)
            pack(matrix, positions, 0, panels[at // TILE], 0)
            store(totals, at, wide)
            store(self.nearest, start + at, full_like(wide, np.inf))
        for cluster in range(len(self.ends) - 1):
            begin, end = self.ends[cluster], self.ends[cluster + 1]
            for block in range(begin, end, TILE):
                rows.span(block, positions, matrix)
                count = min(TILE, end - block)
                for at in range(0, size, blank.width):
                    total = strips(panels, 1)
                    for first in range(0, count, 4):
                        others = first + row_numbers(blank)
                        costs = pair_costs(
                            self.norm, blank, panels[at // TILE], at % TILE, matrix, load(positions, others), ()
                        )
                        distances = to_distance(self.norm, costs) if self.rooted else costs
                        if len(self.weights):
                            distances = distances * load(self.weights, block + others)
                        total += sum_rows(distances if first + 4 <= count else where(others < count, distances, 0))
                    store(totals, at, load(totals, at, total) + cast(total, np.float64))
            for at in range(0, size, TILE):
                places, total = lane_numbers(wide) + (start + at), load(totals, at, TILE)
                inside = (places >= begin) & (places < end)
                nearest = load(self.nearest, start + at, TILE)
                store(self.own, start + at, where(inside, total, load(self.own, start + at, TILE)))
                store(self.nearest, start + at, where(inside, nearest, minimum(total / self.sizes[cluster], nearest)))
                store(totals, at, wide)
