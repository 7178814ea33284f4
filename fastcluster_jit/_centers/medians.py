"""Exact medians of rows in memory."""

import numpy as np

from .._data.members import list_members
from .._data.points import SMALL, Points
from .kernels.medians import Medians


def select_medians(
    points: Points, labels: np.ndarray, counts: np.ndarray, clusters: np.ndarray, centers: np.ndarray
) -> np.ndarray:
    """See `Sums.move_to_medians`."""
    n_columns = centers.shape[1]
    members, ends = list_members(points, labels, len(counts))
    largest_first = clusters[np.argsort(-counts[clusters], kind="stable")]
    # A part's columns are gathered together: as many as stay in cache, or else a cache line of them.
    column_bytes = counts[largest_first].astype(np.int64) * points.dtype.itemsize
    budget = max(4 * SMALL, min(points.n_bytes // 16, 16 * SMALL))
    widths = np.clip(np.maximum(2**19 // column_bytes & -16, 16), 1, np.maximum(budget // column_bytes, 1))
    owners, firsts = np.nonzero(np.arange(n_columns) % widths[:, None] == 0)
    parts = np.column_stack([largest_first[owners], firsts, np.minimum(firsts + widths[owners], n_columns)])
    rank_shifts = np.zeros(centers.shape)
    task = Medians(
        rows=points.rows,
        weights=points.weights,
        has_gaps=points.has_gaps,
        members=members,
        ends=ends,
        parts=parts,
        centers=centers,
        rank_shifts=rank_shifts,
    )
    steps = len(parts) * (counts[largest_first[0]] * (points.reading_steps + 4 * min(widths[0], n_columns)) + 500)
    points.workers.run(task, len(parts), steps, most_threads=max(2, points.n_bytes // int(column_bytes[0])))
    return rank_shifts[clusters]


def select_sparse_medians(
    points: Points, labels: np.ndarray, weights: np.ndarray, clusters: np.ndarray, centers: np.ndarray
) -> np.ndarray:
    """A median is zero unless half of the weight has an entry in its column, which few columns can have."""
    members, ends = list_members(points, labels, len(centers))
    rank_shifts = np.zeros((len(clusters), centers.shape[1]), np.float32)
    for shifts, cluster in zip(rank_shifts, clusters, strict=True):
        positions, center = members[ends[cluster] : ends[cluster + 1]], centers[cluster]
        rows, row_weights = points.copy_of(positions).matrix, points.weights[positions] if len(points.weights) else None
        entry_weights = None if row_weights is None else row_weights.repeat(np.diff(rows.indptr))
        common = np.flatnonzero(np.bincount(rows.indices, entry_weights) >= 0.499 * weights[cluster])
        guesses, shifts[center != 0], center[:] = center[None, common], 0.5, 0
        step, everyone = max(1, SMALL // len(positions)), np.zeros(len(positions), np.int32)
        for start in range(0, len(common), step):
            columns, medians = common[start : start + step], guesses[:, start : start + step].copy()
            block = Points(rows[:, columns].toarray(), points.workers, source_weights=row_weights)
            shifts[columns] = select_medians(block, everyone, np.array([len(positions)]), everyone[:1], medians)[0]
            center[columns] = medians[0]
    return rank_shifts
