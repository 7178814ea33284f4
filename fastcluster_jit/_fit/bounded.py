"""The layout for many columns: rows stay where they are, and bounds rule out groups of centres."""

from __future__ import annotations

import numpy as np

from .._kernels.bounds import NoScreen, Screen
from .._kernels.boxes import FAN
from .._kernels.norms import Norm
from .._kernels.rows import TILE
from .._kernels.seeding import FillTable, TabledCandidates
from .._sources.buffers import aligned_empty
from .._sources.points import SMALL, Points, ceil_div
from .groups import CenterGroups
from .nearest import drift_bounds
from .screening import Rounder

_MOST_GROUPS = 256
_LARGEST_TABLE = 128


class BoundedLayout:
    """It holds one working copy at a time: a clean one, or a rounded one for the screen."""

    def __init__(self, points: Points, norm: Norm, n_clusters: int, screen: bool) -> None:
        self.points, self.norm, self._n_clusters = points, norm, n_clusters
        self.screens = screen and Rounder.suits(points, norm, n_clusters)
        self._clean: Points | None = None
        self._rounded: tuple[Rounder, np.ndarray] | None = None
        self._table = np.empty((0, 0, TILE), points.dtype)

    def _clean_points(self) -> Points:
        self._clean = self._clean or self.points.copied()
        if self._clean is not self.points:
            self._rounded = None
        return self._clean

    def _rounded_points(self) -> tuple[Rounder, np.ndarray] | None:
        points = self.points
        if self._rounded is None and self.screens:
            rounder = Rounder(points, self._n_clusters)
            if points.may_copy(rounder.digits.itemsize * points.size * points.n_columns):
                self._clean = None
                words = rounder.words(points)
                self._rounded = None if words is None else (rounder, words)
        return self._rounded

    def _most_groups(self) -> int:
        """Bounds take a small share of a row's own size, unless all of them together are small."""
        points = self.points
        share = 4 if points.may_copy(points.n_bytes // 4) else 16
        row_bytes = min(points.source.itemsize, points.dtype.itemsize) * points.n_columns
        return max(1, min(_MOST_GROUPS, max(row_bytes // share, SMALL // points.size) // points.dtype.itemsize))

    def assigner(self, centers: np.ndarray) -> BoundedAssigner:
        self._table = np.empty((0, 0, TILE), self.points.dtype)  # Seeding is over.
        rounded = self._rounded_points()
        groups = CenterGroups(self.norm, centers, self._most_groups(), nearby=True)
        return BoundedAssigner(self.points if rounded else self._clean_points(), groups, rounded)

    def rounds_at_once(self, n_trials: int) -> int:
        """As many as a table can serve that is small, or a small share of the rows' own size."""
        points = self.points
        budget = max(points.source.nbytes // 8, 4 * SMALL if points.may_copy(4 * SMALL) else SMALL)
        return max(1, min(_LARGEST_TABLE, budget // (points.size * points.dtype.itemsize)) // n_trials)

    def candidates(self, positions: np.ndarray, costs: np.ndarray) -> TabledCandidates:
        points = self._clean_points()
        if self._table.shape[1] < len(positions):
            del self._table
            self._table = aligned_empty((points.n_tiles, len(positions), TILE), points.dtype)
        candidates = TabledCandidates(self._table, np.zeros((ceil_div(points.n_tiles, FAN), len(positions)), np.int64))
        task = FillTable(points.rows, self.norm, points.gather(positions), costs, candidates)
        points.run(task, FAN * TILE, points.n_columns * (0.5 + len(positions) / 32))
        return candidates


class BoundedAssigner:
    def __init__(self, points: Points, groups: CenterGroups, rounded: tuple[Rounder, np.ndarray] | None) -> None:
        self.points, self._groups = points, groups
        self._bounds = groups.new_bounds(points)
        self.labels = self._bounds.labels.reshape(-1)
        self._centers: np.ndarray | None = None
        self._rounded = rounded
        self._screen: Screen | NoScreen = NoScreen()

    def _update_screen(self, centers: np.ndarray) -> None:
        if self._rounded is not None:
            rounder, words = self._rounded
            center_words = rounder.words(Points(centers, self.points.workers))
            if center_words is not None:
                self._screen = Screen(self._groups.rounded(words, center_words, rounder.digits), True)
                return
        if isinstance(self._screen, Screen):
            self._screen = self._screen._replace(enabled=False)  # The same type compiles nothing new.

    def assign(self, centers: np.ndarray) -> np.ndarray:
        points, groups = self.points, self._groups
        self._update_screen(centers)
        drift = (
            None if self._centers is None else drift_bounds(self._centers, centers, groups.groups.norm, points.workers)
        )
        task = groups.search(points, groups.exact(points, centers), self._screen, self._bounds, drift)
        self._centers = centers
        screened, computed = task.pairs.sum(axis=0)
        if computed > 0.5 * screened > 0:
            self._rounded = None  # The screen leaves too much to be computed again.
        return task.moved.reshape(-1)[: points.n_tiles]
