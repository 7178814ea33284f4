"""How kernels read a sparse matrix, and the passes that prepare one."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.memory import address_of, prefetch

SOUND, REPEATED, OUTSIDE = range(3)


@record
class SparseRows(NamedTuple):
    """CSR arrays, read as `Rows` are. A row's columns are distinct, in any order."""

    ends: np.ndarray  # (n + 1) int64
    columns: np.ndarray  # int32
    values: np.ndarray
    selection: np.ndarray  # The source row at each position; empty if they are the same.
    size: int

    def row_at(self, position: Any) -> Any:
        return np.int64(self.selection[position]) if len(self.selection) else position

    def prefetch(self, row: int) -> None:
        prefetch(address_of(self.columns) + 4 * self.ends[row])
        prefetch(address_of(self.values) + self.values.itemsize * self.ends[row])

    def open(self, n_rows: int, scratch: Scratch) -> tuple[np.ndarray, np.ndarray]:
        return empty(scratch, n_rows, np.int32), self.values

    def locate(self, positions: np.ndarray, count: int, matrix: np.ndarray) -> None:
        for at in range(count):
            positions[at] = self.row_at(np.int64(positions[at]))

    def span(self, start: int, positions: np.ndarray, matrix: np.ndarray) -> None:
        for at in range(len(positions)):
            positions[at] = self.row_at(min(start + at, self.size - 1))

    def share(self, chunk: int, n_chunks: int) -> tuple[int, int]:
        return self.size * chunk // n_chunks, self.size * (chunk + 1) // n_chunks


@record
class InspectRows(NamedTuple):
    """Checks the column numbers, which other kernels trust, and finds the range of the entries."""

    rows: SparseRows
    n_columns: int
    largest: np.ndarray  # Out, for each row: its largest magnitude, or NaN.
    least: np.ndarray  # Out, for each chunk: its least nonzero magnitude.
    faults: np.ndarray  # Out, for each chunk.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, least, fault = self.rows, math.inf, 0
        last_seen = empty(scratch, self.n_columns, np.int32)
        for column in range(self.n_columns):
            last_seen[column] = -1
        first, stop = rows.share(chunk, len(self.faults))
        for row in range(first, stop):
            largest = poison = 0.0
            for at in range(rows.ends[row], rows.ends[row + 1]):
                column, magnitude = rows.columns[at], np.float64(abs(rows.values[at]))
                if not 0 <= column < self.n_columns:
                    self.faults[chunk] = OUTSIDE
                    return
                fault |= last_seen[column] == row
                last_seen[column] = row
                largest, poison = max(largest, magnitude), poison + 0 * magnitude
                least = min(least, magnitude if magnitude else math.inf)
            self.largest[row] = largest + poison
        self.least[chunk], self.faults[chunk] = least, fault


@record
class NormaliseRows(NamedTuple):
    rows: SparseRows
    largest: np.ndarray  # For each row. Dividing by it first keeps the squares in range.
    n_chunks: int
    out: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows = self.rows
        first, stop = rows.share(chunk, self.n_chunks)
        for row in range(first, stop):
            scale, total = 1 / max(self.largest[row], 1e-300), 0.0
            for at in range(rows.ends[row], rows.ends[row + 1]):
                total += (rows.values[at] * scale) ** 2
            inverse = 1 / math.sqrt(total) if total else 0.0
            for at in range(rows.ends[row], rows.ends[row + 1]):
                self.out[at] = rows.values[at] * scale * inverse


@record
class AddRows(NamedTuple):
    """Adds a multiple of each row to a row of a dense array."""

    rows: SparseRows
    targets: np.ndarray
    factors: np.ndarray
    out: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows = self.rows
        for position in range(rows.size):
            row, out = rows.row_at(position), self.out[self.targets[position]]
            for at in range(rows.ends[row], rows.ends[row + 1]):
                out[rows.columns[at]] += self.factors[position] * rows.values[at]
