"""Two ways to give k-means++ the costs from a tile of rows to its candidates."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows
from ..._distances.kernels.assign import fill_table
from ..._distances.kernels.norms import Norm, add_term
from ..._distances.kernels.tile import StripReader, pair_costs, strips
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.block import Block
from ..._simd.lanes import bits, maximum, minimum
from ..._simd.memory import load, store, zeros
from .filtering import FAN, HIGH, LOW, TileReader, Tiles


@record
class FilteredCandidates(NamedTuple):
    """Computes costs as they are needed, and only for tiles whose boxes are within reach."""

    tiles: Tiles
    norm: Norm
    boxes: np.ndarray
    points: np.ndarray

    def reader(self, scratch: Scratch) -> TileReader:
        return self.tiles.reader(scratch)

    def fetch(self, tile: int, reader: TileReader) -> int:
        return self.tiles.fetch(tile, reader)

    def reach(self, node: int, candidate: int, peaks: Block) -> int:
        cost = zeros(peaks, 1, FAN)
        for column in range(self.points.shape[1]):
            point = self.points[candidate, column]
            low, high = load(self.boxes, (node, LOW, column, 0), FAN), load(self.boxes, (node, HIGH, column, 0), FAN)
            cost = add_term(self.norm, cost, minimum(maximum(point, low), high), point)
        return bits(cost < peaks)

    def tile_costs(self, reader: TileReader, panel: int, candidate: int) -> Block:
        return pair_costs(self.norm, zeros(self.points, 1, TILE), reader.panels[panel], 0, self.points, candidate, ())


@record
class TabledCandidates(NamedTuple):
    """Looks costs up in a table that one pass over the rows filled for many rounds."""

    table: np.ndarray  # (n_tiles, n_candidates, TILE), filled only where `useful`.
    useful: np.ndarray  # (n_nodes, n_candidates): a bit for each tile in which the candidate could lower a cost.

    def reader(self, scratch: Scratch) -> int:
        return 0

    def fetch(self, tile: int, reader: int) -> int:
        return tile

    def reach(self, node: int, candidate: int, peaks: Block) -> int:
        return self.useful[node, candidate]

    def tile_costs(self, reader: int, panel: int, candidate: int) -> Block:
        return load(self.table, (panel, candidate, 0), TILE)


@record
class FillTable(NamedTuple):
    rows: Rows
    norm: Norm
    points: np.ndarray
    costs: np.ndarray  # (n_tiles, TILE): to the nearest centre so far.
    candidates: TabledCandidates

    def run(self, node: int, scratch: Scratch) -> None:
        rows, points, (table, useful) = self.rows, self.points, self.candidates
        positions, matrix = rows.open(TILE, scratch)
        strip = empty(scratch, (points.shape[1], strips(points, 1).width), points.dtype)
        fresh = empty(scratch, (len(points), TILE), points.dtype)
        for tile in range(node * FAN, min((node + 1) * FAN, len(table))):
            fill_table(rows, tile * TILE, self.norm, points, StripReader(positions, matrix, strip), fresh)
            old = load(self.costs, (tile, 0), TILE)
            for candidate in range(len(points)):
                new = load(fresh, (candidate, 0), TILE)
                if bits(new < old):
                    store(table, (tile, candidate, 0), new)
                    useful[node, candidate] |= 1 << tile - node * FAN
