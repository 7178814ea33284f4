"""Fills the table of k-means++ from quantised rows, with exact costs only where a pair could lower a row's cost."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE
from ..._distances.kernels.paired import PairedDistances
from ..._distances.kernels.tile import StripReader, pack_strip, strips
from ..._runtime.helpers import record
from ..._runtime.lists import append_bits
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import bits_of_rows
from ..._simd.lanes import as_float32, cast, sqrt
from ..._simd.memory import advance, full_like, load, row_numbers, store, zeros
from .candidates import TabledCandidates
from .filtering import FAN
from .panels import DIGITS, ERROR, PANEL, QuantisedPanels


@record
class FillTableByScreen(NamedTuple):
    """As `FillTable`. Entries that cannot lower a cost are infinite."""

    paired: PairedDistances  # Its centres are the candidates.
    panels: QuantisedPanels
    margin: float  # The relative rounding error of an exact distance.
    costs: np.ndarray
    candidates: TabledCandidates

    def screen(self, tile: int, reader: StripReader, open_pairs: np.ndarray) -> int:
        """List the pairs that are in doubt, each as its candidate times TILE plus its lane. Returns their number."""
        (positions, words, packed), panels, n_candidates = reader, self.panels, len(self.paired.centers)
        blank, count = strips(packed, 4), 0
        panels.rows.span(tile * TILE, positions, words)
        for lane in range(0, TILE, blank.width):
            pack_strip(words, positions, lane, TILE, packed)
            ahead = panels.rows.beyond(tile * TILE + lane, blank.width, (n_candidates + 3) >> 2)
            root = cast(sqrt(load(self.costs, (tile, lane), blank)) * (1 + self.margin), np.float32)
            root += as_float32(load(packed, (ERROR, 0), blank))
            for first in range(0, n_candidates, 4):
                panel, which = first // PANEL, first % PANEL + row_numbers(blank)
                costs = panels.packed_costs(panel, which, packed, blank, ahead)
                reach = root + as_float32(load(panels.values, (panel, ERROR, which)))
                ahead = advance(ahead, len(packed) - DIGITS)
                masks = bits_of_rows(costs < reach * reach)
                for row in range(4 if masks[0] | masks[1] | masks[2] | masks[3] else 0):
                    count = append_bits(open_pairs, count, (first + row) * TILE + lane, masks[row])
        return count

    def run(self, node: int, scratch: Scratch) -> None:
        rows, (table, useful), words = self.paired.rows, self.candidates, self.panels.rows.values
        most, far = len(self.paired.centers) * TILE, full_like(zeros(table, 1, TILE), np.inf)
        strip = empty(scratch, (words.shape[1], strips(words, 1).width), np.int32)
        reader = StripReader(empty(scratch, TILE, np.int32), words, strip)
        (positions, matrix), costs = rows.open(TILE, scratch), empty(scratch, (1, most), table.dtype)
        pairs = empty(scratch, (3, most + TILE), np.int32)
        for tile in range(node * FAN, min((node + 1) * FAN, len(table))):
            count, bit = self.screen(tile, reader, pairs[0]), 1 << tile - node * FAN
            if count:
                rows.span(tile * TILE, positions, matrix)
            for at in range(count):
                pairs[1, at], pairs[2, at] = positions[pairs[0, at] % TILE], pairs[0, at] // TILE
            self.paired.measure(matrix, pairs[1], pairs[2], count, costs)
            for at in range(count):
                if not useful[node, pairs[2, at]] & bit:
                    useful[node, pairs[2, at]] |= bit
                    store(table, (tile, pairs[2, at], 0), far)
                table[tile, pairs[2, at], pairs[0, at] % TILE] = costs[0, at]
