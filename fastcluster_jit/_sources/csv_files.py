"""CSV files, parsed by pyarrow a few megabytes at a time."""

import csv
import io
import itertools
import math
import os
import re
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
lazy import pyarrow.csv

from .blocks import rows_per_block
from .csv_layout import CsvLayout, CsvOptions, find_layout, single_spaced
from .tables import PICK_COLUMNS, Batches, Choice, Heading, as_rows, file_version

_HEAD_LINES = 200
_PIECE = 2**21  # Characters.
_MOST_LINES_IN_A_FIELD = 1000


def _pieces(text: TextIO, start: str, size: int) -> Iterator[str]:
    """Runs of whole lines, which do not end inside quotes."""
    while piece := start + text.read(size) + text.readline():
        start, lines, quoted = "", [piece], '"' in piece and piece.count('"') % 2
        while quoted and len(lines) < _MOST_LINES_IN_A_FIELD:
            lines.append(text.readline())
            quoted ^= lines[-1].count('"') % 2
        yield "".join(lines)


def _has_padding(piece: str) -> bool:
    return piece.startswith(" ") or piece.endswith(" ") or any(gap in piece for gap in ("  ", "\t", " \n", "\n "))


class _Table:
    """Turns pieces of one file into rows, or says where they are at fault."""

    def __init__(self, layout: CsvLayout, chosen: list[int], decimal: str) -> None:
        self._layout, self._chosen, self._decimal = layout, chosen, decimal
        self._n_lines, self._n_rows = layout.n_lines_above, 0
        # A row of bare delimiters is how a spreadsheet writes a blank line.
        self._blank = re.compile(rf"^[ \t{re.escape(layout.delimiter)}]+$", re.MULTILINE)

    def _parse(self, data: bytes) -> np.ndarray:
        layout = self._layout
        keys, wanted = list(map(str, range(layout.width))), list(map(str, self._chosen))
        kinds = dict.fromkeys(wanted, pyarrow.float64()) | dict.fromkeys(keys[len(layout.names) :], pyarrow.null())
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(data or b"\n"),
            pyarrow.csv.ReadOptions(column_names=keys, block_size=max(2**19, 2**11 * layout.width)),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=b'"' in data),
            pyarrow.csv.ConvertOptions(
                column_types=kinds, include_columns=list(kinds), null_values=[""], decimal_point=self._decimal
            ),
        )
        rows, start = np.empty((len(table), len(wanted))), 0
        for batch in table.select(wanted).to_batches():
            rows[start : start + len(batch)], start = as_rows(batch), start + len(batch)
        if not np.isfinite(rows).all():
            raise ValueError("a value is missing or infinite.")
        return rows

    def _fault_of_value(self, value: str) -> str | None:
        plain = value.translate({ord(self._decimal): ".", ord("."): "?"} if self._decimal != "." else {})
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", plain, re.ASCII) and math.isfinite(float(plain)):
            return None
        if not value:
            return "the value is missing. Fill it in or remove the row."
        if self._decimal == "." and re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", value):
            return f'{value!r} has a comma. For decimal commas, pass decimal=",". Remove commas between thousands.'
        return f"{value[:80]!r} is not a finite number. Correct it, or leave the column out. {PICK_COLUMNS}"

    def _faults(self, piece: str) -> Iterator[str]:
        layout, n_rows, n_lines = self._layout, self._n_rows, self._n_lines
        reader = csv.reader(io.StringIO(piece), delimiter=layout.delimiter, strict=True)
        try:
            for fields in reader:
                line, n_lines, n_rows = n_lines + 1, self._n_lines + reader.line_num, n_rows + bool(fields)
                place = f"line {line} (row {n_rows} of the data)"
                if fields and (len(fields) != layout.width or any(fields[len(layout.names) :])):
                    yield f"{place} has {len(fields)} fields, where the table has {len(layout.names)} columns."
                for at in self._chosen if fields else ():
                    if fault := self._fault_of_value(fields[at].strip(" \t")):
                        yield f"{place}, column {layout.names[at] if layout.has_header else at!r}: {fault}"
        except csv.Error:
            yield f"line {n_lines + 1} has a quotation mark that is not closed where its field ends, or a vast field."

    def rows(self, piece: str) -> np.ndarray:
        if self._layout.delimiter == " " and _has_padding(piece):
            piece = "\n".join(map(single_spaced, piece.split("\n")))
        try:
            rows = self._parse(data := piece.encode())
        except ValueError as error:
            piece, n_blank = self._blank.subn("", piece)
            if n_blank:
                return self.rows(piece)
            raise ValueError(next(self._faults(piece), str(error))) from None
        n_lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # Ten times as fast as `count`.
        # pyarrow lets an open quote swallow the rows below it.
        if len(rows) < n_lines + (piece[-1:] != "\n") and '"' in piece and (fault := next(self._faults(piece), None)):
            raise ValueError(fault)
        self._n_lines, self._n_rows = self._n_lines + n_lines, self._n_rows + len(rows)
        return rows


def _parse_csv(path: Path, choice: Choice, options: CsvOptions) -> Batches:
    try:
        with io.TextIOWrapper(pyarrow.input_stream(path), options.encoding) as text:
            head = list(itertools.islice(text, options.skip_rows, options.skip_rows + _HEAD_LINES))
            layout = find_layout(head, options)
            chosen, left_out = choice.positions(layout.names, layout.faults)
            names = [layout.names[at] for at in chosen] if layout.has_header else None
            heading = Heading(len(chosen), names, left_out, layout.n_title_lines)
            yield heading, np.empty((0, len(chosen)))
            table = _Table(layout, chosen, options.decimal)
            start = "".join(head[layout.n_lines_above - options.skip_rows :])
            for piece in _pieces(text, start, _PIECE * min(1 + layout.width // 256, 16)):
                yield heading, table.rows(piece)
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
        self._parsed: dict[tuple[Path, int, int], tuple[Heading, str]] = {}

    def __call__(self, path: Path, choice: Choice) -> Batches:
        key = path, *file_version(path)
        if key in self._parsed:
            heading, spool = self._parsed[key]
            n_columns = heading.n_columns
            yield heading, np.empty((0, n_columns))
            with open(spool, "rb") as spooled:
                while len(values := np.fromfile(spooled, np.float64, n_columns * rows_per_block(n_columns))):
                    yield heading, values.reshape(-1, n_columns)
            return
        with tempfile.NamedTemporaryFile(prefix="fastcluster_jit-", delete=False) as file:
            weakref.finalize(self, _remove, file.name, os.getpid())
            for heading, rows in _parse_csv(path, choice, self._options):
                file.write(rows.data)
                yield heading, rows
        self._parsed[key] = heading, file.name


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child shares its parent's file.
        Path(path).unlink(missing_ok=True)
