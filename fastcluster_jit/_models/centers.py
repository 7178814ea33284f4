"""Centre rules: where the centres of some clusters go, given their rows.

A rule moves them in place, and returns each one's movement: its squared shift over its cluster's
variance, averaged over the columns. Judging a centre by its own cluster keeps outliers elsewhere
from loosening the stopping rule.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from .._kernels.medians import ListMembers, Medians
from .._kernels.recenter import MEAN, UNIT_MEAN
from .._sources.points import NO_INDEX, SMALL
from .sums import ClusterSums

CenterRule = Callable[[ClusterSums, np.ndarray, np.ndarray], np.ndarray]


def _follow_means(target: int, sums: ClusterSums, centers: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    squared_shifts = sums.follow(clusters, centers, target)
    variances = sums.scatters[clusters] / (sums.weights[clusters] * centers.shape[1])
    return squared_shifts / np.maximum(variances, 1e-6 * squared_shifts + 1e-300)


means = functools.partial(_follow_means, MEAN)
unit_means = functools.partial(_follow_means, UNIT_MEAN)


def _members(sums: ClusterSums) -> tuple[np.ndarray, np.ndarray]:
    """Positions sorted by cluster, and where each cluster's begin and end."""
    points, n_clusters = sums.points, len(sums.counts)
    labels = sums.labels[: points.size]
    n_chunks = max(1, points.size // max(2**15, 16 * n_clusters))
    counts = np.zeros((n_chunks, n_clusters), np.int32)
    points.workers.run(ListMembers(labels, counts, NO_INDEX), n_chunks, 4 * points.size)
    ends = np.concatenate([[0], np.cumsum(counts.sum(axis=0))])
    cursors = (ends[:-1] + np.cumsum(counts, axis=0) - counts).astype(np.int32)
    members = np.empty(points.size, np.int32)
    points.workers.run(ListMembers(labels, cursors, members), n_chunks, 4 * points.size)
    return members, ends


def medians(sums: ClusterSums, centers: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    points, n_columns = sums.points, centers.shape[1]
    members, ends = _members(sums)
    largest_first = clusters[np.argsort(-sums.counts[clusters], kind="stable")]
    # A part's columns are gathered together: as many as stay in cache, or else a cache line of them.
    column_bytes = sums.counts[largest_first].astype(np.int64) * points.dtype.itemsize
    budget = max(4 * SMALL, min(points.n_bytes // 16, 16 * SMALL))
    widths = np.clip(np.maximum(2**19 // column_bytes & -16, 16), 1, np.maximum(budget // column_bytes, 1))
    owners, firsts = np.nonzero(np.arange(n_columns) % widths[:, None] == 0)
    parts = np.column_stack([largest_first[owners], firsts, np.minimum(firsts + widths[owners], n_columns)])
    rank_shifts = np.zeros(centers.shape)
    task = Medians(points.rows, points.weights, members, ends, parts, centers, rank_shifts)
    steps = len(parts) * (sums.counts[largest_first[0]] * (points.reading_steps + 4 * min(widths[0], n_columns)) + 500)
    points.workers.run(task, len(parts), steps, most_threads=max(2, points.n_bytes // int(column_bytes[0])))
    sums.move_centers(clusters, centers)
    # Ranks ignore outliers. In a normal sample, this is the squared shift over the variance.
    return 2 * np.pi * np.mean(rank_shifts[clusters] ** 2, axis=1)
