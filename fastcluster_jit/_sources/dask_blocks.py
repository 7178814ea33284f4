"""Dask arrays and data frames. Dask does all scheduling and recovery."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.runtime.threads import Workers
from .arrays import as_matrix, as_weights, names_of, require_matrix_shape
from .blocks import Block, Blocks, Result, cut, import_extra

_FAN_IN = 8


def _reduce_chunk(steps: Any, chunk: Any, first_row: int, weights: Any) -> Any:
    task, merge, n_threads = steps()
    weights = None if weights is None else as_weights(weights, len(chunk), part=True)
    blocks = cut(Block(as_matrix(chunk), first_row, weights))
    return functools.reduce(merge, (task(block, Workers(n_threads)) for block in blocks))


def _merge_results(steps: Any, *results: Any) -> Any:
    return functools.reduce(steps()[1], results)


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
            raise ValueError(f"sample_weight must have shape {(n_rows,)}, but has shape {weights.shape}.")
        blocks._weights = list(weights.rechunk(self._array.chunks[:1]).to_delayed())
        blocks.has_weights = True
        return blocks

    def reduce(
        self,
        task: Callable[[Block, Workers], Result],
        merge: Callable[[Result, Result], Result],
        n_threads: int | None,
    ) -> Result:
        delayed, sizes = self._dask.delayed, self._array.chunks[0]
        # One opaque node, so that each worker gets the parameters once and Dask does not look inside them.
        steps = delayed(functools.partial(tuple, (task, merge, n_threads or 1)), pure=False)
        parts = zip(self._chunks, np.cumsum((0, *sizes[:-1])).tolist(), self._weights, sizes, strict=True)
        level = [delayed(_reduce_chunk, pure=False)(steps, *part) for *part, size in parts if size]
        while len(level) > 1:
            groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
            level = [delayed(_merge_results, pure=False)(steps, *group) for group in groups]
        return level[0].compute()

    def map_rows(self, function: Callable[[Block], np.ndarray], n_threads: int | None) -> Any:
        array = self._array
        like = function(Block(np.zeros((1, array.shape[1]), array.dtype), 0))[:0]
        shape = {"drop_axis": 1} if like.ndim == 1 else {"chunks": (array.chunks[0], like.shape[1:])}
        return array.map_blocks(functools.partial(_map_chunk, function, like), dtype=like.dtype, meta=like, **shape)
