"""The mini-batch k-means estimator."""

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._assignment import prediction
from .._centers.metrics import Metric
from .._centers.rules import means, medians
from .._data.arrays import FLOAT64, as_parameter, as_weights, common_dtype, naming_columns, weighted_sum
from .._data.charts import Chart
from .._data.points import Points
from .._data.sampling import draw_evenly
from .._data.validation import required
from .._io.blocks import RowBlock
from .._kmeans.minibatch import Averages, Learner, MiniBatchSolver
from .._kmeans.problem import validated
from .._kmeans.settings import KMeansSettings, as_start
from .._loop import Loop
from .._options import (
    Seed,
    as_count,
    as_flag,
    as_generator,
    as_non_negative,
    as_workers,
    count_weighted,
    require_enough_rows,
)
from .._progress import Progress
from .._seeding.pass_samples import draw_sample
from .._warn import warn
from .base import Data, Shapes
from .batches import Batch, joined, restored_rows
from .centers import CenterEstimator, too_few_distinct_rows

# With fewer rows than this many first samples, refining that sample would be most of the fit.
_SEARCH_FROM_SAMPLES = 64
_ROWS_PER_MEDIAN = 16  # An average of the medians of fewer rows would drift towards the mean.
_ROWS_FOR_SCALES = 256


def _users_centers(averages: Averages, metric: Metric, dtype: np.dtype) -> np.ndarray:
    if metric.chart is None:
        return averages.centers(dtype, metric.unit_rows).copy()
    centers = metric.chart.users_centers(averages.centers(FLOAT64, metric.unit_rows))
    return centers.astype(FLOAT64 if metric.is_curved else dtype)


