"""What the readers of files share."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Iterator
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PICK_COLUMNS = "Name the columns to use with columns=[...]."


class EmptyFileError(ValueError):
    """A file without rows, which among others does no harm."""


class NoNumbersError(ValueError):
    """No column is left to read."""


class TemporaryFolderError(OSError):
    """It is no fault of the input."""


@contextlib.contextmanager
def using_temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = f"{error.strerror}, in the temporary folder. Free some space there, or name another with TMPDIR"
        raise TemporaryFolderError(error.errno, advice, tempfile.gettempdir()) from None


class Heading(NamedTuple):
    """What the top of a file says."""

    n_columns: int  # That are read.
    names: list[str] | None = None  # Of those, if the file has names.
    left_out: tuple[str, ...] = ()  # The columns that `skip_text` passes over.
    n_title_lines: int = 0  # Above a CSV's table.

    def without(self, positions: list[int]) -> Heading:
        if not positions:
            return self
        names = self.names and [name for at, name in enumerate(self.names) if at not in positions]
        left_out = *self.left_out, *(self.names[at] if self.names else str(at) for at in positions)
        return Heading(self.n_columns - len(positions), names, left_out, self.n_title_lines)

    def order_as(self, first: Heading, dropped: list[int]) -> list[int] | None:
        """Where this file has the first file's columns, less those `dropped`. None if nothing has to move."""
        found, expected = (heading.names or heading.n_columns for heading in (self, first))
        if found == expected:
            return [at for at in range(self.n_columns) if at not in dropped] if dropped else None
        if not (self.names and first.names and sorted(self.names) == sorted(first.names)):
            raise ValueError(f"it has the columns {found}, but the first file has {expected}.")
        return select_columns(self.names, first.without(dropped).names or [])


class Choice(NamedTuple):
    """Which columns to read."""

    columns: list[Any] | None
    skip_text: bool
    vectors_alone: bool = False  # Whether single numbers are left out beside a column of vectors.
    allows_gaps: bool = False
    allows_words: bool = False  # Whether a CSV may have no numbers at all, as a table of categories does.
    excluded: tuple[str, ...] = ()  # Names or positions, which are not even parsed.

    def positions(self, names: list[str], faults: dict[int, str]) -> tuple[list[int], tuple[str, ...]]:
        """The columns to read, and the names of those left out. `faults` says why some are not for clustering."""
        excluded = select_columns(names, list(self.excluded)) if self.excluded else []
        faults = {at: fault for at, fault in faults.items() if at not in excluded and self.columns is None}
        chosen = range(len(names)) if self.columns is None else select_columns(names, self.columns)
        kept = [at for at in chosen if at not in faults and at not in excluded]
        if faults and not self.skip_text:
            raise ValueError(next(iter(faults.values())))
        if names and not kept:
            raise NoNumbersError(next(iter(faults.values()), "every column is left out."))
        return kept, tuple(names[at] or str(at) for at in faults)


# The first batch has no rows, so that the heading can be had without reading any.
Batches = Iterator[tuple[Heading, np.ndarray]]


def select_columns(names: list[str], columns: list[Any]) -> list[int]:
    """The positions of columns that are given by name or by position. Digits that name no column are a position."""
    if not columns:
        raise ValueError("there are no columns to read.")
    positions, counts, places = [], Counter(names), {name: at for at, name in enumerate(names)}
    for column in columns:
        by_position = isinstance(column, Integral) or (column not in counts and str(column).isdecimal())
        if not (0 <= int(column) < len(names) if by_position else counts[column] == 1):
            shown = f"{names[:40]}{' and more' * (len(names) > 40)}"
            raise ValueError(f"there is not exactly one column {column!r}. The columns are {shown}.")
        positions.append(int(column) if by_position else places[column])
    return positions


def file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
