"""Systematic sampling, in which even steps through the rows' order spread the sample evenly through space."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, weight_at
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty


@record
class DrawByImportance(NamedTuple):
    labels: np.ndarray
    costs: np.ndarray  # That of a row that is drawn becomes its chance.
    weights: np.ndarray  # Empty if all are 1.
    sums: np.ndarray  # (k, 2): each cluster's weight and cost.
    size: int  # About how many to draw.
    phases: np.ndarray  # From 0 to 1, for each chunk.
    chunk_size: int
    drawn: np.ndarray  # Out: a bit for each row.

    def run(self, chunk: int, scratch: Scratch) -> None:
        sums, per_weight, n_occupied, total_weight, total_cost = (
            self.sums,
            empty(scratch, len(self.sums), np.float64),
            0,
            0.0,
            0.0,
        )
        for cluster in range(len(sums)):
            n_occupied += sums[cluster, 0] > 0
            total_weight, total_cost = total_weight + sums[cluster, 0], total_cost + sums[cluster, 1]
        # The sample is shared out by cost, by weight, by cluster, and by row lest a few heavy rows take it all.
        per_cost, per_row = 0.35 * self.size / (total_cost if total_cost else 1.0), 0.1 * self.size / len(self.labels)
        for cluster in range(len(sums)):
            per_weight[cluster] = 0.35 * self.size / total_weight + 0.2 * self.size / (n_occupied * sums[cluster, 0])
        left, stop = self.phases[chunk], min((chunk + 1) * self.chunk_size, len(self.labels))
        for start in range(chunk * self.chunk_size, stop, TILE):
            drawn = 0
            for at in range(start, min(start + TILE, stop)):
                weight = weight_at(self.weights, at)
                chance = (self.costs[at] * per_cost + per_weight[self.labels[at]]) * weight + per_row
                left -= min(chance, 1.0)
                if left < 0:
                    left, drawn, self.costs[at] = left + 1, drawn | 1 << at - start, min(chance, 1.0)
            self.drawn[start // TILE] = drawn
