"""Assignment within limits on the clusters' sizes. Each centre has a price, and a row takes its least cost plus price.

One pass of the tile labels the rows at the prices so far. The few that have nearly as good a second choice are then
settled exactly, and the new prices prove that no other row would want to move.
"""

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._data.arrays import as_array, as_parameter
from .._data.members import sums_by_label
from .._data.memory import require_memory
from .._data.points import Points
from .._data.sampling import GOLDEN_RATIO, draw_by_weight
from .._data.sparse_points import as_points
from .._distances.costs import rounding_margin, search_steps
from .._distances.kernels.norms import Norm
from .kernels.transport import AMOUNT, CLUSTER, LANES, OUT_OF_ROOM, ROW, SOLVED, AssignAtPrices, Transport
from .small import PlainAssigner

_ALL_ROWS_UP_TO = 1024
_THINNING = 6


def _shown(number: float) -> str:
    return f"{number:,.12g}"


class InfeasibleError(ValueError):
    """Another number of clusters might do."""


def _refuse(reason: str) -> NoReturn:
    raise InfeasibleError(f"The limits cannot be met: {reason}.")


def require_placeable(empty_weight: float) -> None:
    if empty_weight:
        raise ValueError("X has rows that are blank, or zero under cosine, which no size limit can place. Remove them.")


class SizeLimits(NamedTuple):
    lows: np.ndarray
    highs: np.ndarray

    @classmethod
    def checked(cls, size_min: Any, size_max: Any, n_clusters: int) -> SizeLimits | None:
        if size_min is None and size_max is None:
            return None
        ends = []
        for name, given, default in (("size_min", size_min, 0.0), ("size_max", size_max, math.inf)):
            values = as_array(default if given is None else given, name)
            if values.dtype.kind not in "iuf" or not (values >= 0).all() or values.shape not in ((), (n_clusters,)):
                raise ValueError(
                    f"{name} must be a number of at least 0, or one for each of the {n_clusters} clusters, "
                    f"not {given!r}."
                )
            ends.append(np.broadcast_to(values.astype(np.float64), n_clusters))
        as_parameter(ends[0], "size_min", (n_clusters,))
        return cls(*ends)

    def for_rows(self, points: Points) -> SizeLimits:
        """Refuses limits that the rows cannot meet. Rows without weights come whole, so their limits are rounded."""
        weighted, total = len(points.weights) > 0, points.total_weight
        lows, highs = self if weighted else (np.ceil(self.lows), np.floor(self.highs))
        whole, slack = f"a total weight of {_shown(total)}" if weighted else f"{total:,.0f} rows", 1e-12 * total
        for at in np.flatnonzero(lows > highs)[:1]:
            _refuse(f"cluster {at} has size_min {_shown(lows[at])} above size_max {_shown(highs[at])}")
        for name, limits, sign in (("size_min", lows, 1), ("size_max", highs, -1)):
            if sign * (limits.sum() - total) > slack:
                terms = f"{len(limits)} x {_shown(limits[0])} =" if limits.min() == limits.max() else "adds up to"
                _refuse(f"{name} {terms} {_shown(limits.sum())}, but X has {whole}")
        if weighted and points.weights.max() > highs.max() + slack:
            _refuse(f"a row weighs {_shown(points.weights.max())}, and the largest size_max is {_shown(highs.max())}")
        if np.count_nonzero(lows) > points.size:
            _refuse(f"{np.count_nonzero(lows)} clusters need a row, and {points.size} rows have weight")
        require_memory(16.0 * len(lows) ** 2, f"Limits on the sizes of {len(lows):,} clusters")
        return SizeLimits(lows.astype(np.float64), np.minimum(highs, total))

    def for_share(self, share: float) -> SizeLimits:
        return SizeLimits(np.floor(self.lows * share), np.ceil(self.highs * share))

    def violations(self, sizes: np.ndarray, clusters: Any = slice(None)) -> np.ndarray:
        return np.maximum(np.maximum(sizes - self.highs[clusters], self.lows[clusters] - sizes), 0)


