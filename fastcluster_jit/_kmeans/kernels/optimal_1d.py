"""One layer of the dynamic programme for clustering sorted values.

Each layer finds, for every end, the start that gives the least total. Best starts never decrease
with the end, so those found for every other end bound the ones between.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch

# What a run of values costs: its scatter, or its distance to the value after it or to its first value.
SCATTER, TO_NEXT, TO_FIRST = range(3)


@record
class BestStarts(NamedTuple):
    form: int
    values: np.ndarray  # With one to spare at the end.
    weights: np.ndarray  # Running sums, from 0, of the weights,
    sums: np.ndarray  # of weight times value,
    squares: np.ndarray  # and of weight times squared value.
    before: np.ndarray  # The least cost of the values before each place.
    n_chunks: int
    after: np.ndarray  # Out: the same with one more run.
    starts: np.ndarray  # Out: where that run starts.

    def search(self, end: int, first: int, last: int) -> tuple[int, float]:
        best, least = first, np.inf
        for start in range(first, min(last, end) + 1):
            weight, total = self.weights[end] - self.weights[start], self.sums[end] - self.sums[start]
            if self.form == SCATTER:
                cost = self.squares[end] - self.squares[start] - total * total / max(weight, 1e-300)
            else:
                cost = abs(total - weight * self.values[end if self.form == TO_NEXT else start])
            cost += self.before[start]
            if cost < least:
                best, least = start, cost
        return best, least

    def run(self, chunk: int, scratch: Scratch) -> None:
        size = len(self.before)
        low, high = size * chunk // self.n_chunks, size * (chunk + 1) // self.n_chunks - 1
        self.starts[low], self.after[low] = self.search(low, 0, low)
        self.starts[high], self.after[high] = self.search(high, int(self.starts[low]), high)
        stride = 1
        while 2 * stride < high - low:
            stride *= 2
        while stride:
            for end in range(low + stride, high, 2 * stride):
                first, last = int(self.starts[end - stride]), int(self.starts[min(end + stride, high)])
                self.starts[end], self.after[end] = self.search(end, first, last)
            stride //= 2
