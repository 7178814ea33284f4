"""What blocks of labelled rows say about each cluster: its columns' moments, and its most typical rows."""

from typing import NamedTuple

import numpy as np

from .._data.columns import ColumnMoments, column_moments
from .._io.blocks import RowBlock
from .._runtime.threads import Workers


class Profile(NamedTuple):
    sizes: np.ndarray
    moments: ColumnMoments

    @classmethod
    def of(cls, block: RowBlock, labels: np.ndarray, n_clusters: int, workers: Workers) -> Profile:
        moments = column_moments(block.X, block.weights, labels, n_clusters, workers, block.first_row)
        return cls(np.bincount(labels, block.weights, n_clusters), moments)

    def merge(self, other: Profile) -> Profile:
        return Profile(self.sizes + other.sizes, self.moments.merge(other.moments))


class Exemplars(NamedTuple):
    """A row with gaps only seems near its centre, so rows with fewer come first."""

    rows: np.ndarray
    strangeness: np.ndarray
    n_gaps: np.ndarray
    labels: np.ndarray

    def best(self, count: int) -> Exemplars:
        """Up to `count` of each cluster, in order."""
        order = np.lexsort(self)
        labels = self.labels[order]
        kept = order[np.arange(len(order)) - np.searchsorted(labels, labels) < count]
        return Exemplars(*(part[kept] for part in self))

    def thinned(self, count: int) -> Exemplars:
        """As `best`, but a sample first rules out most rows, so that few are sorted."""
        if len(self.rows) < 4096:
            return self.best(count)
        sample, n_clusters = Exemplars(*(part[::16] for part in self)).thinned(count), self.labels.max() + 1
        is_full = np.bincount(sample.labels[sample.n_gaps == 0], minlength=n_clusters) == count
        bounds = np.full(n_clusters, -np.inf)
        np.maximum.at(bounds, sample.labels, sample.strangeness)
        kept = np.flatnonzero(self.strangeness <= np.where(is_full, bounds, np.inf)[self.labels])
        return Exemplars(*(part[kept] for part in self)).best(count)


def merge_exemplars(count: int, first: Exemplars, second: Exemplars) -> Exemplars:
    return Exemplars(*map(np.concatenate, zip(first, second, strict=True))).best(count)
