"""The rows of FILE: held in memory if they are few enough, and otherwise read again for each pass."""

import argparse
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
lazy from tqdm import tqdm

import fastcluster_jit as fcj

from . import tell

MOST_BYTES_HELD = 2**28
_SAMPLE_BYTES = 2**26
_FEWEST_COUNTED = 8
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|index|key)$)|[a-z](Id|ID)$")


def scan(arguments: argparse.Namespace, columns: list[str] | None) -> Any:
    options = {name: getattr(arguments, name) for name in ("header", "delimiter", "decimal", "skip_rows", "encoding")}
    return fcj.scan(arguments.file, columns, skip_text=True, **options)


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


def without_identifiers(stream: Any, file: str) -> Any:
    """Leaves out what would decide a fit and means nothing: row numbers, and whatever stands beside vectors."""
    stream = stream._preferring_vectors()
    if file.lower().endswith(".npy"):
        return stream
    rows = next(iter(stream))
    names = stream.heading().names or [""] * rows.shape[1]
    found = [at for at, name in enumerate(names) if _identifies_rows(rows[:, at], name)]
    return stream._without(found) if len(found) < len(names) else stream


def tell_omissions(file: str, heading: Any) -> None:
    if heading.left_out:
        names = ", ".join(map(repr, heading.left_out))
        tell("note", f"{file}: left out columns that hold text, identify rows or have no name: {names}. See --columns.")
    if heading.n_title_lines:
        tell("note", f"{file}: passed over {heading.n_title_lines} line(s) of title above the table.")


def counted(blocks: Iterable[np.ndarray], title: str) -> Iterable[np.ndarray]:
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

    def __init__(self, stream: Any) -> None:
        self.stream, self.heading, self.count = stream, stream.heading(), 0
        held, n_bytes = [], 0
        for block in counted(stream, "reading"):
            self.count, n_bytes = self.count + len(block), n_bytes + block.nbytes
            held.append(block)
            if n_bytes > MOST_BYTES_HELD:
                held.clear()
        self.source = np.concatenate(held) if held else stream

    def sample(self, seed: int) -> np.ndarray:
        """Every row if they are held, and otherwise an even share of each block."""
        if isinstance(self.source, np.ndarray):
            return self.source
        share, rng = _SAMPLE_BYTES / (8 * self.heading.n_columns * self.count), np.random.default_rng(seed)
        return np.concatenate([block[rng.random(len(block)) < share] for block in self.stream])
