"""Axes, colours, and rows drawn in a time that hardly grows with their number."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_rgba_array
lazy from matplotlib import pyplot

_MOST_MARKERS = 20_000
_CELLS = 320, 420
_FIRST_COLOURS = "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #17becf #bcbd22 #7f7f7f"


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    return pyplot.subplots(layout="constrained")[1]


def palette(count: int) -> np.ndarray:
    """Steps of the golden ratio keep the hues of nearby numbers apart."""
    numbers = np.arange(count)
    tones = np.column_stack([(0.69 + numbers * 0.618034) % 1, 0.9 - 0.2 * (numbers % 3), 0.65 + 0.25 * (numbers % 2)])
    return np.concatenate([to_rgba_array(_FIRST_COLOURS.split())[:, :3], hsv_to_rgb(tones)])[:count]


def frame_of(*point_sets: np.ndarray) -> np.ndarray:
    """The low and the high edge along each axis, with a margin."""
    ends = np.array([[(column.min(), column.max()) for column in points.T] for points in point_sets], np.float64)
    low, high = ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)
    margin = np.where(high > low, 0.04 * (high - low), np.maximum(np.abs(low), 1) / 2)
    return np.column_stack([low - margin, high + margin])


def cells_of(values: np.ndarray, edges: np.ndarray, count: int) -> np.ndarray:
    return np.minimum(((values - edges[0]) * (count / (edges[1] - edges[0]))).astype(np.intp), count - 1)


def show_image(ax: Axes, image: np.ndarray, frame: np.ndarray, zorder: float) -> None:
    (left, right), (bottom, top) = frame
    ax.imshow(image, origin="lower", extent=(left, right, bottom, top), aspect="auto", zorder=zorder)


def draw_rows(ax: Axes, places: np.ndarray, labels: np.ndarray, colours: np.ndarray, frame: np.ndarray) -> None:
    """Many rows become an image, whose cells darken with their count. A lone outlier still shows."""
    if len(places) <= _MOST_MARKERS:
        size = np.clip(12_000 / len(places), 2, 18)
        ax.scatter(places[:, 0], places[:, 1], size, colours[labels], lw=0, alpha=0.75, rasterized=size < 6)
        return
    height, width = _CELLS
    cells = cells_of(places[:, 1], frame[1], height) * width + cells_of(places[:, 0], frame[0], width)
    counts = np.bincount(cells, minlength=height * width)
    channels = [np.bincount(cells, shades[labels], len(counts)) / np.maximum(counts, 1) for shades in colours.T]
    opacity = (counts > 0) * (0.45 + 0.55 * np.log(np.maximum(counts, 1)) / np.log(counts.max(initial=2)))
    show_image(ax, np.column_stack([*channels, opacity]).clip(0, 1).reshape(height, width, 4), frame, 1)


def draw_histogram(ax: Axes, values: np.ndarray, labels: np.ndarray, colours: np.ndarray, edges: np.ndarray) -> None:
    """Bars of density, each in the colour of the cluster that most of its rows have."""
    n_bars = int(np.clip(2 * np.sqrt(len(values)), 20, 200))
    cells, width = cells_of(values, edges, n_bars) * len(colours) + labels, (edges[1] - edges[0]) / n_bars
    counts = np.bincount(cells, minlength=n_bars * len(colours)).reshape(n_bars, -1)
    heights, lefts = counts.sum(axis=1) / (len(values) * width), edges[0] + width * np.arange(n_bars)
    ax.bar(lefts, heights, width, align="edge", color=colours[counts.argmax(axis=1)], alpha=0.7, linewidth=0)
