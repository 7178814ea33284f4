"""For each cluster, about what a split would gain, and what its removal would lose: its utility (Fritzke 1997)."""

from typing import NamedTuple

import numpy as np

from .._assignment.prediction import unit_centers
from .._assignment.several import several_nearest
from .._assignment.shortlists import GroupedRows, Shortlists
from .._centers.rules import count_fixed, unpinned
from .._data.members import list_members, sums_by_label
from .._data.points import NO_INDEX, Points
from .._distances.costs import runner_up
from .._distances.kernels.norms import Norm, Squared
from .._lloyd.fused import FusedLloyd
from .._lloyd.lloyd import Lloyd
from .._lloyd.two_means import draw_from_each, two_means
from .._runtime.threads import Workers
from .kernels.swap_estimates import SPLIT_STEPS, EstimateSwaps

Run = Lloyd | FusedLloyd

_SPLIT_TOL = 2e-3
_FROM_ROWS_PER_CLUSTER = 16  # With fewer, a cluster leaves most of a tile's lanes idle.
_NEIGHBOURS_FROM_CLUSTERS = 200
_NO_ENDS = np.empty(0, np.int64)


class SwapEstimates(NamedTuple):
    halves: np.ndarray  # (k, 2, d): the centres that would take its place.
    gains: np.ndarray
    losses: np.ndarray
    neighbours: np.ndarray  # The centre that would take most of its rows.


def neighbours_of(centers: np.ndarray, norm: Norm, count: int, workers: Workers) -> np.ndarray:
    """For each centre, itself and then the nearest others, `count` in all."""
    table = several_nearest(Points(centers, workers), norm, centers, min(count, len(centers)))[0]
    own = np.arange(len(centers), dtype=np.int32)
    table[own, (table == own[:, None]).argmax(axis=1)] = table[:, 0]  # An equal centre may have come first.
    table[:, 0] = own
    return table


def _removals(run: Run, neighbours: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """What each cluster's rows cost at their next nearest centres, and the centre nearest its own."""
    points, norm, centers, n_clusters = run.points, run.norm, run.centers, len(run.centers)
    if neighbours is None:
        costs = runner_up(points, norm, centers, run.labels)[1]
        heirs = runner_up(Points(centers, points.workers), norm, centers, np.arange(n_clusters, dtype=np.int32))[0]
    else:
        grouped, heirs = GroupedRows(points, norm, run.labels, n_clusters), neighbours[:, 1]
        costs = grouped.assign(centers, Shortlists.of_table(neighbours[:, 1:]))[1]
    return sums_by_label(points, run.labels, costs, n_clusters)[1], heirs


def _by_two_means(lloyd: Lloyd, uniforms: np.ndarray, neighbours: np.ndarray | None) -> SwapEstimates:
    """For any centre rule and any rows."""
    points, norm, centers, n_clusters = lloyd.points, lloyd.norm, lloyd.centers, len(lloyd.centers)
    # The first cut is across a row that is drawn by its cost.
    picks = draw_from_each(points, lloyd.labels, points.weighted(lloyd.row_costs()), uniforms[None])[0]
    picked = points.gather(np.maximum(picks, 0))
    reach = (picked - centers) / 4
    halves = np.stack([centers - reach, centers + reach] if points.categorical is None else [centers, picked], axis=1)
    split = two_means(points, norm, unpinned(lloyd.rule), lloyd.labels, halves, _SPLIT_TOL).run(SPLIT_STEPS)
    gains = lloyd.cluster_costs() - split.cluster_costs().reshape(-1, 2).sum(axis=1)
    return SwapEstimates(
        split.centers.reshape(n_clusters, 2, -1),
        np.where(split.sums.counts.reshape(-1, 2).all(axis=1), gains, 0),
        *_removals(lloyd, neighbours),
    )


def _by_cluster(run: Run, uniforms: np.ndarray, neighbours: np.ndarray | None) -> SwapEstimates:
    points, (n_clusters, n_columns) = run.points, run.centers.shape
    halves, (gains, other_costs) = np.empty((n_clusters, 2, n_columns), points.dtype), np.zeros((2, n_clusters))
    found = SwapEstimates(halves, gains, other_costs, np.zeros(n_clusters, np.int32))
    sizes, thresholds = run.cluster_weights().copy(), uniforms * run.cluster_costs()
    members, ends = (NO_INDEX, _NO_ENDS) if neighbours is None else list_members(points, run.labels, n_clusters)
    task = EstimateSwaps(
        rows=points.rows,
        weights=points.weights,
        norm=Squared(),
        unit=points.unit,
        labels=run.labels,
        members=members,
        ends=ends,
        centers=run.centers,
        sizes=sizes,
        thresholds=thresholds,
        halves=halves,
        gains=gains,
        other_costs=other_costs,
        neighbours=found.neighbours,
    )
    points.workers.run(task, n_clusters, points.size * (60 + n_columns * (2 + (0 if len(ends) else n_clusters / 16))))
    if neighbours is not None:
        found = SwapEstimates(halves, gains, *_removals(run, neighbours))
    if points.unit:
        unit = unit_centers(halves.reshape(-1, n_columns), points.dtype, points.workers).reshape(halves.shape)
        return found._replace(halves=unit, gains=np.where(np.all(unit.any(axis=2), axis=1), gains, 0))
    return found


def estimate_swaps(run: Run, rng: np.random.Generator, neighbours: np.ndarray | None = None) -> SwapEstimates:
    """Among many centres, the rows of a cluster that is removed look only to its `neighbours`."""
    points, uniforms = run.points, rng.random(len(run.centers))
    if neighbours is None and len(uniforms) >= _NEIGHBOURS_FROM_CLUSTERS and not (points.sparse or run.is_fused):
        neighbours = neighbours_of(run.centers, run.norm, min(8 + 2 * points.n_columns, 48), points.workers)
    dense_means = run.norm.has_scatter and not points.sparse
    if isinstance(run, FusedLloyd) or (
        dense_means and (neighbours is not None or points.size >= _FROM_ROWS_PER_CLUSTER * len(uniforms))
    ):
        found = _by_cluster(run, uniforms, neighbours)
    else:
        found = _by_two_means(run, uniforms, neighbours)
    # The centres that take the rows then move towards them, which wins back about half.
    losses = (found.losses - run.cluster_costs()) / 2
    if n_fixed := 0 if isinstance(run, FusedLloyd) else count_fixed(run.rule):
        # A fixed centre stays, and stands for the half that is nearer to it.
        fixed, halves = run.centers[:n_fixed], found.halves[:n_fixed]
        farther = np.square(halves - fixed[:, None], dtype=np.float64).sum(axis=2).argmax(axis=1)
        halves[:], losses[:n_fixed] = np.stack([fixed, halves[np.arange(n_fixed), farther]], axis=1), np.inf
    return found._replace(losses=losses)
