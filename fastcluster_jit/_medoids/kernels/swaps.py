"""FasterPAM (Schubert and Rousseeuw 2021): one look at a candidate's distances prices its swap with every medoid."""

import math
from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import first_bits, weight_at
from ..._distances.kernels.tile import clear
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import keep_least_two
from ..._simd.lanes import bits, lowest_bit, minimum
from ..._simd.memory import full_like, load, store, zeros

_RUN = 64
_LANES = 8


class _Nearest(NamedTuple):
    """For each row, padded to whole runs."""

    first: np.ndarray
    second: np.ndarray
    labels: np.ndarray


@record
class SwapMedoids(NamedTuple):
    """A chunk is one start."""

    table: np.ndarray  # The distance from each candidate to each row.
    weights: np.ndarray  # Of the rows. Empty if all are 1.
    order: np.ndarray  # In which candidates are tried.
    most_passes: int
    medoids: np.ndarray  # In and out, (starts, k), where k is at least 2: numbers of candidates.
    outcomes: np.ndarray  # Out, (starts, 2): the cost, and the passes that were begun.

    def reassign(self, medoids: np.ndarray, nearest: _Nearest, left: int, came: int) -> None:
        """Look again at the rows that have either candidate among their two nearest."""
        table, size = self.table, self.table.shape[1]
        for lane in range(0, size, _LANES):
            closest = minimum(
                load(table, (left, lane), _LANES, size - lane), load(table, (came, lane), _LANES, size - lane)
            )
            if left == came or bits(closest <= load(nearest.second, lane, _LANES)):
                first = second = full_like(closest, math.inf)
                labels = zeros(nearest.labels, 1, _LANES)
                for at in range(len(medoids)):
                    distances = load(table, (medoids[at], lane), _LANES, size - lane)
                    first, labels, second = keep_least_two(distances, full_like(labels, at), first, labels, second)
                store(nearest.first, lane, first)
                store(nearest.second, lane, second)
                store(nearest.labels, lane, labels)

    def price_removals(self, nearest: _Nearest, removals: np.ndarray) -> float:
        """What the loss of each medoid would add. Returns the present cost."""
        cost = 0.0
        clear(removals)
        for row in range(self.table.shape[1]):
            weight, own = weight_at(self.weights, row), np.float64(nearest.first[row])
            removals[nearest.labels[row]] += weight * (nearest.second[row] - own)
            cost += weight * own
        return cost

    def price_swaps(self, candidate: int, nearest: _Nearest, changes: np.ndarray) -> float:
        """Turn the prices of removals into those of swaps, but for a part that they share, which it returns."""
        distances, shared = self.table[candidate], 0.0
        for lane in range(0, len(distances), _RUN):
            count = len(distances) - lane
            mask = bits(load(distances, lane, _RUN, count) < load(nearest.second, lane, _RUN, count)) & first_bits(
                count
            )
            while mask:
                row, mask = lane + lowest_bit(mask), mask & mask - 1
                weight, new, own = (
                    weight_at(self.weights, row),
                    np.float64(distances[row]),
                    np.float64(nearest.first[row]),
                )
                shared += weight * (min(new, own) - own)
                changes[nearest.labels[row]] += weight * (max(new, own) - nearest.second[row])
        return shared

    def run(self, chunk: int, scratch: Scratch) -> None:
        medoids, room, dtype = self.medoids[chunk], self.table.shape[1] + _RUN, self.table.dtype
        nearest = _Nearest(empty(scratch, room, dtype), empty(scratch, room, dtype), empty(scratch, room, np.int32))
        removals, changes = empty(scratch, len(medoids), np.float64), empty(scratch, len(medoids), np.float64)
        self.reassign(medoids, nearest, 0, 0)
        cost, n_tried, n_idle = self.price_removals(nearest, removals), 0, 0
        while n_idle < len(self.order) and n_tried < self.most_passes * len(self.order):
            candidate, n_tried, n_idle = self.order[n_tried % len(self.order)], n_tried + 1, n_idle + 1
            for at in range(len(medoids)):
                changes[at] = removals[at]
            shared, best, is_medoid = self.price_swaps(candidate, nearest, changes), 0, False
            for at in range(len(medoids)):
                best, is_medoid = at if changes[at] < changes[best] else best, is_medoid | (medoids[at] == candidate)
            if shared + changes[best] < -1e-13 * (cost + removals[best]) and not is_medoid:
                left, medoids[best] = medoids[best], candidate
                self.reassign(medoids, nearest, left, candidate)
                cost, n_idle = self.price_removals(nearest, removals), 0
        self.outcomes[chunk, 0], self.outcomes[chunk, 1] = cost, (n_tried - 1) // len(self.order) + 1
