"""The long search for k-means: restarts, random swap (Fränti 2018) and Hartigan's single-row moves."""

from collections.abc import Callable

import numpy as np

from .._centers.rules import count_fixed
from .._lloyd.lloyd import Lloyd
from .kernels.hartigan import MoveRows
from .optimal_1d import optimal_centers

_SWAPS_PER_CLUSTER = 40
_MOST_LLOYD_SWAPS = 150
_SMALL_SWEEP = 200_000  # Up to this many steps a sweep, single-row moves are the quicker descent.
_TOL = 1e-5


def _sweep_steps(lloyd: Lloyd) -> float:
    return lloyd.points.size * (20 + (len(lloyd.centers) / 8 + 1) * (lloyd.points.n_columns + 10))


def _move_rows(lloyd: Lloyd, centers: np.ndarray) -> tuple[float, np.ndarray]:
    points, cost, centers = lloyd.points, np.empty(1), centers.copy()
    most_sweeps = int(np.clip(2e9 / _sweep_steps(lloyd), 3, 100))
    task = MoveRows(points.rows, points.weights, points.unit, centers, most_sweeps, cost)
    points.workers.run(task, 1, most_sweeps * _sweep_steps(lloyd))
    return cost[0], centers


def _run_lloyd(lloyd: Lloyd, centers: np.ndarray) -> tuple[float, np.ndarray]:
    trial = lloyd.restart(centers, 1e-3).run(20)
    if trial.loss() < 1.02 * lloyd.loss():
        trial.resume(_TOL).run(200)
    return trial.loss(), trial.centers


def _keep_better(lloyd: Lloyd, centers: np.ndarray) -> Lloyd:
    trial = lloyd.restart(centers, _TOL).run(200)
    return trial if trial.loss() < lloyd.loss() else lloyd


def search_thoroughly(lloyd: Lloyd, rng: np.random.Generator, restart: Callable[[], Lloyd]) -> Lloyd:
    points, n_clusters, norm = lloyd.points, len(lloyd.centers), lloyd.layout.norm
    n_fixed = count_fixed(lloyd.rule)
    if n_clusters == n_fixed or (n_clusters == 1) or lloyd.loss() == 0:
        return lloyd
    if points.n_columns == 1 and lloyd.descends and norm.has_boxes and not (points.unit or n_fixed):
        return _keep_better(lloyd, optimal_centers(points, norm.power, n_clusters, lloyd.loss()))

    # Medians have no formula for the effect of one row, and a sparse row would touch every column of a mean.
    moves_rows = norm.has_scatter and not (points.sparse or n_fixed)
    small = moves_rows and _sweep_steps(lloyd) <= _SMALL_SWEEP
    for _ in range(2 if small else 7):
        lloyd = min(lloyd, restart().resume(_TOL).run(200), key=Lloyd.loss)

    descend = _move_rows if small else _run_lloyd
    n_swaps = _SWAPS_PER_CLUSTER * n_clusters if small else min(10 * n_clusters, _MOST_LLOYD_SWAPS)
    loss, centers = descend(lloyd, lloyd.centers)
    shares = points.weighted(lloyd.row_costs() / np.float64(lloyd.loss() or 1) + 1 / points.total_weight)
    targets = points.gather(rng.choice(points.size, n_swaps, p=shares / shares.sum()))
    for removed, target in zip(rng.integers(n_fixed, n_clusters, size=n_swaps), targets, strict=True):
        swapped = centers.copy()
        swapped[removed] = target
        trial = descend(lloyd, swapped)
        if trial[0] < loss:
            loss, centers = trial
    return _keep_better(lloyd, _move_rows(lloyd, centers)[1] if moves_rows else centers)
