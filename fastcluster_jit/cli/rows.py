"""The rows of FILE: held in memory if they are few enough, and otherwise read again for each pass."""

import argparse
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
lazy from tqdm import tqdm

import fastcluster_jit as fcj

from . import tell

MOST_BYTES_HELD = 2**28
_SAMPLE_BYTES = 2**26


def scan(arguments: argparse.Namespace, columns: list[str] | None) -> Any:
    options = {name: getattr(arguments, name) for name in ("header", "delimiter", "decimal", "skip_rows", "encoding")}
    return fcj.scan(arguments.file, columns, skip_text=True, **options)


def tell_omissions(file: str, heading: Any) -> None:
    if heading.left_out:
        tell("note", f"{file}: left out columns of text, or with no name: {', '.join(map(repr, heading.left_out))}.")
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
