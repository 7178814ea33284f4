"""Assignment of dense rows under Hamerly's bound (Hamerly 2010), which needs nothing of a norm but its tile."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows
from ..._distances.kernels.hamerly import list_doubtful, search_tile
from ..._distances.kernels.norms import Norm
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.lanes import minimum
from ..._simd.memory import load, store


@record
class AssignByHamerly(NamedTuple):
    rows: Rows
    norm: Norm
    centers: np.ndarray
    losses: np.ndarray  # As in `list_doubtful`.
    margin: float  # The relative rounding error of a distance.
    chunk_size: int
    labels: np.ndarray  # In whole tiles.
    bounds: np.ndarray  # Likewise.
    moved: np.ndarray  # Zero on entry. Out: a bit for each row whose label changed.

    def run(self, chunk: int, scratch: Scratch) -> None:
        start, dtype = chunk * self.chunk_size, self.centers.dtype
        labels, bounds = self.labels[start : start + self.chunk_size], self.bounds[start : start + self.chunk_size]
        positions, matrix = self.rows.open(TILE, scratch)
        listed, panel = empty(scratch, len(labels) + TILE, np.int32), empty(scratch, (matrix.shape[1], TILE), dtype)
        found, found_bounds = empty(scratch, TILE, np.int32), empty(scratch, TILE, dtype)
        n_listed = list_doubtful(labels, bounds, self.losses, self.margin, found_bounds, listed)
        for first in range(0, n_listed, TILE):
            count = min(TILE, n_listed - first)
            store(positions, 0, minimum(load(listed, first, TILE) + start, self.rows.size - 1))
            self.rows.locate(positions, TILE, matrix)
            search_tile(self.norm, matrix, positions, count, self.centers, self.margin, panel, found, found_bounds)
            for at in range(count):
                row = listed[first + at]
                self.moved[(start + row) // TILE] |= np.int64(found[at] != labels[row]) << row % TILE
                labels[row], bounds[row] = found[at], found_bounds[at]
