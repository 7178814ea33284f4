"""k-means solutions for a rising number of clusters, each grown from the one before."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from .lloyd import Lloyd
from .refinement import Recipe
from .seeding import plusplus_rows
from .swaps import splits, swap_centers


def _grown(recipe: Recipe, lloyd: Lloyd, n_clusters: int) -> Lloyd:
    """Split the clusters that gain most from it. Several splits at once may need some swaps to follow."""
    halves, gains = splits(lloyd, recipe.rng)
    chosen = np.argsort(-gains, kind="stable")[: n_clusters - len(gains)]
    centers = np.concatenate([lloyd.centers, halves[chosen, 1]])
    centers[chosen] = halves[chosen, 0]
    return swap_centers(recipe.lloyd(centers).run(recipe.max_iter), recipe.rng)


def rising_path(recipe: Recipe, cluster_counts: Sequence[int]) -> Iterator[tuple[Recipe, np.ndarray]]:
    """Good first centres for each count, which must ascend, with the recipe for that count.

    `recipe` is laid out for the largest. On many rows, the whole path runs on one sample.
    """
    small, lloyd = recipe.on_sample() or recipe.loosened(), None
    for n_clusters in cluster_counts:
        small = small._replace(n_clusters=n_clusters)
        if lloyd is None or n_clusters > 1.5 * len(lloyd.centers):
            lloyd = swap_centers(small.plain(plusplus_rows)[0].run(small.max_iter), small.rng)
        else:
            lloyd = _grown(small, lloyd, n_clusters)
        yield recipe._replace(n_clusters=n_clusters), lloyd.centers
