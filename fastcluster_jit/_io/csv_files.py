"""CSV files, parsed by pyarrow a few megabytes at a time."""

import contextlib
import csv
import io
import itertools
import math
import os
import re
import tempfile
import weakref
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np
lazy import pyarrow.compute
lazy import pyarrow.csv

from .._data.frames import rows_of
from .blocks import rows_per_block
from .csv_layout import CsvLayout, CsvOptions, find_layout, records, single_spaced
from .tables import (
    PICK_COLUMNS,
    Batches,
    Choice,
    EmptyFileError,
    Heading,
    NoNumbersError,
    file_version,
    using_temporary_folder,
)

GAP_MARKS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "?", "-"]
_HEAD_LINES = 200
_PIECE = 2**21  # Characters.
_MOST_LINES_IN_A_FIELD = 100_000
_SPACES_ALONE = re.compile(r"^ [ \t]*+$", re.MULTILINE)
_TOTAL = re.compile(r"\b(totals?|sum)\b", re.IGNORECASE)


def typed_cells(cells: Any, kind: Any, decimal: str = ".", marks: list[str] = GAP_MARKS) -> Any:
    """Cells of text as numbers, flags or trimmed text, with nulls for the marks of gaps."""
    cells = pyarrow.compute.utf8_trim_whitespace(cells)
    cells = pyarrow.compute.if_else(pyarrow.compute.is_in(cells, pyarrow.array(marks)), None, cells)
    if decimal != "." and kind == pyarrow.float64():
        cells = pyarrow.compute.replace_substring(pyarrow.compute.replace_substring(cells, ".", "?"), decimal, ".")
    return cells.cast(kind)


def _closing_lines(text: TextIO, start: str) -> list[str]:
    """The further lines of a quoted field that `start` ends in."""
    lines, quoted = list[str](), '"' in start and start.count('"') % 2
    while quoted and len(lines) < _MOST_LINES_IN_A_FIELD and (line := text.readline()):
        lines.append(line)
        quoted ^= line.count('"') % 2
    return lines


def _pieces(text: TextIO, start: str, size: int, delimiter: str) -> Iterator[str]:
    """Runs of whole records, without the lines of bare delimiters with which a spreadsheet ends its file."""
    while (more := text.read(size) + text.readline()) or start.strip(" \t\n" + delimiter):
        piece = start + more
        piece += "".join(_closing_lines(text, piece))
        n_filled = len(piece.rstrip(" \t\n" + delimiter))
        end = piece.find("\n", n_filled) + 1 or len(piece) if n_filled else 0
        start = piece[end:]
        if end:
            yield piece[:end]


def _hint_of_tabs(lines: list[str]) -> str:
    widths = {len(line.split()) for line in lines[1:] if line.strip()}
    doubled = len(widths) == 1 and any("\t\t" in line for line in lines)
    return ' Some cells have several tabs between them. If those stand for one, pass delimiter=" ".' * doubled


def _has_padding(piece: str) -> bool:
    return piece.startswith(" ") or piece.endswith(" ") or any(gap in piece for gap in ("  ", "\t", " \n", "\n "))


