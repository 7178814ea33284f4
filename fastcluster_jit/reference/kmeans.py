"""k-means and k-means++ by their definitions."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class KMeansResult(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    inertia: float
    n_iter: int


def _unit(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def _vectors(places: np.ndarray) -> np.ndarray:
    latitudes, longitudes = np.radians(places).T
    return np.stack(
        [np.cos(latitudes) * np.cos(longitudes), np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes)], -1
    )


def costs(X: ArrayLike, centers: ArrayLike, metric: Any = "euclidean") -> np.ndarray:
    """The (n, k) squared distances, L1 distances, ones minus cosines, squared kilometres or values of a function.

    The first two leave out any NaN.
    """
    rows, others = np.asarray(X, float), np.asarray(centers, float)
    if callable(metric):
        return np.array([[metric(row, center) for center in others] for row in rows], float)
    if metric == "cosine":
        return np.maximum(1 - _unit(rows) @ _unit(others).T, 0)
    if metric == "geographic":
        first, second = _vectors(rows), _vectors(others)
        return (6371.0088 * np.arctan2(np.linalg.norm(np.cross(first[:, None], second), axis=2), first @ second.T)) ** 2
    power = {"euclidean": 2, "manhattan": 1}[metric]
    return np.stack([np.nansum(np.abs(rows - center) ** power, axis=1) for center in others], axis=1)


def distances(X: ArrayLike, centers: ArrayLike, metric: Any = "euclidean") -> np.ndarray:
    return costs(X, centers, metric) ** (0.5 if metric in ("euclidean", "geographic") else 1)


def assign(
    X: ArrayLike, centers: ArrayLike, *, metric: Any = "euclidean", n_nearest: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    table = distances(X, centers, metric)
    ranks = 0 if n_nearest is None else slice(n_nearest)
    return table.argsort(axis=1, kind="stable")[:, ranks], np.sort(table, axis=1)[:, ranks]


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """What `numpy.median` gives when each value is repeated as often as its weight says."""
    order = np.argsort(values)
    shares = np.cumsum(weights[order]) / weights.sum()
    lower, upper = np.searchsorted(shares, [0.5 - 1e-13, 0.5 + 1e-13])
    return float(values[order[lower]] + values[order[upper]]) / 2


def _center(rows: np.ndarray, weights: np.ndarray, metric: Any, center: str, old: np.ndarray) -> np.ndarray:
    if metric == "geographic":
        x, y, z = weights @ _vectors(rows)
        return np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
    if metric == "cosine":
        mean = np.average(rows, axis=0, weights=weights)
        return _unit(mean) if np.linalg.norm(mean) > 1e-12 else old
    found = old.copy()
    for column in np.flatnonzero(~np.isnan(rows).all(axis=0)):
        values, own = rows[seen := ~np.isnan(rows[:, column]), column], weights[seen]
        is_median = center == "median" or (metric == "manhattan" and center == "auto")
        found[column] = weighted_median(values, own) if is_median else np.average(values, weights=own)
    return found


def kmeans(
    X: ArrayLike,
    init: ArrayLike,
    *,
    metric: Any = "euclidean",
    center: str = "auto",
    sample_weight: ArrayLike | None = None,
    max_iter: int = 300,
    n_fixed: int = 0,
) -> KMeansResult:
    """Lloyd's algorithm from the centres `init`, until they stay where they are. The first `n_fixed` do so."""
    every_row, centers = np.asarray(X, float), np.array(init, float)
    every_weight = np.ones(len(every_row)) if sample_weight is None else np.asarray(sample_weight, float)
    counted = (every_weight > 0) & ~np.isnan(every_row).all(axis=1)
    if metric == "cosine":
        every_row, centers, counted = _unit(every_row), _unit(centers), counted & every_row.any(axis=1)
    rows, weights = every_row[counted], every_weight[counted]
    n_iter, previous, middle = 0, np.empty(0), _center(rows, weights, "euclidean", "mean", centers[0])
    while n_iter < max_iter and not np.array_equal(centers, previous):
        n_iter, previous = n_iter + 1, centers.copy()
        table = costs(rows, centers, metric)
        own = table.min(axis=1)
        for empty in np.setdiff1d(np.arange(n_fixed, len(centers)), table.argmin(axis=1)):
            if own.max() > 0:
                centers[empty] = np.where(np.isnan(rows[own.argmax()]), middle, rows[own.argmax()])
                own = np.where(own == own.max(), 0, own)
        labels = costs(rows, centers, metric).argmin(axis=1)
        for cluster in np.unique(labels[labels >= n_fixed]):
            members = labels == cluster
            centers[cluster] = _center(rows[members], weights[members], metric, center, centers[cluster])
    table = costs(every_row, centers, metric)
    return KMeansResult(centers, table.argmin(axis=1), float(every_weight @ table.min(axis=1)), n_iter)


def kmeans_plusplus(
    X: ArrayLike,
    n_clusters: int,
    *,
    metric: Any = "euclidean",
    sample_weight: ArrayLike | None = None,
    n_local_trials: int | None = None,
    random_state: int | np.random.Generator | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Greedy k-means++. It has the engine's distribution, but not its draws for a given seed."""
    rows, rng = np.asarray(X, float), np.random.default_rng(random_state)
    weights = np.ones(len(rows)) if sample_weight is None else np.asarray(sample_weight, float)
    if metric == "cosine":
        weights = weights * rows.any(axis=1)
    n_trials = n_local_trials or 2 + round(np.log(n_clusters))
    chosen = [rng.choice(len(rows), p=weights / weights.sum())]
    while len(chosen) < n_clusters:
        own = costs(rows, rows[chosen], metric).min(axis=1)
        shares = weights * own if weights @ own > 0 else weights * ~np.isin(np.arange(len(rows)), chosen)
        trials = rng.choice(len(rows), n_trials, p=shares / shares.sum())
        totals = weights @ np.minimum(costs(rows, rows[trials], metric), own[:, None])
        chosen.append(trials[totals.argmin()])
    return rows[chosen], np.array(chosen)


def silhouette_samples(X: ArrayLike, labels: ArrayLike, *, metric: Any = "euclidean") -> np.ndarray:
    members = np.asarray(labels)[:, None] == np.unique(labels)
    table = distances(X, X, metric)
    np.fill_diagonal(table, 0)
    totals, sizes = table @ members, members.sum(axis=0)
    n_others = members @ sizes - 1
    own, nearest = totals[members] / np.maximum(n_others, 1), np.where(members, np.inf, totals / sizes).min(axis=1)
    return np.where(n_others > 0, (nearest - own) / np.maximum(np.maximum(own, nearest), 1e-300), 0)
