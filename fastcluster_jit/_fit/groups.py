"""Puts centres into groups and panels, and searches them with bounds."""

from __future__ import annotations

import numpy as np

from .._kernels.bounds import AssignByBounds, Bounds, Groups, NoScreen, Screen
from .._kernels.norms import Norm
from .._kernels.panels import DIGITS, ERROR, PANEL, SCALE, SQUARE, ExactPanels, RoundedPanels
from .._kernels.rows import TILE
from .._sources.buffers import aligned_empty
from .._sources.points import Points, ceil_div, in_place

_GROUP = 16  # The fewest centres in a group.
_LISTING_STEPS = 25  # What a pair of a row and a group costs in a list, beyond its arithmetic.


def _order_nearby(centers: np.ndarray, group_size: int) -> np.ndarray:
    """An order in which each run of `group_size` centres lies close together, by repeated halving."""
    order, spans = np.arange(len(centers)), [(0, len(centers))]
    while spans:
        start, stop = spans.pop()
        members = order[start:stop]
        if len(members) <= group_size:
            members.sort()
            continue
        offsets = centers[members] - centers[members].mean(axis=0)
        offsets /= np.abs(offsets).max() or 1
        axis = offsets[np.einsum("ij,ij->i", offsets, offsets).argmax()]
        for _ in range(2):
            axis = np.einsum("ij,i->j", offsets, np.sign(np.einsum("ij,j->i", offsets, axis)))
        members[:] = members[np.argsort(np.einsum("ij,j->i", offsets, axis), kind="stable")]
        middle = start + group_size * (ceil_div(len(members), group_size) // 2)
        spans += [(start, middle), (middle, stop)]
    return order


def rounding_margin(centers: np.ndarray) -> float:
    """The relative rounding error of a distance."""
    return (centers.shape[1] + 8) * float(np.finfo(centers.dtype).eps)


class CenterGroups:
    def __init__(self, norm: Norm, centers: np.ndarray, most_groups: int, nearby: bool) -> None:
        n_clusters = len(centers)
        group_size = _GROUP * ceil_div(n_clusters, _GROUP * most_groups)
        self._order = _order_nearby(centers, group_size) if nearby else np.arange(n_clusters)
        self._starts = np.arange(0, n_clusters, group_size)
        names = np.full(PANEL * ceil_div(n_clusters, PANEL), self._order[-1], np.int32)
        names[:n_clusters] = self._order
        group_of = np.empty(n_clusters, np.int32)
        group_of[self._order] = np.arange(n_clusters) // group_size
        self.groups = Groups(norm, names, group_of, group_size // PANEL, rounding_margin(centers))

    def _maxima(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values[self._order], self._starts)

    def _pack(self, values: np.ndarray, padding: float | np.ndarray) -> tuple[np.ndarray, float]:
        """The panels, and the share of pairs above which it is quicker to compute them all."""
        panels = aligned_empty((len(self.groups.names) // PANEL, values.shape[1], PANEL), values.dtype)
        panels[:] = values.take(self.groups.names, axis=0).reshape(len(panels), PANEL, -1).transpose(0, 2, 1)
        panels[-1, :, len(values) - (len(panels) - 1) * PANEL :] = padding
        steps = panels[0].nbytes * self.groups.panels_per_group / 128
        return panels, min((steps + 3) / (steps + _LISTING_STEPS), 0.99)

    def exact(self, points: Points, centers: np.ndarray) -> ExactPanels:
        return ExactPanels(points.rows, self.groups.norm, *self._pack(centers, np.inf))

    def rounded(self, words: np.ndarray, center_words: np.ndarray, digits: np.ndarray) -> RoundedPanels:
        values = center_words.copy()
        if digits.itemsize == 1:
            values.view(np.uint8)[:, 4 * DIGITS :] ^= 128
        values.view(np.float32)[:, SCALE] *= -2
        padding = np.zeros((values.shape[1], 1), np.float32)
        padding[SQUARE] = np.inf
        errors = self._maxima(values.view(np.float32)[:, ERROR])
        return RoundedPanels(in_place(words), errors, digits, *self._pack(values, padding.view(np.int32)))

    def new_bounds(self, points: Points) -> Bounds:
        # A chunk's rows stay in cache while the groups take turns, and a chunk is never long to wait for.
        n_products = len(self._order) * points.n_columns
        size = min(2**20 * points.size // points.n_bytes, points.size // 16, 2**31 // n_products)
        size = TILE * min(max(size // TILE, 4), 32, points.n_tiles)
        shape = ceil_div(points.size, size), size
        lower = aligned_empty((shape[0], len(self._starts), size), points.dtype)
        return Bounds(aligned_empty(shape, np.int32), aligned_empty(shape, points.dtype), lower)

    def search(
        self, points: Points, exact: ExactPanels, screen: Screen | NoScreen, bounds: Bounds, drift: np.ndarray | None
    ) -> AssignByBounds:
        """Bring the bounds and labels up to date. Without `drift`, the bounds hold nothing yet."""
        (n_chunks, chunk_size), fresh = bounds.labels.shape, drift is None
        drift = np.zeros(len(self._order), points.dtype) if drift is None else drift
        moved, pairs = np.empty((n_chunks, chunk_size // TILE), np.int64), np.empty((n_chunks, 2), np.int64)
        task = AssignByBounds(self.groups, exact, screen, bounds, fresh, drift, self._maxima(drift), moved, pairs)
        points.run(task, chunk_size, 20 + exact.values.size / 32)
        return task
