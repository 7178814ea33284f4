"""Scalar quantisation: each point becomes, about an origin, a multiple of a vector of small integers."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import row_maxima, row_totals, sum_lanes
from ..._simd.block import Block
from ..._simd.lanes import (
    as_float32,
    as_integer,
    bits,
    cast,
    maximum,
    multiply_add,
    pack_digits,
    round_to_integers,
    sqrt,
)
from ..._simd.memory import full_like, item_bytes, load, registers, row_numbers, store, zeros
from .panels import BIAS, DIGITS, ERROR, SCALE, SQUARE, UNDERSTATED

_SLACK = 2e-6  # Covers the rounding of the offsets and of the steps, as a share of the length.
LEAST_ERROR = 1e-15  # Covers underflow.
_LONGEST = 1e15


class Workspace(NamedTuple):
    centred: np.ndarray  # Eight rows, less the origin.
    sums: np.ndarray  # Each word of their heads, still spread over lanes.
    heads: np.ndarray


@record
class Quantisation(NamedTuple):
    """It takes eight rows at a time, so that their sums across lanes share their steps."""

    origin: np.ndarray
    digits: np.ndarray  # Empty, of dtype int8 or int16.
    largest_digit: int
    unusable: np.ndarray  # One flag, raised by NaN or by a point whose costs float32 cannot hold.

    def open(self, scratch: Scratch) -> Workspace:
        centred = empty(scratch, (8, (len(self.origin) + 15) & -16), np.float32)
        return Workspace(centred, empty(scratch, (DIGITS, 8, 8), np.int32), empty(scratch, (DIGITS, 8), np.int32))

    def centre(self, matrix: np.ndarray, rows: Block, centred: np.ndarray) -> Block:
        """Returns each row's largest offset."""
        largest, n_columns = full_like(registers(centred, 8, 1), 1e-30), len(self.origin)
        for column in range(0, centred.shape[1], largest.width):
            values = load(matrix, (rows, column), largest, n_columns - column)
            offsets = cast(values - load(self.origin, column, largest, n_columns - column), largest)
            largest = maximum(abs(offsets), largest)
            store(centred, (row_numbers(largest), column), offsets)
        return row_maxima(largest)

    def write(self, matrix: np.ndarray, positions: np.ndarray, words: np.ndarray, work: Workspace) -> None:
        """Fill the rows of `words`, at most eight, from those at the first eight `positions`."""
        (centred, sums, heads), biased = work, 2 - item_bytes(self.digits)
        blank, eight = zeros(centred, 1, 16), row_numbers(zeros(centred, 8, 1))
        scales = self.centre(matrix, load(positions, eight), centred) * (1 / self.largest_digit)
        store(heads, (SCALE, 0), as_integer(1 / scales))
        for row in range(len(words)):
            inverse, errors = as_float32(heads[SCALE, row]), blank
            total = squares = zeros(words, 1, 16)
            for column in range(0, centred.shape[1], 16):
                steps = load(centred, (row, column), 16) * inverse
                whole, integers = round_to_integers(steps)
                word = DIGITS + (column >> 2) * item_bytes(self.digits)
                store(words, (row, word), pack_digits(integers, self.digits), words.shape[1] - word)
                total, squares = total + integers * biased, squares + integers * integers
                errors = multiply_add(steps - whole, steps - whole, errors)
            store(sums, (BIAS, row, 0), sum_lanes(total, 8))
            store(sums, (SQUARE, row, 0), sum_lanes(squares, 8))
            store(sums, (ERROR, row, 0), as_integer(sum_lanes(errors, 8)))
        wide_scales = cast(scales, np.float64)
        square = cast(row_totals(load(sums, (SQUARE, eight, 0), 8)), np.float64) * wide_scales * wide_scales
        length = sqrt(cast(square, scales))
        error = scales * sqrt(row_totals(as_float32(load(sums, (ERROR, eight, 0), 8))))
        store(heads, (BIAS, 0), row_totals(load(sums, (BIAS, eight, 0), 8)) * -128)
        store(heads, (SCALE, 0), as_integer(scales))
        store(heads, (SQUARE, 0), as_integer(cast(square * (1 - UNDERSTATED), scales)))
        store(heads, (ERROR, 0), as_integer(error * 1.001 + length * _SLACK + LEAST_ERROR))
        for row in range(len(words)):
            words[row, BIAS], words[row, SCALE] = heads[BIAS, row], heads[SCALE, row]
            words[row, SQUARE], words[row, ERROR] = heads[SQUARE, row], heads[ERROR, row]
        if ~bits(length + error < _LONGEST) & (1 << len(words)) - 1:
            self.unusable[0] = True


@record
class QuantiseRows(NamedTuple):
    rows: Rows
    quantisation: Quantisation
    chunk_size: int
    words: np.ndarray  # (n, words) int32.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, work = self.rows, self.quantisation.open(scratch)
        positions, matrix = rows.open(TILE, scratch)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size), 8):
            if start % TILE == 0:
                rows.span(start, positions, matrix)
            self.quantisation.write(matrix, positions[start % TILE :], self.words[start : start + 8], work)
