"""Streams of `.npy`, Parquet and CSV files."""

import codecs
import contextlib
import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from .arrays import require_finite
from .csv_files import CsvReader
from .csv_layout import CsvOptions
from .npy_files import read_npy
from .options import as_count, as_flag
from .parquet_files import read_parquet
from .streams import Stream
from .tables import Batches, Choice, EmptyFileError, Heading, Reader, file_version

_PARQUET, _CSV = (".parquet", ".pq"), (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")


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


@contextlib.contextmanager
def _naming(path: Path, may_be_empty: bool) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(f"{path}: no such file.") from None
    except (ValueError, OSError) as error:
        if not (may_be_empty and isinstance(error, EmptyFileError)):
            raise ValueError(f"{path}: {error}") from None


class FileStream(Stream):
    """The stream that `scan` makes."""

    def __init__(self, paths: dict[Path, Path], choice: Choice, read_csv: Reader) -> None:
        """`paths` lead from each file's name, as errors give it, to its absolute path."""
        self._paths, self._choice, self._read_csv = paths, choice, read_csv
        self._versions: dict[Path, tuple[int, int]] = {}

    def for_one_call(self) -> Stream:
        return FileStream(self._paths, self._choice, self._read_csv)

    def heading(self) -> Heading:
        """What the top of the first file says: `n_columns`, `names`, the columns `left_out`, and `n_title_lines`."""
        for name, path in self._paths.items():
            with _naming(name, len(self._paths) > 1):
                return next(self._batches(path))[0]
        raise ValueError("None of the files has any rows.")

    def _batches(self, path: Path) -> Batches:
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix not in (".npy", "", *_PARQUET, *_CSV):
            raise ValueError(f"its name does not end in .npy, {', '.join(_PARQUET + _CSV)}.")
        read = read_npy if suffix == ".npy" else self._read_csv if suffix in _CSV else read_parquet
        return read(path, self._choice)

    def _require_unchanged(self, path: Path) -> None:
        version = file_version(path)
        if self._versions.setdefault(path, version) != version:
            raise ValueError("the file changed between passes.")

    def _chunks(self) -> Iterator[np.ndarray]:
        expected: list[str] | int | None = None
        for name, path in self._paths.items():
            with _naming(name, len(self._paths) > 1):
                first_pass, n_rows = path not in self._versions, 0
                self._require_unchanged(path)
                for heading, rows in self._batches(path):
                    found = heading.names or heading.n_columns
                    expected = expected or found
                    if found != expected:
                        raise ValueError(f"it has the columns {found}, but the first file has {expected}.")
                    if first_pass:
                        require_finite(rows, "the data", n_rows, heading.names)
                    self.column_names, n_rows = heading.names, n_rows + len(rows)
                    if len(rows):
                        yield rows
                self._require_unchanged(path)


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
        order of their names.
    columns : sequence of names or positions, default=None
        None is every column.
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
    return FileStream({file: file.absolute() for file in _find_files(path)}, Choice(chosen, skip_text), reader)
