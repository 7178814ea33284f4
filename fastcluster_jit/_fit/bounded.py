"""The layout for many columns: rows stay where they are, and bounds rule out groups of centres."""

from __future__ import annotations

import functools

import numpy as np

from .._kernels.assign import Transform
from .._kernels.bounds import AssignByBounds, Bounds, Groups, NoScreen, Screen
from .._kernels.norms import Norm, Squared
from .._kernels.panels import ERROR, PANEL, SCALE, SQUARE, Codes, ExactPanels, RoundedPanels, RoundRows
from .._kernels.rows import TILE
from .._kernels.seeding import TabledCandidates
from .._kernels.simd.target import HAS_INT8_DOT
from .._sources.buffers import aligned_empty
from .._sources.points import SMALL, Points, ceil_div

_GROUP = 16  # The fewest centres in a group.
_SCREEN_COLUMNS = range(32, 2**15)  # Wider rows would overflow an int32 dot product.
_SCREEN_FROM_CLUSTERS = 32


def can_screen(points: Points, norm: Norm, n_clusters: int) -> bool:
    wide = points.n_columns in _SCREEN_COLUMNS and n_clusters >= _SCREEN_FROM_CLUSTERS
    return HAS_INT8_DOT and isinstance(norm, Squared) and wide


def round_rows(points: Points, origin: np.ndarray) -> Codes:
    words = np.empty((points.size, ceil_div(points.n_columns, 4) + 1), np.int32)
    codes = Codes(words, np.empty((points.size, 3), points.dtype))
    steps_per_row = 40 + points.n_columns
    chunk_size = points.chunk_size(steps_per_row)
    slack = float(np.sqrt(8 * np.finfo(points.dtype).eps))
    points.run(RoundRows(points.rows, origin, slack, chunk_size, codes), chunk_size, steps_per_row)
    return codes


