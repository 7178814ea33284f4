"""`--output`: the input's rows as they were, with a column of labels."""

import contextlib
import gzip
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
lazy import pyarrow as arrow
lazy import pyarrow.parquet
lazy from pyarrow import compute

from .._io.csv_files import GAP_MARKS, typed_cells

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".parquet": None, ".pq": None}
# Only what reads back as the same number. Leading zeros, a plus sign and too many digits mark a code.
_INTEGER = r"-?(0|[1-9]\d{0,17})"
_REAL = r"-?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]\d{1,3})?|-?\d\.\d+[eE]\d{1,2}"


def _delimiter(path: str) -> str | None:
    name = path.lower()
    suffix = Path(name.removesuffix(".gz")).suffix or ".csv"
    if suffix not in _DELIMITERS or (name.endswith(".gz") and not _DELIMITERS[suffix]):
        raise ValueError(f"{path}: --output writes .csv, .tsv or .parquet.")
    return _DELIMITERS[suffix]


def check_output(stream: Any, path: str, label_name: str) -> None:
    """Before the fit, so that a clash wastes no time."""
    schema, delimiter = next(stream._tables(), arrow.table({})).schema, _delimiter(path)
    if label_name in schema.names:
        raise ValueError(f"The input has a column {label_name!r} already. Name the new one with --label-column NAME.")
    for field in schema if delimiter else ():
        if arrow.types.is_nested(field.type):
            raise ValueError(f"{path}: text cannot hold the column {field.name!r}, of {field.type}. Write .parquet.")


def _like_the_first(tables: Iterable[Any]) -> Iterator[Any]:
    schema = None
    for table in tables:
        schema = schema or table.schema
        if table.column_names != schema.names:
            if sorted(table.column_names) != sorted(schema.names):
                raise ValueError(
                    f"--output needs the same columns in every file, not {schema.names} and {table.column_names}."
                )
            table = table.select(schema.names)
        yield table if table.schema.equals(schema) else table.cast(schema)


def _with_labels(tables: Iterable[Any], blocks: Iterable[np.ndarray], name: str) -> Iterator[Any]:
    blocks, pending = iter(blocks), np.empty(0, np.int32)
    for table in tables:
        while len(pending) < len(table) and (block := next(blocks, None)) is not None:
            pending = np.concatenate([pending, block])
        if len(pending) < len(table):
            break
        yield table.append_column(name, arrow.array(pending[: len(table)], arrow.int32()))
        pending = pending[len(table) :]
    else:
        if not len(pending) and next(blocks, None) is None:
            return
    raise ValueError("The input changed while it was being labelled.")


def _kinds_of_text(tables: Iterable[Any], decimal: str) -> list[Any]:
    """For each column, the type that holds all of its cells without loss."""
    patterns = {
        arrow.int64(): _INTEGER,
        arrow.float64(): _REAL.replace(r"\.", f"[{decimal}]"),
        arrow.bool_(): "(?i:true|false)",
    }
    left: dict[int, list[Any]] = {}
    filled = set()
    for table in tables:
        for at, column in enumerate(table.columns):
            if left.setdefault(at, list(patterns)):
                cells = compute.utf8_trim_whitespace(column)
                cells = cells.filter(compute.invert(compute.is_in(cells, arrow.array(GAP_MARKS))))
                filled |= {at} if len(cells) else set()
                left[at] = [
                    kind
                    for kind in left[at]
                    if compute.all(compute.match_substring_regex(cells, f"^({patterns[kind]})$"), min_count=0).as_py()
                ]
    return [kinds[0] if kinds and at in filled else arrow.string() for at, kinds in left.items()]


def _typed(table: Any, kinds: list[Any], decimal: str) -> Any:
    pairs = zip(table.columns, kinds, strict=True)
    return arrow.table(
        [column if kind == arrow.string() else typed_cells(column, kind, decimal) for column, kind in pairs],
        table.column_names,
    )


def _as_lines(columns: list[Any], delimiter: str) -> Any:
    """Arrow's own writer would quote every cell of text, and so every number that was read as text."""
    fields = []
    for column in columns:
        cells = column.cast(arrow.string()).fill_null("")
        special = compute.match_substring_regex(cells, f'["\r\n{delimiter}]')
        if compute.any(special).as_py():
            quoted = compute.binary_join_element_wise('"', compute.replace_substring(cells, '"', '""'), '"', "")
            cells = compute.if_else(special, quoted, cells)
        fields.append(cells)
    lines = arrow.chunked_array(compute.binary_join_element_wise(*fields, delimiter)).combine_chunks()
    return compute.binary_join(arrow.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()


def write_output(file: BinaryIO, path: str, stream: Any, labels: Iterable[np.ndarray], name: str, decimal: str) -> None:
    tables, delimiter = _like_the_first(stream._tables()), _delimiter(path)
    if delimiter is None and stream._is_text:
        kinds = _kinds_of_text(_like_the_first(stream._tables()), decimal)
        tables = (_typed(table, kinds, decimal) for table in tables)
    labelled = (table for table in _with_labels(tables, labels, name) if len(table))
    first = next(labelled)
    if delimiter is None:
        with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
            for table in itertools.chain([first], labelled):
                writer.write_table(table)
        return
    with gzip.open(file, "wb", 3) if path.lower().endswith(".gz") else contextlib.nullcontext(file) as text:
        heading = [arrow.chunked_array([[title]]) for title in first.column_names]
        for columns in itertools.chain([heading, first.columns], (table.columns for table in labelled)):
            text.writelines([_as_lines(columns, delimiter), b"\n"])
