"""Exact medians of rows that are seen only in passes."""

import itertools

import numpy as np

from .._assignment.nearest import nearest
from .._data.points import Points
from .._distances.kernels.norms import Norm
from .._io.blocks import RowBlock
from .._io.passes import Passes
from .kernels.histograms import GREATEST, LEAST, WEIGHT, FillHistograms

Histograms = tuple[np.ndarray, np.ndarray]

_MOST_BINS = 2**17  # For all clusters and columns together.


def _fill(
    points: Points, block: RowBlock, norm: Norm, centers: np.ndarray, brackets: np.ndarray, by_rank: bool
) -> Histograms:
    bins = np.empty((*centers.shape, int(np.clip(_MOST_BINS // centers.size, 16, 1024)), 3))
    bins[:] = 0, np.inf, -np.inf
    points, below = points.copied(), np.zeros(centers.shape)
    labels = nearest(points, norm, centers, False, with_costs=False)[0]
    task = FillHistograms(
        rows=points.rows,
        weights=points.weights,
        labels=labels,
        guesses=centers,
        brackets=brackets,
        by_rank=by_rank,
        bins=bins,
        below_guesses=below,
    )
    points.workers.run(task, 1, 20 * points.size * points.n_columns)
    return bins, below


def _merge(first: Histograms, second: Histograms) -> Histograms:
    merged = np.empty_like(first[0])
    for field, combine in ((WEIGHT, np.add), (LEAST, np.minimum), (GREATEST, np.maximum)):
        combine(first[0][..., field], second[0][..., field], out=merged[..., field])
    return merged, first[1] + second[1]


def find_medians(
    passes: Passes, norm: Norm, centers: np.ndarray, clusters: np.ndarray, reaches: np.ndarray
) -> Histograms:
    """The medians of some of the clusters that `centers` make, and the share of weight that each passed.

    Each pass narrows a bracket to the values of one bin. `reaches` say how far to look first.
    """
    brackets = centers[:, :, None] + reaches[:, None, None] * [-1.0, 1.0]
    for n_passes in itertools.count():
        bins, below = (part[clusters] for part in passes.reduce(_fill, _merge, norm, centers, brackets, n_passes > 1))
        shares = np.cumsum(bins[..., WEIGHT], axis=2)
        totals = shares[..., -1:].copy()
        # The two middle values differ only where exactly half of the weight lies on each side.
        lower, upper = (
            np.take_along_axis(bins, np.argmax(shares >= totals * half, axis=2)[..., None, None], axis=2)[:, :, 0]
            for half in (0.5 - 1e-13, 0.5 + 1e-13)
        )
        observed = totals[..., 0] > 0
        if (lower[..., GREATEST] <= upper[..., LEAST]).all():
            break
        brackets[clusters] = np.where(observed[..., None], lower[..., [LEAST, GREATEST]], 0)
    low, high = (np.where(observed, end, centers[clusters]) for end in (lower[..., GREATEST], upper[..., LEAST]))
    medians = ((low + high) / 2).astype(centers.dtype)
    return medians, np.where(
        medians == centers[clusters], 0, np.abs(below / np.where(observed, totals[..., 0], 1) - 0.5)
    )
