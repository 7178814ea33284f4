"""Systematic sampling, in which even steps through the rows' order spread the sample evenly through space."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, weight_at
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch


@record
class DrawByImportance(NamedTuple):
    labels: np.ndarray
    costs: np.ndarray  # That of a row that is drawn becomes its chance.
    weights: np.ndarray  # Empty if all are 1.
    per_cost: float  # A row's chance is its weight times these two parts, plus the third.
    per_weight: np.ndarray  # For each label.
    per_row: float
    phases: np.ndarray  # From 0 to 1, for each chunk.
    chunk_size: int
    drawn: np.ndarray  # Out: a bit for each row.

    def run(self, chunk: int, scratch: Scratch) -> None:
        left, stop = self.phases[chunk], min((chunk + 1) * self.chunk_size, len(self.labels))
        for start in range(chunk * self.chunk_size, stop, TILE):
            drawn = 0
            for at in range(start, min(start + TILE, stop)):
                weight = weight_at(self.weights, at)
                chance = (self.costs[at] * self.per_cost + self.per_weight[self.labels[at]]) * weight + self.per_row
                left -= min(chance, 1.0)
                if left < 0:
                    left, drawn, self.costs[at] = left + 1, drawn | 1 << at - start, min(chance, 1.0)
            self.drawn[start // TILE] = drawn
