"""Means of clusters of sparse rows, from sums that only the rows which change cluster touch."""

import math
from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, members_of, weight_at
from ..._data.kernels.sparse_rows import SparseRows
from ..._distances.kernels.tile import clear
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import sum_lanes
from ..._simd.lanes import cast, lowest_bit, multiply_add, where
from ..._simd.memory import load, registers, store
from .recenter import CANCELLED

WEIGHT, SQUARES = range(2)
_TRUSTED_SHARE = 1e-3  # Of its peak, below which a total has lost digits, and the sums are made afresh.


@record
class SparseMeans(NamedTuple):
    rows: SparseRows
    weights: np.ndarray  # Empty if all are 1.
    labels: np.ndarray
    summed: np.ndarray  # The labels that the sums stand for.
    sums: np.ndarray  # (k, d padded to 16)
    totals: np.ndarray  # (k, 2): WEIGHT and SQUARES.
    peaks: np.ndarray  # Likewise. A cluster whose peak weight is 0 has no sums yet.
    clusters: np.ndarray
    unit: bool  # Whether to normalise the means.
    centers: np.ndarray  # In: the old centres. Out: the new.
    squared_shifts: np.ndarray  # Out, for each of `clusters`.
    scatters: np.ndarray  # Out, likewise: about the new centre.

    def update_sums(self, cluster: int, afresh: bool) -> None:
        rows, sums, totals, peaks = self.rows, self.sums[cluster], self.totals[cluster], self.peaks[cluster]
        if afresh:
            totals[WEIGHT] = totals[SQUARES] = peaks[WEIGHT] = peaks[SQUARES] = 0
            clear(sums)
        for start in range(0, rows.size, TILE):
            now = members_of(self.labels, start, rows.size, cluster)
            movers = now if afresh else now ^ members_of(self.summed, start, rows.size, cluster)
            while movers:
                lane, movers = lowest_bit(movers), movers & movers - 1
                weight = weight_at(self.weights, start + lane) * (2 * (now >> lane & 1) - 1)
                row, squares = rows.row_at(start + lane), 0.0
                for at in range(rows.ends[row], rows.ends[row + 1]):
                    value = np.float64(rows.values[at])
                    total = sums[rows.columns[at]] + weight * value
                    # A column whose last entry leaves is zero again, and not a rounding error.
                    sums[rows.columns[at]] = where(abs(total) > 1e-13 * abs(weight * value), total, 0.0)
                    squares += value * value
                totals[WEIGHT], totals[SQUARES] = totals[WEIGHT] + weight, totals[SQUARES] + weight * squares
                peaks[WEIGHT], peaks[SQUARES] = max(peaks[WEIGHT], totals[WEIGHT]), max(peaks[SQUARES], totals[SQUARES])

    def exact_scatter(self, cluster: int, scratch: Scratch) -> float:
        rows, center = self.rows, self.centers[cluster]
        present = empty(scratch, len(center), np.float64)
        clear(present)
        total = scatter = 0.0
        for position in range(rows.size):
            if self.labels[position] == cluster:
                row, weight = rows.row_at(position), weight_at(self.weights, position)
                for at in range(rows.ends[row], rows.ends[row + 1]):
                    present[rows.columns[at]] += weight
                    scatter += weight * (np.float64(rows.values[at]) - center[rows.columns[at]]) ** 2
                total += weight
        for column in range(len(center)):
            scatter += (total - present[column]) * np.float64(center[column]) ** 2
        return scatter

    def run(self, chunk: int, scratch: Scratch) -> None:
        cluster, blank, n_columns = self.clusters[chunk], registers(self.scatters, 1, 2), self.centers.shape[1]
        center, sums = self.centers[cluster], self.sums[cluster]
        totals, peaks = self.totals[cluster], self.peaks[cluster]
        afresh = peaks[WEIGHT] == 0
        for _ in range(2):
            self.update_sums(cluster, afresh)
            afresh = totals[WEIGHT] < _TRUSTED_SHARE * peaks[WEIGHT]
            afresh |= totals[SQUARES] < _TRUSTED_SHARE * peaks[SQUARES]
            if not afresh:
                break
        weight, lengths = totals[WEIGHT], blank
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
        scatter = totals[SQUARES] - sum_lanes(savings)
        self.squared_shifts[chunk] = sum_lanes(shifts)
        self.scatters[chunk] = scatter if scatter > 1e-5 * totals[SQUARES] else self.exact_scatter(cluster, scratch)
