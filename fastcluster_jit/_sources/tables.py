"""What the readers of files share."""

from collections.abc import Callable, Iterator
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as arrow

PICK_COLUMNS = "Name the columns to use with columns=[...]."


class EmptyFileError(ValueError):
    """A file without rows, which among others does no harm."""


class Heading(NamedTuple):
    """What the top of a file says."""

    n_columns: int  # That are read.
    names: list[str] | None = None  # Of those, if the file has names.
    left_out: tuple[str, ...] = ()  # The columns that `skip_text` passes over.
    n_title_lines: int = 0  # Above a CSV's table.


class Choice(NamedTuple):
    """Which columns to read."""

    columns: list[Any] | None
    skip_text: bool

    def positions(self, names: list[str], faults: dict[int, str]) -> tuple[list[int], tuple[str, ...]]:
        """The columns to read, and the names of those left out. `faults` says why some are not for clustering."""
        if self.columns is not None:
            return select_columns(names, self.columns), ()
        if faults and (not self.skip_text or len(faults) == len(names)):
            raise ValueError(next(iter(faults.values())))
        kept = [at for at in range(len(names)) if at not in faults]
        return kept, tuple(names[at] or str(at) for at in faults)


# The first batch has no rows, so that the heading can be had without reading any.
Batches = Iterator[tuple[Heading, np.ndarray]]
Reader = Callable[[Path, Choice], Batches]


def select_columns(names: list[str], columns: list[Any]) -> list[int]:
    """The positions of columns that are given by name or by position. Digits that name no column are a position."""
    if not columns:
        raise ValueError("there are no columns to read.")
    positions = []
    for column in columns:
        by_position = isinstance(column, Integral) or (column not in names and str(column).isdecimal())
        if not (0 <= int(column) < len(names) if by_position else names.count(column) == 1):
            raise ValueError(f"there is not exactly one column {column!r}. The columns are {names}.")
        positions.append(int(column) if by_position else names.index(column))
    return positions


def as_rows(batch: Any) -> np.ndarray:
    if set(batch.schema.types) not in ({arrow.float32()}, {arrow.float64()}):
        batch = batch.cast(arrow.schema([(name, arrow.float64()) for name in batch.schema.names]), safe=False)
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
