"""Criteria that compare k-means fits with different numbers of clusters."""

import math
from collections.abc import Callable

import numpy as np

from .._centers.metrics import Metric
from .._centers.sums import Sums
from .._data.points import Points
from .._seeding.coresets import as_sample
from .silhouettes import silhouettes

_ROWS_OF_A_SMALL_CLUSTER = 32


def calinski_harabasz(sums: Sums, n_positions: int) -> float:
    """Scatter between clusters over scatter within, each per degree of freedom. Weights count as rows."""
    weights, means, scatters = sums.moments()
    offsets = means - np.average(means, axis=0, weights=weights)
    between = np.einsum("k,kd,kd", weights, offsets, offsets)
    return variance_ratio(between, scatters.sum(), max(weights.sum(), n_positions), len(weights))


def variance_ratio(between: float, within: float, n_rows: float, n_clusters: int) -> float:
    if within <= 0:
        return math.inf if between else 0.0
    return float(between * (n_rows - n_clusters) / (within * max(n_clusters - 1, 1)))


def sampled_silhouette(
    points: Points, metric: Metric, most_clusters: int, rng: np.random.Generator
) -> Callable[[np.ndarray], float]:
    """A scorer that judges every fit on much the same sample, in which even the smallest cluster has rows.

    Unequal whole-number weights count as repeated rows. Under any others, a row is not its own neighbour.
    """
    size, weights = max(4096, 64 * most_clusters), points.weighted(np.ones(points.size))
    repeats = weights.min() < weights.max() and (weights % 1 == 0).all()
    shares, keys = weights * (size / points.total_weight), rng.random(points.size)

    def score(every_label: np.ndarray) -> float:
        least = (
            _ROWS_OF_A_SMALL_CLUSTER / np.maximum(np.bincount(every_label), 1)[every_label] if points.size > size else 1
        )
        chances = np.minimum(np.maximum(shares, least), 1)
        positions = np.flatnonzero(keys < chances)
        names, labels = np.unique(every_label[positions], return_inverse=True)
        if len(names) == 1:
            return -1.0
        stands_for = weights[positions] / chances[positions]
        unit = stands_for.max()
        copies = (weights[positions] - 1) / unit if repeats else 0.0
        sample = as_sample(points, positions, stands_for / unit)
        return float(np.average(silhouettes(sample, metric, labels.astype(np.int32), copies), weights=stands_for))

    return score
