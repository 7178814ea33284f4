"""Lloyd's algorithm for the means of few rows, with many iterations to each call of a kernel."""

from typing import Self

import numpy as np

from .._assignment.small import is_small
from .._centers.kernels.recenter import MEAN, UNIT_MEAN
from .._centers.kernels.sums import SCATTER, WEIGHT
from .._centers.rules import CenterRule, means, unit_means
from .._data.kernels.rows import TILE
from .._data.points import SMALL, Points
from .._distances.costs import rounding_margin
from .._distances.kernels.norms import Norm, Squared
from .._runtime.buffers import aligned_empty, aligned_zeros
from .kernels.fused import CURRENT, NOT_BEGUN, PREVIOUS, NoPlacer, RunFusedLloyd
from .lloyd import to_source_order

_MOST_ITERATIONS = 400  # Ctrl-C cannot stop a call.


def can_fuse(points: Points, norm: Norm, rule: CenterRule, n_clusters: int) -> bool:
    return norm.has_scatter and rule in (means, unit_means) and is_small(points, norm, n_clusters)


class FusedLloyd:
    """It offers what a search needs of `Lloyd`, but it cannot reseed, and it is `spent` at an empty cluster."""

    is_fused = True

    def __init__(self, points: Points, centers: np.ndarray, tol: float) -> None:
        self.norm: Norm = Squared()
        self.points, self.tol = points.compact(), tol
        (n_clusters, n_columns), size = centers.shape, points.n_tiles * TILE
        self._centers = np.array([centers, centers], points.dtype)
        self._labels, self._bounds = aligned_empty((size,), np.int32), aligned_empty((size,), points.dtype)
        self._totals, self._sums = np.zeros((n_clusters, 3)), aligned_zeros((3, n_clusters, (n_columns + 7) & -8))
        self._progress = np.array([NOT_BEGUN, 0, 0, 0], np.int64)
        self._most_iterations = min(_MOST_ITERATIONS, 1 + SMALL // centers.nbytes)
        self.centers, self.previous_centers = self._centers[CURRENT], self._centers[PREVIOUS]
        self.labels = self._labels[: points.size]
        self.n_iter, self.settled, self.still = 0, False, False
        self.has_empty_cluster = self.converged = self.spent = False

    def run(self, n: int) -> Self:
        """Up to `n` further iterations."""
        points = self.points
        task = RunFusedLloyd(
            rows=points.rows.values,
            weights=points.weights,
            total_weight=points.total_weight,
            norm=self.norm,
            target=UNIT_MEAN if points.unit else MEAN,
            placer=NoPlacer(),
            tol=self.tol,
            margin=rounding_margin(self.centers),
            stop_at=min(self.n_iter + n, self._most_iterations),
            centers=self._centers,
            labels=self._labels,
            bounds=self._bounds,
            totals=self._totals,
            sums=self._sums,
            progress=self._progress,
        )
        points.workers.run(task, 1, 0)
        self.n_iter, self.settled, self.still, self.has_empty_cluster = self._progress.tolist()
        self.converged = bool(self.settled or self.still) and not self.has_empty_cluster
        self.spent = self.has_empty_cluster or self.n_iter == self._most_iterations
        return self

    def restart(self, centers: np.ndarray, tol: float) -> FusedLloyd:
        return FusedLloyd(self.points, centers, tol)

    def cluster_weights(self) -> np.ndarray:
        return self._totals[:, WEIGHT]

    def cluster_costs(self) -> np.ndarray:
        return self._totals[:, SCATTER]

    def loss(self) -> float:
        return float(self.cluster_costs().sum())

    def source_labels(self) -> np.ndarray:
        return to_source_order(self.points, self.labels.copy())
