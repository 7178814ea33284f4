"""Looks rows over before use: for NaN, for magnitudes out of range, and for rows that do not count."""

import math
from typing import NamedTuple

import numpy as np

from .arrays import FLOAT32, FLOAT64, require_finite
from .kernels.scan import GREATEST, HAS_SMALL, LEAST, Scan
from .points import NO_INDEX, Points, ceil_div, set_bits

# Rows whose largest entries lie in this range have squared differences that neither overflow nor vanish.
SAFE_RANGE: dict[np.dtype, tuple[float, float]] = {FLOAT32: (2.0**-30, 2.0**50), FLOAT64: (2.0**-250, 2.0**250)}


def _refuse_non_finite(points: Points, scan: Scan, first_row: int) -> None:
    finite = np.isfinite(scan.extremes[:, GREATEST].view(points.dtype))
    if not finite.all():
        start = scan.chunk_size * int(np.argmin(finite))
        rows = points.source if points.view is None else points.view.base
        require_finite(rows[start : start + scan.chunk_size], "X", first_row + start)
        raise ValueError("X has values that overflow once they are scaled. Convert it to float64.")


def _small_entries_matter(points: Points, floor: float) -> bool:
    """Whether sampled rows differ only in entries below `floor`, as beside a constant column."""
    sample = points.gather(points.spread_positions(min(points.size, 256)))
    flushed = np.where(np.abs(sample) < floor, 0, sample)
    return len(set(map(bytes, flushed))) < len(set(map(bytes, sample)))


def overflows(points: Points) -> bool:
    return not points.scan().extremes[:, GREATEST].max().view(points.dtype) <= SAFE_RANGE[points.dtype][1]


class Extent(NamedTuple):
    """The range of the rows' largest entries, leaving out zero rows. `least` stops at the safe range's floor."""

    least: float
    greatest: float

    def merge(self, other: Extent) -> Extent:
        return Extent(min(self.least, other.least), max(self.greatest, other.greatest))


def _measure_sparse(points: Points) -> tuple[Extent, np.ndarray]:
    _, largest, least = points.source.inspected(points.workers)
    greatest = float(largest.max())
    if math.isnan(greatest):
        require_finite(points.source, "X")
    if points.unit:
        return Extent(1, 1), np.flatnonzero((largest[points.index] if len(points.index) else largest) == 0)
    return Extent(least, greatest), NO_INDEX


def _measure_with_gaps(points: Points, first_row: int) -> tuple[Extent, np.ndarray]:
    extent, blank, step = Extent(math.inf, 0), [], ceil_div(2**18, points.n_columns)
    for start in range(0, points.size, step):
        largest = np.fmax.reduce(np.abs(points.slab(start, start + step).gather_all().T, order="C"))
        if np.isinf(largest).any():
            require_finite(points.source.base[start : start + step], "X", first_row + start, allows_gaps=True)
        extent = extent.merge(
            Extent(float(largest.min(initial=np.inf, where=largest > 0)), float(np.fmax.reduce(largest, initial=0)))
        )
        blank.append(start + np.flatnonzero(np.isnan(largest)))
    return Extent(1, 1) if points.is_checked else extent._replace(least=min(extent.least, 1)), np.concatenate(blank)


def measure(points: Points, first_row: int = 0) -> tuple[Extent, np.ndarray]:
    """Refuse NaN and infinity. Also returns the positions of rows that say nothing.

    Those are zero rows if rows are scaled to unit length, and blank rows if NaN marks gaps.
    """
    if points.has_gaps:
        return _measure_with_gaps(points, first_row)
    if points.is_checked:
        return Extent(1, 1), NO_INDEX
    if points.sparse:
        return _measure_sparse(points)
    floor = SAFE_RANGE[points.dtype][0]
    scan = points.but(unit=False).scan(each_row=True) if points.unit else points.scan(floor)
    _refuse_non_finite(points, scan, first_row)
    if points.unit:
        return Extent(1, 1), set_bits(scan.zero_rows) if scan.zero_rows.any() else NO_INDEX
    least = float(scan.extremes[:, LEAST].min().view(points.dtype))
    if scan.extremes[:, HAS_SMALL].any() and _small_entries_matter(points, floor):
        least = min(least, floor / 2)
    return Extent(least, float(scan.extremes[:, GREATEST].max().view(points.dtype))), NO_INDEX


def safe_arithmetic(dtype: np.dtype, extent: Extent, centers: np.ndarray | None) -> tuple[np.dtype, float]:
    """The dtype, and the power of two to multiply by, in which costs among rows and `centers` are exact."""
    if centers is not None:
        magnitudes = np.maximum(centers.max(axis=1), -centers.min(axis=1)).astype(np.float64)
        extent = extent.merge(Extent(magnitudes.min(initial=np.inf, where=magnitudes > 0), magnitudes.max()))
    for candidate in (dtype, FLOAT64):
        if SAFE_RANGE[candidate][0] <= extent.least and extent.greatest <= SAFE_RANGE[candidate][1]:
            return candidate, 1.0
    return FLOAT64, math.ldexp(1.0, min(300 - math.frexp(extent.greatest)[1], 1023))


def uniform_affine(scale: float, n_columns: int) -> np.ndarray | None:
    return None if scale == 1 else np.tile([0.0, scale], (n_columns, 1))


def validate(points: Points, centers: np.ndarray | None = None) -> tuple[Points, float, np.ndarray]:
    """The points in a safe range, the power of two that they were multiplied by, and any zero rows, as `measure`."""
    extent, zero_rows = measure(points)
    dtype, scale = safe_arithmetic(points.dtype, extent, None if points.unit or points.is_checked else centers)
    if dtype != points.dtype or scale != 1:
        points = points.but(dtype=dtype, affine=uniform_affine(scale, points.n_columns))
    return points, scale, zero_rows


def rows_that_count(points: Points, zero_rows: np.ndarray = NO_INDEX) -> tuple[Points | None, np.ndarray]:
    """Leave out rows of zero weight, and `zero_rows`. Also returns the positions of those left out."""
    if points.weights.all() and not len(zero_rows):
        return points, NO_INDEX
    dropped = points.weights == 0 if len(points.weights) else np.zeros(points.size, bool)
    dropped[zero_rows] = True
    return None if dropped.all() else points.take(np.flatnonzero(~dropped)), np.flatnonzero(dropped)


def required[Counted](rows: Counted | None) -> Counted:
    """What came of the rows that count. Some weight is positive, so only zero rows can leave none."""
    if rows is None:
        raise ValueError("Every row of X that has weight is zero, so none has a direction for the cosine metric.")
    return rows
