"""Precision factors from covariances. LAPACK's bits would depend on its own thread count."""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import sum_lanes
from ..._simd.block import Block
from ..._simd.lanes import minimum, multiply_add
from ..._simd.memory import load, registers, row_numbers, store


@helper
def _dots(matrix: np.ndarray, rows: Block, other: np.ndarray, start: int, stop: int) -> Block:
    """The products of four rows with `other`, over these columns. Together they keep the CPU's pipelines full."""
    totals = registers(matrix, 4, 1)
    for at in range(start, stop, totals.width):
        totals = multiply_add(load(matrix, (rows, at), totals, stop - at), load(other, at, totals, stop - at), totals)
    return sum_lanes(totals)


@record
class Factorise(NamedTuple):
    """Finds upper triangular U with U U' the inverse of each matrix. Its first entry is NaN if there is none."""

    matrices: np.ndarray  # (k, d, d) float64.
    factors: np.ndarray  # (k, d, d), zero on entry.

    def run(self, chunk: int, scratch: Scratch) -> None:
        matrix, factor = self.matrices[chunk], self.factors[chunk]
        size = len(matrix)
        lower, four = empty(scratch, (size, size), np.float64), row_numbers(registers(matrix, 4, 1))
        column_values = empty(scratch, size, np.float64)
        for column in range(size):
            for first in range(column, size, 4):
                rows = minimum(first + four, size - 1)
                store(column_values, rows, load(matrix, (rows, column)) - _dots(lower, rows, lower[column], 0, column))
            if not 1e-15 * matrix[column, column] < column_values[column] < math.inf:
                factor[0, 0] = math.nan
                return
            inverse = factor[column, column] = 1 / math.sqrt(column_values[column])
            for row in range(column + 1, size):
                lower[row, column] = column_values[row] * inverse
            for first in range(0, column, 4):
                rows = minimum(first + four, column - 1)
                store(factor, (rows, column), _dots(factor, rows, lower[column], first, column) * -inverse)


@record
class Square(NamedTuple):
    """Finds U U' for each matrix U."""

    factors: np.ndarray  # (k, d, d) float64.
    products: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        factor, product = self.factors[chunk], self.products[chunk]
        for row in range(len(factor)):
            for first in range(0, row + 1, 4):
                columns = minimum(first + row_numbers(registers(factor, 4, 1)), row)
                entries = _dots(factor, columns, factor[row], 0, len(factor))
                store(product, (row, columns), entries)
                store(product, (columns, row), entries)
