"""The layout for problems so small that arranging the rows would cost more than it saves."""

from typing import Self

import numpy as np

from .._data.points import SMALL, Points, packed_bits
from .._distances.kernels.norms import Norm
from .nearest import nearest, nearest_by_tile

# In bytes of rows times clusters. With more, pruning and threads repay their cost. Only means have a fused kernel.
_MOST_WORK = 2**25
_MOST_WORK_FOR_MEDIANS = 2**21


def is_small(points: Points, norm: Norm, n_clusters: int) -> bool:
    work = points.size * (n_clusters + 4) * (points.n_columns + 2) * points.dtype.itemsize
    most = _MOST_WORK if norm.has_scatter else _MOST_WORK_FOR_MEDIANS
    return norm.has_boxes and not points.sparse and points.n_bytes <= SMALL and work <= most


class SmallLayout:
    screens = False

    def __init__(self, points: Points, norm: Norm) -> None:
        self.points, self.norm = points.compact(), norm

    def assigner(self, centers: np.ndarray) -> PlainAssigner:
        return PlainAssigner(self.points, self.norm)


class PlainAssigner:
    """A layout and assigner that keeps nothing but the labels, and makes one whole pass each time."""

    def __init__(self, points: Points, norm: Norm) -> None:
        self.points, self.norm, self.labels = points, norm, np.zeros(points.size, np.int32)

    def assigner(self, centers: np.ndarray) -> Self:
        return self

    def search(self, centers: np.ndarray) -> np.ndarray:
        return nearest_by_tile(self.points, self.norm, centers, rooted=False).labels

    def assign(self, centers: np.ndarray) -> np.ndarray:
        labels = self.search(centers)
        moved, self.labels[:] = packed_bits(labels != self.labels), labels
        return moved


class OnePassAssigner(PlainAssigner):
    def search(self, centers: np.ndarray) -> np.ndarray:
        return nearest(self.points, self.norm, centers, rooted=False, with_costs=False).labels
