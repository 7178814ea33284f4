"""The checked parameters of a k-means fit, and the loops that they lead to."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._assignment.limits import InfeasibleError, SizeLimits, require_placeable
from .._assignment.small import SmallLayout
from .._centers.metrics import Metric
from .._centers.rules import CenterRule, means, medians
from .._data.arrays import as_array, as_parameter
from .._data.csr import Csr
from .._io.passes import Passes
from .._lloyd.fused import can_fuse
from .._lloyd.pass_lloyd import PassLloyd
from .._loop import Loop
from .._options import as_count, as_generator, as_non_negative, as_workers, choose
from .._runtime.threads import Workers
from .._seeding import plusplus
from .._seeding.pass_samples import draw_sample
from .._warn import warn
from .limited import LimitedSolver, limited_lloyd, limited_start
from .neighbours import suits_approximate_steps
from .problem import Clustering, Problem, Units, centers_dtype
from .refinement import REFINEMENTS, Recipe, Start
from .solver import ApproximateSolver, KMeansSolver, RefiningSolver

_SEEDERS = {"k-means++": plusplus.plusplus_rows, "random": plusplus.random_rows}
_SIDE_BY_SIDE_FROM = 300_000  # Products of rows, columns and clusters. With fewer, a start mostly holds Python's lock.


def as_start(centers: Any, name: str, n_clusters: int, n_columns: int) -> np.ndarray:
    shape: Any = getattr(centers, "shape", ())
    if len(shape) == 2 and shape != (n_clusters, n_columns):
        count = f"clusters, {n_clusters}" if shape[0] != n_clusters else f"features of the data, {n_columns}"
        raise ValueError(f"The shape of the initial centers {shape} from {name} does not match the number of {count}.")
    return as_parameter(centers, name, (n_clusters, n_columns))


def called_init(init: Any, matrix: Any, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    if isinstance(matrix, Csr):
        rows = matrix.matrix
    else:
        rows = matrix.view()
        rows.flags.writeable = False
    chosen = init(rows, n_clusters, random_state=np.random.RandomState(rng.integers(2**32)))
    return as_start(chosen, "the result of init", n_clusters, matrix.shape[1])


def _as_fixed(given: Any, metric: Metric, n_clusters: int, n_columns: int) -> np.ndarray | None:
    centers = as_array(given, "fixed_centers")
    if not centers.size:
        return None
    centers = as_parameter(centers, "fixed_centers", (len(centers) if centers.ndim == 2 else 1, n_columns))
    if len(centers) > n_clusters:
        raise InfeasibleError(
            f"fixed_centers has {len(centers)} rows, more than n_clusters={n_clusters}, which counts them."
        )
    if metric.unit_rows and not (centers if metric.chart is None else metric.chart.centers(centers)).any(axis=1).all():
        raise ValueError("A row of fixed_centers is zero, so it has no direction for the cosine metric.")
    return centers


def _count_starts(n_init: Any, init: Any, given: bool, n_random_starts: int) -> int:
    if isinstance(n_init, str) and n_init == "auto":
        return 1 if given or init == "k-means++" else n_random_starts
    n_starts = as_count(n_init, "n_init")
    if given and n_starts > 1:
        reason = f"Explicit initial center position passed: performing only one init, and not n_init={n_starts}."
        warn(reason, RuntimeWarning)
    return 1 if given else n_starts


class KMeansSettings(NamedTuple):
    n_clusters: int
    metric: Metric
    rule: CenterRule
    seeder: plusplus.Seeder | None  # Exactly one of these three is set.
    given_centers: np.ndarray | None
    users_init: Callable[..., Any] | None
    n_starts: int
    refinement: Callable[[Recipe, plusplus.Seeder], Start]
    tol: float
    max_iter: int
    rng: np.random.Generator
    workers: Workers
    fixed_centers: np.ndarray | None = None
    limits: SizeLimits | None = None

    @classmethod
    def checked(
        cls,
        n_columns: int,
        *,
        n_clusters: Any,
        metric: Metric,
        init: Any,
        n_init: Any,
        refine: Any,
        tol: Any,
        max_iter: Any,
        random_state: Any,
        n_threads: Any,
        center: Any = "auto",
        n_random_starts: int = 10,
        fixed_centers: Any = None,
        size_min: Any = None,
        size_max: Any = None,
    ) -> KMeansSettings:
        """From the parameters of `KMeans`, as the user gave them."""
        n_clusters = as_count(n_clusters, "n_clusters")
        named, refinement = isinstance(init, str | None), choose(refine, "refine", REFINEMENTS)
        given = not (named or callable(init))
        rules = {"auto": metric.center_rule, "mean": metric.center_rule if metric.unit_rows else means}
        rules |= {} if metric.unit_rows else {"median": medians}
        return cls(
            n_clusters=n_clusters,
            metric=metric,
            rule=choose(center, "center", rules),
            seeder=choose(init, "init", _SEEDERS) if named else None,
            given_centers=as_start(init, "init", n_clusters, n_columns) if given else None,
            users_init=init if callable(init) else None,
            n_starts=_count_starts(n_init, init, given, n_random_starts),
            refinement=Recipe.plain if given and refinement is Recipe.automatic else refinement,
            tol=as_non_negative(tol, "tol"),
            max_iter=as_count(max_iter, "max_iter"),
            rng=as_generator(random_state),
            workers=as_workers(n_threads),
            fixed_centers=None if fixed_centers is None else _as_fixed(fixed_centers, metric, n_clusters, n_columns),
            limits=SizeLimits.checked(size_min, size_max, n_clusters),
        )

    @property
    def descends(self) -> bool:
        """Whether no iteration can raise the cost."""
        return self.rule is self.metric.center_rule and not self.metric.norm.is_opaque

    @property
    def is_constrained(self) -> bool:
        return self.limits is not None or self.fixed_centers is not None

    @property
    def is_thorough(self) -> bool:
        return self.refinement is Recipe.thorough

    def problem(self, X: np.ndarray, weights: np.ndarray | None) -> Problem:
        return Problem(
            X,
            weights,
            self.metric,
            self.n_clusters,
            self.workers,
            self.given_centers,
            self.limits is not None,
            self.fixed_centers,
        )

    def recipe(self, problem: Problem) -> Recipe:
        rule = problem.rule(self.rule)
        return Recipe(problem.layout, self.n_clusters, rule, self.descends, self.tol, self.max_iter, self.rng)

    def loop(self, X: np.ndarray, weights: np.ndarray | None) -> Loop[Clustering]:
        problem = self.problem(X, weights)
        recipe = self.recipe(problem)

        seed = self._seeder(problem, X)

        def solver(recipe: Recipe) -> KMeansSolver:
            if self.limits is not None:
                return self._limited_solver(problem, recipe, seed, self.limits)
            if self.refinement is Recipe.automatic and self.tol > 0 and recipe.takes_approximate_steps(seed):
                return ApproximateSolver(problem, recipe)
            return RefiningSolver(problem, recipe, self.refinement(recipe, seed))

        recipes, n_threads = [recipe] * self.n_starts, 1
        if self._starts_are_independent(problem):
            # The first is the one that a single start would be, and none depends on the threads.
            entropy = copy.deepcopy(self.rng).integers(2**62, size=2).tolist()
            recipes[1:] = [recipe._replace(rng=np.random.default_rng([*entropy, at])) for at in range(1, self.n_starts)]
            # Iterations outside the fused kernel mostly hold Python's lock.
            fuses = can_fuse(problem.layout.points, problem.metric.norm, recipe.rule, self.n_clusters)
            n_threads = self.workers.n_threads if fuses else 1
        return Loop([functools.partial(solver, recipe) for recipe in recipes], self.max_iter, n_threads)

    def _seeder(self, problem: Problem, X: np.ndarray) -> plusplus.Seeder:
        def users_centers(layout: Any, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
            given = self.given_centers
            return problem.from_user(called_init(self.users_init, X, n_clusters, rng) if given is None else given)

        seed = self.seeder or users_centers
        if self.fixed_centers is None:
            return seed
        fixed = problem.from_user(self.fixed_centers).astype(problem.points.dtype)
        if seed is plusplus.plusplus_rows:
            return functools.partial(plusplus.plusplus_around, fixed)
        return lambda *arguments: np.concatenate([fixed, seed(*arguments)[len(fixed) :]])

    def _limited_solver(
        self, problem: Problem, recipe: Recipe, seed: plusplus.Seeder, given: SizeLimits
    ) -> LimitedSolver:
        require_placeable(problem.zero_row_weight)
        points = recipe.layout.points
        limits = given.for_rows(points)
        if self.refinement is Recipe.plain:
            return LimitedSolver(problem, limited_lloyd(recipe, points.copied(), limits, recipe.plain(seed).centers))
        start = recipe.loosened().automatic(seed)
        centers = start.centers if start.search is None else recipe.loosened().finish(start).centers
        return LimitedSolver(problem, limited_start(recipe, limits, centers, self.is_thorough))

    def _starts_are_independent(self, problem: Problem) -> bool:
        """Each start of a small problem keeps one thread busy. A user's function may not be safe to call from two."""
        if self.n_starts == 1 or self.seeder is None or not isinstance(problem.layout, SmallLayout):
            return False
        return problem.points.size * problem.points.n_columns * self.n_clusters >= _SIDE_BY_SIDE_FROM

    def pass_loop(self, given: Passes, weighted: bool) -> Loop[Clustering]:
        """Starts and searches run on a sample of all the blocks. The best then converges on every row."""
        metric, centers = self.metric, self.given_centers
        if centers is not None and self.fixed_centers is not None:
            centers = np.concatenate([self.fixed_centers, centers[len(self.fixed_centers) :]])
        dtype = centers_dtype(np.empty(0, given.source_dtype), metric, self.fixed_centers)
        metric = metric.for_rows(given.n_columns, dtype)
        known = self.fixed_centers if centers is None else centers
        passes, scale = given.but(dtype=dtype).in_range(known if metric.chart is None else None)
        automatic = self.refinement is Recipe.automatic and self.seeder is plusplus.plusplus_rows
        # With many centres a pass is dear, so the sample is large and the passes are few.
        many = automatic and suits_approximate_steps(metric.norm, passes.size, passes.n_columns, self.n_clusters)
        if centers is None or self.is_thorough:
            sample = draw_sample(passes, metric.norm, self.n_clusters, self.rng, large=many)
            centers = self.loop(*sample).run().solver.model().centers
        units = Units(metric, passes, scale, dtype, weighted, passes.zero_row_weight, self.fixed_centers)
        arguments = passes, metric.norm, units.rule(self.rule), units.from_user(centers), self.tol, self.descends
        return Loop(
            [lambda: KMeansSolver(units, PassLloyd(*arguments, least_gain=many * self.tol**0.5))], self.max_iter
        )
