"""Exact weighted medians of each cluster's columns, by counting with vectors."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows, weight_at
from ..._distances.kernels.tile import pack, strips
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import max_lanes, min_lanes, sum_lanes
from ..._simd.lanes import bits, count_bits, maximum, minimum, where
from ..._simd.memory import full_like, lane_numbers, load, store, zeros


@helper
def _probe(values: np.ndarray, weights: np.ndarray, pivot: float) -> tuple[float, float, float]:
    """The weight up to `pivot`, the greatest value up to it, and the least value above it."""
    below, above = full_like(strips(values, 1), -np.inf), full_like(strips(values, 1), np.inf)
    weight, count = zeros(weights, 1, below), 0
    for at in range(0, len(values), below.width):
        strip = load(values, at, below)
        within = strip <= pivot
        below, above = where(within, maximum(below, strip), below), where(within, above, minimum(above, strip))
        if len(weights):
            weight = where(within, weight + load(weights, at, below), weight)
        else:
            count += count_bits(bits(within))
    return sum_lanes(weight) if len(weights) else float(count), max_lanes(below), min_lanes(above)


@helper
def _median(values: np.ndarray, weights: np.ndarray, total: float, guess: float) -> tuple[float, float]:
    """The median of `values`, which are padded with infinity, and the share of weight between it and `guess`.

    Each probe narrows a bracket whose ends are values. Probes interpolate in the weights, and
    bisect when that stalls.
    """
    least = full_like(strips(values, 1), np.inf)
    greatest = full_like(least, -np.inf)
    for at in range(0, len(values), least.width):
        strip = load(values, at, least)
        least, greatest = minimum(least, strip), where(strip < np.inf, maximum(greatest, strip), greatest)
    low, high = min_lanes(least), max_lanes(greatest)
    after_high, weight_below, weight_through = high, 0.0, total
    half = total / 2
    rounding = 1e-13 * total if len(weights) else 0.0
    pivot, first_miss, closest, stalls = guess, -1.0, total, 0
    while low < high:
        if not low <= pivot < high:
            pivot = low
        weight, below, above = _probe(values, weights, pivot)
        if weight >= half - rounding:
            high, after_high, weight_through = below, above, weight
        else:
            low, weight_below = above, weight
        miss = abs(weight - half)
        first_miss = miss if first_miss < 0 else first_miss
        stalls, closest = (0, miss) if miss < closest / 2 else (stalls + 1, closest)
        share = (half - weight_below) / (weight_through - weight_below) if stalls < 3 else 0.5
        pivot = values.dtype.type(low + (high - low) * min(share, 0.999))
        if stalls > 6 and stalls & 1:
            # Values that span many orders of magnitude are bisected by their exponents.
            tiny = np.finfo(values.dtype).tiny
            middle = np.sqrt(max(abs(low), tiny)) * np.sqrt(max(abs(high), tiny))
            pivot = values.dtype.type(0 if low < 0 < high else middle if high > 0 else -middle)
    median = (np.float64(high) + after_high) / 2 if weight_through <= half + rounding else np.float64(high)
    return median, 0.0 if values.dtype.type(median) == guess else max(first_miss, 0.0) / total


@helper
def _skip_gaps(values: np.ndarray, weights: np.ndarray) -> float:
    """Turn them into padding. Returns the weight of the other values."""
    observed = 0.0
    for at in range(len(values)):
        is_gap = values[at] != values[at]
        values[at], observed = np.inf if is_gap else values[at], observed + (0.0 if is_gap else weight_at(weights, at))
    return observed


@record
class Medians(NamedTuple):
    rows: Rows
    weights: np.ndarray  # Empty if all are 1.
    has_gaps: bool
    members: np.ndarray  # Positions, cluster by cluster.
    ends: np.ndarray  # (k + 1): where each cluster's members begin and end.
    parts: np.ndarray  # (n_chunks, 3): a cluster, a first column and a last.
    centers: np.ndarray  # In: the last medians. Out: the new ones.
    rank_shifts: np.ndarray  # (k, d): the share of the cluster's weight that each median passed.

    def run(self, chunk: int, scratch: Scratch) -> None:
        cluster, first_column, stop_column = self.parts[chunk, 0], self.parts[chunk, 1], self.parts[chunk, 2]
        members = self.members[self.ends[cluster] : self.ends[cluster + 1]]
        size = len(members)
        padded = (size + TILE - 1) & -TILE
        positions, matrix = self.rows.open(TILE, scratch)
        # The extra lanes keep the columns from sharing cache sets.
        panel = empty(scratch, (stop_column - first_column, padded + 16), matrix.dtype)
        for start in range(0, size, TILE):
            strip = load(members, start, TILE, size - start)
            store(positions, 0, where(lane_numbers(strip) < size - start, strip, members[0]))
            self.rows.locate(positions, TILE, matrix)
            pack(matrix, positions, first_column, panel, start)

        weights = empty(scratch, padded if len(self.weights) else 0, np.float64)
        for at in range(len(weights)):
            weights[at] = self.weights[members[at]] if at < size else 0.0
        totals = zeros(weights, 1, TILE)
        for at in range(0, len(weights), TILE):
            totals += load(weights, at, TILE)
        total = sum_lanes(totals) if len(weights) else float(size)
        for column in range(first_column, stop_column):
            values = panel[column - first_column, :padded]
            last = load(values, padded - TILE, TILE)
            store(values, padded - TILE, where(lane_numbers(last) < size - padded + TILE, last, np.inf))
            observed = _skip_gaps(values[:size], weights) if self.has_gaps else total
            if observed:
                median, shift = _median(values, weights, observed, self.centers[cluster, column])
                self.centers[cluster, column], self.rank_shifts[cluster, column] = median, shift
