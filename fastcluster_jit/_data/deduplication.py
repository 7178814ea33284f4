"""Merges equal rows, as the pixels of a photo are, into one weighted row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .kernels.deduplication import ExpandLabels, FindRepeats
from .kernels.sorting import MOST_COLUMNS
from .points import Points, ceil_div

_FROM_ROWS = 2**16
_SAMPLE = 4096
_SEGMENT = 2**18
_ROOM_SHARE = 3  # Merging must leave at most a third of the rows.


def _find_repeats(points: Points, segment_size: int, room: int) -> FindRepeats:
    n_segments = ceil_div(points.size, segment_size)
    task = FindRepeats(
        rows=points.rows,
        weights=points.weights,
        segment_size=segment_size,
        distinct=np.empty((n_segments, room, points.n_columns), points.dtype),
        totals=np.empty((n_segments, room)),
        counts=np.empty(n_segments, np.int64),
        numbers=np.empty(points.size, np.int32),
    )
    points.run(task, segment_size, 20 + 4 * points.n_columns)
    return task


class Deduplicated(NamedTuple):
    points: Points
    numbers: np.ndarray  # For each original position: its row among those of its segment.
    segment_size: int
    firsts: np.ndarray  # Where each segment's rows begin.

    def expand(self, labels: np.ndarray) -> np.ndarray:
        """A label for each original position, from one for each merged row."""
        expanded, firsts = np.empty_like(self.numbers), self.firsts.repeat(self.segment_size // _SAMPLE)
        task = ExpandLabels(labels, self.numbers, firsts, _SAMPLE, expanded)
        self.points.workers.run(task, ceil_div(len(expanded), _SAMPLE), 3 * len(expanded))
        return expanded


def deduplicate(points: Points) -> Deduplicated | None:
    """None where it would not pay."""
    if (
        points.size < _FROM_ROWS
        or points.n_columns > MOST_COLUMNS
        or points.sparse
        or points.has_gaps
        or points.categorical is not None
    ):
        return None
    sample = points.take(points.spread_positions(_SAMPLE))
    # One common value, such as a black background, says nothing about the rest.
    if np.count_nonzero(np.bincount(_find_repeats(sample, _SAMPLE, _SAMPLE).numbers) > 1) < _SAMPLE // 64:
        return None
    segment_size = _SAMPLE * ceil_div(points.size, _SAMPLE * 2 * ceil_div(points.size, 2 * _SEGMENT))
    found = _find_repeats(points, segment_size, segment_size // _ROOM_SHARE)
    if found.counts.min() < 0:
        return None
    rows, weights = (
        np.concatenate([part[:count] for part, count in zip(parts, found.counts, strict=True)])
        for parts in (found.distinct, found.totals)
    )
    merged = Points(
        rows if points.view is None else replace(points.view, base=rows, affine=None),
        points.workers,
        unit=points.unit,
        source_weights=weights,
    )
    return Deduplicated(merged, found.numbers, segment_size, np.cumsum(found.counts) - found.counts)
