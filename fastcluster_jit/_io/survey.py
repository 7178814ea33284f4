"""One look at every column before a fit: whether it has gaps, and what its scale is."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import EmptyColumnError, common_dtype
from .._data.charts import require_dense
from .._data.columns import ColumnMoments, column_moments
from .._data.csr import Csr
from .._runtime.threads import Workers
from .blocks import Blocks, RowBlock

_SAMPLE_ENTRIES, _LEAST_SAMPLE = 2**22, 2**13
_QUARTERS = np.array([0.25, 0.5, 0.75])


def has_gaps(X: Any) -> bool:
    entries = X.matrix.data if isinstance(X, Csr) else X
    return entries.dtype.kind in "fV" and bool(np.isnan(entries.min(initial=0)))


class Survey(NamedTuple):
    moments: ColumnMoments  # Of one cluster.
    has_gaps: bool
    parts: list[tuple[np.ndarray, np.ndarray | None]]  # Rows and weights, for quantiles: all, or an even sample.
    stride: int = 1

    def merge(self, other: Survey) -> Survey:
        stride = max(self.stride, other.stride)
        merged = Survey(
            self.moments.merge(other.moments),
            self.has_gaps or other.has_gaps,
            self._thinned(stride) + other._thinned(stride),
            stride,
        )
        n_rows, most = (
            sum(len(rows) for rows, _ in merged.parts),
            max(_LEAST_SAMPLE, _SAMPLE_ENTRIES // self.moments.means.size),
        )
        return merged._replace(parts=merged._thinned(2 * stride), stride=2 * stride) if n_rows > most else merged

    def _thinned(self, stride: int) -> list[tuple[np.ndarray, np.ndarray | None]]:
        if stride == self.stride:
            return self.parts
        thinned, rng = [], np.random.default_rng(stride)
        for rows, weights in self.parts:  # At random, since even steps can keep to one phase of a period.
            kept = rng.random(len(rows)) * stride < self.stride
            thinned.append((rows[kept], None if weights is None else weights[kept]))
        return thinned

    @property
    def means(self) -> np.ndarray:
        return self.moments.means[0]

    def quartiles(self, column: int) -> np.ndarray:
        values = np.concatenate([rows[:, column] for rows, _ in self.parts], dtype=common_dtype(self.parts[0][0]))
        counted, ends = ~np.isnan(values), None
        if self.parts[0][1] is None:
            values = np.sort(values[counted])  # Sorting is quicker than NumPy's selection of three ranks.
        else:
            weights = np.concatenate([each for _, each in self.parts])
            order = np.flatnonzero(counted & (weights > 0))
            order = order[values[order].argsort()]
            values, weights = values[order], weights[order]
            is_whole = len(weights) == 0 or ((weights % 1 == 0).all() and weights.min() < weights.max())
            ends = np.cumsum(weights if is_whole else weights / weights.min())
        if not len(values):
            return np.full(3, self.means[column])
        # A weight counts as so many repeats, in units of the least one unless all are whole.
        shares, ranks = np.modf(_QUARTERS * ((len(values) if ends is None else ends[-1]) - 1))
        places = (ranks + step if ends is None else ends.searchsorted(ranks + step, "right") for step in (0, 1))
        lower, upper = (values.take(at.astype(np.intp), mode="clip").astype(np.float64) for at in places)
        return lower + shares * (upper - lower)


def _survey_block(keeps_rows: bool, block: RowBlock, workers: Workers) -> Survey:
    X, first_row, weights = block
    require_dense(X, "a scale or a gap")
    moments = column_moments(X, weights, np.zeros(len(X), np.int32), 1, workers, first_row)
    return Survey(moments, has_gaps(X), [(X, weights)] if keeps_rows else [])


def survey(rows: Blocks | RowBlock, n_threads: int | None, allows_gaps: bool, keeps_rows: bool = False) -> Survey:
    """Gaps that are not allowed are left for the fit to refuse, since it can say where they are."""
    task = functools.partial(_survey_block, keeps_rows)
    found = rows.reduce(task, Survey.merge, n_threads) if isinstance(rows, Blocks) else task(rows, Workers(n_threads))
    if allows_gaps and found.has_gaps and len(empty := np.flatnonzero(found.moments.weights[0] == 0)):
        raise EmptyColumnError("X", "NaN", 0, int(empty[0])).named(getattr(rows, "column_names", None))
    return found._replace(has_gaps=found.has_gaps and allows_gaps)


def may_have_gaps(rows: Blocks | RowBlock) -> bool:
    return isinstance(rows, Blocks) or has_gaps(rows.X)


def standard_scales(found: Survey) -> tuple[np.ndarray, np.ndarray]:
    """Means and standard deviations. A constant column keeps its units."""
    _, (means,), (deviations,) = found.moments
    return means, np.where(deviations > 8 * math.ulp(1.0) * np.abs(means), deviations, 1.0)


def robust_scales(found: Survey) -> tuple[np.ndarray, np.ndarray]:
    """Medians and interquartile ranges. A column whose quartiles are equal, as a rare flag's are, has its deviation."""
    lower, medians, upper = np.array([found.quartiles(column) for column in range(found.moments.means.size)]).T
    return medians.copy(), np.where(upper > lower, upper - lower, standard_scales(found)[1])


SCALERS: dict[str | None, Callable[[Survey], tuple[np.ndarray, np.ndarray]] | None] = {
    None: None,
    "standard": standard_scales,
    "robust": robust_scales,
}
