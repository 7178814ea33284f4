"""The bisecting k-means estimator."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._assignment import prediction
from .._data.arrays import as_parameter, as_weights, naming_columns
from .._data.members import list_members
from .._data.points import Points
from .._distances.kernels.norms import Norm
from .._io.blocks import RowBlock
from .._kmeans.problem import Problem
from .._kmeans.settings import called_init
from .._lloyd.lloyd import to_source_order
from .._loop import Loop
from .._options import Seed, as_count, as_generator, as_non_negative, as_workers, choose
from .._tree.bisecting import Bisection
from .._tree.branching import Brancher, Branching, Siblings, automatic_branches, plusplus_seeds, random_seeds
from .._tree.splits import Splitter, plusplus_pairs, random_pairs
from .._tree.trees import Tree, descend
from .._warn import warn
from .base import Shapes
from .centers import CenterEstimator, check_unused_options, too_few_distinct_rows

_SEEDERS = {"random": (random_pairs, random_seeds), "k-means++": (plusplus_pairs, plusplus_seeds)}
_BY_SIZE = {"biggest_inertia": False, "largest_cluster": True}


class _UsersInit(NamedTuple):
    init: Any
    X: np.ndarray
    problem: Problem

    def _centers(self, points: Points, parents: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        members, ends = list_members(points, parents, len(counts))
        clusters = zip(np.split(points.source_rows(members), ends[1:-1]), counts.tolist(), strict=True)
        found = [called_init(self.init, self.X[rows], count, rng) for rows, count in clusters]
        return np.concatenate(list(map(self.problem.from_user, found)))

    def pairs(
        self, points: Points, norm: Norm, parents: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        return self._centers(points, parents, np.full(count, 2), rng).reshape(count, 2, -1)

    def seeds(self, siblings: Siblings, rng: np.random.Generator) -> np.ndarray:
        return self._centers(siblings.points, siblings.parents, siblings.counts, rng)


class BisectingKMeans(CenterEstimator):
    """k-means by cutting the worst cluster in two until there are enough. Its time grows with ``log(n_clusters)``.

    `predict` follows the same cuts, so it gives `labels_` again, which is not always the nearest centre.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : {"euclidean", "manhattan", "cosine", "geographic"}, default="euclidean"
    scale, missing
        As for `KMeans`.
    n_branches : int or "auto", default=2
        The most parts that a cluster is cut into. With more than 2, the tree grows a level at a time, and clusters
        get parts in proportion to their costs. "auto" makes about two levels, which is quickest for a large k.
    init : {"random", "k-means++"} or callable, default="random"
        How each cut begins. A callable is called as ``init(rows, n_parts, random_state=...)``.
    n_init : int, default=1
        Starts to try for each cut.
    random_state : int, Generator, RandomState or None, default=None
    max_iter : int, default=300
        For each cut.
    verbose : int, default=0
        Show a progress bar.
    tol : float, default=1e-4
        A cut ends when its centres' squared shifts average at most this share of their rows' mean squared distance.
        With more than two branches, a level ends when an iteration saves less than ``2 * sqrt(tol)`` of its cost.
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
        scale: str | None = None,
        missing: str = "error",
        n_branches: int | str = 2,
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
        self.scale = scale
        self.missing = missing
        self.n_branches = n_branches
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
        workers = as_workers(self.n_threads)
        automatic = isinstance(self.n_branches, str) and self.n_branches == "auto"
        n_branches = automatic_branches(n_clusters) if automatic else as_count(self.n_branches, "n_branches", 2)
        seeders = None if callable(self.init) else choose(self.init, "init", _SEEDERS)
        limits = as_count(self.n_init, "n_init"), as_non_negative(self.tol, "tol"), as_count(self.max_iter, "max_iter")
        by_size, rng = choose(self.bisecting_strategy, "bisecting_strategy", _BY_SIZE), as_generator(self.random_state)
        with self._progress() as progress:
            matrix = self._matrix(X)
            weights = as_weights(sample_weight, len(matrix))
            metric = self._learned_metric(RowBlock(matrix, 0, weights))
            problem = Problem(matrix, weights, metric, n_clusters, workers, keep_rows=seeders is None)
            users = _UsersInit(self.init, matrix, problem)
            pairs, seeds = seeders or (users.pairs, users.seeds)
            norm, rule = metric.norm, problem.rule(metric.center_rule)
            solver: Bisection | Branching
            if n_branches == 2:
                splitter = Splitter(norm, rule, pairs, *limits, by_size, rng)
                solver = Bisection(problem.points, splitter, n_clusters, problem.inertia)
            else:
                brancher = Brancher(norm, rule, seeds, *limits, by_size, rng)
                solver = Branching(problem.points, brancher, n_clusters, n_branches, problem.inertia)
            Loop([lambda: solver], solver.most_steps).run(progress)

        tree, labels, centers, sizes = solver.model()
        tree = tree._replace(centers=problem.to_user(tree.centers))
        found = problem.summary(centers, sizes, solver.loss())
        if metric.chart is None:
            labels = problem.every_label(
                to_source_order(problem.points, labels), lambda rows: descend(rows, tree, metric, workers)
            )
        else:  # The tree is rounded in the user's units, and `predict` must repeat the labels.
            labels = descend(matrix, tree, metric, workers)
            found = problem.recounted(
                found, labels, prediction.distances_to_own(matrix, found.centers, metric, workers, labels)
            )
        if not sizes.all():
            concern = too_few_distinct_rows(np.count_nonzero(sizes), n_clusters)
            warn(concern, self._convergence_warning)
        attributes = self._described(found._replace(labels=labels)) | self._columns(X, matrix)
        self._set(attributes | {"n_iter_": max(solver.n_iter, 1), "_tree": tree})
        return self

    def _labels(self, matrix: np.ndarray) -> np.ndarray:
        return descend(matrix, self._tree, self._metric(matrix), as_workers(self.n_threads))

    def _renumbered(self, order: np.ndarray) -> dict[str, Any]:
        children = self._tree.children.copy()
        children[children < 0] = ~order.argsort()[~children[children < 0]]
        return super()._renumbered(order) | {"_tree": self._tree._replace(children=children)}

    def _state(self) -> dict[str, Any]:
        return {
            "tree_centers": self._tree.centers,
            "tree_children": self._tree.children,
            "tree_widths": self._tree.widths,
        }

    def _restored_state(self, state: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
        centers, children = state["tree_centers"], state["tree_children"]
        as_parameter(centers, "tree_centers", (len(children), self.n_features_in_))
        nodes, n_clusters = np.arange(len(children)), len(self.cluster_centers_)
        widths = state.get("tree_widths")
        counts = np.where(children < 0, 0, 2) if widths is None else as_parameter(widths, "tree_widths", children.shape)
        # Children come after their parent, so every descent ends.
        forks = (nodes < children) & (counts >= 1) & (children + counts <= len(children))
        sound = np.where(children < 0, (~children < n_clusters) & (counts == 0), forks)
        if not (children.ndim == 1 and len(children) and sound.all()):
            raise ValueError("tree_children does not describe a tree")
        return {"_tree": Tree(centers, children.astype(np.int32), None if widths is None else widths.astype(np.int32))}
