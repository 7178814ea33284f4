"""Fits every problem of a batch: side by side in one kernel, or by the general engine where that cannot."""

import copy
from typing import NamedTuple

import numpy as np

from .._assignment.prediction import unit_centers
from .._centers.kernels.recenter import GIVEN, MEAN, UNIT_MEAN
from .._data.arrays import FLOAT64, at_least, require_weight
from .._data.memory import require_memory
from .._data.points import NO_INDEX
from .._data.validation import SAFE_RANGE
from .._distances.costs import rounding_margin
from .._kmeans.kernels.swap_estimates import MOST_ROUNDS
from .._kmeans.refinement import Recipe
from .._kmeans.settings import KMeansSettings
from .._lloyd.kernels.fused import NoPlacer
from .._options import count_weighted
from .._seeding.plusplus import default_trials, plusplus_rows
from .inputs import Batch, naming
from .kernels.fit import CONVERGED, LEFT_UNDONE, UNCONVERGED, FitEach
from .kernels.steps import MedianPlacer, Steps

_MOST_PRODUCTS = 2**28  # Of rows, clusters and columns. With more, the general engine's pruning and threads win.
_NO_LAYOUT = np.empty(0, np.int64)


class Fits(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray  # For every row.
    inertias: np.ndarray
    outcomes: np.ndarray


def _steps(settings: KMeansSettings, centers: np.ndarray) -> Steps:
    norm, margin = settings.metric.norm, rounding_margin(centers)
    if norm.has_scatter:
        return Steps(norm, UNIT_MEAN if settings.metric.unit_rows else MEAN, NoPlacer(), margin, _NO_LAYOUT, NO_INDEX)
    return Steps(norm, GIVEN, MedianPlacer(_NO_LAYOUT, NO_INDEX), margin, _NO_LAYOUT, NO_INDEX)


def _fit_in_kernel(batch: Batch, weights: np.ndarray, settings: KMeansSettings, fits: Fits) -> None:
    n_clusters, dtype, metric, rng = settings.n_clusters, batch.dtype, settings.metric, copy.deepcopy(settings.rng)
    uniforms = rng.random((settings.n_starts if settings.seeder else 0, n_clusters, default_trials(n_clusters)))
    swap_uniforms = rng.random((MOST_ROUNDS * (settings.refinement is Recipe.automatic), n_clusters))
    for slab in batch.slabs(dtype, metric.unit_rows):
        task = FitEach(
            problems=slab.problems,
            weights=weights[slab.rows],
            steps=_steps(settings, fits.centers[0]),
            limits=np.array(SAFE_RANGE[dtype], dtype).view(f"i{dtype.itemsize}"),
            least_cost=SAFE_RANGE[dtype][0] ** 2,
            uniforms=uniforms,
            swap_uniforms=swap_uniforms,
            tol=settings.tol if metric.norm.has_scatter else 0.0,  # An outlier would loosen the rule for medians.
            max_iter=settings.max_iter,
            centers=fits.centers[slab.numbers],
            labels=fits.labels[slab.rows],
            losses=fits.inertias[slab.numbers],
            outcomes=fits.outcomes[slab.numbers],
        )
        settings.workers.run(task, len(task.losses), len(task.labels) * (200 + n_clusters * batch.n_columns / 2))
    fits.inertias[:] *= metric.cost_factor


def _fit_alone(X: np.ndarray, weights: np.ndarray | None, settings: KMeansSettings) -> Fits:
    if weights is not None:
        require_weight(weights.max())
    n_clusters, given = min(settings.n_clusters, count_weighted(X, weights)), settings.given_centers
    settings = settings._replace(n_clusters=n_clusters, given_centers=None if given is None else given[:n_clusters])
    solver = settings._replace(rng=copy.deepcopy(settings.rng)).loop(X, weights).run().solver
    centers, labels, _, inertia, _ = solver.model()
    return Fits(centers, labels, np.array(inertia), np.array(CONVERGED if solver.converged else UNCONVERGED))  # type: ignore[arg-type]


def _first_centers(batch: Batch, settings: KMeansSettings, starts: np.ndarray, fits: Fits) -> None:
    """Starts that are out of range, or have no direction, are left to the general engine."""
    rows = starts.reshape(-1, batch.n_columns)
    magnitudes = np.abs(starts).max(axis=2)
    if settings.metric.unit_rows:
        fits.centers[:], unusable = (
            unit_centers(rows, batch.dtype, settings.workers).reshape(starts.shape),
            magnitudes == 0,
        )
    else:
        unusable = magnitudes > SAFE_RANGE[batch.dtype][1]
        fits.centers[:] = np.where(unusable[..., None], 0, starts)
    fits.outcomes[unusable.any(axis=1)] = LEFT_UNDONE


def fit_each(batch: Batch, weights: np.ndarray, settings: KMeansSettings, starts: np.ndarray | None) -> Fits:
    shape = len(batch.sizes), settings.n_clusters, batch.n_columns
    require_memory(8.0 * shape[0] * shape[1] * shape[2] + 4.0 * batch.ends[-1], f"Centres of shape {shape}")
    outcomes = np.where(batch.sizes * float(shape[1] * shape[2]) > _MOST_PRODUCTS, LEFT_UNDONE, CONVERGED)
    fits = Fits(
        np.zeros(shape, FLOAT64 if settings.metric.is_curved else batch.dtype),
        np.empty(batch.ends[-1], np.int32),
        np.zeros(shape[0]),
        outcomes,
    )
    if starts is not None and settings.metric.chart is None:
        _first_centers(batch, settings, starts, fits)
    usual_start = settings.seeder is plusplus_rows or starts is not None
    if (
        usual_start
        and settings.metric.chart is None
        and settings.descends
        and not settings.is_thorough
        and not outcomes.all()
    ):
        _fit_in_kernel(batch, weights, settings, fits)
    else:
        outcomes[:] = LEFT_UNDONE
    for problem in np.flatnonzero(outcomes == LEFT_UNDONE).tolist():
        rows, own = batch.rows_of(problem), settings._replace(given_centers=None if starts is None else starts[problem])
        with naming(problem):
            X = batch.parts[problem]
            X = X.astype(batch.dtype) if batch.is_ragged and X.dtype != batch.dtype else X
            centers, fits.labels[rows], fits.inertias[problem], outcomes[problem] = _fit_alone(
                X, weights[rows] if len(weights) else None, own
            )
        fits.centers[problem] = centers[at_least(len(centers), shape[1])]
    settings.rng.random()  # A generator that the caller keeps gives other fits next time.
    return fits
