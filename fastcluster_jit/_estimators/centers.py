"""What the k-means estimators share: everything that follows from their centres."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._assignment import prediction
from .._centers.metrics import Metric, as_metric
from .._data.arrays import as_centers, as_matrix, as_parameter, common_dtype
from .._evaluation.profiles import Profile
from .._io.blocks import Blocks, RowBlock
from .._io.passes import Passes
from .._io.survey import SCALERS, has_gaps, may_have_gaps, robust_scales, survey
from .._kmeans.problem import Clustering
from .._options import as_count, as_flag, as_thread_count, as_workers, choose
from .._runtime.threads import Workers
from .base import Data, Shapes
from .reading import ReadableEstimator


def check_unused_options(estimator: Any) -> None:
    as_flag(estimator.copy_x, "copy_x")
    choose(estimator.algorithm, "algorithm", {"lloyd": None, "elkan": None})


def too_few_distinct_rows(n_found: Any, n_clusters: int) -> str:
    # Programs filter on the words that scikit-learn begins with.
    return (
        f"Number of distinct clusters ({n_found}) found smaller than n_clusters ({n_clusters}). Possibly due to "
        f"duplicate points in X. It has only {n_found} distinct rows, so the other clusters are empty."
    )


class CenterEstimator(ReadableEstimator):
    n_clusters: int
    metric: Any
    scale: str | None
    cluster_centers_: np.ndarray
    labels_: np.ndarray
    inertia_: float
    _takes_sparse = True
    _takes_functions = False

    def fit_predict(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """Fit, and return each row's label."""
        self._call_fit(X, sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """Fit, and return the distance from each row to each centre."""
        self._call_fit(X, sample_weight)
        return self.transform(X)

    def predict(self, X: Data) -> np.ndarray:
        """Each row's cluster. Ties go to the lowest index."""
        return self._for_rows(X, "_labels")

    def transform(self, X: Data) -> np.ndarray:
        """The distance from each row to each centre, of shape (n_samples, n_clusters)."""
        return self._for_rows(X, "_distances")

    def score(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the weighted sum of the rows' costs to their nearest centres."""
        return -self._sum_for_rows(X, "_costs", sample_weight)[0]

    def _plain_metric(self) -> Metric:
        return as_metric(self.metric, self._takes_functions)

    def _learned_metric(self, rows: Blocks | RowBlock) -> Metric:
        """With the scales of these rows, and the norm for their gaps if they have any."""
        metric, scaler, allows_gaps = self._plain_metric(), choose(self.scale, "scale", SCALERS), self._ignores_gaps()
        if scaler is None and not (allows_gaps and may_have_gaps(rows)):
            return metric
        found = survey(rows, as_thread_count(self.n_threads), allows_gaps, keeps_rows=scaler is robust_scales)
        metric = metric if scaler is None else metric.scaled(*scaler(found))
        return metric.with_gaps(found.means) if found.has_gaps else metric

    def _metric_passes(self, blocks: Blocks) -> tuple[Metric, Passes]:
        n_clusters, metric = as_count(self.n_clusters, "n_clusters"), self._learned_metric(blocks)
        return metric, self._passes(blocks, n_clusters, "n_clusters", metric.unit_rows, metric.chart)

    def _metric(self, matrix: Any = None) -> Metric:
        """The fitted model's, for these rows."""
        metric = self._plain_metric()
        if hasattr(self, "column_scales_"):
            names, shape = ("column_offsets_", "column_scales_"), (self.n_features_in_,)
            metric = metric.scaled(*(as_parameter(getattr(self, name), name, shape) for name in names))
        if matrix is not None and self._ignores_gaps() and has_gaps(matrix):
            return metric.with_gaps(np.asarray(self._centers())[0])
        return metric

    @staticmethod
    def _scales(metric: Metric) -> dict[str, Any]:
        return {"column_offsets_": metric.columns.offsets, "column_scales_": metric.columns.scales}

    def _described(self, clustering: Clustering) -> dict[str, Any]:
        centers, labels, sizes, inertia, metric = clustering
        attributes = {"cluster_centers_": centers, "labels_": labels, "cluster_sizes_": sizes, "inertia_": inertia}
        return attributes | self._scales(metric)

    def _described_columns(self, names: list[str] | None, n_columns: int) -> dict[str, Any]:
        is_geographic = isinstance(metric := getattr(self, "metric", None), str) and metric == "geographic"
        if is_geographic and names and "lat" in names[-1].lower() and "lat" not in names[0].lower():
            raise ValueError(f"The columns {names} seem to be swapped. Latitude comes first.")
        return super()._described_columns(names, n_columns)

    def _saved_arguments(self) -> dict[str, Any]:
        arguments = self._arguments()
        if callable(function := arguments.get("metric")):
            arguments["metric"] = {"function": getattr(function, "__name__", "a function")}
        return arguments

    def _shapes(self, attributes: dict[str, Any]) -> Shapes:
        self._plain_metric()
        n_clusters, n_columns = (
            as_count(len(attributes["cluster_centers_"]), "the number of centres"),
            attributes["n_features_in_"],
        )
        shapes: Shapes = {"cluster_centers_": (n_clusters, n_columns)}
        if "column_scales_" in attributes:
            if not np.min(attributes["column_scales_"]) > 0:
                raise ValueError("column_scales_ must be positive")
            shapes |= dict.fromkeys(("column_offsets_", "column_scales_"), (n_columns,))
        return shapes | ({"cluster_sizes_": (n_clusters,)} if "cluster_sizes_" in attributes else {})

    def _centers(self) -> np.ndarray:
        return self.cluster_centers_

    def _comparison(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, Metric, Any]:
        centers = as_centers(self._centers(), "cluster_centers_", matrix)
        return matrix, centers, self._metric(matrix), as_workers(self.n_threads)

    def _labels(self, matrix: np.ndarray) -> np.ndarray:
        return prediction.assign(*self._comparison(matrix), with_distances=False)[0]

    def _distances(self, matrix: np.ndarray) -> np.ndarray:
        return prediction.transform(*self._comparison(matrix))

    def _costs(self, matrix: np.ndarray) -> np.ndarray:
        comparison = self._comparison(matrix)
        return comparison[2].costs(prediction.assign(*comparison)[1])

    def _strangeness(self, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return prediction.distances_to_own(*self._comparison(matrix), labels)

    def _imputed(self, matrix: np.ndarray) -> np.ndarray:
        centers = np.asarray(self._centers())
        filled = matrix.astype(common_dtype(matrix, centers))
        rows, columns = np.nonzero(np.isnan(filled))
        filled[rows, columns] = centers[self._labels(matrix)[rows], columns]
        return filled

    def _profile(self, block: RowBlock, labels: np.ndarray, workers: Workers) -> Profile:
        if self._plain_metric().is_curved:  # Each longitude is taken on the side of the date line where its centre is.
            places = block.X.astype(np.float64)
            places[:, 1] -= 360 * np.round((places[:, 1] - self.cluster_centers_[labels, 1]) / 360)
            block = block._replace(X=places)
        return super()._profile(block, labels, workers)

    def _gaps_to(self, other: ReadableEstimator, columns: np.ndarray) -> np.ndarray:
        own, metric = as_matrix(self._centers()), self._metric()
        theirs = self._as_rows(np.asarray(other._shown_centers())[:, columns])
        distances = prediction.transform(own, theirs, metric, as_workers(self.n_threads))
        return metric.costs(distances.reshape(-1)).reshape(distances.shape)

    def _as_rows(self, shown_centers: np.ndarray) -> np.ndarray:
        return as_matrix(shown_centers)

    def _shown_centers(self) -> np.ndarray:
        return self.cluster_centers_

    def _renumbered(self, order: np.ndarray) -> dict[str, Any]:
        names = [name for name in ("cluster_centers_", "cluster_sizes_", "medoid_indices_") if hasattr(self, name)]
        labels = {"labels_": order.argsort().astype(np.int32)[self.labels_]} if hasattr(self, "labels_") else {}
        return {name: np.asarray(getattr(self, name))[order] for name in names} | labels
