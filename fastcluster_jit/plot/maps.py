"""Rows, with the clusters or components that a model sees in them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike

from .._data.arrays import as_matrix
from .._data.csr import Csr
from .._data.sparse_points import as_points
from .._estimators.centers import CenterEstimator
from .._estimators.gaussians import MixtureEstimator
from .._io.survey import has_gaps
from .._options import as_workers
from .._printable import printable
from .canvas import axes_or_new, draw_histogram, draw_rows, frame_of, palette, show_image
from .projection import Plane, plane_for

_GRID = 600, 800
_MOST_NUMBERS = 100
_GLOBE = Plane(np.eye(2)[::-1], ["longitude", "latitude"])


class _Scene(NamedTuple):
    ax: Axes
    plane: Plane
    centers: np.ndarray  # In the plane.
    colours: np.ndarray
    frame: np.ndarray


def _unit_rows(matrix: Any) -> Any:
    points = as_points(matrix, as_workers(None), unit=True)
    return matrix.with_values(points.rows) if isinstance(matrix, Csr) else points.gather_all()


def _is_geographic(model: Any) -> bool:
    return isinstance(model, CenterEstimator) and model._metric().is_curved


def _scene(model: Any, X: Any, ax: Axes | None, names: Sequence[str] | None) -> _Scene:
    """Draws the rows and the centres."""
    if not isinstance(model, CenterEstimator | MixtureEstimator):
        raise ValueError(f"model must be a fitted estimator of fastcluster_jit, not {model!r}.")
    if hasattr(model, "categories_"):
        raise ValueError("Categories have no place in a plane. Use profiles.")
    matrix = model._matrix_like_fit(X)
    labels, n_columns = model._memberships(matrix), matrix.shape[1]
    matrix = model._imputed(matrix) if has_gaps(matrix) else matrix
    names = getattr(model, "feature_names_in_", None) if names is None else names
    if names is not None and len(names) != n_columns:
        raise ValueError(f"names must name {n_columns} columns, not {len(names)}.")
    scales: Any = 1.0
    by_direction = False
    if isinstance(model, MixtureEstimator):
        centers, variances = model.means_, model._kind().diagonals(_covariances(model))
        scales = np.sqrt(model.weights_ @ variances)
    else:
        centers, metric = model._centers(), model._metric()
        by_direction, scales = metric.unit_rows and metric.chart is None, getattr(model, "column_scales_", 1.0)
        matrix = _unit_rows(matrix) if by_direction and n_columns > 2 else matrix
    plane = _GLOBE if _is_geographic(model) else plane_for(centers, matrix, scales, names)
    places, centers, colours = plane.places(matrix), plane.places(centers), palette(len(centers))
    if by_direction and n_columns <= 2:
        centers = centers * np.median(np.linalg.norm(places, axis=1))  # Only their directions mean anything.
    ax, frame = axes_or_new(ax), frame_of(places, centers)
    if n_columns == 1:
        draw_histogram(ax, places[:, 0], labels, colours, frame[0])
    else:
        draw_rows(ax, places, labels, colours, frame)
        ax.set_ylim(*frame[1])
    heights, size = np.zeros(len(centers)) if n_columns == 1 else centers[:, 1], np.clip(2500 / len(centers), 4, 80)
    ax.scatter(centers[:, 0], heights, size, "black", marker="X", ec="white", lw=size / 90, zorder=4, clip_on=False)
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for number, place in enumerate(zip(centers[:, 0], heights, strict=True) if len(centers) <= _MOST_NUMBERS else ()):
        ax.annotate(str(number), place, (5, 4), textcoords="offset points", weight="bold", path_effects=halo, zorder=5)
    ax.set_xlim(*frame[0])
    ax.set_xlabel(printable(str(plane.titles[0])), parse_math=False)
    ax.set_ylabel(printable(str([*plane.titles, "density"][1])), parse_math=False)
    return _Scene(ax, plane, centers, colours, frame)


def _draw_boundaries(model: Any, scene: _Scene) -> None:
    """They are found by asking the model about a grid, so they are right for every metric and estimator."""
    counts = _GRID[::-1][: len(scene.frame)]
    steps = [low + (high - low) * (np.arange(n) + 0.5) / n for (low, high), n in zip(scene.frame, counts, strict=True)]
    grid = np.stack(np.meshgrid(*steps), axis=-1)
    labels = model._labels(as_matrix(grid.reshape(-1, len(steps)))).reshape(grid.shape[:-1])
    if len(steps) == 1:
        crossings = steps[0][1:][labels[1:] != labels[:-1]]
        scene.ax.vlines(crossings, 0, 1, "0.25", linewidth=0.8, transform=scene.ax.get_xaxis_transform())
        return
    edges = np.zeros(_GRID, bool)
    edges[1:] = labels[1:] != labels[:-1]
    edges[:, 1:] |= labels[:, 1:] != labels[:, :-1]
    tints = np.column_stack([scene.colours, np.full(len(scene.colours), 0.09)])
    image = (255 * tints).astype(np.uint8)[labels]
    image[edges] = 40, 40, 40, 255
    show_image(scene.ax, image, scene.frame, 2)


def clusters(model: Any, X: ArrayLike, *, ax: Axes | None = None, names: Sequence[str] | None = None) -> Axes:
    """Draw the rows in their clusters' colours, the numbered centres, and the boundaries that `predict` follows.

    Parameters
    ----------
    model : any fitted estimator of this library
    X : array or sparse matrix of shape (n_samples, n_features)
        One column gives a histogram. More than two are projected onto the plane that spreads the
        centres most, where boundaries would mislead and are left out. So they are under size limits, and on the map
        that a geographic model gives. Rows with gaps are drawn where `impute` puts them.
    ax : Axes, default=None
    names : sequence of str, default=None
        The columns' names. None is those of the fit.
    """
    scene = _scene(model, X, ax, names)
    if _is_geographic(model):
        scene.ax.set_aspect(1 / max(np.cos(np.radians(scene.frame[1].mean())), 0.2))
    elif scene.plane.basis is None and not getattr(model, "_has_limits", False):
        _draw_boundaries(model, scene)
    return scene.ax


def _covariances(model: Any) -> np.ndarray:
    return model._kind().expand(np.asarray(model.covariances_, np.float64), *model.means_.shape)


def ellipses(model: Any, X: ArrayLike, *, ax: Axes | None = None, names: Sequence[str] | None = None) -> Axes:
    """Draw the rows, and each component's ellipses at one and two standard deviations. Light components are faint.

    It takes what `clusters` takes, for a mixture. One column gives a histogram under the components' densities.
    """
    if not isinstance(model, MixtureEstimator):
        raise ValueError(f"ellipses draws a mixture, not {model!r}. Use clusters.")
    ax, plane, means, colours, frame = _scene(model, X, ax, names)
    covariances, weights = plane.covariances(_covariances(model)), model.weights_
    if means.shape[1] == 1:
        steps, variances = np.linspace(frame[0, 0], frame[0, 1], 800), covariances[:, 0]
        curves = weights[:, None] * np.exp(-((steps - means) ** 2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)
        for curve, colour in zip(curves, colours, strict=True):
            ax.plot(steps, curve, color=0.7 * colour)
        ax.plot(steps, curves.sum(axis=0), "k--", linewidth=1)
        return ax
    variances, axes = np.linalg.eigh(covariances)
    angles = np.linspace(0, 2 * np.pi, 100)
    rims = np.column_stack([np.cos(angles), np.sin(angles)]) @ (axes * np.sqrt(variances.clip(0))[:, None]).mT
    inks = np.column_stack([0.55 * colours, np.clip(np.sqrt(4 * weights / weights.max()), 0.1, 1)])
    for deviations, width in ((1, 1.6), (2, 0.9)):
        lines = LineCollection(list(means[:, None] + deviations * rims), colors=inks, linewidths=width, zorder=3)
        ax.add_collection(lines, autolim=False)
    return ax
