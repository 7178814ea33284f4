"""What the estimators share: running the loop, and taking input of every kind."""

from __future__ import annotations

import copy
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from .._fit.loop import Loop, State
from .._sources.arrays import as_matrix, as_weights, require_finite, weighted_sum
from .._sources.blocks import Block, Blocks
from .._sources.options import as_thread_count, require_enough_rows
from .._sources.passes import Passes, add, as_blocks
from .._sources.streams import Stream

Data = ArrayLike | Stream  # Dask collections count as array-like.


class Rows(NamedTuple):
    X: np.ndarray
    weights: Any


def joined(earlier: Rows | None, batch: Rows) -> Rows:
    """A copy of the rows of both that have weight."""
    X, weights = map(np.concatenate, zip(*filter(None, (earlier, batch)), strict=True))
    return Rows(X, weights) if weights.all() else Rows(X[weights > 0], weights[weights > 0])


def _for_block(model: Estimator, method: str, block: Block) -> np.ndarray:
    try:
        return getattr(model, method)(model._matrix_like_fit(block.X))
    except ValueError:
        require_finite(block.X, "X", block.first_row)
        raise


def _sum_for_block(function: Callable[[Block], np.ndarray], block: Block, workers: Any) -> tuple[float, float]:
    return weighted_sum(function(block), block.weights)


class Estimator(BaseEstimator):
    n_threads: int | None

    def _fit(self, X: Any, sample_weight: Any) -> None:
        raise NotImplementedError

    def predict_chunks(self, X: Stream) -> Iterator[np.ndarray]:
        """Yield the labels of a stream's rows in order, a block at a time."""
        if not isinstance(X, Stream):
            raise ValueError(f"predict_chunks takes the result of scan or from_chunks, not {type(X).__name__}.")
        stream = X.for_one_call()
        for labels in stream.results(self._block_function("_labels"), as_thread_count(self.n_threads)):
            self._require_same_names(stream)
            yield labels

    def _columns(self, X: Any, matrix: np.ndarray) -> dict[str, Any]:
        """The fitted attributes that describe the input."""
        recorder = Estimator()
        if not isinstance(X, np.ndarray):
            validate_data(recorder, X, skip_check_array=True)
        return {"feature_names_in_": None} | vars(recorder) | {"n_features_in_": matrix.shape[1]}

    def _pass_columns(self, blocks: Blocks, passes: Passes) -> dict[str, Any]:
        names = None if blocks.column_names is None else np.array(blocks.column_names, object)
        return {"feature_names_in_": names, "n_features_in_": passes.n_columns}

    def _blocks(self, X: Any, sample_weight: Any) -> Blocks | None:
        blocks = as_blocks(X)
        return blocks if blocks is None or sample_weight is None else blocks.weighted(sample_weight)

    def _passes(self, blocks: Blocks, count: int, name: str, unit: bool = False) -> Passes:
        passes = Passes(blocks, as_thread_count(self.n_threads), unit)
        require_enough_rows(passes.n_rows, passes.size, count, name)
        return passes

    def _batch(self, X: Any, sample_weight: Any) -> tuple[Rows, dict[str, Any]]:
        """The rows of a call of `partial_fit`, and the attributes that describe them if they are the first."""
        first = not hasattr(self, "n_features_in_")
        matrix = as_matrix(X) if first else self._matrix_like_fit(X)
        require_finite(matrix, "X")
        weights = as_weights(1 if sample_weight is None else sample_weight, len(matrix))
        return Rows(matrix, weights), self._columns(X, matrix) if first else {}

    def _set(self, attributes: dict[str, Any]) -> None:
        """Set all fitted attributes at once, so that a failure leaves the estimator as it was. None removes one."""
        self.__dict__.update(attributes)
        for name in [name for name, value in attributes.items() if value is None]:
            del self.__dict__[name]

    def _matrix_like_fit(self, X: Any) -> np.ndarray:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self)
        matrix = as_matrix(X)
        # scikit-learn's check takes longer than a small prediction, so skip it where it has nothing to say.
        named = not isinstance(X, np.ndarray) or hasattr(self, "feature_names_in_")
        if named or matrix.shape[1] != getattr(self, "n_features_in_", None):
            validate_data(self, X, reset=False, skip_check_array=True)
        return matrix

    def _block_function(self, method: str) -> Callable[[Block], np.ndarray]:
        """A snapshot of the model that is light to send. Blocks run side by side, so it uses one thread."""
        check_is_fitted(self)
        model = copy.copy(self)
        model._set({"labels_": None, "feature_names_in_": None, "n_threads": 1})
        return functools.partial(_for_block, model, method)

    def _require_same_names(self, blocks: Blocks) -> None:
        known = getattr(self, "feature_names_in_", None)
        if known is not None and blocks.column_names not in (None, list(known)):
            raise ValueError(f"X has the columns {blocks.column_names}, but the fit had {list(known)}, in that order.")

    def _for_rows(self, X: Any, method: str) -> Any:
        """What `method` gives for a matrix, for input of any kind."""
        blocks = as_blocks(X)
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


class IterativeEstimator(Estimator):
    max_iter: int
    tol: float

    def _loop(self, matrix: np.ndarray, sample_weight: Any) -> Loop[Any]:
        """Check everything, and set up a fit without changing the estimator."""
        raise NotImplementedError

    def _pass_loop(self, blocks: Blocks) -> tuple[Loop[Any], Passes]:
        """The same for rows that are seen only in passes."""
        raise NotImplementedError

    def _attributes(self, state: State[Any]) -> dict[str, Any]:
        """The fitted attributes that are particular to the estimator."""
        raise NotImplementedError

    def _step(self, state: State[Any]) -> Any:
        raise NotImplementedError

    def _concerns(self, state: State[Any]) -> Iterator[str]:
        if state.solver.cycling:
            yield f"The labels began to repeat after {state.iteration} iterations without converging."
        elif not state.solver.converged and self.tol > 0 and self.max_iter > 0:
            yield f"The fit did not converge within max_iter={self.max_iter}. Raise max_iter or tol."

    def _prepare(self, X: Any, sample_weight: Any) -> tuple[Loop[Any], dict[str, Any]]:
        blocks = self._blocks(X, sample_weight)
        if blocks is not None:
            loop, passes = self._pass_loop(blocks)
            return loop, self._pass_columns(blocks, passes)
        matrix = as_matrix(X)
        return self._loop(matrix, sample_weight), self._columns(X, matrix)

    def _publish(self, state: State[Any], columns: dict[str, Any]) -> None:
        self._set(
            self._attributes(state) | columns | {"n_iter_": state.iteration, "converged_": state.solver.converged}
        )

    def _conclude(self, state: State[Any], columns: dict[str, Any]) -> None:
        # Warnings come first, since a filter may turn them into errors.
        for concern in self._concerns(state):
            warnings.warn(concern, ConvergenceWarning, stacklevel=4)
        self._publish(state, columns)

    def _fit(self, X: Any, sample_weight: Any) -> None:
        loop, columns = self._prepare(X, sample_weight)
        self._conclude(loop.finish(), columns)

    def _iterate(self, X: Any, sample_weight: Any) -> Iterator[Any]:
        loop, columns = self._prepare(X, sample_weight)

        def steps() -> Iterator[Any]:
            for state in loop:
                self._publish(state, columns)
                yield self._step(state)
            self._conclude(loop.best, columns)

        return steps()
