"""Centres packed along the lanes, to be compared with any list of rows where they lie."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .norms import Norm
from .rows import TILE, Rows
from .runtime.helpers import record
from .runtime.scratch import Scratch, empty
from .simd.across import max_lanes, sum_lanes
from .simd.block import Block
from .simd.lanes import cast, dot_bytes, maximum, multiply_add, round_to_bytes, sqrt
from .simd.memory import full_like, load, store, zeros
from .simd.target import REGISTER_BYTES, REGISTER_COUNT
from .simd.tracing import TracedArray, traced
from .tile import pair_costs

PANEL = REGISTER_BYTES // 4  # Centres per panel.
SCALE, SQUARE, ERROR = range(3)


@traced
def panel_tile(like: TracedArray) -> Block:
    """Zeros for as many rows as a panel can be compared with at once."""
    return zeros(like, min(8, PANEL, 2 * REGISTER_COUNT // like.dtype.itemsize), PANEL)


@record
class ExactPanels(NamedTuple):
    rows: Rows
    norm: Norm
    values: np.ndarray  # (n_panels, d, PANEL), padded with infinity.

    def open(self, n_rows: int, scratch: Scratch) -> tuple[np.ndarray, np.ndarray]:
        return self.rows.open(n_rows, scratch)

    def locate(self, positions: np.ndarray, count: int, matrix: np.ndarray) -> None:
        self.rows.locate(positions, count, matrix)

    def panel_costs(self, panel: int, matrix: np.ndarray, which: Block) -> Block:
        return pair_costs(self.norm, panel_tile(self.values), self.values[panel], 0, matrix, which)

    def error(self, row: int, group: int) -> float:
        return self.values.dtype.type(0)


@record
class Codes(NamedTuple):
    """Points rounded to a multiple of a vector of signed bytes, about some origin."""

    words: np.ndarray  # (n, ceil(d / 4) + 1) int32: four bytes to a word, and then -128 times their sum.
    terms: np.ndarray  # (n, 3): the multiple, the rounded point's squared length, and how far it moved.


@record
class RoundedPanels(NamedTuple):
    """Euclidean costs between rounded points. Their roots are within `error` of the true distances."""

    codes: Codes
    words: np.ndarray  # (n_panels, ceil(d / 4), PANEL): the centres' bytes plus 128.
    terms: np.ndarray  # (n_panels, 2, PANEL): -2 times the multiple, and the squared length.
    group_errors: np.ndarray

    def open(self, n_rows: int, scratch: Scratch) -> tuple[np.ndarray, np.ndarray]:
        return empty(scratch, n_rows, np.int32), self.codes.words

    def locate(self, positions: np.ndarray, count: int, matrix: np.ndarray) -> None:
        pass

    def panel_costs(self, panel: int, matrix: np.ndarray, which: Block) -> Block:
        n_words, terms = self.words.shape[1], self.codes.terms
        dots = zeros(matrix, 1, PANEL) + load(matrix, (which, n_words))
        for word in range(n_words):
            dots = dot_bytes(dots, load(self.words, (panel, word, 0), PANEL), load(matrix, (which, word)))
        products = cast(dots, terms.dtype) * load(terms, (which, SCALE))
        squares = load(self.terms, (panel, SQUARE, 0), PANEL) + load(terms, (which, SQUARE))
        return multiply_add(products, load(self.terms, (panel, SCALE, 0), PANEL), squares)

    def error(self, row: int, group: int) -> float:
        return self.codes.terms[row, ERROR] + self.group_errors[group]


@record
class RoundRows(NamedTuple):
    rows: Rows
    origin: np.ndarray
    slack: float  # Rounding in a cost moves its root by at most this share of the two points' lengths.
    chunk_size: int
    codes: Codes

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, n_columns = self.rows, len(self.origin)
        words, terms = self.codes
        positions, matrix = rows.open(TILE, scratch)
        centred = empty(scratch, n_columns + 16, matrix.dtype)
        blank = zeros(matrix, 1, 16)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size), TILE):
            rows.span(start, positions, matrix)
            for row in range(start, min(start + TILE, rows.size)):
                largest = full_like(blank, 1e-30)
                for column in range(0, n_columns, 16):
                    values = load(matrix, (positions[row - start], column), 16, n_columns - column)
                    values = values - load(self.origin, column, 16, n_columns - column)
                    largest = maximum(abs(values), largest)
                    store(centred, column, values)
                scale = max_lanes(largest) * matrix.dtype.type(1 / 127)
                inverse = matrix.dtype.type(1) / scale
                total = squares = errors = blank
                for column in range(0, n_columns, 16):
                    values = load(centred, column, 16) * inverse
                    whole, packed = round_to_bytes(values)
                    store(words, (row, column // 4), packed, words.shape[1] - 1 - column // 4)
                    total, squares = total + whole, multiply_add(whole, whole, squares)
                    errors = multiply_add(values - whole, values - whole, errors)
                length = scale * sqrt(sum_lanes(squares))
                words[row, words.shape[1] - 1] = -128 * np.int32(sum_lanes(total))
                terms[row, SCALE], terms[row, SQUARE] = scale, length * length
                terms[row, ERROR] = scale * sqrt(sum_lanes(errors)) * (1 + self.slack) + length * self.slack + 1e-15
