"""Precision factors from covariances. LAPACK's bits would depend on its own thread count."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .runtime.helpers import helper, record
from .runtime.scratch import Scratch, empty
from .simd.across import sum_lanes
from .simd.lanes import multiply_add
from .simd.memory import load, registers


@helper
def _dot(first: np.ndarray, second: np.ndarray, start: int, stop: int) -> float:
    total = registers(first, 1, 1)
    for at in range(start, stop, total.width):
        total = multiply_add(load(first, at, total, stop - at), load(second, at, total, stop - at), total)
    return sum_lanes(total)


@record
class Factorise(NamedTuple):
    """Finds upper triangular U with U U' the inverse of each matrix. Its first entry is NaN if there is none."""

    matrices: np.ndarray  # (k, d, d) float64.
    factors: np.ndarray  # (k, d, d), zero on entry.

    def run(self, chunk: int, scratch: Scratch) -> None:
        matrix, factor = self.matrices[chunk], self.factors[chunk]
        size = len(matrix)
        lower = empty(scratch, (size, size), np.float64)
        for column in range(size):
            pivot = matrix[column, column] - _dot(lower[column], lower[column], 0, column)
            if not 1e-15 * matrix[column, column] < pivot < math.inf:
                factor[0, 0] = math.nan
                return
            inverse = factor[column, column] = 1 / math.sqrt(pivot)
            for row in range(column + 1, size):
                lower[row, column] = (matrix[row, column] - _dot(lower[row], lower[column], 0, column)) * inverse
            for row in range(column):
                factor[row, column] = -_dot(lower[column], factor[row], row, column) * inverse


@record
class Square(NamedTuple):
    """Finds U U' for each matrix U."""

    factors: np.ndarray  # (k, d, d) float64.
    products: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        factor, product = self.factors[chunk], self.products[chunk]
        for row in range(len(factor)):
            for column in range(row + 1):
                product[row, column] = product[column, row] = _dot(factor[row], factor[column], 0, len(factor))
