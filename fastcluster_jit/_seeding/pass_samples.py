"""Samples of rows that are seen only in passes. Each takes one pass, and sees every block."""

import functools

import numpy as np

from .._data.arrays import at_least
from .._data.points import Points
from .._distances.kernels.norms import Norm
from .._io.blocks import RowBlock
from .._io.passes import Passes, View
from .._runtime.threads import Workers
from .coresets import draw_coreset


def _thin(points: Points, block: RowBlock, norm: Norm, size: int, seed: int) -> RowBlock:
    positions, weights = np.arange(points.size), points.weighted(np.ones(points.size))
    if points.size > size:
        rng = np.random.default_rng([seed, block.first_row, len(block.X)])
        positions, weights = draw_coreset(points.copied(), norm, 16, size, rng)
    return RowBlock(block.X[points.source_rows(positions)], block.first_row, weights)


def _sample_block(points: Points, block: RowBlock, norm: Norm, share: float, seed: int) -> RowBlock:
    return _thin(points, block, norm, max(256, int(share * len(block.X))), seed)


def _join(view: View, norm: Norm, size: int, seed: int, first: RowBlock, second: RowBlock) -> RowBlock:
    assert first.weights is not None and second.weights is not None
    joined = RowBlock(
        np.concatenate([first.X, second.X]), second.first_row, np.concatenate([first.weights, second.weights])
    )
    points = view.points(joined, Workers(1)) if len(joined.X) > 2 * size else None
    return joined if points is None else _thin(points, joined, norm, size, seed + 1)


def draw_sample(passes: Passes, norm: Norm, n_clusters: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """At least `n_clusters` source rows, with weights: a coreset of each block, thinned as they merge."""
    size = max(16 * n_clusters, min(max(2**15, 256 * n_clusters), 2**22 // passes.n_columns))
    passes, seed = passes.but(weight_unit=1.0), int(rng.integers(2**62))
    join = functools.partial(_join, passes.view, norm, size, seed)
    rows, _, weights = passes.reduce(_sample_block, join, norm, size / passes.n_rows, seed)
    assert weights is not None
    enough = at_least(len(rows), n_clusters)
    return rows[enough], weights[enough]
