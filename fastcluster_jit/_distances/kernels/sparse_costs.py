"""Costs from sparse rows to dense centres.

A cost is that of the row's own columns, plus the centre's whole size less its size in those columns.
That difference cancels where a row is near its centre, so there it is taken in twice float64's digits.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE
from ..._data.kernels.sparse_rows import SparseRows
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import min_lanes
from ..._simd.block import Block
from ..._simd.lanes import bits, cast, lowest_bit, maximum, minimum, where
from ..._simd.memory import (
    address_of,
    full_like,
    lane_numbers,
    line_offsets,
    load,
    prefetch,
    registers,
    row_numbers,
    store,
    zeros,
)
from .hamerly import bound_between
from .norms import Norm, add_overlap, add_term, to_distance
from .tile import pack

COLUMNS_PER_CHUNK = 1024
_AHEAD = 24  # Entries, for prefetching.
_NEAR = 1 / 8  # Below this share of a row's own size, a cost has lost digits.


@helper
def _add_exactly(high: Any, low: Any, term: Any) -> tuple[Any, Any]:
    total = high + term
    taken = total - high
    return total, low + ((high - (total - taken)) + (term - taken))


@record
class MeasureCenters(NamedTuple):
    """Finds each centre's cost from the origin, as a high and a low part."""

    norm: Norm
    centers: np.ndarray
    sizes: np.ndarray  # (k, 2) float64

    def run(self, chunk: int, scratch: Scratch) -> None:
        center = self.centers[chunk]
        highs = lows = blank = registers(self.sizes, 1, 2)
        for column in range(0, len(center), blank.width):
            values = cast(load(center, column, blank, len(center) - column), np.float64)
            highs, lows = _add_exactly(highs, lows, add_term(self.norm, blank, values, blank))
        lanes = empty(scratch, 2 * blank.width, np.float64)
        store(lanes, 0, highs)
        store(lanes, blank.width, lows)
        high = low = 0.0
        for lane in lanes:
            high, low = _add_exactly(high, low, lane)
        self.sizes[chunk, 0], self.sizes[chunk, 1] = high, low


@record
class SparsePairedDistances(NamedTuple):
    """See `PairedDistances`."""

    rows: SparseRows
    norm: Norm
    centers: np.ndarray
    sizes: np.ndarray  # From `MeasureCenters`.

    def measure(
        self, matrix: np.ndarray, positions: np.ndarray, labels: np.ndarray, count: int, costs: np.ndarray
    ) -> None:
        rows, blank = self.rows, zeros(self.sizes, 2, 1)
        offsets = minimum(row_numbers(blank), len(costs) - 1)
        for place in range(count):
            row, which = positions[place], offsets + labels[place]
            rows.prefetch(positions[min(place + 4, count - 1)])
            inside = covered = blank
            for at in range(rows.ends[row], rows.ends[row + 1]):
                entries = cast(load(self.centers, (which, rows.columns[at])), np.float64)
                inside = add_term(self.norm, inside, entries, np.float64(rows.values[at]))
                covered = add_term(self.norm, covered, entries, blank)
            store(costs, (offsets, place), inside + (load(self.sizes, (which, 0)) - covered))
            for offset in range(len(costs)):
                if costs[offset, place] < 1e-2 * self.sizes[labels[place] + offset, 0]:
                    costs[offset, place] = self.exact_cost(row, labels[place] + offset)

    def exact_cost(self, row: int, center: int) -> float:
        rows, inside, high, low = self.rows, 0.0, self.sizes[center, 0], self.sizes[center, 1]
        for at in range(rows.ends[row], rows.ends[row + 1]):
            entry = np.float64(self.centers[center, rows.columns[at]])
            inside = add_term(self.norm, inside, np.float64(rows.values[at]), entry)
            high, low = _add_exactly(high, low, -add_term(self.norm, 0.0, entry, 0.0))
        return inside + (high + low if high + low > 1e-28 * self.sizes[center, 0] else 0.0)


@record
class TransposeCenters(NamedTuple):
    centers: np.ndarray
    order: np.ndarray  # The centre in each lane.
    panel: np.ndarray  # (d, lanes)

    def run(self, chunk: int, scratch: Scratch) -> None:
        first = chunk * COLUMNS_PER_CHUNK
        pack(self.centers, self.order, first, self.panel[first : first + COLUMNS_PER_CHUNK], 0)


