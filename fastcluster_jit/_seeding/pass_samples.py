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

_ENTRIES, _LARGE_ENTRIES = 2**22, 2**26
_WHOLE_UP_TO = _ENTRIES


def _thin(points: Points, block: RowBlock, norm: Norm, size: int, seed: int) -> RowBlock:
    positions, weights = np.arange(points.size), points.weighted(np.ones(points.size))
    if points.size > size:
        rng = np.random.default_rng([seed, block.first_row, len(block.X)])
        positions, weights = draw_coreset(points.copied(), norm, 16, size, rng)
    return RowBlock(block.X[points.source_rows(positions)], block.first_row, weights)


def _sample_block(points: Points, block: RowBlock, norm: Norm, share: float, seed: int) -> list[RowBlock]:
    return [_thin(points, block, norm, max(256, int(share * len(block.X))), seed)]


def _as_one(parts: list[RowBlock]) -> RowBlock:
    rows, first_rows, weights = zip(*parts, strict=True)
    return RowBlock(np.concatenate(rows), first_rows[-1], np.concatenate(weights))


def _join(
    view: View, norm: Norm, size: int, seed: int, first: list[RowBlock], second: list[RowBlock]
) -> list[RowBlock]:
    if sum(len(part.X) for part in first + second) <= 2 * size:
        return first + second
    joined = _as_one(first + second)
    points = view.points(joined, Workers(1))
    return [joined if points is None else _thin(points, joined, norm, size, seed + 1)]


def draw_sample(
    passes: Passes, norm: Norm, n_clusters: int, rng: np.random.Generator, large: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """At least `n_clusters` source rows, with weights: a coreset of each block, thinned as they merge."""
    size = max(
        16 * n_clusters, min(max(2**15, 256 * n_clusters), (_LARGE_ENTRIES if large else _ENTRIES) // passes.n_columns)
    )
    if passes.n_rows * passes.n_columns <= _WHOLE_UP_TO:  # A fit of all rows in memory leaves the passes little to do.
        size = max(size, passes.n_rows)
    passes, seed = passes.but(weight_unit=1.0), int(rng.integers(2**62))
    join = functools.partial(_join, passes.view, norm, size, seed)
    rows, _, weights = _as_one(passes.reduce(_sample_block, join, norm, size / passes.n_rows, seed))
    assert weights is not None
    return (rows, weights) if len(rows) >= n_clusters else (rows[at := at_least(len(rows), n_clusters)], weights[at])
