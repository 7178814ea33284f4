"""Small jobs that between them reach every kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._data.arrays import FLOAT64
from .._estimators.bisecting import BisectingKMeans
from .._estimators.kmeans import KMeans
from .._estimators.medoids import KMedoids
from .._estimators.minibatch import MiniBatchKMeans
from .._estimators.mixture import GaussianMixture
from .._estimators.prototypes import KPrototypes
from .._functions import assign, k_means_batch, silhouette_samples
from .._io.streams import from_chunks

# Rows, columns and clusters that reach a small problem, a sample, boxes, bounds, and bounds with each screen.
_SHAPES = ((64, 2, 2), (2**16, 2, 64), (2048, 16, 256), (2048, 600, 2), (2048, 600, 16), (2048, 256, 128))
_SPARSE_SHAPES = (64, 2, 2), (2**14, 2, 20)
_MANY_CENTERS = 2048, 768, 768


class Exercise(NamedTuple):
    job: str
    dtype: np.dtype
    metric: str
    sparse: bool

    def rows(self, n_rows: int, n_columns: int) -> Any:
        X = np.random.default_rng(0).standard_normal((n_rows, n_columns)).astype(self.dtype)
        return scipy.sparse.csr_array(X) if self.sparse else X

    @property
    def options(self) -> dict[str, Any]:
        return {"metric": self.metric, "n_threads": 1}

    def run(self) -> None:
        JOBS.get(self.job, _places)(self)


def _assign(exercise: Exercise) -> None:
    # One pass by the tile, by boxes, and with each screen.
    for n_rows, n_columns in [(4, 2)] if exercise.sparse else [(4, 2), (2**15, 2), (2**14, 60), (2048, 600)]:
        centers = exercise._replace(sparse=False).rows(512, n_columns)
        for n_nearest in (None, 2):
            assign(exercise.rows(n_rows, n_columns), centers, n_nearest=n_nearest, **exercise.options)
    model = KMeans(2, **exercise.options)
    model.cluster_centers_, model.n_features_in_ = centers[:2, :2].copy(), 2
    model.transform(exercise.rows(4, 2))


def _kmeans(exercise: Exercise) -> None:
    options: dict[str, Any] = exercise.options | {"random_state": 0}
    dense_shapes = _SHAPES if exercise.metric == "manhattan" else (*_SHAPES, _MANY_CENTERS)
    for n_rows, n_columns, n_clusters in _SPARSE_SHAPES if exercise.sparse else dense_shapes:
        KMeans(n_clusters, **options).fit(exercise.rows(n_rows, n_columns))
    if not exercise.sparse:
        KMeans(2, **options).fit(exercise.rows(1024, 2).repeat(64, axis=0))
        for n_columns in (1, 2):
            KMeans(2, refine="thorough", **options).fit(exercise.rows(16, n_columns))
        KMeans(2, **options).fit(from_chunks(lambda: [exercise.rows(64, 2)]))


def _minibatch(exercise: Exercise) -> None:
    MiniBatchKMeans(2, random_state=0, **exercise.options).fit(exercise.rows(64, 2))


def _bisecting(exercise: Exercise) -> None:
    rows = exercise.rows(512, 2)
    for n_branches in (2, 4):
        BisectingKMeans(40, n_branches=n_branches, random_state=0, **exercise.options).fit(rows).predict(rows)


def _batch(exercise: Exercise) -> None:
    X = exercise._replace(sparse=False).rows(8, 2)[None]
    assign(X, k_means_batch(X, 2, **exercise.options)[0], **exercise.options)


def _silhouette(exercise: Exercise) -> None:
    silhouette_samples(exercise.rows(4, 2), [0, 0, 1, 1], **exercise.options)


def _mixture(exercise: Exercise) -> None:
    for covariance_type in ("full", "diag"):
        options: dict[str, Any] = {"max_iter": 1, "tol": 0, "random_state": 0, "n_threads": 1}
        GaussianMixture(2, covariance_type=covariance_type, **options).fit_predict(exercise.rows(64, 2))


def _tables(exercise: Exercise) -> None:
    X = exercise.rows(2**15, 12)
    options: dict[str, Any] = exercise.options | {"random_state": 0, "max_iter": 2, "tol": 0}
    KMeans(2, scale="standard", **options).fit(X[:64]).describe(X[:64])
    if exercise.metric != "cosine":
        X[::2, 0] = np.nan
        for n_rows, n_columns, n_clusters in ((64, 2, 2), (2**15, 12, 40)):
            KMeans(n_clusters, missing="ignore", **options).fit(X[:n_rows, :n_columns]).transform(X[:4, :n_columns])
    for covariance_type in ("full", "diag") * (options.pop("metric") == "euclidean"):
        GaussianMixture(2, covariance_type=covariance_type, missing="ignore", **options).fit(X[:64, :2])


def _limits(exercise: Exercise) -> None:
    X = exercise.rows(64, 2)
    KMeans(3, size_max=22, fixed_centers=X[:1], random_state=0, **exercise.options).fit(X)


def _medoids(exercise: Exercise) -> None:
    KMedoids(2, random_state=0, **exercise.options).fit(exercise.rows(64, 2))


def _prototypes(exercise: Exercise) -> None:
    X = exercise.rows(2**15, 2).round(1)
    KPrototypes(2, categorical=[1], random_state=0, n_threads=1).fit(X).transform(X[:4])


def _places(exercise: Exercise) -> None:
    KMeans(2, metric="geographic", random_state=0, n_threads=1).fit(exercise.rows(64, 2))


JOBS: dict[str, Callable[[Exercise], None]] = {
    "kmeans": _kmeans,
    "batch": _batch,
    "assign": _assign,
    "mixture": _mixture,
    "minibatch": _minibatch,
    "bisecting": _bisecting,
    "silhouette": _silhouette,
    "tables": _tables,
    "limits": _limits,
    "medoids": _medoids,
    "prototypes": _prototypes,
}
# Each of these also calls the kernels of others.
_NEEDS = {
    "kmeans": ["assign"],
    "mixture": ["kmeans"],
    "minibatch": ["kmeans"],
    "bisecting": ["kmeans"],
    "batch": ["kmeans"],
    "tables": ["kmeans"],
    "limits": ["kmeans"],
    "medoids": ["kmeans"],
}


def exercises_for(job: str, dtype: np.dtype, metric: str, sparse: bool) -> list[Exercise]:
    if metric == "geographic":  # Its kernels are those of unit vectors in float64.
        return [Exercise("places", dtype, metric, False), *exercises_for(job, FLOAT64, "cosine", False)]
    metric = "euclidean" if job in ("mixture", "prototypes") else metric
    sparse = sparse and job not in ("mixture", "tables", "limits", "prototypes")
    needed = [each for need in _NEEDS.get(job, ()) for each in exercises_for(need, dtype, metric, sparse)]
    return [Exercise(job, dtype, metric, sparse), *needed]
