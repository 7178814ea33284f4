"""Lists the rows of each cluster, and adds up their values."""

from typing import NamedTuple

import numpy as np

from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.lanes import bits, lowest_bit
from ..._simd.memory import lane_numbers, load, store, zeros
from .rows import weight_at


@record
class ListMembers(NamedTuple):
    """The two passes of a counting sort by label. The first, with no `members`, only counts."""

    labels: np.ndarray
    cursors: np.ndarray  # (n_chunks, k)
    members: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        labels, n_chunks = self.labels, len(self.cursors)
        cursors = empty(scratch, self.cursors.shape[1], np.int32)
        for cluster in range(len(cursors)):
            cursors[cluster] = self.cursors[chunk, cluster]
        position, stop = len(labels) * chunk // n_chunks, len(labels) * (chunk + 1) // n_chunks
        while position < stop:
            label = labels[position]
            cursor = cursors[label]
            # Sorted rows have long runs of one label, which would wait on one cursor.
            run = 1
            if position + 16 <= stop:
                run = lowest_bit(~bits(load(labels, position, 16) == label))
            if len(self.members):
                store(self.members, cursor, lane_numbers(zeros(labels, 1, 16)) + position, run)
            cursors[label] = cursor + run
            position += run
        for cluster in range(len(cursors)):
            self.cursors[chunk, cluster] = cursors[cluster]


@record
class SumByLabel(NamedTuple):
    labels: np.ndarray
    values: np.ndarray
    weights: np.ndarray  # Empty if all are 1.
    sums: np.ndarray  # (n_chunks, k, 2), zero on entry: the weight, and the weighted sum of the values.

    def run(self, chunk: int, scratch: Scratch) -> None:
        sums, size = self.sums[chunk], len(self.values)
        for position in range(size * chunk // len(self.sums), size * (chunk + 1) // len(self.sums)):
            label, weight = self.labels[position], weight_at(self.weights, position)
            sums[label, 0] += weight
            sums[label, 1] += weight * self.values[position]
