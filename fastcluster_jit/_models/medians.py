"""Exact medians of rows in memory."""

from __future__ import annotations

import numpy as np

from .._kernels.medians import ListMembers, Medians
from .._sources.points import NO_INDEX, SMALL, Points


def _members(points: Points, labels: np.ndarray, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions sorted by cluster, and where each cluster's begin and end."""
    n_chunks = max(1, points.size // max(2**15, 16 * n_clusters))
    counts = np.zeros((n_chunks, n_clusters), np.int32)
    points.workers.run(ListMembers(labels, counts, NO_INDEX), n_chunks, 4 * points.size)
    ends = np.concatenate([[0], np.cumsum(counts.sum(axis=0))])
    cursors = (ends[:-1] + np.cumsum(counts, axis=0) - counts).astype(np.int32)
    members = np.empty(points.size, np.int32)
    points.workers.run(ListMembers(labels, cursors, members), n_chunks, 4 * points.size)
    return members, ends


def select_medians(
    points: Points, labels: np.ndarray, counts: np.ndarray, clusters: np.ndarray, centers: np.ndarray
) -> np.ndarray:
    """See `Sums.move_to_medians`."""
    n_columns = centers.shape[1]
    members, ends = _members(points, labels, len(counts))
    largest_first = clusters[np.argsort(-counts[clusters], kind="stable")]
    # A part's columns are gathered together: as many as stay in cache, or else a cache line of them.
    column_bytes = counts[largest_first].astype(np.int64) * points.dtype.itemsize
    budget = max(4 * SMALL, min(points.n_bytes // 16, 16 * SMALL))
    widths = np.clip(np.maximum(2**19 // column_bytes & -16, 16), 1, np.maximum(budget // column_bytes, 1))
    owners, firsts = np.nonzero(np.arange(n_columns) % widths[:, None] == 0)
    parts = np.column_stack([largest_first[owners], firsts, np.minimum(firsts + widths[owners], n_columns)])
    rank_shifts = np.zeros(centers.shape)
    task = Medians(points.rows, points.weights, members, ends, parts, centers, rank_shifts)
    steps = len(parts) * (counts[largest_first[0]] * (points.reading_steps + 4 * min(widths[0], n_columns)) + 500)
    points.workers.run(task, len(parts), steps, most_threads=max(2, points.n_bytes // int(column_bytes[0])))
    return rank_shifts[clusters]
