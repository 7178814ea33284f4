"""The k-means estimator."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._assignment.limits import SizeLimits
from .._centers.metrics import Metric
from .._centers.rules import count_fixed
from .._data.arrays import as_weights
from .._data.csr import Csr
from .._io.blocks import Blocks, RowBlock
from .._io.passes import Passes
from .._kmeans.problem import Clustering
from .._kmeans.settings import KMeansSettings
from .._loop import Loop, State
from .._options import Seed
from .base import Data, Shapes
from .centers import CenterEstimator, check_unused_options, too_few_distinct_rows
from .iterative import IterativeEstimator


class KMeansStep(NamedTuple):
    """The state of a k-means fit after an iteration. Later iterations do not change its arrays.

    Attributes
    ----------
    iteration : int
        From 1, within its start.
    objective : float
        The inertia of these centres and labels.
    converged : bool
    centers, labels : ndarray
        The labels are None for a stream or a Dask collection.
    start : int
        Which of the `n_init` starts this is, from 0.
    """

    iteration: int
    objective: float
    converged: bool
    centers: np.ndarray
    labels: np.ndarray | None
    start: int


def _checksum(matrix: Any) -> int:
    return (
        0
        if isinstance(matrix, Csr)
        else zlib.crc32(np.array(matrix[:: 1 + matrix.size // 2**20], np.float64, order="C").data)
    )


class KMeans(CenterEstimator, IterativeEstimator):
    """k-means under the Euclidean, Manhattan, cosine or great-circle metric, or under a function of yours.

    A cluster that empties is reseeded at the costliest distinct row. Under cosine, so is a zero row of `init`.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : {"euclidean", "manhattan", "cosine", "geographic"} or callable, default="euclidean"
        A row costs its squared distance, its L1 distance, or one minus its cosine to its centre. "geographic" rows are
        latitude and longitude in degrees, and cost their squared great-circle kilometres. A callable takes two rows
        and returns the cost. It is compiled, so it must be an array expression or something that Numba supports.
    center : {"auto", "mean", "median"}, default="auto"
        "auto" minimises the cost: the mean, the coordinate-wise median, or the normalised mean of
        unit rows. For a callable it is the mean. Cosine and geographic centres are always normalised means.
        Any other pairing need not descend, so it also stops, unconverged, if its labels repeat.
    scale : {"standard", "robust"} or None, default=None
        Measure each column in its standard deviations, or in its interquartile ranges. Centres are in the columns'
        own units, and distances and `inertia_` in the scaled ones.
    missing : {"error", "ignore"}, default="error"
        With "ignore", distances and centres use the values that are not NaN or null. A blank row gets label 0.
    size_min, size_max : number, array of shape (n_clusters,) or None, default=None
        Limits on each cluster's rows, or on their total weight if `sample_weight` is given. `labels_` and
        `fit_predict` keep them, whereas `predict` gives the nearest centre. The rows must be dense and in memory.
    fixed_centers : array of shape (n_fixed, n_features) or None, default=None
        The first rows of `cluster_centers_`, which never move. They count towards `n_clusters`.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable, default="k-means++"
        A callable is called as ``init(X, n_clusters, random_state=...)`` and returns the centres.
    n_init : int or "auto", default="auto"
        Starts to try. "auto" is 10 for "random" or a callable, and otherwise 1. An array is run once.
    max_iter : int, default=300
        It caps the iterations on all rows, and those on a sample before them.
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
    column_offsets_, column_scales_ : ndarray of shape (n_features,)
        Only with `scale`. A value is measured as ``(value - offset) / scale``.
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
    _checksum: int  # Of the rows of a fit with limits.
    _takes_functions = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str | Callable[..., float] = "euclidean",
        center: str = "auto",
        scale: str | None = None,
        missing: str = "error",
        size_min: ArrayLike | None = None,
        size_max: ArrayLike | None = None,
        fixed_centers: ArrayLike | None = None,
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
        self.scale = scale
        self.missing = missing
        self.size_min = size_min
        self.size_max = size_max
        self.fixed_centers = fixed_centers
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

    def _settings(self, n_columns: int, metric: Metric) -> KMeansSettings:
        check_unused_options(self)
        return KMeansSettings.checked(
            n_columns,
            n_clusters=self.n_clusters,
            metric=metric,
            center=self.center,
            init=self.init,
            n_init=self.n_init,
            refine=self.refine,
            tol=self.tol,
            max_iter=self.max_iter,
            random_state=self.random_state,
            n_threads=self.n_threads,
            fixed_centers=self.fixed_centers,
            size_min=self.size_min,
            size_max=self.size_max,
        )

    def _loop(self, matrix: np.ndarray, sample_weight: Any) -> Loop[Clustering]:
        weights = as_weights(sample_weight, len(matrix))
        return self._settings(matrix.shape[1], self._learned_metric(RowBlock(matrix, 0, weights))).loop(matrix, weights)

    def _pass_loop(self, blocks: Blocks) -> tuple[Loop[Clustering], Passes]:
        if self._has_limits:
            raise ValueError("size_min and size_max need the rows in memory, and not a stream or a Dask collection.")
        metric, passes = self._metric_passes(blocks)
        return self._settings(passes.n_columns, metric).pass_loop(passes, blocks.has_weights), passes

    @property
    def _has_limits(self) -> bool:
        return self.size_min is not None or self.size_max is not None

    def _columns(self, X: Any, matrix: np.ndarray) -> dict[str, Any]:
        return super()._columns(X, matrix) | {"_checksum": _checksum(matrix) if self._has_limits else None}

    def _memberships(self, matrix: np.ndarray) -> np.ndarray:
        """The rows of a fit with limits stay where the limits put them."""
        is_same = hasattr(self, "_checksum") and hasattr(self, "labels_") and self._checksum == _checksum(matrix)
        return self.labels_ if is_same and len(matrix) == len(self.labels_) else self._labels(matrix)

    def _state(self) -> dict[str, Any]:
        return {"checksum": self._checksum} if hasattr(self, "_checksum") else {}

    def _restored_state(self, state: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
        if "checksum" in state and not np.isin(getattr(self, "labels_", 0), np.arange(len(self._centers()))).all():
            raise ValueError("labels_ must name clusters")
        return {"_checksum": state.get("checksum")}

    def _roles(self) -> np.ndarray:
        roles = np.zeros((len(self.cluster_centers_), 3))
        n_fixed = 0 if self.fixed_centers is None else np.size(self.fixed_centers) // self.n_features_in_
        roles[:n_fixed, 0] = np.arange(1, n_fixed + 1)
        if limits := SizeLimits.checked(self.size_min, self.size_max, len(roles)):
            roles[:, 1], roles[:, 2] = limits
        return np.unique(roles, axis=0, return_inverse=True)[1]

    def _attributes(self, state: State[Clustering]) -> dict[str, Any]:
        return self._described(state.solver.model())

    def _step(self, state: State[Clustering]) -> KMeansStep:
        labels = getattr(self, "labels_", None)
        return KMeansStep(self.n_iter_, self.inertia_, self.converged_, self.cluster_centers_, labels, state.start)

    def _concerns(self, state: State[Any]) -> Iterator[str]:
        yield from super()._concerns(state)
        lloyd = state.solver.lloyd  # type: ignore[attr-defined]
        is_used = lloyd.cluster_weights() > 0
        is_used[: 0 if lloyd.is_fused else count_fixed(lloyd.rule)] = True
        if not is_used.all() and state.solver.converged and not self._has_limits:
            yield too_few_distinct_rows(np.count_nonzero(is_used), self.n_clusters)
