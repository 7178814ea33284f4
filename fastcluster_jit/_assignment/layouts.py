"""Chooses how rows are arranged for seeding and assignment. The choice follows from the shape alone."""

from typing import Any, Protocol

import numpy as np

from .._data.kernels.sorting import MOST_COLUMNS
from .._data.points import Points
from .._distances.kernels.norms import Norm
from .filtering import FilteringLayout
from .small import SmallLayout, is_small
from .sparse_layout import SparseLayout
from .yinyang import YinyangLayout


class Assigner(Protocol):
    points: Points  # The layout's, perhaps read from a working copy.
    labels: np.ndarray  # By position, and perhaps padded to whole tiles.

    def assign(self, centers: np.ndarray) -> np.ndarray:
        """Update `labels` in place. Returns a bit for each row whose label changed."""
        ...


class AssignerSource(Protocol):
    points: Points  # In the layout's own order.
    norm: Norm

    def assigner(self, centers: np.ndarray) -> Assigner: ...


class PooledLayout(AssignerSource, Protocol):
    screens: bool

    def most_candidates(self) -> int:
        """How many `candidates` should take at once."""
        ...

    def candidates(self, positions: np.ndarray, costs: np.ndarray) -> Any:
        """A kernel record that gives the cost from any tile to each of these rows, where that is below `costs`."""
        ...


Layout = PooledLayout | SmallLayout


def arrange(points: Points, norm: Norm, n_clusters: int, screen: bool = True) -> Layout:
    if points.sparse:
        return SparseLayout(points, norm)
    if is_small(points, norm, n_clusters):
        return SmallLayout(points, norm)
    return (FilteringLayout if norm.has_boxes and points.n_columns <= MOST_COLUMNS else YinyangLayout)(
        points, norm, n_clusters, screen
    )
