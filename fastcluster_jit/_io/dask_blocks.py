"""Dask arrays and data frames. Dask does all scheduling and recovery."""

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import NonFiniteError, as_matrix, as_weights, require_matrix_shape
from .._data.frames import names_of
from .._runtime.threads import Workers
from .blocks import Blocks, BlockTask, Merge, RowBlock, cut
from .extras import import_extra

_FAN_IN = 8
# Tasks of the shuffles whose rows arrive in the order that their workers finish.
_UNORDERED_TASKS = "zpartd", "shuffle-transfer", "hash-join-transfer"


class _Place(NamedTuple):
    """What Dask says of a chunk. It checks none of this itself, and kernels trust it."""

    number: int
    first_row: int
    shape: tuple[int, int]
    names: list[str] | None

    def run[Result](self, function: Callable[[RowBlock], Result], chunk: Any, weights: Any = None) -> Result:
        X = as_matrix(chunk, f"partition {self.number} of X")
        if X.shape[1] != self.shape[1]:
            raise ValueError(f"partition {self.number} of X has {X.shape[1]} columns, but X has {self.shape[1]}.")
        if len(X) != self.shape[0]:
            raise _changed(f"partition {self.number} had {self.shape[0]:,} rows, and now has {len(X):,}")
        try:
            return function(RowBlock(X, self.first_row, as_weights(weights, len(X), part=True)))
        except NonFiniteError as error:
            raise error.named(self.names) from None


def _changed(how: str) -> ValueError:
    return ValueError(f"The data changed between passes: {how}. Call persist() on it, or seed what it draws.")


def _checksum(array: np.ndarray | None) -> int:
    """It does not depend on the order of the rows, which a shuffle may change."""
    return 0 if array is None else int(array.view(f"u{array.itemsize}").sum(dtype=np.uint64))


class _Steps:
    """A plain object, so that Dask does not search the parameters in it for collections."""

    def __init__(self, task: BlockTask[Any], merge: Merge[Any], n_threads: int) -> None:
        self._task, self._merge, self._n_threads = task, merge, n_threads

    def _on_rows(self, rows: RowBlock) -> tuple[Any, int]:
        workers = Workers(self._n_threads)
        return self.merged(
            (self._task(block, workers), _checksum(block.X) + _checksum(block.weights)) for block in cut(rows)
        )

    def on_chunk(self, place: _Place, chunk: Any, weights: Any) -> tuple[Any, int]:
        return place.run(self._on_rows, chunk, weights)

    def merged(self, results: Iterable[tuple[Any, int]]) -> tuple[Any, int]:
        return functools.reduce(lambda a, b: (self._merge(a[0], b[0]), (a[1] + b[1]) % 2**64), results)


def _map_chunk(
    function: Callable[[RowBlock], np.ndarray], like: np.ndarray, places: list[_Place], chunk: Any, block_id: Any = None
) -> Any:
    return places[block_id[0]].run(function, chunk).astype(like.dtype, copy=False) if len(chunk) else like


def _partition_matrix(partition: Any, labels: list[Any], number: int) -> np.ndarray:
    """Files may order their columns differently, and Dask leaves each partition's order as it is."""
    found = list(partition.columns)
    if found != labels:
        if len(found) != len(labels) or set(found) != set(labels):
            raise ValueError(
                f"partition {number} of X has {len(found)} columns, but X has {len(labels)}. Those that only one of "
                f"them has include {sorted(set(found) ^ set(labels), key=str)[:5]}."
            )
        partition = partition[labels]
    return as_matrix(partition) if len(partition) else np.empty((0, 0))


def _describe(partition: Any, labels: list[Any], number: int) -> tuple[int, Any]:
    matrix = _partition_matrix(partition.iloc[:1], labels, number)
    return len(partition), (matrix.shape[1], matrix.dtype, names_of(partition.iloc[:1][labels], matrix.shape[1]))


