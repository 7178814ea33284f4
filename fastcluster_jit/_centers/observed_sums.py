"""Sums for rows with gaps or categories. Each column has a weight of its own, so they are counted afresh each step."""

from abc import abstractmethod

import numpy as np

from .._data.columns import ColumnMoments, column_sums
from .._data.kernels.columns import CODE_UNIT, FindModes
from .._data.members import list_members, sums_by_label
from .._data.points import Points, set_bits
from .medians import select_medians
from .sums import Sums


class ObservedSums(Sums):
    """A centre keeps its value in a column that none of its rows has."""

    def __init__(self, n_clusters: int, numeric: np.ndarray | bool = True) -> None:
        self.counts, self.weights, self.scatters = np.zeros((3, n_clusters))
        self.changed, self._numeric = np.ones(n_clusters, bool), numeric

    @abstractmethod
    def _column_sums(self, centers: np.ndarray) -> np.ndarray: ...

    def follow(self, clusters: np.ndarray, centers: np.ndarray, target: int) -> np.ndarray:
        weights, means, deviations = (
            part[clusters] for part in ColumnMoments.about(centers, self._column_sums(centers))
        )
        old = centers[clusters]
        # Sums that are counted afresh differ by rounding, which must not keep a fit going.
        moves = (weights > 0) & self._numeric & (np.abs(means - old) > 1e-14 * (deviations + np.abs(means)))
        centers[clusters] = np.where(moves, means, old)
        self.scatters[clusters] = (weights * deviations**2).sum(axis=1, where=self._numeric)
        return np.square(centers[clusters] - old, dtype=np.float64).sum(axis=1)


class TableSums(ObservedSums):
    """For rows in memory. In a column of categories, a centre goes to the mode."""

    def __init__(self, points: Points, centers: np.ndarray, labels: np.ndarray) -> None:
        self.points, self.labels, self._categorical = points, labels, points.categorical
        super().__init__(len(centers), True if self._categorical is None else ~self._categorical)
        self._counted = labels[: points.size].copy()
        self._count()

    def _count(self) -> None:
        ones = np.broadcast_to(np.float64(1), self.points.size).copy()
        self.weights[:] = sums_by_label(self.points, self.labels, ones, len(self.weights))[0]
        self.counts[:] = (
            np.bincount(self._counted, minlength=len(self.counts)) if len(self.points.weights) else self.weights
        )

    def move_rows(self, moved: np.ndarray) -> float:
        positions = set_bits(moved)
        positions = positions[positions < self.points.size]
        self.changed[self._counted[positions]] = self.changed[self.labels[positions]] = True
        self._counted[positions] = self.labels[positions]
        self._count()
        return float(self.points.weights[positions].sum() if len(self.points.weights) else len(positions))

    def _column_sums(self, centers: np.ndarray) -> np.ndarray:
        return column_sums(self.points, self.labels, centers)

    def follow(self, clusters: np.ndarray, centers: np.ndarray, target: int) -> np.ndarray:
        squared_shifts = super().follow(clusters, centers, target)
        if self._categorical is None:
            return squared_shifts
        points, old, columns = self.points, centers[clusters], np.flatnonzero(self._categorical)
        first_levels = np.concatenate([[0], np.cumsum(points.level_counts)])
        members = list_members(points, self.labels[: points.size], len(centers))
        task = FindModes(points.rows, points.weights, *members, clusters, columns, first_levels, centers)
        points.workers.run(
            task, len(clusters), points.size * (20 + 4 * len(columns)) + len(clusters) * first_levels[-1]
        )
        # A new mode is no small step.
        return np.where((np.abs(centers[clusters] - old) >= CODE_UNIT).any(axis=1), 1e30, squared_shifts)

    def move_to_medians(self, clusters: np.ndarray, centers: np.ndarray) -> np.ndarray:
        self.scatters[clusters] = 1  # Only whether a cluster has any spread is asked of medians.
        return select_medians(self.points, self.labels[: self.points.size], self.counts, clusters, centers)

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        means, occupied = np.zeros((len(self.counts), self.points.n_columns)), self.counts > 0
        for _ in range(2):
            weights, means, deviations = found = ColumnMoments.about(means, self._column_sums(means))
        means = np.where(weights > 0, means, found.pooled().means)
        return self.weights[occupied], means[occupied], (weights * deviations**2).sum(axis=1)[occupied]
