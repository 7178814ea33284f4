"""First centres: greedy k-means++, and random rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.boxes import FAN
from .._kernels.rows import TILE
from .._kernels.seeding import Costs, Draw, SeedAtOnce, Try
from .._sources.buffers import aligned_empty
from .._sources.points import Points, ceil_div
from .layouts import Layout, PooledLayout
from .small import SmallLayout

Seeder = Callable[[Layout, int, np.random.Generator], np.ndarray]

_MOST_ROUNDS_PER_POOL = 32


def pool_size(n_rounds: int, n_trials: int) -> int:
    return n_trials * n_rounds + (n_rounds - 1)


def default_trials(n_clusters: int) -> int:
    return 2 + round(math.log(n_clusters))


def draw_by_weight(points: Points, uniforms: np.ndarray, ends: np.ndarray | None = None) -> np.ndarray:
    """The position in whose share of the total weight each number from 0 to 1 falls.

    A caller that draws many times passes `ends`, the running sum of the weights.
    """
    if not len(points.weights):
        return (uniforms * points.size).astype(np.intp)
    ends = np.cumsum(points.weights) if ends is None else ends
    return np.searchsorted(ends[:-1], uniforms * ends[-1], side="right")


def draw_evenly(points: Points, count: int, rng: np.random.Generator) -> np.ndarray:
    """A random position from each of `count` equal shares of the total weight."""
    return draw_by_weight(points, (np.arange(count) + rng.random(count)) / count)


def _tiled_weights(points: Points) -> np.ndarray:
    weights = np.zeros((points.n_tiles if len(points.weights) else 0, TILE))
    weights.reshape(-1)[: points.size] = points.weights
    return weights


class _CostKeeper:
    def __init__(self, layout: PooledLayout) -> None:
        self._points = points = layout.points
        n_tiles, n_nodes = points.n_tiles, ceil_div(points.n_tiles, FAN)
        by_row = aligned_empty((n_tiles, TILE), points.dtype)
        self.row_costs = by_row.reshape(-1)
        self.row_costs[: points.size], self.row_costs[points.size :] = np.inf, 0
        peaks = np.zeros((n_nodes, FAN), points.dtype)
        peaks.reshape(-1)[:n_tiles] = np.inf
        self.costs = Costs(by_row, _tiled_weights(points), peaks, np.zeros((n_nodes, FAN)), np.zeros(n_nodes))
        self._n_chunks = min(ceil_div(n_nodes, 4), max(32, n_nodes // 1024))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        positions = np.empty(len(uniforms), np.int64)
        self._points.workers.run(Draw(self.costs, uniforms, positions), 1, 0)
        return positions

    def attempt(self, candidates: Any, trials: np.ndarray, adopt: bool) -> np.ndarray:
        gains = np.empty((self._n_chunks, len(trials)))
        steps = self._points.size * (len(trials) + (self._points.reading_steps if len(self._points.index) else 0) / 8)
        self._points.workers.run(Try(self.costs, candidates, trials, adopt, gains), self._n_chunks, steps)
        return gains


def _from_pools(
    layout: PooledLayout, first: np.ndarray, n_clusters: int, n_trials: int, rng: np.random.Generator
) -> Any:
    """One pool of candidates can serve several rounds. Keeping each with the probability of its cost
    now over its cost when drawn makes it an exact draw from the present costs.
    """
    keeper = _CostKeeper(layout)
    keeper.attempt(layout.candidates(first, keeper.costs.by_row), np.zeros(1, np.int64), adopt=True)
    chosen = [int(first[0])]
    while len(chosen) < n_clusters:
        # Early centres change the costs too much for a pool to last.
        n_rounds = min(n_clusters - len(chosen), 1 + len(chosen) // 3, _MOST_ROUNDS_PER_POOL)
        uniforms = rng.random((2, pool_size(n_rounds, n_trials)))
        pool = keeper.draw(uniforms[0])
        if pool[0] < 0:
            break
        thresholds = uniforms[1] * keeper.row_costs[pool]
        kept, prepared = np.arange(len(pool)), np.full(1, -1)
        while len(kept) >= n_trials and len(chosen) < n_clusters:
            if kept[n_trials - 1] > prepared[-1]:
                prepared = kept[: (n_trials * min(len(kept) // n_trials, layout.rounds_at_once(n_trials)) + 3) & -4]
                candidates = layout.candidates(pool[prepared], keeper.costs.by_row)
            trials = prepared.searchsorted(kept[:n_trials])
            best = keeper.attempt(candidates, trials, adopt=False).sum(axis=0).argmax() if n_trials > 1 else 0
            keeper.attempt(candidates, trials[best : best + 1], adopt=True)
            chosen.append(int(pool[kept[best]]))
            kept = kept[n_trials:]
            kept = kept[thresholds[kept] < keeper.row_costs[pool[kept]]]
    return np.array(chosen)


def kmeans_plusplus(layout: Layout, n_clusters: int, n_trials: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of the chosen rows."""
    points, first = layout.points, draw_by_weight(layout.points, rng.random(1))
    if isinstance(layout, SmallLayout):
        chosen, uniforms = np.full(n_clusters, -1), rng.random((n_clusters, n_trials))
        chosen[:1], task = first, SeedAtOnce(points.rows, layout.norm, _tiled_weights(points), uniforms, chosen)
        points.workers.run(task, 1, uniforms.size * points.size * points.n_columns / 8)
        chosen = chosen[chosen >= 0]
    else:
        chosen = _from_pools(layout, first, n_clusters, n_trials, rng)
    if len(chosen) == n_clusters:
        return chosen
    # Every row already lies on a centre.
    return np.resize(
        np.concatenate([chosen, np.setdiff1d(np.arange(min(n_clusters, points.size)), chosen)]), n_clusters
    )


def plusplus_rows(layout: Layout, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    return layout.points.gather(kmeans_plusplus(layout, n_clusters, default_trials(n_clusters), rng))


def random_rows(layout: Layout, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Rows drawn by weight, with distinct values as far as a few more draws can find them."""
    points = layout.points
    shares = points.weights / points.total_weight if len(points.weights) else None
    available = points.size if shares is None else np.count_nonzero(shares)
    distinct: dict[bytes, np.ndarray] = {}
    for n_draws in (n_clusters, 4 * n_clusters + 64, 16 * n_clusters + 4096):
        positions = rng.choice(points.size, min(n_draws, available), replace=False, p=shares)
        for start in range(0, len(positions), n_clusters):
            for row in points.gather(positions[start : start + n_clusters]) + 0.0:  # Adding makes -0 equal to 0.
                distinct.setdefault(row.tobytes(), row.copy())
            if len(distinct) >= n_clusters:
                return np.array(list(distinct.values())[:n_clusters])
        if n_draws >= available:
            break
    return np.resize(list(distinct.values()), (n_clusters, points.n_columns))
