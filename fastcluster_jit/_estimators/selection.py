"""Choosing the number of clusters."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import as_matrix, as_weights, naming_columns
from .._data.options import as_count, choose
from .._evaluation.criteria import calinski_harabasz, sampled_silhouette
from .._kmeans.incremental import incremental_starts
from .._kmeans.refinement import Start
from .._kmeans.solver import RefiningSolver
from .._loop import State
from .._mixture.criteria import excess_density, mixture_criterion
from .._mixture.starts import KMeansView, partition_recipe
from .kmeans import KMeans
from .mixture import GaussianMixture


class Selection(NamedTuple):
    best_k: int
    best_model: Any  # A fitted clone of the estimator.
    scores: dict[int, float]  # By k. With several covariance types, the best of them.
    criterion: str


class _Entry(NamedTuple):
    score: float
    parameters: dict[str, Any]
    state: State[Any]


def _status(scored: tuple[int, _Entry]) -> str:
    return f"k={scored[0]}, score {scored[1].score:.8g}"


def _kmeans_entries(
    estimator: KMeans, X: np.ndarray, ks: list[int], criterion: str, sample_weight: Any
) -> Iterator[tuple[int, _Entry]]:
    if ks[0] < 2:
        raise ValueError(f"The {criterion} criterion needs at least 2 clusters, but ks includes 1.")
    settings = estimator._unfitted(n_clusters=ks[-1], init="k-means++")._settings(X.shape[1])
    problem = settings.problem(X, as_weights(sample_weight, len(X)))
    largest = settings.recipe(problem)
    score: Callable[[Any], float] = calinski_harabasz
    if criterion == "silhouette":
        score = sampled_silhouette(largest.layout.points, problem.metric, ks[-1], largest.rng)
    for recipe, centers in incremental_starts(largest, ks):
        solver = RefiningSolver(problem, recipe, Start(centers, recipe.long_search if settings.is_thorough else None))
        state = State(0, solver.advance(recipe.max_iter, last=True), solver)
        yield recipe.n_clusters, _Entry(score(recipe.general(solver.lloyd)), {"n_clusters": recipe.n_clusters}, state)


def _mixture_entries(
    estimator: GaussianMixture, X: np.ndarray, ks: list[int], criterion: str, sample_weight: Any
) -> Iterator[tuple[int, _Entry]]:
    settings = estimator._unfitted(n_components=ks[-1])._settings(X.shape[1])
    weights = as_weights(sample_weight, len(X))
    problem = settings.problem(X, weights)
    view = KMeansView(problem)
    for recipe, centers in incremental_starts(partition_recipe(view.points, ks[-1], 100, settings.rng), ks):
        model = problem.from_partition(*view.partition(recipe._replace(max_iter=0).settled(centers)))
        solver = settings.solver(problem, settings.searched(problem, model))
        state = State(0, solver.advance(settings.max_iter, last=True), solver)
        parameters = {"n_components": recipe.n_clusters, "covariance_type": estimator.covariance_type}
        excess = excess_density(solver.gaussians, problem.scales) if settings.reg_covar is None else 0
        score = mixture_criterion(criterion, solver.gaussians, X, weights, problem.points, excess)
        yield recipe.n_clusters, _Entry(score, parameters, state)


@naming_columns
def select_k(
    estimator: KMeans | GaussianMixture,
    X: ArrayLike,
    ks: Iterable[int],
    *,
    criterion: str = "auto",
    covariance_types: Iterable[str] | None = None,
    sample_weight: ArrayLike | None = None,
) -> Selection:
    """Fit a clone of `estimator` for each number of clusters, and choose the best.

    Each k starts from the solution for the one before, so the estimator's own start and `n_init`
    are not used. Its other parameters are.

    Parameters
    ----------
    estimator : KMeans or GaussianMixture
    X : array of shape (n_samples, n_features)
    ks : iterable of int
    criterion : str, default="auto"
        For KMeans, "calinski_harabasz" (the default) or "silhouette", where higher is better. The
        silhouette is that of a sample of 4,096 rows, or 64 for each cluster, if there are more,
        with some rows of every cluster. For
        GaussianMixture, "bic" (the default), "aic" or "icl", where lower is better.
    covariance_types : iterable of str, default=None
        For GaussianMixture, the types to try in place of the estimator's own.
    sample_weight : array of shape (n_samples,), default=None

    Returns
    -------
    Selection
        `best_k`, the fitted `best_model`, the `scores` by k, and the `criterion` used. A tie goes to
        the lowest k.
    """
    if not isinstance(ks, Iterable) or not (counts := sorted({as_count(k, "each of ks") for k in ks})):
        raise ValueError(f"ks must list at least one number of clusters, such as range(2, 11), not {ks!r}.")
    matrix = as_matrix(X, sparse=isinstance(estimator, KMeans))
    entries: Iterator[tuple[int, _Entry]]
    variants: list[Any]
    if isinstance(estimator, GaussianMixture):
        criterion, sign = choose(criterion, "criterion", {"auto": "bic", "bic": "bic", "aic": "aic", "icl": "icl"}), 1
        names = covariance_types or estimator.covariance_type
        names = [names] if isinstance(names, str) else names
        variants = [estimator._unfitted(covariance_type=name) for name in names]
        entries = itertools.chain.from_iterable(
            _mixture_entries(variant, matrix, counts, criterion, sample_weight) for variant in variants
        )
    elif isinstance(estimator, KMeans) and covariance_types is None:
        known = {"auto": "calinski_harabasz", "calinski_harabasz": "calinski_harabasz", "silhouette": "silhouette"}
        criterion, sign = choose(criterion, "criterion", known), -1
        variants = [estimator]
        entries = _kmeans_entries(estimator, matrix, counts, criterion, sample_weight)
    else:
        raise ValueError(
            f"estimator must be a GaussianMixture, or a KMeans without covariance_types, not {estimator!r}."
        )

    scores: dict[int, float] = {}
    best: tuple[tuple[float, int], _Entry] | None = None
    with estimator._progress() as progress:
        for k, entry in entries if progress is None else progress.count(entries, len(counts) * len(variants), _status):
            scores[k] = sign * min(sign * entry.score, sign * scores.get(k, sign * math.inf))
            if best is None or (sign * entry.score, k) < best[0]:
                best = (sign * entry.score, k), entry
    assert best is not None
    (_, best_k), (_, parameters, state) = best
    model = estimator._unfitted(**parameters)
    model._conclude(state, model._columns(X, matrix))
    return Selection(best_k, model, scores, criterion)
