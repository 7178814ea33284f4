"""The screen: scalar quantisation to small integers, whose dot products are two to four times as fast.

Quantised costs with error bounds filter the centres, and exact costs settle the rest (Weber, Schek and Blott 1998).
"""

import math

import numpy as np

from .._data.kernels.rows import Rows
from .._data.points import Points, ceil_div
from .._distances.kernels.norms import Norm
from .._simd.target import DOT_DIGITS
from .kernels.panels import DIGITS
from .kernels.quantisation import Quantisation, QuantiseRows

_COLUMNS = range(6, 2**15)  # Wider rows would overflow an int32 dot product.
_FROM_CLUSTERS = 16
# With fewer products of k and d, fetching the rows that int8 cannot decide costs more than int8 saves.
_INT8_FROM_PRODUCTS = 2**15
_INT8_FROM_COLUMNS = 64


class Quantiser:
    """Rounds points about a middle of the rows that outliers do not move."""

    def __init__(self, points: Points, n_clusters: int) -> None:
        many = n_clusters * points.n_columns >= _INT8_FROM_PRODUCTS
        coarse = (many or points.source.itemsize == 1) and points.n_columns >= _INT8_FROM_COLUMNS
        self.digits = np.empty(0, DOT_DIGITS[-1 if coarse else 0])
        self.n_words, self._workers = DIGITS + ceil_div(points.n_columns * self.digits.itemsize, 4), points.workers
        self._origin = np.sort(points.gather(points.spread_positions(15)), axis=0)[7]
        self._largest_digit = min(np.iinfo(self.digits.dtype).max, math.isqrt((2**31 - 1) // points.n_columns))

    def quantisation(self) -> Quantisation:
        return Quantisation(self._origin, self.digits, self._largest_digit, np.zeros(1, bool))

    @staticmethod
    def suits(points: Points, norm: Norm, n_clusters: int) -> bool:
        wide = points.n_columns in _COLUMNS and n_clusters >= _FROM_CLUSTERS
        return bool(DOT_DIGITS) and norm.has_dot_products and wide

    def fill(self, words: np.ndarray, rows: Rows) -> bool:
        """Write a row of words for each row. False if float32 cannot hold their costs."""
        steps_per_row, quantisation = 20 + len(self._origin), self.quantisation()
        chunk_size = Points.chunk_size(steps_per_row)
        task = QuantiseRows(rows, quantisation, chunk_size, words)
        self._workers.run(task, ceil_div(rows.size, chunk_size), rows.size * steps_per_row)
        return not quantisation.unusable[0]
