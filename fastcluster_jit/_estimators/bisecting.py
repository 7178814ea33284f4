"""The bisecting k-means estimator."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import as_parameter, as_weights, naming_columns
from .._data.options import Seed, as_count, as_generator, as_non_negative, as_workers, choose
from .._data.points import Points
from .._distances.kernels.norms import Norm
from .._kmeans.problem import Problem
from .._kmeans.settings import called_init
from .._lloyd.lloyd import to_source_order
from .._loop import Loop
from .._tree.bisecting import Bisection, Tree, descend
from .._tree.splits import Splitter, plusplus_pairs, random_pairs
from .._warn import warn
from .base import Shapes
from .centers import CenterEstimator, check_unused_options, too_few_distinct_rows

_SEEDERS = {"random": random_pairs, "k-means++": plusplus_pairs}
_BY_SIZE = {"biggest_inertia": False, "largest_cluster": True}


def _users_pairs(
    init: Any, problem: Problem, points: Points, norm: Norm, parents: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    clusters = np.split(points.source_rows(np.arange(points.size)), np.cumsum(np.bincount(parents))[:-1])
    return np.array([problem.from_user(called_init(init, points.source[rows], 2, rng)) for rows in clusters])


class BisectingKMeans(CenterEstimator):
    """k-means by cutting the worst cluster in two until there are enough. Its time grows with ``log(n_clusters)``.

    `predict` follows the same cuts, so it gives `labels_` again, which is not always the nearest centre.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
    init : {"random", "k-means++"} or callable, default="random"
        How each cut begins. A callable is called as ``init(rows, 2, random_state=...)``.
    n_init : int, default=1
        Starts to try for each cut.
    random_state : int, Generator, RandomState or None, default=None
    max_iter : int, default=300
        For each cut.
    verbose : int, default=0
        Show a progress bar.
    tol : float, default=1e-4
        A cut ends when its centres' squared shifts average at most this share of their rows' mean squared distance.
    copy_x : bool, default=True
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        These two have no effect, and `X` is never changed.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Whether the cluster to cut is the one with the greatest cost, or the greatest weight.
    n_threads : int or None, default=None

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
    cluster_sizes_ : ndarray of shape (n_clusters,)
    n_iter_ : int
        The most iterations that any cut took.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
    """

    _tree: Tree

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        init: str | Callable[..., ArrayLike] = "random",
        n_init: int = 1,
        random_state: Seed = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.n_threads = n_threads

    @naming_columns
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, which must be in memory. `y` is ignored."""
        check_unused_options(self)
        n_clusters = as_count(self.n_clusters, "n_clusters")
        metric, workers = self._metric(), as_workers(self.n_threads)
        seeder = None if callable(self.init) else choose(self.init, "init", _SEEDERS)
        limits = as_count(self.n_init, "n_init"), as_non_negative(self.tol, "tol"), as_count(self.max_iter, "max_iter")
        by_size, rng = choose(self.bisecting_strategy, "bisecting_strategy", _BY_SIZE), as_generator(self.random_state)
        with self._progress() as progress:
            matrix = self._matrix(X)
            weights = as_weights(sample_weight, len(matrix))
            problem = Problem(matrix, weights, metric, n_clusters, workers, keep_rows=seeder is None)
            seed = seeder or functools.partial(_users_pairs, self.init, problem)
            splitter = Splitter(metric.norm, problem.rule(metric.center_rule), seed, *limits, by_size, rng)
            solver = Bisection(problem.points, splitter, n_clusters, problem.inertia)
            Loop([lambda: solver], solver.most_steps).run(progress)

        tree, labels, centers, sizes = solver.model()
        tree = tree._replace(centers=problem.to_user(tree.centers))
        found = problem.summary(centers, sizes, solver.loss())
        labels = problem.every_label(
            to_source_order(problem.points, labels), lambda rows: descend(rows, tree, metric, workers)
        )
        if not sizes.all():
            concern = too_few_distinct_rows(np.count_nonzero(sizes), n_clusters)
            warn(concern, self._convergence_warning)
        attributes = self._described(found._replace(labels=labels)) | self._columns(X, matrix)
        self._set(attributes | {"n_iter_": max(solver.n_iter, 1), "_tree": tree})
        return self

    def _labels(self, matrix: np.ndarray) -> np.ndarray:
        return descend(matrix, self._tree, self._metric(), as_workers(self.n_threads))

    def _state(self) -> dict[str, Any]:
        return {"tree_centers": self._tree.centers, "tree_children": self._tree.children}

    def _restored_state(self, state: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
        centers, children = state["tree_centers"], state["tree_children"]
        as_parameter(centers, "tree_centers", (len(children), self.n_features_in_))
        nodes, n_clusters = np.arange(len(children)), len(self.cluster_centers_)
        # Children come after their parent, so every descent ends.
        sound = np.where(children < 0, ~children < n_clusters, (nodes < children) & (children < len(children) - 1))
        if not (children.ndim == 1 and len(children) and sound.all()):
            raise ValueError("tree_children does not describe a tree")
        return {"_tree": Tree(centers, children.astype(np.int32))}
