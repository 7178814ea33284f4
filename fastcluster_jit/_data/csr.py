"""A SciPy sparse matrix, as the arrays that kernels read."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array, vstack

from .._runtime.threads import Workers
from .kernels.sparse_rows import OUTSIDE, REPEATED, InspectRows, NormaliseRows, SparseRows

_EVERY_ROW = np.empty(0, np.int32)


class Inspected(NamedTuple):
    rows: SparseRows
    largest: np.ndarray  # Each row's largest magnitude. It is NaN if the row has NaN or infinity.
    least: float  # The least nonzero magnitude.


class Csr:
    """It offers the little of an array's interface that the library uses, and lasts for one call."""

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix = matrix.tocsr()
        self.shape, self.dtype, self.size = matrix.shape, matrix.dtype, matrix.shape[0] * matrix.shape[1]
        self.nbytes = matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes
        self._inspected: Inspected | None = None
        self._versions: dict[tuple[np.dtype, bool, float], SparseRows] = {}

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Csr:
        return Csr(self.matrix[rows])

    def _n_chunks(self) -> int:
        return int(np.clip(self.matrix.nnz // max(self.shape[1], 2**15), 1, 32))

    def inspected(self, workers: Workers) -> Inspected:
        if self._inspected is None:
            matrix, n_chunks = self.matrix, self._n_chunks()
            ends = np.ascontiguousarray(matrix.indptr, np.int64)
            sound = len(ends) == len(self) + 1 and ends[0] == 0 and (ends[1:] >= ends[:-1]).all()
            if not sound or ends[-1] > min(len(matrix.indices), len(matrix.data)):
                raise ValueError("X is a damaged sparse matrix: its indptr does not fit its entries.")
            columns = matrix.indices if matrix.indices.itemsize == 4 else matrix.indices.clip(-1, self.shape[1])
            values = np.require(matrix.data, np.float32 if self.dtype.char == "f" else np.float64, ("C", "A"))
            rows = SparseRows(ends, np.require(columns, np.int32, ("C", "A")), values, _EVERY_ROW, len(self))
            task = InspectRows(rows, self.shape[1], np.empty(len(self)), np.empty(n_chunks), np.empty(n_chunks, int))
            workers.run(task, n_chunks, 4 * matrix.nnz + 20 * len(self))
            if task.faults.max() == OUTSIDE:
                raise ValueError(f"X is a damaged sparse matrix: it has entries outside its {self.shape[1]} columns.")
            if task.faults.max() == REPEATED:
                self.matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), self.shape, copy=True)
                self.matrix.sum_duplicates()
                return self.inspected(workers)
            self._inspected = Inspected(rows, task.largest, float(task.least.min()))
        return self._inspected

    def rows(self, workers: Workers, dtype: np.dtype, unit: bool, scale: float) -> SparseRows:
        """Every row, in `dtype`, and either of length 1 or multiplied by `scale`."""
        if (dtype, unit, scale) not in self._versions:
            rows, largest, _ = self.inspected(workers)
            rows = rows._replace(values=rows.values.astype(dtype, copy=False))
            if unit:
                task = NormaliseRows(rows, largest, self._n_chunks(), np.zeros_like(rows.values))
                workers.run(task, task.n_chunks, 4 * len(task.out) + 40 * len(self))
                rows = rows._replace(values=task.out)
            self._versions[dtype, unit, scale] = rows if scale == 1 else rows._replace(values=rows.values * scale)
        return self._versions[dtype, unit, scale]

    def with_values(self, rows: SparseRows) -> Csr:
        return Csr(type(self.matrix)((rows.values, rows.columns, self.matrix.indptr), self.shape))

    @staticmethod
    def stacked(parts: Iterable[Any]) -> Csr:
        return Csr(vstack([csr_array(part.matrix if isinstance(part, Csr) else part) for part in parts]))
