"""The pass that looks over the input."""

from typing import NamedTuple

import numpy as np

from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, flat
from ..._simd.across import max_lanes
from ..._simd.lanes import bits, magnitude_bits, maximum
from ..._simd.memory import load, registers, store
from .rows import TILE, Rows

LEAST, GREATEST, HAS_SMALL = range(3)


@record
class Scan(NamedTuple):
    """Finds the range of the rows' largest entries and the zero rows, and can make a clean copy on the way."""

    rows: Rows
    chunk_size: int
    small: int  # The bits of the least magnitude that is of no concern.
    each_row: bool  # If not, rows are looked at one by one only in tiles that have a small entry.
    copy: np.ndarray  # (n, d), or no rows.
    extremes: np.ndarray  # (n_chunks, 3): the bits of the LEAST nonzero and GREATEST magnitudes, and HAS_SMALL.
    zero_rows: np.ndarray  # A bit for each row that was looked at.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows = self.rows
        n_columns = rows.values.shape[1]
        positions, matrix = rows.open(TILE, scratch)
        register = registers(rows.values, 1, 1)
        nothing = magnitude_bits(register)
        least, greatest, has_small = self.small, 0, False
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
                has_small |= small != 0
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
                zero |= int(magnitude == 0) << lane
                least, greatest = min(least, magnitude if magnitude else least), max(greatest, magnitude)
            self.zero_rows[start // TILE] = zero
        self.extremes[chunk, LEAST] = least
        self.extremes[chunk, GREATEST] = greatest
        self.extremes[chunk, HAS_SMALL] = has_small
