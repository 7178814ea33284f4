"""The fused E and M step: responsibilities for a block of rows, and at once their moments.

The table holds square roots of weight times responsibility. Rows scaled by those roots give second
moments as plain dot products.
"""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows
from ..._distances.kernels.tile import StripReader, pack, pack_strip, strips
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import fold, outer, row_totals, sum_lanes
from ..._simd.lanes import bits, cast, count_bits, exp2, log, lowest_bit, minimum, multiply_add, sqrt, where
from ..._simd.memory import full_like, lane_numbers, load, registers, row_numbers, store, zeros
from ..._simd.target import REGISTER_COUNT
from .densities import HALF_LOG2_E, Mixture, log_joint

_RUN = 4 * TILE  # Rows that are summed in their own dtype before the sum goes into float64.
_SKEW = 16  # Extra lanes, which keep a panel's columns from sharing cache sets.
_GRAM_ROWS = REGISTER_COUNT // 8
_PAIRS = REGISTER_COUNT // 2


@record
class Moments(NamedTuple):
    """Weighted sums about the anchors, with a leading axis of slots. Columns are padded to a multiple of 4."""

    objectives: np.ndarray  # (slots, 2): the log-likelihood, and the entropy of the responsibilities.
    weights: np.ndarray  # (slots, k)
    sums: np.ndarray  # (slots, k, d)
    squares: np.ndarray  # (slots, k, d)
    products: np.ndarray  # (slots, k, d, d) on and above the diagonal, or no slots.


@helper
def _add_products(scaled: np.ndarray, size: int, products: np.ndarray) -> None:
    left_blank, right_blank = registers(scaled, _GRAM_ROWS, 1), registers(scaled, 4, 1)
    for row in range(0, len(products), _GRAM_ROWS):
        rows = row + row_numbers(left_blank)
        for column in range(row & -4, len(products), 4):
            totals = registers(scaled, _PAIRS, 1)
            for lane in range(0, size, totals.width):
                right = load(scaled, (column + row_numbers(right_blank), lane), totals)
                left, right_repeated = outer(load(scaled, (rows, lane), totals), right)
                totals = multiply_add(left, right_repeated, totals)
            block = fold(cast(row_totals(totals), np.float64), left_blank)
            store(products, (rows, column), load(products, (rows, column), block) + block)


@helper
def _add_run(
    panel: np.ndarray,
    first_lane: int,
    roots: np.ndarray,
    anchor: np.ndarray,
    scaled: np.ndarray,
    moments: Moments,
    slot: int,
    component: int,
) -> None:
    """Add the moments of as many of the panel's lanes as there are roots."""
    blank = registers(panel, 4, 1)
    weight = registers(panel, 1, 1)
    for first in range(0, len(panel), 4):
        columns = minimum(first + row_numbers(blank), len(panel) - 1)
        center = load(anchor, columns)
        weight = registers(panel, 1, 1)
        sums = squares = blank
        for lane in range(0, len(roots), blank.width):
            root = load(roots, lane, blank)
            offsets = (load(panel, (columns, first_lane + lane), blank) - center) * root
            weight = multiply_add(root, root, weight)
            sums, squares = multiply_add(offsets, root, sums), multiply_add(offsets, offsets, squares)
            if len(moments.products):
                store(scaled, (first + row_numbers(blank), lane), offsets)
        at = (slot, component, first)
        store(moments.sums, at, load(moments.sums, at, 4) + cast(row_totals(sums), np.float64))
        store(moments.squares, at, load(moments.squares, at, 4) + cast(row_totals(squares), np.float64))
    moments.weights[slot, component] += sum_lanes(weight)
    if len(moments.products):
        _add_products(scaled, len(roots), moments.products[slot, component])


@helper
def _list_rows(roots: np.ndarray, positions: np.ndarray, chosen: np.ndarray, chosen_roots: np.ndarray) -> None:
    """List the rows that have a root, and then 16 that have none."""
    count = 0
    for lane in range(0, len(roots), TILE):
        mask = bits(load(roots, lane, TILE) > 0)
        while mask:
            chosen[count], chosen_roots[count] = positions[lane + lowest_bit(mask)], roots[lane + lowest_bit(mask)]
            count, mask = count + 1, mask & mask - 1
    store(chosen, count, zeros(chosen, 1, 16) + positions[0])
    store(chosen_roots, count, zeros(chosen_roots, 1, 16))


@helper
def _add_row(
    matrix: np.ndarray, row: int, root: float, anchor: np.ndarray, moments: Moments, at: tuple[int, int]
) -> None:
    """Add one row's moments but not its products. For a few wide rows, that is quicker than packing them."""
    sums, squares, weight = moments.sums[at], moments.squares[at], np.float64(root) * root
    moments.weights[at] += weight
    for column in range(0, len(sums), 4):
        n_left = len(anchor) - column
        offsets = cast(load(matrix, (row, column), 4, n_left) - load(anchor, column, 4, n_left), np.float64)
        store(sums, column, multiply_add(offsets, weight, load(sums, column, 4)))
        store(squares, column, multiply_add(offsets * weight, offsets, load(squares, column, 4)))


