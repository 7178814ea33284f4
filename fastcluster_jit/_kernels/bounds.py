"""Assignment for rows with many columns, which skips what the triangle inequality rules out.

Centres come in groups of panels. A row keeps an upper bound on the distance to its own centre, and
for each group a lower bound on the distance to its other centres. The rows that a group's bound
does not clear are listed and go through the vector tile together.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .norms import Norm, to_distance
from .panels import PANEL, ExactPanels, panel_tile
from .rows import TILE
from .runtime.helpers import helper, record
from .runtime.scratch import Scratch, empty
from .simd.across import least_two, transpose
from .simd.lanes import bits, lowest_bit, maximum, minimum, multiply_add, where
from .simd.memory import full_like, lane_numbers, load, row_numbers, store, zeros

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
def _append(places: np.ndarray, count: int, first: int, mask: int) -> int:
    while mask:
        places[_PLACE, count] = first + lowest_bit(mask)
        mask &= mask - 1
        count += 1
    return count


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
    steps, every_row = row_numbers(panel_tile(table)), row_numbers(zeros(table, PANEL, 1))
    first_panel = group * groups.panels_per_group
    for panel in range(first_panel, min(first_panel + groups.panels_per_group, len(groups.names) // PANEL)):
        for at in range(0, count, PANEL):
            for part in range(0, min(PANEL, count - at), steps.height):
                which = load(listed, (_ROW, minimum(at + part + steps, count - 1)))
                store(table, (part + steps, 0), panels.panel_costs(panel, matrix, which))
            least, lane, runner_up = least_two(transpose(load(table, (every_row, 0), PANEL)))
            slot = lane + panel * PANEL
            if panel > first_panel:
                earlier = load(found, (_LEAST, at), PANEL)
                runner_up = minimum(maximum(earlier, least), minimum(runner_up, load(found, (_NEXT, at), PANEL)))
                slot = where(least < earlier, slot, load(listed, (_SLOT, at), PANEL))
                least = minimum(least, earlier)
            store(found, (_LEAST, at), least)
            store(found, (_NEXT, at), runner_up)
            store(listed, (_SLOT, at), slot)
    for at in range(0, count, PANEL):
        store(found, (_ROOT, at), to_distance(groups.norm, maximum(load(found, (_LEAST, at), PANEL), 0)))
        store(found, (_NEXT, at), to_distance(groups.norm, maximum(load(found, (_NEXT, at), PANEL), 0)))


@helper
def _settle(groups: Groups, panels: Any, bounds: Bounds, chunk: int, scratch: Scratch) -> int:
    """Search every group that might hold a row's nearest centre. Returns the pairs of a row and a group."""
    labels, upper, lower = bounds.labels[chunk], bounds.upper[chunk], bounds.lower[chunk]
    size, dtype = len(labels), upper.dtype
    unsettled = empty(scratch, size // TILE, np.int64)
    listed = empty(scratch, (3, size), np.int32)
    n_unsettled = 0
    for first in range(0, size, TILE):
        least = load(lower, (0, first), TILE)
        for group in range(1, len(lower)):
            least = minimum(least, load(lower, (group, first), TILE))
        unsettled[first // TILE] = bits(least <= load(upper, first, TILE))
        n_unsettled = _append(listed, n_unsettled, first, unsettled[first // TILE])
    if not n_unsettled:
        return 0

    positions, matrix = panels.open(n_unsettled, scratch)
    for at in range(n_unsettled):
        positions[at] = chunk * size + listed[_PLACE, at]
    panels.locate(positions, n_unsettled, matrix)
    own_group, row_at = empty(scratch, size, np.int32), empty(scratch, size, np.int32)
    best, next_best = empty(scratch, size, dtype), empty(scratch, size, dtype)
    for at in range(n_unsettled):
        place = listed[_PLACE, at]
        own_group[place], row_at[place], best[place] = groups.group_of[labels[place]], positions[at], np.inf

    table, found = empty(scratch, (PANEL, PANEL), dtype), empty(scratch, (3, size), dtype)
    shrink, grow = dtype.type(1 - groups.margin), dtype.type(1 + groups.margin)
    n_pairs = 0
    # A row's own group comes first, because that tightens the upper bound for the others.
    for visit in range(2 * len(lower)):
        others = visit >= len(lower)
        group = visit - len(lower) * others
        count = 0
        for first in range(0, size, TILE):
            mask = bits(load(own_group, first, TILE) == group)
            if others:
                mask = ~mask & bits(load(lower, (group, first), TILE) <= load(upper, first, TILE))
            count = _append(listed, count, first, mask & unsettled[first // TILE])
        for at in range(count):
            listed[_ROW, at] = row_at[listed[_PLACE, at]]
        _search_group(groups, panels, group, matrix, listed, count, table, found)
        n_pairs += count
        for at in range(count):
            place = listed[_PLACE, at]
            cost, distance = found[_LEAST, at], found[_ROOT, at]
            error = panels.error(listed[_ROW, at], group)
            lower[group, place] = distance * shrink - error
            if cost <= best[place]:
                label = groups.names[listed[_SLOT, at]]
                if cost < best[place] or label < labels[place]:
                    best[place], labels[place] = cost, label
                    upper[place] = (distance + error) * grow
                    next_best[place] = found[_NEXT, at] * shrink - error

    count = 0
    for first in range(0, size, TILE):
        count = _append(listed, count, first, unsettled[first // TILE])
    for at in range(count):
        place = listed[_PLACE, at]
        if best[place] < np.inf:
            lower[groups.group_of[labels[place]], place] = next_best[place]
    return n_pairs


@record
class NoScreen(NamedTuple):
    unused: int = 0

    def screen(self, groups: Groups, bounds: Bounds, chunk: int, scratch: Scratch) -> int:
        return 0


@record
class Screen(NamedTuple):
    """Settles most rows with rounded panels, and leaves the close calls to the exact ones."""

    panels: Any
    enabled: bool

    def screen(self, groups: Groups, bounds: Bounds, chunk: int, scratch: Scratch) -> int:
        return _settle(groups, self.panels, bounds, chunk, scratch) if self.enabled else 0


@record
class AssignByBounds(NamedTuple):
    groups: Groups
    exact: ExactPanels
    rounded: Screen | NoScreen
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
        self.pairs[chunk, 0] = self.rounded.screen(self.groups, bounds, chunk, scratch)
        self.pairs[chunk, 1] = _settle(self.groups, self.exact, bounds, chunk, scratch)
        for first in range(0, len(labels), TILE):
            self.moved[chunk, first // TILE] = bits(load(labels, first, TILE) != load(before, first, TILE))
