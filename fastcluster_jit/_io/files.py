"""Streams of `.npy`, Parquet and CSV files."""

import codecs
import contextlib
import copy
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._data.arrays import NonFiniteError, require_finite
from .._options import as_count, as_flag
from .csv_files import CsvReader
from .csv_layout import CsvOptions
from .folders import DataFile, find_files
from .npy_files import npy_tables, read_npy
from .parquet_files import parquet_tables, read_parquet
from .streams import Stream
from .tables import Batches, Choice, EmptyFileError, Heading, NoNumbersError, TemporaryFolderError, file_version

_PARQUET, _CSV = (".parquet", ".pq"), (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")


@contextlib.contextmanager
def _naming(path: Path, may_be_empty: bool) -> Iterator[None]:
    try:
        yield
    except TemporaryFolderError:
        raise
    except FileNotFoundError:
        raise FileNotFoundError(f"{path}: no such file.") from None
    except (ValueError, OSError) as error:
        if not (may_be_empty and isinstance(error, EmptyFileError)):
            is_gap = isinstance(error, NonFiniteError) and error.args[1] == "NaN"
            kind = NoNumbersError if isinstance(error, NoNumbersError) else ValueError
            raise kind(f"{path}: {error.named(None, may_ignore=True) if is_gap else error}") from None  # type: ignore[union-attr]


def _suffix(file: DataFile) -> str:
    return Path(file.path.name.lower().removesuffix(".gz")).suffix


class FileStream(Stream):
    """The stream that `scan` makes."""

    def __init__(self, files: list[DataFile], choice: Choice, read_csv: CsvReader) -> None:
        self._files, self._choice, self._read_csv = files, choice, read_csv
        self._dropped: list[int] = []
        self._versions: dict[Path, tuple[int, int]] = {}

    def for_one_call(self) -> FileStream:
        stream = copy.copy(self)
        stream._versions = {}
        return stream

    def _choosing(self, **changes: Any) -> FileStream:
        stream = self.for_one_call()
        stream._choice = self._choice._replace(**changes)
        return stream

    def with_gaps(self) -> FileStream:
        stream = self._choosing(allows_gaps=True)
        stream._allows_gaps = True
        return stream

    def _without(self, positions: list[int]) -> FileStream:
        stream = self.for_one_call()
        kept = [at for at in range(self.heading().n_columns + len(self._dropped)) if at not in self._dropped]
        stream._dropped = sorted([*self._dropped, *(kept[at] for at in positions)])
        return stream

    def heading(self) -> Heading:
        """What the top of the first file says: `n_columns`, `names`, the columns `left_out`, and `n_title_lines`."""
        for file in self._files:
            with _naming(file.name, len(self._files) > 1):
                return next(self._batches(file))[0].without(self._dropped)
        raise ValueError("None of the files has any rows.")

    def _batches(self, file: DataFile) -> Batches:
        suffix = _suffix(file)
        if suffix in (".npy", *_CSV):
            return (read_npy if suffix == ".npy" else self._read_csv)(file.path, self._choice)
        if suffix not in _PARQUET and np.fromfile(file.path, np.uint8, 4).tobytes() != b"PAR1":
            raise ValueError(f"it is not Parquet, and its name does not end in .npy, {', '.join(_CSV)}.")
        return read_parquet(file.path, self._choice, file.keys)

    def _tables(self) -> Iterator[Any]:
        """The same rows as Arrow tables, with every column as the files have it. A CSV's cells are text."""
        for file in self._files:
            with _naming(file.name, len(self._files) > 1):
                if _suffix(file) in _CSV:
                    yield from self._read_csv.cells(file.path, self._choice)
                elif _suffix(file) == ".npy":
                    yield from npy_tables(file.path)
                else:
                    yield from parquet_tables(file.path, file.keys)

    @property
    def _is_text(self) -> bool:
        return all(_suffix(file) in _CSV for file in self._files)

    def _require_unchanged(self, path: Path) -> None:
        version = file_version(path)
        if self._versions.setdefault(path, version) != version:
            raise ValueError("the file changed between passes.")

    def _chunks(self) -> Iterator[np.ndarray]:
        first: Heading | None = None
        for file in self._files:
            with _naming(file.name, len(self._files) > 1):
                first_pass, n_rows = file.path not in self._versions, 0
                self._require_unchanged(file.path)
                batches = self._batches(file)
                heading = next(batches)[0]
                first = first or heading
                order = heading.order_as(first, self._dropped)
                self.column_names = first.without(self._dropped).names
                for _, rows in batches:
                    if first_pass:
                        require_finite(rows, "the data", n_rows, heading.names, self._allows_gaps)
                    n_rows += len(rows)
                    if len(rows):
                        yield rows if order is None else rows[:, order]
                self._require_unchanged(file.path)


def _csv_options(header: bool | None, delimiter: str | None, decimal: str, skip_rows: int, encoding: str) -> CsvOptions:
    for name, mark in (("delimiter", "," if delimiter is None else delimiter), ("decimal", decimal)):
        if not (isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n'):
            raise ValueError(f"{name} must be one character, and no quote or line end, not {mark!r}.")
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise ValueError(f"{encoding!r} is not the name of an encoding.") from None
    header = None if header is None else as_flag(header, "header")
    return CsvOptions(header, delimiter, decimal, as_count(skip_rows, "skip_rows", 0), encoding)


def scan(
    path: str | os.PathLike[str],
    columns: Sequence[str | int] | None = None,
    *,
    skip_text: bool = False,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str = ".",
    skip_rows: int = 0,
    encoding: str = "utf-8",
) -> FileStream:
    """A stream of the rows in files of any size, for `fit`, `predict` and the like.

    Parameters
    ----------
    path : str or path
        A `.npy`, Parquet or CSV file, a folder of Parquet files, or a glob. Files are read in the
        order of their names, with part.2 before part.10, and their columns are matched by name.
    columns : sequence of names or positions, default=None
        None is every column that the files store. A folder's key, as in ``year=2020``, is read if it is named here.
    skip_text : bool, default=False
        Whether to leave out columns of text, and an index with no name, and not refuse them. The
        stream's ``heading().left_out`` names them.
    header : bool or None, default=None
        Whether a CSV names its columns. None decides by whether the row holds numbers.
    delimiter : str or None, default=None
        A CSV's delimiter. None chooses among comma, semicolon, tab, bar and runs of spaces.
    decimal : str, default="."
        A CSV's decimal mark.
    skip_rows : int, default=0
        Lines to skip at the top of a CSV. A title is passed over without this.
    encoding : str, default="utf-8"
        A CSV's encoding.
    """
    chosen = [columns] if isinstance(columns, str) else None if columns is None else list(columns)
    reader = CsvReader(_csv_options(header, delimiter, decimal, skip_rows, encoding))
    return FileStream(find_files(path), Choice(chosen, skip_text), reader)