@record
class Expect(NamedTuple):
    rows: Rows
    weights: np.ndarray  # Empty if all are 1.
    mixture: Mixture
    labels: np.ndarray  # If not empty, these stand in for the responsibilities.
    anchors: np.ndarray  # (k, d): the points that moments are taken about.
    negligible: np.ndarray  # For each component, the log of a responsibility too small to count.
    sparse_share: float  # With fewer rows than this share, a component gathers them.
    with_entropy: bool
    block_size: int
    chunk_size: int
    moments: Moments

    def respond(self, reader: StripReader, start: int, size: int, table: np.ndarray, objectives: np.ndarray) -> None:
        """Fill the table with roots for a block, and add to the objectives."""
        (positions, matrix, strip), blank = reader, strips(table, 1)
        likelihood = entropy = cast(blank, np.float64)
        for lane in range(0, size, blank.width):
            count = self.rows.size - start - lane
            weight = where(lane_numbers(blank) < count, full_like(likelihood, 1), 0)
            if len(self.weights):
                weight = load(self.weights, min(start + lane, self.rows.size - 1), blank, max(count, 0))
            total = full_like(blank, 1)
            if len(self.labels):
                labels = load(self.labels, min(start + lane, self.rows.size - 1), blank, max(count, 0))
                for component in range(len(table)):
                    store(table, (component, lane), where(labels == component, total, 0))
            else:
                pack_strip(matrix, positions, lane, size, strip)
                ahead = self.rows.beyond(start + lane, blank.width, len(table))
                peak, total = log_joint(self.mixture, strip, table, lane, ahead), blank
                gaps = blank
                for component in range(len(table)):
                    gap = load(table, (component, lane), blank) - peak
                    root, counts = blank, gap > self.negligible[component]
                    if bits(counts):
                        root = where(counts, exp2(gap * HALF_LOG2_E), 0)
                        total = multiply_add(root, root, total)
                        if self.with_entropy:
                            gaps = multiply_add(root * root, gap, gaps)
                    store(table, (component, lane), root)
                log_total = log(total)
                likelihood = multiply_add(cast(peak + log_total, np.float64), weight, likelihood)
                if self.with_entropy:
                    entropy = multiply_add(cast(log_total - gaps / total, np.float64), weight, entropy)
            scale = sqrt(cast(weight, table.dtype) / total)
            for component in range(len(table)):
                store(table, (component, lane), load(table, (component, lane), blank) * scale)
        objectives[0] += sum_lanes(likelihood)
        objectives[1] += sum_lanes(entropy)

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, moments, block_size = self.rows, self.moments, self.block_size
        (n_components, n_columns), dtype = self.anchors.shape, self.anchors.dtype
        slot = chunk % len(moments.weights)
        positions, matrix = rows.open(block_size, scratch)
        panel = empty(scratch, (n_columns, block_size + _SKEW), dtype)
        table = empty(scratch, (n_components, block_size + _SKEW), dtype)
        strip = empty(scratch, (n_columns, strips(table, 1).width), dtype)
        scaled = empty(scratch, (moments.sums.shape[2], _RUN + _SKEW), dtype)
        gathered = empty(scratch, (n_columns, _RUN + _SKEW), dtype)
        chosen, chosen_roots = empty(scratch, block_size + 16, np.int32), empty(scratch, block_size + 16, dtype)
        end = min((chunk + 1) * self.chunk_size, rows.size)
        for start in range(chunk * self.chunk_size, end, block_size):
            size = min(block_size, (end - start + TILE - 1) & -TILE)
            rows.span(start, positions[:size], matrix)
            self.respond(StripReader(positions, matrix, strip), start, size, table, moments.objectives[slot])
            packed = False
            for component in range(n_components):
                roots = table[component]
                count = 0
                for lane in range(0, size, TILE):
                    count += count_bits(bits(load(roots, lane, TILE) > 0))
                most = count >= self.sparse_share * size
                if most:
                    if not packed:
                        pack(matrix, positions[:size], 0, panel, 0)
                    packed, count = True, size
                else:
                    _list_rows(roots[:size], positions, chosen, chosen_roots)
                    roots = chosen_roots
                    if not len(moments.products):
                        for at in range(count):
                            _add_row(matrix, chosen[at], roots[at], self.anchors[component], moments, (slot, component))
                        continue
                for first in range(0, count, _RUN):
                    stop, source, lane = min(first + _RUN, (count + 15) & -16), panel, first
                    if not most:
                        pack(matrix, chosen[first:stop], 0, gathered, 0)
                        source, lane = gathered, 0
                    _add_run(source, lane, roots[first:stop], self.anchors[component], scaled, moments, slot, component)
