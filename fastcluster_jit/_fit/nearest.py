"""One-pass comparisons of rows with given centres."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._kernels.assign import Assign, RunnerUp, Transform
from .._kernels.meters import Meter, OwnCosts
from .._kernels.norms import Norm
from .._kernels.panels import ERROR, SQUARE
from .._kernels.rounding import LEAST_ERROR
from .._kernels.runtime.threads import Workers
from .._kernels.screened import AssignByScreen
from .._kernels.sparse_costs import SparseMeter
from .._sources.arrays import FLOAT32, FLOAT64
from .._sources.points import Points, ceil_div, in_place
from . import sparse
from .groups import CenterGroups, rounding_margin
from .screening import Rounder

# A squared distance below this may have lost digits to underflow.
SMALLEST_COST = {FLOAT32: 1e-30, FLOAT64: 1e-290}

_TINY = {dtype: np.finfo(dtype).tiny for dtype in (FLOAT32, FLOAT64)}
_SCREEN_OVERHEAD = 6e7


class Nearest(NamedTuple):
    labels: np.ndarray
    costs: np.ndarray  # Or their roots.
    doubtful: bool  # Whether NaN, overflow or underflow puts them in doubt.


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


def nearest(points: Points, norm: Norm, centers: np.ndarray, rooted: bool, with_costs: bool = True) -> Nearest:
    """Sparse rows must have been vetted. Without `with_costs`, the costs may be left unset."""
    if not points.sparse and _screen_pays(points, centers) and Rounder.suits(points, norm, len(centers)):
        found = _nearest_by_screen(points, norm, centers, rooted, with_costs)
        if found is not None:
            return found
    return nearest_by_tile(points, norm, centers, rooted)


def _screen_pays(points: Points, centers: np.ndarray) -> bool:
    """Its products cost what 2-byte ones would. Each row, column and cluster costs more, and so does starting."""
    n_clusters, n_columns = centers.shape
    saving = centers.size * (centers.itemsize - 2) - 80 * n_columns - 16 * n_clusters - 2000
    return points.size * saving > _SCREEN_OVERHEAD + 1000 * centers.size


def _assignment(points: Points, norm: Norm, centers: np.ndarray, rooted: bool, chunk_size: int) -> Assign:
    outputs = np.empty(points.size, np.int32), np.empty(points.size, points.dtype), np.zeros(1, bool)
    return Assign(points.rows, norm, centers, rooted, SMALLEST_COST[points.dtype], chunk_size, *outputs)


def nearest_by_tile(points: Points, norm: Norm, centers: np.ndarray, rooted: bool) -> Nearest:
    if points.sparse:
        found = sparse.search(points, norm, centers, rooted)
        return Nearest(found.labels, found.costs, False)
    steps_per_row = _steps_per_row(centers)
    task = _assignment(points, norm, centers, rooted, points.chunk_size(steps_per_row))
    points.run(task, task.chunk_size, steps_per_row)
    return Nearest(task.labels, task.costs, task.doubtful[0])


def _nearest_by_screen(
    points: Points, norm: Norm, centers: np.ndarray, rooted: bool, with_costs: bool
) -> Nearest | None:
    """None if a value is out of the screen's range."""
    rounder = Rounder(points, len(centers))
    groups = CenterGroups(points, norm, centers, 1, rounder)
    if not groups.update(centers, rounds=True):
        return None
    lengths, errors = np.sqrt(groups.words.view(np.float32)[:, SQUARE]), groups.words.view(np.float32)[:, ERROR]
    error_share = 1.001 * float((np.maximum(errors - 2 * LEAST_ERROR, 0) / np.maximum(lengths, 1e-30)).max())
    steps_per_row, rounding = _steps_per_row(centers), rounder.rounding()
    exact = _assignment(points, norm, centers, rooted, 2 * points.chunk_size(steps_per_row))
    meter = Meter(points.rows, norm, centers)
    task = AssignByScreen(exact, meter, rounding, groups.rounded, error_share, groups.groups.margin, with_costs)
    points.run(task, exact.chunk_size, steps_per_row)
    return None if rounding.unusable[0] else Nearest(exact.labels, exact.costs, exact.doubtful[0])
