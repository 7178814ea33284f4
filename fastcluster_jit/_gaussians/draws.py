"""Drawing rows from a mixture."""

import numpy as np

from .._data.memory import require_memory
from .._runtime.threads import default_thread_count, in_order
from .model import Gaussians

_PART = 2**18  # Entries. Each part has a generator of its own, so the rows do not depend on the threads.


def _noise(shape: tuple[int, int], dtype: np.dtype, rng: np.random.Generator, n_threads: int | None) -> np.ndarray:
    if shape[0] * shape[1] <= _PART:
        return rng.standard_normal(shape, dtype)
    noise = np.empty(shape, dtype)
    parts = np.array_split(noise.reshape(-1), 1 + noise.size // _PART)
    seeds = rng.integers(2**62, size=len(parts)).tolist()

    def fill(number: int) -> None:
        np.random.Generator(np.random.SFC64(seeds[number])).standard_normal(dtype=dtype, out=parts[number])

    list(in_order(fill, range(len(parts)), n_threads or default_thread_count()))
    return noise


def draw_rows(
    model: Gaussians, n_rows: int, dtype: np.dtype, rng: np.random.Generator, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows in the order of their components, and those components."""
    shape = n_rows, model.means.shape[1]
    require_memory(n_rows * (8 + shape[1] * dtype.itemsize), f"{n_rows:,} rows")
    counts = rng.multinomial(n_rows, model.weights / model.weights.sum())
    rows = _noise(shape, dtype, rng, n_threads)
    parts = np.split(rows, np.cumsum(counts)[:-1])
    for part, mean, factor in zip(parts, model.means, model.expanded_factors(), strict=True):
        np.add(model.kind.colour(part, factor), mean, out=part, casting="same_kind")
    return rows, np.repeat(np.arange(len(counts)), counts)
