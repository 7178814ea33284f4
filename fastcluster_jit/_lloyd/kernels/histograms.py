"""Histograms of each cluster's columns, which close in on exact medians over a few passes."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows, weight_at
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch
from ..._simd.lanes import as_integer

WEIGHT, LEAST, GREATEST = range(3)


@helper
def _rank(value: float) -> int:
    """An integer in the order of the values, halved so that differences fit."""
    word = as_integer(abs(value)) >> 1
    return word if value >= 0 else -word


@record
class FillHistograms(NamedTuple):
    rows: Rows
    weights: np.ndarray  # Empty if all are 1.
    labels: np.ndarray
    guesses: np.ndarray  # (k, d)
    brackets: np.ndarray  # (k, d, 2): the first and last bin take the values outside.
    by_rank: bool  # Whether bins hold equal numbers of floats, which closes in on any scale, or equal lengths.
    bins: np.ndarray  # (k, d, n_bins, 3): WEIGHT, and the LEAST and GREATEST value.
    below_guesses: np.ndarray  # (k, d): the weight up to each guess.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, n_inner = self.rows, self.bins.shape[2] - 2
        positions, matrix = rows.open(TILE, scratch)
        for start in range(0, rows.size, TILE):
            rows.span(start, positions, matrix)
            for position in range(start, min(start + TILE, rows.size)):
                cluster, weight = self.labels[position], weight_at(self.weights, position)
                for column in range(matrix.shape[1]):
                    value = np.float64(matrix[positions[position - start], column])
                    if value != value:
                        continue
                    low, high = self.brackets[cluster, column, 0], self.brackets[cluster, column, 1]
                    share = (value - low) / (high - low)
                    if self.by_rank and _rank(high) - _rank(low) > 2**52:
                        share = (_rank(value) - _rank(low)) / (_rank(high) - _rank(low))
                    slot = 0 if value < low else n_inner + 1 if value > high else 1
                    if low < value <= high:
                        slot += min(int(share * n_inner), n_inner - 1)
                    entry = self.bins[cluster, column, slot]
                    entry[WEIGHT] += weight
                    entry[LEAST], entry[GREATEST] = min(entry[LEAST], value), max(entry[GREATEST], value)
                    self.below_guesses[cluster, column] += weight * (value <= self.guesses[cluster, column])
