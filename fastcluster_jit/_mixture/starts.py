"""First models for EM. Each comes from a partition of the rows by k-means."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._assignment.layouts import arrange
from .._centers.rules import means
from .._data.arrays import FLOAT64
from .._data.points import Points
from .._data.validation import uniform_affine
from .._distances.kernels.norms import squared_norm
from .._gaussians.model import Gaussians
from .._kmeans.refinement import Recipe
from .._kmeans.swap_estimates import Run
from .._seeding import plusplus
from .problem import MixtureProblem
from .steps import MixtureSteps

_TOL = 1e-3


class StartMethod(NamedTuple):
    seed: plusplus.Seeder
    lloyd_steps: int
    refinable: bool = False


class Given(NamedTuple):
    weights: np.ndarray | None
    means: np.ndarray | None
    covariances: np.ndarray | None

    def completed(self, problem: MixtureSteps, find: Callable[[], Gaussians]) -> Gaussians:
        """A first model, with whatever the user gave in place of what `find` would."""
        weights, means, covariances = self
        if weights is None or means is None or covariances is None:
            found = find()
            weights, means = found.weights if weights is None else weights, found.means if means is None else means
            covariances = found.covariances if covariances is None else covariances
        factors = problem.kind.factorise(covariances, problem.points.workers)
        return problem.repaired(Gaussians(problem.kind, weights, means, covariances.copy(), factors))


START_METHODS = {
    "kmeans": StartMethod(plusplus.plusplus_rows, 100, refinable=True),
    "k-means++": StartMethod(plusplus.plusplus_rows, 0),
    # Random responsibilities would put every mean at the centre of the data, where EM barely moves.
    "random": StartMethod(plusplus.random_rows, 10),
    "random_from_data": StartMethod(plusplus.random_rows, 0),
}


def partition_recipe(points: Points, n_clusters: int, max_iter: int, rng: np.random.Generator) -> Recipe:
    # The screen would save less here than it takes to compile.
    layout = arrange(points, squared_norm(points.has_gaps), n_clusters, screen=False)
    return Recipe(layout, n_clusters, means, True, _TOL, max_iter, rng)


def natural_affine(problem: MixtureSteps) -> np.ndarray:
    """Puts every column in its natural scale."""
    return np.column_stack([problem.scales.middles, 1 / problem.scales.typical])


class KMeansView:
    """A problem's rows in the user's own units, but for a power of two that keeps their squares in range."""

    def __init__(self, problem: MixtureProblem) -> None:
        self.points, self.scale = problem.lend_points(), problem.safe_scale
        if self.scale != 1:
            self.points = self.points.but(dtype=FLOAT64, affine=uniform_affine(self.scale, self.points.n_columns))

    def partition(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        """A label for each of the problem's positions, and the centres in its units."""
        index = self.points.index
        return run.source_labels()[index if len(index) else slice(None)], run.centers / np.float64(self.scale)


def first_partition(
    problem: MixtureProblem,
    n_components: int,
    method: StartMethod,
    centers: np.ndarray | None,
    refine: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The partition that `method` finds, or that of the rows nearest each of `centers`."""
    view = KMeansView(problem)
    recipe = partition_recipe(view.points, n_components, method.lloyd_steps, rng)
    if centers is not None:
        return view.partition(recipe.lloyd(centers * view.scale))
    begin = recipe.automatic if refine and method.refinable else recipe.plain
    return view.partition(recipe.finish(begin(method.seed)))
