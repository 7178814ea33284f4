"""Assignment within limits on the clusters' sizes. Each centre has a price, and a row takes its least cost plus price.

One pass of the tile labels the rows at the prices so far. The few that have nearly as good a second choice are then
settled exactly, and the new prices prove that no other row would want to move.
"""

import numpy as np

from .._data.members import sums_by_label
from .._data.points import Points, ceil_div
from .._data.sampling import GOLDEN_RATIO, draw_by_weight
from .._data.sparse_points import as_points
from .._distances.costs import rounding_margin, search_steps
from .._distances.kernels.norms import Norm
from .kernels.transport import AMOUNT, CLUSTER, LANES, OUT_OF_ROOM, ROW, SOLVED, AssignAtPrices, Transport
from .limits import SizeLimits, refuse
from .small import PlainAssigner

_ALL_ROWS_UP_TO = 1024
_THINNING = 6
_OPEN_PER_CLUSTER = 24


def _padded(values: np.ndarray, multiple: int, spare: int = 0) -> np.ndarray:
    padded = np.zeros((*values.shape[:-1], ceil_div(values.shape[-1] + spare, multiple) * multiple))
    padded[..., : values.shape[-1]] = values
    return padded


def _least_of_each(groups: np.ndarray, keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each group, a key that about its count of members do not pass. No key is below 0."""
    step = 1 + int(counts.min() / 8)
    words = (
        groups[::step].astype(np.int64) << 32
        | np.maximum(keys[::step], 0).clip(max=3e38).astype(np.float32).view(np.int32) & 0x7FFFFFFF
    )
    words.sort()
    ends = words.searchsorted(np.arange(len(counts) + 1) << 32)
    places = ends[:-1] + np.minimum(counts / step, len(words)).astype(np.int64)
    found = words[np.minimum(places, len(words) - 1)].astype(np.int32).view(np.float32)
    return np.where(places < ends[1:], np.nextafter(found, np.inf), np.inf).astype(keys.dtype)


def thinned(points: Points, limits: SizeLimits, size: int) -> tuple[Points, SizeLimits]:
    """About `size` rows without weights that are drawn by weight, and limits in proportion."""
    shares = np.sort(np.arange(1, size + 1) * GOLDEN_RATIO % 1)
    sample = as_points(points.copy_of(draw_by_weight(points, shares)), points.workers, unit=points.unit)
    return sample, limits.for_share(size / points.total_weight)


class LimitedAssigner(PlainAssigner):
    """Without weights, its labels are optimal. With them, up to k - 1 rows that the optimum would cut go whole."""

    def __init__(self, points: Points, norm: Norm, limits: SizeLimits, prices: np.ndarray | None = None) -> None:
        if points.sparse or norm.is_opaque:
            raise ValueError("size_min and size_max need dense rows, and a metric that is not a function.")
        super().__init__(points, norm)
        self.limits, self.prices = limits, prices

    def _first_prices(self, centers: np.ndarray) -> np.ndarray:
        """Those of a sample, which leave few rows to be moved one by one."""
        size = self.points.size // _THINNING
        if size < max(_ALL_ROWS_UP_TO // 4, 4 * len(centers)):
            return np.zeros(len(centers))
        sample, limits = thinned(self.points, self.limits, size)
        coarse = LimitedAssigner(sample, self.norm, limits)
        coarse.search(centers)
        return coarse.prices  # type: ignore[return-value]

    def _at_prices(
        self, centers: np.ndarray, prices: np.ndarray, rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        points, steps_per_row = self.points if rows is None else self.points.take(rows), 1.3 * search_steps(centers)
        padded = np.concatenate([prices - prices.min(), [np.inf] * (-len(prices) % 4)]).astype(points.dtype)
        labels, leads = np.empty(points.size, np.int32), np.empty(points.size, points.dtype)
        task = AssignAtPrices(
            points.rows,
            self.norm,
            centers,
            padded,
            rounding_margin(centers),
            points.chunk_size(steps_per_row),
            labels,
            leads,
        )
        points.run(task, task.chunk_size, steps_per_row)
        return labels, leads

    def _settle(
        self, centers: np.ndarray, prices: np.ndarray, open_rows: np.ndarray, limits: SizeLimits
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The labels of the open rows and new prices, within what is left of the limits. None if it needs more."""
        points, (n_clusters, n_columns), n_open = self.points, centers.shape, len(open_rows)
        rounding = 1e-15 * points.total_weight if len(points.weights) else 0.0
        panel = _padded(centers.T, LANES, spare=1)
        rows, room = _padded(points.take(open_rows).gather_all(), 4), n_open + 4 * n_clusters
        while True:
            task = Transport(
                rows=rows,
                norm=self.norm,
                centers=_padded(centers, 4),
                panel=panel,
                lows=limits.lows,
                highs=limits.highs,
                rounding=rounding,
                prices=_padded(prices, LANES, spare=1),
                pieces=np.empty((room, 5), np.int64),
                values=np.ones((room, 2)),
                outcome=np.empty(2, np.int64),
            )
            if len(points.weights):
                task.values[:n_open, AMOUNT] = points.weights[open_rows]
            points.workers.run(task, 1, n_open * (100 + n_clusters * n_columns) * (10 if n_open > 2**16 else 1))
            if task.outcome[0] != OUT_OF_ROOM:
                break
            room *= 2
        if task.outcome[0] != SOLVED:
            return None
        pieces, amounts = task.pieces[: task.outcome[1]], task.values[: task.outcome[1], AMOUNT]
        labels = pieces[:n_open, CLUSTER].copy()
        if len(pieces) > n_open:  # Each row goes where its largest piece is.
            order = np.argsort(np.where(pieces[:, CLUSTER] >= 0, amounts, -1))
            labels[pieces[order, ROW]] = pieces[order, CLUSTER]
        return labels, task.prices[:n_clusters]

    def search(self, centers: np.ndarray) -> np.ndarray:
        """Rows are opened in rounds: first those with small leads, and then those that the new prices would move."""
        points, (lows, highs), n_clusters = self.points, self.limits, len(centers)
        prices = self._first_prices(centers) if self.prices is None else self.prices
        labels, leads = self._at_prices(centers, prices)
        sizes = sums_by_label(points, labels, leads, n_clusters)[0]
        quotas = np.where(prices > 0, highs, np.where(prices < 0, lows, sizes.clip(lows, highs)))
        misplaced = np.abs(sizes - quotas) * (points.size / points.total_weight)
        counts = 1.5 * (misplaced + misplaced.mean()) + _OPEN_PER_CLUSTER
        reaches = (
            np.full(n_clusters, np.inf) if points.size <= _ALL_ROWS_UP_TO else _least_of_each(labels, leads, counts)
        )
        is_open, guess = leads <= reaches[labels], prices
        while True:
            rows = np.flatnonzero(is_open)
            opened = np.bincount(labels[rows], points.weights[rows] if len(points.weights) else None, n_clusters)
            others = 0 if len(rows) == points.size else sizes - opened
            settled = (
                self._settle(centers, guess, rows, SizeLimits(lows - others, highs - others)) if len(rows) else None
            )
            if settled is None:
                if len(rows) == points.size:
                    refuse("no assignment of these rows keeps them")
                counts = 3 * counts
                is_open |= leads <= (reaches := _least_of_each(labels, leads, counts))[labels]
                continue
            rises = (settled[1] - prices - (settled[1] - prices).min()) * (1 + 1e-6)
            doubtful = (
                np.flatnonzero((leads < rises.astype(leads.dtype)[labels]) > is_open)
                if (rises > reaches).any()
                else rows[:0]
            )
            if len(doubtful):
                targets, margins = self._at_prices(centers, settled[1], doubtful)
                moves = (targets != labels[doubtful]) | (margins <= 0)
                if moves.any():
                    movers, targets, counts = doubtful[moves], targets[moves], 1.5 * counts
                    guess = settled[1] if len(movers) < misplaced.sum() / 2 else guess
                    is_open[movers[leads[movers] <= _least_of_each(targets, leads[movers], counts)[targets]]] = True
                    # Rows that come near to moving are opened too, which saves a round.
                    is_open[
                        doubtful[
                            margins
                            < np.quantile(margins[:: 1 + len(margins) // 4096], min(len(rows) / len(margins) / 4, 1))
                        ]
                    ] = True
                    continue
            labels[rows], self.prices = settled
            return labels
