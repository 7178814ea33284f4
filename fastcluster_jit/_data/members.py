"""The rows of each cluster."""

import numpy as np

from .kernels.members import ListMembers
from .points import NO_INDEX, Points


def list_members(points: Points, labels: np.ndarray, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions sorted by cluster, and where each cluster's begin and end."""
    n_chunks = max(1, points.size // max(2**15, 16 * n_clusters))
    counts = np.zeros((n_chunks, n_clusters), np.int32)
    points.workers.run(ListMembers(labels, counts, NO_INDEX), n_chunks, 4 * points.size)
    ends = np.concatenate([[0], np.cumsum(counts.sum(axis=0))])
    cursors = (ends[:-1] + np.cumsum(counts, axis=0) - counts).astype(np.int32)
    members = np.empty(points.size, np.int32)
    points.workers.run(ListMembers(labels, cursors, members), n_chunks, 4 * points.size)
    return members, ends
