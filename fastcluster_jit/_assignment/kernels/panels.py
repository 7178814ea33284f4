"""Centres packed in panels, exactly or quantised to small integers, with their two ways to meet rows.

`listed_costs` puts a panel's centres along the lanes and reads any rows where they lie.
`packed_costs` puts packed rows along the lanes, which is faster when most rows take part.
"""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import Rows
from ..._distances.kernels.norms import Norm, add_term
from ..._distances.kernels.tile import pair_costs
from ..._runtime.helpers import record
from ..._simd.block import Block
from ..._simd.lanes import add_dots, as_float32, cast, multiply_add
from ..._simd.memory import Ahead, load, read_ahead, zeros
from ..._simd.target import REGISTER_BYTES, REGISTER_COUNT
from ..._simd.tracing import TracedArray, traced

BATCH = REGISTER_BYTES // 4  # Listed rows whose costs are reduced together.
PANEL = min(16, 2 * BATCH)  # Centres per panel.

# A quantised point is these four words, then its int8 or int16 digits. All but the first word are float32.
BIAS, SCALE, SQUARE, ERROR, DIGITS = range(5)

# Quantisation moves a cost by less than this share of the two squares. They are understated by as much, so a
# cost is never too high. Six times the row's share covers how far it can be too low, since a centre's
# square is at most twice the row's and the cost together.
UNDERSTATED = 4e-7


@traced
def panel_tile(like: TracedArray) -> Block:
    """Zeros for as many rows as a panel can be compared with at once."""
    return zeros(like, min(8, BATCH, REGISTER_COUNT * REGISTER_BYTES // (2 * PANEL * like.dtype.itemsize)), PANEL)


@record
class ExactPanels(NamedTuple):
    rows: Rows
    norm: Norm
    values: np.ndarray  # (n_panels, d, PANEL), padded with infinity.
    dense_share: float  # Above this share of the pairs, it is quicker to compute them all.
    like_costs: np.ndarray  # Its dtype is that of the costs.

    def listed_costs(self, panel: int, matrix: np.ndarray, which: Block) -> Block:
        return pair_costs(self.norm, panel_tile(self.values), self.values[panel], 0, matrix, which, ())

    def listed_error(self, matrix: np.ndarray, row: int, group: int) -> np.float32:
        return np.float32(0)

    def listed_shortfall(self, matrix: np.ndarray, row: int) -> np.float32:
        return np.float32(0)

    def packed_shortfalls(self, packed: np.ndarray, like: Block) -> Block:
        return zeros(like, 1, like)

    def packed_costs(self, panel: int, which: Block, packed: np.ndarray, total: Block, ahead: Ahead) -> Block:
        for column in range(len(packed)):
            read_ahead(ahead, column)
            centers = load(self.values, (panel, column, which))
            total = add_term(self.norm, total, load(packed, (column, 0), total), centers)
        return total

    def packed_errors(self, packed: np.ndarray, group: int, like: Block) -> Block:
        return zeros(like, 1, like)


@record
class QuantisedPanels(NamedTuple):
    """Euclidean costs between quantised points. Their roots are within an error of the true distances."""

    rows: Rows  # Of quantised points.
    group_errors: np.ndarray
    digits: np.ndarray  # Empty. Its dtype, int8 or int16, is that of the numbers packed in the words.
    values: np.ndarray  # (n_panels, words, PANEL). int8 digits have 128 added, and scales are times -2.
    dense_share: float
    like_costs: np.ndarray  # float32, whatever the rows are. The errors cover its rounding.

    def listed_costs(self, panel: int, matrix: np.ndarray, which: Block) -> Block:
        centers = self.values[panel]
        dots = zeros(matrix, 1, PANEL) + load(matrix, (which, BIAS))
        for word in range(DIGITS, len(centers)):
            dots = add_dots(self.digits, dots, load(centers, (word, 0), PANEL), load(matrix, (which, word)))
        row_terms = load(matrix, (which, SCALE)), load(matrix, (which, SQUARE))
        return _costs(dots, row_terms, (load(centers, (SCALE, 0), PANEL), load(centers, (SQUARE, 0), PANEL)))

    def listed_error(self, matrix: np.ndarray, row: int, group: int) -> float:
        return as_float32(matrix[row, ERROR]) + self.group_errors[group]

    def listed_shortfall(self, matrix: np.ndarray, row: int) -> np.float32:
        return as_float32(matrix[row, SQUARE]) * np.float32(6 * UNDERSTATED)

    def packed_shortfalls(self, packed: np.ndarray, like: Block) -> Block:
        return as_float32(load(packed, (SQUARE, 0), like)) * (6 * UNDERSTATED)

    def packed_costs(self, panel: int, which: Block, packed: np.ndarray, total: Block, ahead: Ahead) -> Block:
        centers = self.values[panel]
        dots = cast(total, np.int32) + load(packed, (BIAS, 0), total)
        for word in range(DIGITS, len(centers)):
            read_ahead(ahead, word)
            dots = add_dots(self.digits, dots, load(centers, (word, which)), load(packed, (word, 0), total))
        row_terms = load(packed, (SCALE, 0), total), load(packed, (SQUARE, 0), total)
        return _costs(dots, row_terms, (load(centers, (SCALE, which)), load(centers, (SQUARE, which))))

    def packed_errors(self, packed: np.ndarray, group: int, like: Block) -> Block:
        return as_float32(load(packed, (ERROR, 0), like)) + self.group_errors[group]


@traced
def _costs(dots: Block, rows: tuple[Block, Block], centers: tuple[Block, Block]) -> Block:
    (row_scale, row_square), (scale, square) = (map(as_float32, terms) for terms in (rows, centers))
    return multiply_add(cast(dots, np.float32) * row_scale, scale, square) + row_square
