"""A k-means problem: users' rows made ready for seeding and Lloyd's algorithm, and results made ready for users."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._assignment import prediction
from .._assignment.layouts import Layout, arrange
from .._assignment.nearest import nearest
from .._centers.metrics import Metric
from .._centers.rules import CenterRule, Pinned, in_float32
from .._data.arrays import FLOAT32, FLOAT64, common_dtype, weighted_sum
from .._data.csr import Csr
from .._data.deduplication import deduplicate
from .._data.members import sums_by_label
from .._data.memory import require_memory
from .._data.points import Points, ceil_div
from .._data.sparse_points import as_points
from .._data.validation import required, rows_that_count, validate
from .._distances.costs import paired_costs
from .._io.passes import Passes
from .._lloyd.lloyd import to_source_order
from .._options import count_weighted, require_enough_rows
from .._runtime.threads import Workers


class Clustering(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray | None
    sizes: np.ndarray
    inertia: float
    metric: Metric  # With any scales that were learned.


def validated(
    X: np.ndarray,
    weights: np.ndarray | None,
    metric: Metric,
    workers: Workers,
    centers: np.ndarray | None,
    dtype: np.dtype | None = None,
) -> tuple[Points | None, float, np.ndarray]:
    """The rows that count, the power of two that they were multiplied by, and the rows that were left out."""
    rows = metric.view(X, workers)
    centers = centers if metric.chart is None or centers is None else metric.chart.centers(centers)
    points, scale, zero_rows = validate(
        as_points(rows, workers, dtype, metric.unit_rows, source_weights=weights), centers
    )
    counted, left_out = rows_that_count(points, zero_rows)
    return counted, scale, left_out


def _curved_cost(points: Points, metric: Metric, costs: np.ndarray) -> float:
    assert metric.chart is not None
    return float(points.weighted(np.square(metric.chart.distances(np.sqrt(costs)))).sum())


def _curved_cost_of_block(points: Points, block: Any, metric: Metric, centers: np.ndarray) -> float:
    return _curved_cost(points, metric, nearest(points, metric.norm, centers, rooted=False).costs)


def centers_dtype(rows: Any, metric: Metric, fixed_centers: np.ndarray | None) -> np.dtype:
    """float32 only if the rows are that, and it holds any fixed centres exactly."""
    with np.errstate(over="ignore"):
        fits = fixed_centers is None or (fixed_centers.astype(FLOAT32) == fixed_centers).all()
    return common_dtype(rows) if fits and not metric.is_curved else FLOAT64


@dataclass
class Units:
    """Translates between the user's centres and costs, and those of the scaled rows."""

    metric: Metric
    rows: Points | Passes
    scale: float
    user_dtype: np.dtype
    weighted: bool
    zero_row_weight: float  # Under the cosine metric, zero rows are left out and each costs 1. So are blank rows, at 0.
    fixed_centers: np.ndarray | None = None  # As the user gave them.

    def from_user(self, centers: np.ndarray) -> np.ndarray:
        centers = centers if self.metric.chart is None else self.metric.chart.centers(centers)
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
        if self.rows.dtype != self.user_dtype and self.scale == 1:
            rule = functools.partial(in_float32, rule)
        return rule if self.fixed_centers is None else Pinned(rule, len(self.fixed_centers))

    def inertia(self, loss: float) -> float:
        cost = loss * self.metric.cost_factor
        for _ in range(self.metric.norm.power):
            cost /= self.scale
        factor = 1.0 if self.metric.chart is None else self.metric.chart.cost_factor
        return cost * factor + self.zero_row_weight * self.metric.unit_rows

    def to_user(self, centers: np.ndarray) -> np.ndarray:
        centers = centers if self.scale == 1 else centers / self.scale
        centers = centers if self.metric.chart is None else self.metric.chart.users_centers(centers)
        centers = centers.astype(self.user_dtype, copy=False)
        if self.fixed_centers is not None:
            centers[: len(self.fixed_centers)] = self.fixed_centers
        return centers

    def summary(self, centers: np.ndarray, weights: np.ndarray, loss: float) -> Clustering:
        """Without labels."""
        sizes = weights.copy()
        sizes[0] += self.zero_row_weight
        return Clustering(
            self.to_user(centers),
            None,
            sizes if self.weighted else sizes.astype(np.int64),
            self.inertia(loss),
            self.metric,
        )

    def clustering(self, run: Any) -> Clustering:
        found = self.summary(run.centers.copy(), run.cluster_weights(), run.loss())
        if self.metric.is_curved and isinstance(self.rows, Passes):
            return found._replace(
                inertia=self.rows.reduce(_curved_cost_of_block, operator.add, self.metric, run.centers)
            )
        return found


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
        fixed_centers: np.ndarray | None = None,
    ) -> None:
        n_free = n_clusters - (0 if fixed_centers is None else len(fixed_centers))
        require_enough_rows(len(X), count_weighted(X, weights), n_free, "n_clusters")
        center_bytes = 5.0 * common_dtype(X).itemsize if isinstance(X, Csr) else 64.0
        require_memory(
            center_bytes * n_clusters * X.shape[1] + 24.0 * len(X), f"{n_clusters:,} clusters of {X.shape} data"
        )
        dtype = centers_dtype(X, metric, fixed_centers)
        metric = metric.for_rows(X.shape[1], dtype)
        points, scale, self._left_out = validated(
            X, weights, metric, workers, fixed_centers if start is None else start, dtype
        )
        self._X, self._weights, self._counted = X, weights, required(points)
        zero_row_weight = len(self._left_out) if weights is None else float(weights[self._left_out].sum())
        super().__init__(metric, self._counted, scale, dtype, weights is not None, zero_row_weight, fixed_centers)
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

    def _nearest_labels(self, centers: np.ndarray, X: np.ndarray) -> np.ndarray:
        return prediction.assign(X, centers, self.metric, self.points.workers, with_distances=False)[0]

    def with_labels(self, points: Points, centers: np.ndarray, labels: np.ndarray, predict: Any = None) -> Clustering:
        """The result in which rows have these labels, by position, whether or not they are the nearest."""
        costs = paired_costs(points, self.metric.norm, centers, labels)
        sizes, losses = sums_by_label(points, labels, costs, len(centers))
        found = self.summary(centers.copy(), sizes, float(losses.sum()))
        found = found._replace(inertia=_curved_cost(points, self.metric, costs)) if self.metric.is_curved else found
        predict = predict or functools.partial(self._nearest_labels, found.centers)
        return found._replace(labels=self.every_label(to_source_order(points, labels.copy()), predict))

    def clustering(self, run: Any) -> Clustering:
        if self.metric.is_curved:
            return self.with_labels(run.points, run.centers, run.labels)
        found = super().clustering(run)
        if self.metric.chart is None or self.metric.chart.keeps_labels:
            return found._replace(
                labels=self.every_label(run.source_labels(), functools.partial(self._nearest_labels, found.centers))
            )
        # The centres are rounded in the user's units, and `predict` must repeat the labels.
        return self.recounted(found, *prediction.assign(self._X, found.centers, self.metric, self.points.workers))

    def recounted(self, found: Clustering, labels: np.ndarray, distances: np.ndarray) -> Clustering:
        """With these labels and distances for the user's rows."""
        inertia = weighted_sum(self.metric.costs(distances), self._weights)[0]
        return found._replace(
            labels=labels, sizes=np.bincount(labels, self._weights, len(found.centers)), inertia=inertia
        )
