"""Rows that come in blocks, and that a fit sees only through passes: a map and a merge."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._runtime.threads import Workers

BLOCK_BYTES = 2**22  # A block stays in cache from one kernel to the next.


class RowBlock(NamedTuple):
    X: np.ndarray
    first_row: int
    weights: np.ndarray | None = None


type BlockTask[Result] = Callable[[RowBlock, Workers], Result]
type Merge[Result] = Callable[[Result, Result], Result]


class Blocks(ABC):
    column_names: list[str] | None = None  # A stream may know them only after a pass.
    has_weights = False

    @abstractmethod
    def reduce[Result](self, task: BlockTask[Result], merge: Merge[Result], n_threads: int | None) -> Result:
        """Run `task` on every block, and merge the results in the order of the rows. Both may be pickled."""

    @abstractmethod
    def map_rows(self, function: Callable[[RowBlock], np.ndarray], n_threads: int | None) -> Any:
        """An array, of the source's own kind, with the function's result for each row."""

    def with_gaps(self) -> Blocks:
        """The same rows, from a source that lets NaN through."""
        return self

    @abstractmethod
    def weighted(self, sample_weight: Any) -> Blocks: ...


def rows_per_block(n_columns: int) -> int:
    return max(2048, BLOCK_BYTES // (4 * n_columns) & -64)


def cut(block: RowBlock) -> Iterator[RowBlock]:
    X, first_row, weights = block
    step = rows_per_block(X.shape[1])
    for start in range(0, len(X), step):
        yield RowBlock(
            X[start : start + step], first_row + start, None if weights is None else weights[start : start + step]
        )
