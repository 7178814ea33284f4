"""A start for means in one column, from sorted values and running sums.

Dynamic programming finds the best cuts among a few times k places. Each step of Lloyd's algorithm then moves those cuts
by a search, in about k log n.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import weight_at
from ..._distances.kernels.tile import clear
from ..._kmeans.kernels.optimal_1d import SCATTER, BestStarts
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty, flat, perform
from ..._simd.across import sum_lanes
from ..._simd.lanes import as_integer, minimum, sqrt
from ..._simd.memory import item_bytes, load, store, zeros

_PLACES_PER_CLUSTER = 6
_MOST_STEPS = 300
_WEIGHT, _SUM, _SQUARES = range(3)


@helper
def _key(values: np.ndarray, at: int, place: int) -> int:
    """A byte of an unsigned number that is in the order of the values."""
    word = np.int64(as_integer(values[at]))
    return (word ^ (word >> 63 | 1 << 8 * item_bytes(values) - 1)) >> 8 * place & 255


@helper
def _sorted_order(values: np.ndarray, scratch: Scratch) -> np.ndarray:
    """A radix sort."""
    n_places = item_bytes(values)
    orders, counts = empty(scratch, (2, len(values)), np.int32), empty(scratch, (n_places, 256), np.int32)
    clear(flat(counts))
    for at in range(len(values)):
        orders[0, at] = at
        for place in range(n_places):
            counts[place, _key(values, at, place)] += 1
    for place in range(n_places):
        starts, source, target, total = counts[place], orders[place & 1], orders[~place & 1], 0
        for digit in range(256):
            starts[digit], total = total, total + starts[digit]
        for at in source:
            digit = _key(values, at, place)
            target[starts[digit]] = at
            starts[digit] += 1
    return orders[0]


@helper
def _places(gaps: np.ndarray, places: np.ndarray, scratch: Scratch) -> int:
    """Where cuts may fall: closer together where the values are dense, and at every wide gap. Returns their number."""
    roots, cap = empty(scratch, len(gaps) + 8, np.float64), math.inf
    for at in range(0, len(gaps), 8):
        store(roots, at, sqrt(load(gaps, at, 8, len(gaps) - at)))
    for _ in range(12):
        totals = zeros(roots, 1, 8)
        for at in range(0, len(gaps), 8):
            totals += minimum(load(roots, at, 8), cap)
        before, cap = cap, sum_lanes(totals) / (len(places) - 2)
        if cap > 0.8 * before:
            break
    count, passed = 1, 0.0
    places[0] = 0
    for at in range(1, len(gaps)):
        passed += roots[at]
        if passed >= cap and gaps[at] > 0 and count < len(places) - 1:
            places[count], count, passed = at, count + 1, 0.0
    places[count] = len(gaps)
    return count + 1


@helper
def _best_cuts(running: np.ndarray, places: np.ndarray, cuts: np.ndarray, scratch: Scratch) -> None:
    coarse, costs = empty(scratch, (3, len(places)), np.float64), empty(scratch, (2, len(places)), np.float64)
    starts = empty(scratch, (len(cuts) - 1, len(places)), np.int32)
    for at in range(len(places)):
        costs[0, at] = math.inf if at else 0.0
        for field in range(3):
            coarse[field, at] = running[field, places[at]]
    for layer in range(len(starts)):
        before, after = costs[layer & 1], costs[~layer & 1]
        perform(
            BestStarts(
                SCATTER, before, coarse[_WEIGHT], coarse[_SUM], coarse[_SQUARES], before, 1, after, starts[layer]
            ),
            0,
        )
    end = len(places) - 1
    for cut in range(len(cuts) - 1, -1, -1):
        cuts[cut] = places[end]
        end = starts[cut - 1, end] if cut else 0


@helper
def _move_cuts(values: np.ndarray, running: np.ndarray, cuts: np.ndarray) -> bool:
    moved = False
    for cut in range(1, len(cuts) - 1):
        low, high, middle = cuts[cut - 1] + 1, cuts[cut + 1] - 1, 0.0
        for side in range(cut - 1, cut + 1):
            start, stop = cuts[side], cuts[side + 1]
            middle += (
                (running[_SUM, stop] - running[_SUM, start]) / (running[_WEIGHT, stop] - running[_WEIGHT, start]) / 2
            )
        while low < high:
            half = (low + high) >> 1
            low, high = half + 1 if values[half] <= middle else low, high if values[half] <= middle else half
        moved |= low != cuts[cut]
        cuts[cut] = low
    return moved


@record
class StartOneColumn(NamedTuple):
    values: np.ndarray
    weights: np.ndarray  # Empty if all are 1.
    centers: np.ndarray  # Out, with NaN first if the distinct values are too few or too far apart.

    def run(self, chunk: int, scratch: Scratch) -> None:
        order, size, n_clusters = _sorted_order(self.values, scratch), len(self.values), len(self.centers)
        line, running = empty(scratch, size, np.float64), empty(scratch, (3, size + 1), np.float64)
        for at in range(size):
            line[at] = np.float64(self.values[order[at]]) - self.values[order[max(at - 1, 0)]]
        places, cuts = (
            empty(scratch, _PLACES_PER_CLUSTER * n_clusters + 2, np.int64),
            empty(scratch, n_clusters + 1, np.int64),
        )
        places = places[: _places(line, places, scratch)]
        self.centers[0] = math.nan
        if len(places) <= n_clusters:
            return
        middle, weights, sums, squares = self.values[order[size // 2]], 0.0, 0.0, 0.0
        running[_WEIGHT, 0] = running[_SUM, 0] = running[_SQUARES, 0] = 0
        for at in range(size):
            line[at], weight = np.float64(self.values[order[at]]) - middle, weight_at(self.weights, order[at])
            weights, sums, squares = weights + weight, sums + weight * line[at], squares + weight * line[at] * line[at]
            running[_WEIGHT, at + 1], running[_SUM, at + 1], running[_SQUARES, at + 1] = weights, sums, squares
        _best_cuts(running, places, cuts, scratch)
        for cut in range(n_clusters):
            if not running[_WEIGHT, cuts[cut]] < running[_WEIGHT, cuts[cut + 1]]:
                return
        n_steps = 0
        while n_steps < _MOST_STEPS and _move_cuts(line, running, cuts):
            n_steps += 1
        cost = squares
        for cut in range(n_clusters):
            weight, total = (
                running[_WEIGHT, cuts[cut + 1]] - running[_WEIGHT, cuts[cut]],
                running[_SUM, cuts[cut + 1]] - running[_SUM, cuts[cut]],
            )
            self.centers[cut], cost = middle + total / weight, cost - total * total / weight
        if not cost > 1e-11 * squares:  # The running sums have cancelled.
            self.centers[0] = math.nan
