"""2-means within each of many clusters at once, as one run of Lloyd's algorithm."""

import numpy as np

from .._centers.rules import CenterRule
from .._data.kernels.rows import TILE
from .._data.points import Points
from .._distances.costs import drift_bounds, paired_distances, rounding_margin, side_steps
from .._distances.kernels.hamerly import bound_loss
from .._distances.kernels.norms import Norm
from .kernels.two_means import ChooseHalves, DrawFromEach
from .lloyd import Lloyd


class _TwoMeansLayout:
    """A layout and assigner in which a row may only choose between the two halves of its cluster."""

    def __init__(self, points: Points, norm: Norm, parents: np.ndarray, n_parents: int) -> None:
        self.points, self.norm = points, norm
        self.labels = np.zeros(points.n_tiles * TILE, np.int32)
        np.multiply(parents, 2, out=self.labels[: points.size])
        self._bound_ends, self._travelled = np.zeros(len(self.labels)), np.zeros(2 * n_parents)
        self._bound_ends[points.size :] = np.inf
        self._centers: np.ndarray | None = None

    def assigner(self, centers: np.ndarray) -> _TwoMeansLayout:
        return self

    def assign(self, centers: np.ndarray) -> np.ndarray:
        points = self.points
        if self._centers is not None:
            drifts = drift_bounds(self._centers, centers, self.norm, points.workers)
            second, most = np.sort(drifts.reshape(-1, 2).astype(np.float64)).T
            self._travelled += bound_loss(most, most, second).repeat(2)
        self._centers, steps_per_row = centers, 4 + side_steps(points)
        chunk_size, moved = points.chunk_size(steps_per_row), np.empty(points.n_tiles, np.int64)
        # Sparse costs are summed in float64, and rounded once.
        margin = rounding_margin(centers[:, : 64 if points.sparse else None])
        paired = paired_distances(points, self.norm, centers)
        task = ChooseHalves(
            paired=paired,
            travelled=self._travelled,
            margin=margin,
            chunk_size=chunk_size,
            labels=self.labels,
            bound_ends=self._bound_ends,
            moved=moved,
        )
        points.run(task, chunk_size, steps_per_row)
        return moved


def two_means(
    points: Points, norm: Norm, rule: CenterRule, parents: np.ndarray, halves: np.ndarray, tol: float
) -> Lloyd:
    """Lloyd's algorithm from `halves`, which is (m, 2, d). The rows of parent i get the label 2i or 2i + 1."""
    lloyd = Lloyd(_TwoMeansLayout(points, norm, parents, len(halves)), rule, halves.reshape(2 * len(halves), -1), tol)
    lloyd.reseeds = False
    return lloyd


def draw_from_each(points: Points, labels: np.ndarray, shares: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """For each row of `uniforms`, a position in each cluster, drawn by `shares`. -1 where those are all zero."""
    task = DrawFromEach(labels, shares.astype(np.float64, copy=False), uniforms, np.empty(uniforms.shape, np.int64))
    points.workers.run(task, len(uniforms), 10 * len(uniforms) * len(labels))
    return task.picks
