"""Sparse rows against dense centres."""

from typing import NamedTuple

import numpy as np

from .._data.points import NO_INDEX, Points, ceil_div
from .._runtime.buffers import aligned_empty
from .._runtime.threads import Workers
from .._simd.target import REGISTER_BYTES
from .kernels.norms import Norm
from .kernels.sparse_costs import (
    COLUMNS_PER_CHUNK,
    MeasureCenters,
    SparsePairedDistances,
    SparseSearch,
    TransposeCenters,
)


class HamerlyBounds(NamedTuple):
    """What lets a search pass over rows. See `SparseSearch`."""

    labels: np.ndarray
    bounds: np.ndarray
    bound_losses: np.ndarray
    dtype: np.dtype  # To estimate costs in. If it is narrower than the rows', close calls are settled exactly.


def sizes(centers: np.ndarray, norm: Norm, workers: Workers) -> np.ndarray:
    """Each centre's cost from the origin, in a high and a low float64."""
    task = MeasureCenters(norm, centers, np.empty((len(centers), 2)))
    workers.run(task, len(centers), centers.size)
    return task.sizes


def sparse_paired_distances(points: Points, norm: Norm, centers: np.ndarray) -> SparsePairedDistances:
    return SparsePairedDistances(points.rows, norm, centers, sizes(centers, norm, points.workers))


def search(
    points: Points,
    norm: Norm,
    centers: np.ndarray,
    rooted: bool = False,
    excluded: np.ndarray = NO_INDEX,
    table: np.ndarray | None = None,
    bounds: HamerlyBounds | None = None,
) -> SparseSearch:
    """Fills `table`, which is (n, k) or (n_tiles, k, TILE). Without one, finds each row's nearest centre."""
    paired, (n_centers, n_columns) = sparse_paired_distances(points, norm, centers), centers.shape
    n_labels = points.size if table is None else 0
    labels, row_bounds, bound_losses, dtype = bounds or (
        np.empty(n_labels, np.int32),
        np.empty(0),
        np.empty(0),
        points.dtype,
    )
    width = REGISTER_BYTES // dtype.itemsize
    n_registers = ceil_div(n_centers, width)
    n_lanes = width * (n_registers + (n_registers % 4 == 3))  # One loop over a row's entries is quicker than two.
    order = np.minimum(np.arange(n_lanes, dtype=np.int32), n_centers - 1)
    transposing = TransposeCenters(paired.centers, order, aligned_empty((n_columns, n_lanes), dtype))
    points.workers.run(transposing, ceil_div(n_columns, COLUMNS_PER_CHUNK), transposing.panel.size)

    lane_sizes = np.full(n_lanes, np.inf, dtype)
    lane_sizes[:n_centers] = paired.sizes[:, 0]
    if points.unit:
        # A row that shares no column with any centre then ties exactly, and goes to the lowest.
        lane_sizes[np.abs(lane_sizes - 1) < 4 * np.finfo(dtype).eps] = 1
    tables = [table if table is not None and table.ndim == ndim else np.empty((0,) * ndim, dtype) for ndim in (2, 3)]
    steps_per_row = 20 + (2 + points.entries_per_row) * (2 + n_lanes * dtype.itemsize / 32)
    chunk_size = points.chunk_size(steps_per_row)
    task = SparseSearch(
        paired=paired,
        panel=transposing.panel,
        sizes=lane_sizes,
        excluded=excluded,
        bounds=row_bounds,
        bound_losses=bound_losses,
        rooted=rooted,
        chunk_size=chunk_size,
        labels=labels,
        costs=np.empty(n_labels, dtype),
        table=tables[0],
        tiled_table=tables[1],
    )
    points.run(task, chunk_size, steps_per_row)
    return task