class _Table:
    """Turns pieces of one file into rows, or says where they are at fault."""

    def __init__(self, layout: CsvLayout, chosen: list[int], decimal: str, allows_gaps: bool) -> None:
        self._layout, self._chosen, self._decimal, self._allows_gaps = layout, chosen, decimal, allows_gaps
        self._n_lines, self._n_rows = layout.n_lines_above, 0
        self._first_row, self._last_row, self._sums = np.zeros((3, len(chosen)))  # The sums leave out the last row.
        self._last_line = ""

    def _read(self, data: bytes, longest_line: int, kinds: dict[str, Any]) -> Any:
        layout, quoted = self._layout, b'"' in data
        keys, gaps = list(map(str, range(layout.width))), GAP_MARKS if self._allows_gaps else [""]
        kinds = kinds | dict.fromkeys(keys[len(layout.names) :], pyarrow.null())
        # Blocks are parsed side by side, and no record may be longer than one.
        block_size = len(data) + 1 if quoted else max(2**19, 2 * longest_line, 2**11 * layout.width)
        return pyarrow.csv.read_csv(
            pyarrow.BufferReader(data or b"\n"),
            pyarrow.csv.ReadOptions(column_names=keys, block_size=min(block_size, len(data) + 1)),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(
                column_types=kinds, include_columns=list(kinds), null_values=gaps, decimal_point=self._decimal
            ),
        )

    def _parse(self, data: bytes, longest_line: int) -> Any:
        flags, wanted = self._layout.flags, list(map(str, self._chosen))
        kinds = {str(at): pyarrow.string() if at in flags else pyarrow.float64() for at in self._chosen}
        try:
            table = self._read(data, longest_line, kinds)
        except ValueError:
            if not self._allows_gaps:
                raise
            table = self._read(data, longest_line, dict.fromkeys(kinds, pyarrow.string()))  # A gap may be padded.
        for at in set(self._chosen):
            if table.schema.field(key := str(at)).type == pyarrow.string():  # pyarrow trims only numbers.
                kind = pyarrow.bool_() if at in flags else pyarrow.float64()
                table = table.set_column(
                    table.schema.get_field_index(key), key, typed_cells(table[key], kind, self._decimal)
                )
        rows, start = np.empty((len(table), len(wanted))), 0
        for batch in table.select(wanted).to_batches():
            rows[start : start + len(batch)], start = rows_of(batch, "the data"), start + len(batch)
        if np.isinf(rows).any() if self._allows_gaps else not np.isfinite(rows).all():
            raise ValueError("a value is missing or infinite.")
        return rows

    def _fault_of_value(self, value: str, flag: bool) -> str | None:
        if value in GAP_MARKS and self._allows_gaps:
            return None
        if value in GAP_MARKS:
            shown = f"{value!r} is not a finite number, so " * bool(value)
            return f'{shown}the value is missing. Fill it in, remove the row, or fit with missing="ignore".'
        if flag:
            return None if value.lower() in ("true", "false", "1", "0") else f"{value[:80]!r} is not true or false."
        plain = value.translate({ord(self._decimal): ".", ord("."): "?"} if self._decimal != "." else {})
        if re.fullmatch(r"[-+]?(\d++\.?\d*+|\.\d++)([eE][-+]?\d++)?", plain, re.ASCII) and math.isfinite(float(plain)):
            return None
        if self._decimal == "." and re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", value):
            return f'{value!r} has a comma. For decimal commas, pass decimal=",". Remove commas between thousands.'
        return f"{value[:80]!r} is not a finite number. Correct it, or leave the column out. {PICK_COLUMNS}"

    def _faults(self, piece: str) -> Generator[str]:
        layout, n_rows, n_lines = self._layout, self._n_rows, self._n_lines
        try:
            with records(io.StringIO(piece), layout.delimiter, strict=True) as reader:
                for fields in reader:
                    line, n_lines, n_rows = n_lines + 1, self._n_lines + reader.line_num, n_rows + bool(fields)
                    if fields:
                        yield from self._faults_of_record(fields, f"line {line} (row {n_rows} of the data)")
        except csv.Error:
            yield f"line {n_lines + 1} has a quotation mark that is not closed where its field ends."

    def _faults_of_record(self, fields: list[str], place: str) -> Iterator[str]:
        layout = self._layout
        if not (any(fields) or self._allows_gaps):
            yield f"{place} has no values. Fill them in or remove the line, so that labels match the file's rows."
        if len(fields) != layout.width or any(fields[len(layout.names) :]):
            yield f"{place} has {len(fields)} fields, where the table has {len(layout.names)} columns."
        for at in self._chosen:
            if fault := self._fault_of_value(fields[at].strip(" \t"), at in layout.flags):
                yield f"{place}, column {layout.names[at] if layout.has_header else at!r}: {fault}"

    def _first_fault(self, piece: str) -> str | None:
        with contextlib.closing(self._faults(piece)) as faults:
            return next(faults, None)

    def rows(self, piece: str) -> Any:
        if self._layout.delimiter == " " and _has_padding(piece):
            piece = "\n".join(map(single_spaced, piece.split("\n")))
        data = piece.encode()
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        try:
            rows = self._parse(data, int(np.diff(ends, prepend=0, append=len(data)).max()))
        except ValueError as error:
            piece, n_blank = _SPACES_ALONE.subn("", piece)
            if n_blank:
                return self.rows(piece)
            raise ValueError((self._first_fault(piece) or str(error)) + _hint_of_tabs(piece.split("\n"))) from None
        n_lines = len(ends) + (piece[-1:] != "\n")
        # pyarrow lets an open quote swallow the rows below it.
        if len(rows) < n_lines and '"' in piece and (fault := self._first_fault(piece)):
            raise ValueError(fault)
        self._n_lines, self._n_rows = self._n_lines + n_lines, self._n_rows + len(rows)
        if len(rows):
            self._tally(rows, piece)
        return rows

    def _tally(self, rows: Any, piece: str) -> None:
        rows = np.nan_to_num(rows) if self._allows_gaps else rows
        with np.errstate(over="ignore", invalid="ignore"):
            self._sums += self._last_row + np.einsum("nd->d", rows[:-1])
        self._first_row = rows[0] if self._n_rows == len(rows) else self._first_row
        self._last_row, self._last_line = rows[-1], piece[piece.rfind("\n", 0, -1) + 1 :]

    def refuse_totals(self) -> None:
        """A last row is a total if it is the sum in every column, or if it says so and is nearly the sum in one."""
        with np.errstate(over="ignore", invalid="ignore"):
            gaps, sizes = np.abs(self._last_row - self._sums), np.abs(self._sums)
        # One row that only repeats another, among zeros, is no total.
        telling = (sizes > 0) & (self._sums != self._first_row)
        exact = (gaps <= 1e-9 * sizes).all() and (self._n_rows - 2) * np.count_nonzero(telling) >= 4
        if exact or (_TOTAL.search(self._last_line) and ((gaps <= 0.01 * sizes) & (sizes > 0)).any()):
            raise ValueError(f"line {self._n_lines}, the last row, is the total of the rows above it. Remove it.")


