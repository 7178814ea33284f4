"""Samples of rows that are seen only in passes. Each takes one pass, and sees every block."""

import functools
import itertools
import operator

import numpy as np

from .._kernels.norms import Norm
from .._kernels.runtime.threads import Workers
from .._sources.arrays import at_least
from .._sources.blocks import Block
from .._sources.passes import Passes, View
from .._sources.points import Points
from .coresets import draw_coreset
from .scales import SHARES, Extremes, Scales, column_extremes, scales_of
from .seeding import draw_by_weight


def _thin(points: Points, block: Block, norm: Norm, size: int, seed: int) -> Block:
    positions, weights = np.arange(points.size), points.weighted(np.ones(points.size))
    if points.size > size:
        rng = np.random.default_rng([seed, block.first_row, len(block.X)])
        positions, weights = draw_coreset(points.copied(), norm, 16, size, rng)
    return Block(block.X[points.source_rows(positions)], block.first_row, weights)


def _sample_block(points: Points, block: Block, norm: Norm, share: float, seed: int) -> Block:
    return _thin(points, block, norm, max(256, int(share * len(block.X))), seed)


def _join(view: View, norm: Norm, size: int, seed: int, first: Block, second: Block) -> Block:
    assert first.weights is not None and second.weights is not None
    joined = Block(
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


def _pick(
    points: Points, block: Block, spans: dict[int, tuple[float, float]], uniforms: np.ndarray
) -> list[np.ndarray]:
    start, stop = spans[block.first_row]
    inside = uniforms[(start <= uniforms) & (uniforms < stop)]
    return [points.gather(draw_by_weight(points, (inside - start) / (stop - start)))] if len(inside) else []


def _extremes(points: Points, block: Block, columns: np.ndarray) -> Extremes:
    return column_extremes(points, columns)


def pass_scales(passes: Passes) -> Scales:
    """The scales that the same rows would have in memory."""
    firsts, weights = zip(*passes.block_weights, strict=True)
    ends = np.concatenate([[0], np.cumsum(weights)]) / passes.total_weight
    spans = dict(zip(firsts, itertools.pairwise(ends), strict=True))
    rows = np.concatenate(passes.reduce(_pick, operator.add, spans, SHARES))
    return scales_of(rows, passes.source_dtype, lambda columns: passes.reduce(_extremes, Extremes.merge, columns))
