"""Fits whose answer matters as much as their time, each run inside a worker."""

import importlib
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

_KMEANS_HOMES = {"ours": "fastcluster_jit", "sklearn": "sklearn.cluster", "sklearnex": "sklearnex.cluster"}


class Fit(NamedTuple):
    seconds: float
    centers: np.ndarray
    cost: float


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def sum_of_squares(X: np.ndarray, centers: np.ndarray) -> float:
    from sklearn.metrics import pairwise_distances_argmin

    rows, centers = X.astype(float), centers.astype(float)
    return float(np.square(rows - centers[pairwise_distances_argmin(rows, centers)]).sum())


def kmeans(
    library: str, X: np.ndarray, k: int, n_seeds: int, options: dict[str, Any], name: str = "KMeans"
) -> list[Fit]:
    if library == "bkmeans":
        cls = importlib.import_module("bkmeans").BKMeans
    else:
        cls = getattr(importlib.import_module(_KMEANS_HOMES[library]), name)
    cls(k, **options).fit(X) if library == "ours" else cls(n_clusters=2).fit(X[:200])
    runs = [_timed(lambda seed=seed: cls(n_clusters=k, random_state=seed, **options).fit(X)) for seed in range(n_seeds)]
    assert all(len(fit.cluster_centers_) == k for _, fit in runs)
    return [Fit(seconds, fit.cluster_centers_, sum_of_squares(X, fit.cluster_centers_)) for seconds, fit in runs]


def _mixture_class(library: str) -> Any:
    return importlib.import_module("fastcluster_jit" if library == "ours" else "sklearn.mixture").GaussianMixture


def mixture(library: str, X: np.ndarray, k: int, options: dict[str, Any]) -> tuple[float, float, int]:
    """Seconds, the total log-likelihood, and the passes made."""
    model = _mixture_class(library)(k, random_state=0, **options).fit(X)
    return _timed(lambda: model.fit(X))[0], len(X) * model.score(X), model.n_iter_


def agreement(library: str, X: np.ndarray, truth: np.ndarray, covariance_type: str) -> float:
    """The mean adjusted Rand index of five default fits against the true groups."""
    from sklearn.metrics import adjusted_rand_score

    model = _mixture_class(library)(len(set(truth)), covariance_type=covariance_type)
    fits = (model.set_params(random_state=seed).fit_predict(X) for seed in range(5))
    return float(np.mean([adjusted_rand_score(truth, labels) for labels in fits]))


def choose_k(library: str, X: np.ndarray, ks: Sequence[int], criterion: str) -> tuple[float, int]:
    """Seconds and the k chosen, by `select_k` or by the same loop in scikit-learn."""
    from sklearn import cluster, metrics

    def ours() -> int:
        import fastcluster_jit as fcj

        estimator = (fcj.GaussianMixture if criterion == "bic" else fcj.KMeans)(random_state=0)
        return fcj.select_k(estimator, X, ks, criterion=criterion).best_k

    def score(k: int) -> float:
        if criterion == "bic":
            return -_mixture_class(library)(k, random_state=0).fit(X).bic(X)
        return getattr(metrics, f"{criterion}_score")(X, cluster.KMeans(k, random_state=0).fit_predict(X))

    ours() if library == "ours" else score(2)
    return _timed(ours if library == "ours" else lambda: max(ks, key=score))


def silhouette(library: str, X: np.ndarray, labels: np.ndarray, metric: str) -> tuple[float, float]:
    score = importlib.import_module("fastcluster_jit" if library == "ours" else "sklearn.metrics").silhouette_score
    score(X[:2000], labels[:2000], metric=metric)
    return _timed(lambda: score(X, labels, metric=metric))


def _cost(model: Any, X: Any) -> float:
    if not hasattr(model, "labels_"):
        return -model.score(X)
    from scipy.sparse import csr_array

    members = csr_array((np.ones(X.shape[0]), (model.labels_, np.arange(X.shape[0]))))
    rows = csr_array(X, dtype=float) if hasattr(X, "tocsr") else X.astype(float)
    return float((rows**2).sum() - (((members @ rows) ** 2).sum(axis=1) / members.sum(axis=1).clip(1)).sum())


def namesake(library: str, name: str, X: Any, options: dict[str, Any]) -> tuple[float, float]:
    """The mean seconds and cost of three seeds' fits, by our estimator or by scikit-learn's of that name."""
    home = "fastcluster_jit" if library == "ours" else "sklearn.mixture" if "Mixture" in name else "sklearn.cluster"
    options = {key: value for key, value in options.items() if key != "metric" or library == "ours"}
    model = getattr(importlib.import_module(home), name)(**options)
    model.fit(X if library == "ours" else X[:5000])
    runs = []
    for seed in range(3):
        model.set_params(random_state=seed)
        runs.append((_timed(lambda: model.fit(X))[0], _cost(model, X)))
    return tuple(np.mean(runs, axis=0))
