"""What all estimators share: taking input of every kind, and being saved."""

import copy
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import (
    as_matrix,
    as_parameter,
    as_weights,
    naming_columns,
    require_finite,
    require_same_order,
    weighted_sum,
)
from .._data.charts import Chart
from .._data.frames import names_of
from .._io.blocks import Blocks, RowBlock
from .._io.passes import Passes, add, as_blocks
from .._io.streams import Stream
from .._options import as_count, as_thread_count, as_verbosity, choose, require_enough_rows
from .._progress import Progress, progress_of
from .batches import Batch
lazy from .._io import archive

Data = ArrayLike | Stream  # Dask collections count as array-like.
Shapes = dict[str, tuple[int, ...]]


def _for_block(model: Estimator, method: str, block: RowBlock) -> np.ndarray:
    try:
        return getattr(model, method)(model._matrix_like_fit(block.X))
    except ValueError:
        require_finite(block.X, "X", block.first_row, allows_gaps=model._ignores_gaps())
        raise


def _sum_for_block(function: Callable[[RowBlock], np.ndarray], block: RowBlock, workers: Any) -> tuple[float, float]:
    return weighted_sum(function(block), block.weights)


class Estimator:
    n_threads: int | None
    verbose: int
    n_features_in_: int
    _takes_sparse = False
    _convergence_warning: type[Warning] = UserWarning

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        raise NotImplementedError

    def _call_fit(self, X: Data, sample_weight: ArrayLike | None) -> None:
        """A subclass's own `fit` may take no weights."""
        self.fit(X, **{} if sample_weight is None else {"sample_weight": sample_weight})

    def predict_chunks(self, X: Stream) -> Iterator[np.ndarray]:
        """Yield the labels of a stream's rows in order, a block at a time."""
        if not isinstance(X, Stream):
            raise ValueError(f"predict_chunks takes the result of scan or from_chunks, not {type(X).__name__}.")
        stream: Any = self._blocks(X, None)
        for labels in stream.results(self._block_function("_labels"), as_thread_count(self.n_threads)):
            self._require_same_names(stream)
            yield labels

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write the fitted model to one `.npz` file, or an open one, for `fcj.load`. A failure leaves any old file."""
        self._require_fitted()
        if not type(self).__module__.startswith("fastcluster_jit."):
            raise ValueError(f"{type(self).__name__} is a subclass, which load could not make again. Use pickle.")
        attributes = {name: value for name, value in vars(self).items() if name.endswith("_") and name[0] != "_"}
        self._check_shapes(attributes)
        state = self._state() | {"output": self._output_format()}
        parts = {"parameters": self._saved_arguments(), "attributes": attributes, "state": state}
        archive.write(path, type(self).__name__, parts)

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _saved_arguments(self) -> dict[str, Any]:
        return self._arguments()

    def _ignores_gaps(self) -> bool:
        return choose(getattr(self, "missing", "error"), "missing", {"error": False, "ignore": True})

    def _unfitted(self, **changes: Any) -> Self:
        return type(self)(**copy.deepcopy(self._arguments()) | changes)

    def _require_fitted(self) -> None:
        """Only the public classes can be asked before a fit."""

    def _output_format(self) -> str | None:
        return None

    def _shapes(self, attributes: dict[str, Any]) -> Shapes:
        """The shapes that the attributes which hold the model must have."""
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        """What else a saved model needs, under names that belong to the file format."""
        return {}

    def _restored_state(self, state: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
        """The private attributes that `_state` stands for, checked."""
        return {}

    def _check_shapes(self, attributes: dict[str, Any]) -> Shapes:
        n_columns, shapes = as_count(attributes["n_features_in_"], "n_features_in_"), self._shapes(attributes)
        for name, shape in shapes.items():
            as_parameter(attributes[name], name, shape)
        if len(attributes.get("feature_names_in_", range(n_columns))) != n_columns:
            raise ValueError(f"feature_names_in_ must name {n_columns} columns")
        return shapes

    def _restore(self, attributes: dict[str, Any], state: dict[str, Any]) -> None:
        if strangers := [name for name in attributes if name[0] == "_" or not name.endswith("_")]:
            raise ValueError(f"{strangers[0]!r} is not a fitted attribute")
        shapes = self._check_shapes(attributes)
        self._set(attributes)
        self._set(self._restored_state(state, shapes))

    def _progress(self) -> AbstractContextManager[Progress | None]:
        return progress_of(type(self).__name__, as_verbosity(self.verbose))

    def _matrix(self, X: Any) -> Any:
        return as_matrix(X, sparse=self._takes_sparse)

    def _columns(self, X: Any, matrix: np.ndarray) -> dict[str, Any]:
        """The fitted attributes that describe the input."""
        return self._described_columns(names_of(X, matrix.shape[1]), matrix.shape[1])

    def _pass_columns(self, blocks: Blocks, passes: Passes) -> dict[str, Any]:
        return self._described_columns(blocks.column_names, passes.n_columns)

    def _described_columns(self, names: list[str] | None, n_columns: int) -> dict[str, Any]:
        for start in ("init", "means_init", "fixed_centers") if names else ():
            require_same_order(names, getattr(self, start, None), start)
        return {"feature_names_in_": names and np.array(names, object), "n_features_in_": n_columns}

    def _blocks(self, X: Any, sample_weight: Any) -> Blocks | None:
        blocks = as_blocks(X)
        blocks = blocks.with_gaps() if blocks is not None and self._ignores_gaps() else blocks
        return blocks if blocks is None or sample_weight is None else blocks.weighted(sample_weight)

    def _passes(self, blocks: Blocks, count: int, name: str, unit: bool = False, chart: Chart | None = None) -> Passes:
        passes = Passes(blocks, as_thread_count(self.n_threads), unit, chart)
        require_enough_rows(passes.n_rows, passes.size, count, name)
        return passes

    @naming_columns
    def _batch(self, X: Any, sample_weight: Any) -> tuple[Batch, dict[str, Any]]:
        """The rows of a call of `partial_fit`, and the attributes that describe them if they are the first."""
        first = not hasattr(self, "n_features_in_")
        matrix = self._matrix(X) if first else self._matrix_like_fit(X)
        require_finite(matrix, "X", allows_gaps=self._ignores_gaps())
        weights = as_weights(1 if sample_weight is None else sample_weight, len(matrix))
        return Batch(matrix, weights), self._columns(X, matrix) if first else {}

    def _set(self, attributes: dict[str, Any]) -> None:
        """Set all fitted attributes at once, so that a failure leaves the estimator as it was. None removes one."""
        self.__dict__.update(attributes)
        for name in [name for name, value in attributes.items() if value is None]:
            del self.__dict__[name]

    def _require_same_columns(self, X: Any, matrix: np.ndarray) -> None:
        if matrix.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {matrix.shape[1]} columns, but the fit had {self.n_features_in_}.")

    def _matrix_like_fit(self, X: Any) -> np.ndarray:
        self._require_fitted()
        matrix = self._matrix(X)
        self._require_same_columns(X, matrix)
        return matrix

    def _block_function(self, method: str) -> Callable[[RowBlock], np.ndarray]:
        return functools.partial(_for_block, self._snapshot(), method)

    def _snapshot(self) -> Self:
        """A copy that is light to send. Blocks run side by side, so it uses one thread."""
        self._require_fitted()
        model = copy.copy(self)
        model._set({"labels_": None, "feature_names_in_": None, "n_threads": 1})
        return model

    def _require_same_names(self, blocks: Blocks) -> None:
        known = getattr(self, "feature_names_in_", None)
        if known is not None and blocks.column_names not in (None, list(known)):
            raise ValueError(f"X has the columns {blocks.column_names}, but the fit had {list(known)}, in that order.")

    @naming_columns
    def _for_rows(self, X: Any, method: str) -> Any:
        """What `method` gives for a matrix, for input of any kind."""
        blocks = self._blocks(X, None)
        if blocks is None:
            return getattr(self, method)(self._matrix_like_fit(X))
        result = blocks.map_rows(self._block_function(method), as_thread_count(self.n_threads))
        self._require_same_names(blocks)
        return result

    def _sum_for_rows(self, X: Any, method: str, sample_weight: Any) -> tuple[float, float]:
        """The weighted sum of what `method` gives, and the total weight."""
        blocks = self._blocks(X, sample_weight)
        if blocks is None:
            values = self._for_rows(X, method)
            return weighted_sum(values, as_weights(sample_weight, len(values)))
        task = functools.partial(_sum_for_block, self._block_function(method))
        totals = blocks.reduce(task, add, as_thread_count(self.n_threads))
        self._require_same_names(blocks)
        return totals
