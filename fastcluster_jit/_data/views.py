"""`MatrixView`: a matrix together with how its rows are to be read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .arrays import common_dtype


@dataclass(frozen=True)
class MatrixView:
    """It offers the little of an array's interface that the library uses, and copies nothing."""

    base: np.ndarray
    affine: np.ndarray | None = None  # A shift and a scale for each column.
    fill: np.ndarray | None = None  # If NaN marks gaps: a typical row, after `affine`, for rows that become centres.
    categorical: np.ndarray | None = None  # Which columns hold codes of categories.
    is_unit: bool = False  # Whether every row is known to have length 1.
    is_checked: bool = False  # Whether it is known to be finite, and is to be computed as it is.

    ndim = 2

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    @property
    def dtype(self) -> np.dtype:
        return common_dtype(self.base)

    @property
    def itemsize(self) -> int:
        return self.base.itemsize

    @property
    def nbytes(self) -> int:
        return self.base.nbytes

    def __len__(self) -> int:
        return len(self.base)

    def __getitem__(self, rows: Any) -> MatrixView:
        return replace(self, base=self.base[rows])
