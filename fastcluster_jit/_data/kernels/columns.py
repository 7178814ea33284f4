"""Sums for each cluster and column, which leave out gaps, and the commonest category."""

from typing import NamedTuple

import numpy as np

from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.lanes import cast, multiply_add, where
from ..._simd.memory import full_like, load, registers, store
from .rows import TILE, Rows, weight_at

WEIGHT, OFFSET, SQUARE = range(3)
# A category's code is a multiple of this, which no number reaches. So a difference shows which kind its column is.
CODE_UNIT = 2.0**60


@record
class SumColumns(NamedTuple):
    rows: Rows
    weights: np.ndarray  # Empty if all are 1.
    labels: np.ndarray
    anchors: np.ndarray  # (k, padded d) float64.
    sums: np.ndarray  # (n_chunks, k, 3, padded d), zero on entry: the observed WEIGHT, OFFSET and its SQUARE.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, blank, n_tiles = self.rows, registers(self.sums, 1, 1), (self.rows.size + TILE - 1) // TILE
        positions, matrix = rows.open(TILE, scratch)
        for tile in range(n_tiles * chunk // len(self.sums), n_tiles * (chunk + 1) // len(self.sums)):
            rows.span(tile * TILE, positions, matrix)
            for position in range(tile * TILE, min((tile + 1) * TILE, rows.size)):
                row, label = positions[position % TILE], self.labels[position]
                sums, weight = self.sums[chunk, label], full_like(blank, weight_at(self.weights, position))
                for column in range(0, matrix.shape[1], blank.width):
                    values = cast(load(matrix, (row, column), blank, matrix.shape[1] - column), np.float64)
                    offsets = where(values == values, values - load(self.anchors, (label, column), blank), 0)
                    store(
                        sums, (WEIGHT, column), load(sums, (WEIGHT, column), blank) + where(values == values, weight, 0)
                    )
                    store(sums, (OFFSET, column), multiply_add(offsets, weight, load(sums, (OFFSET, column), blank)))
                    squares = multiply_add(offsets * weight, offsets, load(sums, (SQUARE, column), blank))
                    store(sums, (SQUARE, column), squares)


@record
class FindModes(NamedTuple):
    """A chunk is one of `clusters`. The lowest code wins a tie, and a column with nothing observed keeps its centre."""

    rows: Rows
    weights: np.ndarray  # Empty if all are 1.
    members: np.ndarray
    ends: np.ndarray
    clusters: np.ndarray
    columns: np.ndarray
    first_levels: np.ndarray  # From 0: where each column's levels begin and end.
    centers: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        cluster, firsts = self.clusters[chunk], self.first_levels
        members, (positions, matrix) = (
            self.members[self.ends[cluster] : self.ends[cluster + 1]],
            self.rows.open(TILE, scratch),
        )
        tallies = empty(scratch, firsts[len(self.columns)], np.float64)
        for level in range(len(tallies)):
            tallies[level] = 0
        for first in range(0, len(members), TILE):
            count = min(TILE, len(members) - first)
            store(positions, 0, load(members, first, TILE, count))
            self.rows.locate(positions, count, matrix)
            for at in range(count):
                weight = weight_at(self.weights, members[first + at])
                for place in range(len(self.columns)):
                    code = matrix[positions[at], self.columns[place]] * (1 / CODE_UNIT)
                    if code >= 0:
                        tallies[firsts[place] + int(code)] += weight
        for place in range(len(self.columns)):
            most = 0.0
            for level in range(firsts[place], firsts[place + 1]):
                if tallies[level] > most:
                    most, self.centers[cluster, self.columns[place]] = (
                        tallies[level],
                        (level - firsts[place]) * CODE_UNIT,
                    )
