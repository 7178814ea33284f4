"""Streams of `.npy`, Parquet and CSV files."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .arrays import require_finite, require_matrix_shape
from .blocks import rows_per_block
from .streams import Stream
from .tables import Batches, Columns, CsvOptions, CsvReader, Reader, file_version, read_parquet, select

_PARQUET, _CSV = (".parquet", ".pq"), (".csv", ".tsv", ".txt")


def _read_exactly(file: BinaryIO, out: np.ndarray) -> np.ndarray:
    if file.readinto(out.view(np.uint8)) < out.nbytes:  # type: ignore[attr-defined]
        raise ValueError("the file is truncated: it ends before its last row.")
    return out


def _read_npy(path: Path, columns: Columns) -> Batches:
    # Plain reads, because a memory map would count against memory limits, and crash if the file shrank.
    with path.open("rb", buffering=0) as file:
        headers = np.lib.format
        read_header = (
            headers.read_array_header_1_0 if headers.read_magic(file) == (1, 0) else headers.read_array_header_2_0
        )
        shape, by_column, dtype = read_header(file)
        if dtype.kind not in "biuf":
            raise ValueError(f"it must hold numbers, not dtype {dtype}.")
        require_matrix_shape(shape)
        (n_rows, n_columns), origin, step = shape, file.tell(), rows_per_block(shape[1])
        chosen = None if columns is None else select(list(map(str, range(n_columns))), columns)
        for start in range(0, n_rows, step):
            rows = np.empty((min(step, n_rows - start), n_columns), dtype, order="F" if by_column else "C")
            if by_column:
                for column in chosen or range(n_columns):
                    file.seek(origin + (column * n_rows + start) * dtype.itemsize)
                    _read_exactly(file, rows[:, column])
            else:
                _read_exactly(file, rows)
            yield None, rows if chosen is None else rows[:, chosen]


def _find_files(path: str | os.PathLike[str]) -> list[Path]:
    given = Path(path)
    if given.is_file():
        return [given]
    if given.is_dir():
        # Writers keep their own records in names that begin with a dot or an underscore.
        visible = [
            file for file in given.rglob("*") if not any(part[0] in "._" for part in file.relative_to(given).parts)
        ]
        found = [file for file in visible if file.is_file() and file.suffix.lower() in ("", *_PARQUET)]
    else:
        found = [file for file in map(Path, glob.glob(os.fspath(path), recursive=True)) if file.is_file()]
    if not found:
        raise FileNotFoundError(f"{given}: {'the folder has no Parquet files' if given.is_dir() else 'no such file'}.")
    return sorted(found)


class _FileStream(Stream):
    def __init__(self, paths: list[Path], columns: Columns, read_csv: Reader) -> None:
        self._paths, self._columns, self._read_csv = [path.absolute() for path in paths], columns, read_csv
        self._versions: dict[Path, tuple[int, int]] = {}

    def for_one_call(self) -> Stream:
        return _FileStream(self._paths, self._columns, self._read_csv)

    def _reader(self, path: Path) -> Reader:
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix not in (".npy", "", *_PARQUET, *_CSV):
            raise ValueError(f"its name does not end in .npy, {', '.join(_PARQUET + _CSV)}.")
        return _read_npy if suffix == ".npy" else self._read_csv if suffix in _CSV else read_parquet

    def _require_unchanged(self, path: Path) -> None:
        version = file_version(path)
        if self._versions.setdefault(path, version) != version:
            raise ValueError("the file changed between passes.")

    def _chunks(self) -> Iterator[np.ndarray]:
        shape: tuple[list[str] | None, int] | None = None
        for path in self._paths:
            try:
                first_pass, n_rows = path not in self._versions, 0
                self._require_unchanged(path)
                for names, rows in self._reader(path)(path, self._columns):
                    shape = shape or (names, rows.shape[1])
                    if (names, rows.shape[1]) != shape:
                        found, expected = names or rows.shape[1], shape[0] or shape[1]
                        raise ValueError(f"it has the columns {found}, but the first file has {expected}.")
                    if first_pass:
                        require_finite(rows, "the data", n_rows, names)
                    self.column_names, n_rows = names, n_rows + len(rows)
                    yield rows
                self._require_unchanged(path)
            except FileNotFoundError:
                raise FileNotFoundError(f"{path}: no such file.") from None
            except (ValueError, OSError) as error:
                raise ValueError(f"{path}: {error}") from None


def scan(
    path: str | os.PathLike[str],
    columns: Sequence[str | int] | None = None,
    *,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str = ".",
    skip_rows: int = 0,
) -> Stream:
    """A stream of the rows in files of any size, for `fit`, `predict` and the like.

    Parameters
    ----------
    path : str or path
        A `.npy`, Parquet or CSV file, a folder of Parquet files, or a glob. Files are read in the
        order of their names. Parquet and CSV need pyarrow.
    columns : sequence of names or positions, default=None
        None is every column.
    header : bool or None, default=None
        Whether a CSV's first row names the columns. None decides by whether it holds numbers.
    delimiter : str or None, default=None
        A CSV's delimiter. None chooses among comma, semicolon, tab, bar and space.
    decimal : str, default="."
        A CSV's decimal mark.
    skip_rows : int, default=0
        Lines to skip at the top of a CSV.
    """
    chosen = [columns] if isinstance(columns, str) else None if columns is None else list(columns)
    return _FileStream(_find_files(path), chosen, CsvReader(CsvOptions(header, delimiter, decimal, skip_rows)))
