"""First models for EM. Each comes from a partition of the rows, with columns in their natural scales."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._kernels.norms import Squared
from .._models.centers import means
from .._models.gaussians import Gaussians
from .._sources.arrays import FLOAT64
from .._sources.vetting import overflows
from . import seeding
from .em import MixtureProblem
from .layouts import Layout, arrange
from .lloyd import Lloyd
from .loop import Loop

Seeder = Callable[[Layout, int, np.random.Generator], np.ndarray]


class StartMethod(NamedTuple):
    seed: Seeder
    lloyd_steps: int


class Given(NamedTuple):
    weights: np.ndarray | None
    means: np.ndarray | None
    covariances: np.ndarray | None


START_METHODS = {
    "kmeans": StartMethod(seeding.plusplus_rows, 100),
    "k-means++": StartMethod(seeding.plusplus_rows, 0),
    # Random responsibilities would put every mean at the centre of the data, where EM barely moves.
    "random": StartMethod(seeding.random_rows, 10),
    "random_from_data": StartMethod(seeding.random_rows, 0),
}


def _partition(
    problem: MixtureProblem, method: StartMethod, given_means: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A label for each position, and the centres in the data's own units."""
    middles, typical, _ = problem.scales
    scales = typical if problem.kind.scale_free else np.full_like(typical, np.median(typical))
    points = problem.lend_points().but(affine=np.column_stack([middles, 1 / scales]))
    layout = arrange(points.but(dtype=FLOAT64) if overflows(points) else points, Squared(), problem.n_components)
    centers = (
        method.seed(layout, problem.n_components, rng) if given_means is None else (given_means - middles) / scales
    )
    lloyd = Lloyd(layout, means, centers, tol=1e-4)
    Loop(lambda: lloyd, 1, method.lloyd_steps if given_means is None else 0).finish()
    return lloyd.source_labels()[points.index if len(points.index) else slice(None)], lloyd.centers * scales + middles


def _from_partition(problem: MixtureProblem, labels: np.ndarray, centers: np.ndarray) -> tuple[Gaussians, np.ndarray]:
    unit_factors = np.zeros(problem.kind.shape(*centers.shape))
    problem.kind.diagonals(unit_factors)[:] = 1
    outline = Gaussians(problem.kind, np.full(len(centers), 1 / len(centers)), centers, unit_factors)
    return problem.update(outline, labels)[:2]


def first_model(
    problem: MixtureProblem, method: StartMethod, given: Given, rng: np.random.Generator
) -> tuple[Gaussians, np.ndarray]:
    """A model and its covariances, with whatever the user gave in place of what `method` finds."""
    weights, centers, covariances = given
    if weights is None or centers is None or covariances is None:
        found, found_covariances = _from_partition(problem, *_partition(problem, method, centers, rng))
        weights, centers = found.weights if weights is None else weights, found.means if centers is None else centers
        covariances = found_covariances if covariances is None else covariances
    factors = problem.kind.factorise(covariances, problem.points.workers)
    return Gaussians(problem.kind, weights, centers, factors), covariances
