"""Puts centres into groups and panels."""

from __future__ import annotations

import numpy as np

from .._kernels.bounds import Groups
from .._kernels.norms import Norm
from .._kernels.panels import PANEL, ExactPanels, RoundedPanels
from .._kernels.repack import Repack
from .._sources.buffers import aligned_empty, aligned_zeros
from .._sources.points import NO_INDEX, Points, ceil_div, in_place
from .screening import Rounder

_INT8_BIAS = -0x7F7F7F80  # 128 in each byte.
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


def _dense_share(panels: np.ndarray, groups: Groups) -> float:
    """The share of pairs above which it is quicker to compute them all."""
    steps = max(panels[0].nbytes * groups.panels_per_group / 128, 1)
    return min((steps + 3) / (steps + _LISTING_STEPS), 0.99)


class CenterGroups:
    """Its panels and drifts are written anew by each `update`."""

    def __init__(
        self, points: Points, norm: Norm, centers: np.ndarray, most_groups: int, rounder: Rounder | None
    ) -> None:
        n_clusters, n_columns = centers.shape
        group_size = _GROUP * ceil_div(n_clusters, _GROUP * most_groups)
        order, n_panels = _order_nearby(centers, group_size), ceil_div(n_clusters, PANEL)
        names, group_of = np.full(PANEL * n_panels, order[-1], np.int32), np.empty(n_clusters, np.int32)
        names[:n_clusters], group_of[order] = order, np.arange(n_clusters) // group_size
        self.groups = groups = Groups(norm, names, group_of, group_size // PANEL, rounding_margin(centers))
        self.size, self._workers, self._rounder = ceil_div(n_clusters, group_size), points.workers, rounder
        self.drift, self.group_drift = np.empty(n_clusters, points.dtype), np.empty(self.size, points.dtype)
        exact = aligned_zeros((n_panels, n_columns, PANEL), points.dtype)
        self.exact = ExactPanels(points.rows, norm, exact, _dense_share(exact, groups))
        digits, n_words = (rounder.digits, rounder.n_words) if rounder else (NO_INDEX, 0)
        rounded, self.words = aligned_empty((n_panels, n_words, PANEL), np.int32), np.empty((n_clusters, n_words), "i4")
        errors = np.empty(self.size, np.float32)
        self.rounded = RoundedPanels(in_place(self.words), errors, digits, rounded, _dense_share(rounded, groups))

    def update(self, centers: np.ndarray, rounds: bool) -> bool:
        """Returns whether the rounded panels, if `rounds` asks for them, could hold the centres."""
        rounds = bool(rounds and self._rounder and self._rounder.fill(self.words, in_place(centers)))
        words, bias = self.words if rounds else self.words[:0], _INT8_BIAS * (self.rounded.digits.itemsize == 1)
        outputs = self.exact.values, self.rounded.values, self.drift, self.group_drift, self.rounded.group_errors
        self._workers.run(Repack(self.groups, centers, words, bias, *outputs), self.size, centers.size)
        return rounds
