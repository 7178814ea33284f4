"""One-pass comparisons of rows with given centres."""

from __future__ import annotations

import numpy as np

from .._kernels.assign import Assign, RunnerUp, Transform
from .._kernels.bounds import Screen
from .._kernels.meters import Meter, OwnCosts
from .._kernels.norms import Norm
from .._kernels.runtime.threads import Workers
from .._kernels.simd.target import REGISTER_BYTES
from .._kernels.sparse_costs import SparseMeter
from .._sources.arrays import FLOAT32, FLOAT64
from .._sources.points import Points, ceil_div, in_place
from . import sparse
from .groups import CenterGroups, rounding_margin
from .screening import Rounder

# A squared distance below this may have lost digits to underflow.
SMALLEST_COST = {FLOAT32: 1e-30, FLOAT64: 1e-290}

_TINY = {dtype: np.finfo(dtype).tiny for dtype in (FLOAT32, FLOAT64)}
# In one pass, rounding the rows pays only with enough rows, clusters and columns. The last two are in bytes.
_SCREEN_FROM_ROWS = 4096
_SCREEN_FROM_CLUSTERS = 12 * REGISTER_BYTES
_SCREEN_FROM_PRODUCTS = 48_000
_SLAB_BYTES = 2**23


def _steps_per_row(centers: np.ndarray) -> float:
    return 4 + centers.shape[1] / 2 + (centers.size + 2 * len(centers)) / 32


def meter_for(points: Points, norm: Norm, centers: np.ndarray) -> Meter | SparseMeter:
    return sparse.sparse_meter(points, norm, centers) if points.sparse else Meter(points.rows, norm, centers)


def own_costs(points: Points, norm: Norm, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    steps_per_row = 10 + points.entries_per_row * (4 if points.sparse else 0.5)
    chunk_size, costs = points.chunk_size(steps_per_row), np.empty(points.size, points.dtype)
    points.run(OwnCosts(meter_for(points, norm, centers), labels, chunk_size, costs), chunk_size, steps_per_row)
    return costs


def drift_bounds(before: np.ndarray, after: np.ndarray, norm: Norm, workers: Workers) -> np.ndarray:
    """An upper bound on how far each centre has moved, which allows for rounding and underflow."""
    costs, chunk_size = np.empty(len(after), after.dtype), 8 * ceil_div(2**14, after.shape[1])
    task = OwnCosts(Meter(in_place(after), norm, before), np.arange(len(after), dtype=np.int32), chunk_size, costs)
    workers.run(task, ceil_div(len(after), chunk_size), after.size)
    return (costs + _TINY[after.dtype] * after.shape[1]) ** (1 / norm.power) * (1 + rounding_margin(after))


def runner_up(points: Points, norm: Norm, centers: np.ndarray, own_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre other than its own, and its cost."""
    if points.sparse:
        found = sparse.search(points, norm, centers, excluded=own_labels)
        return found.labels, found.costs
    steps_per_row = _steps_per_row(centers)
    chunk_size = points.chunk_size(steps_per_row)
    labels, costs = np.empty(points.size, np.int32), np.empty(points.size, points.dtype)
    points.run(RunnerUp(points.rows, norm, centers, own_labels, chunk_size, labels, costs), chunk_size, steps_per_row)
    return labels, costs


def all_costs(points: Points, norm: Norm, centers: np.ndarray, rooted: bool) -> np.ndarray:
    if points.sparse:
        return sparse.search(
            points, norm, centers, rooted, table=np.empty((points.size, len(centers)), points.dtype)
        ).table
    steps_per_row = 4 + len(centers) + centers.size / 32
    chunk_size, costs = points.chunk_size(steps_per_row), np.empty((points.size, len(centers)), points.dtype)
    points.run(Transform(points.rows, norm, centers, rooted, chunk_size, costs), chunk_size, steps_per_row)
    return costs


def nearest(
    points: Points, norm: Norm, centers: np.ndarray, rooted: bool, with_costs: bool = True
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Labels, costs or their roots, and whether NaN, overflow or underflow puts them in doubt.

    Sparse rows must have been vetted.
    """
    size = centers.itemsize
    large = not points.sparse and points.size >= _SCREEN_FROM_ROWS and len(centers) * size >= _SCREEN_FROM_CLUSTERS
    large = large and min(len(centers), 512) * points.n_columns * size >= _SCREEN_FROM_PRODUCTS
    if large and Rounder.suits(points, norm, len(centers)):
        screened = _nearest_by_screen(points, norm, centers, with_costs)
        if screened is not None:
            return screened[0], np.sqrt(screened[1]) if rooted else screened[1], False
    return nearest_by_tile(points, norm, centers, rooted)


def nearest_by_tile(
    points: Points, norm: Norm, centers: np.ndarray, rooted: bool
) -> tuple[np.ndarray, np.ndarray, bool]:
    if points.sparse:
        found = sparse.search(points, norm, centers, rooted)
        return found.labels, found.costs, False
    steps_per_row = _steps_per_row(centers)
    chunk_size, doubtful = points.chunk_size(steps_per_row), np.zeros(1, bool)
    labels, costs = np.empty(points.size, np.int32), np.empty(points.size, points.dtype)
    task = Assign(points.rows, norm, centers, rooted, SMALLEST_COST[points.dtype], chunk_size, labels, costs, doubtful)
    points.run(task, chunk_size, steps_per_row)
    return labels, costs, doubtful[0]


def _nearest_by_screen(
    points: Points, norm: Norm, centers: np.ndarray, with_costs: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """Works slab by slab, so that rows are still in cache for each kernel. None if a value is out of range."""
    rounder = Rounder(points, len(centers))
    # Large groups are quicker to screen, and small ones to recheck, which int8 often needs.
    n_groups = ceil_div(len(centers), 16 if rounder.digits.itemsize == 1 else 64)
    groups = CenterGroups(norm, centers, min(n_groups, 256), nearby=False)
    center_words = rounder.words(Points(centers, points.workers))
    if center_words is None:
        return None
    exact, rounded = groups.exact(points, centers), groups.rounded(center_words, center_words, rounder.digits)
    floor = np.sqrt(SMALLEST_COST[points.dtype])
    labels, costs = np.empty(points.size, np.int32), np.empty(points.size if with_costs else 0, points.dtype)
    slab_size = max(_SLAB_BYTES * points.size // points.n_bytes, 4096)
    for start in range(0, points.size, slab_size):
        slab = points.slab(start, start + slab_size)
        bounds, words = groups.new_bounds(slab), rounder.words(slab)
        if words is None:
            return None
        screen = Screen(rounded._replace(rows=in_place(words)), True)
        groups.search(slab, exact._replace(rows=slab.rows), screen, bounds, None)
        slab_labels, upper = bounds.labels.reshape(-1)[: slab.size], bounds.upper.reshape(-1)[: slab.size]
        tiny = np.flatnonzero(upper < floor)
        if len(tiny) and not np.array_equal(slab.gather(tiny), centers[slab_labels[tiny]]):
            return None
        labels[start : start + slab.size] = slab_labels
        if with_costs:
            costs[start : start + slab.size] = own_costs(slab, norm, centers, slab_labels)
    return labels, costs
