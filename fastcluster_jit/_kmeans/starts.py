"""Prepares several starts at once, where each would keep only one thread busy."""

import copy
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from .._assignment.small import SmallLayout
from .._runtime.threads import in_order
from .refinement import Recipe

_FROM_PRODUCTS = 300_000  # Of rows, columns and clusters. With fewer, most of a start holds Python's lock.


def prepared_starts[Prepared](
    recipe: Recipe, n_starts: int, prepare: Callable[[Recipe], Prepared]
) -> Iterator[Prepared]:
    """The first is the one that a single start would be. None depends on the threads."""
    points = recipe.layout.points
    large_enough = points.size * points.n_columns * recipe.n_clusters >= _FROM_PRODUCTS
    if n_starts == 1 or not (isinstance(recipe.layout, SmallLayout) and large_enough):
        return (prepare(recipe) for _ in range(n_starts))
    entropy = copy.deepcopy(recipe.rng).integers(2**62, size=2).tolist()
    others = (recipe._replace(rng=np.random.default_rng([*entropy, start])) for start in range(1, n_starts))
    return in_order(prepare, itertools.chain([recipe], others), points.workers.n_threads)
