"""How kernels read one of many problems, and the pass that assigns the rows of them all."""

from typing import NamedTuple

import numpy as np

from ..._data.kernels.convert import ADDRESS
from ..._data.kernels.rows import Rows
from ..._distances.kernels.assign import Assign
from ..._distances.kernels.norms import Norm
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty, perform


@record
class Problems(NamedTuple):
    rows: Rows  # They always need converting.
    offsets: np.ndarray  # Of each problem's first row, in bytes.
    ends: np.ndarray  # From 0: where each problem's rows end, in arrays that have an entry for every row.

    def layout(self, problem: int, scratch: Scratch) -> np.ndarray:
        layout = empty(scratch, len(self.rows.layout), np.int64)
        for word in range(len(layout)):
            layout[word] = self.rows.layout[word] + (self.offsets[problem] if word == ADDRESS else 0)
        return layout


@record
class AssignEach(NamedTuple):
    problems: Problems
    norm: Norm
    centers: np.ndarray  # (n_problems, k, d)
    rooted: bool
    smallest_cost: float
    chunk_size: int
    chunks_each: int
    labels: np.ndarray
    costs: np.ndarray
    doubtful: np.ndarray  # (n_problems, 1). See `Assign`.

    def run(self, chunk: int, scratch: Scratch) -> None:
        problem, (values, _, selection, _) = chunk // self.chunks_each, self.problems.rows
        start, stop = self.problems.ends[problem], self.problems.ends[problem + 1]
        task = Assign(
            rows=Rows(values, self.problems.layout(problem, scratch), selection, stop - start),
            norm=self.norm,
            centers=self.centers[problem],
            rooted=self.rooted,
            smallest_cost=self.smallest_cost,
            chunk_size=self.chunk_size,
            labels=self.labels[start:stop],
            costs=self.costs[start:stop],
            doubtful=self.doubtful[problem],
        )
        perform(task, chunk % self.chunks_each)
