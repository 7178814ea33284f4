"""Lloyd's algorithm, for every metric, centre rule and layout."""

from __future__ import annotations

import math
import zlib

import numpy as np

from .._kernels.norms import Squared
from .._kernels.sorting import SEGMENT, Unsort
from .._models.centers import CenterRule
from .._models.sums import ClusterSums
from .._sources.points import Points
from . import loop
from .layouts import AssignerSource
from .nearest import own_costs


def _costliest(costs: np.ndarray, source_rows: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` positions with distinct positive costs, and so distinct rows, costliest first."""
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
    points.run(Unsort(labels, points.index, by_source_row), SEGMENT, 3)
    return by_source_row


class Lloyd:
    """A step moves the centres and then the rows, so that labels always belong to the present centres."""

    def __init__(
        self,
        layout: AssignerSource,
        rule: CenterRule,
        centers: np.ndarray,
        tol: float,
        descends: bool = True,
        reseeds: bool = True,
    ) -> None:
        self.layout, self.rule, self.tol, self.descends, self._reseeds = layout, rule, tol, descends, reseeds
        self.centers = np.array(centers, layout.points.dtype, order="C")
        self._assigner = layout.assigner(self.centers)
        self.points = self._assigner.points
        self._assigner.assign(self.centers)
        self.labels = self._assigner.labels[: self.points.size]
        self.sums = ClusterSums(self.points, self.centers, self.labels)
        self.converged = self.cycling = False
        self._costs: np.ndarray | None = None
        self._seen: set[tuple[int, bytes]] | None = None if descends else set()

    def restart(self, centers: np.ndarray, tol: float) -> Lloyd:
        return Lloyd(self.layout, self.rule, centers, tol, self.descends)

    def resume(self, tol: float) -> Lloyd:
        self.tol, self.converged = tol, False
        return self

    def run(self, max_iter: int) -> Lloyd:
        loop.run(self, max_iter)
        return self

    def step(self, last: bool) -> None:
        sums = self.sums
        occupied = sums.counts > 0
        clusters = (sums.changed & occupied).nonzero()[0]
        sums.changed[:] = False
        centers = self.centers.copy()
        movement = self.rule(sums, centers, clusters).sum() if len(clusters) else 0.0
        reseeded = (
            self._reseeds
            and np.count_nonzero(occupied) < len(occupied)
            and self._reseed(centers, np.flatnonzero(~occupied))
        )
        if not np.count_nonzero(centers != self.centers):
            self.converged = True
            return
        moved_share = self._adopt(centers) / self.points.total_weight
        if reseeded or np.count_nonzero(occupied > (sums.counts > 0)):
            return
        # Clusters of identical rows, such as lone outliers, never move and would thin out the mean.
        n_spread = np.count_nonzero(sums.scatters) or 1
        small_step = movement <= self.tol * n_spread and moved_share <= math.sqrt(self.tol)
        self.converged = bool(self.tol > 0 and small_step) or (last and not sums.changed.any())
        if self._seen is not None and moved_share:
            state = zlib.crc32(self.labels.data), sums.counts.tobytes()
            self.cycling = state in self._seen and not self.converged
            self._seen.add(state)

    def _adopt(self, centers: np.ndarray) -> float:
        """Assign the rows to `centers`, about which the sums already are. Returns the weight that moved."""
        self.centers, self._costs = centers, None
        return self.sums.move_rows(self._assigner.assign(centers))

    def _reseed(self, centers: np.ndarray, empty: np.ndarray) -> bool:
        costs = self.row_costs()
        if self.points.unit:
            # Unit rows of one direction, and their centre, differ by rounding.
            costs[costs < (4 * np.finfo(costs.dtype).eps) ** 2] = 0
        positions = _costliest(costs, self.points.index, len(empty))
        if len(positions):
            empty = empty[: len(positions)]
            centers[empty] = self.points.gather(positions)
            self.sums.move_centers(empty, centers)
        return len(positions) > 0

    def source_labels(self) -> np.ndarray:
        return to_source_order(self.points, self.labels if len(self.points.index) else self.labels.copy())

    def row_costs(self) -> np.ndarray:
        return own_costs(self.points, self.layout.norm, self.centers, self.labels)

    def objective(self) -> float:
        return self.loss()

    def model(self) -> np.ndarray:
        return self.centers

    def cluster_costs(self) -> np.ndarray:
        """In the layout's norm and units."""
        if isinstance(self.layout.norm, Squared):
            return self.sums.scatters
        if self._costs is None:
            self._costs = np.bincount(self.labels, self.points.weighted(self.row_costs()), len(self.centers))
        return self._costs

    def loss(self) -> float:
        return float(self.cluster_costs().sum())
