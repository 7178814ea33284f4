"""A metric's distances from users' rows to users' centres, at any scale and with zero vectors."""

from typing import Any

import numpy as np

from .._centers.metrics import Metric
from .._data.arrays import FLOAT64, common_dtype
from .._data.memory import require_memory
from .._data.points import SMALL, Points, ceil_div
from .._data.sparse_points import as_points
from .._data.validation import required, rows_that_count, validate
from .._distances.costs import all_costs, paired_costs
from .._distances.kernels.norms import Squared
from .._distances.sparse import sizes
from .._runtime.threads import Workers
from .limits import SizeLimits, require_placeable
from .nearest import nearest
from .prices import LimitedAssigner
from .repair import within_limits
from .several import least_of_tables, several_nearest


def in_common_dtype(X: Any, centers: np.ndarray, metric: Metric, workers: Workers) -> tuple[Points, np.ndarray, Metric]:
    """Rows and centres as the norm sees them, in the wider of their dtypes, and the metric for that dtype."""
    if metric.chart is not None:
        centers = centers.astype(common_dtype(X, centers), copy=False)
        metric = metric.for_rows(X.shape[1], centers.dtype)
        X, centers = metric.view(X, workers), metric.chart.centers(centers)  # type: ignore[union-attr]
    dtype = common_dtype(X, centers)
    points = as_points(X, workers, dtype, metric.unit_rows)
    if metric.unit_rows:
        return points, unit_centers(centers, dtype, workers), metric
    usable = centers.dtype == dtype and centers.flags.c_contiguous and centers.flags.aligned
    return points, centers if usable else centers.astype(dtype, order="C"), metric


def unit_centers(centers: np.ndarray, dtype: np.dtype, workers: Workers) -> np.ndarray:
    """Centres of length 1. Those that are so to rounding keep their bits, so that `predict` repeats a fit."""
    with np.errstate(over="ignore"):
        unit = centers.astype(dtype, order="C")
    squares = sizes(unit, Squared(), workers)[:, 0]
    others = np.flatnonzero(~(np.abs(squares - 1) <= 4 * np.finfo(dtype).eps + 4e-15))
    if len(others):
        unit[others] = Points(centers, workers, FLOAT64, unit=True).gather(others)
    return unit


def in_range(points: Points, centers: np.ndarray) -> tuple[Points, np.ndarray, float, np.ndarray]:
    points, scale, zero_rows = validate(points, centers)
    centers = centers.astype(points.dtype, copy=False)
    return points, centers if scale == 1 else centers * scale, scale, zero_rows


def _to_metric(values: np.ndarray, metric: Metric, scale: float, dtype: np.dtype) -> np.ndarray:
    if metric.cost_factor != scale:
        values *= metric.cost_factor / scale
    if scale != 1 and not metric.rooted:
        for _ in range(metric.norm.power - 1):  # A power of the scale could leave float64's range.
            values /= scale
    if metric.chart is not None:
        values = metric.chart.distances(values)
    return values if values.dtype == dtype or values.max() > np.finfo(dtype).max else values.astype(dtype)


def assign(
    X: np.ndarray, centers: np.ndarray, metric: Metric, workers: Workers, with_distances: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    given, (points, centers, metric) = centers, in_common_dtype(X, centers, metric, workers)
    if metric.unit_rows and not centers.any(axis=1).all():
        table = transform(X, given, metric, workers)
        return table.argmin(axis=1).astype(np.int32), table.min(axis=1)
    dtype, scale, zero_rows = points.dtype, 1.0, None
    if points.sparse:
        points, centers, scale, zero_rows = in_range(points, centers)
    labels, distances, doubtful = nearest(
        points, metric.norm, centers, metric.rooted, with_distances or metric.unit_rows
    )
    if doubtful and not points.is_checked:
        points, centers, scale, _ = in_range(points.but(dtype=FLOAT64), centers)
        labels, distances, _ = nearest(points, metric.norm, centers, metric.rooted)
    if metric.unit_rows:
        if zero_rows is None:
            # A zero row's cost is the squared length of a centre.
            suspects = np.flatnonzero(np.abs(distances - 1) < 1e-3)
            zero_rows = suspects[~points.gather(suspects).any(axis=1)]
        labels[zero_rows], distances[zero_rows] = 0, 1 / metric.cost_factor
    return labels, _to_metric(distances, metric, scale, dtype) if with_distances else distances[:0]


def assign_several(
    X: np.ndarray, centers: np.ndarray, metric: Metric, workers: Workers, count: int
) -> tuple[np.ndarray, np.ndarray]:
    if count > len(centers):
        raise ValueError(f"n_nearest={count:,} is more than the number of centres, {len(centers):,}.")
    require_memory(12.0 * len(X) * count, f"The {count:,} nearest centres of {len(X):,} rows")
    given, (points, centers, metric) = centers, in_common_dtype(X, centers, metric, workers)
    if metric.unit_rows and not centers.any(axis=1).all():
        step = ceil_div(SMALL, len(centers))
        tables = (transform(X[start : start + step], given, metric, workers) for start in range(0, len(X), step))
        return least_of_tables(tables, count)
    dtype, (points, centers, scale, zero_rows) = points.dtype, in_range(points, centers)
    labels, distances = several_nearest(points, metric.norm, centers, count, metric.rooted)
    if metric.unit_rows:
        labels[zero_rows], distances[zero_rows] = np.arange(count), 1 / metric.cost_factor
    return labels, _to_metric(distances, metric, scale, dtype)


def distances_to_own(
    X: np.ndarray, centers: np.ndarray, metric: Metric, workers: Workers, labels: np.ndarray
) -> np.ndarray:
    points, centers, metric = in_common_dtype(X, centers, metric, workers)
    dtype, (points, centers, scale, zero_rows) = points.dtype, in_range(points, centers)
    costs = paired_costs(points, metric.norm, centers, labels)
    distances = _to_metric(np.sqrt(costs, out=costs) if metric.rooted else costs, metric, scale, dtype)
    distances[zero_rows] = metric.unit_rows
    return distances


def assign_within_limits(
    X: np.ndarray, centers: np.ndarray, metric: Metric, workers: Workers, limits: SizeLimits, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of no weight go to their nearest centres."""
    labels = np.empty(len(X), np.int32) if weights is None or weights.all() else assign(X, centers, metric, workers)[0]
    points, seen, _, zero_rows = in_range(*in_common_dtype(X, centers, metric, workers)[:2])
    require_placeable(len(zero_rows))
    points = required(rows_that_count(points.but(source_weights=weights))[0]).copied()
    assigner = LimitedAssigner(points, metric.norm, limits.for_rows(points))
    labels[points.index if len(points.index) else slice(None)] = within_limits(assigner, seen, assigner.search(seen))
    return labels, distances_to_own(X, centers, metric, workers, labels)


def transform(X: np.ndarray, centers: np.ndarray, metric: Metric, workers: Workers) -> np.ndarray:
    points, centers, metric = in_common_dtype(X, centers, metric, workers)
    dtype = points.dtype
    require_memory(
        len(X) * len(centers) * dtype.itemsize, f"The distances of {len(X):,} rows to {len(centers):,} centres"
    )
    points, centers, scale, zero_rows = in_range(points, centers)
    distances = _to_metric(all_costs(points, metric.norm, centers, metric.rooted), metric, scale, dtype)
    if metric.unit_rows:
        distances[zero_rows] = distances[:, ~centers.any(axis=1)] = 1
    return distances
