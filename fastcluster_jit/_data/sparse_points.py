"""`SparsePoints`: the rows of a sparse matrix as kernels see them. Only single rows ever become dense."""

from typing import Any

import numpy as np

from .._runtime.threads import Workers
from .csr import Csr
from .kernels.sparse_rows import AddRows
from .points import Points


class SparsePoints(Points):
    """Its `affine` may only scale, and all columns alike."""

    sparse = True

    def _kernel_rows(self) -> Any:
        rows = self.source.rows(self.workers, self.dtype, self.unit, 1.0 if self.affine is None else self.affine[0, 1])
        return rows._replace(selection=self.index, size=self.size)

    @property
    def entries_per_row(self) -> float:
        return len(self.rows.values) / len(self.source)

    @property
    def reading_steps(self) -> int:
        return 30

    def copied(self) -> Points:
        return self

    def slab(self, start: int, stop: int) -> Points:
        return self.take(np.arange(start, min(stop, self.size))).but(source_weights=None)

    def gather(self, positions: np.ndarray) -> np.ndarray:
        rows = self.rows._replace(selection=self.source_rows(positions).astype(np.int32), size=len(positions))
        dense = np.zeros((len(positions), self.n_columns), self.dtype)
        self.workers.run(AddRows(rows, np.arange(rows.size, dtype=np.int32), np.ones(rows.size), dense), 1, 0)
        return dense

    def add_rows(self, out: np.ndarray, targets: np.ndarray, factors: np.ndarray) -> None:
        self.workers.run(AddRows(self.rows, targets, factors, out), 1, 0)

    def gather_all(self) -> np.ndarray:
        return self.gather(np.arange(self.size))

    def copy_of(self, positions: np.ndarray) -> Csr:
        return self.source.with_values(self.rows)[self.source_rows(positions)]


def as_points(source: Any, workers: Workers, *arguments: Any, **options: Any) -> Points:
    """`Points` of the kind that suits the matrix."""
    return (SparsePoints if isinstance(source, Csr) else Points)(source, workers, *arguments, **options)
