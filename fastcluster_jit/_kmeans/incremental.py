"""Incremental k-means: each number of clusters starts from splits of the one before (Linde, Buzo and Gray 1980)."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._seeding.plusplus import plusplus_rows
from .refinement import Recipe
from .swap_estimates import Run, estimate_swaps

_GROWTH_BETWEEN_SEARCHES = 1.2


def _grown(recipe: Recipe, run: Run) -> np.ndarray:
    """Split the clusters that gain most from it."""
    halves, gains, _, _ = estimate_swaps(run, recipe.rng)
    chosen = np.argsort(-gains, kind="stable")[: recipe.n_clusters - len(gains)]
    centers = np.concatenate([run.centers, halves[chosen, 1]])
    centers[chosen] = halves[chosen, 0]
    return centers


def incremental_starts(recipe: Recipe, cluster_counts: Sequence[int]) -> Iterator[tuple[Recipe, np.ndarray]]:
    """For each count, which must ascend, its recipe and good first centres. `recipe` is laid out for the largest.

    On many rows, the path itself runs on one sample.
    """
    small, run, searched_at = recipe.on_sample() or recipe.loosened(), None, 0
    for n_clusters in cluster_counts:
        small = small._replace(n_clusters=n_clusters)
        fresh = run is None or n_clusters > 1.5 * len(run.centers)
        run = small.settled(small.plain(plusplus_rows).centers if run is None or fresh else _grown(small, run))
        if n_clusters >= _GROWTH_BETWEEN_SEARCHES * searched_at:
            run, searched_at = small.short_search(run), n_clusters
        yield recipe._replace(n_clusters=n_clusters), run.centers
