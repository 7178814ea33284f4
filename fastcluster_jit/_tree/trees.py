"""A tree of centres, and how rows find their way down it."""

from typing import NamedTuple

import numpy as np

from .._assignment.prediction import in_common_dtype, in_range
from .._assignment.shortlists import GroupedRows, Shortlists
from .._centers.metrics import Metric
from .._data.points import Points
from .._distances.costs import paired_distances, side_steps
from .._distances.kernels.norms import Norm
from .._runtime.threads import Workers
from .kernels.descend import Descend


class Tree(NamedTuple):
    centers: np.ndarray  # For each node. The root is first.
    children: np.ndarray  # For each node: its first child, after which the others lie; or ~label at a leaf.
    widths: np.ndarray | None = None  # For each node, the number of its children. None if the tree was bisected.

    def descend(self, points: Points, norm: Norm) -> np.ndarray:
        """It finds costs as the fit did, so that it settles near ties in the same way."""
        if self.widths is not None:
            return self._descend_by_levels(points, norm, self.widths)
        steps_per_row = len(self.children).bit_length() * (15 + side_steps(points))
        chunk_size, labels = points.chunk_size(steps_per_row), np.empty(points.size, np.int32)
        task = Descend(paired_distances(points, norm, self.centers), self.children, chunk_size, labels)
        points.run(task, chunk_size, steps_per_row)
        return labels

    def _descend_by_levels(self, points: Points, norm: Norm, widths: np.ndarray) -> np.ndarray:
        lists, nodes = Shortlists.of_ranges(self.children, widths), np.zeros(points.size, np.int32)
        while len(going := np.flatnonzero(widths[nodes])):
            rows = points if len(going) == points.size else points.take(going)
            nodes[going] = GroupedRows(rows, norm, nodes[going], len(widths)).assign(self.centers, lists)[0]
        return ~self.children[nodes]


class Leaves(NamedTuple):
    tree: Tree
    labels: np.ndarray  # By position.
    centers: np.ndarray
    weights: np.ndarray

    @classmethod
    def padded(
        cls, tree: Tree, labels: np.ndarray, centers: np.ndarray, weights: np.ndarray, n_clusters: int
    ) -> Leaves:
        """With empty copies of the first cluster, if there were too few distinct rows."""
        n_missing = n_clusters - len(centers)
        return cls(tree, labels, np.concatenate([centers, centers[[0] * n_missing]]), np.pad(weights, (0, n_missing)))


def descend(X: np.ndarray, tree: Tree, metric: Metric, workers: Workers) -> np.ndarray:
    points, centers, _, zero_rows = in_range(*in_common_dtype(X, tree.centers, metric, workers)[:2])
    labels = tree._replace(centers=centers).descend(points, metric.norm)
    labels[zero_rows] = 0
    return labels
