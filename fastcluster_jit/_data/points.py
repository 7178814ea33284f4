"""`Points`: the rows of an array as kernels see them, with their weights and threads."""

import functools
import mmap
from dataclasses import replace
from typing import Any

import numpy as np

from .._runtime.threads import Workers
from .arrays import common_dtype
from .kernels import convert
from .kernels.columns import CODE_UNIT
from .kernels.rows import TILE, Rows
from .kernels.scan import Scan
from .views import MatrixView

COPY_LIMIT = 2**30  # No working copy is larger than this many bytes.
SMALL = 2**22  # An array of up to this many bytes is not worth saving.

NO_INDEX = np.empty(0, np.int32)
NO_WEIGHTS = np.empty(0, np.float64)
_NO_LAYOUT = np.empty(0, np.int64)
_STEPS_PER_CHUNK = 100_000


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def set_bits(words: np.ndarray) -> np.ndarray:
    """The positions of the bits that are set."""
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little").view(bool))


def packed_bits(flags: np.ndarray) -> np.ndarray:
    """A word for each tile of flags."""
    words = np.zeros(ceil_div(len(flags), TILE), np.int64)
    words.view(np.uint8)[: ceil_div(len(flags), 8)] = np.packbits(flags, bitorder="little")
    return words


def in_place(matrix: np.ndarray, index: np.ndarray = NO_INDEX) -> Rows:
    return Rows(matrix, _NO_LAYOUT, index, len(index) or len(matrix))


def _is_memory_map(array: Any) -> bool:
    while array is not None and not isinstance(array, np.memmap | mmap.mmap):
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    return array is not None


