"""Rows with gaps under a mixture. Complete rows take the usual kernels, which are quicker."""

from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import FLOAT64
from .._data.kernels.rows import TILE
from .._data.points import NO_INDEX, SMALL, Points, ceil_div
from .._runtime.buffers import aligned_zeros
from .kernels import gaps as kernels
from .kernels.gaps import LANES, ExpectWithGaps, GapMoments, RowResults

_NO_RESULTS = RowResults(np.empty(0), NO_INDEX, np.empty((0, 0)), np.empty((0, 0)))
_MOST_STEPS_PER_CHUNK = 5 * 10**7


class Patterns(NamedTuple):
    """Positions, by whether their rows have gaps."""

    complete: np.ndarray
    incomplete: np.ndarray  # Those of one pattern are neighbours, if that was asked for.
    most_gaps: int

    @classmethod
    def of(cls, points: Points, grouped: bool) -> Patterns:
        step, marks = ceil_div(2**18, points.n_columns), np.sin(np.arange(points.n_columns) ** 2.0 + 1) + 2
        keys, most_gaps = np.empty(points.size), 0
        for start in range(0, points.size, step):
            flags = np.isnan(points.slab(start, start + step).gather_all())
            np.einsum("nd,d->n", flags, marks, out=keys[start : start + step])
            most_gaps = max(most_gaps, int(flags.sum(axis=1).max()) if grouped else 0)
        incomplete = np.flatnonzero(keys)
        return cls(
            np.flatnonzero(keys == 0),
            incomplete[keys[incomplete].argsort(kind="stable")] if grouped else incomplete,
            most_gaps,
        )


def _by_lanes(values: np.ndarray) -> np.ndarray:
    """Components go along a last axis, in groups. The first one pads the last group."""
    n_groups = ceil_div(len(values), LANES)
    padded = np.concatenate([values, values[[0] * (n_groups * LANES - len(values))]])
    grouped = aligned_zeros((n_groups, *values.shape[1:], LANES))
    grouped[:] = np.moveaxis(padded.reshape(n_groups, LANES, *values.shape[1:]), 1, -1)
    return grouped


def _by_components(slots: np.ndarray, count: int) -> np.ndarray:
    total = np.moveaxis(slots.sum(axis=0), -1, 1)
    return total.reshape(-1, *total.shape[2:])[:count]


def _components(model: Any, anchors: np.ndarray, points: Points) -> Any:
    factors = np.asarray(model.expanded_factors(), np.float64)
    scales = model.kind.diagonals(factors)
    terms = _by_lanes(
        np.stack([model.means, anchors, scales, scales**-2, kernels.LOG_2_PI - 2 * np.log(scales)], axis=2)
    )
    if not model.kind.dense:
        return kernels.IndependentColumns(terms)
    precisions = model.kind.expand(model.kind.precisions(model.factors, points.workers), *model.means.shape)
    return kernels.CorrelatedColumns(terms, _by_lanes(factors.swapaxes(1, 2)), _by_lanes(precisions))


def _run(
    points: Points, most_gaps: int, model: Any, anchors: np.ndarray, labels: np.ndarray, results: RowResults
) -> GapMoments:
    (n_components, n_columns), n_groups = anchors.shape, ceil_div(len(anchors), LANES)
    height = n_columns if model.kind.dense else 1
    steps_per_row = 60 + 4 * n_groups * n_columns * (2 + height / 2)
    affordable = max(2, 4 * SMALL // (8 * n_groups * LANES * n_columns * height))
    n_slots = max(1, min(16, affordable, int(points.size * steps_per_row) // 400_000, points.n_tiles))
    chunk_tiles = min(ceil_div(points.n_tiles, n_slots), int(_MOST_STEPS_PER_CHUNK / (TILE * steps_per_row)) + 1)
    shapes = (), (n_groups,), (n_groups, n_columns), (n_groups, height, n_columns)
    task = ExpectWithGaps(
        rows=points.rows,
        weights=points.weights,
        components=_components(model, anchors, points),
        log_weights=np.pad(model.logs_of_weights(), (0, n_groups * LANES - n_components), constant_values=-np.inf),
        labels=labels,
        most_gaps=most_gaps,
        chunk_size=TILE * chunk_tiles,
        moments=GapMoments(*(aligned_zeros((n_slots, *shape, LANES)) for shape in shapes)),
        results=results,
    )
    points.run(task, task.chunk_size, steps_per_row, wave=n_slots)
    return task.moments


def sums_with_gaps(
    points: Points, most_gaps: int, model: Any, anchors: np.ndarray, labels: np.ndarray
) -> tuple[Any, ...]:
    """The fields of `Totals`, for float64 rows."""
    objectives, *parts = _run(points, most_gaps, model, anchors, labels, _NO_RESULTS)
    weights, sums, squares = (_by_components(part, len(anchors)) for part in parts)
    return (
        objectives.sum(axis=0)[:2],
        points.total_weight,
        weights,
        sums,
        squares if model.kind.dense else squares[:, 0],
    )


def results_with_gaps(points: Points, model: Any, table: bool, imputes: bool) -> tuple[np.ndarray, RowResults]:
    """The positions of the rows that have gaps, and their results."""
    _, positions, most_gaps = Patterns.of(points, model.kind.dense)
    count, (n_components, n_columns) = len(positions), model.means.shape
    results = RowResults(
        np.empty(count),
        np.empty(count, np.int32),
        np.empty((count * table, n_components)),
        np.empty((count * imputes, n_columns)),
    )
    if count:
        _run(points.but(dtype=FLOAT64).take(positions), most_gaps, model, model.means, NO_INDEX, results)
    return positions, results
