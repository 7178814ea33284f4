"""A metric's distances from users' rows to users' centres, at any scale and with zero vectors."""

from __future__ import annotations

import numpy as np

from .._kernels.runtime.threads import Workers
from .._models.metrics import Metric
from .._sources.arrays import FLOAT64, common_dtype
from .._sources.options import require_memory
from .._sources.points import Points
from .._sources.vetting import vet
from .nearest import all_costs, nearest


def _meet(X: np.ndarray, centers: np.ndarray, metric: Metric, workers: Workers) -> tuple[Points, np.ndarray]:
    """Rows and centres in the wider of their dtypes."""
    dtype = common_dtype(X, centers)
    points = Points(X, workers, dtype, metric.unit_rows)
    if metric.unit_rows:
        return points, unit_centers(centers, dtype, workers)
    usable = centers.dtype == dtype and centers.flags.c_contiguous and centers.flags.aligned
    return points, centers if usable else centers.astype(dtype, order="C")


def unit_centers(centers: np.ndarray, dtype: np.dtype, workers: Workers) -> np.ndarray:
    """Centres of length 1. Those that are so to rounding keep their bits, so that `predict` repeats a fit."""
    unit = Points(centers, workers, FLOAT64, unit=True).gather_all()
    already = np.abs(unit - centers).max(axis=1) <= 2 * np.finfo(dtype).eps
    return np.where(already[:, None], centers, unit).astype(dtype, order="C")


def _in_range(points: Points, centers: np.ndarray) -> tuple[Points, np.ndarray, float, np.ndarray]:
    points, scale, zero_rows = vet(points, centers)
    return points, centers.astype(points.dtype) * scale, scale, zero_rows


def _to_metric(values: np.ndarray, metric: Metric, scale: float, dtype: np.dtype) -> np.ndarray:
    if metric.cost_factor != scale:
        values *= metric.cost_factor / scale
    return values if values.dtype == dtype or values.max() > np.finfo(dtype).max else values.astype(dtype)


def assign(
    X: np.ndarray, centers: np.ndarray, metric: Metric, workers: Workers, with_distances: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    points, centers = _meet(X, centers, metric, workers)
    if metric.unit_rows and not centers.any(axis=1).all():
        table = transform(X, centers, metric, workers)
        return table.argmin(axis=1).astype(np.int32), table.min(axis=1)
    dtype, scale = points.dtype, 1.0
    labels, distances, doubtful = nearest(
        points, metric.norm, centers, metric.rooted, with_distances or metric.unit_rows
    )
    if doubtful:
        points, centers, scale, _ = _in_range(points.but(dtype=FLOAT64), centers)
        labels, distances, _ = nearest(points, metric.norm, centers, metric.rooted)
    if metric.unit_rows:
        # A zero row's cost is the squared length of a centre.
        suspects = np.flatnonzero(np.abs(distances - 1) < 1e-3)
        zero_rows = suspects[~X[suspects].any(axis=1)]
        labels[zero_rows], distances[zero_rows] = 0, 1 / metric.cost_factor
    return labels, _to_metric(distances, metric, scale, dtype)


def transform(X: np.ndarray, centers: np.ndarray, metric: Metric, workers: Workers) -> np.ndarray:
    points, centers = _meet(X, centers, metric, workers)
    dtype = points.dtype
    require_memory(
        len(X) * len(centers) * dtype.itemsize, f"The distances of {len(X):,} rows to {len(centers):,} centres"
    )
    points, centers, scale, zero_rows = _in_range(points, centers)
    distances = _to_metric(all_costs(points, metric.norm, centers, metric.rooted), metric, scale, dtype)
    if metric.unit_rows:
        distances[zero_rows] = distances[:, ~centers.any(axis=1)] = 1
    return distances
