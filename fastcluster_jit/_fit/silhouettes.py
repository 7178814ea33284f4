"""Exact silhouettes in memory that grows with the rows alone."""

from __future__ import annotations

import numpy as np

from .._kernels.recenter import MEAN
from .._kernels.rows import TILE
from .._kernels.silhouette import MeanDistances
from .._models.metrics import Metric
from .._models.sums import ClusterSums
from .._sources.arrays import FLOAT64
from .._sources.points import SMALL, Points, ceil_div
from .._sources.vetting import rows_that_count, vet
from .nearest import all_costs


def _by_pairs(points: Points, metric: Metric, labels: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(labels, kind="stable")
    ordered = points.take(order).copied()
    chunk_size = TILE * min(4, ceil_div(points.size, 16 * TILE))
    results = np.zeros((2, chunk_size * ceil_div(points.size, chunk_size)))
    task = MeanDistances(ordered.rows, metric.norm, np.concatenate([[0], np.cumsum(sizes)]), chunk_size, *results)
    ordered.run(task, chunk_size, points.size * (0.4 + points.n_columns / 32))
    own, nearest = np.empty((2, points.size))
    own[order], nearest[order] = results[:, : points.size]
    return own, nearest


def cluster_sums(points: Points, labels: np.ndarray, n_clusters: int) -> tuple[ClusterSums, np.ndarray]:
    """The sums of each cluster about its mean, and the means."""
    means = np.zeros((n_clusters, points.n_columns), points.dtype)
    sums = ClusterSums(points, means, labels)
    sums.follow(np.flatnonzero(sums.counts), means, MEAN)
    return sums, means


def _by_means(
    points: Points, metric: Metric, labels: np.ndarray, sizes: np.ndarray, zero_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where the distance is a squared one, its sum over a cluster follows from the cluster's mean and scatter."""
    own, nearest = sizes[labels] - 1.0, np.ones(points.size)  # What zero rows get.
    directed = rows_that_count(points, zero_rows)[0]
    if directed is None:
        return own, nearest
    points = directed
    places = points.source_rows(np.arange(points.size))
    sums, means = cluster_sums(points, labels[places], len(sizes))
    constants = sums.scatters * metric.cost_factor + sizes - sums.counts
    slab_size = TILE * ceil_div(SMALL, 8 * TILE * len(sizes))
    for start in range(0, points.size, slab_size):
        slab = places[start : start + slab_size]
        totals = all_costs(points.slab(start, start + slab_size), metric.norm, means, False) * (
            sums.counts * metric.cost_factor
        )
        totals += constants
        own_entries = np.arange(len(slab)), labels[slab]
        own[slab], totals[own_entries] = totals[own_entries], np.inf
        nearest[slab] = (totals / sizes).min(axis=1)
    return own, nearest


def silhouettes(points: Points, metric: Metric, labels: np.ndarray) -> np.ndarray:
    """`labels` are int32, and count up from 0 without gaps. A row alone in its cluster gets 0."""
    points, _, zero_rows = vet(points.but(dtype=FLOAT64) if metric.unit_rows else points)
    sizes = np.bincount(labels)
    if metric.unit_rows:
        own, nearest = _by_means(points, metric, labels, sizes, zero_rows)
    else:
        own, nearest = _by_pairs(points, metric, labels, sizes)
    n_others = sizes[labels] - 1
    own /= np.maximum(n_others, 1)
    larger = np.maximum(own, nearest)
    return np.divide(nearest - own, larger, out=np.zeros(points.size), where=(n_others > 0) & (larger > 0))
