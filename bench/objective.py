"""Every contender's objective, recomputed in float64 from its parameters. Lower is better."""

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import normalize

from bench.cases import Case
from bench.contenders import Answer


def objective(case: Case, X: np.ndarray, answer: Answer) -> float:
    """Return the mean cost of a row: its distance in the job's own sense, or its negative log density."""
    X, centers = X.astype(float), np.asarray(answer.centers, float)
    if case.job == "em":
        return -float(_log_density(case.covariance, X, answer).mean())
    if case.job == "cosine":
        X, centers = normalize(X), normalize(centers)
    labels = answer.labels
    if labels is None:
        metric = "manhattan" if case.job == "manhattan" else "euclidean"
        middle = X.mean(axis=0)  # the search expands norms, which cancel far from the origin
        labels = pairwise_distances_argmin(X - middle, centers - middle, metric=metric)
    gaps = X - centers[labels]
    return float((np.abs(gaps) if case.job == "manhattan" else gaps**2).sum(axis=1).mean())


def _log_density(covariance_type: str, X: np.ndarray, answer: Answer) -> np.ndarray:
    d = X.shape[1]
    total = np.full(len(X), -np.inf)
    for j, (weight, mean) in enumerate(zip(answer.weights.astype(float), answer.centers, strict=True)):
        covariance = np.asarray(answer.covariances if covariance_type == "tied" else answer.covariances[j])
        if covariance.ndim == 2:
            factor = np.linalg.cholesky(covariance.astype(float))
            scales, white = np.diag(factor), solve_triangular(factor, (X - mean).T, lower=True).T
        else:
            scales = np.sqrt(np.broadcast_to(covariance.astype(float), d))
            white = (X - mean) / scales
        log_scale = np.log(weight) - np.log(scales).sum() - d / 2 * np.log(2 * np.pi)
        total = np.logaddexp(total, log_scale - np.einsum("ij,ij->i", white, white) / 2)
    return total
