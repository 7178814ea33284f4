"""The rows of FILE: held in memory if they are few enough, and otherwise read again for each pass."""

import argparse
import functools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
lazy import pyarrow
lazy from tqdm import tqdm

import fastcluster_jit as fcj

from .._io.csv_files import GAP_MARKS, typed_cells
from .._io.tables import Heading, NoNumbersError, select_columns
from . import tell

MOST_BYTES_HELD = 2**28
_SAMPLE_BYTES = 2**26
_FEWEST_COUNTED = 8
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|index|key)$)|[a-z](Id|ID)$")


def scan(arguments: argparse.Namespace, columns: list[str] | None, excluded: Sequence[str] = ()) -> Any:
    options = {name: getattr(arguments, name) for name in ("header", "delimiter", "decimal", "skip_rows", "encoding")}
    stream = fcj.scan(arguments.file, columns, skip_text=True, **options)._choosing(excluded=tuple(excluded))
    return stream.with_gaps() if arguments.missing == "ignore" else stream


def read_weights(arguments: argparse.Namespace) -> np.ndarray | None:
    if arguments.weights is None:
        return None
    weights = np.concatenate(list(scan(arguments, [arguments.weights]).with_gaps()), dtype=np.float64)[:, 0]
    for row in np.flatnonzero(~(weights >= 0))[:1]:
        fault = "missing" if np.isnan(weights[row]) else "negative"
        raise ValueError(f"{arguments.file}: the weight in column {arguments.weights!r} is {fault} at row {row}.")
    return weights


def read_centers(arguments: argparse.Namespace, names: list[str] | None) -> np.ndarray:
    """By name, if both files name their columns."""
    read = functools.partial(
        fcj.scan, arguments.fixed_centers, skip_text=True, decimal=arguments.decimal, encoding=arguments.encoding
    )
    return np.concatenate(list(read(names if read().heading().names else None)))


def _identifies_rows(values: np.ndarray, name: str) -> bool:
    """Whether a column's first values count the rows, or are distinct whole numbers under the name of an id."""
    if len(values) < 2 or (values[:16] % 1).any() or (values % 1).any():
        return False
    values, named = values.astype(np.float64), _IDENTIFIER.search(name) is not None
    if np.mean(np.diff(values) == 1) > 0.9 and len(values) >= _FEWEST_COUNTED:
        return True
    # Measurements would repeat if they were as dense as this.
    dense = np.ptp(values) < len(values) * (2 if len(values) >= 50 else 1) and len(values) >= _FEWEST_COUNTED
    return (named or dense) and len(np.unique(values)) == len(values)


def without_identifiers(stream: Any, file: str, may_leave_none: bool = False) -> Any:
    """Leaves out what would decide a fit and means nothing: row numbers, and whatever stands beside vectors."""
    stream = stream._choosing(vectors_alone=True)
    if file.lower().endswith(".npy"):
        return stream
    rows = next(iter(stream))
    names = stream.heading().names or [""] * rows.shape[1]
    found = [at for at, name in enumerate(names) if _identifies_rows(rows[:, at], name)]
    if len(found) == len(names) and may_leave_none:
        raise NoNumbersError
    return stream._without(found) if len(found) < len(names) else stream


def tell_omissions(file: str, heading: Any) -> None:
    if heading.left_out:
        names = ", ".join(map(repr, heading.left_out))
        tell("note", f"{file}: left out columns that hold text, identify rows or have no name: {names}. See --columns.")
    if heading.n_title_lines:
        tell("note", f"{file}: passed over {heading.n_title_lines} line(s) of title above the table.")


def counted(blocks: Iterable[np.ndarray], title: str) -> Iterator[np.ndarray]:
    """The same blocks, with a count of their rows on a terminal."""
    if not sys.stderr.isatty():
        yield from blocks
        return
    with tqdm(desc=title, unit=" rows", unit_scale=True, leave=False, delay=0.3) as bar:
        for block in blocks:
            bar.update(len(block))
            yield block


class FileRows:
    """Making one reads the file through, so that a bad row is found before any work is done."""

    def __init__(self, stream: Any, must_hold: bool = False) -> None:
        self.stream, self.heading, self.count = stream, stream.heading(), 0
        held, n_bytes = [], 0
        for block in counted(stream, "reading"):
            self.count, n_bytes = self.count + len(block), n_bytes + block.nbytes
            held.append(block)
            if n_bytes > MOST_BYTES_HELD and not must_hold:
                held.clear()
        self.source: Any = np.concatenate(held) if held else stream

    @property
    def is_held(self) -> bool:
        return self.source is not self.stream

    def sample(self, seed: int, weights: np.ndarray | None = None) -> tuple[Any, np.ndarray | None]:
        """Every row if they are held, and otherwise an even share of each block. Also their weights."""
        if self.is_held:
            return self.source, weights
        share, rng = _SAMPLE_BYTES / (8 * self.heading.n_columns * self.count), np.random.default_rng(seed)
        parts = [(block[kept := rng.random(len(block)) < share], kept) for block in self.stream]
        rows, kept = map(np.concatenate, zip(*parts, strict=True))
        return rows, None if weights is None else weights[kept]

    def labels(self, model: Any) -> Iterator[np.ndarray]:
        if self.is_held:
            yield model.labels_ if hasattr(model, "labels_") else model.predict(self.source)
        else:
            yield from counted(model.predict_chunks(self.stream), "labelling")


class MixedRows(FileRows):
    """Numbers and categories, which are always held, as an Arrow table with the columns in the file's order."""

    def __init__(self, arguments: argparse.Namespace, categorical: list[str], numbers: Any) -> None:
        self.stream = stream = numbers._choosing(allows_words=True)
        names = next(stream._tables()).column_names
        self.categorical = [names[at] for at in select_columns(names, categorical)]
        table = pyarrow.concat_tables(
            [part.select(self.categorical) for part in stream._tables()], promote_options="permissive"
        )
        columns = dict(zip(self.categorical, table.columns, strict=True))
        if stream._is_text:
            # "None" or "NA" may be a category, so they are gaps only where the user expects some.
            marks = GAP_MARKS if arguments.missing == "ignore" else [""]
            columns = {name: typed_cells(cells, pyarrow.string(), marks=marks) for name, cells in columns.items()}
        try:
            found = FileRows(
                stream if arguments.columns else without_identifiers(stream, arguments.file, may_leave_none=True), True
            )
            left_out = found.heading.left_out
            others = [name for name in names if name not in (*left_out, *stream._choice.excluded)]
            columns |= dict(zip(found.heading.names or others, found.source.T, strict=True))
        except NoNumbersError:
            left_out = (
                ()
                if arguments.columns
                else tuple(name for name in names if name not in (*columns, *stream._choice.excluded))
            )
        order = sorted(columns, key=lambda name: names.index(name) if name in names else len(names))
        self.source = pyarrow.table({name: columns[name] for name in order})
        self.heading, self.count = Heading(len(order), order, left_out), len(self.source)
