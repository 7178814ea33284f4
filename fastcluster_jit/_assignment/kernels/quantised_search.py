"""One pass that filters centres by quantised rows, and refines only the pairs left open (Weber et al. 1998)."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE
from ..._distances.kernels.assign import Assign
from ..._distances.kernels.paired import PairedDistances
from ..._distances.kernels.tile import count_up, nearest, pack, strips
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import min_rows
from ..._simd.block import Block
from ..._simd.lanes import as_float32, bits, cast, lowest_bit, maximum, minimum, sqrt, where
from ..._simd.memory import Ahead, advance, full_like, item_bytes, load, row_numbers, store, zeros
from .panels import BATCH, DIGITS, ERROR, PANEL, SQUARE, QuantisedPanels
from .quantisation import LEAST_ERROR, Quantisation

_RECHECKED = max(8, BATCH)  # Rows at a time.


class _Estimates(NamedTuple):
    """What the screen has found for one strip of rows."""

    table: np.ndarray
    reach: Block
    labels: np.ndarray
    costs: np.ndarray


class _Workspace(NamedTuple):
    listed: np.ndarray
    found: np.ndarray
    candidates: np.ndarray
    panel: np.ndarray


class _Digits(NamedTuple):
    table: np.ndarray  # The quantised cost from each centre to each row of the strip.
    packed: np.ndarray
    words: np.ndarray
    in_order: np.ndarray
    workspace: Any


@record
class QuantisedEstimates(NamedTuple):
    """Costs from a strip of rows, which it quantises as they come, to all the centres."""

    paired: PairedDistances
    quantisation: Quantisation
    panels: QuantisedPanels  # In one group.
    error_share: float  # No centre's error is more of its length, so one far centre does not widen every bound.
    margin: float  # The relative rounding error of an exact distance.

    def open(self, scratch: Scratch) -> _Digits:
        n_words, width = self.panels.values.shape[1], strips(self.panels.values, 1).width
        table = empty(scratch, ((len(self.paired.centers) + 3) & -4, width), np.float32)
        packed, words = empty(scratch, (n_words, width), np.int32), empty(scratch, (width, n_words + 8), np.int32)
        in_order = empty(scratch, width, np.int32)
        count_up(in_order)
        return _Digits(table, packed, words, in_order, self.quantisation.open(scratch))

    def fill(self, matrix: np.ndarray, positions: np.ndarray, work: _Digits, ahead: Ahead) -> Block:
        """Fill the table. Returns each row's least."""
        (table, packed, words, in_order, workspace), blank = work, strips(work.table, 4)
        for first in range(0, blank.width, 8):
            self.quantisation.write(matrix, positions[first:], words[first : first + 8], workspace)
        pack(words, in_order, 0, packed, 0)
        least = full_like(strips(table, 1), np.inf)
        for first in range(0, len(table), 4):
            steps = row_numbers(blank)
            costs = self.panels.packed_costs(first // PANEL, first % PANEL + steps, packed, blank, ahead)
            store(table, (first + steps, 0), costs)
            least, ahead = minimum(min_rows(costs), least), advance(ahead, len(packed) - DIGITS)
        return least

    def reach(self, work: _Digits, least: Block) -> Block:
        """The greatest quantised cost of any centre that may be as near as one whose quantised cost is `least`."""
        packed, most, share = work.packed, self.panels.group_errors[0], self.error_share
        row_error = as_float32(load(packed, (ERROR, 0), least))
        near_row = sqrt(as_float32(load(packed, (SQUARE, 0), least))) * share + 3 * LEAST_ERROR
        distance = sqrt(maximum(least, 0) + self.panels.packed_shortfalls(packed, least))
        upper = (distance + row_error + minimum(near_row + distance * share, most)) * (1 + 2 * self.margin) + row_error
        reach = minimum(upper + most, (upper + near_row) * (1 / (1 - share)))
        return reach * reach * (1 + 2e-6)

    def correct(self, matrix: np.ndarray, row: int, labels: np.ndarray, rows: np.ndarray, costs: np.ndarray) -> None:
        """Write the row's exact cost to each of these centres."""
        for at in range(len(labels)):
            rows[at] = row
        self.paired.measure(matrix, rows, labels, len(labels), costs)


@record
class AssignByScreen(NamedTuple):
    """It gives the labels that `exact` would, in the arrays of `exact`."""

    exact: Assign
    estimates: QuantisedEstimates
    with_costs: bool  # If not, only the costs of close calls are found, which are those that underflow could turn.

    def choose(self, table: np.ndarray, reach: Block, labels: np.ndarray) -> int:
        """Label the rows that have one centre within reach. Returns a bit for each of the others."""
        count = label = number = full_like(reach, 0, np.int32)
        for center in range(len(table)):
            within = load(table, (center, 0), reach) <= reach
            count, label, number = count + cast(within, np.int32), label | where(within, number, 0), number + 1
        store(labels, 0, label)
        return bits(count != 1)

    def recheck(
        self, matrix: np.ndarray, positions: np.ndarray, lanes: int, estimates: _Estimates, work: _Workspace
    ) -> None:
        """Label the rows in these lanes by their exact costs to the centres within reach of any of them."""
        (table, reach, labels, costs), (listed, found, candidates, panel) = estimates, work
        while lanes:
            batch = count = n_candidates = 0
            store(listed, 0, zeros(listed, 1, _RECHECKED) + positions[0])
            while lanes and count < _RECHECKED:
                listed[count], count = positions[lowest_bit(lanes)], count + 1
                batch, lanes = batch | lanes & -lanes, lanes & lanes - 1
            for center in range(len(self.exact.centers)):
                candidates[n_candidates] = center
                n_candidates += bits(load(table, (center, 0), reach) <= reach) & batch != 0
            pack(matrix, listed, 0, panel, 0)
            blank, centers = zeros(panel, 4, _RECHECKED), self.exact.centers
            cost, label = nearest(self.exact.norm, blank, panel, 0, centers, candidates[:n_candidates], ())
            store(found, 0, cost)
            store(listed, 0, label)
            for at in range(count):
                lane, batch = lowest_bit(batch), batch & batch - 1
                labels[lane], costs[0, lane] = listed[at], found[at]

    def run(self, chunk: int, scratch: Scratch) -> None:
        exact, rows, (n_clusters, n_columns) = self.exact, self.exact.rows, self.exact.centers.shape
        estimates, dtype, (positions, matrix) = self.estimates, exact.centers.dtype, rows.open(TILE, scratch)
        digits = estimates.open(scratch)
        table, width = digits.table, strips(digits.table, 1).width
        costs, labels = empty(scratch, (1, width), dtype), empty(scratch, width, np.int32)
        listed, candidates = empty(scratch, _RECHECKED, np.int32), empty(scratch, n_clusters, np.int32)
        panel = empty(scratch, (n_columns, _RECHECKED), dtype)
        work = _Workspace(listed, empty(scratch, _RECHECKED, dtype), candidates, panel)
        for start in range(chunk * exact.chunk_size, min((chunk + 1) * exact.chunk_size, rows.size), width):
            if start % TILE == 0:
                rows.span(start, positions, matrix)
            own = positions[start % TILE : start % TILE + width]
            ahead = rows.beyond(start, width, max(1, len(table) * item_bytes(estimates.quantisation.digits) >> 4))
            reach = estimates.reach(digits, estimates.fill(matrix, own, digits, ahead))
            if estimates.quantisation.unusable[0]:
                return
            store(costs, (0, 0), full_like(reach, 1))
            self.recheck(matrix, own, self.choose(table, reach, labels), _Estimates(table, reach, labels, costs), work)
            if self.with_costs:
                estimates.paired.measure(matrix, own, labels, width, costs)
            exact.report(start, load(costs, (0, 0), reach), load(labels, 0, reach), matrix, own)
