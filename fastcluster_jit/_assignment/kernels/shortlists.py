"""Assignment in which each group of rows meets only a shortlist of the centres."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import Rows
from ..._distances.kernels.norms import Norm
from ..._distances.kernels.tile import pack, pair_costs
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import keep_least
from ..._simd.block import Block
from ..._simd.lanes import minimum, where
from ..._simd.memory import full_like, load, registers, row_numbers, store
from ..._simd.target import REGISTER_COUNT

_HEIGHT = REGISTER_COUNT // 4  # Groups are small, so the tile is high and narrow.


class _Workspace(NamedTuple):
    positions: np.ndarray
    strip: np.ndarray
    labels: np.ndarray
    values: np.ndarray  # Weights, and then costs.


@record
class AssignAmong(NamedTuple):
    """With `sizes`, a row goes where Hartigan's rule sends it, which allows for how the means would follow it."""

    rows: Rows
    norm: Norm
    centers: np.ndarray
    members: np.ndarray  # Positions, in runs of one group. Run i is of group i modulo the number of groups.
    run_ends: np.ndarray  # From 0.
    first_runs: np.ndarray  # For each chunk.
    chunk_size: int
    names: np.ndarray  # The shortlists, end to end. The earlier centre wins a tie.
    list_ends: np.ndarray  # From 0.
    sizes: np.ndarray  # Each cluster's weight, or empty.
    weights: np.ndarray  # In the units of `sizes`, or empty if all are 1.
    labels: np.ndarray  # With `sizes`, they say on entry where each row is counted.
    costs: np.ndarray

    def adjusted(self, costs: Block, which: Block, own: Block, weights: Block) -> Block:
        sizes = load(self.sizes, which)
        after = where(own == which, 0 - weights, weights) + sizes
        return where(after > sizes * 1e-4, costs * sizes / after, 0)  # A cluster's last row stays.

    def search(self, members: np.ndarray, names: np.ndarray, matrix: np.ndarray, work: _Workspace) -> None:
        (positions, strip, labels, values), blank = work, registers(matrix, _HEIGHT, 2)
        pack(matrix, positions, 0, strip, 0)
        for lane in range(len(members) if len(self.sizes) else 0):
            labels[lane] = self.labels[members[lane]]
            values[lane] = self.weights[members[lane]] if len(self.weights) else 1
        least = full_like(registers(matrix, 1, 2), np.inf)
        label = full_like(least, names[0], np.int32)
        for first in range(0, len(names), _HEIGHT):
            which = load(names, minimum(first + row_numbers(blank), len(names) - 1))
            costs = pair_costs(self.norm, blank, strip, 0, self.centers, which, ())
            if len(self.sizes):
                costs = self.adjusted(costs, which, load(labels, 0, least), load(values, 0, least))
            least, label = keep_least(costs, which, least, label)
        store(labels, 0, label)
        store(values, 0, least)
        for lane in range(len(members)):
            self.labels[members[lane]], self.costs[members[lane]] = labels[lane], values[lane]

    def run(self, chunk: int, scratch: Scratch) -> None:
        dtype, width = self.centers.dtype, registers(self.centers, 1, 2).width
        positions, matrix = self.rows.open(width, scratch)
        strip = empty(scratch, (matrix.shape[1], width), dtype)
        work = _Workspace(positions, strip, empty(scratch, width, np.int32), empty(scratch, width, dtype))
        run, at, stop = (
            self.first_runs[chunk],
            chunk * self.chunk_size,
            min((chunk + 1) * self.chunk_size, len(self.members)),
        )
        while at < stop:
            while self.run_ends[run + 1] <= at:
                run += 1
            members, group = (
                self.members[at : min(at + width, self.run_ends[run + 1], stop)],
                run % (len(self.list_ends) - 1),
            )
            for lane in range(width):
                positions[lane] = members[min(lane, len(members) - 1)]
            self.rows.locate(positions, width, matrix)
            at += len(members)
            self.search(members, self.names[self.list_ends[group] : self.list_ends[group + 1]], matrix, work)
