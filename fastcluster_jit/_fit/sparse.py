"""Sparse rows against dense centres, and the layout for them."""

from __future__ import annotations

import numpy as np

from .._kernels.boxes import FAN
from .._kernels.norms import Norm
from .._kernels.rows import TILE
from .._kernels.runtime.threads import Workers
from .._kernels.seeding import TabledCandidates
from .._kernels.simd.target import REGISTER_BYTES
from .._kernels.sparse_costs import COLUMNS_PER_CHUNK, MeasureCenters, SparseMeter, SparseSearch, TransposeCenters
from .._sources.buffers import aligned_empty
from .._sources.points import NO_INDEX, SMALL, Points, ceil_div, packed_bits


def sizes(centers: np.ndarray, norm: Norm, workers: Workers) -> np.ndarray:
    """Each centre's cost from the origin, in a high and a low float64."""
    task = MeasureCenters(norm, centers, np.empty((len(centers), 2)))
    workers.run(task, len(centers), centers.size)
    return task.sizes


def sparse_meter(points: Points, norm: Norm, centers: np.ndarray) -> SparseMeter:
    return SparseMeter(points.rows, norm, centers, sizes(centers, norm, points.workers))


def search(
    points: Points,
    norm: Norm,
    centers: np.ndarray,
    rooted: bool = False,
    excluded: np.ndarray = NO_INDEX,
    table: np.ndarray | None = None,
) -> SparseSearch:
    """Fills `table`, which is (n, k) or (n_tiles, k, TILE). Without one, finds each row's nearest centre."""
    meter, dtype, (n_centers, n_columns) = sparse_meter(points, norm, centers), points.dtype, centers.shape
    n_lanes = -(-n_centers & -(REGISTER_BYTES // dtype.itemsize))
    order = np.minimum(np.arange(n_lanes, dtype=np.int32), n_centers - 1)
    transposing = TransposeCenters(meter.centers, order, aligned_empty((n_columns, n_lanes), dtype))
    points.workers.run(transposing, ceil_div(n_columns, COLUMNS_PER_CHUNK), transposing.panel.size)

    lane_sizes = np.full(n_lanes, np.inf, dtype)
    lane_sizes[:n_centers] = meter.sizes[:, 0]
    if points.unit:
        # A row that shares no column with any centre then ties exactly, and goes to the lowest.
        lane_sizes[np.abs(lane_sizes - 1) < 4 * np.finfo(dtype).eps] = 1
    n_labels = points.size if table is None else 0
    tables = [table if table is not None and table.ndim == ndim else np.empty((0,) * ndim, dtype) for ndim in (2, 3)]
    steps_per_row = 20 + (2 + points.entries_per_row) * (2 + n_lanes * dtype.itemsize / 32)
    chunk_size, outputs = points.chunk_size(steps_per_row), (np.empty(n_labels, np.int32), np.empty(n_labels, dtype))
    task = SparseSearch(meter, transposing.panel, lane_sizes, excluded, rooted, chunk_size, *outputs, *tables)
    points.run(task, chunk_size, steps_per_row)
    return task


class SparseLayout:
    """Text lies about equally far from every centre, so bounds would rule out little."""

    screens = False

    def __init__(self, points: Points, norm: Norm) -> None:
        self.points, self.norm = points, norm

    def assigner(self, centers: np.ndarray) -> SparseAssigner:
        return SparseAssigner(self.points, self.norm)

    def rounds_at_once(self, n_trials: int) -> int:
        points = self.points
        candidate_bytes = (points.size + 2 * points.n_columns) * points.dtype.itemsize
        return max(1, min(64, max(points.source.nbytes, 8 * SMALL) // candidate_bytes) // n_trials)

    def candidates(self, positions: np.ndarray, costs: np.ndarray) -> TabledCandidates:
        points = self.points
        table = aligned_empty((points.n_tiles, len(positions), TILE), points.dtype)
        search(points, self.norm, points.gather(positions), table=table)
        n_children = np.minimum(points.n_tiles - np.arange(0, points.n_tiles, FAN), FAN)
        return TabledCandidates(table, np.repeat((1 << n_children[:, None]) - 1, len(positions), axis=1))


class SparseAssigner:
    def __init__(self, points: Points, norm: Norm) -> None:
        self.points, self._norm = points, norm
        self.labels = np.zeros(points.size, np.int32)

    def assign(self, centers: np.ndarray) -> np.ndarray:
        labels = search(self.points, self._norm, centers).labels
        moved = packed_bits(labels != self.labels)
        self.labels[:] = labels
        return moved
