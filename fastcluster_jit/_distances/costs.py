"""Costs from rows to given centres: their own, the next nearest, or all."""

import numpy as np

from .._data.arrays import FLOAT32, FLOAT64
from .._data.points import SMALL, Points, ceil_div, in_place
from .._runtime.threads import Workers
from . import sparse
from .kernels.assign import RunnerUp, Transform
from .kernels.hamerly import bound_loss
from .kernels.norms import Norm
from .kernels.paired import FillPairedCosts, PairedDistances
from .kernels.sparse_costs import SparsePairedDistances
lazy from .functions import refuse_culprits

_TINY = {dtype: np.finfo(dtype).tiny for dtype in (FLOAT32, FLOAT64)}


def require_sound(norm: Norm) -> None:
    """Raises if a user's function has failed. Kernels take such a cost for 0, and go on."""
    if norm.is_opaque and norm.culprits[0, 0]:
        refuse_culprits(norm)


def rounding_cost(dtype: np.dtype) -> float:
    """The squared distance that rounding can put between equal vectors of length 1, or between them and their mean."""
    return max(4 * float(np.finfo(dtype).eps), 1e-12) ** 2


def search_steps(centers: np.ndarray) -> float:
    return 4 + centers.shape[1] / 2 + (centers.size + 2 * len(centers)) / 32


def side_steps(points: Points) -> float:
    """The work of finding which of two centres a row is nearer to."""
    return points.entries_per_row * (4 if points.sparse else 0.25)


def paired_distances(points: Points, norm: Norm, centers: np.ndarray) -> PairedDistances | SparsePairedDistances:
    return (
        sparse.sparse_paired_distances(points, norm, centers)
        if points.sparse
        else PairedDistances(points.rows, norm, centers)
    )


def paired_costs(points: Points, norm: Norm, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if norm.is_opaque:  # It has only the tile, so each row meets every centre.
        step = ceil_div(SMALL, len(centers))
        tables = (
            (all_costs(points.slab(at, at + step), norm, centers, False), at) for at in range(0, points.size, step)
        )
        return np.concatenate([table[np.arange(len(table)), labels[at : at + len(table)]] for table, at in tables])
    steps_per_row = 10 + points.entries_per_row * (4 if points.sparse else 0.5)
    chunk_size, costs = points.chunk_size(steps_per_row), np.empty(points.size, points.dtype)
    points.run(
        FillPairedCosts(paired_distances(points, norm, centers), labels, chunk_size, costs), chunk_size, steps_per_row
    )
    return costs


def drift_bounds(before: np.ndarray, after: np.ndarray, norm: Norm, workers: Workers) -> np.ndarray:
    """An upper bound on how far each centre has moved, which allows for rounding and underflow."""
    if norm.is_opaque:  # It need not be symmetric.
        own, pairs = np.arange(len(after)), [(before, after), (after, before)]
        return np.maximum(*(paired_costs(Points(rows, workers), norm, centers, own) for rows, centers in pairs))
    costs, chunk_size = np.empty(len(after), after.dtype), 8 * ceil_div(2**14, after.shape[1])
    task = FillPairedCosts(
        PairedDistances(in_place(after), norm, before), np.arange(len(after), dtype=np.int32), chunk_size, costs
    )
    workers.run(task, ceil_div(len(after), chunk_size), after.size)
    return (costs + _TINY[after.dtype] * after.shape[1]) ** (1 / norm.power) * (1 + rounding_margin(after))


def bound_losses(before: np.ndarray | None, after: np.ndarray, norm: Norm, workers: Workers) -> np.ndarray:
    """What the centres' move takes from Hamerly's bound, for the rows of each cluster."""
    if before is None or len(after) == 1:
        return np.zeros(len(after))
    drifts = drift_bounds(before, after, norm, workers).astype(np.float64)
    second, most = np.sort(drifts)[-2:]
    return bound_loss(drifts, most, second)


def runner_up(points: Points, norm: Norm, centers: np.ndarray, own_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre other than its own, and its cost."""
    if points.sparse:
        found = sparse.search(points, norm, centers, excluded=own_labels)
        return found.labels, found.costs
    steps_per_row = search_steps(centers)
    chunk_size = points.chunk_size(steps_per_row)
    labels, costs = np.empty(points.size, np.int32), np.empty(points.size, points.dtype)
    points.run(
        RunnerUp(
            rows=points.rows,
            norm=norm,
            centers=centers,
            own_labels=own_labels,
            chunk_size=chunk_size,
            labels=labels,
            costs=costs,
        ),
        chunk_size,
        steps_per_row,
    )
    return labels, costs


def all_costs(points: Points, norm: Norm, centers: np.ndarray, rooted: bool) -> np.ndarray:
    costs = np.empty((points.size, len(centers)), points.dtype)
    if points.sparse:
        return sparse.search(points, norm, centers, rooted, table=costs).table
    steps_per_row = 4 + len(centers) + centers.size / 32
    chunk_size = points.chunk_size(steps_per_row)
    points.run(Transform(points.rows, norm, centers, rooted, chunk_size, costs), chunk_size, steps_per_row)
    require_sound(norm)
    return costs


def rounding_margin(centers: np.ndarray) -> float:
    """The relative rounding error of a distance."""
    return (centers.shape[1] + 8) * float(np.finfo(centers.dtype).eps)
