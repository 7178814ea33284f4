"""Yinyang assignment (Ding et al. 2015), which skips what the triangle inequality rules out.

Centres come in groups of panels. A row keeps an upper bound on the distance to its own centre, and
for each group a lower bound on the distance to its other centres. The rows that a group's bound
does not clear are listed and go through the vector tile together.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, prefetch_row
from ..._distances.kernels.norms import Norm, to_distance
from ..._distances.kernels.tile import pack_strip, strips
from ..._runtime.helpers import helper, record
from ..._runtime.lists import append_bits
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import keep_least_two, least_two, transpose
from ..._simd.lanes import bits, cast, count_bits, maximum, minimum, multiply_add, where
from ..._simd.memory import advance, full_like, lane_numbers, load, row_numbers, store, zeros
from .panels import BATCH, PANEL, ExactPanels, panel_tile

_LEAST, _NEXT, _ROOT = range(3)
_PLACE, _ROW, _SLOT = range(3)


@record
class Groups(NamedTuple):
    norm: Norm
    names: np.ndarray  # The centre in each lane of each panel. They ascend within a group.
    group_of: np.ndarray  # For each centre.
    panels_per_group: int
    margin: float  # The relative rounding error of a distance.


@record
class Bounds(NamedTuple):
    labels: np.ndarray  # (n_chunks, chunk size)
    upper: np.ndarray  # (n_chunks, chunk size)
    lower: np.ndarray  # (n_chunks, n_groups, chunk size)


@helper
def _search_group(
    groups: Groups,
    panels: Any,
    group: int,
    matrix: np.ndarray,
    listed: np.ndarray,
    count: int,
    table: np.ndarray,
    found: np.ndarray,
) -> None:
    """For each listed row, find the group's least cost, its slot, and the least two distances."""
    steps, every_row = row_numbers(panel_tile(table)), row_numbers(zeros(table, BATCH, 1))
    first_panel = group * groups.panels_per_group
    for panel in range(first_panel, min(first_panel + groups.panels_per_group, len(groups.names) // PANEL)):
        for at in range(0, count, BATCH):
            for part in range(0, min(BATCH, count - at), steps.height):
                which = load(listed, (_ROW, at + part + steps))
                store(table, (part + steps, 0), panels.listed_costs(panel, matrix, which))
            least, lane, runner_up = least_two(transpose(load(table, (every_row, 0), PANEL)))
            slot = lane + panel * PANEL
            if panel > first_panel:
                earlier = load(found, (_LEAST, at), BATCH)
                runner_up = minimum(maximum(earlier, least), minimum(runner_up, load(found, (_NEXT, at), BATCH)))
                slot = where(least < earlier, slot, load(listed, (_SLOT, at), BATCH))
                least = minimum(least, earlier)
            store(found, (_LEAST, at), least)
            store(found, (_NEXT, at), runner_up)
            store(listed, (_SLOT, at), slot)
    for at in range(0, count, BATCH):
        store(found, (_ROOT, at), to_distance(groups.norm, maximum(load(found, (_LEAST, at), BATCH), 0)))
        store(found, (_NEXT, at), to_distance(groups.norm, maximum(load(found, (_NEXT, at), BATCH), 0)))


@helper
def _search_listed(
    groups: Groups, panels: Any, bounds: Bounds, chunk: int, unsettled: np.ndarray, scratch: Scratch
) -> int:
    """Search only the groups that might hold a row's nearest centre. Returns the pairs of a row and a group."""
    labels, upper, lower = bounds.labels[chunk], bounds.upper[chunk], bounds.lower[chunk]
    size, dtype = len(labels), panels.like_costs.dtype
    places = empty(scratch, size + BATCH, np.int32)
    own_group, row_at = empty(scratch, size, np.int32), empty(scratch, size, np.int32)
    best, next_best = empty(scratch, size, dtype), empty(scratch, size, dtype)
    n_unsettled = 0
    for tile in range(len(unsettled)):
        n_unsettled = append_bits(places, n_unsettled, tile * TILE, unsettled[tile])
    positions, matrix = panels.rows.open(n_unsettled, scratch)
    for at in range(n_unsettled):
        positions[at] = chunk * size + places[at]
    panels.rows.locate(positions, n_unsettled, matrix)
    for at in range(n_unsettled):
        prefetch_row(matrix, positions[at])
        own_group[places[at]] = groups.group_of[labels[places[at]]]
        row_at[places[at]], best[places[at]] = positions[at], np.inf

    listed, found = empty(scratch, (3, size + BATCH), np.int32), empty(scratch, (3, size + BATCH), dtype)
    table = empty(scratch, (BATCH, PANEL), dtype)
    shrink, grow = dtype.type(1 - groups.margin), dtype.type(1 + groups.margin)
    n_pairs = 0
    # A row's own group comes first, because that tightens the upper bound for the others.
    for visit in range(2 * len(lower)):
        others = visit >= len(lower)
        group = visit - len(lower) * others
        count = 0
        for tile in range(len(unsettled)):
            first = tile * TILE
            mask = bits(load(own_group, first, TILE) == group)
            if others:
                mask = ~mask & bits(load(lower, (group, first), TILE) <= load(upper, first, TILE))
            count = append_bits(listed[_PLACE], count, first, mask & unsettled[tile])
        for at in range(count):
            listed[_ROW, at] = row_at[listed[_PLACE, at]]
        store(listed, (_ROW, count), zeros(listed, 1, BATCH) + positions[0])
        _search_group(groups, panels, group, matrix, listed, count, table, found)
        n_pairs += count
        for at in range(count):
            place, cost, distance = listed[_PLACE, at], found[_LEAST, at], found[_ROOT, at]
            error = panels.listed_error(matrix, listed[_ROW, at], group)
            lower[group, place] = distance * shrink - error
            if cost <= best[place]:
                label = groups.names[listed[_SLOT, at]]
                if cost < best[place] or label < labels[place]:
                    highest = maximum(cost, 0) + panels.listed_shortfall(matrix, listed[_ROW, at])
                    best[place], labels[place] = cost, label
                    upper[place] = (to_distance(groups.norm, highest) + error) * grow
                    next_best[place] = found[_NEXT, at] * shrink - error
    for at in range(n_unsettled):
        lower[groups.group_of[labels[places[at]]], places[at]] = next_best[places[at]]
    return n_pairs


@helper
def _search_all(groups: Groups, panels: Any, bounds: Bounds, chunk: int, scratch: Scratch) -> None:
    """Compare every row with every centre, which leaves every bound tight."""
    labels, upper, lower = bounds.labels[chunk], bounds.upper[chunk], bounds.lower[chunk]
    rows, start = panels.rows, chunk * len(labels)
    positions, matrix = rows.open(TILE, scratch)
    blank, line = strips(panels.like_costs, 4), strips(panels.like_costs, 1)
    packed = empty(scratch, (matrix.shape[1], blank.width), matrix.dtype)
    far, nobody = full_like(line, np.inf), full_like(line, 0, np.int32)
    n_clusters, group_size = len(groups.group_of), groups.panels_per_group * PANEL
    for first in range(0, min(len(labels), rows.size - start), TILE):
        rows.span(start + first, positions, matrix)
        for lane in range(0, TILE, blank.width):
            pack_strip(matrix, positions, lane, TILE, packed)
            ahead = rows.beyond(start + first + lane, blank.width, (n_clusters + 3) >> 2)
            best = next_best = best_error = far
            label = own_group = nobody
            for group in range(len(lower)):
                least, name, runner_up = far, nobody, far
                for slot in range(group * group_size, min((group + 1) * group_size, n_clusters), 4):
                    costs = panels.packed_costs(slot // PANEL, slot % PANEL + row_numbers(blank), packed, blank, ahead)
                    ahead = advance(ahead, len(packed))
                    names = load(groups.names, slot + row_numbers(blank))
                    least, name, runner_up = keep_least_two(costs, names, least, name, runner_up)
                distance = to_distance(groups.norm, maximum(least, 0))
                error = panels.packed_errors(packed, group, far)
                store(lower, (group, first + lane), distance * (1 - groups.margin) - error)
                closer = (least < best) | ((least == best) & (name < label))
                best, label = where(closer, least, best), where(closer, name, label)
                own_group = where(closer, group, own_group)
                next_best, best_error = where(closer, runner_up, next_best), where(closer, error, best_error)
            next_best = to_distance(groups.norm, maximum(next_best, 0)) * (1 - groups.margin) - best_error
            for group in range(len(lower)):
                at = group, first + lane
                store(lower, at, where(own_group == group, cast(next_best, lower.dtype), load(lower, at, far)))
            count = rows.size - start - first - lane
            store(labels, first + lane, label, count)
            highest = maximum(best, 0) + panels.packed_shortfalls(packed, far)
            store(upper, first + lane, (to_distance(groups.norm, highest) + best_error) * (1 + groups.margin), count)


@helper
def _settle(groups: Groups, panels: Any, bounds: Bounds, chunk: int, scratch: Scratch) -> int:
    """Give each row the centre that `panels` find nearest. Returns the pairs of a row and a group searched."""
    upper, lower = bounds.upper[chunk], bounds.lower[chunk]
    unsettled = empty(scratch, len(upper) // TILE, np.int64)
    n_open, n_pairs = 0, len(lower) * min(len(upper), panels.rows.size - chunk * len(upper))
    for tile in range(len(unsettled)):
        reach, any_open = load(upper, tile * TILE, TILE), 0
        for group in range(len(lower)):
            mask = bits(load(lower, (group, tile * TILE), TILE) <= reach)
            any_open, n_open = any_open | mask, n_open + count_bits(mask)
        unsettled[tile] = any_open
    if n_open > panels.dense_share * n_pairs:
        _search_all(groups, panels, bounds, chunk, scratch)
        return n_pairs
    return _search_listed(groups, panels, bounds, chunk, unsettled, scratch) if n_open else 0


@record
class NoScreen(NamedTuple):
    unused: int = 0

    def screen(self, groups: Groups, bounds: Bounds, chunk: int, scratch: Scratch) -> int:
        return 0


@record
class Screen(NamedTuple):
    """Settles most rows with quantised panels, and leaves the close calls to the exact ones."""

    panels: Any
    enabled: bool

    def screen(self, groups: Groups, bounds: Bounds, chunk: int, scratch: Scratch) -> int:
        return _settle(groups, self.panels, bounds, chunk, scratch) if self.enabled else 0


@record
class AssignByYinyang(NamedTuple):
    groups: Groups
    exact: ExactPanels
    quantised: Screen | NoScreen
    bounds: Bounds
    fresh: bool  # Whether the bounds hold nothing yet.
    drift: np.ndarray  # How far each centre has moved since the bounds were made.
    group_drift: np.ndarray  # The most for each group.
    moved: np.ndarray  # (n_chunks, tiles per chunk): a bit for each row whose label changed.
    pairs: np.ndarray  # (n_chunks, 2): the pairs of a row and a group that were screened, and computed.

    def run(self, chunk: int, scratch: Scratch) -> None:
        bounds = self.bounds
        labels, upper, lower = bounds.labels[chunk], bounds.upper[chunk], bounds.lower[chunk]
        before = empty(scratch, len(labels), np.int32)
        blank = zeros(upper, 1, TILE)
        rounding = 2 * np.finfo(upper.dtype).eps
        for first in range(0, len(labels), TILE):
            if self.fresh:
                store(labels, first, full_like(blank, 0, np.int32))
                # Rows past the end get a bound that nothing can reach.
                n_rows = min(max(self.exact.rows.size - chunk * len(labels) - first, 0), TILE)
                store(upper, first, where(lane_numbers(blank) < n_rows, full_like(blank, np.inf), -np.inf))
            store(before, first, load(labels, first, TILE))
        for place in range(len(labels)):
            grown = (upper[place] + self.drift[labels[place]]) * upper.dtype.type(1 + rounding)
            upper[place] = grown
        for group in range(len(lower)):
            for first in range(0, len(labels), TILE):
                bound = blank if self.fresh else load(lower, (group, first), TILE)
                store(lower, (group, first), multiply_add(bound, 1 - rounding, -self.group_drift[group]))
        self.pairs[chunk, 0] = self.quantised.screen(self.groups, bounds, chunk, scratch)
        self.pairs[chunk, 1] = _settle(self.groups, self.exact, bounds, chunk, scratch)
        for first in range(0, len(labels), TILE):
            self.moved[chunk, first // TILE] = bits(load(labels, first, TILE) != load(before, first, TILE))
