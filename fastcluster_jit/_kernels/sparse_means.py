"""Means of clusters of sparse rows. Each is added up afresh, so that an unused column is exactly zero."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .recenter import CANCELLED
from .rows import TILE
from .runtime.helpers import record
from .runtime.scratch import Scratch, empty
from .simd.across import sum_lanes
from .simd.lanes import bits, cast, lowest_bit, multiply_add
from .simd.memory import load, registers, store
from .sparse_rows import SparseRows


@record
class SparseMeans(NamedTuple):
    rows: SparseRows
    weights: np.ndarray  # Empty if all are 1.
    labels: np.ndarray
    clusters: np.ndarray
    unit: bool  # Whether to normalise the means.
    centers: np.ndarray  # In: the old centres. Out: the new.
    squared_shifts: np.ndarray  # Out, for each of `clusters`.
    scatters: np.ndarray  # Out, likewise: about the new centre.

    def add_up(self, cluster: int, sums: np.ndarray, about_center: bool) -> tuple[float, float]:
        """Fill `sums` for each column. Returns the weight, and the sum of the squares of the stored entries.

        `about_center` takes the squares about the centre, and fills `sums` with the entries' weight instead.
        """
        rows, blank = self.rows, registers(sums, 1, 1)
        for column in range(0, len(sums), blank.width):
            store(sums, column, blank)
        total = squares = 0.0
        for start in range(0, rows.size, TILE):
            mask = bits(load(self.labels, start, TILE, rows.size - start) == cluster)
            while mask and start + lowest_bit(mask) < rows.size:
                position, mask = start + lowest_bit(mask), mask & mask - 1
                row, weight = rows.row_at(position), self.weights[position] if len(self.weights) else 1.0
                row_squares = 0.0
                for at in range(rows.ends[row], rows.ends[row + 1]):
                    column, value = rows.columns[at], np.float64(rows.values[at])
                    sums[column] += weight if about_center else weight * value
                    value -= self.centers[cluster, column] if about_center else 0
                    row_squares += value * value
                total, squares = total + weight, squares + weight * row_squares
        return total, squares

    def run(self, chunk: int, scratch: Scratch) -> None:
        cluster, blank = self.clusters[chunk], registers(self.scatters, 1, 2)
        center, n_columns = self.centers[cluster], self.centers.shape[1]
        sums = empty(scratch, (n_columns + 15) & -16, np.float64)
        weight, squares = self.add_up(cluster, sums, False)
        lengths = blank
        for column in range(0, n_columns if self.unit else 0, blank.width):
            mean = load(sums, column, blank) * (1 / weight)
            lengths = multiply_add(mean, mean, lengths)
        scale = 1 / math.sqrt(sum_lanes(lengths)) if self.unit else 1.0

        shifts = savings = blank
        for column in range(0, n_columns, blank.width):
            old, total = load(center, column, blank, n_columns - column), load(sums, column, blank)
            new = cast(total * (scale / weight) if self.unit else total / weight, old) if scale < CANCELLED else old
            store(center, column, new, n_columns - column)
            wide, shift = cast(new, blank), cast(new, blank) - cast(old, blank)
            shifts, savings = multiply_add(shift, shift, shifts), multiply_add(wide, total * 2 - wide * weight, savings)
        scatter = squares - sum_lanes(savings)
        if scatter < 1e-5 * squares:
            scatter = self.add_up(cluster, sums, True)[1]
            for column in range(n_columns):
                scatter += (weight - sums[column]) * np.float64(center[column]) ** 2
        self.squared_shifts[chunk], self.scatters[chunk] = sum_lanes(shifts), scatter
