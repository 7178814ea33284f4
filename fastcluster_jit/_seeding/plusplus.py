"""First centres: greedy k-means++ (Arthur and Vassilvitskii 2007), and random rows."""

import math
from collections.abc import Callable

import numpy as np

from .._assignment.kernels.filtering import FAN
from .._assignment.layouts import Layout, PooledLayout
from .._assignment.nearest import nearest_by_tile
from .._assignment.small import SmallLayout
from .._assignment.yinyang import YinyangLayout
from .._data.kernels.rows import TILE
from .._data.points import Points, ceil_div
from .._data.sampling import draw_by_weight
from .._distances.costs import require_sound, rounding_cost
from .._runtime.buffers import aligned_empty
from .kernels.plusplus import DONE, N_CHOSEN, PHASE, Costs, Draw, EvaluateTrials, SeedAtOnce, TrialSelector

Seeder = Callable[[Layout, int, np.random.Generator], np.ndarray]

_MOST_ROUNDS_PER_POOL = 32
_THREADS_FROM_STEPS = 400_000  # A shorter pass is over before Python could hand it to threads.


def pool_size(n_rounds: int, n_trials: int) -> int:
    return n_trials * n_rounds + (n_rounds - 1)


def default_trials(n_clusters: int) -> int:
    return 2 + round(math.log(n_clusters))


def _tiled_weights(points: Points) -> np.ndarray:
    weights = np.zeros((points.n_tiles if len(points.weights) else 0, TILE))
    weights.reshape(-1)[: points.size] = points.weights
    return weights


class _CostKeeper:
    def __init__(self, layout: PooledLayout) -> None:
        self._layout = layout
        self._points = points = layout.points
        n_tiles, n_nodes = points.n_tiles, ceil_div(points.n_tiles, FAN)
        by_row = aligned_empty((n_tiles, TILE), points.dtype)
        self.row_costs = by_row.reshape(-1)
        self.row_costs[: points.size], self.row_costs[points.size :] = np.inf, 0
        peaks = np.zeros((n_nodes, FAN), points.dtype)
        peaks.reshape(-1)[:n_tiles] = np.inf
        self.costs = Costs(by_row, _tiled_weights(points), peaks, np.zeros((n_nodes, FAN)), np.zeros(n_nodes))
        self._n_chunks = min(ceil_div(n_nodes, 4), max(32, n_nodes // 1024))

    def begin_with(self, row_costs: np.ndarray) -> None:
        by_row, weights, peaks, tile_totals, node_totals = self.costs
        self.row_costs[: len(row_costs)] = row_costs
        peaks.reshape(-1)[: len(by_row)] = by_row.max(axis=1)
        tile_totals.reshape(-1)[: len(by_row)] = (by_row * weights if len(weights) else by_row).sum(
            axis=1, dtype=np.float64
        )
        node_totals[:] = tile_totals.sum(axis=1)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        positions = np.empty(len(uniforms), np.int64)
        self._points.workers.run(Draw(self.costs, uniforms, positions), 1, 0)
        return positions

    def run_rounds(self, pool: np.ndarray, thresholds: np.ndarray, n_trials: int, chosen: np.ndarray) -> int:
        """Fill `chosen` with the winners of as many rounds as the pool allows. Returns their number."""
        points, gains, state = self._points, np.empty((self._n_chunks, n_trials)), np.zeros(3, np.int64)
        steps = points.size * (n_trials + (points.reading_steps if len(points.index) else 0) / 8)
        selector = TrialSelector(
            row_costs=self.row_costs,
            pool=pool,
            thresholds=thresholds,
            trials=np.empty(n_trials, np.int64),
            gains=gains,
            chosen=chosen,
            state=state,
        )
        task = EvaluateTrials(
            self.costs, self._layout.candidates(pool, self.costs.by_row), selector, steps < _THREADS_FROM_STEPS
        )
        points.workers.run(selector, 1, 0)
        while state[PHASE] != DONE:
            points.workers.run(task, 1 if task.alone else self._n_chunks, steps)
            if not task.alone:
                points.workers.run(selector, 1, 0)
        return int(state[N_CHOSEN])


def _from_pools(
    layout: PooledLayout, first: np.ndarray, n_clusters: int, n_trials: int, rng: np.random.Generator
) -> np.ndarray:
    """`first` is the position of the first centre, or a matrix of centres that are there already."""
    keeper, chosen, count = _CostKeeper(layout), np.empty(n_clusters, np.int64), 0
    most = max(layout.most_candidates(), n_trials)
    if first.ndim == 2:
        keeper.begin_with(nearest_by_tile(layout.points, layout.norm, first, rooted=False).costs)
    else:
        count = keeper.run_rounds(first, np.zeros(1), 1, chosen)
    while count < n_clusters:
        # Early centres change the costs too much for a pool to last.
        n_rounds = min(n_clusters - count, 1 + count // 3, _MOST_ROUNDS_PER_POOL)
        uniforms = rng.random((2, (min(pool_size(n_rounds, n_trials), most) + 3) & -4))
        pool = keeper.draw(uniforms[0])
        if pool[0] < 0:
            break
        count += keeper.run_rounds(pool, uniforms[1] * keeper.row_costs[pool], n_trials, chosen[count:])
    return chosen[:count]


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
    require_sound(layout.norm)
    if len(chosen) == n_clusters:
        return chosen
    # Every row already lies on a centre.
    others = np.setdiff1d(np.arange(min(n_clusters, points.size)), chosen)
    return np.resize(np.concatenate([chosen, others]), n_clusters)


def plusplus_rows(layout: Layout, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    return layout.points.gather(kmeans_plusplus(layout, n_clusters, default_trials(n_clusters), rng))


def plusplus_around(fixed: np.ndarray, layout: Layout, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """The `fixed` centres, and then rows chosen with those in place."""
    points, count = layout.points, n_clusters - len(fixed)
    pooled = YinyangLayout(points, layout.norm, n_clusters, screen=False) if isinstance(layout, SmallLayout) else layout
    chosen = _from_pools(pooled, fixed, count, default_trials(n_clusters), rng)
    return np.concatenate([fixed, points.gather(chosen), fixed[[0] * (count - len(chosen))]])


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


def merge_equal_directions(centers: np.ndarray) -> np.ndarray:
    """Make unit centres that differ by rounding alone equal, so that they do not share out one direction's rows."""
    rounding = rounding_cost(centers.dtype)
    # Such centres are neighbours along any line.
    order = np.einsum("kd,d->k", centers, np.sin(np.arange(1, centers.shape[1] + 1))).argsort()
    steps = np.diff(centers[order], axis=0)
    merged = centers.copy()
    for at in np.flatnonzero(np.einsum("kd,kd->k", steps, steps) < rounding).tolist():
        merged[order[at + 1]] = merged[order[at]]
    return merged
