"""A weighted sample that stands in for many rows, and that keeps rare clusters and outliers."""

from __future__ import annotations

import os

import numpy as np

from .._kernels.norms import Norm
from .._sources.points import Points
from . import seeding
from .layouts import arrange
from .nearest import nearest_by_tile

_ROWS_PER_CLUSTER = int(os.environ.get("RPC",128))
_LEAST_ROWS = 8192
_LEAST_SAVING = int(os.environ.get("LS",4))


def sample_size(points: Points, n_clusters: int) -> int | None:
    """None if a sample would not be much smaller than the whole."""
    size = max(_LEAST_ROWS, _ROWS_PER_CLUSTER * n_clusters)
    return size if points.size >= _LEAST_SAVING * size else None


def as_sample(points: Points, positions: np.ndarray, weights: np.ndarray | None) -> Points:
    return Points(points.gather(positions), points.workers, unit=points.unit, source_weights=weights)


def draw_coreset(
    points: Points, norm: Norm, n_clusters: int, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `size` positions, and their weights.

    Rough centres from a plain sample show which rows matter most: costly ones, and those of small
    clusters. Those are likelier to be drawn, and weigh less.
    """
    n_plain = min(size, 16 * n_clusters)
    plain = as_sample(points, seeding.draw_by_weight(points, (np.arange(n_plain) + rng.random(n_plain)) / n_plain), None)
    layout = arrange(plain, norm, 1)
    rough = layout.points.gather(seeding.kmeans_plusplus(layout, min(n_clusters, 32), 1, rng))
    labels, costs, _ = nearest_by_tile(points, norm, rough, rooted=False)
    weights = points.weights if len(points.weights) else None
    sizes = np.bincount(labels, weights, len(rough))
    shares = 1 / points.total_weight + 1 / (2 * len(rough) * np.where(sizes > 0, sizes, 1))
    chances = costs * np.float64(1 / (points.weighted(costs).sum(dtype=np.float64) or 1))
    chances += shares[labels]
    chances = points.weighted(chances)
    chances += 0.25 / points.size  # So that a few heavy rows cannot take the whole sample.
    chances *= size / chances.sum()
    ends = np.cumsum(np.minimum(chances, 1, out=chances))
    # Even steps through the layout's order spread the sample evenly through space.
    positions = np.searchsorted(ends, np.arange(rng.random(), ends[-1]), side="right").clip(max=points.size - 1)
    return positions, (1 if weights is None else weights[positions]) / chances[positions]
