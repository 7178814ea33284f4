"""Looks rows over before use: for NaN, for magnitudes out of range, and for rows that do not count."""

from __future__ import annotations

import math

import numpy as np

from .._kernels.scan import GREATEST, HAS_SMALL, LEAST, Scan
from .arrays import FLOAT32, FLOAT64, require_finite
from .points import NO_INDEX, Points, set_bits

# Rows whose largest entries lie in this range have squared differences that neither overflow nor vanish.
_SAFE_RANGE: dict[np.dtype, tuple[float, float]] = {FLOAT32: (2.0**-30, 2.0**50), FLOAT64: (2.0**-250, 2.0**250)}


def _refuse_non_finite(points: Points, scan: Scan) -> None:
    finite = np.isfinite(scan.extremes[:, GREATEST].view(points.dtype))
    if not finite.all():
        start = scan.chunk_size * int(np.argmin(finite))
        require_finite(points.source[start : start + scan.chunk_size], "X", start)


def _small_entries_matter(points: Points, floor: float) -> bool:
    """Whether sampled rows differ only in entries below `floor`, as beside a constant column."""
    sample = points.gather(points.spread_positions(min(points.size, 256)))
    flushed = np.where(np.abs(sample) < floor, 0, sample)
    return len(set(map(bytes, flushed))) < len(set(map(bytes, sample)))


def overflows(points: Points) -> bool:
    return not points.scan().extremes[:, GREATEST].max().view(points.dtype) <= _SAFE_RANGE[points.dtype][1]


def vet(points: Points, centers: np.ndarray | None = None) -> tuple[Points, float, np.ndarray]:
    """Refuse NaN and infinity, and bring the rows into a range in which costs to them and to `centers` are exact.

    Returns the points to use, the power of two that they were multiplied by, and the positions of
    zero rows if rows are being scaled to unit length.
    """
    if points.unit:
        scan = points.but(unit=False).scan(each_row=True)
        _refuse_non_finite(points, scan)
        return points, 1.0, set_bits(scan.zero_rows) if scan.zero_rows.any() else NO_INDEX
    floor, ceiling = _SAFE_RANGE[points.dtype]
    scan = points.scan(floor)
    _refuse_non_finite(points, scan)
    least = float(scan.extremes[:, LEAST].min().view(points.dtype))
    greatest = float(scan.extremes[:, GREATEST].max().view(points.dtype))
    if centers is not None:
        magnitudes = np.abs(centers).max(axis=1)
        least, greatest = (
            float(magnitudes.min(initial=floor, where=magnitudes > 0).clip(max=least)),
            max(greatest, float(magnitudes.max())),
        )
    in_range = least >= floor and greatest <= ceiling
    if in_range and not (scan.extremes[:, HAS_SMALL].any() and _small_entries_matter(points, floor)):
        return points, 1.0, NO_INDEX
    if points.dtype == FLOAT32:
        return vet(points.but(dtype=FLOAT64), centers)
    scale = math.ldexp(1.0, min(300 - math.frexp(greatest)[1], 1023))
    return points.but(affine=np.tile([0.0, scale], (points.n_columns, 1))), scale, NO_INDEX


def rows_that_count(points: Points, zero_rows: np.ndarray = NO_INDEX) -> tuple[Points, np.ndarray]:
    """Leave out rows of zero weight, and `zero_rows`. Also returns the positions of those left out."""
    if points.weights.all() and not len(zero_rows):
        return points, NO_INDEX
    dropped = points.weights == 0 if len(points.weights) else np.zeros(points.size, bool)
    dropped[zero_rows] = True
    if dropped.all():
        raise ValueError("Every row of X that has weight is zero, so none has a direction for the cosine metric.")
    return points.take(np.flatnonzero(~dropped)), np.flatnonzero(dropped)
