"""Each column's natural scale, which outliers and the gaps between clusters do not inflate.

The gaps between a sample's neighbouring distinct values are mostly gaps inside clusters. A typical
gap times their number is the width that the clusters would cover if laid side by side.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._sources.points import Points, ceil_div
from .seeding import draw_by_weight

_SAMPLE = 1024
_FLOOR_SHARE = 1e-6
# Multiples of the golden ratio spread evenly, and fall in step with no period of the rows. Taking
# them by weight gives integer weights the scales of repeated rows.
_SHARES = np.sort(np.arange(1, _SAMPLE + 1) * 0.6180339887498949 % 1)


class Scales(NamedTuple):
    middles: np.ndarray
    typical: np.ndarray  # About a standard deviation, for one normal cluster.
    floors: np.ndarray  # A variance far below that of the tighter clusters.


def column_ends(points: Points, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lows, highs = [], []
    step = ceil_div(2**20, points.n_columns)
    for start in range(0, points.size, step):
        block = points.gather(np.arange(start, min(start + step, points.size)))[:, columns]
        lows.append(block.min(axis=0))
        highs.append(block.max(axis=0))
    return np.min(lows, axis=0).astype(np.float64), np.max(highs, axis=0).astype(np.float64)


def column_scales(points: Points) -> Scales:
    return scales_of(
        lambda uniforms: points.gather(draw_by_weight(points, uniforms)), functools.partial(column_ends, points)
    )


def scales_of(
    rows_at: Callable[[np.ndarray], np.ndarray], ends_of: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
) -> Scales:
    """`rows_at` gives the rows at some shares of the total weight, and `ends_of` the ends of some columns."""
    sample = np.sort(rows_at(_SHARES).T.astype(np.float64, order="C"), axis=1)
    gaps = np.sort(sample[:, 1:] - sample[:, :-1], axis=1)
    n_gaps = np.count_nonzero(gaps, axis=1)
    middles, columns = sample[:, _SAMPLE // 2], np.arange(len(sample))

    def width(quantile: float) -> np.ndarray:
        return n_gaps * gaps[columns, np.minimum(_SAMPLE - 1 - n_gaps + (quantile * n_gaps).astype(int), _SAMPLE - 2)]

    typical, tight = width(0.5) / 2.5, width(0.1) / 2.5
    flat = np.flatnonzero(n_gaps == 0)
    if len(flat):
        lows, highs = ends_of(flat)
        ranges = (highs - lows) / 2.5
        typical[flat] = tight[flat] = np.where(ranges > 0, ranges, np.where(middles[flat] != 0, abs(middles[flat]), 1))
    with np.errstate(over="ignore"):
        floors = _FLOOR_SHARE * tight**2
    if not (floors.min() > 1e-290 and floors.max() < 1e280):
        column = int(np.argmax((floors <= 1e-290) | (floors >= 1e280)))
        raise ValueError(
            f"column {column} of X has a spread of about {typical[column]:.0e}, whose variance float64 cannot hold. "
            "Rescale it."
        )
    return Scales(middles, typical, floors)
