"""The covariance types. Each is one class, over arrays shaped as scikit-learn shapes them.

A factor is the upper Cholesky factor of a precision: it whitens a row's offset from the mean.
"""

from abc import ABC, abstractmethod

import numpy as np

from .._runtime.threads import Workers
from .kernels.cholesky import Factorise, Square
from .kernels.densities import Diagonal, Triangular


class CovarianceType(ABC):
    dense: bool  # Whether a component has a matrix, and not just variances.
    shared = False  # Whether all components have one covariance.
    scale_free = True  # Whether rescaling a column leaves the model's fit alone.

    @abstractmethod
    def shape(self, n_components: int, n_columns: int) -> tuple[int, ...]: ...

    @abstractmethod
    def n_parameters(self, n_components: int, n_columns: int) -> int: ...

    def constrain(self, covariances: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The likeliest covariances of this type, given each component's own."""
        return covariances

    def expand(self, values: np.ndarray, n_components: int, n_columns: int) -> np.ndarray:
        """A view, not to be written to, with a matrix or a row of variances for each component."""
        shape = (n_components, n_columns, n_columns)[: 2 + self.dense]
        return values if values.shape == shape else np.broadcast_to(values, shape)

    @abstractmethod
    def diagonals(self, values: np.ndarray) -> np.ndarray:
        """A view of the variances."""

    @abstractmethod
    def factorise(self, covariances: np.ndarray, workers: Workers) -> np.ndarray:
        """Factors, with NaN in that of any covariance that is not positive definite."""

    @abstractmethod
    def precisions(self, factors: np.ndarray, workers: Workers) -> np.ndarray: ...

    @abstractmethod
    def components(self, means: np.ndarray, factors: np.ndarray, dtype: np.dtype) -> Triangular | Diagonal:
        """The kernel's record, from expanded factors."""

    @abstractmethod
    def colour(self, noise: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """The offsets that one expanded factor would whiten to `noise`."""


class Full(CovarianceType):
    dense = True

    def shape(self, n_components: int, n_columns: int) -> tuple[int, ...]:
        return n_components, n_columns, n_columns

    def n_parameters(self, n_components: int, n_columns: int) -> int:
        return n_components * n_columns * (n_columns + 1) // 2

    def diagonals(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("...ii->...i", values)

    def factorise(self, covariances: np.ndarray, workers: Workers) -> np.ndarray:
        return self._for_each(Factorise, covariances, workers)

    def precisions(self, factors: np.ndarray, workers: Workers) -> np.ndarray:
        return self._for_each(Square, factors, workers)

    @staticmethod
    def _for_each(kernel: type[Factorise | Square], values: np.ndarray, workers: Workers) -> np.ndarray:
        size = values.shape[-1]
        matrices = np.ascontiguousarray(values, np.float64).reshape(-1, size, size)
        results = np.zeros_like(matrices)
        workers.run(kernel(matrices, results), len(matrices), matrices.size * (20 + size / 4))
        return results.reshape(values.shape)

    def components(self, means: np.ndarray, factors: np.ndarray, dtype: np.dtype) -> Triangular:
        n_components, n_columns = means.shape
        rounded = means.astype(dtype, order="C")
        padded = np.zeros((n_components, n_columns, (n_columns + 3) & -4), dtype)
        padded[:, :, :n_columns] = factors
        offsets = np.einsum("ki,kij->kj", (rounded - means).astype(dtype), padded, order="C")
        blocks = padded.reshape(n_components, n_columns, -1, 4).transpose(0, 2, 1, 3)
        return Triangular(rounded, np.ascontiguousarray(blocks), offsets)

    def colour(self, noise: np.ndarray, factor: np.ndarray) -> np.ndarray:
        return noise @ np.linalg.inv(factor)


class Tied(Full):
    shared = True

    def shape(self, n_components: int, n_columns: int) -> tuple[int, ...]:
        return n_columns, n_columns

    def n_parameters(self, n_components: int, n_columns: int) -> int:
        return super().n_parameters(1, n_columns)

    def constrain(self, covariances: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.einsum("k,kij->ij", weights, covariances)


class Diag(CovarianceType):
    dense = False

    def shape(self, n_components: int, n_columns: int) -> tuple[int, ...]:
        return n_components, n_columns

    def n_parameters(self, n_components: int, n_columns: int) -> int:
        return int(np.prod(self.shape(n_components, n_columns)))

    def diagonals(self, values: np.ndarray) -> np.ndarray:
        return values

    def factorise(self, covariances: np.ndarray, workers: Workers) -> np.ndarray:
        return 1 / np.sqrt(np.where(covariances > 0, covariances, np.nan))

    def precisions(self, factors: np.ndarray, workers: Workers) -> np.ndarray:
        return factors * factors

    def components(self, means: np.ndarray, factors: np.ndarray, dtype: np.dtype) -> Diagonal:
        terms = np.empty((*means.shape, 3), dtype)
        terms[..., 0], terms[..., 1] = means, factors
        terms[..., 2] = (terms[..., 0] - means) * factors
        return Diagonal(terms)

    def colour(self, noise: np.ndarray, factor: np.ndarray) -> np.ndarray:
        return noise / factor


class Spherical(Diag):
    scale_free = False

    def shape(self, n_components: int, n_columns: int) -> tuple[int, ...]:
        return (n_components,)

    def constrain(self, covariances: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return covariances.mean(axis=1)

    def expand(self, values: np.ndarray, n_components: int, n_columns: int) -> np.ndarray:
        return super().expand(values[:, None], n_components, n_columns)


COVARIANCE_TYPES: dict[str, CovarianceType] = {"full": Full(), "tied": Tied(), "diag": Diag(), "spherical": Spherical()}
