"""Puts centres into Yinyang's groups, and packs them in panels."""

import numpy as np

from .._data.points import Points, ceil_div, in_place
from .._distances.costs import rounding_margin
from .._distances.kernels.norms import Norm
from .._runtime.buffers import aligned_empty, aligned_zeros
from .kernels.panels import PANEL, ExactPanels, QuantisedPanels
from .kernels.repack import Repack
from .kernels.yinyang import Groups
from .quantisation import Quantiser

_INT8_BIAS = -0x7F7F7F80  # 128 in each byte.
_GROUP = 16  # The fewest centres in a group.
_LISTING_STEPS = 25  # What a pair of a row and a group costs in a list, beyond its arithmetic.


def _order_nearby(centers: np.ndarray, group_size: int) -> np.ndarray:
    """An order in which each run of `group_size` centres lies close together, by repeated two_means."""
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


def _dense_share(panels: np.ndarray, groups: Groups) -> float:
    """The share of pairs above which it is quicker to compute them all."""
    steps = max(panels[0].nbytes * groups.panels_per_group / 128, 1)
    return min((steps + 3) / (steps + _LISTING_STEPS), 0.99)


def _grouped(norm: Norm, centers: np.ndarray, size: int) -> Groups:
    order, group_of = _order_nearby(centers, size), np.empty(len(centers), np.int32)
    names = np.full(PANEL * ceil_div(len(centers), PANEL), order[-1], np.int32)
    names[: len(order)], group_of[order] = order, np.arange(len(order)) // size
    return Groups(norm, names, group_of, size // PANEL, rounding_margin(centers))


class CenterGroups:
    """At most `most` groups, whose panels and drifts each `update` writes anew."""

    def __init__(self, points: Points, norm: Norm, centers: np.ndarray, most: int, quantiser: Quantiser | None) -> None:
        n_clusters, n_columns = centers.shape
        group_size, n_panels = _GROUP * ceil_div(n_clusters, _GROUP * most), ceil_div(n_clusters, PANEL)
        self.groups, self.count = _grouped(norm, centers, group_size), ceil_div(n_clusters, group_size)
        self._workers, self._quantiser = points.workers, quantiser
        self.drift, self.group_drift = np.empty(n_clusters, points.dtype), np.empty(self.count, points.dtype)

        panels = aligned_zeros((n_panels, n_columns, PANEL), points.dtype)
        self.exact = ExactPanels(points.rows, norm, panels, _dense_share(panels, self.groups), self.drift)

        digits, n_words = (quantiser.digits, quantiser.n_words) if quantiser else (np.empty(0, np.int16), 0)
        self.words, errors = np.empty((n_clusters, n_words), np.int32), np.empty(self.count, np.float32)
        panels = aligned_empty((n_panels, n_words, PANEL), np.int32)
        share = _dense_share(panels, self.groups)
        self.quantised = QuantisedPanels(in_place(self.words), errors, digits, panels, share, errors)

    def update(self, centers: np.ndarray, quantises: bool) -> bool:
        """Returns whether the quantised panels, if `quantises` asks for them, could hold the centres."""
        quantises = bool(quantises and self._quantiser and self._quantiser.fill(self.words, in_place(centers)))
        words, bias = self.words if quantises else self.words[:0], _INT8_BIAS * (self.quantised.digits.itemsize == 1)
        task = Repack(
            groups=self.groups,
            centers=centers,
            words=words,
            digit_bias=bias,
            exact=self.exact.values,
            quantised=self.quantised.values,
            drift=self.drift,
            group_drift=self.group_drift,
            group_errors=self.quantised.group_errors,
        )
        self._workers.run(task, self.count, centers.size)
        return quantises
