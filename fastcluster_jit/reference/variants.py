"""Size limits, k-medoids and k-prototypes by their definitions."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .kmeans import KMeansResult


def assign_within_limits(costs: ArrayLike, size_min: ArrayLike, size_max: ArrayLike) -> np.ndarray:
    """The labels of least total cost, from an (n, k) table. It undoes cycles of moves that gain, until none does."""
    table = np.asarray(costs, float)
    n_rows, count = table.shape
    lows, highs = (np.broadcast_to(np.minimum(limit, n_rows), count).astype(int) for limit in (size_min, size_max))
    clusters = np.arange(count)
    labels = np.concatenate([clusters.repeat(lows), clusters.repeat(highs - lows)])[:n_rows]
    while True:
        moves, sizes = table - table[np.arange(n_rows), labels, None], np.bincount(labels, minlength=count)
        edges = np.full((count + 1, count + 1), np.inf)  # The last node stands for the room within the limits.
        edges[:count, :count] = [moves[labels == cluster].min(axis=0, initial=np.inf) for cluster in clusters]
        edges[:count, count], edges[count, :count] = (
            np.where(sizes < highs, 0, np.inf),
            np.where(sizes > lows, 0, np.inf),
        )
        lengths, origins, last = np.zeros(count + 1), np.zeros(count + 1, int), None
        for _ in range(count + 2):
            last = None
            for source, target in np.ndindex(edges.shape):
                if lengths[source] + edges[source, target] < lengths[target] - 1e-12 * table.max():
                    lengths[target], origins[target], last = lengths[source] + edges[source, target], source, target
        if last is None:
            return labels
        path = [last]
        while path[-1] not in path[:-1]:
            path.append(origins[path[-1]])
        cycle, before = path[path.index(path[-1]) :], labels.copy()
        for target, source in itertools.pairwise(cycle):
            if count not in (source, target):
                labels[np.where(before == source, moves[:, target], np.inf).argmin()] = target


def kmedoids(distances: ArrayLike, medoids: Sequence[int], *, sample_weight: ArrayLike | None = None) -> KMeansResult:
    """PAM on a square table: the best swap of a medoid for a row, until none gains. Its `centers` are row numbers."""
    table, chosen, n_iter = np.asarray(distances, float), np.array(medoids), 0
    weights = np.ones(len(table)) if sample_weight is None else np.asarray(sample_weight, float)
    while True:
        cost = weights @ table[:, chosen].min(axis=1)
        others = [np.delete(table[:, chosen], at, axis=1).min(axis=1, initial=np.inf) for at in range(len(chosen))]
        swapped = np.where(weights > 0, [weights @ np.minimum(table, rest[:, None]) for rest in others], np.inf)
        if swapped.min() >= cost * (1 - 1e-12):
            return KMeansResult(chosen, table[:, chosen].argmin(axis=1), float(cost), n_iter)
        left, came = np.unravel_index(swapped.argmin(), swapped.shape)
        chosen[left], n_iter = came, n_iter + 1


def kprototypes(
    X: Any,
    init: Any,
    categorical: Sequence[int],
    gamma: float,
    *,
    sample_weight: ArrayLike | None = None,
    max_iter: int = 300,
) -> KMeansResult:
    """From the centres `init`. NaN marks a gap, the least category wins a tie, and an empty cluster stays put."""
    rows, centers = np.array(X, object), np.array(init, object)
    weights = np.ones(len(rows)) if sample_weight is None else np.asarray(sample_weight, float)
    is_category, observed, n_iter, previous = np.isin(range(rows.shape[1]), categorical), rows == rows, 0, None
    while True:
        squares = np.square(rows[:, None, ~is_category].astype(float) - centers[:, ~is_category].astype(float))
        differs = (rows[:, None, is_category] != centers[:, is_category]) & observed[:, None, is_category]
        table = np.nansum(squares, axis=2) + gamma * differs.sum(axis=2)
        labels = table.argmin(axis=1)
        if n_iter == max_iter or np.array_equal(labels, previous):  # type: ignore[arg-type]
            return KMeansResult(centers, labels, float(weights @ table.min(axis=1)), n_iter)
        n_iter, previous = n_iter + 1, labels
        for cluster, column in np.ndindex(centers.shape):
            members = (labels == cluster) & observed[:, column] & (weights > 0)
            tallies = Counter[Any]()
            for value, weight in zip(rows[members, column], weights[members], strict=True):
                tallies[value] += weight
            if tallies and is_category[column]:
                centers[cluster, column] = max(sorted(tallies), key=tallies.__getitem__)
            elif tallies:
                centers[cluster, column] = np.average(rows[members, column].astype(float), weights=weights[members])