class MiniBatchKMeans(CenterEstimator):
    """k-means from random batches, or from batches that are each seen once.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : {"euclidean", "manhattan", "cosine", "geographic"}, default="euclidean"
        A Manhattan centre is the running average of its batches' medians.
    scale, missing
        As for `KMeans`. `partial_fit` learns the scales from the rows that give the first centres.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable, default="k-means++"
        Unless it is an array, it starts a `KMeans` fit on a sample, which gives the first centres.
    max_iter : int, default=100
        The most rows to draw, in multiples of their number.
    batch_size : int, default=1024
        `fit` raises it to 16 rows a cluster for medians, and to two entries a column for sparse input.
    verbose : int, default=0
        Show a progress bar.
    compute_labels : bool, default=True
        Whether to end with a pass that sets `labels_` and an exact `inertia_`.
    random_state : int, Generator, RandomState or None, default=None
    tol : float, default=0.0
        Stop when a step moves the centres by no more than this share of a row's cost.
    max_no_improvement : int or None, default=10
        Stop after this many steps in which the smoothed cost does not fall.
    init_size : int or None, default=None
        Rows in the first sample. None is three batches, or 32 a cluster if that is more.
    n_init : int or "auto", default="auto"
        Starts to try on that sample. "auto" is 3 for "random" or a callable, and otherwise 1.
    reassignment_ratio : float, default=0.01
        When a centre has less than this share of the heaviest one's weight, or a batch costs far more
        than usual, centres move to costly rows if that gains more than it loses. 0 turns this off.
    n_threads : int or None, default=None

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        After `partial_fit`, those of the batch. Not set for a stream or a Dask collection.
    inertia_ : float
        Estimated from the batches if `compute_labels` is false.
    n_iter_ : int
    n_steps_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
    """

    _averages: Averages | None  # As the metric's chart sees them.
    _pending: Batch | None  # Rows that were too few to start from, or to take medians of.
    _rng: np.random.Generator

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        scale: str | None = None,
        missing: str = "error",
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Seed = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.scale = scale
        self.missing = missing
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.n_threads = n_threads

    @naming_columns
    def fit(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster random batches of the rows of `X`. `y` is ignored."""
        with self._progress() as progress:
            self._set(self._fitted(X, sample_weight, progress))
        return self

    def partial_fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one step with these rows. A batch that is refused leaves the model as it was."""
        batch, columns = self._batch(X, sample_weight)
        rng = getattr(self, "_rng", None) or as_generator(self.random_state)
        averages, rows = self._present_averages(), joined(getattr(self, "_pending", None), batch)
        metric = self._learned_metric(RowBlock(rows.X, 0, rows.weights)) if averages is None else self._metric(rows.X)
        learner, n_clusters = self._learner(metric, rng), as_count(self.n_clusters, "n_clusters")
        n_rows, pending = np.count_nonzero(rows.weights), None
        if averages is None and (isinstance(self.init, str) or callable(self.init)):
            provisional = self._first_averages(*rows, metric, rng)
            enough = 3 * n_clusters if self.scale is None else max(3 * n_clusters, _ROWS_FOR_SCALES)
            averages, pending = (None, rows) if n_rows < enough else (provisional, None)
        else:
            provisional = averages = averages or self._first_averages(*rows, metric, rng)
            if learner.rule is medians and n_rows < _ROWS_PER_MEDIAN * n_clusters:
                pending = rows
            else:
                points, scale = self._points(*rows, metric, averages.means if metric.chart is None else None)
                if points is not None:
                    absorbed = learner.absorb(averages.scaled(scale, learner.norm), points)[0]
                    provisional = averages = absorbed.scaled(1 / scale, learner.norm)
        dtype = common_dtype(np.asarray(self.cluster_centers_) if hasattr(self, "cluster_centers_") else batch.X)
        attributes = self._outcome(provisional, metric, dtype, batch, batch.weights.sum())
        attributes["n_steps_"] = getattr(self, "n_steps_", 0) + 1
        self._set(attributes | columns | {"_averages": averages, "_pending": pending, "_rng": rng})
        return self

    def _present_averages(self) -> Averages | None:
        """With any edit that the user has made to `cluster_centers_`."""
        averages, metric = getattr(self, "_averages", None), self._metric()
        if averages is None:
            return None
        centers = as_start(self.cluster_centers_, "cluster_centers_", len(averages.means), self.n_features_in_)
        dtype = common_dtype(np.asarray(self.cluster_centers_))
        if metric.chart is None:
            return averages.moved_to(centers.astype(dtype), metric.unit_rows)
        is_unchanged = np.array_equal(centers, _users_centers(averages, metric, dtype))
        return averages if is_unchanged else averages.moved_to(metric.chart.centers(centers), metric.unit_rows)

    def _renumbered(self, order: np.ndarray) -> dict[str, Any]:
        averages = getattr(self, "_averages", None)
        averages = averages and averages.reordered(order)
        return super()._renumbered(order) | {"_averages": averages}

    def _learner(self, metric: Metric, rng: np.random.Generator) -> Learner:
        ratio = as_non_negative(self.reassignment_ratio, "reassignment_ratio")
        return Learner(metric.norm, means if metric.unit_rows else metric.center_rule, ratio, rng)

    def _points(
        self, X: np.ndarray, weights: np.ndarray | None, metric: Metric, centers: np.ndarray | None
    ) -> tuple[Points | None, float]:
        return validated(X, weights, metric, as_workers(self.n_threads), centers)[:2]

    def _first_averages(
        self,
        X: np.ndarray,
        weights: np.ndarray | None,
        metric: Metric,
        rng: np.random.Generator,
        search: bool = True,
        max_iter: int = 300,
    ) -> Averages:
        """The given centres, or those of a k-means fit. With fewer rows than clusters, some repeat."""
        n_clusters, n_rows = self.n_clusters, count_weighted(X, weights)
        settings = KMeansSettings.checked(
            X.shape[1],
            n_clusters=n_clusters,
            metric=metric,
            init=self.init,
            n_init=self.n_init,
            n_random_starts=3,
            refine="auto" if search else None,
            tol=1e-2,
            max_iter=max_iter,
            random_state=rng,
            n_threads=self.n_threads,
        )
        chart = metric.chart or Chart()
        if settings.given_centers is not None:
            start = chart.centers(settings.given_centers)
            start = prediction.unit_centers(start, start.dtype, as_workers(1)) if metric.unit_rows else start
            return Averages(start.copy(), np.zeros(n_clusters), math.inf, 0)
        loop = settings._replace(n_clusters=min(n_clusters, n_rows)).loop(X, weights)
        centers, _, sizes, inertia, _ = loop.run().solver.model()
        centers, every_size = (
            chart.centers(centers.astype(np.float64)),
            np.pad(1.0 * sizes, (0, n_clusters - len(sizes))),
        )
        usual_cost = inertia / (sizes.sum() * metric.cost_factor * chart.cost_factor)
        return Averages(np.resize(centers, (n_clusters, centers.shape[1])), every_size, usual_cost, 0)

    def _fit_rows(
        self,
        X: np.ndarray,
        weights: np.ndarray | None,
        metric: Metric,
        rng: np.random.Generator,
        search: bool,
        progress: Progress | None,
    ) -> tuple[Averages, int]:
        """The result of a whole fit, and its number of passes."""
        n_clusters, batch_size = as_count(self.n_clusters, "n_clusters"), as_count(self.batch_size, "batch_size")
        patience = (
            None if self.max_no_improvement is None else as_count(self.max_no_improvement, "max_no_improvement", 0)
        )
        init_size = (
            max(3 * batch_size, 32 * n_clusters) if self.init_size is None else as_count(self.init_size, "init_size")
        )
        tol, learner = as_non_negative(self.tol, "tol"), self._learner(metric, rng)
        max_iter = as_count(self.max_iter, "max_iter")
        if init_size < n_clusters:
            reason = (
                f"init_size={init_size} should be larger than n_clusters={n_clusters}, so {3 * n_clusters} is used."
            )
            warn(reason, RuntimeWarning)
        require_enough_rows(len(X), count_weighted(X, weights), n_clusters, "n_clusters")
        counted, scale = self._points(X, weights, metric, None)
        points = required(counted)
        init_size = max(init_size, 3 * n_clusters)
        drawn = points.source_rows(draw_evenly(points, init_size, rng))
        first_rows = np.arange(len(X)) if len(X) <= init_size else drawn
        first = self._first_averages(
            X[first_rows],
            weights if len(X) <= init_size else None,
            metric,
            rng,
            search or len(X) >= _SEARCH_FROM_SAMPLES * init_size,
            max_iter * max(1, len(X) // init_size),
        )
        if len(X) > init_size and first.usual_cost < math.inf and not first.weights.all():
            # So few rows differ that batches would miss them too. A full fit merges the repeats, and is quick.
            first = self._first_averages(X, weights, metric, rng)
        # Batches are drawn by weight and then count each row once, so the first centres must count likewise.
        first = first._replace(weights=first.weights * (min(init_size, len(X)) / (first.weights.sum() or 1)))
        batch_size = max(batch_size, _ROWS_PER_MEDIAN * n_clusters) if learner.rule is medians else batch_size
        if points.sparse:
            # A step touches every column of every centre, so a batch must have enough entries to pay for that.
            batch_size = max(batch_size, int(2 * points.n_columns / max(points.entries_per_row, 1)))
        batch_size = min(batch_size, len(X))
        solver = MiniBatchSolver(learner, first.scaled(scale, learner.norm), points, batch_size, tol, patience)
        Loop([lambda: solver], max_iter * len(X) // batch_size).run(progress)
        state = learner.without_idle_centers(solver.state, points)
        if learner.reassignment_ratio and not state.weights.all():
            warn(too_few_distinct_rows(np.count_nonzero(state.weights), n_clusters), self._convergence_warning)
        return state.scaled(1 / scale, learner.norm), math.ceil(state.n_steps * batch_size / len(X))

    def _outcome(
        self, averages: Averages, metric: Metric, dtype: np.dtype, rows: Batch | None, total_weight: float
    ) -> dict[str, Any]:
        centers = _users_centers(averages, metric, dtype)
        estimate = averages.usual_cost * metric.cost_factor * (metric.chart or Chart()).cost_factor * total_weight
        attributes = {"cluster_centers_": centers, "inertia_": estimate} | self._scales(metric)
        wants_labels = as_flag(self.compute_labels, "compute_labels")
        if rows is None or (not wants_labels and averages.usual_cost < math.inf):
            return attributes | {"labels_": None}
        labels, found = prediction.assign(rows.X, centers, metric, as_workers(self.n_threads))
        inertia = weighted_sum(metric.costs(found), rows.weights)[0]
        return attributes | {"labels_": labels if wants_labels else None, "inertia_": inertia}

    def _fitted(self, X: Any, sample_weight: Any, progress: Progress | None) -> dict[str, Any]:
        blocks = self._blocks(X, sample_weight)
        rng, n_clusters = as_generator(self.random_state), as_count(self.n_clusters, "n_clusters")
        if blocks is None:
            matrix = self._matrix(X)
            rows = Batch(matrix, as_weights(sample_weight, len(matrix)))
            columns, metric = self._columns(X, matrix), self._learned_metric(RowBlock(matrix, 0, rows.weights))
            total_weight = len(matrix) if rows.weights is None else rows.weights.sum()
        else:
            metric, passes = self._metric_passes(blocks)
            rows = Batch(*draw_sample(passes.in_range()[0], metric.norm, n_clusters, rng))
            columns, total_weight = self._pass_columns(blocks, passes), passes.total_weight
        averages, n_iter = self._fit_rows(*rows, metric, rng, blocks is not None, progress)
        attributes = self._outcome(
            averages, metric, common_dtype(rows.X), rows if blocks is None else None, total_weight
        )
        if blocks is not None and self.compute_labels:
            scorer = copy.copy(self)
            scorer._set(columns | attributes)
            attributes["inertia_"] = -scorer.score(X, sample_weight=sample_weight)
        state = {"_averages": averages, "_pending": None, "_rng": np.random.default_rng(rng.integers(2**62))}
        return attributes | columns | state | {"n_iter_": n_iter, "n_steps_": averages.n_steps}

    def _state(self) -> dict[str, Any]:
        averages, pending, rng = (getattr(self, name, None) for name in ("_averages", "_pending", "_rng"))
        return {"averages": averages and averages._asdict(), "pending": pending, "rng": rng}

    def _restored_state(self, state: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
        saved, shape = state["averages"], (self._metric().chart or Chart()).centers(self.cluster_centers_).shape
        averages = saved and Averages(
            as_parameter(saved["means"], "means", shape),
            as_parameter(saved["weights"], "weights", shape[:1]),
            float(saved["usual_cost"]),
            as_count(saved["n_steps"], "n_steps", 0),
            None if saved.get("unobserved") is None else as_parameter(saved["unobserved"], "unobserved", shape),
        )
        rng = state["rng"] and as_generator(state["rng"])
        pending = restored_rows(state["pending"], self.n_features_in_, sparse=True)
        return {"_averages": averages, "_pending": pending, "_rng": rng}
