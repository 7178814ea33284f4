"""Dask arrays and data frames. Dask does all scheduling and recovery."""

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._kernels.runtime.threads import Workers
from .arrays import as_matrix, as_weights, names_of, require_matrix_shape
from .blocks import Block, Blocks, BlockTask, Merge, cut
from .extras import import_extra

_FAN_IN = 8


class _Steps:
    """A plain object, so that Dask does not search the parameters in it for collections."""

    def __init__(self, task: BlockTask[Any], merge: Merge[Any], n_threads: int) -> None:
        self._task, self._merge, self._n_threads = task, merge, n_threads

    def on_chunk(self, chunk: Any, first_row: int, weights: Any) -> Any:
        blocks = cut(Block(as_matrix(chunk), first_row, as_weights(weights, len(chunk), part=True)))
        return self.merged(self._task(block, Workers(self._n_threads)) for block in blocks)

    def merged(self, results: Iterable[Any]) -> Any:
        return functools.reduce(self._merge, results)


def _map_chunk(function: Callable[[Block], np.ndarray], like: np.ndarray, chunk: Any, block_info: Any = None) -> Any:
    if not len(chunk):
        return like
    return function(Block(as_matrix(chunk), block_info[0]["array-location"][0][0])).astype(like.dtype, copy=False)


def _with_known_sizes(collection: Any) -> Any:
    array = collection.to_dask_array() if hasattr(collection, "to_dask_array") else collection
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


class DaskBlocks(Blocks):
    """Dask runs a task on each core, so a task uses one thread unless `n_threads` says otherwise."""

    def __init__(self, collection: Any) -> None:
        self._dask, self.column_names = import_extra("dask", "dask", "A Dask collection"), names_of(collection)
        if hasattr(collection, "iloc") and collection.ndim == 2:
            text = [name for name, kind in collection.dtypes.items() if kind.kind not in "biuf"]
            if text:
                raise ValueError(f"column {text[0]!r} of X holds text or other values that are not numbers.")
            collection = collection.astype(np.float32 if set(collection.dtypes) == {np.dtype("f4")} else np.float64)
        array = _with_known_sizes(collection)
        require_matrix_shape(array.shape)
        self._array = array.rechunk({1: -1})
        self._chunks = self._array.to_delayed()[:, 0]
        self._weights = [None] * len(self._chunks)

    def weighted(self, sample_weight: Any) -> DaskBlocks:
        n_rows, blocks = len(self._array), copy.copy(self)
        if not self._dask.is_dask_collection(sample_weight):
            sample_weight = import_extra("dask.array", "dask", "A Dask collection").from_array(
                as_weights(sample_weight, n_rows)
            )
        weights = _with_known_sizes(sample_weight)
        if weights.shape != (n_rows,):
            raise ValueError(f"sample_weight should have the shape of {(n_rows,)}, but got {weights.shape}.")
        blocks._weights = list(weights.rechunk(self._array.chunks[:1]).to_delayed())
        blocks.has_weights = True
        return blocks

    def reduce[Result](self, task: BlockTask[Result], merge: Merge[Result], n_threads: int | None) -> Result:
        steps, sizes = _Steps(task, merge, n_threads or 1), self._array.chunks[0]
        on_chunk, merged = (self._dask.delayed(step, pure=False) for step in (steps.on_chunk, steps.merged))
        parts = zip(self._chunks, np.cumsum((0, *sizes[:-1])).tolist(), self._weights, sizes, strict=True)
        level = [on_chunk(*part) for *part, size in parts if size]
        while len(level) > _FAN_IN:
            level = [merged(level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
        return steps.merged(self._dask.compute(*level))

    def map_rows(self, function: Callable[[Block], np.ndarray], n_threads: int | None) -> Any:
        array = self._array
        like = function(Block(np.zeros((1, array.shape[1]), array.dtype), 0))[:0]
        shape = {"drop_axis": 1} if like.ndim == 1 else {"chunks": (array.chunks[0], like.shape[1:])}
        return array.map_blocks(functools.partial(_map_chunk, function, like), dtype=like.dtype, meta=like, **shape)
