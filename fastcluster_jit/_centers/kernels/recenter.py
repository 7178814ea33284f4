"""Moves centres, and with them the point about which each cluster's sums are taken."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch
from ..._simd.across import sum_lanes
from ..._simd.lanes import cast, multiply_add
from ..._simd.memory import load, registers, store
from .sums import SCATTER, WEIGHT

GIVEN, MEAN, UNIT_MEAN = range(3)
CLUSTERS_PER_CHUNK = 32
# Where unit rows cancel, every direction costs the same, so a mean that needs more scaling than this is not followed.
CANCELLED = 1e12
# A sum that has fallen below this share of its peak has lost too many digits to cancellation.
TRUSTED_SHARE = 1e-6


@helper
def has_cancelled(total: Any, peak: Any) -> Any:
    return total < TRUSTED_SHARE * peak


@helper
def recenter(target: int, center: np.ndarray, anchor: np.ndarray, offset: np.ndarray, totals: np.ndarray) -> float:
    """`Recenter` for one cluster. Returns the squared shift."""
    n_columns, blank, weight, scale = len(center), registers(anchor, 1, 1), totals[WEIGHT], 1.0
    if target == UNIT_MEAN:
        squares = blank
        for column in range(0, n_columns, blank.width):
            mean = load(anchor, column, blank) + load(offset, column, blank) / weight
            squares = multiply_add(mean, mean, squares)
        scale = 1 / math.sqrt(sum_lanes(squares))
    follows = target != GIVEN and scale < CANCELLED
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
    totals[SCATTER] += weight * sum_lanes(squares) - 2 * sum_lanes(products)
    return sum_lanes(squares)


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
        for at in range(chunk * CLUSTERS_PER_CHUNK, min((chunk + 1) * CLUSTERS_PER_CHUNK, len(self.clusters))):
            cluster = self.clusters[at]
            center, anchor, offset = self.centers[cluster], self.anchors[cluster], self.offsets[cluster]
            self.squared_shifts[at] = recenter(self.target, center, anchor, offset, self.totals[cluster])
