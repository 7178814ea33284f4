"""Compiling ahead of time."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from ._centers.metrics import METRICS
from ._estimators.bisecting import BisectingKMeans
from ._estimators.kmeans import KMeans
from ._estimators.minibatch import MiniBatchKMeans
from ._estimators.mixture import GaussianMixture
from ._functions import assign, silhouette_samples
from ._io.streams import from_chunks
from ._runtime.threads import load_parallel_loop

# Rows, columns and clusters that between them reach a small problem, boxes, bounds, and bounds with each screen.
_SHAPES = ((64, 2, 2), (2048, 16, 256), (2048, 600, 2), (2048, 600, 16), (2048, 256, 128))


def _exercise_kmeans(X: np.ndarray, metric: str) -> None:
    for n_rows, n_columns, n_clusters in _SHAPES:
        rows = X[:n_rows, :n_columns]
        model = KMeans(n_clusters, metric=metric, random_state=0).fit(rows)
        model.score(rows)
        model.transform(rows[:1])
    for n_columns in (2, 60, 600):  # One pass by boxes, and with each screen.
        assign(X.reshape(-1, n_columns)[: 2**15], X[:512, :n_columns], metric=metric)
    KMeans(2, metric=metric, random_state=0).fit(X[:1024, :2].repeat(64, axis=0))
    for n_columns in (1, 2):
        KMeans(2, metric=metric, refine="thorough", random_state=0).fit(X[:16, :n_columns])
    KMeans(2, metric=metric, random_state=0).fit(from_chunks(lambda: [X[:64, :2]]))
    for few in (X[:64, :2], scipy.sparse.csr_array(X[:64, :2])):
        KMeans(2, metric=metric, random_state=0).fit(few)
        MiniBatchKMeans(2, metric=metric, random_state=0).fit(few)
        BisectingKMeans(3, metric=metric, random_state=0).fit(few).predict(few)
        silhouette_samples(few[:4], [0, 0, 1, 1], metric=metric)


def warmup(dtypes: Iterable[DTypeLike] = (np.float32, np.float64)) -> None:
    """Compile every kernel for this CPU into Numba's disk cache, so that no later call has to.

    Call it while building an image. The cache lies beside the package, or in ``NUMBA_CACHE_DIR``.

    Parameters
    ----------
    dtypes : iterable of dtypes, default=(float32, float64)
        Input that is not float32 is computed in float64, and so is float32 that turns out to need it.
    """
    load_parallel_loop()
    for dtype in dtypes:
        X = np.random.default_rng(0).standard_normal((2048, 600)).astype(dtype)
        for metric in METRICS:
            _exercise_kmeans(X, metric)
        for covariance_type in ("full", "diag"):
            mixture = GaussianMixture(2, covariance_type=covariance_type, max_iter=1, tol=0, random_state=0)
            mixture.fit_predict(X[:64, :2])
