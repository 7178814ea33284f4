"""Kanungo's filtering: tiles of rows with few columns, and the boxes around them.

Sixteen tiles make a node and sixteen nodes a branch. The sixteen boxes of a node or branch lie along
the lanes, so one vector test judges a centre for all of them.
"""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows
from ..._distances.kernels.assign import Assign
from ..._distances.kernels.norms import Norm, add_term
from ..._distances.kernels.tile import count_up, nearest, pack, strips
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import max_lanes, min_lanes
from ..._simd.lanes import bits, where
from ..._simd.memory import full_like, load, registers, store, zeros

FAN = 16
LOW, HIGH = 0, 1
_REST = 7  # Nodes that go without boxes, after one whose boxes ruled out too little.


class TileReader(NamedTuple):
    positions: np.ndarray
    matrix: np.ndarray
    panels: np.ndarray


@record
class Tiles(NamedTuple):
    """Reads tiles from a packed copy if there is one, and from the rows if not."""

    rows: Rows
    packed: np.ndarray  # (n_tiles, d, TILE), or no tiles.
    packed_bytes: np.ndarray  # The same as uint8, which is used for uint8 input.

    def reader(self, scratch: Scratch) -> TileReader:
        """Workspace for `fetch`. Its last part holds the panels."""
        positions, matrix = self.rows.open(TILE, scratch)
        if len(self.packed):
            return TileReader(positions, matrix, self.packed)
        return TileReader(positions, matrix, empty(scratch, (1, matrix.shape[1], TILE), matrix.dtype))

    def fetch(self, tile: int, reader: TileReader) -> int:
        """The number of the reader's panel that now holds the tile."""
        if len(self.packed):
            return tile
        positions, matrix, panels = reader
        if len(self.packed_bytes):
            for column in range(matrix.shape[1]):
                store(panels, (0, column, 0), load(self.packed_bytes, (tile, column, 0), TILE))
            return 0
        self.rows.span(tile * TILE, positions, matrix)
        pack(matrix, positions, 0, panels[0], 0)
        return 0


@helper
def _enclose(panel: np.ndarray, lane: int, boxes: np.ndarray, child: int) -> None:
    for column in range(len(panel)):
        values = load(panel, (column, lane), TILE)
        boxes[LOW, column, child], boxes[HIGH, column, child] = min_lanes(values), max_lanes(values)


@record
class BuildTiles(NamedTuple):
    source: Tiles
    copy: Tiles
    boxes: np.ndarray  # (n_nodes, 2, d, FAN). The last tile repeats to fill the last node.

    def run(self, node: int, scratch: Scratch) -> None:
        reader = self.source.reader(scratch)
        last_tile = (self.source.rows.size - 1) // TILE
        for child in range(FAN):
            tile = min(node * FAN + child, last_tile)
            if tile == node * FAN + child:
                self.source.fetch(tile, reader)
            _enclose(reader.panels[0], 0, self.boxes[node], child)
            for column in range(self.boxes.shape[2]):
                values = load(reader.panels, (0, column, 0), TILE)
                if len(self.copy.packed):
                    store(self.copy.packed, (tile, column, 0), values)
                if len(self.copy.packed_bytes):
                    store(self.copy.packed_bytes, (tile, column, 0), values)


@helper
def _shortlist(
    norm: Norm,
    boxes: np.ndarray,
    centers: np.ndarray,
    candidates: np.ndarray,
    closest: np.ndarray,
    kept: np.ndarray,
    margin: float,
) -> int:
    """Write to `kept` the candidates that can be nearest in some box, over a mask of those boxes.

    Each box keeps the candidate closest to its middle. Another candidate is out if it loses to that
    one even at the corner that favours it most.
    """
    n_columns = centers.shape[1]
    blank = zeros(boxes, 1, FAN)
    diagonal = blank
    for column in range(n_columns):
        low, high = load(boxes, (LOW, column, 0), FAN), load(boxes, (HIGH, column, 0), FAN)
        store(closest, (column, 0), (low + high) * 0.5)
        diagonal = add_term(norm, diagonal, high, low)
    store(kept, (0, 0), nearest(norm, zeros(boxes, 4, FAN), closest, 0, centers, candidates, ())[1])
    for column in range(n_columns):
        for box in range(FAN):
            closest[column, box] = centers[kept[0, box], column]
    count = 0
    for candidate in candidates:
        cost = best_cost = blank
        for column in range(n_columns):
            center, best = centers[candidate, column], load(closest, (column, 0), FAN)
            corner = where(center > best, load(boxes, (HIGH, column, 0), FAN), load(boxes, (LOW, column, 0), FAN))
            cost, best_cost = add_term(norm, cost, corner, center), add_term(norm, best_cost, corner, best)
        mask = bits(cost <= best_cost + (best_cost + diagonal) * margin)
        kept[0, count] = candidate
        kept[1, count] = mask
        count += mask != 0
    return count


