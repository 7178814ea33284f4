"""Rows that are read again, in order, for each pass."""

import copy
import functools
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .._data.arrays import as_matrix, as_weights, require_finite
from .._data.frames import names_of
from .._runtime.threads import Workers, default_thread_count, in_order
from .blocks import Blocks, BlockTask, Merge, RowBlock, rows_per_block

_MOST_THREADS = 16  # One reader cannot feed more, and each holds a block.


class Stream(Blocks):
    """Rows that an estimator reads in passes, a block at a time. `fcj.scan` and `fcj.from_chunks` make one.

    Iterating over it yields the blocks as arrays.
    """

    _weights: np.ndarray | None = None
    _allows_gaps = False

    def _chunks(self) -> Iterator[np.ndarray]:
        """Numeric matrices of one width, and of any height but 0."""
        raise NotImplementedError

    def for_one_call(self) -> Stream:
        """A copy that has seen no pass, since the rows may change between calls but not within one."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.for_one_call()._matrices()

    def _matrices(self) -> Iterator[np.ndarray]:
        """Blocks end at the same rows however the chunks do, so results do not depend on the chunks."""
        pending: list[np.ndarray] = []
        n_pending = n_rows = 0
        for chunk in self._chunks():
            size, n_rows = rows_per_block(chunk.shape[1]), n_rows + len(chunk)
            while n_pending + len(chunk) >= size:
                head, chunk = chunk[: size - n_pending], chunk[size - n_pending :]
                yield np.concatenate([*pending, head]) if pending else head
                pending, n_pending = [], 0
            if len(chunk):
                pending.append(chunk)
                n_pending += len(chunk)
        if not n_rows:
            raise ValueError("X has no rows: the stream is empty.")
        if pending:
            yield np.concatenate(pending) if len(pending) > 1 else pending[0]

    def _blocks(self) -> Iterator[RowBlock]:
        n_rows, weights = 0, self._weights
        for X in self._matrices():
            first_row, n_rows = n_rows, n_rows + len(X)
            if weights is None or n_rows <= len(weights):
                yield RowBlock(X, first_row, None if weights is None else weights[first_row:n_rows])
        if weights is not None and len(weights) != n_rows:
            raise ValueError(f"sample_weight should have the shape of {(n_rows,)}, but got {weights.shape}.")

    def results[Result](self, function: Callable[[RowBlock], Result], n_threads: int | None) -> Iterator[Result]:
        return in_order(function, self._blocks(), min(n_threads or default_thread_count(), _MOST_THREADS))

    def reduce[Result](self, task: BlockTask[Result], merge: Merge[Result], n_threads: int | None) -> Result:
        return functools.reduce(merge, self.results(lambda block: task(block, Workers(1)), n_threads))

    def map_rows(self, function: Callable[[RowBlock], np.ndarray], n_threads: int | None) -> np.ndarray:
        return np.concatenate(list(self.results(function, n_threads)))

    def with_gaps(self) -> Stream:
        stream = copy.copy(self)
        stream._allows_gaps = True
        return stream

    def weighted(self, sample_weight: Any) -> Stream:
        if np.ndim(sample_weight) != 1:
            raise ValueError("sample_weight for a stream must be a 1-D array, with a weight for each row.")
        stream = self.for_one_call()
        stream._weights, stream.has_weights = as_weights(sample_weight, len(sample_weight)), True
        return stream


class _FactoryStream(Stream):
    def __init__(self, factory: Callable[[], Iterable[Any]]) -> None:
        self._factory = factory
        self._last_iterator: Iterator[Any] | None = None
        self._fingerprint: tuple[int, int] | None = None

    def _chunks(self) -> Iterator[np.ndarray]:
        iterator = iter(self._factory())
        if iterator is self._last_iterator:
            raise ValueError(_ONE_SHOT)
        self._last_iterator, n_rows, checksum, n_columns = iterator, 0, 0, 0
        for number, chunk in enumerate(iterator):
            if not (chunk.shape[0] if getattr(chunk, "ndim", 0) else len(chunk)):
                continue
            # A copy, since the factory may fill the same buffer again while this is still in use.
            matrix = np.array(as_matrix(chunk, f"chunk {number}"), order="C")
            names = names_of(chunk, matrix.shape[1])
            if not n_rows:
                n_columns, self.column_names = matrix.shape[1], names
            if matrix.shape[1] != n_columns:
                raise ValueError(f"chunk {number} has {matrix.shape[1]} columns, but the first has {n_columns}.")
            if names != self.column_names:
                raise ValueError(f"chunk {number} has the columns {names}, but the first has {self.column_names}.")
            if names and self._fingerprint is None:
                require_finite(matrix, "X", n_rows, names, self._allows_gaps)
            n_rows, checksum = n_rows + len(matrix), zlib.crc32(matrix.view(np.uint8).data, checksum)
            yield matrix
        self._fingerprint = self._fingerprint or (n_rows, checksum)
        if self._fingerprint != (n_rows, checksum):
            change = "other values or another order" if n_rows == self._fingerprint[0] else f"{n_rows:,} rows"
            raise ValueError(
                f"The data changed between passes: the first had {self._fingerprint[0]:,} rows, and this one has "
                f"{change}. " + ("Each call of the factory must yield the same rows." if n_rows else _ONE_SHOT)
            )

    def for_one_call(self) -> Stream:
        stream = _FactoryStream(self._factory)
        return stream.with_gaps() if self._allows_gaps else stream


_ONE_SHOT = (
    "A one-shot iterator cannot be read again for each pass. Give from_chunks a function that makes a new iterator, "
    "or use partial_fit."
)


def from_chunks(factory: Callable[[], Iterable[Any]]) -> Stream:
    """A stream of the rows in some chunks, for `fit`, `predict` and the like.

    Parameters
    ----------
    factory : callable
        Each call must yield the same rows again, as 2-D arrays or data frames of any heights.
    """
    if not callable(factory):
        raise ValueError(
            f"from_chunks takes a function that yields the chunks, not {type(factory).__name__}. {_ONE_SHOT}"
        )
    return _FactoryStream(factory)
