"""The k-medoids estimator."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._assignment import prediction
from .._centers.metrics import METRICS, Metric, as_metric
from .._data.arrays import as_parameter, as_weights, common_dtype, naming_columns
from .._io.blocks import RowBlock
from .._kmeans.problem import Problem
from .._kmeans.settings import as_start
from .._loop import Loop
from .._medoids.distances import Computed, Precomputed, require_distances
from .._medoids.solver import MedoidSolver
from .._options import Seed, as_count, as_generator, as_workers, choose, count_weighted, require_enough_rows
from .._seeding import plusplus
from .._warn import warn
from .base import Shapes
from .centers import CenterEstimator, too_few_distinct_rows

_IS_RANDOM = {"k-medoids++": False, "build": False, "heuristic": False, "random": True}
_ALIASES = {"l1": "manhattan", "cityblock": "manhattan", "l2": "euclidean", "precomputed": "manhattan"}


class KMedoids(CenterEstimator):
    """Clusters whose centres are rows of the data, with the least sum of distances that swaps can find.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : {"euclidean", "manhattan", "cosine", "geographic", "precomputed"} or callable, default="euclidean"
        A row costs its distance, which is never squared. With "precomputed", `fit` takes a square table of distances,
        and the other methods take the distances from new rows to the rows of the fit.
    scale : {"standard", "robust"} or None, default=None
        As for `KMeans`.
    method : {"pam", "fasterpam", "alternate"}, default="pam"
        It has no effect. Up to several thousand rows get FasterPAM, and more get it on tables of likely medoids.
    init : {"k-medoids++", "random"} or array of shape (n_clusters, n_features), default="k-medoids++"
        An array starts from the rows nearest to it. "build" and "heuristic" are taken for "k-medoids++", and a
        precomputed table starts at random.
    max_iter : int, default=300
        With 0, the medoids are those of `init`.
    random_state : int, Generator, RandomState or None, default=None
    n_threads : int or None, default=None
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        ``X[medoid_indices_]``, or None with "precomputed".
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of the rows' distances to their medoids.
    cluster_sizes_ : ndarray of shape (n_clusters,)
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
    """

    medoid_indices_: np.ndarray
    _takes_functions = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str | Callable[..., float] = "euclidean",
        scale: str | None = None,
        method: str = "pam",
        init: str | ArrayLike = "k-medoids++",
        max_iter: int = 300,
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.scale = scale
        self.method = method
        self.init = init
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.metric, str) and self.metric == "precomputed"

    def _plain_metric(self) -> Metric:
        names = {name: name for name in METRICS} | _ALIASES
        return as_metric(self.metric if callable(self.metric) else choose(self.metric, "metric", names))

    def _first_medoids(
        self, distances: Computed | Precomputed, weights: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        X, count = distances.X, self.n_clusters
        rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
        spare = rng.choice(rows, count, replace=False)
        is_random = choose(self.init, "init", _IS_RANDOM) if isinstance(self.init, str) else None
        if is_random or (is_random is not None and isinstance(distances, Precomputed)):
            return spare
        if isinstance(distances, Precomputed):
            raise ValueError('With metric="precomputed", init cannot be an array of centres.')
        if is_random is None:
            start = as_start(self.init, "init", count, X.shape[1])
            chosen = rows[[prediction.assign(X, center[None], *distances[1:])[1][rows].argmin() for center in start]]
        else:
            layout = Problem(X, weights, distances.metric, count, distances.workers, keep_rows=True).layout
            chosen = layout.points.source_rows(plusplus.kmeans_plusplus(layout, count, 2, rng))
        return np.array(list(dict.fromkeys([*chosen.tolist(), *spare.tolist()]))[:count])

    @naming_columns
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Choose medoids among the rows of `X`, which must be in memory. `y` is ignored."""
        n_clusters, max_iter = as_count(self.n_clusters, "n_clusters"), as_count(self.max_iter, "max_iter", 0)
        choose(self.method, "method", dict.fromkeys(("pam", "fasterpam", "alternate")))
        matrix, rng, workers = self._matrix(X), as_generator(self.random_state), as_workers(self.n_threads)
        weights = as_weights(sample_weight, len(matrix))
        require_enough_rows(len(matrix), count_weighted(matrix, weights), n_clusters, "n_clusters")
        if self._is_precomputed and self.scale is not None:
            raise ValueError('With metric="precomputed" there are no columns to scale, so scale must be None.')
        metric = self._learned_metric(RowBlock(matrix, 0, weights))
        distances = Precomputed(matrix, workers) if self._is_precomputed else Computed(matrix, metric, workers)
        with self._progress() as progress:
            first = self._first_medoids(distances, weights, rng)
            solver = MedoidSolver(distances, weights, first, isinstance(self.init, str), max_iter, rng)
            Loop([lambda: solver], max_iter).run(progress)
        sizes = np.bincount(solver.labels, weights, n_clusters)
        if not sizes.all():
            warn(too_few_distinct_rows(np.count_nonzero(sizes), n_clusters), self._convergence_warning)
        attributes = {
            "medoid_indices_": solver.medoids,
            "labels_": solver.labels,
            "cluster_sizes_": sizes,
            "inertia_": solver.loss(),
            "n_iter_": solver.n_iter,
        }
        self._set(attributes | self._scales(metric) | self._columns(X, matrix))
        self.cluster_centers_ = distances.rows(solver.medoids) if isinstance(distances, Computed) else None  # type: ignore[assignment]
        return self

    def _count(self) -> int:
        return len(self.medoid_indices_)

    def _distances(self, matrix: np.ndarray) -> np.ndarray:
        if not self._is_precomputed:
            return super()._distances(matrix)
        require_distances(matrix)
        return matrix[:, self.medoid_indices_].astype(common_dtype(matrix))

    def _labels(self, matrix: np.ndarray) -> np.ndarray:
        return (
            self._distances(matrix).argmin(axis=1).astype(np.int32) if self._is_precomputed else super()._labels(matrix)
        )

    def _costs(self, matrix: np.ndarray) -> np.ndarray:
        return (
            self._distances(matrix).min(axis=1)
            if self._is_precomputed
            else prediction.assign(*self._comparison(matrix))[1]
        )

    def _strangeness(self, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self._costs(matrix)

    def _centers(self) -> np.ndarray:
        if self._is_precomputed:
            raise ValueError('With metric="precomputed", a model has no centres in columns, which this call needs.')
        return self.cluster_centers_

    _shown_centers = _centers

    def _shapes(self, attributes: dict[str, Any]) -> Shapes:
        indices = attributes["medoid_indices_"]
        if not self._is_precomputed:
            return super()._shapes(attributes) | {"medoid_indices_": (len(attributes["cluster_centers_"]),)}
        if not np.isin(
            as_parameter(indices, "medoid_indices_", (len(indices),)), range(attributes["n_features_in_"])
        ).all():
            raise ValueError("medoid_indices_ must name rows of the fit")
        return {"cluster_sizes_": (len(indices),)}

    def _restore(self, attributes: dict[str, Any], state: dict[str, Any]) -> None:
        super()._restore(attributes, state)
        self.cluster_centers_ = attributes["cluster_centers_"]
