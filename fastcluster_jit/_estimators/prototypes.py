"""The k-prototypes and k-modes estimators (Huang 1998)."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._centers.metrics import Metric
from .._centers.rules import means
from .._data.arrays import as_weights, naming_columns
from .._data.categories import Coding, Table
from .._data.charts import Columns
from .._data.kernels.columns import CODE_UNIT
from .._distances.kernels.norms import Mixed
from .._evaluation.profiles import Profile
from .._io.blocks import Blocks, RowBlock
from .._io.survey import SCALERS, robust_scales, survey
from .._io.tables import select_columns
from .._kmeans.problem import Clustering
from .._kmeans.settings import KMeansSettings
from .._loop import Loop, State
from .._options import Seed, as_non_negative, as_thread_count, choose
from .._runtime.threads import Workers
from .base import Shapes
from .centers import CenterEstimator, too_few_distinct_rows
from .iterative import IterativeEstimator


def _mixed_metric(categorical: np.ndarray, gamma: float) -> Metric:
    return Metric(Mixed(math.sqrt(gamma)), means, chart=Columns(categorical=categorical))


class KPrototypes(CenterEstimator, IterativeEstimator):
    """k-means for tables of numbers and categories.

    A row costs the squared distance of its numbers, plus `gamma` for each category that differs from its centre's.
    A centre has its rows' means and their commonest categories. A category that `fit` did not see matches nothing.

    Parameters
    ----------
    n_clusters : int, default=8
    gamma : float or None, default=None
        None is half of the mean standard deviation of the numbers, after `scale`, or 1 if they have no spread.
    categorical : sequence of positions or names, default=None
        Columns to take as categories, beside those of text, flags and a frame's categorical type.
    scale, missing
        As for `KMeans`. Only numbers are scaled.
    init : {"k-means++", "random"} or array of shape (n_clusters, n_features), default="k-means++"
    n_init, max_iter, tol, refine, random_state, n_threads, verbose
        As for `KMeans`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        With the categories' own values. It holds objects unless all of those are numbers.
    categorical_ : ndarray of shape (n_features,)
        Whether each column holds categories.
    categories_ : list of ndarray
        The values that each such column had, in order.
    gamma_ : float
    labels_, inertia_, cluster_sizes_, column_offsets_, column_scales_, n_iter_, converged_
        As for `KMeans`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
    """

    categorical_: np.ndarray
    categories_: list[np.ndarray]
    gamma_: float
    _takes_sparse = False

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        gamma: float | None = None,
        categorical: Sequence[int | str] | None = None,
        scale: str | None = None,
        missing: str = "error",
        init: str | ArrayLike = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        refine: str | None = "auto",
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.gamma = gamma
        self.categorical = categorical
        self.scale = scale
        self._keep(n_clusters, missing, init, n_init, max_iter, tol, refine, random_state, n_threads, verbose)

    def _keep(
        self,
        n_clusters: Any,
        missing: Any,
        init: Any,
        n_init: Any,
        max_iter: Any,
        tol: Any,
        refine: Any,
        random_state: Any,
        n_threads: Any,
        verbose: Any,
    ) -> None:
        self.n_clusters, self.missing, self.init, self.n_init, self.max_iter = (
            n_clusters,
            missing,
            init,
            n_init,
            max_iter,
        )
        self.tol, self.refine, self.random_state, self.n_threads, self.verbose = (
            tol,
            refine,
            random_state,
            n_threads,
            verbose,
        )

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None, categorical: Any = None) -> Self:
        """Cluster the rows of `X`, which must be in memory. `categorical` takes the place of the parameter."""
        with self._progress() as progress:
            loop, columns = self._mixed_loop(X, sample_weight, self.categorical if categorical is None else categorical)
            best = loop.run(progress)
        self._conclude(best, columns)
        return self

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None, categorical: Any = None
    ) -> np.ndarray:
        """Fit, and return each row's label."""
        return self.fit(X, y, sample_weight, categorical).labels_

    def _which_are_categorical(self, table: Table, named: Any) -> np.ndarray:
        # An array of text has its numbers as text too, so only the user can say which they are.
        flags = np.array(
            [table.holds_categories(at) and not (table.is_text and named is not None) for at in range(table.shape[1])]
        )
        given = np.array([] if named is None else named, object, ndmin=1).tolist()
        if len(given) == len(flags) and all(isinstance(each, bool) for each in given):
            return flags | given
        given = [each + len(flags) if isinstance(each, int) and -len(flags) <= each < 0 else each for each in given]
        flags[select_columns(table.names or list(map(str, range(len(flags)))), given) if given else []] = True
        return flags

    def _blocks(self, X: Any, sample_weight: Any) -> Blocks | None:
        return None  # `Table` refuses them.

    @naming_columns
    def _mixed_loop(self, X: Any, sample_weight: Any, categorical: Any) -> tuple[Loop[Any], dict[str, Any]]:
        table = Table(X)
        coding, matrix = Coding.learned(table, self._which_are_categorical(table, categorical))
        weights, numeric = as_weights(sample_weight, len(matrix)), ~coding.categorical
        scaler = choose(self.scale, "scale", SCALERS)
        found = survey(
            RowBlock(matrix, 0, weights), as_thread_count(self.n_threads), self._ignores_gaps(), scaler is robust_scales
        )
        offsets, scales = (0.0, 1.0) if scaler is None else scaler(found)
        spread = (found.moments.deviations[0] / scales)[numeric].sum() / max(numeric.sum(), 1)
        gamma = float(spread / 2 or 1) if self.gamma is None else as_non_negative(self.gamma, "gamma")
        if gamma > 1e30:
            raise ValueError(f"gamma must be at most 1e30, not {gamma:g}. Rescale the numbers.")
        metric = _mixed_metric(coding.categorical, gamma)
        metric = (
            metric if scaler is None else metric.scaled(np.where(numeric, offsets, 0), np.where(numeric, scales, 1))
        )
        settings = KMeansSettings.checked(
            matrix.shape[1],
            n_clusters=self.n_clusters,
            metric=metric.with_gaps(np.where(numeric, found.means, 0)) if found.has_gaps else metric,
            init=self.init if isinstance(self.init, str) else self._given_start(coding),
            n_init=self.n_init,
            refine=self.refine,
            tol=self.tol,
            max_iter=self.max_iter,
            random_state=self.random_state,
            n_threads=self.n_threads,
        )
        learned = {"categorical_": coding.categorical, "categories_": coding.levels, "gamma_": gamma}
        return settings.loop(matrix, weights), self._columns(X, matrix) | learned

    def _given_start(self, coding: Coding) -> np.ndarray:
        table = Table(self.init)
        if table.shape[1] != len(coding.categorical):
            raise ValueError(f"init has {table.shape[1]} columns, but X has {len(coding.categorical)}.")
        return coding.encode(table)

    def _attributes(self, state: State[Clustering]) -> dict[str, Any]:
        return self._described(state.solver.model())

    def _publish(self, state: State[Any], columns: dict[str, Any]) -> None:
        super()._publish(state, columns)
        self.cluster_centers_ = self._coding().decode(self.cluster_centers_)

    def _concerns(self, state: State[Any]) -> Iterator[str]:
        yield from super()._concerns(state)
        if (count := np.count_nonzero(state.solver.lloyd.cluster_weights())) < self.n_clusters:  # type: ignore[attr-defined]
            yield too_few_distinct_rows(count, self.n_clusters)

    def _coding(self) -> Coding:
        return Coding(self.categorical_, self.categories_)

    def _plain_metric(self) -> Metric:
        return _mixed_metric(self.categorical_, self.gamma_)

    def _matrix_like_fit(self, X: Any) -> np.ndarray:
        self._require_fitted()
        table = Table(X)
        self._require_same_columns(
            X, np.empty((0, table.shape[1])) if table.names else np.broadcast_to(0.0, table.shape)
        )
        return self._coding().encode(table)

    def _as_rows(self, shown_centers: np.ndarray) -> np.ndarray:
        return self._coding().encode(Table(shown_centers))

    def _centers(self) -> np.ndarray:
        return self._as_rows(self.cluster_centers_)

    def impute(self, X: Any) -> np.ndarray:
        """A copy of the rows whose gaps hold their centre's values."""
        filled, is_gap = super().impute(X), np.isnan(self._matrix_like_fit(X))
        shown = self._coding().decode(filled)
        table = Table(X)
        for at in np.flatnonzero(self.categorical_ & (filled < 0).any(axis=0)).tolist():  # Unseen categories.
            values, places = table.categories(at)
            shown = shown.astype(object)
            shown[~is_gap[:, at], at] = np.array(values, object)[places[~is_gap[:, at]]]
        return shown

    def _profile(self, block: RowBlock, labels: np.ndarray, workers: Workers) -> Profile:
        matches, codes = block.X.copy(), block.X[:, self.categorical_]
        matches[:, self.categorical_] = np.where(
            np.isnan(codes), np.nan, codes == self._centers()[:, self.categorical_][labels]
        )
        return super()._profile(block._replace(X=matches), labels, workers)

    def _usual_matches(self, X: Any, sample_weight: Any) -> np.ndarray:
        matrix, centers = self._matrix_like_fit(X), self._centers()
        weights, usual = as_weights(sample_weight, len(matrix)), np.full(centers.shape, np.nan)
        for at, levels in zip(np.flatnonzero(self.categorical_), self.categories_, strict=True):
            places = np.nan_to_num(matrix[:, at] / CODE_UNIT + 2).astype(np.intp)  # Gaps, and then unseen values.
            tallies = np.bincount(places, weights, len(levels) + 2)
            usual[:, at] = tallies[(centers[:, at] / CODE_UNIT + 2).astype(np.intp)] / (tallies[1:].sum() or 1)
        return usual

    def _shapes(self, attributes: dict[str, Any]) -> Shapes:
        shadow = copy.copy(self)
        shadow._set(attributes)
        if shadow.categorical_.dtype != bool or shadow.categorical_.shape != np.shape(shadow.cluster_centers_)[1:]:
            raise ValueError("categorical_ must have a flag for each column")
        shapes = CenterEstimator._shapes(shadow, attributes) | {"categorical_": (shadow.n_features_in_,), "gamma_": ()}
        shadow._centers()
        return {name: shape for name, shape in shapes.items() if name != "cluster_centers_"}


class KModes(KPrototypes):
    """`KPrototypes` for tables in which every column holds categories. A row costs its number of mismatches.

    Parameters
    ----------
    n_clusters, missing, init, n_init, max_iter, tol, refine, random_state, n_threads, verbose
        As for `KPrototypes`, whose attributes it has too.
    """

    gamma, categorical, scale = 1.0, None, None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        missing: str = "error",
        init: str | ArrayLike = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        refine: str | None = "auto",
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep(n_clusters, missing, init, n_init, max_iter, tol, refine, random_state, n_threads, verbose)

    def _which_are_categorical(self, table: Table, named: Any) -> np.ndarray:
        return np.ones(table.shape[1], bool)
