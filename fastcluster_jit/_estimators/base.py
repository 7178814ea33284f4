"""What the estimators share: running the loop, and checking input against the fit."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from .._fit.loop import Loop, State
from .._sources.arrays import as_matrix


class IterativeEstimator(BaseEstimator):
    max_iter: int
    tol: float

    def _loop(self, matrix: np.ndarray, sample_weight: Any) -> Loop[Any]:
        """Check everything, and set up a fit without changing the estimator."""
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

    def _columns(self, X: Any, matrix: np.ndarray) -> dict[str, Any]:
        """The fitted attributes that describe the input."""
        recorder = IterativeEstimator()
        if not isinstance(X, np.ndarray):
            validate_data(recorder, X, skip_check_array=True)
        return vars(recorder) | {"n_features_in_": matrix.shape[1]}

    def _prepare(self, X: Any, sample_weight: Any) -> tuple[Loop[Any], dict[str, Any]]:
        matrix = as_matrix(X)
        return self._loop(matrix, sample_weight), self._columns(X, matrix)

    def _publish(self, state: State[Any], columns: dict[str, Any]) -> None:
        """Set all fitted attributes at once, so that a failure leaves the estimator as it was."""
        attributes = self._attributes(state) | columns
        attributes |= {"n_iter_": state.iteration, "converged_": state.solver.converged}
        self.__dict__.update(attributes)
        if "feature_names_in_" not in columns:
            with contextlib.suppress(AttributeError):
                del self.feature_names_in_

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

    def _matrix_like_fit(self, X: Any) -> np.ndarray:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self)
        matrix = as_matrix(X)
        # scikit-learn's check takes longer than a small prediction, so skip it where it has nothing to say.
        named = not isinstance(X, np.ndarray) or hasattr(self, "feature_names_in_")
        if named or matrix.shape[1] != getattr(self, "n_features_in_", None):
            validate_data(self, X, reset=False, skip_check_array=True)
        return matrix
