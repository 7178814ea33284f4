"""Running sums for each cluster, which only rows that change cluster touch."""

from __future__ import annotations

import numpy as np

from .._kernels.rows import TILE
from .._kernels.tally import COUNT, JOINED, LEFT, SCATTER, WEIGHT, Tally
from .._sources.buffers import aligned_zeros
from .._sources.points import Points, ceil_div

# A sum that has fallen below this share of its peak has lost too many digits to cancellation.
_TRUSTED_SHARE = 1e-6


class ClusterSums:
    """The count, weight, scatter and summed offset of each cluster's rows, about its centre."""

    def __init__(self, points: Points, centers: np.ndarray, labels: np.ndarray) -> None:
        self.points, self.labels = points, labels
        n_clusters, self._n_columns = centers.shape
        self._anchors = aligned_zeros((n_clusters, 8 * ceil_div(self._n_columns, 8)))
        self._anchors[:, : self._n_columns] = centers
        self._offsets = np.zeros_like(self._anchors)
        self._totals = np.zeros((n_clusters, 3))
        self._peaks = np.zeros((n_clusters, 3))
        self._counted = np.full(points.size, -1, np.int32)
        self.counts, self.weights, self.scatters = (self._totals[:, field] for field in (COUNT, WEIGHT, SCATTER))
        self.changed = np.zeros(n_clusters, bool)  # Set when a cluster's rows change. Its user clears it.
        self.move_rows(np.full(points.n_tiles, -1, np.int64))

    def means(self, clusters: np.ndarray) -> np.ndarray:
        return (self._anchors[clusters] + self._offsets[clusters] / self.weights[clusters, None])[:, : self._n_columns]

    def move_rows(self, moved: np.ndarray) -> float:
        """Take in the new labels of the rows that have a bit in `moved`. Returns their weight."""
        weight = self._tally(moved)
        self.recount_if_inexact()
        return weight

    def _tally(self, moved: np.ndarray) -> float:
        points, n_clusters = self.points, len(self._anchors)
        if points.size % TILE:
            moved[-1] &= (1 << points.size % TILE) - 1
        n_moved = int(np.bitwise_count(moved.view(np.uint64)).sum())
        if not n_moved:
            return 0.0
        steps = n_moved * (40 + self._n_columns * (1 if points.in_place else 4))
        # Each chunk has sums of its own, which must stay small beside the rows that it adds.
        n_chunks = max(1, min(n_moved // (16 * n_clusters), steps // 50_000, max(16, steps // 10**7)))
        offsets, flows = aligned_zeros((n_chunks, *self._offsets.shape)), np.zeros((n_chunks, 2, n_clusters, 3))
        task = Tally(points.rows, points.weights, self._anchors, self.labels, self._counted, moved, offsets, flows)
        points.workers.run(task, n_chunks, steps)
        offsets, flows = (part.sum(axis=0) if n_chunks > 1 else part[0] for part in (offsets, flows))
        self._offsets += offsets
        self._totals += flows[JOINED]
        np.maximum(self._peaks, self._totals, out=self._peaks)
        self._totals -= flows[LEFT]
        self.changed |= flows[JOINED, :, COUNT] + flows[LEFT, :, COUNT] > 0
        return float(flows[JOINED, :, WEIGHT].sum())

    def move_centers(self, clusters: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """Take the sums of these clusters about new centres. Returns each centre's squared shift."""
        shifts = np.zeros((len(clusters), self._anchors.shape[1]))
        shifts[:, : self._n_columns] = centers - self._anchors[clusters, : self._n_columns]
        offsets, weights = self._offsets[clusters], self.weights[clusters]
        squared_shifts = np.einsum("ij,ij->i", shifts, shifts)
        self.scatters[clusters] += weights * squared_shifts - 2 * np.einsum("ij,ij->i", shifts, offsets)
        self._offsets[clusters] = offsets - weights[:, None] * shifts
        self._anchors[clusters, : self._n_columns] = centers
        np.maximum(self._peaks, self._totals, out=self._peaks)
        return squared_shifts

    def recount_if_inexact(self) -> np.ndarray:
        """Add up afresh any cluster that cancellation has spoiled, as when an outlier leaves it. Returns them."""
        spoiled = (self._totals < _TRUSTED_SHARE * self._peaks).any(axis=1)
        if not spoiled.any():
            return np.empty(0, np.intp)
        occupied, changed = spoiled & (self.counts > 0), self.changed.copy()
        self._totals[spoiled] = self._peaks[spoiled] = self._offsets[spoiled] = 0
        if occupied.any():
            members = np.zeros(self.points.n_tiles * TILE, bool)
            members[: self.points.size] = occupied[self._counted]
            self._counted[members[: self.points.size]] = -1
            self._tally(np.packbits(members, bitorder="little").view(np.int64))
            self.changed[:] = changed
        return np.flatnonzero(occupied)
