"""The layout for many columns: Yinyang k-means (Ding et al. 2015), whose bounds rule out groups of centres."""

import numpy as np

from .._data.kernels.rows import TILE
from .._data.points import SMALL, Points, ceil_div, in_place
from .._distances.kernels.norms import Norm
from .._distances.kernels.paired import PairedDistances
from .._runtime.buffers import aligned_empty
from .groups import CenterGroups
from .hamerly import HamerlyAssigner
from .kernels.candidates import FillTable, TabledCandidates
from .kernels.filtering import FAN
from .kernels.quantised_table import FillTableByScreen
from .kernels.yinyang import AssignByYinyang, Bounds, NoScreen, Screen
from .quantisation import Quantiser
from .small import PlainAssigner

_MOST_GROUPS = 256
_BOUNDS_FROM_PRODUCTS = 2**20  # Under norms that have boxes, so small a problem takes another layout.
_LARGEST_TABLE = 128
# A small pool comes early, when most pairs need exact costs. Short rows gain too little from quantisation.
_SCREEN_FROM_CANDIDATES = 24
_SCREEN_FROM_ROW_BYTES = 384


class YinyangLayout:
    """It holds one working copy at a time: a clean one, or a quantised one for the screen."""

    def __init__(self, points: Points, norm: Norm, n_clusters: int, screen: bool) -> None:
        self.points, self.norm, self._n_clusters = points, norm, n_clusters
        self.screens = screen and Quantiser.suits(points, norm, n_clusters)
        self._clean: Points | None = None
        self._quantised: tuple[Quantiser, np.ndarray] | None = None
        self._table = np.empty((0, 0, TILE), points.dtype)

    def _clean_points(self) -> Points:
        self._clean = self._clean or self.points.copied()
        if self._clean is not self.points:
            self._quantised = None
        return self._clean

    def _quantised_points(self) -> tuple[Quantiser, np.ndarray] | None:
        points = self.points
        if self._quantised is None and self.screens:
            quantiser = Quantiser(points, self._n_clusters)
            if points.may_copy(quantiser.digits.itemsize * points.size * points.n_columns):
                self._clean = None
                words = aligned_empty((points.size, quantiser.n_words), np.int32)
                self.screens = quantiser.fill(words, points.rows)
                self._quantised = (quantiser, words) if self.screens else None
        return self._quantised

    def _most_groups(self) -> int:
        """Bounds take a small share of a row's own size, unless all of them together are small."""
        points = self.points
        share = 4 if points.may_copy(points.n_bytes // 4) else 16
        row_bytes = min(points.source.itemsize, points.dtype.itemsize) * points.n_columns
        return max(1, min(_MOST_GROUPS, max(row_bytes // share, SMALL // points.size) // points.dtype.itemsize))

    def assigner(self, centers: np.ndarray) -> YinyangAssigner | HamerlyAssigner | PlainAssigner:
        self._table = np.empty((0, 0, TILE), self.points.dtype)  # Seeding is over.
        if self.norm.is_opaque and self.norm.obeys_triangle_inequality:
            return HamerlyAssigner(self._clean_points(), self.norm)
        is_tiny = not self.norm.has_boxes and self.points.size * centers.size < _BOUNDS_FROM_PRODUCTS
        if is_tiny or not self.norm.has_bounds:
            return PlainAssigner(self._clean_points(), self.norm)
        quantised = self._quantised_points()
        points, (quantiser, words) = self.points if quantised else self._clean_points(), quantised or (None, None)
        return YinyangAssigner(points, CenterGroups(points, self.norm, centers, self._most_groups(), quantiser), words)

    def most_candidates(self) -> int:
        """As many as fill a table that is small, or a small share of the rows' own size."""
        points = self.points
        budget = max(points.source.nbytes // 8, 4 * SMALL if points.may_copy(4 * SMALL) else SMALL)
        return min(_LARGEST_TABLE, budget // (points.size * points.dtype.itemsize))

    def candidates(self, positions: np.ndarray, costs: np.ndarray) -> TabledCandidates:
        points = self.points
        pays = len(positions) >= _SCREEN_FROM_CANDIDATES and points.n_bytes >= _SCREEN_FROM_ROW_BYTES * points.size
        quantised = self._quantised_points() if pays else None
        if self._table.shape[1] < len(positions):
            del self._table
            self._table = aligned_empty((points.n_tiles, len(positions), TILE), points.dtype)
        candidates = TabledCandidates(self._table, np.zeros((ceil_div(points.n_tiles, FAN), len(positions)), np.int64))
        chosen = points.gather(positions)
        task: FillTable | FillTableByScreen
        if quantised and (groups := CenterGroups(points, self.norm, chosen, 1, quantised[0])).update(
            chosen, quantises=True
        ):
            paired, panels = (
                PairedDistances(points.rows, self.norm, chosen),
                groups.quantised._replace(rows=in_place(quantised[1])),
            )
            task = FillTableByScreen(paired, panels, 2e-6 + groups.groups.margin, costs, candidates)
        else:
            rows = (points if self._quantised else self._clean_points()).rows
            task = FillTable(rows, self.norm, chosen, costs, candidates)
        points.run(task, FAN * TILE, points.n_columns * (0.5 + len(positions) / 32))
        return candidates


def _new_bounds(points: Points, groups: CenterGroups) -> Bounds:
    # A chunk's rows stay in cache while the groups take turns, and a chunk is never long to wait for.
    size = min(2**20 * points.size // points.n_bytes, points.size // 64, 2**31 // groups.exact.values.size)
    size = TILE * min(max(size // TILE, 4), 32, points.n_tiles)
    shape = ceil_div(points.size, size), size
    lower = aligned_empty((shape[0], groups.count, size), points.dtype)
    return Bounds(aligned_empty(shape, np.int32), aligned_empty(shape, points.dtype), lower)


class YinyangAssigner:
    def __init__(self, points: Points, groups: CenterGroups, words: np.ndarray | None) -> None:
        self.points, self._groups, self._bounds = points, groups, _new_bounds(points, groups)
        self._quantised = None if words is None else groups.quantised._replace(rows=in_place(words))
        self.labels, self._fresh, self._screens = self._bounds.labels.reshape(-1), True, words is not None

    def assign(self, centers: np.ndarray) -> np.ndarray:
        points, groups, (n_chunks, chunk_size) = self.points, self._groups, self._bounds.labels.shape
        screens = groups.update(centers, self._screens)
        if self._fresh:
            groups.drift[:] = groups.group_drift[:] = 0
        screen = NoScreen() if self._quantised is None else Screen(self._quantised, screens)
        moved, pairs = np.empty((n_chunks, chunk_size // TILE), np.int64), np.empty((n_chunks, 2), np.int64)
        task = AssignByYinyang(
            groups=groups.groups,
            exact=groups.exact,
            quantised=screen,
            bounds=self._bounds,
            fresh=self._fresh,
            drift=groups.drift,
            group_drift=groups.group_drift,
            moved=moved,
            pairs=pairs,
        )
        points.run(task, chunk_size, 20 + groups.exact.values.size / 32)
        (screened, computed), self._fresh = pairs.sum(axis=0).tolist(), False
        if computed > 0.5 * screened > 0:
            self._screens = False  # The screen leaves too much to be computed again.
        return moved.reshape(-1)[: points.n_tiles]
