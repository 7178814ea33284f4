"""Distances between rows that are known by their numbers: computed when asked for, or from a user's table."""

from typing import Any, NamedTuple

import numpy as np

from .._assignment import prediction
from .._centers.metrics import Metric
from .._data.arrays import common_dtype, require_finite
from .._data.charts import require_dense
from .._data.csr import Csr
from .._data.points import SMALL, ceil_div
from .._runtime.threads import Workers


class Computed(NamedTuple):
    X: Any
    metric: Metric
    workers: Workers

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        rows = self.X[numbers]
        return (rows.matrix.toarray() if isinstance(rows, Csr) else rows).astype(common_dtype(rows), copy=False)

    def between(self, candidates: np.ndarray, rows: np.ndarray) -> np.ndarray:
        step = ceil_div(4 * SMALL, self.X.shape[1])
        parts = [
            prediction.transform(self.X[candidates], self.rows(rows[start : start + step]), self.metric, self.workers)
            for start in range(0, len(rows), step)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def assign(self, medoids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return prediction.assign(self.X, self.rows(medoids), self.metric, self.workers)


def require_distances(X: Any) -> None:
    require_dense(X, 'metric="precomputed"')
    if not (X.min() >= 0 and X.max() < np.inf):
        require_finite(X, "X")
        row, column = np.unravel_index(X.argmin(), X.shape)
        raise ValueError(
            f"Negative values in data: X has the distance {X[row, column]:g} at row {row}, column {column}."
        )


class Precomputed:
    """Entry (i, j) is the distance of row i to row j as its medoid."""

    def __init__(self, X: np.ndarray, workers: Workers) -> None:
        require_distances(X)
        if X.shape[0] != X.shape[1]:
            raise ValueError(f'With metric="precomputed", X must be a square table of distances, not {X.shape}.')
        self.X, self.workers, some = X, workers, np.arange(0, len(X), ceil_div(len(X), 16))
        # Only the search reads this, so a table that is all but symmetric need not be turned.
        self._by_candidate = X if np.allclose(X[some], X[:, some].T, atol=0) else X.T

    def between(self, candidates: np.ndarray, rows: np.ndarray) -> np.ndarray:
        table = (
            self._by_candidate
            if len(candidates) == len(rows) == len(self.X)
            else self._by_candidate[np.ix_(candidates, rows)]
        )
        return np.require(table, common_dtype(table), ["C", "A"])

    def assign(self, medoids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        table = self.X[:, medoids]
        return table.argmin(axis=1).astype(np.int32), table.min(axis=1)