def _group_nearby(centers: np.ndarray, group_size: int) -> np.ndarray:
    """An order in which each run of `group_size` centres lies close together, by repeated halving."""
    order, spans = np.arange(len(centers)), [(0, len(centers))]
    while spans:
        start, stop = spans.pop()
        if stop - start <= group_size:
            order[start:stop].sort()
            continue
        offsets = centers[order[start:stop]] - centers[order[start:stop]].mean(axis=0)
        offsets /= np.abs(offsets).max() or 1
        axis = offsets[np.einsum("ij,ij->i", offsets, offsets).argmax()]
        for _ in range(2):
            axis = np.einsum("ij,i->j", offsets, np.sign(np.einsum("ij,j->i", offsets, axis)))
        order[start:stop] = order[start:stop][np.argsort(np.einsum("ij,j->i", offsets, axis), kind="stable")]
        middle = start + group_size * (ceil_div(stop - start, group_size) // 2)
        spans += [(start, middle), (middle, stop)]
    return order


class CenterPanels:
    """Centres, packed in groups for the kernel."""

    def __init__(self, points: Points, norm: Norm, centers: np.ndarray, most_groups: int, nearby: bool) -> None:
        self._points, n_clusters = points, len(centers)
        group_size = _GROUP * ceil_div(n_clusters, _GROUP * most_groups)
        order = _group_nearby(centers, group_size) if nearby else np.arange(n_clusters)
        self._starts = np.arange(0, n_clusters, group_size)
        self.n_groups, self.group_size = len(self._starts), min(group_size, PANEL * ceil_div(n_clusters, PANEL))
        self._order = order.astype(np.int32)
        names = np.full(PANEL * ceil_div(n_clusters, PANEL), order[-1], np.int32)
        names[:n_clusters] = order
        group_of = np.empty(n_clusters, np.int32)
        group_of[order] = np.arange(n_clusters) // group_size
        margin = (points.n_columns + 8) * float(np.finfo(points.dtype).eps)
        self.groups = Groups(norm, names, group_of, group_size // PANEL, margin)

    def group_maxima(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values[self._order], self._starts)

    def _pack(self, values: np.ndarray, padding: float) -> np.ndarray:
        panels = aligned_empty((len(self.groups.names) // PANEL, values.shape[1], PANEL), values.dtype)
        panels[:] = values[self.groups.names].reshape(len(panels), PANEL, -1).transpose(0, 2, 1)
        panels[-1, :, len(values) - (len(panels) - 1) * PANEL :] = padding
        return panels

    def exact(self, centers: np.ndarray) -> np.ndarray:
        return self._pack(centers, np.inf)

    def rounded(self, centers: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centres' part of `RoundedPanels`."""
        words, terms = round_rows(Points(centers, self._points.workers), origin)
        unsigned = self._pack(words[:, :-1] ^ np.int32(-0x7F7F7F80), 0)
        packed_terms = self._pack(terms[:, [SCALE, SQUARE]], np.inf)
        packed_terms[:, SCALE] = np.where(np.isinf(packed_terms[:, SCALE]), 0, -2 * packed_terms[:, SCALE])
        return unsigned, packed_terms, self.group_maxima(terms[:, ERROR])


def new_bounds(points: Points, n_groups: int, n_clusters: int) -> Bounds:
    # A chunk's rows stay in cache while the groups take turns, and a chunk is never long to wait for.
    size = min(2**19 // (points.n_columns * points.dtype.itemsize), points.size // 16, 2**31 // (n_clusters * points.n_columns))
    size = TILE * min(max(size // TILE, 4), 32, points.n_tiles)
    n_chunks = ceil_div(points.size, size)
    labels = aligned_empty((n_chunks, size), np.dtype(np.int32))
    return Bounds(labels, aligned_empty((n_chunks, size), points.dtype), aligned_empty((n_chunks, n_groups, size), points.dtype))


def search(
    points: Points,
    panels: CenterPanels,
    exact: np.ndarray,
    screen: Screen | NoScreen,
    bounds: Bounds,
    drift: np.ndarray | None,
) -> AssignByBounds:
    """Bring the bounds and labels up to date. Without `drift`, the bounds hold nothing yet."""
    n_chunks, chunk_size = bounds.labels.shape
    groups, fresh = panels.groups, drift is None
    drift = np.zeros(len(groups.group_of), points.dtype) if drift is None else drift
    moved, pairs = np.empty((n_chunks, chunk_size // TILE), np.int64), np.empty((n_chunks, 2), np.int64)
    exact_panels = ExactPanels(points.rows, groups.norm, exact)
    task = AssignByBounds(groups, exact_panels, screen, bounds, fresh, drift, panels.group_maxima(drift), moved, pairs)
    points.run(task, chunk_size, 20 + exact.size / 32)
    return task


class BoundedLayout:
    def __init__(self, points: Points, norm: Norm, n_clusters: int) -> None:
        self.points, self.norm = points, norm
        self.screens = can_screen(points, norm, n_clusters) and points.may_copy(points.size * points.n_columns)
        self._table = np.empty((0, 0, TILE), points.dtype)

    def state_columns(self, most: int) -> int:
        """How many numbers each row may keep: a small share of its own, unless all of them are few."""
        points = self.points
        share = 4 if points.may_copy(points.n_bytes // 4) else 16
        row_bytes = min(points.source.itemsize, points.dtype.itemsize) * points.n_columns
        return max(1, min(most, max(row_bytes // share, 2 * SMALL // points.size) // points.dtype.itemsize))

    @functools.cached_property
    def origin(self) -> np.ndarray:
        """A middle that outliers do not move, about which rows are rounded."""
        sample = np.linspace(0, self.points.size - 1, 127).astype(np.intp)
        return np.sort(self.points.gather(sample), axis=0)[63]

    @functools.cached_property
    def codes(self) -> Codes:
        return round_rows(self.points, self.origin)

    def assigner(self, centers: np.ndarray) -> BoundedAssigner:
        self._table = np.empty((0, 0, TILE), self.points.dtype)
        return BoundedAssigner(self, centers)

    def pool_size(self, n_chosen: int, n_left: int, n_trials: int) -> int:
        """Early centres change the costs too much for a pool to last. The size depends on the shape alone."""
        points = self.points
        room = min(64, max(points.n_columns // 8, 4 * SMALL // (points.size * points.dtype.itemsize)))
        n_rounds = min(n_left, 1 + n_chosen // 3, (room - 4) // n_trials)
        return n_trials if n_rounds <= 1 else (n_rounds * n_trials + 4 + n_rounds // 2) & -4

    def candidates(self, positions: np.ndarray) -> TabledCandidates:
        points = self.points
        if self._table.shape[1] < len(positions):
            self._table = aligned_empty((points.n_tiles, len(positions), TILE), points.dtype)
        steps_per_row = points.n_columns * (0.5 + len(positions) / 32)
        chunk_size = points.chunk_size(steps_per_row)
        no_rows = np.empty((0, 0), points.dtype)
        task = Transform(points.rows, self.norm, points.gather(positions), False, chunk_size, no_rows, self._table)
        points.run(task, chunk_size, steps_per_row)
        return TabledCandidates(self._table)


class BoundedAssigner:
    def __init__(self, layout: BoundedLayout, centers: np.ndarray) -> None:
        self._layout, points = layout, layout.points
        self._panels = CenterPanels(points, layout.norm, centers, layout.state_columns(256), nearby=True)
        self._bounds = new_bounds(points, self._panels.n_groups, len(centers))
        self.labels = self._bounds.labels.reshape(-1)
        self._centers: np.ndarray | None = None
        self._screening = layout.screens
        self._screen: Screen | NoScreen = NoScreen()

    def assign(self, centers: np.ndarray) -> np.ndarray:
        layout, points, panels = self._layout, self._layout.points, self._panels
        drift = None
        if self._centers is not None:
            drift = np.linalg.norm(centers - self._centers, ord=layout.norm.power, axis=1)
            drift = drift * (1 + panels.groups.margin) + np.sqrt(np.finfo(points.dtype).tiny) * points.n_columns
        self._centers = centers
        if self._screening:
            self._screen = Screen(RoundedPanels(layout.codes, *panels.rounded(centers, layout.origin)), True)
        elif isinstance(self._screen, Screen):
            self._screen = self._screen._replace(enabled=False)
        task = search(points, panels, panels.exact(centers), self._screen, self._bounds, drift)
        screened, computed = task.pairs.sum(axis=0)
        # The screen steps aside for good once it leaves too much to be computed again.
        self._screening = self._screening and computed <= 0.5 * screened
        return task.moved.reshape(-1)[: points.n_tiles]
