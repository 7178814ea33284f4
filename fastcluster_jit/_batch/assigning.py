"""Each row's nearest centre, for many problems that each have centres of their own."""

import numpy as np

from .._assignment import prediction
from .._assignment.nearest import SMALLEST_COST
from .._centers.metrics import Metric
from .._data.points import Points, ceil_div
from .._distances.costs import search_steps
from .._runtime.threads import Workers
from .inputs import Batch, naming
from .kernels.problems import AssignEach

_MOST_ENTRIES = 2**13  # Of one problem's centres. With more, the screen repays a call for each problem.


def _assign_in_kernel(
    batch: Batch, centers: np.ndarray, metric: Metric, workers: Workers, labels: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Returns which problems are in doubt."""
    doubtful, steps_per_row = np.zeros((len(centers), 1), bool), search_steps(centers[0]) + 3 * batch.n_columns
    chunk_size = Points.chunk_size(steps_per_row)
    if metric.unit_rows:
        doubtful[:, 0] = ~centers.any(axis=2).all(axis=1)
        centers = prediction.unit_centers(centers.reshape(-1, batch.n_columns), costs.dtype, workers).reshape(
            centers.shape
        )
    for slab in batch.slabs(costs.dtype, metric.unit_rows):
        task = AssignEach(
            problems=slab.problems,
            norm=metric.norm,
            centers=np.ascontiguousarray(centers[slab.numbers], costs.dtype),
            rooted=metric.rooted,
            smallest_cost=SMALLEST_COST[costs.dtype],
            chunk_size=chunk_size,
            chunks_each=ceil_div(int(batch.sizes[slab.numbers].max()), chunk_size),
            labels=labels[slab.rows],
            costs=costs[slab.rows],
            doubtful=doubtful[slab.numbers],
        )
        workers.run(task, len(task.centers) * task.chunks_each, len(task.labels) * steps_per_row)
    if metric.unit_rows:
        # A zero row's cost is the squared length of a centre.
        suspects = np.flatnonzero(np.abs(costs - 1) < 1e-6 + 2 * batch.n_columns * np.finfo(costs.dtype).eps)
        doubtful[batch.ends.searchsorted(suspects, side="right") - 1] = True
        costs *= metric.cost_factor
    return doubtful[:, 0]


def assign_each(
    batch: Batch, centers: np.ndarray, metric: Metric, workers: Workers, n_nearest: int | None
) -> tuple[np.ndarray, np.ndarray]:
    shape = (int(batch.ends[-1]),) if n_nearest is None else (int(batch.ends[-1]), min(n_nearest, centers.shape[1]))
    labels, distances = np.empty(shape, np.int32), np.empty(shape, np.promote_types(batch.dtype, centers.dtype))
    one_by_one = np.ones(len(centers), bool)
    if n_nearest is None and metric.chart is None and (centers[0].size <= _MOST_ENTRIES or batch.sizes.mean() < 256):
        one_by_one = _assign_in_kernel(batch, centers, metric, workers, labels, distances)
    for problem in np.flatnonzero(one_by_one).tolist():
        comparison, rows = (batch.parts[problem], centers[problem], metric, workers), batch.rows_of(problem)
        with naming(problem):
            labels[rows], found = (
                prediction.assign(*comparison)
                if n_nearest is None
                else prediction.assign_several(*comparison, n_nearest)
            )
        distances = distances if found.max() <= np.finfo(distances.dtype).max else distances.astype(np.float64)
        distances[rows] = found
    return batch.by_problem(labels), batch.by_problem(distances)
