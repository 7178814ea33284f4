"""`.npy` files, read a block at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
lazy import pyarrow

from .._data.arrays import require_matrix_shape
from .blocks import rows_per_block
from .tables import Batches, Choice, Heading


def _read_exactly(file: BinaryIO, out: np.ndarray) -> np.ndarray:
    rest = out.reshape(-1).view(np.uint8)
    while len(rest):  # One read gives at most 2 GB.
        if not (n_read := file.readinto(rest)):  # type: ignore[attr-defined]
            raise ValueError("the file is truncated: it ends before its last row.")
        rest = rest[n_read:]
    return out


def read_npy(path: Path, choice: Choice) -> Batches:
    # Plain reads, because a memory map would count against memory limits, and crash if the file shrank.
    with path.open("rb", buffering=0) as file:
        headers = np.lib.format
        read_header = (
            headers.read_array_header_1_0 if headers.read_magic(file) == (1, 0) else headers.read_array_header_2_0
        )
        shape, by_column, dtype = read_header(file)
        if dtype.kind not in "biuf":
            raise ValueError(f"it must hold numbers, not dtype {dtype}.")
        shape = (*shape, 1) if len(shape) == 1 else shape
        require_matrix_shape(shape)
        (n_rows, n_columns), origin, step = shape, file.tell(), rows_per_block(shape[1])
        every = choice.columns is None and not choice.excluded
        chosen = None if every else choice.positions(list(map(str, range(n_columns))), {})[0]
        heading = Heading(len(chosen or range(n_columns)))
        yield heading, np.empty((0, heading.n_columns))
        for start in range(0, n_rows, step):
            rows = np.empty((min(step, n_rows - start), n_columns), dtype, order="F" if by_column else "C")
            if by_column:
                for column in chosen or range(n_columns):
                    file.seek(origin + (column * n_rows + start) * dtype.itemsize)
                    _read_exactly(file, rows[:, column])
            else:
                _read_exactly(file, rows)
            yield heading, rows if chosen is None else rows[:, chosen]


def npy_tables(path: Path) -> Iterator[Any]:
    for _, rows in read_npy(path, Choice(None, skip_text=False)):
        columns = rows.T.astype(rows.dtype.newbyteorder("="), order="C")
        if len(rows):
            yield pyarrow.table(list(columns), list(map(str, range(len(columns)))))
