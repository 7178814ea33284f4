"""Many iterations of Lloyd's algorithm (Lloyd 1982) in one call, where Python would take most of each one's time."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._centers.kernels.recenter import has_cancelled, recenter
from ..._centers.kernels.stopping import is_settled, is_small_step, movement_of
from ..._centers.kernels.sums import COUNT, SCATTER, WEIGHT, add_row
from ..._data.kernels.rows import TILE, weight_at
from ..._distances.kernels.hamerly import bound_loss, list_doubtful, search_tile
from ..._distances.kernels.norms import Norm
from ..._distances.kernels.tile import clear
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty, flat
from ..._simd.memory import load, store

N_ITER, SETTLED, STILL, N_EMPTY = range(4)
NOT_BEGUN = -1
CURRENT, PREVIOUS = range(2)


class _Sums(NamedTuple):
    """As `AnchoredSums`. These are views of the task's one array, since each field adds to the cost of a call."""

    anchors: np.ndarray
    offsets: np.ndarray
    peaks: np.ndarray  # Of the totals. In the place of COUNT, it has 1 if the cluster's rows have changed.


class _Workspace(NamedTuple):
    listed: np.ndarray  # The rows whose bounds have run out.
    panel: np.ndarray
    labels: np.ndarray  # Of one tile of listed rows.
    bounds: np.ndarray


@record
class NoPlacer(NamedTuple):
    unused: int = 0

    def place(self, task: RunFusedLloyd, cluster: int) -> float:
        """Write the cluster's new centre, and return the distance that it moved."""
        return 0.0


