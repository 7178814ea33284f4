"""Coresets by importance sampling (Bachem, Lucic and Krause 2018), which keep rare clusters and outliers."""

import numpy as np

from .._assignment.layouts import arrange
from .._assignment.nearest import nearest_by_tile
from .._data.members import sums_by_label
from .._data.points import Points, ceil_div, set_bits
from .._data.sampling import GOLDEN_RATIO, draw_evenly
from .._data.sparse_points import as_points
from .._distances.kernels.norms import Norm
from . import plusplus
from .kernels.coresets import DrawByImportance

_ROWS_PER_CLUSTER = 128
_LEAST_ENTRIES = 2**18
_LEAST_SAVING = 2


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
    chunk_size = points.chunk_size(12)
    task = DrawByImportance(
        labels=labels,
        costs=costs,
        weights=points.weights,
        sums=sums_by_label(points, labels, costs, len(rough)).T,
        size=size,
        phases=(rng.random() + GOLDEN_RATIO * np.arange(ceil_div(points.size, chunk_size))) % 1,
        chunk_size=chunk_size,
        drawn=np.empty(points.n_tiles, np.int64),
    )
    points.workers.run(task, len(task.phases), 12 * points.size)
    positions = set_bits(task.drawn)
    return positions, (points.weights[positions] if len(points.weights) else np.float64(1)) / costs[positions]
