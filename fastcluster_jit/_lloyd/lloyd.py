"""Lloyd's algorithm (Lloyd 1982), for every metric, centre rule and layout."""

import zlib
from abc import abstractmethod
from collections.abc import Hashable
from typing import Self

import numpy as np

from .._assignment.layouts import AssignerSource
from .._centers.kernels.stopping import is_settled, is_small_step
from .._centers.observed_sums import TableSums
from .._centers.rules import CenterRule, count_fixed
from .._centers.sparse_sums import SparseSums, sums_of
from .._centers.sums import ClusterSums, Sums
from .._data.kernels.sorting import LEAF, Unsort
from .._data.members import sums_by_label
from .._data.points import Points
from .._distances.costs import paired_costs, rounding_cost
from .._loop import StepSolver


def costliest(costs: np.ndarray, source_rows: np.ndarray, count: int, unit: bool) -> np.ndarray:
    """Up to `count` positions with distinct positive costs, and so distinct rows, costliest first."""
    if unit:
        # Unit rows of one direction, and their centre, differ by rounding.
        costs = np.where(costs < rounding_cost(costs.dtype), 0, costs)
    peaks = np.unique(np.maximum.reduceat(costs, np.arange(0, len(costs), 256)))
    threshold = peaks[-count] if count <= len(peaks) else 0
    positions = np.flatnonzero(costs >= threshold if threshold else costs > 0)
    earliest = source_rows[positions] if len(source_rows) else positions
    positions = positions[np.argsort(earliest)]
    return positions[np.unique(-costs[positions], return_index=True)[1][:count]]


def to_source_order(points: Points, labels: np.ndarray) -> np.ndarray:
    """A label for each source row, from one for each position. Those of rows without a position are unset."""
    if not len(points.index):
        return labels
    by_source_row = np.empty(len(points.source), np.int32)
    points.run(Unsort(labels, points.index, by_source_row), LEAF, 3)
    return by_source_row


class LloydSteps(StepSolver[np.ndarray]):
    """A step moves the centres and then the rows, so that the sums always belong to the present centres."""

    reseeds, is_fused = True, False

    def __init__(self, sums: Sums, rule: CenterRule, centers: np.ndarray, tol: float, descends: bool) -> None:
        self.sums, self.rule, self.centers, self.tol, self.descends = sums, rule, centers, tol, descends
        self._seen: set[Hashable] = set()

    @abstractmethod
    def _adopt(self, centers: np.ndarray, count_moves: bool) -> float:
        """Assign the rows to `centers`, about which the sums already are.

        Returns the share of the weight that changed cluster, if `count_moves` asks for it.
        """

    @abstractmethod
    def _costliest_rows(self, count: int) -> np.ndarray:
        """Up to `count` distinct rows that cost anything, costliest first."""

    @abstractmethod
    def _fingerprint(self) -> Hashable: ...

    @abstractmethod
    def cluster_costs(self) -> np.ndarray:
        """In the norm's own terms, and the units of the scaled rows."""

    def step(self, last: bool) -> None:
        sums = self.sums
        free = sums.counts[count_fixed(self.rule) :]
        reseeded = self.reseeds and np.count_nonzero(free) < len(free)
        if reseeded and not self._reseed():
            sums.changed[:], self.converged = False, True  # Every row lies on a centre.
            return
        centers, occupied = self.centers.copy(), sums.counts > 0
        clusters = (sums.changed & occupied).nonzero()[0]
        sums.changed[:] = False
        movement = self.rule(sums, centers, clusters).sum() if len(clusters) else 0.0
        if not (movement > 0 or np.count_nonzero(centers != self.centers)):
            self.converged = not reseeded
            return
        small_step = is_small_step(movement, self.tol, int(np.count_nonzero(sums.scatters)))
        moved_share, self.centers = self._adopt(centers, bool(small_step)), centers
        if not (reseeded or np.count_nonzero(occupied > (sums.counts > 0))):
            self.converged = bool(small_step and is_settled(moved_share, self.tol)) or (last and not sums.changed.any())
        if not self.descends and sums.changed.any():
            state = self._fingerprint()
            self.cycling = state in self._seen and not self.converged
            self._seen.add(state)

    def _reseed(self) -> bool:
        """Move the centres of empty clusters onto the costliest rows, and assign the rows again."""
        empty = np.flatnonzero(self.sums.counts == 0)
        empty = empty[empty >= count_fixed(self.rule)]
        rows = self._costliest_rows(len(empty))
        if len(rows):
            centers, empty = self.centers.copy(), empty[: len(rows)]
            centers[empty] = rows
            self.sums.move_centers(empty, centers)
            self._adopt(centers, False)
            self.centers = centers
        return len(rows) > 0

    def resume(self, tol: float) -> Self:
        self.tol, self.converged = tol, False
        return self

    def cluster_weights(self) -> np.ndarray:
        return self.sums.weights

    def loss(self) -> float:
        return float(self.cluster_costs().sum())

    def model(self) -> np.ndarray:
        return self.centers


class Lloyd(LloydSteps):
    """Lloyd's algorithm on rows in memory."""

    sums: ClusterSums | SparseSums | TableSums

    def __init__(
        self, layout: AssignerSource, rule: CenterRule, centers: np.ndarray, tol: float, descends: bool = True
    ) -> None:
        centers = np.array(centers, layout.points.dtype, order="C")
        self.layout, self._assigner = layout, layout.assigner(centers)
        self.points, self.norm = self._assigner.points, layout.norm
        self._assigner.assign(centers)
        self.labels = self._assigner.labels[: self.points.size]
        self._costs: np.ndarray | None = None
        super().__init__(sums_of(self.points, centers, self.labels), rule, centers, tol, descends)

    def restart(self, centers: np.ndarray, tol: float) -> Lloyd:
        return Lloyd(self.layout, self.rule, centers, tol, self.descends)

    def _adopt(self, centers: np.ndarray, count_moves: bool) -> float:
        self._costs = None
        return self.sums.move_rows(self._assigner.assign(centers)) / self.points.total_weight

    def _costliest_rows(self, count: int) -> np.ndarray:
        costs = self.row_costs()
        if self.points.sparse and self.norm.has_scatter:
            # Sparse sums are about the origin, so even equal rows differ from their mean by rounding.
            squares = np.einsum("kd,kd->k", self.centers, self.centers)
            costs[costs < rounding_cost(costs.dtype) * squares[self.labels]] = 0
        positions = costliest(costs, self.points.index, count, self.points.unit)
        return self.points.gather(positions)

    def _fingerprint(self) -> Hashable:
        return zlib.crc32(self.labels.data), self.sums.counts.tobytes()

    def source_labels(self) -> np.ndarray:
        return to_source_order(self.points, self.labels if len(self.points.index) else self.labels.copy())

    def row_costs(self) -> np.ndarray:
        return paired_costs(self.points, self.layout.norm, self.centers, self.labels)

    def cluster_costs(self) -> np.ndarray:
        if self.layout.norm.has_scatter and not self.points.sparse:
            return self.sums.scatters
        if self._costs is None:
            self._costs = sums_by_label(self.points, self.labels, self.row_costs(), len(self.centers))[1]
        return self._costs
