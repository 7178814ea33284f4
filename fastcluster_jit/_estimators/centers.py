"""What the k-means estimators share: everything that follows from their centres."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._assignment import prediction
from .._centers.metrics import METRICS, Metric
from .._data.arrays import as_centers
from .._data.options import as_count, as_flag, as_workers, choose
from .._kmeans.problem import Clustering
from .base import Data, Estimator, Shapes


def check_unused_options(estimator: Any) -> None:
    as_flag(estimator.copy_x, "copy_x")
    choose(estimator.algorithm, "algorithm", {"lloyd": None, "elkan": None})


def too_few_distinct_rows(n_found: Any, n_clusters: int) -> str:
    # Programs filter on the words that scikit-learn begins with.
    return (
        f"Number of distinct clusters ({n_found}) found smaller than n_clusters ({n_clusters}). Possibly due to "
        f"duplicate points in X. It has only {n_found} distinct rows, so the other clusters are empty."
    )


class CenterEstimator(Estimator):
    metric: str
    cluster_centers_: np.ndarray
    labels_: np.ndarray
    _takes_sparse = True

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

    def _metric(self) -> Metric:
        return choose(self.metric, "metric", METRICS)

    def _described(self, clustering: Clustering) -> dict[str, Any]:
        centers, labels, sizes, inertia = clustering
        return {"cluster_centers_": centers, "labels_": labels, "cluster_sizes_": sizes, "inertia_": inertia}

    def _shapes(self, attributes: dict[str, Any]) -> Shapes:
        self._metric()
        n_clusters = as_count(len(attributes["cluster_centers_"]), "the number of centres")
        sizes = {"cluster_sizes_": (n_clusters,)} if "cluster_sizes_" in attributes else {}
        return {"cluster_centers_": (n_clusters, attributes["n_features_in_"]), **sizes}

    def _comparison(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, Metric, Any]:
        centers = as_centers(self.cluster_centers_, "cluster_centers_", matrix)
        return matrix, centers, self._metric(), as_workers(self.n_threads)

    def _labels(self, matrix: np.ndarray) -> np.ndarray:
        return prediction.assign(*self._comparison(matrix), with_distances=False)[0]

    def _distances(self, matrix: np.ndarray) -> np.ndarray:
        return prediction.transform(*self._comparison(matrix))

    def _costs(self, matrix: np.ndarray) -> np.ndarray:
        return self._metric().costs(prediction.assign(*self._comparison(matrix))[1])