@record
class SparseSearch(NamedTuple):
    """Compares each row with every centre. Of the outputs, those that have no rows are left out."""

    paired: SparsePairedDistances
    panel: np.ndarray  # (d, lanes): centres, in fours of registers and then one or two. With `bounds`, maybe coarse.
    sizes: np.ndarray  # For each lane, in the panel's dtype. Padding is infinite.
    excluded: np.ndarray  # For each row, a centre that it may not choose; or empty.
    bounds: np.ndarray  # Hamerly's, for each row; or empty.
    bound_losses: np.ndarray  # For each centre: at most how much its rows' bounds have shrunk.
    rooted: bool
    chunk_size: int
    labels: np.ndarray
    costs: np.ndarray
    table: np.ndarray  # (n, k)
    tiled_table: np.ndarray  # (n_tiles, at least k, TILE)

    def estimate(self, row: int, lane: int, blank: Block, costs: np.ndarray) -> Any:
        """Write the row's costs to as many lanes as `blank` has. Returns its own size."""
        rows, norm = self.paired.rows, self.paired.norm
        overlap, own, nothing = blank, costs.dtype.type(0), costs.dtype.type(0)
        lines = line_offsets(blank) + address_of(self.panel) + lane * costs.itemsize
        for at in range(rows.ends[row], rows.ends[row + 1]):
            prefetch(lines + rows.columns[min(at + _AHEAD, len(rows.columns) - 1)] * self.panel.strides[0])
            value = costs.dtype.type(rows.values[at])
            overlap = add_overlap(norm, overlap, load(self.panel, (rows.columns[at], lane), blank), value)
            own = add_term(norm, own, nothing, value)
        store(costs, lane, load(self.sizes, lane, blank) + overlap + own)
        return own

    def settle(self, row: int, costs: np.ndarray, doubt: float) -> int:
        """The centre of least exact cost, among those whose estimates are at most `doubt`."""
        label, least = 0, np.inf
        for center in range(len(self.paired.centers)):
            cost = self.paired.exact_cost(row, center) if costs[center] <= doubt else np.inf
            label, least = center if cost < least else label, min(cost, least)
        return label

    def least(self, costs: np.ndarray, left_out: int) -> float:
        least = full_like(registers(costs, 1, 1), np.inf)
        for lane in range(0, len(costs), least.width):
            least = minimum(where(lane_numbers(least) + lane == left_out, np.inf, load(costs, lane, least)), least)
        return min_lanes(least)

    def first_lane_with(self, costs: np.ndarray, cost: float) -> int:
        blank, first = registers(costs, 1, 1), 0
        for lane in range(len(costs) - blank.width, -1, -blank.width):
            mask = bits(load(costs, lane, blank) == cost)
            first = lane + lowest_bit(mask) if mask else first
        return first

    def compare(self, position: int, costs: np.ndarray) -> None:
        rows, norm, narrow, wide = self.paired.rows, self.paired.norm, registers(costs, 1, 1), registers(costs, 1, 4)
        row, lane, own = rows.row_at(position), 0, costs.dtype.type(0)
        while lane + wide.width <= len(costs):
            own, lane = self.estimate(row, lane, wide, costs), lane + wide.width
        if lane + 2 * narrow.width <= len(costs):
            own = self.estimate(row, lane, registers(costs, 1, 2), costs)
        elif lane < len(costs):
            own = self.estimate(row, lane, narrow, costs)
        if len(self.excluded):
            costs[self.excluded[position]] = np.inf
        least, doubt = self.least(costs, -1), own * _NEAR
        rounding = 3 * np.finfo(costs.dtype).eps * (rows.ends[row + 1] - rows.ends[row] + 10)
        error = own * rounding
        if doubt > least:
            doubt = min(doubt, least + 2 * error) if len(self.labels) else doubt
            for lane in range(0, len(costs), narrow.width):
                mask = bits(load(costs, lane, narrow) <= doubt)
                while mask:
                    center, mask = lane + lowest_bit(mask), mask & mask - 1
                    costs[center] = self.paired.exact_cost(row, center)
            least = self.least(costs, -1)
        if not len(self.labels):
            return
        label = self.first_lane_with(costs, least)
        if len(self.bounds):
            next_least = maximum(self.least(costs, label) * (1 - rounding) - error, 0.0)
            self.bounds[position] = bound_between(norm, least * (1 + rounding) + error, next_least, 0.0)
            if self.bounds[position] <= 0 and costs.itemsize < rows.values.itemsize:
                label = self.settle(row, costs, (least + 2 * error) * (1 + 3 * rounding))
        else:
            self.costs[position] = to_distance(norm, least) if self.rooted else least
        self.labels[position] = label

    def run(self, chunk: int, scratch: Scratch) -> None:
        size, n_centers = self.paired.rows.size, len(self.paired.centers)
        tiled, blank = len(self.tiled_table) > 0, registers(self.sizes, 1, 1)
        tile = empty(scratch, (TILE if tiled else 1, len(self.sizes)), self.sizes.dtype)
        lanes = empty(scratch, TILE, np.int32)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, size), TILE):
            store(lanes, 0, zeros(lanes, 1, TILE))
            for at in range(min(TILE, size - start)):
                if len(self.bounds):
                    self.bounds[start + at] -= self.bound_losses[self.labels[start + at]]
                    if self.bounds[start + at] > 0:
                        continue
                costs, lanes[at] = tile[at if tiled else 0], at
                self.compare(start + at, costs)
                for lane in range(0, n_centers if len(self.table) else 0, blank.width):
                    found = load(costs, lane, blank)
                    found = to_distance(self.paired.norm, found) if self.rooted else found
                    store(self.table, (start + at, lane), found, n_centers - lane)
            if tiled:
                pack(tile, lanes, 0, self.tiled_table[start // TILE, :n_centers], 0)
