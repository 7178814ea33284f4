"""A Gaussian mixture's parameters, and what they say about rows."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import FLOAT32, FLOAT64, as_parameter, require_finite, subject
from .._data.memory import require_memory
from .._data.points import SMALL, Points, ceil_div
from .._data.validation import validate
from .._runtime.threads import Workers
from .covariances import CovarianceType
from .kernels.densities import Mixture, Posterior
lazy from . import gaps

_FLOAT32_REACH = 1e12  # The largest factor, inverse factor or mean whose square float32 still sums safely.
OVERFLOWED = -1e30  # A float32 log density below this may stand for an overflow.


class Gaussians(NamedTuple):
    kind: CovarianceType
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    factors: np.ndarray
    log_weights: np.ndarray | None = None  # A variational posterior has these stand in for the weights' logarithms.

    def expanded_factors(self) -> np.ndarray:
        return self.kind.expand(self.factors, *self.means.shape)

    def pivots(self) -> np.ndarray:
        """Each component's variance in each column, given the columns before it."""
        return np.maximum(self.kind.diagonals(self.expanded_factors()), 1e-150) ** -2

    def n_parameters(self) -> int:
        return self.kind.n_parameters(*self.means.shape) + self.means.size + len(self.weights) - 1

    def fits_float32(self) -> bool:
        scales = self.kind.diagonals(self.factors)
        return max(scales.max(), 1 / scales.min(), np.abs(self.means).max()) < _FLOAT32_REACH

    def log_heights(self) -> np.ndarray:
        """Half the log determinant of each precision."""
        return np.log(self.kind.diagonals(self.expanded_factors()), dtype=np.float64).sum(axis=1)

    def logs_of_weights(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.weights) if self.log_weights is None else self.log_weights

    def reordered(self, order: np.ndarray) -> Gaussians:
        covariances, factors = (part if self.kind.shared else part[order] for part in (self.covariances, self.factors))
        return Gaussians(self.kind, self.weights[order], self.means[order], covariances, factors)

    def for_kernel(self, dtype: np.dtype) -> Mixture:
        constants = self.logs_of_weights() + self.log_heights() - self.means.shape[1] * math.log(2 * math.pi) / 2
        return Mixture(self.kind.components(self.means, self.expanded_factors(), dtype), constants.astype(dtype))

    def steps_per_row(self) -> float:
        n_components, n_columns = self.means.shape
        return 4 + n_columns + n_components * (1 + n_columns * (n_columns + 4 if self.kind.dense else 4) / 64)

    def posterior(
        self,
        X: np.ndarray,
        workers: Workers,
        dtype: np.dtype,
        table: bool = False,
        logarithms: bool = False,
        allows_gaps: bool = False,
    ) -> Posterior:
        """Each row's log density and likeliest component, and with `table` its responsibilities."""
        shape = (len(X) if table else 0, len(self.weights))
        require_memory(shape[0] * shape[1] * dtype.itemsize, f"A table of {shape} responsibilities")
        points = Points(X, workers, dtype if dtype == FLOAT32 and self.fits_float32() else FLOAT64)
        steps_per_row = self.steps_per_row()
        chunk_size = points.chunk_size(steps_per_row)
        task = Posterior(
            rows=points.rows,
            mixture=self.for_kernel(points.dtype),
            logarithms=logarithms,
            chunk_size=chunk_size,
            log_densities=np.empty(len(X), points.dtype),
            labels=np.empty(len(X), np.int32),
            responsibilities=np.empty(shape, points.dtype),
        )
        points.run(task, chunk_size, steps_per_row)
        if not task.log_densities.min() > OVERFLOWED:
            if allows_gaps:
                self._redo_rows_with_gaps(X, workers, task)
            else:
                validate(points)
            if points.dtype == FLOAT32 and not task.log_densities.min() > OVERFLOWED:
                return self.posterior(X, workers, FLOAT64, table, logarithms, allows_gaps)
        return task

    def _redo_rows_with_gaps(self, X: np.ndarray, workers: Workers, task: Posterior) -> None:
        for rows, found in self._results_with_gaps(X, workers, table=len(task.responsibilities) > 0):
            task.log_densities[rows], task.labels[rows] = (
                np.maximum(found.log_densities, np.finfo(task.log_densities.dtype).min),
                found.labels,
            )
            if len(logs := found.log_responsibilities):
                task.responsibilities[rows] = (
                    np.maximum(logs, np.finfo(task.log_densities.dtype).min) if task.logarithms else np.exp(logs)
                )

    def _results_with_gaps(
        self, X: np.ndarray, workers: Workers, table: bool = False, imputes: bool = False
    ) -> Iterator[Any]:
        step = ceil_div(SMALL, X.shape[1] + len(self.weights))
        for start in range(0, len(X), step):
            require_finite(X[start : start + step], "X", start, allows_gaps=True)
            rows, found = gaps.results_with_gaps(Points(X[start : start + step], workers), self, table, imputes)
            yield start + rows, found

    def imputed(self, X: np.ndarray, workers: Workers, dtype: np.dtype) -> np.ndarray:
        filled = X.astype(dtype)
        for rows, found in self._results_with_gaps(X, workers, imputes=True):
            filled[rows] = found.imputed
        return filled


def as_mixing_weights(values: Any, name: str, n_components: int, title: str | None = None) -> np.ndarray:
    weights = as_parameter(values, name, (n_components,), title)
    if weights.min() < 0 or weights.max() > 1 + 1e-5:
        found = f"max value {weights.max():.5f}, min value {weights.min():.5f}"
        raise ValueError(f"{subject(name, title)} should be in the range [0, 1], but got {found}.")
    if abs(weights.sum() - 1) > 1e-5:
        raise ValueError(f"{subject(name, title)} should be normalized, but got sum(weights) = {weights.sum():.5f}.")
    return weights


def as_factors(
    values: Any, name: str, kind: CovarianceType, shape: tuple[int, int], workers: Workers, title: str | None = None
) -> np.ndarray:
    """The factors of the inverses of a user's covariances or precisions."""
    matrices = as_parameter(values, name, kind.shape(*shape), title)
    factors = kind.factorise(matrices, workers)
    faulty = np.isnan(factors)
    if kind.dense and not faulty.any():
        scales = np.sqrt(kind.diagonals(matrices))
        faulty = np.abs(matrices - matrices.swapaxes(-1, -2)) > 1e-4 * scales[..., :, None] * scales[..., None, :]
    if faulty.any():
        component = int(np.argmax(kind.expand(faulty, *shape).reshape(shape[0], -1).any(axis=1)))
        quality = "symmetric, positive-definite" if kind.dense else "positive"
        raise ValueError(
            f"{subject(name, title)} should be {quality}, and that of component {component} is not positive definite."
        )
    return factors
