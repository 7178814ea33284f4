"""Statistics of each column that leave out gaps: for each cluster, and for a whole table."""

from typing import Any, NamedTuple

import numpy as np
lazy import scipy.sparse

from .._runtime.buffers import aligned_zeros
from .._runtime.threads import Workers
from .arrays import FLOAT64, require_finite
from .csr import Csr
from .kernels.columns import SumColumns
from .points import Points, ceil_div


def column_sums(points: Points, labels: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(3, k, d): each cluster's observed weight, and its sums of offsets from its anchor and of their squares."""
    (n_clusters, n_columns), width = anchors.shape, (anchors.shape[1] + 7) & -8
    padded = aligned_zeros((n_clusters, width))
    padded[:, :n_columns] = anchors
    sums = aligned_zeros((int(np.clip(points.size // max(4096, 256 * n_clusters), 1, 32)), n_clusters, 3, width))
    points.workers.run(
        SumColumns(points.rows, points.weights, labels, padded, sums),
        len(sums),
        points.size * (8 + width + points.reading_steps),
    )
    return sums.sum(axis=0).swapaxes(0, 1)[..., :n_columns]


class ColumnMoments(NamedTuple):
    """Each is (k, d). Where nothing was observed, all three are 0."""

    weights: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def about(cls, anchors: np.ndarray, sums: np.ndarray) -> ColumnMoments:
        weights, (shifts, squares) = sums[0], sums[1:] / np.where(sums[0] > 0, sums[0], 1)
        return cls(weights, np.where(weights > 0, anchors + shifts, 0), np.sqrt(np.maximum(squares - shifts**2, 0)))

    def merge(self, other: ColumnMoments) -> ColumnMoments:
        weights, gaps = self.weights + other.weights, other.means - self.means
        share = other.weights / np.where(weights > 0, weights, 1)
        within = np.hypot(np.sqrt(1 - share) * self.deviations, np.sqrt(share) * other.deviations)
        means = np.where(self.weights > 0, self.means + share * gaps, other.means)
        return ColumnMoments(weights, means, np.hypot(within, np.sqrt(share * (1 - share)) * gaps))

    def pooled(self) -> ColumnMoments:
        """All clusters as one, with each part of shape (d,)."""
        total = ColumnMoments(*(part[0] for part in self))
        for cluster in zip(*(part[1:] for part in self), strict=True):
            total = total.merge(ColumnMoments(*cluster))
        return total


def _sparse_moments(X: Csr, weights: np.ndarray | None, labels: np.ndarray, n_clusters: int) -> ColumnMoments:
    shares, rows = np.ones(len(X)) if weights is None else weights, scipy.sparse.csr_array(X.matrix, dtype=np.float64)
    members = scipy.sparse.csr_array((shares, (labels, np.arange(len(X)))), (n_clusters, len(X)))
    totals = np.broadcast_to(members.sum(axis=1)[:, None], (n_clusters, X.shape[1]))
    return ColumnMoments.about(
        np.zeros(1), np.array([totals, (members @ rows).toarray(), (members @ rows**2).toarray()])
    )


def column_moments(
    X: Any, weights: np.ndarray | None, labels: np.ndarray, n_clusters: int, workers: Workers, first_row: int = 0
) -> ColumnMoments:
    """In two passes, and with each column scaled by a power of two, so that no offset or size does harm."""
    if isinstance(X, Csr):
        return _sparse_moments(X, weights, labels, n_clusters)
    largest = (
        np.maximum(np.fmax.reduce(X, axis=0, dtype=np.float64), -np.fmin.reduce(X, axis=0, dtype=np.float64))
        if X.itemsize == 8
        else np.ones(X.shape[1])
    )
    units = np.ldexp(1.0, np.frexp(np.nan_to_num(largest, posinf=1))[1].clip(-1000, 1000))
    extreme = units.max() > 1e100 or units.min() < 1e-100
    affine = np.column_stack([np.zeros(len(units)), 1 / units]) if extreme else None
    points, means = (
        Points(X, workers, FLOAT64 if extreme else None, source_weights=weights, affine=affine),
        np.zeros((n_clusters, X.shape[1])),
    )
    for _ in range(2):
        sums = column_sums(points, labels, means)
        if not np.isfinite(sums).all():
            step = ceil_div(2**20, X.shape[1])
            for start in range(0, len(X), step):
                require_finite(X[start : start + step], "X", first_row + start, allows_gaps=True)
        found = ColumnMoments.about(means, sums)
        means = found.means
    return found._replace(means=means * units, deviations=found.deviations * units) if extreme else found
