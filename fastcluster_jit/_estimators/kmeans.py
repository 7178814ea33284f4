"""The k-means estimator."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._centers.rules import CenterRule, means
from .._data.arrays import as_weights
from .._data.options import Seed, as_count, as_generator, as_non_negative, as_workers, choose
from .._io.blocks import Blocks
from .._io.passes import Passes
from .._kmeans.problem import Clustering, Problem, Units
from .._kmeans.refinement import REFINEMENTS, Recipe
from .._kmeans.solver import KMeansSolver
from .._kmeans.starts import prepared_starts
from .._lloyd.pass_lloyd import PassLloyd
from .._loop import Loop, State
from .._seeding import plusplus
from .._seeding.pass_samples import draw_sample
from .._warn import warn
from .base import Data
from .centers import CenterEstimator, as_start, called_init, check_unused_options, too_few_distinct_rows
from .iterative import IterativeEstimator

_SEEDERS = {"k-means++": plusplus.plusplus_rows, "random": plusplus.random_rows}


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

    def fit(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, which may be sparse. `y` is ignored."""
        self._fit(X, sample_weight)
        return self

    def iterate(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> Iterator[KMeansStep]:
        """Fit as `fit` does, yielding after each iteration. The estimator is fitted from the first on."""
        return self._iterate(X, sample_weight)

    def _rule(self) -> CenterRule:
        metric = self._metric()
        rules = {"auto": metric.center_rule, "mean": metric.center_rule if metric.unit_rows else means}
        return choose(self.center, "center", rules)

    def _limits(self) -> tuple[float, int]:
        check_unused_options(self)
        return as_non_negative(self.tol, "tol"), as_count(self.max_iter, "max_iter")

    def _given_start(self, n_columns: int) -> np.ndarray | None:
        if isinstance(self.init, str | None) or callable(self.init):
            return None
        return as_start(self.init, "init", as_count(self.n_clusters, "n_clusters"), n_columns)

    def _n_starts(self, start: np.ndarray | None) -> int:
        if isinstance(self.n_init, str) and self.n_init == "auto":
            return 1 if start is not None or self.init == "k-means++" else 10
        n_starts = as_count(self.n_init, "n_init")
        if start is not None and n_starts > 1:
            reason = f"Explicit initial center position passed: performing only one init, and not n_init={n_starts}."
            warn(reason, RuntimeWarning)
        return n_starts if start is None else 1

    def _recipe(
        self, matrix: np.ndarray, sample_weight: Any, start: np.ndarray | None = None
    ) -> tuple[Problem, Recipe]:
        n_clusters = as_count(self.n_clusters, "n_clusters")
        metric, rule, limits = self._metric(), self._rule(), self._limits()
        rng, weights = as_generator(self.random_state), as_weights(sample_weight, len(matrix))
        problem = Problem(matrix, weights, metric, n_clusters, as_workers(self.n_threads), start)
        return problem, Recipe(problem.layout, n_clusters, problem.rule(rule), rule is metric.center_rule, *limits, rng)

    def _loop(self, matrix: np.ndarray, sample_weight: Any) -> Loop[Clustering]:
        init, start = self.init, self._given_start(matrix.shape[1])
        seeder = choose(init, "init", _SEEDERS) if isinstance(init, str | None) else None
        begin = choose(self.refine, "refine", REFINEMENTS)
        begin = Recipe.plain if start is not None and begin is Recipe.automatic else begin
        n_starts = self._n_starts(start)
        problem, recipe = self._recipe(matrix, sample_weight, start)

        def users_centers(layout: Any, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
            if start is not None:
                return problem.from_user(start)
            return problem.from_user(called_init(init, matrix, n_clusters, rng))

        def solver(recipe: Recipe) -> KMeansSolver:
            return KMeansSolver.of(problem, recipe, begin(recipe, seeder or users_centers))

        # A user's function may not be safe to call from two threads.
        solvers = prepared_starts(recipe, n_starts, solver) if seeder else map(solver, [recipe] * n_starts)
        return Loop(solvers.__next__, n_starts, recipe.max_iter)

    def _pass_loop(self, blocks: Blocks) -> tuple[Loop[Clustering], Passes]:
        """Starts and searches run on a sample of all the blocks. The best then converges on every row."""
        n_clusters, metric, rule = as_count(self.n_clusters, "n_clusters"), self._metric(), self._rule()
        (tol, max_iter), rng = self._limits(), as_generator(self.random_state)
        searches = choose(self.refine, "refine", REFINEMENTS) is Recipe.thorough
        given = self._passes(blocks, n_clusters, "n_clusters", metric.unit_rows)
        start = self._given_start(given.n_columns)
        passes, scale = given.in_range(start)
        if start is None or searches:
            sampler = copy.copy(self)
            sampler.random_state = rng
            start = sampler._loop(*draw_sample(passes, metric.norm, n_clusters, rng)).finish().solver.model().centers
        units = Units(metric, passes, scale, passes.source_dtype, blocks.has_weights, passes.zero_row_weight)
        begin = functools.partial(
            PassLloyd, passes, metric.norm, units.rule(rule), tol=tol, descends=rule is metric.center_rule
        )
        path = [units.from_user(start)]
        return Loop(lambda: KMeansSolver(units, begin, path), 1, max_iter), passes

    def _attributes(self, state: State[Clustering]) -> dict[str, Any]:
        return self._described(state.solver.model())

    def _step(self, state: State[Clustering]) -> KMeansStep:
        labels = getattr(self, "labels_", None)
        return KMeansStep(self.n_iter_, self.inertia_, self.converged_, self.cluster_centers_, labels, state.start)

    def _concerns(self, state: State[Any]) -> Iterator[str]:
        yield from super()._concerns(state)
        n_found = np.count_nonzero(state.solver.run.cluster_weights())  # type: ignore[attr-defined]
        if n_found < self.n_clusters and state.solver.converged:
            yield too_few_distinct_rows(n_found, self.n_clusters)
