"""Many steps of Lloyd's algorithm in one call, for problems so small that Python would take most of a step."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._centers.kernels.recenter import TRUSTED_SHARE, recenter
from ..._centers.kernels.stopping import is_settled, is_small_step, movement_of
from ..._centers.kernels.sums import COUNT, SCATTER, WEIGHT, add_offsets
from ..._data.kernels.rows import TILE, weight_at
from ..._distances.kernels.norms import Squared, to_distance
from ..._distances.kernels.tile import clear, pack, pair_costs, strips
from ..._runtime.helpers import record
from ..._runtime.lists import append_bits
from ..._runtime.scratch import Scratch, empty, flat
from ..._simd.across import keep_least_two
from ..._simd.lanes import bits, cast, minimum, where
from ..._simd.memory import full_like, load, row_numbers, store, zeros

N_STEPS, SETTLED, STILL = range(3)


@record
class Rehearse(NamedTuple):
    """It stops at an empty cluster. A row is searched again only when the centres have moved by more than its lead."""

    rows: np.ndarray
    weights: np.ndarray  # Empty if all are 1.
    total_weight: float
    norm: Squared
    target: int  # See `Recenter`.
    tol: float
    margin: float  # The relative rounding error of a distance.
    path: np.ndarray  # (most steps + 1, k, d). In: the first centres. Out: those after each step.
    labels: np.ndarray  # Out, in whole tiles.
    totals: np.ndarray  # Out, (k, 3): COUNT, WEIGHT and SCATTER.
    outcome: np.ndarray  # Out: N_STEPS, and whether the last was SETTLED within `tol`, or left all rows STILL.

    def tally(self, row: int, cluster: int, sign: float, sums: Any) -> None:
        anchors, offsets, peaks, changed = sums
        weight, totals = sign * weight_at(self.weights, row), self.totals
        totals[cluster, SCATTER] += weight * add_offsets(self.rows, row, weight, anchors, cluster, offsets)
        totals[cluster, COUNT] += sign
        totals[cluster, WEIGHT] += weight
        peaks[cluster, WEIGHT] = max(peaks[cluster, WEIGHT], totals[cluster, WEIGHT])
        peaks[cluster, SCATTER] = max(peaks[cluster, SCATTER], totals[cluster, SCATTER])
        changed[cluster] = True

    def recount(self, cluster: int, sums: Any) -> None:
        clear(self.totals[cluster])
        clear(sums[1][cluster])
        clear(sums[2][cluster])
        for row in range(len(self.rows)):
            if self.labels[row] == cluster:
                self.tally(row, cluster, 1.0, sums)

    def search(self, centers: np.ndarray, erosions: np.ndarray, room: Any, sums: Any) -> float:
        """Returns the weight that changed cluster."""
        leads, listed, panel, found, found_leads = room
        blank, n_listed, moved = strips(panel, 4), 0, 0.0
        for start in range(0, len(leads), TILE):
            for lane in range(TILE):
                found_leads[lane] = erosions[self.labels[start + lane] + 1]
            left = load(leads, start, TILE) * (1 - self.margin) - load(found_leads, 0, TILE)
            store(leads, start, left)
            n_listed = append_bits(listed, n_listed, start, ~bits(left > 0))
        store(listed, n_listed, zeros(listed, 1, TILE))
        for first in range(0, n_listed, TILE):
            count = min(TILE, n_listed - first)
            pack(self.rows, listed[first : first + ((count + 15) & -16)], 0, panel, 0)
            for lane in range(0, count, blank.width):
                least = runner_up = full_like(strips(panel, 1), np.inf)
                label = full_like(least, 0, np.int32)
                for center in range(0, len(centers), 4):
                    which = center + row_numbers(blank)
                    costs = pair_costs(self.norm, blank, panel, lane, centers, minimum(which, len(centers) - 1), ())
                    costs = costs if center + 4 <= len(centers) else where(which < len(centers), costs, np.inf)
                    least, label, runner_up = keep_least_two(costs, cast(which, np.int32), least, label, runner_up)
                nearest, next_nearest = to_distance(self.norm, least), to_distance(self.norm, runner_up)
                store(found, lane, label)
                store(found_leads, lane, next_nearest * (1 - self.margin) - nearest * (1 + self.margin))
            for at in range(count):
                row = listed[first + at]
                leads[row], old = found_leads[at], self.labels[row]
                if found[at] != old:
                    self.labels[row] = found[at]
                    self.tally(row, found[at], 1.0, sums)
                    if old >= 0:
                        self.tally(row, old, -1.0, sums)
                    moved += weight_at(self.weights, row)
        return moved

    def move_centers(self, centers: np.ndarray, sums: Any, erosions: np.ndarray) -> float:
        """Returns the centres' movement. `erosions` get a bound on what that takes from the leads in each cluster."""
        anchors, offsets, all_peaks, changed = sums
        movement = most = second = 0.0
        for cluster in range(len(centers)):
            totals, peaks, shift = self.totals[cluster], all_peaks[cluster], 0.0
            # Sums that cancellation has spoiled, before the move or by it, are added up afresh.
            for turn in range(3 if changed[cluster] else 0):
                if totals[WEIGHT] < TRUSTED_SHARE * peaks[WEIGHT] or totals[SCATTER] < TRUSTED_SHARE * peaks[SCATTER]:
                    self.recount(cluster, sums)
                elif turn:
                    break
                parts = centers[cluster], anchors[cluster], offsets[cluster], totals
                shift += math.sqrt(recenter(self.target, parts))
            changed[cluster] = False
            movement += movement_of(shift * shift, totals[SCATTER], totals[WEIGHT], centers.shape[1])
            erosions[cluster], most, second = shift, max(most, shift), max(second, min(most, shift))
        for cluster in range(len(centers)):
            erosions[cluster] = min(erosions[cluster] + most, most + second) * (1 + self.margin)
        return movement

    def run(self, chunk: int, scratch: Scratch) -> None:
        (n_clusters, n_columns), dtype, size = self.path[0].shape, self.rows.dtype, len(self.labels)
        shape = n_clusters, (n_columns + 7) & -8
        anchors, offsets = empty(scratch, shape, np.float64), empty(scratch, shape, np.float64)
        peaks, changed = empty(scratch, (n_clusters, 3), np.float64), empty(scratch, n_clusters, np.uint8)
        leads, listed = empty(scratch, size, dtype), empty(scratch, size + TILE, np.int32)
        found, found_leads = empty(scratch, TILE, np.int32), empty(scratch, TILE, dtype)
        room = leads, listed, empty(scratch, (n_columns, TILE), dtype), found, found_leads
        sums = anchors, offsets, peaks, changed
        clear(flat(offsets))
        clear(flat(peaks))
        clear(flat(self.totals))
        for cluster in range(n_clusters):
            for column in range(0, n_columns, 8):
                store(anchors, (cluster, column), load(self.path, (0, cluster, column), 8, n_columns - column))
        for row in range(size):
            self.labels[row], leads[row] = -1, 0 if row < len(self.rows) else np.inf

        step, movement, erosions = 0, math.inf, empty(scratch, n_clusters + 1, dtype)  # The first is for no cluster.
        clear(erosions)
        while True:
            moved = self.search(self.path[step], erosions, room, sums)
            n_spread = n_empty = 0
            for cluster in range(n_clusters):
                n_spread += self.totals[cluster, SCATTER] != 0
                n_empty += self.totals[cluster, COUNT] == 0
            settled = is_small_step(movement, self.tol, n_spread) and is_settled(moved / self.total_weight, self.tol)
            self.outcome[N_STEPS], self.outcome[SETTLED], self.outcome[STILL] = step, settled or not movement, not moved
            if n_empty or settled or not moved or step + 1 == len(self.path):
                break
            before, after, step = flat(self.path[step]), flat(self.path[step + 1]), step + 1
            for at in range(0, len(before), TILE):
                store(after, at, load(before, at, TILE, len(before) - at), len(before) - at)
            movement = self.move_centers(self.path[step], sums, erosions[1:])