class _Cells(_Table):
    """Gives Arrow tables of the same rows, with every cell as the text that it is."""

    def _parse(self, data: bytes, longest_line: int) -> Any:
        keys = list(map(str, range(len(self._layout.names))))
        table = self._read(data, longest_line, dict.fromkeys(keys, pyarrow.string())).select(keys)
        return table.rename_columns(self._layout.names)

    def _tally(self, rows: Any, piece: str) -> None:
        pass


def _parse_csv(path: Path, choice: Choice, options: CsvOptions, kind: type[_Table] = _Table) -> Batches:
    try:
        with io.TextIOWrapper(pyarrow.input_stream(path), options.encoding) as text:
            head = list(itertools.islice(text, options.skip_rows, options.skip_rows + _HEAD_LINES))
            try:
                layout = find_layout(head, options, choice.allows_words)
                chosen, left_out = choice.positions(layout.names, layout.faults) if kind is _Table else ([], ())
            except EmptyFileError:
                raise
            except ValueError as error:
                kind_of_error = NoNumbersError if isinstance(error, NoNumbersError) else ValueError
                raise kind_of_error(f"{error}{_hint_of_tabs(head)}") from None
            names = [layout.names[at] for at in chosen] if layout.has_header else None
            heading = Heading(len(chosen), names, left_out, layout.n_title_lines)
            yield heading, np.empty((0, len(chosen)))
            table = kind(layout, chosen, options.decimal, choice.allows_gaps)
            start = "".join(head[layout.n_lines_above - options.skip_rows :])
            for piece in _pieces(text, start, _PIECE * min(1 + layout.width // 256, 16), layout.delimiter):
                yield heading, table.rows(piece)
            table.refuse_totals()
    except UnicodeError:
        raise ValueError(
            f'it is not {options.encoding.removesuffix("-sig")} text. Name its encoding, as in encoding="cp1252" or '
            'encoding="utf-16".'
        ) from None
    except csv.Error as error:
        raise ValueError(f"it is not a table of text: {error}.") from None


class CsvReader:
    """Parses each file once. Later passes read its numbers from a temporary file."""

    def __init__(self, options: CsvOptions) -> None:
        self._options = options
        self._parsed: dict[tuple[Path, int, int, str], tuple[Heading, str]] = {}

    def cells(self, path: Path, choice: Choice) -> Iterator[Any]:
        batches = _parse_csv(path, choice, self._options, _Cells)
        next(batches)
        return (table for _, table in batches)

    def __call__(self, path: Path, choice: Choice) -> Batches:
        key = path, *file_version(path), repr(choice)
        if key in self._parsed:
            heading, spool = self._parsed[key]
            n_columns = heading.n_columns
            yield heading, np.empty((0, n_columns))
            with open(spool, "rb") as spooled:
                while len(values := np.fromfile(spooled, np.float64, n_columns * rows_per_block(n_columns))):
                    yield heading, values.reshape(-1, n_columns)
            return
        batches = _parse_csv(path, choice, self._options)
        heading, rows = next(batches)
        yield heading, rows
        with using_temporary_folder():
            descriptor, spool = tempfile.mkstemp(prefix="fastcluster_jit-")
            os.close(descriptor)
        weakref.finalize(self, _remove, spool, os.getpid())
        for heading, rows in batches:
            with using_temporary_folder(), open(spool, "ab") as file:
                file.write(rows.data)
            yield heading, rows
        self._parsed[key] = heading, spool


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child shares its parent's file.
        Path(path).unlink(missing_ok=True)
