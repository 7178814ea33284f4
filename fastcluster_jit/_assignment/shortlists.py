"""Rows in groups, each of which chooses among a shortlist: a node's children, or a centre's neighbours."""

from typing import NamedTuple

import numpy as np

from .._data.members import list_members
from .._data.points import COPY_LIMIT, NO_INDEX, Points, ceil_div
from .._distances.costs import paired_costs
from .._distances.kernels.norms import Norm
from .kernels.shortlists import AssignAmong

_CHUNK = 512


class Shortlists(NamedTuple):
    names: np.ndarray  # int32 centres, list after list.
    ends: np.ndarray  # From 0. No group that has rows may have an empty list.

    @classmethod
    def of_table(cls, table: np.ndarray) -> Shortlists:
        return cls(table.ravel(), np.arange(0, table.size + 1, table.shape[1]))

    @classmethod
    def of_ranges(cls, firsts: np.ndarray, counts: np.ndarray) -> Shortlists:
        ends = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        return cls((np.arange(ends[-1]) + (firsts - ends[:-1]).repeat(counts)).astype(np.int32), ends)


class GroupedRows:
    def __init__(self, points: Points, norm: Norm, groups: np.ndarray, n_groups: int) -> None:
        self.points, self._norm, self._groups = points, norm, groups
        # Rows that may lie on a disk are visited a slab at a time, so that each is read once.
        slab_size = max(1, COPY_LIMIT * points.size // points.n_bytes)
        n_slabs = 1 if points.sparse else ceil_div(points.size, slab_size)
        runs = groups if n_slabs == 1 else groups + np.arange(points.size, dtype=np.int32) // slab_size * n_groups
        self._members, self._ends = list_members(points, runs, n_slabs * n_groups)

    def assign(
        self, centers: np.ndarray, lists: Shortlists, counted_in: np.ndarray = NO_INDEX, sizes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Labels and costs. Given the clusters that rows are `counted_in` and their `sizes`, by Hartigan's rule."""
        points = self.points
        if points.sparse:
            return self._assign_sparse(centers, lists)
        unit = 1.0 if sizes is None else points.total_weight / points.size
        task = AssignAmong(
            rows=points.rows,
            norm=self._norm,
            centers=centers,
            members=self._members,
            run_ends=self._ends,
            first_runs=self._ends.searchsorted(np.arange(0, points.size, _CHUNK), side="right") - 1,
            chunk_size=_CHUNK,
            names=lists.names,
            list_ends=lists.ends,
            sizes=np.empty(0, points.dtype) if sizes is None else (sizes / unit).astype(points.dtype),
            weights=points.weights if unit == 1 else points.weights / unit,
            labels=np.empty(points.size, np.int32) if sizes is None else counted_in.copy(),
            costs=np.empty(points.size, points.dtype),
        )
        points.run(task, _CHUNK, 40 + points.n_columns * (1 + np.diff(lists.ends).max() / 16))
        return task.labels, task.costs

    def _assign_sparse(self, centers: np.ndarray, lists: Shortlists) -> tuple[np.ndarray, np.ndarray]:
        firsts, lasts = lists.ends[self._groups], lists.ends[self._groups + 1] - 1
        labels, costs = lists.names[firsts], np.full(self.points.size, np.inf, self.points.dtype)
        for rank in range((lasts - firsts).max() + 1):
            rivals = lists.names[np.minimum(firsts + rank, lasts)]
            rival_costs = paired_costs(self.points, self._norm, centers, rivals)
            labels, costs = np.where(rival_costs < costs, rivals, labels), np.minimum(rival_costs, costs)
        return labels, costs