@helper
def _pick(kept: np.ndarray, count: int, box: int, candidates: np.ndarray) -> int:
    picked = 0
    for at in range(count):
        candidates[picked] = kept[0, at]
        picked += kept[1, at] >> box & 1
    return picked


@record
class AssignByFiltering(NamedTuple):
    """Updates the labels, showing each tile only the centres that its box cannot rule out."""

    tiles: Tiles
    norm: Norm
    centers: np.ndarray
    margin: float  # The relative rounding error of a comparison of costs.
    node_boxes: np.ndarray  # (n_branches, 2, d, FAN)
    tile_boxes: np.ndarray  # (n_nodes, 2, d, FAN)
    nodes_per_chunk: int  # It divides FAN.
    owners: np.ndarray  # The one candidate that a tile had last time, or -1.
    labels: np.ndarray
    moved: np.ndarray  # A bit for each row whose label changed.

    def run(self, chunk: int, scratch: Scratch) -> None:
        norm, centers = self.norm, self.centers
        reader = self.tiles.reader(scratch)
        closest = empty(scratch, (centers.shape[1], FAN), centers.dtype)
        candidates = empty(scratch, len(centers), np.int32)
        kept = empty(scratch, (2, 2, len(centers) + FAN), np.int32)
        blank = registers(centers, 2, 4)  # Shortlists are short, so the tile is low and wide.
        count_up(candidates)
        first = chunk * self.nodes_per_chunk
        chunk_count = _shortlist(
            norm, self.node_boxes[first // FAN], centers, candidates, closest, kept[0], self.margin
        )
        for node in range(first, min(first + self.nodes_per_chunk, len(self.tile_boxes))):
            count = _pick(kept[0], chunk_count, node & (FAN - 1), candidates)
            boxes = self.tile_boxes[node]
            node_count = _shortlist(norm, boxes, centers, candidates[:count], closest, kept[1], self.margin)
            for tile in range(node * FAN, min((node + 1) * FAN, len(self.moved))):
                count = _pick(kept[1], node_count, tile & (FAN - 1), candidates)
                owner = candidates[0] if count == 1 else -1
                moved = 0
                if owner < 0 or owner != self.owners[tile]:
                    panel = reader.panels[self.tiles.fetch(tile, reader) if owner < 0 else 0]
                    for lane in range(0, TILE, blank.width):
                        label = full_like(zeros(centers, 1, blank), owner, np.int32)
                        if owner < 0:
                            label = nearest(norm, blank, panel, lane, centers, candidates[:count], ())[1]
                        moved |= bits(label != load(self.labels, tile * TILE + lane, label)) << lane
                        store(self.labels, tile * TILE + lane, label)
                    self.owners[tile] = owner
                self.moved[tile] = moved


@record
class AssignInOrder(NamedTuple):
    """One pass for rows as they come. Neighbours are often close, as pixels are, and then boxes rule out much."""

    exact: Assign
    margin: float  # As in `AssignByFiltering`.

    def run(self, chunk: int, scratch: Scratch) -> None:
        exact, rows, centers = self.exact, self.exact.rows, self.exact.centers
        (n_clusters, n_columns), blank = centers.shape, strips(centers, 4)
        positions, matrix = rows.open(FAN * TILE, scratch)
        panel = empty(scratch, (n_columns, FAN * TILE + 16), centers.dtype)
        boxes = empty(scratch, (2, n_columns, FAN), centers.dtype)
        closest, kept = empty(scratch, (n_columns, FAN), centers.dtype), empty(scratch, (2, n_clusters + FAN), np.int32)
        everyone, candidates = empty(scratch, n_clusters, np.int32), empty(scratch, n_clusters, np.int32)
        count_up(everyone)
        n_kept = rest = 0
        for start in range(chunk * exact.chunk_size, min((chunk + 1) * exact.chunk_size, rows.size), FAN * TILE):
            rows.span(start, positions, matrix)
            pack(matrix, positions, 0, panel, 0)
            if not rest:
                for child in range(FAN):
                    _enclose(panel, child * TILE, boxes, child)
                n_kept = _shortlist(exact.norm, boxes, centers, everyone, closest, kept, self.margin)
            n_listed = 0
            for first in range(0, min(FAN * TILE, rows.size - start), TILE):
                listed = everyone if rest else candidates[: _pick(kept, n_kept, first // TILE, candidates)]
                n_listed += len(listed)
                for lane in range(first, min(first + TILE, rows.size - start), blank.width):
                    cost, label = nearest(exact.norm, blank, panel, lane, centers, listed, ())
                    exact.report(start + lane, cost, label, matrix, positions[lane:])
            rest = rest - 1 if rest else _REST * (n_listed > 0.85 * FAN * n_clusters)
