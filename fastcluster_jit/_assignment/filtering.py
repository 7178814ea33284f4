"""The layout for few columns: the filtering algorithm (Kanungo et al. 2002; Pelleg and Moore 1999).

Rows are sorted into compact tiles, and a test at a corner of a tile's bounding box rules out most centres.
"""

from typing import Any

import numpy as np

from .._data.kernels.rows import TILE
from .._data.kernels.sorting import LEAF, SEGMENT, SortRows
from .._data.points import Points, ceil_div
from .._distances.kernels.norms import Norm
from .._runtime.buffers import aligned_empty
from .kernels.candidates import FilteredCandidates
from .kernels.filtering import FAN, HIGH, LOW, AssignByFiltering, BuildTiles, Tiles
from .nearest import corner_margin
from .quantisation import Quantiser
from .yinyang import YinyangLayout

_SORT_FROM_CLUSTERS = 16  # With fewer, there is too little to prune to pay for sorting.
_SORT_FROM_ROWS = 2048
_MOST_PRODUCTS = 1400  # Of columns and shortlisted centres, for each row.


def _sorted(points: Points) -> Points:
    """The top levels of the tree take a pass each, so that threads can share the nodes below them."""
    for node_size in (SEGMENT, SEGMENT // 4, LEAF):
        if node_size == LEAF or points.size > node_size // 4:
            index = np.empty(points.size, np.int32)
            points.run(SortRows(points.rows, node_size, index), node_size, 60 if node_size == LEAF else 15)
            points = points.but(index=index)
    return points


class FilteringLayout:
    def __init__(self, points: Points, norm: Norm, n_clusters: int, screen: bool) -> None:
        self.screens = screen and Quantiser.suits(points, norm, n_clusters)
        self._yinyang: YinyangLayout | None = None
        if n_clusters >= _SORT_FROM_CLUSTERS and points.size >= _SORT_FROM_ROWS:
            points = _sorted(points)
        self.points, self.norm = points, norm

        shape = (points.n_tiles, points.n_columns, TILE)
        uncopied = Tiles(points.rows, np.empty((0, *shape[1:]), points.dtype), np.empty((0, *shape[1:]), np.uint8))
        self.tiles = uncopied
        if points.source.dtype.char in "B?" and not points.unit and points.affine is None:
            if points.may_copy(points.size * points.n_columns):
                self.tiles = uncopied._replace(packed_bytes=np.empty(shape, np.uint8))
        elif points.may_copy(points.n_bytes):
            self.tiles = uncopied._replace(packed=aligned_empty(shape, points.dtype))
        n_nodes = ceil_div(points.n_tiles, FAN)
        self.tile_boxes = np.empty((n_nodes, 2, points.n_columns, FAN), points.dtype)
        points.run(BuildTiles(uncopied, self.tiles, self.tile_boxes), TILE * FAN, 10 + 2 * points.n_columns)
        copy = self.tiles.packed if len(self.tiles.packed) else self.tiles.packed_bytes
        if len(copy) and points.reading_steps:
            self.points = points.packed_in(copy)

        corners = np.stack([self.tile_boxes[:, LOW].min(axis=2), self.tile_boxes[:, HIGH].max(axis=2)], axis=1)
        nodes = np.minimum(np.arange(FAN * ceil_div(n_nodes, FAN)), n_nodes - 1).reshape(-1, FAN)
        self.node_boxes = np.ascontiguousarray(corners[nodes].transpose(0, 2, 3, 1))

    def _shortlist_length(self, centers: np.ndarray) -> float:
        """How many centres the boxes of some sample tiles fail to rule out, as the kernel judges them."""
        nodes, children = np.divmod(self.points.spread_positions(16) // TILE, FAN)
        low, high = self.tile_boxes[nodes, :, :, children].transpose(1, 0, 2)[:, :, None]
        closest = centers[np.square((low + high) / 2 - centers).sum(axis=2).argmin(axis=1), None]
        corners = np.where(centers > closest, high, low)
        handicaps = (np.square(corners - centers) - np.square(corners - closest)).sum(axis=2)
        return np.count_nonzero(handicaps <= 0) / len(nodes)

    def assigner(self, centers: np.ndarray) -> Any:
        """Boxes step aside for bounds where rows fill so many dimensions that they rule out little."""
        if self.screens and self._yinyang is None and centers.size > _MOST_PRODUCTS:
            self.screens = self._shortlist_length(centers) * centers.shape[1] > _MOST_PRODUCTS
            self._yinyang = YinyangLayout(self.points, self.norm, len(centers), True) if self.screens else None
        return self._yinyang.assigner(centers) if self._yinyang else FilteringAssigner(self)

    def most_candidates(self) -> int:
        return 1024  # Candidates here cost nothing until they are tried.

    def candidates(self, positions: np.ndarray, costs: np.ndarray) -> FilteredCandidates:
        return FilteredCandidates(self.tiles, self.norm, self.tile_boxes, self.points.gather(positions))


class FilteringAssigner:
    def __init__(self, layout: FilteringLayout) -> None:
        self._layout, self.points = layout, layout.points
        n_tiles = layout.points.n_tiles
        self.labels = np.zeros(n_tiles * TILE, np.int32)
        self._owners = np.full(n_tiles, -1, np.int32)
        # Each chunk begins by judging every centre, so chunks are only as small as many threads need.
        self._nodes_per_chunk = min(FAN, 1 << (n_tiles // (64 * FAN)).bit_length())
        self._margin = corner_margin(layout.points)

    def assign(self, centers: np.ndarray) -> np.ndarray:
        layout, points = self._layout, self._layout.points
        moved = np.empty(points.n_tiles, np.int64)
        task = AssignByFiltering(
            tiles=layout.tiles,
            norm=layout.norm,
            centers=centers,
            margin=self._margin,
            node_boxes=layout.node_boxes,
            tile_boxes=layout.tile_boxes,
            nodes_per_chunk=self._nodes_per_chunk,
            owners=self._owners,
            labels=self.labels,
            moved=moved,
        )
        points.run(task, self._nodes_per_chunk * FAN * TILE, 2 + centers.size / 32)
        return moved
