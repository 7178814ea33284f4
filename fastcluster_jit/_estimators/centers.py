"""What the k-means estimators share: everything that follows from their centres."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from .._fit import distances
from .._models.metrics import METRICS, Metric
from .._sources.arrays import as_centers
from .._sources.options import as_workers, choose
from .base import Data, Estimator


class CenterEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    metric: str
    cluster_centers_: np.ndarray
    labels_: np.ndarray

    def fit_predict(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """Fit, and return each row's label."""
        self._fit(X, sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def predict(self, X: Data) -> np.ndarray:
        """The index of each row's nearest centre. Ties go to the lowest."""
        return self._for_rows(X, "_labels")

    def transform(self, X: Data) -> np.ndarray:
        """The distance from each row to each centre, of shape (n_samples, n_clusters)."""
        return self._for_rows(X, "_distances")

    def score(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the weighted sum of the rows' costs to their nearest centres."""
        return -self._sum_for_rows(X, "_costs", sample_weight)[0]

    def _metric(self) -> Metric:
        return choose(self.metric, "metric", METRICS)

    def _comparison(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, Metric, Any]:
        centers = as_centers(self.cluster_centers_, "cluster_centers_", matrix)
        return matrix, centers, self._metric(), as_workers(self.n_threads)

    def _labels(self, matrix: np.ndarray) -> np.ndarray:
        return distances.assign(*self._comparison(matrix), with_distances=False)[0]

    def _distances(self, matrix: np.ndarray) -> np.ndarray:
        return distances.transform(*self._comparison(matrix))

    def _costs(self, matrix: np.ndarray) -> np.ndarray:
        return self._metric().costs(distances.assign(*self._comparison(matrix))[1])

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
