"""Sums for each cluster, from which centres and costs follow."""

from abc import ABC, abstractmethod

import numpy as np

from .._data.kernels.rows import TILE
from .._data.points import COPY_LIMIT, Points, ceil_div, packed_bits
from .._runtime.buffers import aligned_zeros
from .._runtime.threads import Workers
from .kernels.recenter import CLUSTERS_PER_CHUNK, GIVEN, Recenter, has_cancelled
from .kernels.sums import COUNT, JOINED, LEFT, SCATTER, WEIGHT, UpdateSums
from .medians import select_medians

_PARTS_FROM_ENTRIES = 2**16  # Fewer stay in cache, and are cheap to keep for each slab.


class Sums(ABC):
    """What centre rules see of each cluster's rows."""

    counts: np.ndarray
    weights: np.ndarray
    scatters: np.ndarray  # The weighted sum of the squared distances to the centre.
    changed: np.ndarray  # Set when a cluster's rows change. Its user clears it.

    def move_centers(self, clusters: np.ndarray, centers: np.ndarray) -> object:
        """Take note that these clusters now have the centres in `centers`."""
        return None

    @abstractmethod
    def follow(self, clusters: np.ndarray, centers: np.ndarray, target: int) -> np.ndarray:
        """Write these clusters' means into `centers`, normalised if `target` says so. Returns their squared shifts."""

    @abstractmethod
    def move_to_medians(self, clusters: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """Write these clusters' medians into `centers`. Returns the share of its cluster's weight that each passed."""

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weight, the mean and the scatter about the mean of each cluster that has rows."""
        raise NotImplementedError


class AnchoredSums(Sums):
    """The count, weight, scatter and summed offset of each cluster's rows, about its centre."""

    def __init__(self, centers: np.ndarray, workers: Workers) -> None:
        (n_clusters, self._n_columns), self._workers = centers.shape, workers
        self.anchors = aligned_zeros((n_clusters, 8 * ceil_div(self._n_columns, 8)))
        self.anchors[:, : self._n_columns] = centers
        self.offsets = aligned_zeros(self.anchors.shape)
        self.totals, self.peaks = np.zeros((2, n_clusters, 3))
        self.counts, self.weights, self.scatters = (self.totals[:, field] for field in (COUNT, WEIGHT, SCATTER))
        self.changed = np.zeros(n_clusters, bool)

    @abstractmethod
    def _recount(self, clusters: np.ndarray) -> None:
        """Add up the rows of the clusters that are true here, whose sums have been cleared."""

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        occupied = self.counts > 0
        weights = self.weights[occupied]
        shifts = self.offsets[occupied, : self._n_columns] / weights[:, None]
        scatters = self.scatters[occupied] - weights * np.einsum("kd,kd->k", shifts, shifts)
        return weights, self.anchors[occupied, : self._n_columns] + shifts, scatters

    def move_centers(self, clusters: np.ndarray, centers: np.ndarray, target: int = GIVEN) -> np.ndarray:
        """Take the sums of these clusters about new centres. Returns each one's squared shift.

        The centres are those in `centers`, or means that are written there, as `target` says.
        """
        squared_shifts = np.empty(len(clusters))
        task = Recenter(
            clusters=clusters,
            target=target,
            centers=centers,
            anchors=self.anchors,
            offsets=self.offsets,
            totals=self.totals,
            squared_shifts=squared_shifts,
        )
        self._workers.run(task, ceil_div(len(clusters), CLUSTERS_PER_CHUNK), 2 * len(clusters) * self._n_columns)
        np.maximum(self.peaks, self.totals, out=self.peaks)
        return squared_shifts

    def follow(self, clusters: np.ndarray, centers: np.ndarray, target: int) -> np.ndarray:
        squared_shifts = self.move_centers(clusters, centers, target)
        recounted = self.recount_if_inexact()
        if len(recounted):
            self.move_centers(recounted, centers, target)
        return squared_shifts

    def recount_if_inexact(self) -> np.ndarray:
        """Add up afresh any cluster that cancellation has spoiled, as when an outlier leaves it. Returns them."""
        shrunk = has_cancelled(self.totals, self.peaks)
        if not np.count_nonzero(shrunk):
            return np.empty(0, np.intp)
        spoiled = shrunk.any(axis=1)
        occupied = spoiled & (self.counts > 0)
        self.totals[spoiled] = self.peaks[spoiled] = self.offsets[spoiled] = 0
        if occupied.any():
            self._recount(occupied)
        return np.flatnonzero(occupied)


class ClusterSums(AnchoredSums):
    """Sums of rows in memory, which only the rows that change cluster touch."""

    def __init__(self, points: Points, centers: np.ndarray, labels: np.ndarray) -> None:
        super().__init__(centers, points.workers)
        self.points, self.labels = points, labels
        self._counted = np.full(points.size, -1, np.int32)
        self.move_rows(np.full(points.n_tiles, -1, np.int64))

    def move_rows(self, moved: np.ndarray) -> float:
        """Take in the new labels of the rows that have a bit in `moved`. Returns their weight."""
        weight = self._update(moved)
        self.recount_if_inexact()
        return weight

    def _update(self, moved: np.ndarray) -> float:
        points, n_clusters = self.points, len(self.anchors)
        if points.size % TILE:
            moved[-1] &= (1 << points.size % TILE) - 1
        n_moved = int(np.bitwise_count(moved.view(np.uint64)).sum())
        if not n_moved:
            return 0.0
        steps = n_moved * (40 + self._n_columns)
        # Each slab has sums of its own, which must stay small beside the rows that it adds.
        affordable = max(2, points.size // (32 * n_clusters))
        n_slabs = max(1, min(n_moved // (8 * n_clusters), steps // 50_000, max(16, steps // 10**7), affordable))
        # Threads can also share out the clusters, though each must then look over all the labels.
        n_parts = (
            min(32, steps // (100_000 + 4 * points.size))
            if self.anchors.size >= _PARTS_FROM_ENTRIES and points.n_bytes <= COPY_LIMIT
            else 0
        )
        n_slabs, n_parts = (1, n_parts) if n_parts >= n_slabs else (n_slabs, 1)
        offsets = self.offsets[None] if n_slabs == 1 else aligned_zeros((n_slabs, *self.offsets.shape))
        flows = np.zeros((n_slabs, 2, n_clusters, 3))
        task = UpdateSums(
            rows=points.rows,
            weights=points.weights,
            centers=self.anchors,
            labels=self.labels,
            counted=self._counted,
            moved=moved,
            n_parts=n_parts,
            sums=offsets,
            flows=flows,
        )
        points.workers.run(task, n_slabs * n_parts, steps + n_moved * points.reading_steps)
        if n_parts > 1:
            self._counted[:] = self.labels[: points.size]
        flows = flows[0] if n_slabs == 1 else flows.sum(axis=0)
        if n_slabs > 1:
            self.offsets += offsets.sum(axis=0)
        self.totals += flows[JOINED]
        np.maximum(self.peaks, self.totals, out=self.peaks)
        self.totals += flows[LEFT]
        self.changed |= flows[JOINED, :, COUNT] - flows[LEFT, :, COUNT] > 0
        return float(flows[JOINED, :, WEIGHT].sum())

    def _recount(self, clusters: np.ndarray) -> None:
        members, changed = clusters[self._counted], self.changed.copy()
        self._counted[members] = -1
        self._update(packed_bits(members))
        self.changed[:] = changed

    def move_to_medians(self, clusters: np.ndarray, centers: np.ndarray) -> np.ndarray:
        return select_medians(self.points, self.labels[: self.points.size], self.counts, clusters, centers)
