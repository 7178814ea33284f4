"""Compiling ahead of time."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from ._estimators.kmeans import KMeans
from ._estimators.mixture import GaussianMixture
from ._kernels.runtime.threads import load_parallel_loop
from ._models.metrics import METRICS

# Columns and clusters that between them reach every kernel: boxes, bounds, and bounds with each screen.
_SHAPES = ((2, 16), (17, 2), (17, 16), (256, 128))


def warmup(dtypes: Iterable[DTypeLike] = (np.float32, np.float64)) -> None:
    """Compile every kernel for this CPU into Numba's disk cache, so that no later call has to.

    Call it while building an image. The cache lies beside the package, or in ``NUMBA_CACHE_DIR``.

    Parameters
    ----------
    dtypes : iterable of dtypes, default=(float32, float64)
        Input that is not float32 is computed in float64.
    """
    rng = np.random.default_rng(0)
    load_parallel_loop()
    for dtype in dtypes:
        for n_columns, n_clusters in _SHAPES:
            X = rng.standard_normal((2048, n_columns)).astype(dtype)
            for metric in METRICS:
                # A start with equal centres has empty clusters to reseed.
                for init in ("k-means++", X[np.zeros(n_clusters, int)]):
                    model = KMeans(n_clusters, metric=metric, init=init, max_iter=2, tol=0, random_state=0).fit(X)
                model.score(X)
                model.transform(X[:1])
        for covariance_type in ("full", "diag"):
            rows = rng.standard_normal((64, 2)).astype(dtype)
            GaussianMixture(2, covariance_type=covariance_type, max_iter=1, tol=0, random_state=0).fit_predict(rows)
