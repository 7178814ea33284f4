"""Lloyd's algorithm on rows that are seen only in passes. Nothing is kept for any row."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._assignment.nearest import nearest
from .._centers.kernels.sums import COUNT, SCATTER, WEIGHT
from .._centers.observed_sums import ObservedSums
from .._centers.rules import CenterRule
from .._centers.sums import AnchoredSums, ClusterSums
from .._data.columns import column_sums
from .._data.points import NO_INDEX, Points
from .._distances.kernels.norms import Norm, Observed
from .._io.blocks import RowBlock
from .._io.passes import Passes, add
from .lloyd import LloydSteps, costliest
from .pass_medians import find_medians


class _BlockSums(NamedTuple):
    offsets: np.ndarray  # With gaps, as `column_sums` gives them.
    totals: np.ndarray
    costs: np.ndarray  # For each cluster.
    moved_weight: float


def _sum_block(
    points: Points, block: RowBlock, norm: Norm, centers: np.ndarray, anchors: np.ndarray, earlier: np.ndarray | None
) -> _BlockSums:
    points, squared = points.copied(), norm.has_scatter
    labels, costs, _ = nearest(points, norm, centers, False, with_costs=not squared)
    if points.has_gaps:
        counts = np.bincount(labels, minlength=len(centers))
        weights = np.bincount(labels, points.weights if len(points.weights) else None, len(centers))
        offsets, totals = column_sums(points, labels, centers), np.column_stack([counts, weights, counts])
    else:
        sums = ClusterSums(points, anchors, labels)
        offsets, totals = sums.offsets, sums.totals
    moved = 0 if earlier is None else points.weighted(labels != nearest(points, norm, earlier, False, False)[0]).sum()
    cluster_costs = totals[:, SCATTER] if squared else np.bincount(labels, points.weighted(costs), len(centers))
    return _BlockSums(offsets, totals, cluster_costs, float(moved))


def _costliest_rows(points: Points, block: RowBlock, norm: Norm, centers: np.ndarray, count: int) -> Any:
    costs = nearest(points, norm, centers, False)[1]
    positions = costliest(costs, NO_INDEX, count, points.unit)
    return costs[positions], points.gather(positions)


def _keep_costliest(count: int, first: Any, second: Any) -> Any:
    costs, rows = map(np.concatenate, zip(first, second, strict=True))
    kept = np.unique(-costs, return_index=True)[1][:count]
    return costs[kept], rows[kept]


class PassSums(AnchoredSums):
    def __init__(self, passes: Passes, norm: Norm, centers: np.ndarray) -> None:
        super().__init__(centers, passes.workers)
        self._passes, self._norm = passes, norm
        self.count_rows(centers, None)

    def _replace_sums(self, earlier: np.ndarray | None) -> _BlockSums:
        anchors = self.anchors[:, : self._centers.shape[1]]
        found = self._passes.reduce(_sum_block, add, self._norm, self._centers, anchors, earlier)
        self.offsets[:], self.totals[:], self.peaks[:] = found.offsets, found.totals, found.totals
        return found

    def count_rows(self, centers: np.ndarray, earlier: np.ndarray | None) -> float:
        """Sum the rows nearest each centre. Returns the weight that is not where the `earlier` centres had it."""
        self._centers, offsets, totals = centers, self.offsets.copy(), self.totals.copy()
        _, _, self.costs, moved_weight = self._replace_sums(earlier)
        # With no labels to compare, a cluster has the same rows if it has the same sums.
        rounding = 1e-12 * np.sqrt(totals[:, WEIGHT]) * np.sqrt(np.maximum(totals[:, SCATTER], self.scatters))
        self.changed |= (totals[:, COUNT] != self.counts) | (np.abs(offsets - self.offsets).max(axis=1) > rounding)
        return moved_weight

    def _recount(self, spoiled: np.ndarray) -> None:
        self._replace_sums(None)

    def move_to_medians(self, clusters: np.ndarray, centers: np.ndarray) -> np.ndarray:
        return _move_to_medians(self, clusters, centers)


class PassObservedSums(ObservedSums):
    def __init__(self, passes: Passes, norm: Norm, centers: np.ndarray) -> None:
        super().__init__(len(centers))
        self._passes, self._norm = passes, norm
        self.count_rows(centers, None)

    def count_rows(self, centers: np.ndarray, earlier: np.ndarray | None) -> float:
        self._sums, totals, self.costs, moved = self._passes.reduce(
            _sum_block, add, self._norm, centers, centers, earlier
        )
        self._centers, self.counts[:], self.weights[:], self.changed[:] = (
            centers,
            totals[:, COUNT],
            totals[:, WEIGHT],
            True,
        )
        self.scatters[:] = self.costs
        return moved

    def _column_sums(self, centers: np.ndarray) -> np.ndarray:
        return self._sums

    def move_to_medians(self, clusters: np.ndarray, centers: np.ndarray) -> np.ndarray:
        return _move_to_medians(self, clusters, centers)


def _move_to_medians(sums: PassSums | PassObservedSums, clusters: np.ndarray, centers: np.ndarray) -> np.ndarray:
    reaches = sums.costs / (np.where(sums.counts > 0, sums.weights, 1) * centers.shape[1])
    centers[clusters], rank_shifts = find_medians(sums._passes, sums._norm, sums._centers, clusters, reaches)
    return rank_shifts


class PassLloyd(LloydSteps):
    sums: PassSums | PassObservedSums

    def __init__(
        self,
        passes: Passes,
        norm: Norm,
        rule: CenterRule,
        centers: np.ndarray,
        tol: float,
        descends: bool,
        least_gain: float = 0,
    ) -> None:
        """It also stops once a pass saves less than the share `least_gain` of the cost."""
        self._passes, self._norm, self._least_gain = passes, norm, least_gain
        centers = np.array(centers, passes.dtype, order="C")
        sums = (PassObservedSums if isinstance(norm, Observed) else PassSums)(passes, norm, centers)
        super().__init__(sums, rule, centers, tol, descends)

    def step(self, last: bool) -> None:
        before = self.loss()
        super().step(last)
        if self._least_gain and self.sums.counts.all():
            self.converged |= before - self.loss() < self._least_gain * before

    def _adopt(self, centers: np.ndarray, count_moves: bool) -> float:
        return self.sums.count_rows(centers, self.centers if count_moves else None) / self._passes.total_weight

    def _costliest_rows(self, count: int) -> np.ndarray:
        return self._passes.reduce(
            _costliest_rows, functools.partial(_keep_costliest, count), self._norm, self.centers, count
        )[1]

    def _fingerprint(self) -> Any:
        return self.centers.tobytes()

    def cluster_costs(self) -> np.ndarray:
        return self.sums.costs
