"""Labels rows by a tree of centres."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty


@record
class Descend(NamedTuple):
    """Takes each row down a tree of centres, to the nearer child at each fork."""

    paired: Any
    children: np.ndarray  # See `Tree`.
    chunk_size: int
    labels: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        paired, dtype = self.paired, self.paired.centers.dtype
        positions, matrix = paired.rows.open(TILE, scratch)
        lanes, forks = empty(scratch, TILE, np.int32), empty(scratch, TILE, np.int32)
        costs = empty(scratch, (2, TILE), dtype)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, paired.rows.size), TILE):
            paired.rows.span(start, positions, matrix)
            count = min(TILE, paired.rows.size - start)
            for lane in range(count):
                lanes[lane], forks[lane], self.labels[start + lane] = lane, self.children[0], 0
            # A tile goes down level by level, so that one row's steps do not wait for each other.
            while count and self.children[0] >= 0:
                paired.measure(matrix, positions, forks, count, costs)
                n_left = 0
                for at in range(count):
                    lane, fork = lanes[at], self.children[forks[at] + (costs[1, at] < costs[0, at])]
                    lanes[n_left], forks[n_left], positions[n_left] = lane, fork, positions[at]
                    self.labels[start + lane] = ~fork
                    n_left += fork >= 0
                count = n_left
