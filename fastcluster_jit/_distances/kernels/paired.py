"""Paired distances: the cost from each row to one centre of its own."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import row_totals
from ..._simd.lanes import cast, minimum
from ..._simd.memory import address_of, load, prefetch, registers, row_numbers, store
from .norms import Norm, add_term


@record
class PairedDistances(NamedTuple):
    """Gives the costs from located rows to one centre each."""

    rows: Rows
    norm: Norm
    centers: np.ndarray

    def measure(
        self, matrix: np.ndarray, positions: np.ndarray, labels: np.ndarray, count: int, costs: np.ndarray
    ) -> None:
        """Row `i` of `costs` is for the centres `i` after `labels`. It needs room for a multiple of 8."""
        blank, n_columns = registers(self.centers, 8, 1), self.centers.shape[1]
        n_whole, n_left = n_columns & -blank.width, n_columns & blank.width - 1
        for at in range(0, count, 8):
            places = minimum(at + row_numbers(blank), count - 1)
            rows, later = load(positions, places), load(positions, minimum(places + 16, count - 1))
            later_addresses = cast(later, np.int64) * matrix.strides[0] + address_of(matrix)
            for offset in range(len(costs)):
                totals, which = blank, load(labels, places) + offset
                for column in range(0, n_whole, blank.width):
                    prefetch(later_addresses + column * matrix.itemsize)
                    values, centers = load(matrix, (rows, column), blank), load(self.centers, (which, column), blank)
                    totals = add_term(self.norm, totals, values, centers)
                if n_left:
                    prefetch(later_addresses + n_whole * matrix.itemsize)
                    values = load(matrix, (rows, n_whole), blank, n_left)
                    totals = add_term(self.norm, totals, values, load(self.centers, (which, n_whole), blank, n_left))
                store(costs, (offset, at), row_totals(totals))


@record
class FillPairedCosts(NamedTuple):
    """Finds each row's cost to the centre that its label names."""

    paired: Any
    labels: np.ndarray
    chunk_size: int
    costs: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows = self.paired.rows
        positions, matrix = rows.open(TILE, scratch)
        costs = empty(scratch, (1, TILE), self.costs.dtype)
        stop = min((chunk + 1) * self.chunk_size, rows.size)
        for start in range(chunk * self.chunk_size, stop, TILE):
            rows.span(start, positions, matrix)
            count = min(TILE, stop - start)
            self.paired.measure(matrix, positions, self.labels[start : start + count], count, costs)
            store(self.costs, start, load(costs, (0, 0), TILE), count)
