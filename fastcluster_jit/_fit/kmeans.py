"""A k-means problem: users' rows made ready for seeding and Lloyd's algorithm, and results made ready for users."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._kernels.runtime.threads import Workers
from .._models.metrics import Metric
from .._sources.arrays import common_dtype
from .._sources.options import require_memory
from .._sources.points import Points
from .._sources.repeats import collapse
from .._sources.vetting import rows_that_count, vet
from . import distances
from .layouts import arrange
from .lloyd import Lloyd, to_source_order
from .refinement import Search


class Clustering(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    inertia: float


def require_enough_rows(X: np.ndarray, weights: np.ndarray | None, count: int, name: str) -> None:
    n_rows = len(X) if weights is None else np.count_nonzero(weights)
    if n_rows < count:
        which = "" if n_rows == len(X) else " with non-zero sample_weight"
        raise ValueError(f"n_samples={n_rows} should be >= {name}={count}: X has too few rows{which}.")


class Problem:
    def __init__(
        self,
        X: np.ndarray,
        weights: np.ndarray | None,
        metric: Metric,
        n_clusters: int,
        workers: Workers,
        start: np.ndarray | None = None,
        keep_rows: bool = False,
    ) -> None:
        require_enough_rows(X, weights, n_clusters, "n_clusters")
        require_memory(64.0 * n_clusters * X.shape[1] + 24.0 * len(X), f"{n_clusters:,} clusters of {X.shape} data")
        self.X, self.weights, self.metric, self.n_clusters = X, weights, metric, n_clusters
        points = Points(X, workers, unit=metric.unit_rows, source_weights=weights)
        points, self.scale, zero_rows = vet(points, start)
        points, self._left_out = rows_that_count(points, zero_rows)
        self._counted, self._collapsed = points, None if keep_rows else collapse(points)
        self.layout = arrange(self._collapsed.points if self._collapsed else points, metric.norm, n_clusters)

    def from_user(self, centers: np.ndarray) -> np.ndarray:
        if not self.metric.unit_rows:
            return centers * self.scale
        directed = centers.any(axis=1)
        if not directed.any():
            raise ValueError("Every centre of init is zero, so none has a direction for the cosine metric.")
        # A zero centre becomes a copy of an earlier one, which leaves it empty and so has it reseeded.
        stand_ins = np.maximum.accumulate(np.where(directed, np.arange(len(centers)), directed.argmax()))
        return distances.unit_centers(centers[stand_ins], self.layout.points)

    def _to_user(self, centers: np.ndarray) -> np.ndarray:
        return (centers / self.scale).astype(common_dtype(self.X), copy=False)

    def inertia(self, lloyd: Lloyd) -> float:
        cost = lloyd.loss() * self.metric.cost_factor
        for _ in range(self.metric.norm.power):
            cost /= self.scale
        # Of the rows left out, only zero rows under the cosine metric have weight, and each costs 1.
        return cost + (len(self._left_out) if self.weights is None else float(self.weights[self._left_out].sum()))

    def _labels(self, lloyd: Lloyd) -> np.ndarray:
        """A label for each row of X that the fit saw."""
        if self._collapsed is None:
            return lloyd.source_labels()
        return to_source_order(self._counted, self._collapsed.expand(lloyd.source_labels()))

    def clustering(self, lloyd: Lloyd) -> Clustering:
        points, centers = lloyd.points, self._to_user(lloyd.centers)
        labels, sizes = self._labels(lloyd), lloyd.sums.weights.astype(np.int64 if self.weights is None else float)
        for rows in np.array_split(self._left_out, 1 + len(self._left_out) * points.n_columns // 2**20):
            if len(rows):
                labels[rows] = distances.assign(self.X[rows], centers, self.metric, points.workers, False)[0]
                np.add.at(sizes, labels[rows], 1 if self.weights is None else self.weights[rows])
        return Clustering(centers, labels, sizes, self.inertia(lloyd))


class KMeansSolver:
    """Lloyd's algorithm in the user's terms. When it first converges, `search` may find it a better state."""

    def __init__(self, problem: Problem, lloyd: Lloyd, search: Search | None) -> None:
        self._problem, self.lloyd, self._search = problem, lloyd, search
        self.converged = self.cycling = False

    def step(self, last: bool) -> None:
        self.lloyd.step(last)
        if self._search and (self.lloyd.converged or self.lloyd.cycling) and not last:
            tol, found, self._search = self.lloyd.tol, self._search(self.lloyd), None
            if found is not self.lloyd:
                self.lloyd = found.resume(tol)
        self.converged, self.cycling = self.lloyd.converged, self.lloyd.cycling

    def loss(self) -> float:
        return self.lloyd.loss()

    def objective(self) -> float:
        return self._problem.inertia(self.lloyd)

    def model(self) -> Clustering:
        return self._problem.clustering(self.lloyd)
