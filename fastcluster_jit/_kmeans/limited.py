"""One start of a k-means fit whose clusters' sizes have limits (Bradley, Bennett and Demiriz 2000)."""

from collections.abc import Callable

import numpy as np

from .._assignment.limits import LimitedAssigner, SizeLimits, thinned
from .._assignment.repair import within_limits
from .._centers.rules import count_fixed
from .._data.points import Points
from .._lloyd.lloyd import Lloyd
from .problem import Clustering, Problem
from .refinement import Recipe
from .solver import KMeansSolver

_SAMPLE_PER_CLUSTER, _LEAST_SAMPLE = 256, 4096
_SEARCH_WORK = 4e6  # Rows times clusters times columns, for all the tries together.
_MOST_TRIES = 12


class LimitedLloyd(Lloyd):
    """Rows on a boundary can trade places for ever at no gain, so it also stops when the cost does."""

    layout: LimitedAssigner

    def step(self, last: bool) -> None:
        before = self.loss()
        super().step(last)
        self.converged |= before - self.loss() <= 0.1 * self.tol * before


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


def limited_start(recipe: Recipe, limits: SizeLimits, free_run: Callable[[], Lloyd], searches: bool) -> LimitedLloyd:
    """From a fit without limits, by way of a sample. On few rows it also tries starts that follow the rows' density."""
    points, n_clusters = recipe.layout.points.copied(), recipe.n_clusters
    centers, size = _matched_to_limits(free_run(), limits), max(_LEAST_SAMPLE, _SAMPLE_PER_CLUSTER * n_clusters)
    if not searches:
        return limited_lloyd(recipe, points, limits, centers)
    few = thinned(points, limits, size) if points.size > 3 * size else (points, limits)
    best = limited_lloyd(recipe, *few, centers).run(recipe.max_iter)
    n_tries = min(int(_SEARCH_WORK / (few[0].size * n_clusters * points.n_columns)), _MOST_TRIES)
    for _ in range(n_tries if best.layout.prices.any() else 0):  # type: ignore[union-attr]
        centers = best.centers.copy()
        free = np.arange(count_fixed(recipe.rule), n_clusters)
        moved = recipe.rng.choice(free, min(len(free), 1 + int(recipe.rng.integers(len(free) // 2 + 1))), replace=False)
        centers[moved] = points.gather(recipe.rng.integers(points.size, size=len(moved)))
        best = min(best, limited_lloyd(recipe, *few, centers).run(recipe.max_iter), key=Lloyd.loss)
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
