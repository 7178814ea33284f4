"""The functions for hot loops. They never import scikit-learn."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._assignment import prediction
from ._assignment.limits import SizeLimits
from ._centers.metrics import as_metric
from ._data.arrays import (
    as_centers,
    as_labels,
    as_matrix,
    as_parameter,
    as_weights,
    common_dtype,
    naming_columns,
    require_same_order,
)
from ._data.frames import names_of
from ._data.memory import require_memory
from ._data.sparse_points import as_points
from ._evaluation.silhouettes import silhouettes
from ._gaussians.covariances import COVARIANCE_TYPES
from ._gaussians.model import Gaussians, as_factors, as_mixing_weights
from ._kmeans.problem import Problem
from ._options import Seed, as_count, as_generator, as_workers, choose
from ._seeding import plusplus
from ._warn import warn
lazy from ._batch.assigning import assign_each
lazy from ._batch.fitting import fit_each
lazy from ._batch.inputs import Batch
lazy from ._kmeans.settings import KMeansSettings

MetricLike = str | Callable[..., float]


def _axes_of(values: Any) -> int:
    return 1 + _axes_of(values[0]) if isinstance(values, list | tuple) and values else getattr(values, "ndim", 0)


@naming_columns
def assign(
    X: ArrayLike,
    centers: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    n_nearest: int | None = None,
    size_min: ArrayLike | None = None,
    size_max: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's nearest centre, or several of them.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    centers : array of shape (n_clusters, n_features)
        With a leading axis of problems, `X` is as in `k_means_batch`, and the results are by problem too.
    metric : {"euclidean", "manhattan", "cosine", "geographic"} or callable, default="euclidean"
    n_nearest : int or None, default=None
        With a number, both results have shape (n_samples, n_nearest), nearest first.
    size_min, size_max : number, array of shape (n_clusters,) or None, default=None
        Limits on each centre's rows. The labels then have the least total cost that keeps them, where a Euclidean
        row costs its squared distance.
    sample_weight : array of shape (n_samples,), default=None
        With it, the limits bound total weight, and the labels are near the optimum.
    n_threads : int or None, default=None

    Returns
    -------
    labels : int32 array of shape (n_samples,)
        Ties go to the lowest index.
    distances : array of shape (n_samples,)
        Euclidean distances (not squared), L1 distances, one minus the cosine, kilometres, or what the callable
        returns. They are float32 if `X` and `centers` both are.
    """
    chosen, count = as_metric(metric), None if n_nearest is None else as_count(n_nearest, "n_nearest")
    is_limited = size_min is not None or size_max is not None
    if is_limited and (count is not None or _axes_of(centers) == 3):
        raise ValueError(
            "size_min and size_max give each row of one problem one centre, so they take no n_nearest or batch."
        )
    if _axes_of(centers) == 3:
        batch = Batch(X)
        return assign_each(batch, batch.centers(centers, "centers"), chosen, as_workers(n_threads), count)
    matrix = as_matrix(X, sparse=True)
    if not isinstance(centers, np.ndarray):
        require_same_order(names_of(X), centers, "centers")
    comparison = matrix, as_centers(centers, "centers", matrix), chosen, as_workers(n_threads)
    if is_limited and (limits := SizeLimits.checked(size_min, size_max, len(comparison[1]))):
        return prediction.assign_within_limits(*comparison, limits, as_weights(sample_weight, len(matrix)))
    return prediction.assign(*comparison) if count is None else prediction.assign_several(*comparison, count)


def k_means_batch(
    X: ArrayLike | Sequence[ArrayLike],
    n_clusters: int,
    *,
    metric: MetricLike = "euclidean",
    sample_weight: Any = None,
    center: str = "auto",
    init: Any = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    refine: str | None = "auto",
    random_state: Seed = None,
    n_threads: int | None = None,
) -> tuple[np.ndarray, Any, np.ndarray]:
    """Solve many independent k-means problems at once.

    A problem's answer depends neither on the threads nor on the other problems. One with fewer distinct rows than
    `n_clusters` gets a centre on each, and its other centres have no rows.

    Parameters
    ----------
    X : array of shape (n_problems, n_samples, n_features), or a list of matrices with the same columns
        An array may have any strides, and is not copied.
    n_clusters : int
    sample_weight : array of shape (n_problems, n_samples) or (n_samples,), or a list of arrays, default=None
    init : {"k-means++", "random"}, callable, or array of shape (n_problems, n_clusters, n_features)
        One array of shape (n_clusters, n_features) starts every problem.
    metric, center, n_init, max_iter, tol, refine, random_state, n_threads
        As in `KMeans`. With ``init="random"``, a callable, ``refine="thorough"`` or Manhattan means, problems are
        fitted one after another.

    Returns
    -------
    centers : array of shape (n_problems, n_clusters, n_features)
    labels : int32 array of shape (n_problems, n_samples), or a list of arrays if `X` is a list
    inertias : array of shape (n_problems,)
    """
    batch, n_clusters = Batch(X), as_count(n_clusters, "n_clusters")
    starts = None if isinstance(init, str | None) or callable(init) else batch.centers(init, "init", n_clusters)
    settings = KMeansSettings.checked(
        batch.n_columns,
        n_clusters=n_clusters,
        metric=as_metric(metric),
        center=center,
        init=init if starts is None else starts[0],
        n_init=n_init,
        refine=refine,
        tol=tol,
        max_iter=max_iter,
        random_state=random_state,
        n_threads=n_threads,
    )
    centers, labels, inertias, outcomes = fit_each(batch, batch.weights(sample_weight), settings, starts)
    if outcomes.any() and settings.tol > 0:
        late = f"{np.count_nonzero(outcomes):,} of {len(outcomes):,} problems, such as problem {outcomes.argmax()},"
        warn(f"{late} did not converge within max_iter={max_iter}. Raise max_iter or tol.", UserWarning)
    return centers, batch.by_problem(labels), inertias