def _padded(matrix: np.ndarray, multiple: int) -> np.ndarray:
    padded = np.zeros((len(matrix), -(-matrix.shape[1] // multiple) * multiple))
    padded[:, : matrix.shape[1]] = matrix
    return padded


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
        self.limits, self.prices, self._n_moved = limits, prices, 0.0

    def _first_prices(self, centers: np.ndarray) -> np.ndarray:
        """Those of a sample, which leave few rows to be moved one by one."""
        size = self.points.size // _THINNING
        if size < max(_ALL_ROWS_UP_TO // 4, 4 * len(centers)):
            return np.zeros(len(centers))
        sample, limits = thinned(self.points, self.limits, size)
        coarse = LimitedAssigner(sample, self.norm, limits)
        coarse.search(centers)
        return coarse.prices  # type: ignore[return-value]

    def _at_prices(self, centers: np.ndarray, prices: np.ndarray) -> AssignAtPrices:
        points, steps_per_row = self.points, 1.3 * search_steps(centers)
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
        return task

    def _settle(
        self, centers: np.ndarray, prices: np.ndarray, open_rows: np.ndarray, others: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The labels of the open rows and new prices, given the sizes that the `others` make. None if it needs more."""
        points, (n_clusters, n_columns), n_open = self.points, centers.shape, len(open_rows)
        lows, highs = self.limits.lows - others, self.limits.highs - others
        rounding = 1e-15 * points.total_weight if len(points.weights) else 0.0
        panel = _padded(np.pad(centers.T, ((0, 0), (0, 1))), LANES)
        rows, room = _padded(points.take(open_rows).gather_all(), 4), n_open + 4 * n_clusters
        while True:
            task = Transport(
                rows=rows,
                norm=self.norm,
                centers=_padded(centers, 4),
                panel=panel,
                lows=lows,
                highs=highs,
                rounding=rounding,
                prices=np.pad(prices, (0, panel.shape[1] - n_clusters)),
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
        points, n_clusters, widening = self.points, len(centers), 1
        prices = self._first_prices(centers) if self.prices is None else self.prices
        while True:
            *_, labels, leads = self._at_prices(centers, prices)
            sizes = sums_by_label(points, labels, leads, n_clusters)[0]
            quotas = np.where(
                prices > 0, self.limits.highs, np.where(prices < 0, self.limits.lows, sizes.clip(*self.limits))
            )
            unevenness = np.abs(sizes - quotas).sum() * points.size / points.total_weight
            count, sample = widening * (3 * unevenness + 30 * n_clusters), np.sort(leads[:: 1 + points.size // 4096])
            everyone = count > points.size / 2 or points.size <= _ALL_ROWS_UP_TO
            reach = np.inf if everyone else max(sample[int(count / points.size * len(sample))], 0)
            for _ in range(3):
                open_rows = np.flatnonzero(leads <= reach)
                open_sizes = np.bincount(
                    labels[open_rows], points.weights[open_rows] if len(points.weights) else None, n_clusters
                )
                others = np.zeros(n_clusters) if len(open_rows) == points.size else sizes - open_sizes
                found = self._settle(centers, prices, open_rows, others) if len(open_rows) else None
                if found is None:
                    break
                rises = found[1] - prices
                if (
                    len(open_rows) == points.size
                    or np.ptp(rises) <= reach
                    or not np.count_nonzero(
                        (leads > reach) & (leads < (rises - rises.min()).astype(leads.dtype)[labels])
                    )
                ):
                    labels[open_rows], self.prices = found
                    return labels
                reach *= 2
                if np.ptp(rises) > 4 * reach:
                    break
            if found is None and len(open_rows) == points.size:
                _refuse("no assignment of these rows keeps them")
            widening *= 3
