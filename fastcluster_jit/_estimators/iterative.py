"""What the estimators that can `iterate` share: running the loop, and publishing its states."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import naming_columns
from .._io.blocks import Blocks
from .._io.passes import Passes
from .._loop import Loop, State
from .._warn import warn
from .base import Data, Estimator


class IterativeEstimator(Estimator):
    max_iter: int
    tol: float
    _unconverged = "The fit did not converge within max_iter={}. Raise max_iter or tol."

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
            yield self._unconverged.format(self.max_iter)

    @naming_columns
    def _prepare(self, X: Any, sample_weight: Any) -> tuple[Loop[Any], dict[str, Any]]:
        blocks = self._blocks(X, sample_weight)
        if blocks is not None:
            loop, passes = self._pass_loop(blocks)
            return loop, self._pass_columns(blocks, passes)
        matrix = self._matrix(X)
        return self._loop(matrix, sample_weight), self._columns(X, matrix)

    def _publish(self, state: State[Any], columns: dict[str, Any]) -> None:
        self._set(
            self._attributes(state) | columns | {"n_iter_": state.iteration, "converged_": state.solver.converged}
        )

    def _conclude(self, state: State[Any], columns: dict[str, Any]) -> None:
        # Warnings come first, since a filter may turn them into errors.
        for concern in self._concerns(state):
            warn(concern, self._convergence_warning)
        self._publish(state, columns)

    def fit(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to the rows of `X`, which may be a stream or a Dask collection. `y` is ignored."""
        with self._progress() as progress:
            loop, columns = self._prepare(X, sample_weight)
            best = loop.run(progress)
        self._conclude(best, columns)
        return self

    def _iterate(self, X: Any, sample_weight: Any) -> Iterator[Any]:
        loop, columns = self._prepare(X, sample_weight)

        def steps() -> Iterator[Any]:
            with self._progress() as progress:
                for state in loop.iterate(progress):
                    self._publish(state, columns)
                    yield self._step(state)
            self._conclude(loop.best, columns)

        return steps()
