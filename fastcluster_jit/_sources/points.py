"""`Points`: the rows of an array as kernels see them, with their weights and threads."""

from __future__ import annotations

import functools
import math
import mmap
from typing import Any

import numpy as np

from .._kernels import convert
from .._kernels.rows import TILE, Rows, Scan
from .._kernels.runtime.threads import Workers
from .arrays import FLOAT32, FLOAT64, common_dtype, require_finite

COPY_LIMIT = 2**30  # No working copy is larger than this many bytes.
SMALL = 2**22  # An array of up to this many bytes is not worth saving.

NO_INDEX = np.empty(0, np.int32)
NO_WEIGHTS = np.empty(0, np.float64)
_NO_LAYOUT = np.empty(0, np.int64)
_STEPS_PER_CHUNK = 100_000

# Rows whose largest entries lie in this range have squared differences that neither overflow nor vanish.
_SAFE_RANGE = {FLOAT32: (2.0**-30, 2.0**50), FLOAT64: (2.0**-250, 2.0**250)}
_SMALL_BITS = {dtype: int(np.array(ends[0], dtype).view(f"i{dtype.itemsize}")) for dtype, ends in _SAFE_RANGE.items()}


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def set_bits(words: np.ndarray) -> np.ndarray:
    """The positions of the bits that are set."""
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


def in_place(matrix: np.ndarray, index: np.ndarray = NO_INDEX) -> Rows:
    return Rows(matrix, _NO_LAYOUT, index, len(index) or len(matrix))


def _is_memory_map(array: Any) -> bool:
    while array is not None and not isinstance(array, np.memmap | mmap.mmap):
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    return array is not None


