"""The mean cost of each side's answer, found by one function. Lower is better."""

from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.metrics import pairwise_distances_argmin_min

_MOST_ROWS = 30_000


def squared(X: np.ndarray, centers: np.ndarray) -> float:
    """On an even sample of the rows."""
    rows = X[:: 1 + len(X) // _MOST_ROWS]
    return float(np.square(pairwise_distances_argmin_min(rows, np.asarray(centers, X.dtype))[1], dtype=float).mean())


def of_each(problems: Any, centers: Any) -> float:
    step = 1 + len(problems) // 200
    return float(np.mean([squared(*pair) for pair in zip(problems[::step], centers[::step], strict=True)]))


def of_codes(codebooks: np.ndarray, X: np.ndarray, codes: np.ndarray) -> float:
    return float(np.square(X - codebooks[np.arange(len(codebooks)), codes.T], dtype=float).sum(axis=2).mean())


def of_labels(X: np.ndarray, labels: np.ndarray) -> float:
    """About the clusters' means, over the observed values."""
    groups = (X[labels == label].astype(float) for label in np.unique(labels))
    return float(sum(np.nansum(np.square(rows - np.nanmean(rows, axis=0))) for rows in groups) / len(X))


def of_medoids(metric: str, X: np.ndarray, medoids: np.ndarray) -> float:
    return float(pairwise_distances_argmin_min(X, X[medoids], metric=metric)[1].mean(dtype=float))


def of_prototypes(gamma: float, n_numbers: int, X: np.ndarray, centers: np.ndarray) -> float:
    gaps = (X - center for center in np.asarray(centers, float))
    costs = [np.square(gap[:, :n_numbers]).sum(axis=1) + gamma * (gap[:, n_numbers:] != 0).sum(axis=1) for gap in gaps]
    return float(np.min(costs, axis=0).mean())


def of_mixture(X: np.ndarray, parameters: list[np.ndarray]) -> float:
    """Minus the log-likelihood of the observed values, under diagonal covariances."""
    joints = [
        np.log(weight) - np.nansum((X - mean) ** 2 / variances + np.log(2 * np.pi * variances), axis=1, dtype=float) / 2
        for weight, mean, variances in zip(*parameters, strict=True)
    ]
    return -float(logsumexp(joints, axis=0).mean())


def mean(X: np.ndarray, distances: np.ndarray) -> float:
    return float(distances.mean(dtype=float))
