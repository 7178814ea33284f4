"""Each column's natural scale, which outliers and the gaps between clusters do not inflate, and its resolution.

The gaps between a sample's neighbouring distinct values are mostly gaps inside clusters. A typical
gap times their number is the width that the clusters would cover if laid side by side.
"""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.arrays import common_dtype
from .._data.points import Points, ceil_div
from .._data.sampling import GOLDEN_RATIO, draw_by_weight
from .._io.blocks import RowBlock
from .._io.passes import Passes

_SAMPLE = 1024
_FLOOR_SHARE = 1e-6
# Taking these by weight gives integer weights the scales of repeated rows.
SHARES = np.sort(np.arange(1, _SAMPLE + 1) * GOLDEN_RATIO % 1)
_TIED_SHARE = 0.9  # With fewer distinct values, the sample repeats, as that of a column recorded in steps does.
_RARE = 16  # If so few sampled rows differ from the rest, the sample says little of such rows.
_MOST_ROUNDINGS = 12  # More neighbouring floats than this for each value are data at the limit of their dtype.


class Scales(NamedTuple):
    middles: np.ndarray
    typical: np.ndarray  # About a standard deviation, for one normal cluster.
    floors: np.ndarray  # A variance far below that of the tighter clusters.
    least: np.ndarray  # The least variance that the column can show: h * h / 12 if it is recorded in steps of h.


class Extremes(NamedTuple):
    """Of every row, for some columns."""

    lows: np.ndarray
    highs: np.ndarray
    least_gaps: np.ndarray  # Between distinct values of one block of rows.

    def merge(self, other: Extremes) -> Extremes:
        return Extremes(
            np.fmin(self.lows, other.lows),
            np.fmax(self.highs, other.highs),
            np.minimum(self.least_gaps, other.least_gaps),
        )


def column_extremes(points: Points, columns: np.ndarray) -> Extremes:
    def of_block(start: int) -> Extremes:
        values = np.sort(points.rows_at(np.arange(start, min(start + step, points.size))).T[columns], axis=1)
        gaps = values[:, 1:] - values[:, :-1]
        found = values[:, 0], np.fmax.reduce(values, axis=1), gaps.min(axis=1, where=gaps > 0, initial=np.inf)
        return Extremes(*np.array(found, np.float64))

    step = ceil_div(2**20, points.n_columns)
    return functools.reduce(Extremes.merge, map(of_block, range(0, points.size, step)))


def column_scales(points: Points) -> Scales:
    return scales_of(
        points.rows_at(draw_by_weight(points, SHARES)),
        common_dtype(points.source),
        functools.partial(column_extremes, points),
    )


def _gaps(sample: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Each column's sorted gaps, with 0 for those that are rounding errors, and the size of such errors."""
    gaps, rounding = sample[:, 1:] - sample[:, :-1], 2 * np.finfo(dtype).eps * np.abs(sample[:, 1:])
    errors, sizes = (gaps > 0) & (gaps <= rounding), np.zeros(len(sample))
    if errors.any():
        errors &= (errors.sum(axis=1) <= _MOST_ROUNDINGS * (1 + (gaps > rounding).sum(axis=1)))[:, None]
        gaps[errors], sizes = 0, (rounding * errors).max(axis=1)
    gaps.sort(axis=1)
    return gaps, sizes


def scales_of(rows: np.ndarray, dtype: np.dtype, extremes_of: Callable[[np.ndarray], Extremes]) -> Scales:
    """`rows` are those at `SHARES` of the total weight, and were recorded as `dtype`."""
    sample = np.sort(rows.T.astype(np.float64, order="C"), axis=1)
    n_observed = np.count_nonzero(sample == sample, axis=1)
    if n_observed.min() < _SAMPLE:  # Repeating observed values in the place of gaps leaves the steps between them.
        sample = np.take_along_axis(sample, np.arange(_SAMPLE) * n_observed[:, None] // _SAMPLE, axis=1)
        if len(unseen := np.flatnonzero(n_observed == 0)):
            sample[unseen] = extremes_of(unseen).lows[:, None]
    gaps, errors = _gaps(sample, dtype)
    n_gaps, middles = np.count_nonzero(gaps, axis=1), sample[:, _SAMPLE // 2]
    ranks = np.array([n_gaps // 2, n_gaps // 10, 0 * n_gaps, 0 * n_gaps + 2, 0 * n_gaps + 3]) + _SAMPLE - 1 - n_gaps
    median, small, steps, third, fourth = gaps[np.arange(len(gaps)), np.minimum(ranks, _SAMPLE - 2)]
    typical, tight = n_gaps * median / 2.5, n_gaps * small / 2.5
    # One stray value among the steps, such as a mean that fills the blanks, makes two smaller gaps.
    steps = np.where((n_gaps > 3) & (fourth < 1.001 * third), third, steps)
    unsure = np.flatnonzero(sample[:, _RARE // 2] >= sample[:, -_RARE // 2] - errors)
    if len(unsure):
        lows, highs, least_gaps = extremes_of(unsure)
        ranges = np.where(highs - lows > _MOST_ROUNDINGS * errors[unsure], highs - lows, 0)
        steps[unsure] = np.minimum(least_gaps, ranges)
        typical[unsure], tight[unsure] = ranges / 2.5, ranges / 2.5
    constant = typical == 0
    if constant.any():
        # Any variance fits it. One as small as the others' floors does not swell a spherical component.
        typical[constant] = tight[constant] = 1 if constant.all() else tight[~constant].min()
    with np.errstate(over="ignore"):
        floors = _FLOOR_SHARE * tight**2
    if not (floors.min() > 1e-280 and floors.max() < 1e280):
        column = int(np.argmax(((floors <= 1e-280) | (floors >= 1e280)) & ~constant))
        raise ValueError(
            f"column {column} of X has a spread of about {typical[column]:.0e}, whose variance float64 cannot hold. "
            "Rescale it."
        )
    least = np.maximum(np.where(constant, floors, steps**2 / 12), 16 * errors**2) * (
        n_gaps < _TIED_SHARE * np.maximum(n_observed, 1)
    )
    return Scales(middles, typical, floors, least)


def _pick(
    points: Points, block: RowBlock, spans: dict[int, tuple[float, float]], uniforms: np.ndarray
) -> list[np.ndarray]:
    start, stop = spans[block.first_row]
    inside = uniforms[(start <= uniforms) & (uniforms < stop)]
    return [points.rows_at(draw_by_weight(points, (inside - start) / (stop - start)))] if len(inside) else []


def _extremes(points: Points, block: RowBlock, columns: np.ndarray) -> Extremes:
    return column_extremes(points, columns)


def pass_scales(passes: Passes) -> Scales:
    """The scales that the same rows would have in memory."""
    firsts, weights = zip(*passes.block_weights, strict=True)
    ends = np.concatenate([[0], np.cumsum(weights)]) / passes.total_weight
    spans = dict(zip(firsts, itertools.pairwise(ends), strict=True))
    rows = np.concatenate(passes.reduce(_pick, operator.add, spans, SHARES))
    return scales_of(rows, passes.source_dtype, lambda columns: passes.reduce(_extremes, Extremes.merge, columns))
