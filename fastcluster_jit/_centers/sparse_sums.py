"""Centre rules' view of clusters of sparse rows."""

import numpy as np

from .._data.points import Points, set_bits
from .._runtime.buffers import aligned_empty
from .kernels.recenter import MEAN, UNIT_MEAN
from .kernels.sparse_means import SparseMeans
from .medians import select_sparse_medians
from .observed_sums import TableSums
from .sums import ClusterSums, Sums


class SparseSums(Sums):
    """Its sums are about the origin, and catch up with the labels in `follow`. So do `scatters`."""

    def __init__(self, points: Points, centers: np.ndarray, labels: np.ndarray) -> None:
        self.points, self.labels, self._counted, self._summed = points, labels, labels.copy(), labels.copy()
        self._sums = aligned_empty((len(centers), (points.n_columns + 15) & -16), np.float64)
        self._totals, self._peaks = np.zeros((2, len(centers), 2))
        self.counts = np.bincount(labels, minlength=len(centers))
        self.scatters, self.changed = np.zeros(len(centers)), self.counts > 0
        self._stale = self.changed.copy()
        self._weigh()

    def _weigh(self) -> None:
        weights = self.points.weights
        self.weights = np.bincount(self.labels, weights, len(self.counts)) if len(weights) else self.counts * 1.0

    def move_rows(self, moved: np.ndarray) -> float:
        movers = set_bits(moved)
        left, joined = (np.bincount(side[movers], minlength=len(self.counts)) for side in (self._counted, self.labels))
        self._counted[movers] = self.labels[movers]
        self.counts += joined - left
        self.changed |= joined + left > 0
        self._stale |= self.changed
        self._weigh()
        return float(self.points.weights[movers].sum()) if len(self.points.weights) else len(movers)

    def follow(self, clusters: np.ndarray, centers: np.ndarray, target: int) -> np.ndarray:
        points = self.points
        task = SparseMeans(
            rows=points.rows,
            weights=points.weights,
            labels=self.labels,
            summed=self._summed,
            sums=self._sums,
            totals=self._totals,
            peaks=self._peaks,
            clusters=clusters,
            unit=target == UNIT_MEAN,
            centers=centers,
            squared_shifts=np.empty(len(clusters)),
            scatters=np.empty(len(clusters)),
        )
        steps = points.size * (2 + points.entries_per_row / 2) + 2 * len(clusters) * points.n_columns
        points.workers.run(task, len(clusters), steps)
        self._stale[clusters] = False
        self._peaks[self._stale], self._summed[:], self.scatters[clusters] = 0, self.labels, task.scatters
        return task.squared_shifts

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        occupied, means = self.counts.nonzero()[0], np.zeros((len(self.counts), self.points.n_columns))
        wide = SparseSums(self.points.but(dtype=means.dtype), means, self.labels)
        wide.follow(occupied, means, MEAN)
        return self.weights[occupied], means[occupied], wide.scatters[occupied]

    def move_to_medians(self, clusters: np.ndarray, centers: np.ndarray) -> np.ndarray:
        return select_sparse_medians(self.points, self.labels, self.weights, clusters, centers)


def sums_of(points: Points, centers: np.ndarray, labels: np.ndarray) -> ClusterSums | SparseSums | TableSums:
    is_table = points.has_gaps or points.categorical is not None
    return (SparseSums if points.sparse else TableSums if is_table else ClusterSums)(points, centers, labels)
