"""How every kernel reads its input."""

from typing import NamedTuple

import numpy as np

from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.lanes import bits, minimum
from ..._simd.memory import Ahead, address_of, lane_numbers, load, prefetch, store, zeros
from .convert import TILE, convert


@helper
def prefetch_row(matrix: np.ndarray, row: int) -> None:
    start = address_of(matrix) + row * matrix.strides[0]
    for address in range(start, start + matrix.strides[0] + 63, 64):
        prefetch(address)


@record
class Rows(NamedTuple):
    """A matrix whose rows are read in place where they are clean, and converted where they are not."""

    values: np.ndarray  # C-ordered float32 or float64; it has no rows if they need converting.
    layout: np.ndarray  # For `convert`.
    selection: np.ndarray  # The source row at each position; empty if they are the same.
    size: int

    def open(self, n_rows: int, scratch: Scratch) -> tuple[np.ndarray, np.ndarray]:
        """Room for `n_rows` positions, and the matrix in which `locate` will find their rows."""
        positions = empty(scratch, n_rows, np.int32)
        if len(self.values):
            return positions, self.values
        return positions, empty(scratch, (n_rows, self.values.shape[1]), self.values.dtype)

    def locate(self, positions: np.ndarray, count: int, matrix: np.ndarray) -> None:
        """Change the first `count` positions to the numbers of the rows of `matrix` that hold them."""
        if len(self.selection):
            for at in range(count):
                positions[at] = self.selection[positions[at]]
        if not len(self.values):
            convert(self.layout, positions, count, matrix)
            for at in range(count):
                positions[at] = at

    def span(self, start: int, positions: np.ndarray, matrix: np.ndarray) -> None:
        """`locate` a whole number of tiles of consecutive rows. The last row repeats past the end."""
        steps = lane_numbers(zeros(positions, 1, TILE))
        for at in range(0, len(positions), TILE):
            store(positions, at, minimum(steps + at, self.size - 1 - start) + start)
        self.locate(positions, len(positions), matrix)

    def beyond(self, start: int, width: int, n_loops: int) -> Ahead:
        """For prefetching a later strip during the `n_loops` loops over the columns of the strip at `start`."""
        later = start + (width if self.values.strides[0] >= 1024 else TILE)  # Short rows need a longer lead.
        tile_loops = TILE // width * n_loops
        in_order = len(self.values) and not len(self.selection)
        step = (TILE * self.values.itemsize + tile_loops - 1) // tile_loops if in_order else 0
        return address_of(self.values) + later * self.values.strides[0], step


@helper
def first_bits(count: int) -> int:
    return -1 if count >= TILE else (1 << count) - 1


@helper
def members_of(labels: np.ndarray, start: int, size: int, cluster: int) -> int:
    """A bit for each row of the tile at `start` that is in the cluster. There are `size` rows in all."""
    return bits(load(labels, start, TILE, size - start) == cluster) & first_bits(size - start)


@helper
def weight_at(weights: np.ndarray, position: int) -> float:
    """`weights` is empty if all are 1."""
    return weights[position] if len(weights) else 1.0