class DaskBlocks(Blocks):
    """Dask runs a task on each core, so a task uses one thread unless `n_threads` says otherwise."""

    def __init__(self, collection: Any) -> None:
        self._dask = import_extra("dask", "dask", "A Dask collection")
        self._arrays = import_extra("dask.array", "dask", "A Dask collection")
        if hasattr(collection, "iloc") and collection.ndim == 1 and collection.dtype.kind == "O":
            collection = collection.to_frame(0)  # A series of vectors.
        is_frame = hasattr(collection, "iloc") and collection.ndim == 2
        array = self._from_frame(collection) if is_frame else self._with_known_sizes(collection)
        require_matrix_shape(array.shape)
        self._array = array.rechunk({1: -1})
        self._chunks = self._array.to_delayed()[:, 0]
        sizes = self._array.chunks[0]
        self._places = [
            _Place(number, first_row, (sizes[number], array.shape[1]), self.column_names)
            for number, first_row in enumerate(np.cumsum((0, *sizes[:-1])).tolist())
        ]
        self._weights = [None] * len(self._chunks)
        self._checksum: int | None = None

    @staticmethod
    def _with_known_sizes(collection: Any) -> Any:
        array = collection.to_dask_array() if hasattr(collection, "to_dask_array") else collection
        return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array

    def _from_frame(self, frame: Any) -> Any:
        partitions, labels, delayed = frame.to_delayed(), list(frame.columns), self._dask.delayed
        if len(partitions) != frame.npartitions:
            # Dask has joined small files, and results can become a column of the frame only in its own partitions.
            partitions = frame.simplify().to_delayed(optimize_graph=False)
        found = self._dask.compute(*(delayed(_describe)(part, labels, at) for at, part in enumerate(partitions)))
        width, dtype, self.column_names = next((form for size, form in found if size), (len(labels), float, None))
        chunks = [
            self._arrays.from_delayed(delayed(_partition_matrix)(part, labels, at), (size, width), dtype)
            for at, (part, (size, _)) in enumerate(zip(partitions, found, strict=True))
        ]
        joined = self._arrays.concatenate([chunk for chunk in chunks if len(chunk)] or chunks)
        return joined.rechunk((tuple(size for size, _ in found), width)) if len(joined) else joined

    def _require_order(self, array: Any, purpose: str) -> None:
        if any(self._dask.utils.key_split(key).endswith(_UNORDERED_TASKS) for key in array.__dask_graph__()):
            raise ValueError(
                f"{purpose} would meet the wrong rows, because Dask orders rows differently each time that it "
                "computes a shuffle, merge or sort. Fix their order first, with frame = frame.persist()."
            )

    def weighted(self, sample_weight: Any) -> DaskBlocks:
        n_rows, blocks = len(self._array), copy.copy(self)
        if not self._dask.is_dask_collection(sample_weight):
            sample_weight = self._arrays.from_array(as_weights(sample_weight, n_rows))
        weights = self._with_known_sizes(sample_weight)
        if weights.shape != (n_rows,):
            raise ValueError(f"sample_weight should have the shape of {(n_rows,)}, but got {weights.shape}.")
        for array in (self._array, weights):
            self._require_order(array, "sample_weight")
        blocks._weights = list(weights.rechunk(self._array.chunks[:1]).to_delayed())
        blocks.has_weights = True
        return blocks

    def reduce[Result](self, task: BlockTask[Result], merge: Merge[Result], n_threads: int | None) -> Result:
        steps, delayed = _Steps(task, merge, n_threads or 1), functools.partial(self._dask.delayed, pure=False)
        parts = zip(self._places, self._chunks, self._weights, strict=True)
        level = [delayed(functools.partial(steps.on_chunk, place))(*part) for place, *part in parts if place.shape[0]]
        while len(level) > _FAN_IN:
            level = [delayed(steps.merged)(level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
        result, checksum = steps.merged(self._dask.compute(*level))
        if self._checksum not in (None, checksum):
            raise _changed("it has other values")
        self._checksum = checksum
        return result

    def map_rows(self, function: Callable[[RowBlock], np.ndarray], n_threads: int | None) -> Any:
        array = self._array
        self._require_order(array, "The results")
        like = function(RowBlock(np.zeros((1, array.shape[1]), array.dtype), 0))[:0]
        shape = {"drop_axis": 1} if like.ndim == 1 else {"chunks": (array.chunks[0], like.shape[1:])}
        on_chunk = functools.partial(_map_chunk, function, like, self._places)
        return array.map_blocks(on_chunk, dtype=like.dtype, meta=like, **shape)
