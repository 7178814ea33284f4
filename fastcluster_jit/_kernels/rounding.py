"""Rounds each point, about an origin, to a multiple of a vector of small integers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .panels import BIAS, DIGITS, ERROR, SCALE, SQUARE, UNDERSTATED
from .rows import TILE, Rows
from .runtime.helpers import record
from .runtime.scratch import Scratch, empty
from .simd.across import max_lanes, sum_lanes
from .simd.lanes import as_integer, cast, maximum, multiply_add, round_to_digits, sqrt
from .simd.memory import full_like, load, store, zeros

_SLACK = np.float32(2e-6)  # Covers the rounding of the offsets and of the steps, as a share of the length.
_LEAST_ERROR = np.float32(1e-15)  # Covers underflow.
LONGEST = np.float32(1e15)


@record
class RoundRows(NamedTuple):
    rows: Rows
    origin: np.ndarray
    digits: np.ndarray  # Empty, of dtype int8 or int16.
    largest_digit: int
    chunk_size: int
    words: np.ndarray  # (n, words) int32.
    unusable: np.ndarray  # One flag, raised by NaN or by a point whose costs float32 cannot hold.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, words, n_columns = self.rows, self.words, len(self.origin)
        positions, matrix = rows.open(TILE, scratch)
        centred = empty(scratch, (8, n_columns + 16), np.float32)
        scales = empty(scratch, 8, np.float32)
        blank = zeros(centred, 1, 16)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size), TILE):
            rows.span(start, positions, matrix)
            # Eight rows take each stage together, so that one's reductions overlap the next one's loads.
            for first in range(start, min(start + TILE, rows.size), 8):
                for at in range(8):
                    row, largest = positions[first - start + at], full_like(blank, 1e-30)
                    for column in range(0, n_columns, 16):
                        values = load(matrix, (row, column), 16, n_columns - column)
                        offsets = cast(values - load(self.origin, column, 16, n_columns - column), blank)
                        largest = maximum(abs(offsets), largest)
                        store(centred, (at, column), offsets)
                    scales[at] = max_lanes(largest) * np.float32(1 / self.largest_digit)
                for at in range(min(8, rows.size - first)):
                    row, scale = first + at, scales[at]
                    inverse = np.float32(1) / scale
                    total = errors = blank
                    squares = cast(blank, np.float64)
                    for column in range(0, n_columns, 16):
                        steps = load(centred, (at, column), 16) * inverse
                        whole, packed = round_to_digits(steps, self.digits)
                        word = DIGITS + (column >> 2) * self.digits.itemsize
                        store(words, (row, word), packed, words.shape[1] - word)
                        total = total + whole
                        squares = multiply_add(cast(whole, squares), cast(whole, squares), squares)
                        errors = multiply_add(steps - whole, steps - whole, errors)
                    square = sum_lanes(squares) * scale * scale
                    length = sqrt(np.float32(square))
                    error = scale * sqrt(sum_lanes(errors))
                    words[row, BIAS] = -128 * np.int32(sum_lanes(total)) if self.digits.itemsize == 1 else 0
                    words[row, SCALE], words[row, SQUARE] = (
                        as_integer(scale),
                        as_integer(np.float32(square * (1 - UNDERSTATED))),
                    )
                    words[row, ERROR] = as_integer(error * np.float32(1.001) + length * _SLACK + _LEAST_ERROR)
                    if not length < LONGEST:
                        self.unusable[0] = True
