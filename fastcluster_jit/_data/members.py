"""The rows of each cluster."""

import numpy as np

from .kernels.members import ListMembers, SumByLabel
from .points import NO_INDEX, Points


def _chunk_count(points: Points, n_clusters: int) -> int:
    """Each has a table of the clusters, which must stay small beside its rows."""
    return max(1, min(points.size // max(2**12, 64 * n_clusters), max(64, points.size // 2**20)))


def sums_by_label(points: Points, labels: np.ndarray, values: np.ndarray, n_clusters: int) -> np.ndarray:
    """Each cluster's weight, and the weighted sum of its values, as two rows."""
    sums = np.zeros((_chunk_count(points, n_clusters), n_clusters, 2))
    points.workers.run(SumByLabel(labels, values, points.weights, sums), len(sums), 6 * points.size)
    return sums.sum(axis=0).T


def list_members(points: Points, labels: np.ndarray, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions sorted by cluster, and where each cluster's begin and end."""
    n_chunks = _chunk_count(points, n_clusters)
    counts = np.zeros((n_chunks, n_clusters), np.int32)
    points.workers.run(ListMembers(labels, counts, NO_INDEX), n_chunks, 8 * points.size)
    ends = np.concatenate([[0], np.cumsum(counts.sum(axis=0))])
    cursors = (ends[:-1] + np.cumsum(counts, axis=0) - counts).astype(np.int32)
    members = np.empty(points.size, np.int32)
    points.workers.run(ListMembers(labels, cursors, members), n_chunks, 8 * points.size)
    return members, ends