def _composed(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None or second is None:
        return second if first is None else first
    return np.column_stack([first[:, 0] + second[:, 0] / first[:, 1], first[:, 1] * second[:, 1]])


class Points:
    """A view of `source` that may convert, select, normalise or rescale its rows as they are read.

    `index` picks the source row for each position. `source_weights` go with the source rows.
    `affine` has a shift and a scale for each column.
    """

    sparse = False

    def __init__(
        self,
        source: Any,
        workers: Workers,
        dtype: np.dtype | None = None,
        unit: bool = False,
        source_weights: np.ndarray | None = None,
        index: np.ndarray = NO_INDEX,
        affine: np.ndarray | None = None,
    ) -> None:
        self.source, self.workers, self.unit = source, workers, unit
        self.source_weights, self.index, self.affine = source_weights, index, affine
        self.view = source if isinstance(source, MatrixView) else None
        self.dtype = common_dtype(source) if dtype is None else dtype
        self.size, self.n_columns = len(index) or len(source), source.shape[1]
        self.rows = self._kernel_rows()

    def _kernel_rows(self) -> Any:
        view, array, affine, unit = self.view, self.source, self.affine, self.unit
        if view is not None:
            array, affine, unit = view.base, _composed(view.affine, affine), unit and not view.is_unit
        self._array, flags = array, array.flags
        self._clean = array.dtype == self.dtype and flags.c_contiguous and flags.aligned and not unit and affine is None
        convert.converter(self.dtype)  # Loaded for clean rows too, so that a new layout never has to compile.
        return in_place(array, self.index) if self._clean else self._converted(array, self.index, affine, unit)

    @property
    def has_gaps(self) -> bool:
        return self.view is not None and self.view.fill is not None

    @property
    def is_checked(self) -> bool:
        return self.view is not None and self.view.is_checked

    @property
    def categorical(self) -> np.ndarray | None:
        return None if self.view is None else self.view.categorical

    @functools.cached_property
    def level_counts(self) -> np.ndarray:
        """For each column of categories, one more than its greatest code."""
        greatest = [np.fmax.reduce(self._array[:, column], initial=0) for column in np.flatnonzero(self.categorical)]  # type: ignore[arg-type]
        return (np.array(greatest) / CODE_UNIT + 1).astype(np.int64)

    def _fill(self) -> Any:
        fill = self.view and self.view.fill
        return fill if fill is None or self.affine is None else (fill - self.affine[:, 0]) * self.affine[:, 1]

    def _converted(self, array: np.ndarray, index: np.ndarray, affine: np.ndarray | None, unit: bool) -> Rows:
        layout = convert.describe(array, self.dtype, affine, unit)
        return Rows(np.empty((0, self.n_columns), self.dtype), layout, index, self.size)

    def but(self, **changes: Any) -> Points:
        fields = ("source", "workers", "dtype", "unit", "source_weights", "index", "affine")
        return type(self)(**{field: getattr(self, field) for field in fields} | changes)

    def packed_in(self, tiles: np.ndarray) -> Points:
        """The same points, which kernels will read from this packed copy of them."""
        points = self.but()
        points.rows = self._converted(tiles, NO_INDEX, None, False)
        return points

    def copied(self) -> Points:
        """The same points, converted once and for all if they need converting and a copy is allowed."""
        is_scaled = self.view is not None and self.view.affine is not None and self.n_bytes > SMALL
        return self if len(self.rows.values) or is_scaled or not self.may_copy(self.n_bytes) else self.compact()

    def compact(self) -> Points:
        """The same points, read from one clean matrix in their order."""
        if len(self.rows.values) and not len(self.rows.selection):
            return self
        points = self.but()
        points.rows = in_place(self.gather_all())
        return points

    def slab(self, start: int, stop: int) -> Points:
        """Consecutive rows, without their weights."""
        if len(self.index):
            return self.but(index=self.index[start:stop], source_weights=None)
        return self.but(source=self.source[start:stop], source_weights=None)

    def take(self, positions: np.ndarray) -> Points:
        taken = self.but(index=self.source_rows(positions).astype(np.int32, copy=False))
        if not self.sparse and not self._clean and len(self.rows.values):
            in_copy = self.rows.selection[positions] if len(self.rows.selection) else positions
            taken.rows = in_place(self.rows.values, in_copy.astype(np.int32, copy=False))
        return taken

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

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return values * self.weights if len(self.weights) else values

    @property
    def n_tiles(self) -> int:
        return ceil_div(self.size, TILE)

    @property
    def entries_per_row(self) -> float:
        return self.n_columns

    @property
    def n_bytes(self) -> int:
        """The size of a clean copy."""
        return self.size * self.n_columns * self.dtype.itemsize

    def may_copy(self, n_bytes: int) -> bool:
        """Whether a working copy of this size is allowed. Narrow numbers are never copied into wider ones."""
        if n_bytes <= SMALL:
            return True
        widens = self.source.itemsize <= 2 and n_bytes > self.source.nbytes
        return n_bytes <= COPY_LIMIT and not widens and not _is_memory_map(self.source)

    @property
    def reading_steps(self) -> int:
        """What it costs to read a row, beyond that of a clean row in order."""
        return (0 if len(self.rows.values) else 6 + 3 * self.n_columns) + (20 if len(self.rows.selection) else 0)

    @staticmethod
    def chunk_size(steps_per_row: float) -> int:
        """Rows per chunk: a whole number of tiles that is worth handing to a thread."""
        return TILE * max(1, int(_STEPS_PER_CHUNK / (TILE * steps_per_row)))

    def run(self, task: Any, chunk_size: int, steps_per_row: float, wave: int | None = None) -> None:
        self.workers.run(task, ceil_div(self.size, chunk_size), self.size * (steps_per_row + self.reading_steps), wave)

    def scan(self, small: float = 0.0, each_row: bool = False, copy: bool = False) -> Scan:
        steps_per_row = 1 + self.n_columns / 2
        chunk_size = self.chunk_size(steps_per_row)
        task = Scan(
            rows=self.rows,
            chunk_size=chunk_size,
            small=int(self.dtype.type(small).view(f"i{self.dtype.itemsize}")),
            each_row=each_row or copy or len(self.rows.selection) > 0,
            copy=np.empty((self.size if copy else 0, self.n_columns), self.dtype),
            extremes=np.empty((ceil_div(self.size, chunk_size), 3), f"i{self.dtype.itemsize}"),
            zero_rows=np.zeros(self.n_tiles, np.int64),
        )
        self.run(task, chunk_size, steps_per_row)
        return task

    def rows_at(self, positions: np.ndarray) -> np.ndarray:
        if self._clean:
            return self._array.take(self.source_rows(positions), axis=0)
        return self.take(positions).gather_all() if len(positions) else np.empty((0, self.n_columns), self.dtype)

    def gather(self, positions: np.ndarray) -> np.ndarray:
        """A clean copy of some rows, with any gaps filled, so that they can be centres."""
        rows = self.rows_at(positions)
        if self.has_gaps:
            np.copyto(rows, self._fill(), where=np.isnan(rows))
        return rows

    def gather_all(self) -> np.ndarray:
        return self.scan(copy=True).copy

    def copy_of(self, positions: np.ndarray) -> Any:
        """Some rows as a source of their own, which is sparse or has gaps if these do."""
        rows = self.rows_at(positions)
        return rows if self.view is None else replace(self.view, base=rows, affine=None, fill=self._fill())

    def spread_positions(self, count: int) -> np.ndarray:
        return np.arange(count) * self.size // count
