"""Lloyd's algorithm for means on few rows, run ahead in one call of a kernel."""

from typing import Self

import numpy as np

from .._assignment.small import is_small
from .._centers.kernels.recenter import MEAN, UNIT_MEAN
from .._centers.kernels.sums import COUNT, SCATTER, WEIGHT
from .._centers.rules import CenterRule, means, unit_means
from .._data.kernels.rows import TILE
from .._data.points import SMALL, Points
from .._distances.costs import rounding_margin
from .._distances.kernels.norms import Norm, Squared
from .kernels.fused import Rehearse
from .lloyd import to_source_order

_MOST_STEPS = 400


def can_rehearse(points: Points, norm: Norm, rule: CenterRule, n_clusters: int) -> bool:
    return isinstance(norm, Squared) and rule in (means, unit_means) and is_small(points, norm, n_clusters)


class Rehearsal:
    """It offers what a search needs of `Lloyd`. Its `path` has the centres from before each step, and the last."""

    def __init__(self, points: Points, centers: np.ndarray, tol: float) -> None:
        self.points, self.norm, self.centers, self.tol = points.compact(), Squared(), centers, tol

    def run(self, max_iter: int) -> Self:
        points, shape = self.points, self.centers.shape
        n_steps = min(max_iter, _MOST_STEPS, 1 + SMALL // self.centers.nbytes)
        path, labels = np.empty((n_steps + 1, *shape), points.dtype), np.empty(points.n_tiles * TILE, np.int32)
        path[0], totals, outcome = self.centers, np.empty((shape[0], 3)), np.empty(3, np.int64)
        rows = points.rows.values, points.weights, points.total_weight, self.norm, UNIT_MEAN if points.unit else MEAN
        points.workers.run(Rehearse(*rows, self.tol, rounding_margin(path[0]), path, labels, totals, outcome), 1, 0)
        n_steps, self.settled, self.still = outcome.tolist()
        self.path, self.centers, self.labels = path[: n_steps + 1], path[n_steps], labels[: points.size]
        self._totals, self.has_empty_cluster = totals, np.count_nonzero(totals[:, COUNT]) < len(totals)
        self.converged = bool(self.settled or self.still) and not self.has_empty_cluster
        return self

    def restart(self, centers: np.ndarray, tol: float) -> Rehearsal:
        return Rehearsal(self.points, centers, tol)

    def cluster_weights(self) -> np.ndarray:
        return self._totals[:, WEIGHT]

    def cluster_costs(self) -> np.ndarray:
        return self._totals[:, SCATTER]

    def loss(self) -> float:
        return float(self.cluster_costs().sum())

    def source_labels(self) -> np.ndarray:
        return to_source_order(self.points, self.labels.copy())
