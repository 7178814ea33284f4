"""A k-means problem: users' rows made ready for seeding and Lloyd's algorithm, and results made ready for users."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._assignment import prediction
from .._assignment.layouts import Layout, arrange
from .._centers.metrics import Metric
from .._centers.rules import CenterRule, in_float32
from .._data.arrays import common_dtype
from .._data.csr import Csr
from .._data.deduplication import deduplicate
from .._data.memory import require_memory
from .._data.options import count_weighted, require_enough_rows
from .._data.points import Points, ceil_div
from .._data.sparse_points import as_points
from .._data.validation import required, rows_that_count, validate
from .._io.passes import Passes
from .._lloyd.lloyd import to_source_order
from .._runtime.threads import Workers


class Clustering(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray | None
    sizes: np.ndarray
    inertia: float


def validated(
    X: np.ndarray, weights: np.ndarray | None, metric: Metric, workers: Workers, centers: np.ndarray | None
) -> tuple[Points | None, float, np.ndarray]:
    """The rows that count, the power of two that they were multiplied by, and the rows that were left out."""
    points, scale, zero_rows = validate(as_points(X, workers, unit=metric.unit_rows, source_weights=weights), centers)
    counted, left_out = rows_that_count(points, zero_rows)
    return counted, scale, left_out


@dataclass
class Units:
    """Translates between the user's centres and costs, and those of the scaled rows."""

    metric: Metric
    rows: Points | Passes
    scale: float
    user_dtype: np.dtype
    weighted: bool
    zero_row_weight: float  # Under the cosine metric, zero rows are left out and each costs 1.

    def from_user(self, centers: np.ndarray) -> np.ndarray:
        if not self.metric.unit_rows:
            return centers * self.scale
        directed = centers.any(axis=1)
        if not directed.any():
            raise ValueError("Every centre of init is zero, so none has a direction for the cosine metric.")
        # A zero centre becomes a copy of an earlier one, which leaves it empty and so has it reseeded.
        stand_ins = np.maximum.accumulate(np.where(directed, np.arange(len(centers)), directed.argmax()))
        return prediction.unit_centers(centers[stand_ins], self.rows.dtype, self.rows.workers)

    def rule(self, rule: CenterRule) -> CenterRule:
        """Where float32 rows are computed in float64, labels must still belong to the centres that the user gets."""
        return rule if self.rows.dtype == self.user_dtype or self.scale != 1 else functools.partial(in_float32, rule)

    def inertia(self, loss: float) -> float:
        cost = loss * self.metric.cost_factor
        for _ in range(self.metric.norm.power):
            cost /= self.scale
        return cost + self.zero_row_weight

    def to_user(self, centers: np.ndarray) -> np.ndarray:
        return (centers if self.scale == 1 else centers / self.scale).astype(self.user_dtype, copy=False)

    def summary(self, centers: np.ndarray, weights: np.ndarray, loss: float) -> Clustering:
        """Without labels."""
        sizes = weights.copy()
        sizes[0] += self.zero_row_weight
        return Clustering(
            self.to_user(centers), None, sizes if self.weighted else sizes.astype(np.int64), self.inertia(loss)
        )

    def clustering(self, run: Any) -> Clustering:
        return self.summary(run.centers.copy(), run.cluster_weights(), run.loss())


class Problem(Units):
    """Rows in memory, arranged for `n_clusters`."""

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
        require_enough_rows(len(X), count_weighted(X, weights), n_clusters, "n_clusters")
        center_bytes = 5.0 * common_dtype(X).itemsize if isinstance(X, Csr) else 64.0
        require_memory(
            center_bytes * n_clusters * X.shape[1] + 24.0 * len(X), f"{n_clusters:,} clusters of {X.shape} data"
        )
        points, scale, self._left_out = validated(X, weights, metric, workers, start)
        self._X, self._counted = X, required(points)
        zero_row_weight = len(self._left_out) if weights is None else float(weights[self._left_out].sum())
        super().__init__(metric, self._counted, scale, common_dtype(X), weights is not None, zero_row_weight)
        self._deduplicated = None if keep_rows else deduplicate(self._counted)
        self.points, self._n_clusters = self._deduplicated.points if self._deduplicated else self._counted, n_clusters

    @functools.cached_property
    def layout(self) -> Layout:
        return arrange(self.points, self.metric.norm, self._n_clusters)

    def every_label(self, labels: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """From labels by source row of `points`, those of the user's rows. `predict` labels those left out."""
        if self._deduplicated is not None:
            labels = to_source_order(self._counted, self._deduplicated.expand(labels))
        step = len(self._X) if self.points.sparse else ceil_div(2**20, self._X.shape[1])
        for start in range(0, len(self._left_out), step):
            rows = self._left_out[start : start + step]
            labels[rows] = predict(self._X[rows])
        return labels

    def clustering(self, run: Any) -> Clustering:
        clustering, workers = super().clustering(run), self.points.workers
        labels = self.every_label(
            run.source_labels(), lambda X: prediction.assign(X, clustering.centers, self.metric, workers, False)[0]
        )
        return clustering._replace(labels=labels)
