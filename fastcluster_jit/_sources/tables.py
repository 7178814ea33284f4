"""Parquet and CSV files, read in batches by pyarrow."""

from __future__ import annotations

import csv
import io
import itertools
import os
import re
import tempfile
import weakref
from collections.abc import Callable, Iterator
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .blocks import import_extra, rows_per_block

Columns = list[Any] | None
Batches = Iterator[tuple[list[str] | None, np.ndarray]]  # Each has the column names, if any, and some rows.
Reader = Callable[[Path, Columns], Batches]

_PICK_COLUMNS = "Name the columns to use with columns=[...]."


def select(names: list[str], columns: list[Any]) -> list[int]:
    """The positions of columns that are given by name or by position."""
    if not columns:
        raise ValueError("there are no columns to read.")
    for column in columns:
        if not (0 <= int(column) < len(names) if isinstance(column, Integral) else names.count(column) == 1):
            raise ValueError(f"there is not exactly one column {column!r}. The columns are {names}.")
    return [int(column) if isinstance(column, Integral) else names.index(column) for column in columns]


def _as_rows(batch: Any, arrow: Any) -> np.ndarray:
    kinds = set(batch.schema.types)
    if kinds not in ({arrow.float32()}, {arrow.float64()}):
        batch = batch.cast(arrow.schema([(name, arrow.float64()) for name in batch.schema.names]), safe=False)
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def read_parquet(path: Path, columns: Columns) -> Batches:
    arrow, parquet = (import_extra(name, "files", "Reading Parquet") for name in ("pyarrow", "pyarrow.parquet"))
    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**18) as file:
        schema = file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        wanted = [name for name in schema.names if name not in index] if columns is None else columns
        fields, kinds = [schema.field(at) for at in select(schema.names, wanted)], arrow.types
        for field in fields:
            if not any(
                test(field.type) for test in (kinds.is_floating, kinds.is_integer, kinds.is_boolean, kinds.is_decimal)
            ):
                raise ValueError(f"column {field.name!r} holds {field.type}, not numbers. {_PICK_COLUMNS}")
        names = [field.name for field in fields]
        # pyarrow has a cost for each column of a batch, so wide rows come several blocks at a time.
        batch_size = rows_per_block(len(names)) * min(8, 1 + len(names) // 32, 1 + 4096 // len(names))
        for batch in file.iter_batches(batch_size, columns=names):
            yield names, _as_rows(batch, arrow)


class CsvOptions(NamedTuple):
    header: bool | None
    delimiter: str | None
    decimal: str
    skip_rows: int


def _is_number(text: str, decimal: str) -> bool:
    try:
        float(text.replace(decimal, "."))
    except ValueError:
        return False
    return True


def _layout(lines: list[str], options: CsvOptions) -> tuple[str, list[str], bool]:
    """The delimiter, the fields of the first line, and whether they are a header."""
    unquoted = [re.sub(r'"[^"]*"', "", line).strip(" ") for line in lines]
    # A comma may also be a decimal mark, and a space may be padding, so they come last.
    marks = (
        mark for mark in "\t;|, " if mark != options.decimal and 2 * sum(mark in line for line in unquoted) > len(lines)
    )
    delimiter = options.delimiter or next(marks, "\t")
    first = [field.strip() for field in next(csv.reader(lines, delimiter=delimiter))]
    numbers = [_is_number(field, options.decimal) for field in first]
    if options.header is not None:
        return delimiter, first, options.header
    later = next(csv.reader(lines[1:], delimiter=delimiter), first)
    titles = [not number and _is_number(below, options.decimal) for number, below in zip(numbers, later, strict=False)]
    counts_up = first == [str(at) for at in range(len(first))] and len(first) > 1
    if counts_up or (any(titles) and any(numbers)):
        raise ValueError(f"the first row, {first}, could be names or data. Pass header=True or header=False.")
    return delimiter, first, not any(numbers)


def _parse_csv(path: Path, columns: Columns, options: CsvOptions) -> Batches:
    arrow, arrow_csv = (import_extra(name, "files", "Reading CSV") for name in ("pyarrow", "pyarrow.csv"))
    with io.TextIOWrapper(arrow.input_stream(path), "utf-8-sig") as text:
        numbered = ((at, line.rstrip("\n")) for at, line in enumerate(text) if at >= options.skip_rows and line.strip())
        head = list(itertools.islice(numbered, 20))
    if not head:
        return
    delimiter, first, has_header = _layout([line for _, line in head], options)
    keys = list(map(str, range(len(first))))
    names = first if has_header else keys
    # A delimiter at the end of every line makes a last column that must stay empty.
    n_filled = len(keys) - all(line.rstrip().endswith(delimiter) for _, line in head)
    chosen = select(names, list(range(n_filled)) if columns is None else columns)
    if columns is None and "" in names[:n_filled]:
        problem = f"column {names.index('')} has no name, so it may be an index, or the first row a title."
        raise ValueError(f"{problem} {_PICK_COLUMNS} To pass over a title, use skip_rows.")
    wanted = [keys[at] for at in chosen]
    kinds = dict.fromkeys(wanted, arrow.float64()) | dict.fromkeys(keys[n_filled:], arrow.null())
    reading = arrow_csv.ReadOptions(
        use_threads=False, block_size=2**22, skip_rows=head[0][0] + has_header, column_names=keys
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=delimiter, invalid_row_handler=lambda row: "error" if row.text.strip() else "skip"
    )
    converting = arrow_csv.ConvertOptions(
        column_types=kinds, include_columns=list(kinds), null_values=[""], decimal_point=options.decimal
    )
    try:
        for batch in arrow_csv.open_csv(path, reading, parsing, converting):
            rows = _as_rows(batch.select(wanted), arrow)
            if len(set(wanted)) == n_filled > 1 and batch.column(0).null_count:
                # A row of bare delimiters is how a spreadsheet writes a blank line.
                rows = rows[np.any([column.is_valid().to_numpy(False) for column in batch.columns], axis=0)]
            yield [names[at] for at in chosen] if has_header else None, rows
    except arrow.ArrowInvalid as error:
        message = re.sub(r"column #(\d+)", lambda match: f"column {names[int(match[1])]!r}", str(error))
        if "conversion" in message:
            raise ValueError(f'{message}. {_PICK_COLUMNS} For decimal commas, pass decimal=",".') from None
        raise ValueError(f"{message}. Pass skip_rows if a title comes first, or else delimiter.") from None


def file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


class CsvReader:
    """Parses each file once. Later passes read its numbers from a temporary file."""

    def __init__(self, options: CsvOptions) -> None:
        self._options = options
        self._parsed: dict[tuple[Path, int, int], tuple[list[str] | None, str, int]] = {}

    def __call__(self, path: Path, columns: Columns) -> Batches:
        key = path, *file_version(path)
        if key in self._parsed:
            names, spool, n_columns = self._parsed[key]
            with open(spool, "rb") as spooled:
                while len(values := np.fromfile(spooled, np.float64, n_columns * rows_per_block(n_columns))):
                    yield names, values.reshape(-1, n_columns)
            return
        names, n_columns = None, 1
        with tempfile.NamedTemporaryFile(prefix="fastcluster_jit-", delete=False) as file:
            weakref.finalize(self, _remove, file.name, os.getpid())
            for names, rows in _parse_csv(path, columns, self._options):
                rows, n_columns = np.ascontiguousarray(rows), rows.shape[1]
                file.write(rows.data)
                yield names, rows
        self._parsed[key] = names, file.name, n_columns


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child shares its parent's file.
        Path(path).unlink(missing_ok=True)
