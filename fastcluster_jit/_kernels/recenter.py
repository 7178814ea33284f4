"""Moves centres, and with them the point about which each cluster's sums are taken."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .runtime.helpers import record
from .runtime.scratch import Scratch
from .simd.across import sum_lanes
from .simd.lanes import cast, multiply_add
from .simd.memory import load, registers, store
from .tally import SCATTER, WEIGHT

GIVEN, MEAN, UNIT_MEAN = range(3)
CLUSTERS_PER_CHUNK = 32
# Where unit rows cancel, every direction costs the same, so a mean that needs more scaling than this is not followed.
CANCELLED = 1e12


@record
class Recenter(NamedTuple):
    clusters: np.ndarray
    target: int  # GIVEN: go to `centers`. MEAN or UNIT_MEAN: write that into `centers`, and go there.
    centers: np.ndarray  # (k, d), in the rows' dtype.
    anchors: np.ndarray  # (k, padded d): the old centres.
    offsets: np.ndarray  # (k, padded d)
    totals: np.ndarray  # (k, 3)
    squared_shifts: np.ndarray  # Out, for each of `clusters`.

    def run(self, chunk: int, scratch: Scratch) -> None:
        n_columns, blank = self.centers.shape[1], registers(self.anchors, 1, 1)
        for at in range(chunk * CLUSTERS_PER_CHUNK, min((chunk + 1) * CLUSTERS_PER_CHUNK, len(self.clusters))):
            cluster = self.clusters[at]
            center, anchor, offset = self.centers[cluster], self.anchors[cluster], self.offsets[cluster]
            weight, scale = self.totals[cluster, WEIGHT], 1.0
            if self.target == UNIT_MEAN:
                squares = blank
                for column in range(0, n_columns, blank.width):
                    mean = load(anchor, column, blank) + load(offset, column, blank) / weight
                    squares = multiply_add(mean, mean, squares)
                scale = 1 / math.sqrt(sum_lanes(squares))
            follows = self.target != GIVEN and scale < CANCELLED
            squares = products = blank
            for column in range(0, n_columns, blank.width):
                old, total = load(anchor, column, blank), load(offset, column, blank)
                if follows:
                    store(center, column, (old + total / weight) * scale, n_columns - column)
                new = cast(load(center, column, blank, n_columns - column), np.float64)
                store(anchor, column, new)
                store(offset, column, total - (new - old) * weight)
                squares = multiply_add(new - old, new - old, squares)
                products = multiply_add(new - old, total, products)
            self.squared_shifts[at] = sum_lanes(squares)
            self.totals[cluster, SCATTER] += weight * sum_lanes(squares) - 2 * sum_lanes(products)