@record
class RunFusedLloyd(NamedTuple):
    """It stops at an empty cluster, and Hamerly's bound spares most rows. All its state is here, so it can go on."""

    rows: np.ndarray
    weights: np.ndarray  # Empty if all are 1.
    total_weight: float
    norm: Norm
    target: int  # See `Recenter`.
    placer: Any  # It writes centres that are GIVEN.
    tol: float
    margin: float  # The relative rounding error of a distance.
    stop_at: int  # The number of iterations, counted from the first call, after which to return.
    centers: np.ndarray  # (2, k, d): the CURRENT ones, and the PREVIOUS ones from before the last iteration.
    labels: np.ndarray  # In whole tiles.
    bounds: np.ndarray  # Likewise.
    totals: np.ndarray  # (k, 3): COUNT, WEIGHT and SCATTER.
    sums: np.ndarray  # (3, k, padded d), zero at first. See `_Sums`.
    progress: np.ndarray  # N_ITER, whether the last SETTLED within `tol` or left all rows STILL, and N_EMPTY.

    def move_row(self, row: int, cluster: int, sign: float, sums: _Sums) -> None:
        totals, peaks = self.totals[cluster], sums.peaks[cluster]
        add_row(self.rows, row, sign, weight_at(self.weights, row), sums.anchors, cluster, sums.offsets, totals)
        peaks[COUNT] = 1
        peaks[WEIGHT], peaks[SCATTER] = max(peaks[WEIGHT], totals[WEIGHT]), max(peaks[SCATTER], totals[SCATTER])

    def recount(self, cluster: int, sums: _Sums) -> None:
        clear(self.totals[cluster])
        clear(sums.offsets[cluster])
        clear(sums.peaks[cluster])
        for row in range(len(self.rows)):
            if self.labels[row] == cluster:
                self.move_row(row, cluster, 1.0, sums)

    def assign(self, losses: np.ndarray, work: _Workspace, sums: _Sums) -> float:
        """Returns the weight that changed cluster."""
        (listed, panel, found, found_bounds), centers, bounds = work, self.centers[CURRENT], self.bounds
        n_listed, moved = list_doubtful(self.labels, bounds, losses, self.margin, found_bounds, listed), 0.0
        for first in range(0, n_listed, TILE):
            count = min(TILE, n_listed - first)
            search_tile(self.norm, self.rows, listed[first:], count, centers, self.margin, panel, found, found_bounds)
            for at in range(count):
                row = listed[first + at]
                bounds[row], old = found_bounds[at], self.labels[row]
                if found[at] != old:
                    self.labels[row] = found[at]
                    self.move_row(row, found[at], 1.0, sums)
                    if old >= 0:
                        self.move_row(row, old, -1.0, sums)
                    moved += weight_at(self.weights, row)
        return moved

    def move_centers(self, sums: _Sums, losses: np.ndarray) -> float:
        """Returns the centres' movement. `losses` get what that takes from the bounds in each cluster."""
        centers, previous = self.centers[CURRENT], flat(self.centers[PREVIOUS])
        for at in range(0, len(previous), TILE):
            store(previous, at, load(flat(centers), at, TILE, len(previous) - at), len(previous) - at)
        movement = most = second = 0.0
        for cluster in range(len(centers)):
            totals, peaks, shift = self.totals[cluster], sums.peaks[cluster], 0.0
            distance = self.placer.place(self, cluster) if peaks[COUNT] else 0.0
            # Sums that cancellation has spoiled, before the move or by it, are added up afresh.
            for turn in range(3 if peaks[COUNT] else 0):
                if has_cancelled(totals[WEIGHT], peaks[WEIGHT]) or has_cancelled(totals[SCATTER], peaks[SCATTER]):
                    self.recount(cluster, sums)
                elif turn:
                    break
                anchor, offset = sums.anchors[cluster], sums.offsets[cluster]
                shift += math.sqrt(recenter(self.target, centers[cluster], anchor, offset, totals))
            peaks[COUNT] = 0
            movement += movement_of(shift * shift, totals[SCATTER], totals[WEIGHT], centers.shape[1])
            shift = max(shift, distance)
            losses[cluster], most, second = shift, max(most, shift), max(second, min(most, shift))
        for cluster in range(len(centers)):
            losses[cluster] = bound_loss(losses[cluster], most, second) * (1 + self.margin)
        return movement

    def begin(self, sums: _Sums) -> None:
        n_clusters, n_columns = self.centers[CURRENT].shape
        for cluster in range(n_clusters):
            for column in range(0, n_columns, 8):
                values = load(self.centers, (CURRENT, cluster, column), 8, n_columns - column)
                store(sums.anchors, (cluster, column), values)
        for row in range(len(self.labels)):
            self.labels[row], self.bounds[row] = -1, 0 if row < len(self.rows) else np.inf

    def run(self, chunk: int, scratch: Scratch) -> None:
        (n_clusters, n_columns), dtype, progress = self.centers[CURRENT].shape, self.rows.dtype, self.progress
        sums, losses = _Sums(self.sums[0], self.sums[1], self.sums[2]), empty(scratch, n_clusters + 1, dtype)
        listed, panel = empty(scratch, len(self.labels) + TILE, np.int32), empty(scratch, (n_columns, TILE), dtype)
        work = _Workspace(listed, panel, empty(scratch, TILE, np.int32), empty(scratch, TILE, dtype))
        clear(losses)
        while progress[N_ITER] < self.stop_at:
            movement = math.inf
            if progress[N_ITER] == NOT_BEGUN:
                self.begin(sums)
            else:
                movement = self.move_centers(sums, losses[1:])
            moved, n_spread, n_empty = self.assign(losses, work, sums), 0, 0
            for cluster in range(n_clusters):
                n_spread += self.totals[cluster, SCATTER] != 0
                n_empty += self.totals[cluster, COUNT] == 0
            settled = is_small_step(movement, self.tol, n_spread) and is_settled(moved / self.total_weight, self.tol)
            progress[N_ITER] += 1
            progress[SETTLED], progress[STILL], progress[N_EMPTY] = settled or not movement, not moved, n_empty
            if n_empty or settled or not moved:
                return
