"""Each row's several nearest centres, nearest first, with no table of all pairs."""

from collections.abc import Iterable

import numpy as np

from .._data.points import SMALL, Points, ceil_div
from .._distances.costs import all_costs, require_sound, search_steps
from .._distances.kernels.norms import Norm
from .._distances.kernels.paired import PairedDistances
from .kernels.several import ExactEstimates, FindSeveral
from .nearest import quantised_estimates

_SCREEN_FROM_CLUSTERS_EACH = 8  # With fewer centres for each that is wanted, too many need exact costs as well.


def least_of_tables(tables: Iterable[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The same from the costs of all pairs, for one slab of rows after another."""
    labels, costs = [], []
    for table in tables:
        labels.append(table.argsort(axis=1, kind="stable")[:, :count].astype(np.int32))
        costs.append(np.take_along_axis(table, labels[-1], axis=1))
    return np.concatenate(labels), np.concatenate(costs)


def several_nearest(
    points: Points, norm: Norm, centers: np.ndarray, count: int, rooted: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Labels and costs, each (n, count), of validated rows. Ties go to the lowest index."""
    if points.sparse:
        step = ceil_div(SMALL, len(centers))
        slabs = (points.slab(start, start + step) for start in range(0, points.size, step))
        return least_of_tables((all_costs(slab, norm, centers, rooted) for slab in slabs), count)
    steps_per_row, paired = search_steps(centers) + 50 * count, PairedDistances(points.rows, norm, centers)
    screen = quantised_estimates(points, norm, centers) if len(centers) >= _SCREEN_FROM_CLUSTERS_EACH * count else None
    task = FindSeveral(
        paired=paired,
        estimates=screen or ExactEstimates(paired),
        rooted=rooted,
        chunk_size=2 * points.chunk_size(steps_per_row),
        labels=np.empty((points.size, count), np.int32),
        costs=np.empty((points.size, count), points.dtype),
    )
    points.run(task, task.chunk_size, steps_per_row)
    if screen and screen.quantisation.unusable[0]:
        points.run(task._replace(estimates=ExactEstimates(paired)), task.chunk_size, steps_per_row)
    require_sound(norm)
    return task.labels, task.costs
