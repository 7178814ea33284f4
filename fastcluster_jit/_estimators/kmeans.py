"""The k-means estimator."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import as_weights
from .._data.options import Seed, as_count
from .._io.blocks import Blocks
from .._io.passes import Passes
from .._kmeans.problem import Clustering
from .._kmeans.settings import KMeansSettings
from .._loop import Loop, State
from .base import Data
from .centers import CenterEstimator, check_unused_options, too_few_distinct_rows
from .iterative import IterativeEstimator


class KMeansStep(NamedTuple):
    """The state of a k-means fit after an iteration. Later iterations do not change its arrays."""

    iteration: int  # From 1, within its start.
    objective: float  # The inertia of these centres and labels.
    converged: bool
    centers: np.ndarray
    labels: np.ndarray | None  # None for a stream or a Dask collection.
    start: int  # Which of the `n_init` starts this is, from 0.


class KMeans(CenterEstimator, IterativeEstimator):
    """k-means under the Euclidean, Manhattan or cosine metric.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
        A row costs its squared distance, its L1 distance, or one minus its cosine to its centre.
    center : {"auto", "mean"}, default="auto"
        "auto" minimises the cost: the mean, the coordinate-wise median, or the normalised mean of
        unit rows. "mean" gives Manhattan assignment with mean centres, and changes no other metric.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable, default="k-means++"
        A callable is called as ``init(X, n_clusters, random_state=...)`` and returns the centres.
    n_init : int or "auto", default="auto"
        Starts to try. "auto" is 10 for "random" or a callable, and otherwise 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when centres' squared shifts average at most `tol` of their own clusters' variances, and
        at most ``sqrt(tol)`` of the weight changes cluster. With 0, stop when no label changes.
    refine : {"auto", "thorough"} or None, default="auto"
        "auto" is a short search that moves centres from where they are least useful to where the
        error is greatest. On many rows it runs on a sample first, and it is off if `init` is an
        array. "thorough" is a long search, which with one column finds the proven optimum.
    random_state : int, Generator, RandomState or None, default=None
    n_threads : int or None, default=None
        None uses the CPUs that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.
    copy_x : bool, default=True
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        These two have no effect. `X` is never changed, and pruning follows from its shape.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        float32 for float32 input, and otherwise float64.
    labels_ : ndarray of shape (n_samples,)
        Not set for a stream or a Dask collection.
    inertia_ : float
        The weighted sum of the rows' costs.
    cluster_sizes_ : ndarray of shape (n_clusters,)
        Rows in each cluster, or their total weight if `sample_weight` was given.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if `X` had column names.
    """

    cluster_centers_: np.ndarray
    labels_: np.ndarray
    inertia_: float
    cluster_sizes_: np.ndarray
    n_iter_: int
    converged_: bool

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        center: str = "auto",
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        refine: str | None = "auto",
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: int = 0,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.center = center
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.refine = refine
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
        self.copy_x = copy_x
        self.algorithm = algorithm

    def iterate(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> Iterator[KMeansStep]:
        """Fit as `fit` does, yielding after each iteration. The estimator is fitted from the first on."""
        return self._iterate(X, sample_weight)

    def _settings(self, n_columns: int) -> KMeansSettings:
        check_unused_options(self)
        return KMeansSettings.checked(
            n_columns,
            n_clusters=self.n_clusters,
            metric=self.metric,
            center=self.center,
            init=self.init,
            n_init=self.n_init,
            refine=self.refine,
            tol=self.tol,
            max_iter=self.max_iter,
            random_state=self.random_state,
            n_threads=self.n_threads,
        )

    def _loop(self, matrix: np.ndarray, sample_weight: Any) -> Loop[Clustering]:
        return self._settings(matrix.shape[1]).loop(matrix, as_weights(sample_weight, len(matrix)))

    def _pass_loop(self, blocks: Blocks) -> tuple[Loop[Clustering], Passes]:
        passes = self._passes(blocks, as_count(self.n_clusters, "n_clusters"), "n_clusters", self._metric().unit_rows)
        return self._settings(passes.n_columns).pass_loop(passes, blocks.has_weights), passes

    def _attributes(self, state: State[Clustering]) -> dict[str, Any]:
        return self._described(state.solver.model())

    def _step(self, state: State[Clustering]) -> KMeansStep:
        labels = getattr(self, "labels_", None)
        return KMeansStep(self.n_iter_, self.inertia_, self.converged_, self.cluster_centers_, labels, state.start)

    def _concerns(self, state: State[Any]) -> Iterator[str]:
        yield from super()._concerns(state)
        n_found = np.count_nonzero(state.solver.lloyd.cluster_weights())  # type: ignore[attr-defined]
        if n_found < self.n_clusters and state.solver.converged:
            yield too_few_distinct_rows(n_found, self.n_clusters)