@naming_columns
def kmeans_plusplus(
    X: ArrayLike,
    n_clusters: int,
    *,
    metric: MetricLike = "euclidean",
    sample_weight: ArrayLike | None = None,
    x_squared_norms: ArrayLike | None = None,
    n_local_trials: int | None = None,
    random_state: Seed = None,
    n_threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows of `X` as first centres, by greedy k-means++.

    Each round draws candidates in proportion to weight times cost, and keeps the one that leaves the
    lowest total cost. No duplicate is chosen while distinct rows remain.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    metric : {"euclidean", "manhattan", "cosine", "geographic"} or callable, default="euclidean"
    sample_weight : array of shape (n_samples,), default=None
    x_squared_norms : array of shape (n_samples,), default=None
        Accepted as scikit-learn accepts it. Distances here do not use it.
    n_local_trials : int, default=None
        Candidates per round. None is ``2 + round(ln(n_clusters))``, and 1 is plain k-means++.
    random_state : int, Generator, RandomState or None, default=None
    n_threads : int or None, default=None

    Returns
    -------
    centers : array of shape (n_clusters, n_features)
        ``X[indices]``, as float32 if `X` is and otherwise as float64.
    indices : array of shape (n_clusters,)
    """
    matrix, n_clusters, rng = as_matrix(X, sparse=True), as_count(n_clusters, "n_clusters"), as_generator(random_state)
    if x_squared_norms is not None and np.shape(x_squared_norms)[:1] != (len(matrix),):
        found = np.shape(x_squared_norms)
        raise ValueError(
            f"The length of x_squared_norms {found} should be equal to the length of n_samples {len(matrix)}."
        )
    n_trials = (
        plusplus.default_trials(n_clusters) if n_local_trials is None else as_count(n_local_trials, "n_local_trials")
    )
    require_memory(8.0 * n_trials * (len(matrix) + 128 + matrix.shape[1]), f"n_local_trials={n_trials:,}")
    weights, chosen = as_weights(sample_weight, len(matrix)), as_metric(metric)
    layout = Problem(matrix, weights, chosen, n_clusters, as_workers(n_threads), keep_rows=True).layout
    indices = layout.points.source_rows(plusplus.kmeans_plusplus(layout, n_clusters, n_trials, rng)).astype(np.intp)
    return as_points(matrix, layout.points.workers).gather(indices), indices


@naming_columns
def responsibilities(
    X: ArrayLike,
    weights: ArrayLike,
    means: ArrayLike,
    covariances: ArrayLike,
    *,
    covariance_type: str = "full",
    n_threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The E step of a Gaussian mixture, in log space.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    weights : array of shape (n_components,)
    means : array of shape (n_components, n_features)
    covariances : array shaped like ``GaussianMixture.covariances_``
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    n_threads : int or None, default=None

    Returns
    -------
    log_responsibilities : array of shape (n_samples, n_components)
    log_densities : array of shape (n_samples,)
        Both are float32 if `X` and `means` are, and if float32 can hold them.
    """
    matrix, workers = as_matrix(X), as_workers(n_threads)
    kind, centers = choose(covariance_type, "covariance_type", COVARIANCE_TYPES), as_centers(means, "means", matrix)
    require_same_order(names_of(X), means, "means")
    covariances = as_parameter(covariances, "covariances", kind.shape(*centers.shape))
    factors = as_factors(covariances, "covariances", kind, centers.shape, workers)
    model = Gaussians(
        kind, as_mixing_weights(weights, "weights", len(centers)), centers.astype(np.float64), covariances, factors
    )
    posterior = model.posterior(matrix, workers, common_dtype(matrix, centers), table=True, logarithms=True)
    return posterior.responsibilities, posterior.log_densities


def guess_k(n: int) -> int:
    """A rule-of-thumb number of clusters for `n` rows: ``max(1, floor(sqrt(n / 2)))``."""
    return max(1, math.isqrt(as_count(n, "n", 0) // 2))


@naming_columns
def silhouette_samples(
    X: ArrayLike, labels: ArrayLike, *, metric: MetricLike = "euclidean", n_threads: int | None = None
) -> np.ndarray:
    """Each row's exact silhouette, from -1 to 1, in memory that grows with the rows alone.

    It is ``(b - a) / max(a, b)``, where ``a`` is the row's mean distance to the rest of its cluster and
    ``b`` its mean distance to the nearest other cluster. A row alone in its cluster gets 0.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
        Numbers or text, with from 2 to ``n_samples - 1`` distinct values.
    metric : {"euclidean", "manhattan", "cosine", "geographic"} or callable, default="euclidean"
        Time grows with the square of the rows, except for "cosine", where it is linear.
    n_threads : int or None, default=None
    """
    matrix, chosen = as_matrix(X, sparse=True), as_metric(metric)
    workers = as_workers(n_threads)
    points = as_points(chosen.view(matrix, workers), workers, unit=chosen.unit_rows)
    return silhouettes(points, chosen, as_labels(labels, len(matrix)))


def silhouette_score(
    X: ArrayLike, labels: ArrayLike, *, metric: MetricLike = "euclidean", n_threads: int | None = None
) -> float:
    """The mean of `silhouette_samples`."""
    return float(silhouette_samples(X, labels, metric=metric, n_threads=n_threads).mean())
