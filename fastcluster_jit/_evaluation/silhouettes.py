"""Exact silhouettes (Rousseeuw 1987), in memory that grows with the rows alone."""

import numpy as np

from .._centers.kernels.recenter import MEAN
from .._centers.metrics import Metric
from .._centers.sparse_sums import sums_of
from .._data.arrays import FLOAT64
from .._data.kernels.rows import TILE
from .._data.points import SMALL, Points, ceil_div
from .._data.validation import rows_that_count, validate
from .._distances.costs import all_costs, require_sound
from .kernels.silhouettes import MeanDistances

_SLABS_FROM_BYTES = 1024  # In a row. With fewer, adding up the distances in NumPy costs what symmetry saves.


def _by_pairs(points: Points, metric: Metric, counts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ordered = points.copied()
    chunk_size = TILE * min(4, ceil_div(points.size, 16 * TILE))
    results = np.zeros((2, chunk_size * ceil_div(points.size, chunk_size)))
    weights = (np.pad(points.weights, (0, 3)) if len(points.weights) else points.weights).astype(points.dtype)
    ends = np.concatenate([[0], np.cumsum(counts)])
    task = MeanDistances(
        rows=ordered.rows,
        norm=metric.norm,
        rooted=metric.rooted,
        weights=weights,
        sizes=sizes,
        ends=ends,
        chunk_size=chunk_size,
        own=results[0],
        nearest=results[1],
    )
    ordered.run(task, chunk_size, points.size * (0.4 + points.n_columns / 32))
    require_sound(metric.norm)
    own, nearest = results[:, : points.size]
    return own, nearest


def _by_slabs(points: Points, metric: Metric, labels: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For sparse or wide rows. A few at a time stand in for centres, and their distances to later rows serve both."""
    counts, weights = np.bincount(labels), points.weights
    ends = np.cumsum(counts)
    own, nearest = np.empty(points.size), np.full(points.size, np.inf)
    unfinished = np.zeros(points.size)  # Each later row's sum over the cluster that the last slab ended in.
    slab_size = 16 * min(ceil_div(SMALL // 16, points.size + points.n_columns), 8)
    for start in range(0, points.size, slab_size):
        stop = min(start + slab_size, points.size)
        slab, first, last = points.gather(np.arange(start, stop)), labels[start], labels[stop - 1]
        distances = all_costs(points.slab(start, points.size), metric.norm, slab, metric.rooted)
        distances = distances if metric.chart is None else metric.chart.distances(distances)
        cuts = np.maximum((ends - counts)[first:] - start, 0)
        later, to_slab = distances, distances[stop - start :]
        if len(weights):
            later, to_slab = later * weights[start:, None], to_slab * weights[start:stop]
        totals = np.add.reduceat(later, cuts, dtype=np.float64).T
        totals[:, 0] += unfinished[start:stop]
        own[start:stop], found = _own_and_nearest(totals, labels[start:stop] - first, sizes[first:])
        nearest[start:stop] = np.minimum(nearest[start:stop], found)
        totals = np.add.reduceat(to_slab, cuts[: last - first + 1], axis=1, dtype=np.float64)
        totals[:, 0] += unfinished[stop:]
        finished = ends[first : last + 1] <= stop
        found = (totals / sizes[first : last + 1]).min(axis=1, where=finished, initial=np.inf)
        nearest[stop:], unfinished[stop:] = np.minimum(nearest[stop:], found), 0 if finished[-1] else totals[:, -1]
    return own, nearest


def _by_distances(
    points: Points, metric: Metric, labels: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Both methods take the rows in order of their labels."""
    order = np.argsort(labels, kind="stable")
    ordered, (own, nearest) = points.take(order), np.empty((2, points.size))
    if points.sparse or metric.is_curved or points.n_columns * points.dtype.itemsize >= _SLABS_FROM_BYTES:
        own[order], nearest[order] = _by_slabs(ordered, metric, labels[order], sizes)
    else:
        own[order], nearest[order] = _by_pairs(ordered, metric, np.bincount(labels), sizes)
    return own, nearest


def _own_and_nearest(totals: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    own_entries = np.arange(len(labels)), labels
    own, totals[own_entries] = totals[own_entries], np.inf
    return own, (totals / sizes).min(axis=1)


def _by_means(
    points: Points, metric: Metric, labels: np.ndarray, sizes: np.ndarray, zero_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where the distance is a squared one, its sum over a cluster follows from the cluster's mean and scatter."""
    own, nearest = sizes[labels] - points.weighted(np.ones(points.size)), np.ones(points.size)  # What zero rows get.
    directed = rows_that_count(points, zero_rows)[0]
    if directed is None:
        return own, nearest
    points = directed
    places = points.source_rows(np.arange(points.size))
    means = np.zeros((len(sizes), points.n_columns), points.dtype)
    sums = sums_of(points, means, labels[places])
    sums.follow(np.flatnonzero(sums.counts), means, MEAN)
    constants = sums.scatters * metric.cost_factor + sizes - sums.weights
    slab_size = TILE * ceil_div(max(SMALL // 8, means.size), TILE * len(sizes))
    for start in range(0, points.size, slab_size):
        slab = places[start : start + slab_size]
        costs = all_costs(points.slab(start, start + slab_size), metric.norm, means, False)
        totals = costs * (sums.weights * metric.cost_factor) + constants
        own[slab], nearest[slab] = _own_and_nearest(totals, labels[slab], sizes)
    return own, nearest


def silhouettes(points: Points, metric: Metric, labels: np.ndarray, copies: np.ndarray | float = 0.0) -> np.ndarray:
    """`labels` are int32, and count up from 0 without gaps. A row alone in its cluster gets 0.

    Mean distances are weighted by the other rows' weights, and by that of a row's own `copies`, at distance 0.
    """
    points, _, zero_rows = validate(points.but(dtype=FLOAT64) if metric.unit_rows else points)
    metric = metric.for_rows(points.n_columns, points.dtype)
    weights = points.weights if len(points.weights) else None
    sizes = np.bincount(labels, weights).astype(np.float64)
    if metric.unit_rows and not metric.rooted:
        own, nearest = _by_means(points, metric, labels, sizes, zero_rows)
    else:
        own, nearest = _by_distances(points, metric, labels, sizes)
    others = sizes[labels] - (1 if weights is None else weights) + copies
    own /= np.where(others > 0, others, 1)
    larger = np.maximum(own, nearest)
    return np.divide(nearest - own, larger, out=np.zeros(points.size), where=(others > 0) & (larger > 0))
