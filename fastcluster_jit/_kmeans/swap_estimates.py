"""For each cluster, about what a split would gain, and what its removal would lose: its utility (Fritzke 1997)."""

from typing import NamedTuple

import numpy as np

from .._assignment.prediction import unit_centers
from .._data.points import Points
from .._distances.costs import runner_up
from .._distances.kernels.norms import Squared
from .._lloyd.fused import FusedLloyd
from .._lloyd.lloyd import Lloyd
from .._lloyd.two_means import draw_from_each, two_means
from .kernels.swap_estimates import SPLIT_STEPS, EstimateSwaps

Run = Lloyd | FusedLloyd

_SPLIT_TOL = 2e-3
_FROM_ROWS_PER_CLUSTER = 16  # With fewer, a cluster leaves most of a tile's lanes idle.


class SwapEstimates(NamedTuple):
    halves: np.ndarray  # (k, 2, d): the centres that would take its place.
    gains: np.ndarray
    losses: np.ndarray
    neighbours: np.ndarray  # The centre that would take most of its rows.


def _by_two_means(lloyd: Lloyd, uniforms: np.ndarray) -> SwapEstimates:
    """For any centre rule and any rows."""
    points, norm, centers, n_clusters = lloyd.points, lloyd.norm, lloyd.centers, len(lloyd.centers)
    # The first cut is across a row that is drawn by its cost.
    picks = draw_from_each(points, lloyd.labels, points.weighted(lloyd.row_costs()), uniforms[None])[0]
    reach = (points.gather(np.maximum(picks, 0)) - centers) / 4
    halves = np.stack([centers - reach, centers + reach], axis=1)
    split = two_means(points, norm, lloyd.rule, lloyd.labels, halves, _SPLIT_TOL).run(SPLIT_STEPS)
    gains = lloyd.cluster_costs() - split.cluster_costs().reshape(-1, 2).sum(axis=1)
    return SwapEstimates(
        split.centers.reshape(n_clusters, 2, -1),
        np.where(split.sums.counts.reshape(-1, 2).all(axis=1), gains, 0),
        np.bincount(lloyd.labels, points.weighted(runner_up(points, norm, centers, lloyd.labels)[1]), n_clusters),
        runner_up(Points(centers, points.workers), norm, centers, np.arange(n_clusters, dtype=np.int32))[0],
    )


def _by_cluster(run: Run, uniforms: np.ndarray) -> SwapEstimates:
    points, (n_clusters, n_columns) = run.points, run.centers.shape
    halves, (gains, other_costs) = np.empty((n_clusters, 2, n_columns), points.dtype), np.zeros((2, n_clusters))
    found = SwapEstimates(halves, gains, other_costs, np.zeros(n_clusters, np.int32))
    sizes, thresholds = run.cluster_weights().copy(), uniforms * run.cluster_costs()
    task = EstimateSwaps(
        rows=points.rows,
        weights=points.weights,
        norm=Squared(),
        unit=points.unit,
        labels=run.labels,
        centers=run.centers,
        sizes=sizes,
        thresholds=thresholds,
        halves=halves,
        gains=gains,
        other_costs=other_costs,
        neighbours=found.neighbours,
    )
    points.workers.run(task, n_clusters, points.size * (60 + n_columns * (2 + n_clusters / 16)))
    if points.unit:
        unit = unit_centers(halves.reshape(-1, n_columns), points.dtype, points.workers).reshape(halves.shape)
        return found._replace(halves=unit, gains=np.where(np.all(unit.any(axis=2), axis=1), gains, 0))
    return found


def estimate_swaps(run: Run, rng: np.random.Generator) -> SwapEstimates:
    points, uniforms = run.points, rng.random(len(run.centers))
    dense_means = run.norm.has_scatter and not points.sparse
    if isinstance(run, FusedLloyd) or (dense_means and points.size >= _FROM_ROWS_PER_CLUSTER * len(uniforms)):
        found = _by_cluster(run, uniforms)
    else:
        found = _by_two_means(run, uniforms)
    # The centres that take the rows then move towards them, which wins back about half.
    return found._replace(losses=(found.losses - run.cluster_costs()) / 2)
