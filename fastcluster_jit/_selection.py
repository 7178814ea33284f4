"""Choosing the number of clusters."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._assignment.limits import InfeasibleError
from ._centers.sparse_sums import sums_of
from ._data.arrays import as_weights, naming_columns
from ._data.validation import required
from ._estimators.kmeans import KMeans
from ._estimators.medoids import KMedoids
from ._estimators.mixture import GaussianMixture
from ._estimators.prototypes import KPrototypes
from ._evaluation.criteria import calinski_harabasz, sampled_silhouette, variance_ratio
from ._io.blocks import RowBlock
from ._kmeans.incremental import incremental_starts
from ._kmeans.problem import validated
from ._kmeans.refinement import Start
from ._kmeans.solver import RefiningSolver
from ._loop import State
from ._mixture.criteria import excess_density, mixture_criterion
from ._mixture.starts import KMeansView, partition_recipe
from ._options import as_count, as_flag, as_generator, as_workers, choose


class _Choice(NamedTuple):
    best_k: int
    best_model: Any
    scores: dict[int, float]
    criterion: str


class Selection(_Choice):
    """What `select_k` returns. It unpacks into its first four attributes.

    Attributes
    ----------
    best_k : int
    best_model : estimator
        A fitted clone.
    scores : dict
        By k. With several covariance types, the best of them.
    criterion : str
    models : dict or None
        The fitted model of each k, if `keep_models` asked for them.
    """

    models: dict[int, Any] | None = None


class _Entry(NamedTuple):
    k: int
    score: float
    model: Callable[[], Any]  # Making one can take a pass over the rows.


def _status(entry: _Entry) -> str:
    return f"k={entry.k}, score {entry.score:.8g}"


def _concluded(estimator: Any, parameters: dict[str, Any], state: State[Any], X: Any, matrix: np.ndarray) -> Any:
    model = estimator._unfitted(**parameters)
    model._conclude(state, model._columns(X, matrix))
    return model


def _kmeans_entries(estimator: KMeans, X: Any, ks: list[int], criterion: str, sample_weight: Any) -> Iterator[_Entry]:
    matrix = estimator._matrix(X)
    weights = as_weights(sample_weight, len(matrix))
    metric = estimator._learned_metric(RowBlock(matrix, 0, weights))
    settings = estimator._unfitted(n_clusters=ks[-1], init="k-means++")._settings(matrix.shape[1], metric)
    problem = settings.problem(matrix, weights)
    largest = settings.recipe(problem)
    silhouette = criterion == "silhouette" and sampled_silhouette(largest.layout.points, metric, ks[-1], largest.rng)
    for recipe, centers in incremental_starts(largest, ks):
        solver = RefiningSolver(problem, recipe, Start(centers, recipe.long_search if settings.is_thorough else None))
        state, lloyd = State(0, solver.advance(recipe.max_iter, last=True), solver), recipe.general(solver.lloyd)
        score = silhouette(lloyd.labels) if silhouette else calinski_harabasz(lloyd.sums, lloyd.points.size)
        model = functools.partial(_concluded, estimator, {"n_clusters": recipe.n_clusters}, state, X, matrix)
        yield _Entry(recipe.n_clusters, score, model)


def _label_scorer(model: Any, X: Any, most_clusters: int, criterion: str, sample_weight: Any) -> Callable[[Any], float]:
    """Judges fits of the same rows by their labels."""
    matrix = model._matrix_like_fit(X)
    metric, weights = model._metric(matrix), as_weights(sample_weight, len(matrix))
    points = required(validated(matrix, weights, metric, as_workers(model.n_threads), None)[0])
    rows = points.source_rows(np.arange(points.size))
    if criterion == "silhouette":
        silhouette = sampled_silhouette(points, metric, most_clusters, as_generator(model.random_state))
        return lambda fit: silhouette(fit.labels_[rows])
    if isinstance(model, KPrototypes):  # Categories have no mean, so costs stand in for scatters.
        total = model._unfitted(n_clusters=1).fit(X, sample_weight=sample_weight).inertia_
        return lambda fit: variance_ratio(
            total - fit.inertia_, fit.inertia_, max(points.total_weight, points.size), fit.n_clusters
        )
    anchor = points.gather(np.zeros(most_clusters, np.intp))
    return lambda fit: calinski_harabasz(sums_of(points, anchor, fit.labels_[rows]), points.size)


def _separate_entries(estimator: Any, X: Any, ks: list[int], criterion: str, sample_weight: Any) -> Iterator[_Entry]:
    """One whole fit for each k. Those that the limits or the fixed centres rule out are passed over."""
    if getattr(estimator, "_is_precomputed", False):
        raise ValueError('select_k needs the rows themselves, so it cannot take metric="precomputed".')
    score, start = None, {} if isinstance(estimator.init, str) else {"init": type(estimator)().init}
    for k in ks:
        try:
            model = estimator._unfitted(n_clusters=k, verbose=0, **start).fit(X, sample_weight=sample_weight)
        except InfeasibleError:
            if score is None and k == ks[-1]:
                raise
            continue
        score, model.verbose = score or _label_scorer(model, X, ks[-1], criterion, sample_weight), estimator.verbose
        yield _Entry(k, score(model), functools.partial(lambda fitted: fitted, model))


def _mixture_entries(
    estimator: GaussianMixture, X: Any, ks: list[int], criterion: str, sample_weight: Any
) -> Iterator[_Entry]:
    matrix = estimator._matrix(X)
    settings = estimator._unfitted(n_components=ks[-1])._settings(matrix.shape[1])
    weights = as_weights(sample_weight, len(matrix))
    problem = estimator._problem(settings, matrix, weights)
    view = KMeansView(problem)
    for recipe, centers in incremental_starts(partition_recipe(view.points, ks[-1], 100, settings.rng), ks):
        model = problem.from_partition(*view.partition(recipe._replace(max_iter=0).settled(centers)))
        solver = settings.solver(problem, settings.searched(problem, model))
        state = State(0, solver.advance(settings.max_iter, last=True), solver)
        excess = excess_density(solver.gaussians, problem.scales) if settings.reg_covar is None else 0
        score = mixture_criterion(criterion, solver.gaussians, matrix, weights, problem.points, excess)
        fitted = functools.partial(_concluded, estimator, {"n_components": recipe.n_clusters}, state, X, matrix)
        yield _Entry(recipe.n_clusters, score, fitted)


@naming_columns
def select_k(
    estimator: KMeans | KMedoids | KPrototypes | GaussianMixture,
    X: ArrayLike,
    ks: Iterable[int],
    *,
    criterion: str = "auto",
    covariance_types: Iterable[str] | None = None,
    sample_weight: ArrayLike | None = None,
    keep_models: bool = False,
) -> Selection:
    """Fit a clone of `estimator` for each number of clusters, and choose the best.

    The estimator's own start and `n_init` are not used where each k can start from the solution for the one before.
    Its other parameters are. A k that size limits or fixed centres rule out is passed over.

    Parameters
    ----------
    estimator : KMeans, KMedoids, KPrototypes, KModes or GaussianMixture
    X : array of shape (n_samples, n_features)
    ks : iterable of int
    criterion : str, default="auto"
        For GaussianMixture, "bic" (the default), "aic" or "icl", where lower is better. For the others,
        "calinski_harabasz" or "silhouette", where higher is better. The first is the default, except for KMedoids and
        a callable metric. The silhouette is that of a sample of 4,096 rows, or 64 for each cluster, if there are
        more, with some rows of every cluster.
    covariance_types : iterable of str, default=None
        For GaussianMixture, the types to try in place of the estimator's own.
    sample_weight : array of shape (n_samples,), default=None
    keep_models : bool, default=False
        Whether the result's `models` holds the fitted model of every k.

    Returns
    -------
    Selection
        A tie goes to the lowest k.
    """
    if not isinstance(ks, Iterable) or not (counts := sorted({as_count(k, "each of ks") for k in ks})):
        raise ValueError(f"ks must list at least one number of clusters, such as range(2, 11), not {ks!r}.")
    variants: list[Any] = [estimator]
    entries_of: Callable[..., Iterator[_Entry]]
    if isinstance(estimator, GaussianMixture):
        criterion, sign = choose(criterion, "criterion", {"auto": "bic", "bic": "bic", "aic": "aic", "icl": "icl"}), 1
        names = covariance_types or estimator.covariance_type
        variants = [
            estimator._unfitted(covariance_type=name) for name in ([names] if isinstance(names, str) else names)
        ]
        entries_of = _mixture_entries
    elif isinstance(estimator, KMeans | KMedoids | KPrototypes) and covariance_types is None:
        by_distances = isinstance(estimator, KMedoids) or callable(getattr(estimator, "metric", None))
        known = {name: name for name in ("calinski_harabasz", "silhouette")}
        criterion, sign = choose(criterion, "criterion", {"auto": list(known)[by_distances]} | known), -1
        if counts[0] < 2:
            raise ValueError(f"The {criterion} criterion needs at least 2 clusters, but ks includes 1.")
        grows = (
            isinstance(estimator, KMeans)
            and not (by_distances or estimator._has_limits)
            and estimator.fixed_centers is None
        )
        entries_of = _kmeans_entries if grows else _separate_entries
    else:
        raise ValueError(
            "estimator must be a GaussianMixture, or a KMeans, KMedoids or KPrototypes without covariance_types, "
            f"not {estimator!r}."
        )

    keeps, scores, models, best = as_flag(keep_models, "keep_models"), dict[int, float](), dict[int, Any](), None
    entries = itertools.chain.from_iterable(entries_of(each, X, counts, criterion, sample_weight) for each in variants)
    with estimator._progress() as progress:
        for entry in entries if progress is None else progress.count(entries, len(counts) * len(variants), _status):
            if entry.k not in scores or sign * entry.score < sign * scores[entry.k]:
                scores[entry.k], models[entry.k] = entry.score, entry.model() if keeps else None
            if best is None or (sign * entry.score, entry.k) < (sign * best.score, best.k):
                best = entry
    assert best is not None
    selection = Selection(best.k, models[best.k] if keeps else best.model(), scores, criterion)
    selection.models = models if keeps else None
    return selection
