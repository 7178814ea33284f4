"""Finds the equal rows within each segment, with a hash table that stays in cache."""

from typing import NamedTuple

import numpy as np

from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.lanes import as_integer
from ..._simd.memory import store, zeros
from .rows import TILE, Rows, weight_at

_MIXER = 0x1E3779B97F4A7C15


@record
class FindRepeats(NamedTuple):
    rows: Rows
    weights: np.ndarray  # Empty if all are 1.
    segment_size: int
    distinct: np.ndarray  # Out, (n_segments, room, d). A segment stops when its room is full.
    totals: np.ndarray  # Out, (n_segments, room): the weight of each distinct row.
    counts: np.ndarray  # Out, for each segment: how many distinct rows it has, or -1 for too many.
    numbers: np.ndarray  # Out, for each row: which of its segment's distinct rows it is.

    def run(self, segment: int, scratch: Scratch) -> None:
        rows, distinct, totals = self.rows, self.distinct[segment], self.totals[segment]
        positions, matrix = rows.open(TILE, scratch)
        n_slots = TILE
        while n_slots < 2 * len(distinct):
            n_slots *= 2
        table, slots = empty(scratch, n_slots, np.int32), empty(scratch, TILE, np.int64)
        for slot in range(0, n_slots, TILE):
            store(table, slot, zeros(table, 1, TILE) - 1)
        count, first = 0, segment * self.segment_size
        self.counts[segment] = -1
        for start in range(first, min(first + self.segment_size, rows.size), TILE):
            rows.span(start, positions, matrix)
            for lane in range(TILE):
                code = 0
                for column in range(matrix.shape[1]):
                    code = (code ^ code >> 29 ^ as_integer(matrix[positions[lane], column])) * _MIXER
                slots[lane] = (code ^ code >> 32) * _MIXER >> 40
            for lane in range(min(TILE, rows.size - start)):
                row, slot, differs, number = positions[lane], slots[lane], True, 0
                while differs:
                    number, differs = table[slot & n_slots - 1], False
                    if number < 0:
                        if count == len(distinct):
                            return
                        number = table[slot & n_slots - 1] = count
                        totals[number], count = 0.0, count + 1
                        for column in range(matrix.shape[1]):
                            distinct[number, column] = matrix[row, column]
                    for column in range(matrix.shape[1]):
                        differs |= distinct[number, column] != matrix[row, column]
                    slot += 1
                totals[number] += weight_at(self.weights, start + lane)
                self.numbers[start + lane] = number
        self.counts[segment] = count


@record
class ExpandLabels(NamedTuple):
    """Gives each row the label of the distinct row that it equals."""

    labels: np.ndarray
    numbers: np.ndarray
    firsts: np.ndarray  # For each chunk: where its segment's distinct rows begin.
    chunk_size: int
    expanded: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        labels = self.labels[self.firsts[chunk] :]
        for position in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, len(self.numbers))):
            self.expanded[position] = labels[self.numbers[position]]
