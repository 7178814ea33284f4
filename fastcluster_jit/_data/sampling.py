"""Drawing rows in proportion to their weights."""

import numpy as np

from .points import Points

GOLDEN_RATIO = 0.6180339887498949  # Its multiples spread evenly from 0 to 1, and fall in step with no period.


def draw_by_weight(points: Points, uniforms: np.ndarray, ends: np.ndarray | None = None) -> np.ndarray:
    """The position in whose share of the total weight each number from 0 to 1 falls.

    A caller that draws many times passes `ends`, the running sum of the weights.
    """
    if not len(points.weights):
        return (uniforms * points.size).astype(np.intp)
    ends = np.cumsum(points.weights) if ends is None else ends
    return np.searchsorted(ends[:-1], uniforms * ends[-1], side="right")


def draw_evenly(points: Points, count: int, rng: np.random.Generator) -> np.ndarray:
    """A random position from each of `count` equal shares of the total weight."""
    return draw_by_weight(points, (np.arange(count) + rng.random(count)) / count)
