"""Hartigan's method (Hartigan 1975): single-row moves for mean centres.

Lloyd's algorithm compares a row's costs with the centres as they are. This counts in that a centre
follows the rows it gains or loses, so it can go on from where Lloyd stops.
"""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows, weight_at
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import min_lanes
from ..._simd.block import Block
from ..._simd.lanes import bits, lowest_bit, maximum, multiply_add, sqrt, where
from ..._simd.memory import full_like, lane_numbers, load, registers


@helper
def _cost_of_joining(squared: Block, totals: Block, lengths: Block, weight: Block, unit: bool) -> Block:
    """What a row adds to a cluster's cost, from its squared distance to the mean. A negative weight leaves."""
    after = totals + weight
    scatter = squared * totals * weight / after
    if not unit:
        return scatter
    # Unit rows cost twice their weight less the length of their sum.
    length = sqrt(maximum(lengths * lengths * totals * after + (weight - scatter) * after, 0))
    return (weight + lengths * totals - length) * 2


@helper
def _shift(
    means: np.ndarray, totals: np.ndarray, lengths: np.ndarray, cluster: int, row: np.ndarray, weight: float
) -> None:
    totals[cluster] += weight
    share, squared = weight / totals[cluster], 0.0
    for column in range(len(row)):
        means[column, cluster] += share * (row[column] - means[column, cluster])
        squared += means[column, cluster] * means[column, cluster]
    lengths[cluster] = np.sqrt(squared)


@record
class MoveRows(NamedTuple):
    """Sweeps over the rows, moving each to where it lowers the cost most. It is serial by nature."""

    rows: Rows
    weights: np.ndarray  # Empty if all are 1.
    unit: bool  # Whether centres are normalised means.
    centers: np.ndarray  # (k, d). In: rows first go to the nearest. Out: the means.
    most_sweeps: int
    cost: np.ndarray  # Out: one number.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, (n_clusters, n_columns) = self.rows, self.centers.shape
        positions, matrix = rows.open(TILE, scratch)
        labels, counts = empty(scratch, rows.size, np.int32), empty(scratch, n_clusters, np.int64)
        padded = (n_clusters + 7) & -8
        starts, means = empty(scratch, (n_columns, padded), np.float64), empty(scratch, (n_columns, padded), np.float64)
        totals, lengths = empty(scratch, padded, np.float64), empty(scratch, padded, np.float64)
        for cluster in range(padded):
            counts[min(cluster, n_clusters - 1)], totals[cluster], lengths[cluster] = 0, 0.0, 0.0
            for column in range(n_columns):
                starts[column, cluster] = means[column, cluster] = self.centers[min(cluster, n_clusters - 1), column]
        blank = registers(means, 1, 1)
        cost = 0.0
        for sweep in range(self.most_sweeps + 1):
            n_moved = 0
            for position in range(rows.size):
                if position % TILE == 0:
                    rows.span(position, positions, matrix)
                row, weight = matrix[positions[position % TILE]], weight_at(self.weights, position)
                old = labels[position] if sweep else -1
                if sweep and (counts[old] == 1 or totals[old] - weight < 1e-9 * weight):
                    continue
                panel = means if sweep else starts
                least, new, saving = np.inf, 0, 0.0
                for first in range(0, n_clusters, blank.width):
                    costs, clusters = blank, lane_numbers(blank) + first
                    for column in range(n_columns):
                        offsets = load(panel, (column, first), blank) - row[column]
                        costs = multiply_add(offsets, offsets, costs)
                    if sweep:
                        signed = where(clusters == old, full_like(blank, -weight), weight)
                        costs = _cost_of_joining(
                            costs, load(totals, first, blank), load(lengths, first, blank), signed, self.unit
                        )
                        if first <= old < first + blank.width:
                            saving = -min_lanes(where(clusters == old, costs, np.inf))
                    costs = where((clusters < n_clusters) & (clusters != old), costs, np.inf)
                    if min_lanes(costs) < least:
                        least = min_lanes(costs)
                        new = first + lowest_bit(bits(costs == least))
                if sweep and not least < saving * (1 - 1e-9) - 1e-13 * weight * self.unit:
                    continue
                if sweep:
                    cost += least - saving
                    counts[old] -= 1
                    _shift(means, totals, lengths, old, row, -weight)
                else:
                    squared = 0.0
                    for column in range(n_columns):
                        squared += (row[column] - means[column, new]) ** 2
                    total, length = blank + totals[new], blank + lengths[new]
                    cost += min_lanes(_cost_of_joining(blank + squared, total, length, blank + weight, self.unit))
                labels[position] = new
                counts[new] += 1
                _shift(means, totals, lengths, new, row, weight)
                n_moved += 1
            if not n_moved:
                break
        for cluster in range(n_clusters):
            scale = 1 / lengths[cluster] if self.unit and lengths[cluster] > 1e-12 else 1.0
            for column in range(n_columns):
                self.centers[cluster, column] = means[column, cluster] * scale
        self.cost[0] = cost
