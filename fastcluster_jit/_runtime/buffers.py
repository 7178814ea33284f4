"""Arrays that start on a cache line, so that no vector load spans two."""

import math
from typing import Any

import numpy as np

_ALIGN_FROM_BYTES = 2**12  # Aligning takes longer than it saves on less.


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if n_bytes < _ALIGN_FROM_BYTES:
        return np.empty(shape, dtype)
    memory = np.empty(n_bytes + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array
