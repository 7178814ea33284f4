"""Rounding rows and centres to small integers, whose dot products are two to four times as fast."""

from __future__ import annotations

import math

import numpy as np

from .._kernels.norms import Norm, Squared
from .._kernels.panels import DIGITS
from .._kernels.rounding import RoundRows
from .._kernels.simd.target import DOT_DIGITS
from .._sources.buffers import aligned_empty
from .._sources.points import Points, ceil_div

_COLUMNS = range(6, 2**15)  # Wider rows would overflow an int32 dot product.
_FROM_CLUSTERS = 16
# With fewer products of k and d, fetching the rows that int8 cannot decide costs more than int8 saves.
_INT8_FROM_PRODUCTS = 2**15
_INT8_FROM_COLUMNS = 64


class Rounder:
    """Rounds points about a middle of the rows that outliers do not move."""

    def __init__(self, points: Points, n_clusters: int) -> None:
        coarse = n_clusters * points.n_columns >= _INT8_FROM_PRODUCTS and points.n_columns >= _INT8_FROM_COLUMNS
        self.digits = np.empty(0, DOT_DIGITS[-1 if coarse else 0])
        self._origin = np.sort(points.gather(points.spread_positions(63)), axis=0)[31]
        self._largest_digit = min(np.iinfo(self.digits.dtype).max, math.isqrt((2**31 - 1) // points.n_columns))

    @staticmethod
    def suits(points: Points, norm: Norm, n_clusters: int) -> bool:
        wide = points.n_columns in _COLUMNS and n_clusters >= _FROM_CLUSTERS
        return bool(DOT_DIGITS) and isinstance(norm, Squared) and wide

    def words(self, points: Points) -> np.ndarray | None:
        """A row of words for each point, or None if float32 cannot hold their costs."""
        words = aligned_empty((points.size, DIGITS + ceil_div(points.n_columns * self.digits.itemsize, 4)), np.int32)
        steps_per_row, unusable = 40 + points.n_columns, np.zeros(1, bool)
        chunk_size = points.chunk_size(steps_per_row)
        task = RoundRows(points.rows, self._origin, self.digits, self._largest_digit, chunk_size, words, unusable)
        points.run(task, chunk_size, steps_per_row)
        return None if unusable[0] else words
