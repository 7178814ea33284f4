"""How every kernel reads its input."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .convert import TILE, convert
from .runtime.helpers import helper, record
from .runtime.scratch import Scratch, empty, flat
from .simd.across import max_lanes
from .simd.lanes import bits, magnitude_bits, maximum, minimum
from .simd.memory import Ahead, address_of, lane_numbers, load, prefetch, registers, store, zeros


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
    index: np.ndarray  # The source row at each position; empty if they are the same.
    size: int

    def open(self, n_rows: int, scratch: Scratch) -> tuple[np.ndarray, np.ndarray]:
        """Room for `n_rows` positions, and the matrix in which `locate` will find their rows."""
        positions = empty(scratch, n_rows, np.int32)
        if len(self.values):
            return positions, self.values
        return positions, empty(scratch, (n_rows, self.values.shape[1]), self.values.dtype)

    def locate(self, positions: np.ndarray, count: int, matrix: np.ndarray) -> None:
        """Change the first `count` positions to the numbers of the rows of `matrix` that hold them."""
        if len(self.index):
            for at in range(count):
                positions[at] = self.index[positions[at]]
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

    def ahead(self, start: int, n_loops: int) -> Ahead:
        """For prefetching the tile at `start` during `n_loops` loops over the columns."""
        in_order = len(self.values) and not len(self.index)
        step = (TILE * self.values.itemsize + n_loops - 1) // n_loops if in_order else 0
        return address_of(self.values) + start * self.values.strides[0], step


@record
class Scan(NamedTuple):
    """Finds the range of row magnitudes and the zero rows, and can make a clean copy on the way."""

    rows: Rows
    chunk_size: int
    small: int  # The bits of the least magnitude that is of no concern.
    each_row: bool  # If not, rows are looked at one by one only in tiles that have a small entry.
    copy: np.ndarray  # (n, d), or no rows.
    extremes: np.ndarray  # (n_chunks, 2): the bits of the least nonzero magnitude, and of the greatest.
    zero_rows: np.ndarray  # A bit for each row that was looked at.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows = self.rows
        n_columns = rows.values.shape[1]
        positions, matrix = rows.open(TILE, scratch)
        register = registers(rows.values, 1, 1)
        nothing = magnitude_bits(register)
        least, greatest = self.small, 0
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size), TILE):
            rows.span(start, positions, matrix)
            count = min(TILE, rows.size - start)
            if not self.each_row:
                entries = flat(matrix[positions[0] : positions[0] + count])
                largest, small = nothing, 0
                for at in range(0, len(entries), register.width):
                    entry = magnitude_bits(load(entries, at, register, len(entries) - at))
                    largest, small = maximum(largest, entry), small | bits((entry > 0) & (entry < self.small))
                greatest = max(greatest, max_lanes(largest))
                if not small:
                    continue
            zero = 0
            for lane in range(count):
                largest = nothing
                for column in range(0, n_columns, register.width):
                    values = load(matrix, (positions[lane], column), register, n_columns - column)
                    largest = maximum(largest, magnitude_bits(values))
                    if len(self.copy):
                        store(self.copy, (start + lane, column), values, n_columns - column)
                magnitude = max_lanes(largest)
                zero |= np.int64(magnitude == 0) << lane
                least, greatest = min(least, magnitude if magnitude else least), max(greatest, magnitude)
            self.zero_rows[start // TILE] = zero
        self.extremes[chunk, 0] = least
        self.extremes[chunk, 1] = greatest