class Points:
    """A view of `source` that may convert, select, normalise or rescale its rows as they are read.

    `index` picks the source row for each position. `source_weights` go with the source rows.
    `affine` has a shift and a scale for each column.
    """

    def __init__(
        self,
        source: np.ndarray,
        workers: Workers,
        dtype: np.dtype | None = None,
        unit: bool = False,
        source_weights: np.ndarray | None = None,
        index: np.ndarray = NO_INDEX,
        affine: np.ndarray | None = None,
    ) -> None:
        self.source, self.workers, self.unit = source, workers, unit
        self.source_weights, self.index, self.affine = source_weights, index, affine
        self.dtype = dtype = common_dtype(source) if dtype is None else dtype
        self.size, self.n_columns = len(index) or len(source), source.shape[1]
        self._owned: np.ndarray | None = None  # Memory that `rows` points to.
        flags = source.flags
        self.in_place = source.dtype == dtype and flags.c_contiguous and flags.aligned and not unit and affine is None
        convert.converter(dtype)  # Loaded for clean rows too, so that a new layout never has to compile.
        if self.in_place:
            self.rows = in_place(source, index)
        else:
            layout = convert.describe(source, dtype, affine, unit)
            self.rows = Rows(np.empty((0, self.n_columns), dtype), layout, index, self.size)

    def but(self, **changes: Any) -> Points:
        fields = ("source", "workers", "dtype", "unit", "source_weights", "index", "affine")
        return Points(**{field: getattr(self, field) for field in fields} | changes)

    def packed_in(self, tiles: np.ndarray) -> Points:
        """The same points, which kernels will read from this packed copy of them."""
        points = self.but()
        points._owned = tiles
        layout = convert.describe(tiles, self.dtype, None, False)
        points.rows = Rows(np.empty((0, self.n_columns), self.dtype), layout, NO_INDEX, self.size)
        return points

    def slab(self, start: int, stop: int) -> Points:
        """Consecutive rows, without their weights."""
        if len(self.index):
            return self.but(index=self.index[start:stop], source_weights=None)
        return self.but(source=self.source[start:stop], source_weights=None)

    def take(self, positions: np.ndarray) -> Points:
        return self.but(index=self.source_rows(positions).astype(np.int32))

    def source_rows(self, positions: np.ndarray) -> np.ndarray:
        return self.index[positions] if len(self.index) else positions

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """By position. Empty if all are 1."""
        if self.source_weights is None:
            return NO_WEIGHTS
        return self.source_weights[self.index] if len(self.index) else self.source_weights

    @functools.cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum()) if len(self.weights) else float(self.size)

    def weighted_sum(self, values: np.ndarray) -> float:
        return float(np.sum(values * self.weights if len(self.weights) else values, dtype=np.float64))

    @property
    def n_tiles(self) -> int:
        return ceil_div(self.size, TILE)

    @property
    def n_bytes(self) -> int:
        """The size of a clean copy."""
        return self.size * self.n_columns * self.dtype.itemsize

    def may_copy(self, n_bytes: int) -> bool:
        """Whether a working copy of this size is allowed. It is at most twice as large as the source."""
        if n_bytes <= SMALL:
            return True
        return n_bytes <= min(COPY_LIMIT, 2 * self.source.nbytes) and not _is_memory_map(self.source)

    def chunk_size(self, steps_per_row: float) -> int:
        """Rows per chunk: a whole number of tiles that is worth handing to a thread."""
        return TILE * max(1, int(_STEPS_PER_CHUNK / (TILE * steps_per_row)))

    def run(self, task: Any, chunk_size: int, steps_per_row: float, wave: int | None = None) -> None:
        self.workers.run(task, ceil_div(self.size, chunk_size), self.size * steps_per_row, wave)

    def _scan(self, copy: bool) -> Scan:
        steps_per_row = 1 + self.n_columns * (0.5 if self.in_place else 4)
        chunk_size = self.chunk_size(steps_per_row)
        scan = Scan(
            self.rows,
            chunk_size,
            _SMALL_BITS[self.dtype],
            copy or self.unit or len(self.index) > 0,
            np.empty((self.size if copy else 0, self.n_columns), self.dtype),
            np.empty((ceil_div(self.size, chunk_size), 2), np.int64),
            np.zeros(self.n_tiles, np.int64),
        )
        self.run(scan, chunk_size, steps_per_row)
        return scan

    def gather(self, positions: np.ndarray) -> np.ndarray:
        """A clean copy of some rows."""
        if self.in_place:
            return self.source.take(self.source_rows(positions), axis=0)
        return self.take(positions).gather_all()

    def gather_all(self) -> np.ndarray:
        return self._scan(copy=True).copy

    def inspect(self, magnitudes: np.ndarray | None = None, copy: bool = False) -> tuple[Points, float, np.ndarray]:
        """Refuse NaN and infinity, and bring the rows into a range in which their costs can be trusted.

        `magnitudes` has the largest entry of each centre that they will meet. With `copy`, rows that need
        converting are converted once, if a copy is allowed. Returns the points to use, the power of
        two that they were multiplied by, and a bit for each zero row.
        """
        copy = copy and not self.in_place and not len(self.index) and self.may_copy(self.n_bytes)
        scan = self._scan(copy)
        least, greatest = self._magnitudes(scan)
        if not math.isfinite(greatest):
            self._refuse_non_finite(scan)
        if magnitudes is not None and magnitudes.any():
            least, greatest = (
                min(least, float(magnitudes[magnitudes > 0].min())),
                max(greatest, float(magnitudes.max())),
            )
        floor, ceiling = _SAFE_RANGE[self.dtype]
        if least >= floor and greatest <= ceiling:
            points = self.but(source=scan.copy, unit=False, affine=None) if copy else self
            return points, 1.0, scan.zero_rows
        if self.dtype == FLOAT32:
            return self.but(dtype=FLOAT64).inspect(magnitudes)
        scale = math.ldexp(1.0, min(300 - math.frexp(greatest)[1], 1023))
        return self.but(affine=np.tile([0.0, scale], (self.n_columns, 1))), scale, scan.zero_rows

    def _magnitudes(self, scan: Scan) -> tuple[float, float]:
        """The least nonzero and the greatest of the rows' largest entries."""
        bits = [scan.extremes[:, 0].min(), scan.extremes[:, 1].max()]
        least, greatest = np.array(bits, f"i{self.dtype.itemsize}").view(self.dtype).tolist()
        return least, greatest

    def overflows(self) -> bool:
        return not self._magnitudes(self._scan(copy=False))[1] <= _SAFE_RANGE[self.dtype][1]

    def _refuse_non_finite(self, scan: Scan) -> None:
        infinity = np.array(np.inf, self.dtype).view(f"i{self.dtype.itemsize}")
        chunk_size = scan.chunk_size
        start = chunk_size * int(np.argmax(scan.extremes[:, 1] >= infinity))
        require_finite(self.source[start : start + chunk_size], "X", start)

    def without(self, zero_rows: np.ndarray | None = None) -> tuple[Points, np.ndarray]:
        """Leave out rows of zero weight, and those with a bit in `zero_rows`. Also returns their positions."""
        weightless = len(self.weights) and not self.weights.all()
        if not weightless and (zero_rows is None or not zero_rows.any()):
            return self, NO_INDEX
        dropped = self.weights == 0 if weightless else np.zeros(self.size, bool)
        if zero_rows is not None:
            dropped[set_bits(zero_rows)] = True
        if dropped.all():
            raise ValueError("Every row of X that has weight is zero, so none has a direction for the cosine metric.")
        return self.take(np.flatnonzero(~dropped)), np.flatnonzero(dropped)
