"""The layout for sparse rows, in which Hamerly's bound (Hamerly 2010) spares most of them a search."""

import numpy as np

from .._data.arrays import FLOAT32
from .._data.kernels.rows import TILE
from .._data.points import SMALL, Points, packed_bits
from .._distances.costs import bound_losses
from .._distances.kernels.norms import Norm
from .._distances.sparse import HamerlyBounds, search
from .._runtime.buffers import aligned_empty
from .kernels.candidates import TabledCandidates
from .kernels.filtering import FAN


class SparseLayout:
    screens = False

    def __init__(self, points: Points, norm: Norm) -> None:
        self.points, self.norm = points, norm

    def assigner(self, centers: np.ndarray) -> SparseAssigner:
        return SparseAssigner(self.points, self.norm)

    def most_candidates(self) -> int:
        points = self.points
        candidate_bytes = (points.size + 2 * points.n_columns) * points.dtype.itemsize
        return min(64, max(points.source.nbytes, 8 * SMALL) // candidate_bytes)

    def candidates(self, positions: np.ndarray, costs: np.ndarray) -> TabledCandidates:
        points = self.points
        table = aligned_empty((points.n_tiles, len(positions), TILE), points.dtype)
        search(points, self.norm, points.gather(positions), table=table)
        n_children = np.minimum(points.n_tiles - np.arange(0, points.n_tiles, FAN), FAN)
        return TabledCandidates(table, np.repeat((1 << n_children[:, None]) - 1, len(positions), axis=1))


class SparseAssigner:
    def __init__(self, points: Points, norm: Norm) -> None:
        self.points, self._norm = points, norm
        self.labels, self._bounds = np.zeros(points.size, np.int32), np.zeros(points.size)
        self._centers: np.ndarray | None = None
        # Reading the centres is most of a search, and float32 halves that. Medians have too many ties to gain.
        _, largest, least = points.source.inspected(points.workers)
        in_range = points.unit or (points.affine is None and 1e-12 < least <= largest.max() < 1e12)
        self._later_dtype = FLOAT32 if in_range and norm.has_dot_products else points.dtype

    def assign(self, centers: np.ndarray) -> np.ndarray:
        before, losses = self.labels.copy(), bound_losses(self._centers, centers, self._norm, self.points.workers)
        # The first centres are rows, with which most others share no column and so tie.
        dtype = self.points.dtype if self._centers is None else self._later_dtype
        search(self.points, self._norm, centers, bounds=HamerlyBounds(self.labels, self._bounds, losses, dtype))
        self._centers = centers
        return packed_bits(self.labels != before)
