"""Coresets by importance sampling (Bachem, Lucic and Krause 2018), which keep rare clusters and outliers."""

import numpy as np

from .._assignment.layouts import arrange
from .._assignment.nearest import nearest_by_tile
from .._data.points import Points
from .._data.sampling import draw_evenly
from .._data.sparse_points import as_points
from .._distances.kernels.norms import Norm
from . import plusplus

_ROWS_PER_CLUSTER = 128
_LEAST_ENTRIES = 2**18
_LEAST_SAVING = 2
_SLAB = 2**15


def sample_size(points: Points, n_clusters: int) -> int | None:
    """None if a sample would not be much smaller than the whole."""
    least = min(max(_LEAST_ENTRIES // points.n_columns, 1024), 8192) if not points.sparse else 8192
    size = max(least, (_ROWS_PER_CLUSTER + points.n_columns // 4) * n_clusters)
    return size if points.size >= _LEAST_SAVING * size else None


def as_sample(points: Points, positions: np.ndarray, weights: np.ndarray | None) -> Points:
    return as_points(points.copy_of(positions), points.workers, unit=points.unit, source_weights=weights)


def draw_coreset(
    points: Points, norm: Norm, n_clusters: int, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `size` positions, and their weights.

    Rough centres from a plain sample show which rows matter most: costly ones, and those of small
    clusters. Those are likelier to be drawn, and weigh less.
    """
    plain = as_sample(points, draw_evenly(points, min(size, 16 * n_clusters), rng), None)
    layout = arrange(plain, norm, 1)
    rough = layout.points.gather(plusplus.kmeans_plusplus(layout, min(n_clusters, 32), 1, rng))
    labels, costs, _ = nearest_by_tile(points, norm, rough, rooted=False)
    slabs = [slice(start, start + _SLAB) for start in range(0, points.size, _SLAB)]
    weights = points.weights if len(points.weights) else np.broadcast_to(1.0, points.size)
    sizes = sum(np.bincount(labels[slab], weights[slab], len(rough)) for slab in slabs)
    total_cost = sum(np.einsum("i,i", costs[slab], weights[slab]) for slab in slabs)
    # The sample is shared out by cost, by weight, by cluster, and by row lest a few heavy rows take it all.
    per_cost = 0.35 * size / (total_cost or 1)
    per_weight = 0.35 * size / points.total_weight + 0.2 * size / (np.count_nonzero(sizes) * np.where(sizes, sizes, 1))
    positions, shares, phase = [], [], rng.random()
    for slab in slabs:
        chances = (costs[slab] * np.float64(per_cost) + per_weight.take(labels[slab])) * weights[slab]
        chances = np.minimum(chances + 0.1 * size / points.size, 1)
        ends = np.cumsum(chances)
        # Even steps through the layout's order spread the sample evenly through space.
        drawn = ends[:-1].searchsorted(np.arange(phase, ends[-1]), side="right")
        phase = (phase - ends[-1]) % 1
        positions.append(slab.start + drawn)
        shares.append(weights[slab][drawn] / chances[drawn])
    return np.concatenate(positions), np.concatenate(shares)
