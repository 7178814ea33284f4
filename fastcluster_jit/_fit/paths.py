"""k-means solutions for a rising number of clusters, each grown from the one before."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from .lloyd import Lloyd
from .refinement import Recipe
from .seeding import plusplus_rows
from .swaps import splits, swap_centers

_GROWTH_BETWEEN_SEARCHES = 1.2


def _grown(recipe: Recipe, lloyd: Lloyd) -> Lloyd:
    """Split the clusters that gain most from it."""
    halves, gains = splits(lloyd, recipe.rng)
    chosen = np.argsort(-gains, kind="stable")[: recipe.n_clusters - len(gains)]
    centers = np.concatenate([lloyd.centers, halves[chosen, 1]])
    centers[chosen] = halves[chosen, 0]
    return recipe.lloyd(centers)


def rising_path(recipe: Recipe, cluster_counts: Sequence[int]) -> Iterator[tuple[Recipe, Lloyd]]:
    """For each count, which must ascend, its recipe and a good start. `recipe` is laid out for the largest.

    On many rows, the path itself runs on one sample.
    """
    small, lloyd, searched_at = recipe.on_sample() or recipe.loosened(), None, 0
    for n_clusters in cluster_counts:
        small = small._replace(n_clusters=n_clusters)
        fresh = lloyd is None or n_clusters > 1.5 * len(lloyd.centers)
        lloyd = (small.plain(plusplus_rows)[0] if lloyd is None or fresh else _grown(small, lloyd)).run(small.max_iter)
        if n_clusters >= _GROWTH_BETWEEN_SEARCHES * searched_at:
            lloyd, searched_at = swap_centers(lloyd, small.rng), n_clusters
        start = lloyd.resume(recipe.tol) if small.layout is recipe.layout else recipe.lloyd(lloyd.centers)
        yield recipe._replace(n_clusters=n_clusters), start
