"""One start of a k-means fit whose clusters' sizes have limits (Bradley, Bennett and Demiriz 2000)."""

import numpy as np

from .._assignment.limits import SizeLimits
from .._assignment.prices import LimitedAssigner, thinned
from .._assignment.repair import within_limits
from .._assignment.small import PlainAssigner
from .._centers.rules import count_fixed
from .._data.points import Points
from .._distances.costs import runner_up
from .._lloyd.lloyd import Lloyd
from .problem import Clustering, Problem
from .refinement import Recipe
from .solver import KMeansSolver

_SAMPLE_PER_CLUSTER, _LEAST_SAMPLE, _GROWTH = 192, 4096, 6
# Rows times clusters times columns, for all the tries together.
_SEARCH_WORK, _LONG_SEARCH_WORK = 1.2e6, 3.4e8
_MOST_TRIES, _LONG_SEARCH_TRIES = 12, 40
_SEARCH_TOL = 2e-3
_BLURRED = 0.5, 0.75  # The rows' cost over that at their second centres. Beyond this, there are no clusters to find.


class LimitedLloyd(Lloyd):
    """Rows on a boundary can trade places for ever at no gain, so it also stops when the cost does."""

    layout: LimitedAssigner

    def step(self, last: bool) -> None:
        before = self.loss()
        super().step(last)
        self.converged |= before - self.loss() <= 0.2 * self.tol * before


def _matched_to_limits(run: Lloyd, limits: SizeLimits) -> np.ndarray:
    """The run's centres, with the free ones in an order that gives the heaviest clusters the most room."""
    centers, n_fixed = run.centers.copy(), count_fixed(run.rule)
    free = (limits.lows + limits.highs)[n_fixed:].argsort(kind="stable") + n_fixed
    if np.ptp(limits.lows + limits.highs) > 0:
        centers[free] = run.centers[run.cluster_weights()[n_fixed:].argsort(kind="stable") + n_fixed]
    return centers


def limited_lloyd(
    recipe: Recipe, points: Points, limits: SizeLimits, centers: np.ndarray, prices: np.ndarray | None = None
) -> LimitedLloyd:
    assigner = LimitedAssigner(points, recipe.layout.norm, limits, prices)
    return LimitedLloyd(assigner, recipe.rule, centers, recipe.tol, recipe.descends)


def _searched(best: LimitedLloyd, recipe: Recipe, n_tries: int, most_moved: int) -> LimitedLloyd:
    """Limits want centres where rows are dense, so some move to random rows."""
    points, free = best.points, np.arange(count_fixed(recipe.rule), recipe.n_clusters)
    for _ in range(n_tries if best.layout.prices.any() and len(free) else 0):  # type: ignore[union-attr]
        centers = best.centers.copy()
        moved = recipe.rng.choice(free, min(len(free), 1 + int(recipe.rng.integers(most_moved))), replace=False)
        centers[moved] = points.gather(recipe.rng.integers(points.size, size=len(moved)))
        best = min(
            best, limited_lloyd(recipe, points, best.layout.limits, centers).run(recipe.max_iter), key=Lloyd.loss
        )
    return best


def _is_blurred(run: Lloyd) -> bool:
    """Clusters that overlap have many local optima of different worth."""
    second = run.points.weighted(runner_up(run.points, run.norm, run.centers, run.labels)[1]).sum(dtype=np.float64)
    return bool(_BLURRED[0] * second < run.loss() < _BLURRED[1] * second)


def limited_start(recipe: Recipe, limits: SizeLimits, centers: np.ndarray, is_thorough: bool) -> LimitedLloyd:
    """From centres that know nothing of the limits, by way of ever larger samples."""
    points, n_clusters = recipe.layout.points.copied(), recipe.n_clusters
    size = max(_LEAST_SAMPLE, _SAMPLE_PER_CLUSTER * n_clusters)
    rows, own_limits = thinned(points, limits, size) if points.size > 3 * size else (points, limits)
    free = Lloyd(PlainAssigner(rows, recipe.layout.norm), recipe.rule, centers, recipe.tol)
    rough = recipe if rows is points else recipe._replace(tol=5 * recipe.tol)
    best = limited_lloyd(rough, rows, own_limits, _matched_to_limits(free, limits)).run(recipe.max_iter)
    n_tries = min(int(_SEARCH_WORK / (rows.size * centers.size)), _MOST_TRIES)
    best = _searched(best, rough, n_tries, 1 + n_clusters // 2)
    while points.size > 3 * (size := size * _GROWTH):
        best = limited_lloyd(rough, *thinned(points, limits, size), best.centers, best.layout.prices).run(
            recipe.max_iter
        )
    n_tries = (
        _LONG_SEARCH_TRIES
        if is_thorough
        else min(int(_LONG_SEARCH_WORK / (points.size * centers.size)), _LONG_SEARCH_TRIES)
    )
    if is_thorough or (2 * n_tries >= _LONG_SEARCH_TRIES and _is_blurred(free)):
        rough = recipe._replace(tol=max(recipe.tol, _SEARCH_TOL))
        best = limited_lloyd(rough, points, limits, best.centers, best.layout.prices).run(recipe.max_iter)
        best = _searched(best, rough, n_tries * (1 + is_thorough), 5)
    return limited_lloyd(recipe, points, limits, best.centers, best.layout.prices)


class LimitedSolver(KMeansSolver):
    lloyd: LimitedLloyd

    def __init__(self, problem: Problem, lloyd: LimitedLloyd) -> None:
        super().__init__(problem, lloyd)
        self._problem = problem

    def model(self) -> Clustering:
        lloyd, assigner = self.lloyd, self.lloyd.layout
        labels = within_limits(assigner, lloyd.centers, lloyd.labels)
        return self._problem.with_labels(lloyd.points, lloyd.centers, labels)
