"""Better starts for EM, found by contests between short runs on a sample."""

import heapq
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from .._kernels.norms import Squared
from .._models.covariances import COVARIANCE_TYPES
from .._models.gaussians import Gaussians
from .._models.moments import Statistics
from .._sources.points import Points
from .coresets import as_sample, draw_coreset
from .em import EM
from .mixture_problem import MixtureProblem
from .mixture_starts import START_METHODS, NaturalScales, StartMethod, partition_recipe

MixtureSearch = Callable[[MixtureProblem, Gaussians, np.random.Generator], Gaussians]

_MOST_SPHERED_COLUMNS = 32  # In more, sphering drowns the few directions that part the clusters.
_TIGHT_TOL = 1e-8


class _Contest:
    def __init__(self, problem: MixtureProblem, n_components: int, size: int, rng: np.random.Generator) -> None:
        points, self._n_components, self._rng = problem.points, n_components, rng
        size = max(size, 64 * n_components)
        if points.size > 2 * size:
            sample = as_sample(points, *draw_coreset(NaturalScales(problem).points, Squared(), n_components, size, rng))
            problem = problem.on(sample)
        self.problem = problem
        self._rows, self._weights = problem.points.gather_all().astype(np.float64), problem.points.weights

    def view(self, covariance_type: str) -> Points:
        """The rows, whitened as one component of that type would whiten them."""
        whole = self.problem.on(self.problem.points)
        whole.kind = COVARIANCE_TYPES[covariance_type]
        model = whole.from_partition(np.zeros(len(self._rows), np.int32), self._rows[:1])
        offsets = self._rows - model.means
        factor = model.expanded_factors()[0]
        rows = np.einsum("ni,ij->nj", offsets, factor) if whole.kind.dense else offsets * factor
        weights = self._weights if len(self._weights) else None
        return Points(rows.astype(self.problem.points.dtype), self.problem.points.workers, source_weights=weights)

    def start(self, view: Points, method: StartMethod) -> Gaussians:
        recipe = partition_recipe(view, self._n_components, min(method.lloyd_steps, 20), self._rng)
        labels = recipe.finish(recipe.plain(method.seed)).source_labels()
        members = np.zeros(self._n_components, np.intp)
        members[labels] = np.arange(len(labels))
        return self.problem.from_partition(labels, self._rows[members])

    def run(self, model: Gaussians, max_iter: int) -> EM:
        return EM(self.problem, model, _TIGHT_TOL, accelerate=True).run(max_iter)

    def rank(self, run: EM) -> tuple[int, float]:
        """Less is better. A component that has shrunk onto a few rows, or onto a plane, buys likelihood falsely."""
        model, problem = run.gaussians, self.problem
        variances = model.kind.diagonals(model.expanded_factors()) ** -2
        floors = problem.scales.floors if model.kind.scale_free else problem.scales.floors.mean()
        flat = (variances < 20 * np.maximum(floors, problem.floors)).any(axis=1)
        thin = (variances < 5e-3 * np.einsum("k,kd->d", model.weights, variances)).any(axis=1)
        support = model.weights * len(self._rows) / (model.means.shape[1] + 1 if model.kind.dense else 2)
        return int(np.count_nonzero(flat | (thin & (support < 5)))), run.loss()

    def rearrangements(self, model: Gaussians) -> Iterator[Gaussians]:
        """Models with two close components merged and one split, which may be the merged one."""
        kind, (n_components, n_columns) = model.kind, model.means.shape
        covariances = kind.expand(model.covariances, n_components, n_columns)
        variances = kind.diagonals(covariances)
        for _ in range(8 + 2 * n_components):
            freed = self._rng.choice(n_components)
            gaps = ((model.means - model.means[freed]) ** 2 / (variances + variances[freed])).sum(axis=1)
            gaps[freed] = np.inf
            statistics = Statistics(0.0, model.weights.copy(), model.means.copy(), covariances.copy())
            statistics.merge(int(gaps.argmin()), freed)
            donor = self._rng.choice(n_components, p=statistics.shares / statistics.shares.sum())
            statistics.split(donor, int(self._rng.integers(n_columns)), freed)
            yield self.problem.repaired(statistics.as_model(kind, self.problem.points.workers))


def try_sphered_starts(problem: MixtureProblem, model: Gaussians, rng: np.random.Generator) -> Gaussians:
    """k-means cuts across long, parallel clusters that lie askew to the columns. On sphered rows it does not."""
    n_components, n_columns = model.means.shape
    if not (problem.kind.dense and n_components > 1 and 1 < n_columns <= _MOST_SPHERED_COLUMNS):
        return model
    contest = _Contest(problem, n_components, 2048, rng)
    view = contest.view("full")
    starts = [model, *(contest.start(view, START_METHODS["kmeans"]) for _ in range(3 if n_components < 8 else 1))]
    ranks = [contest.rank(contest.run(start, 1)) for start in starts]
    best = min(range(len(starts)), key=ranks.__getitem__)
    return starts[best] if ranks[best][1] < ranks[0][1] - 0.02 else model


def search_thoroughly(problem: MixtureProblem, model: Gaussians, rng: np.random.Generator) -> Gaussians:
    n_components = len(model.weights)
    if n_components == 1:
        return model
    contest = _Contest(problem, n_components, 16384, rng)
    views = [contest.view(name) for name in ("spherical", "diag", "full")[: 2 + problem.kind.dense]]
    recipes = itertools.islice(itertools.cycle(itertools.product(views, START_METHODS.values())), 36)
    starts = itertools.chain([model], itertools.starmap(contest.start, recipes))
    finalists = heapq.nsmallest(6, (contest.run(start, 20) for start in starts), key=contest.rank)
    best = min((run.run(500) for run in finalists), key=contest.rank)
    for _ in range(n_components):
        rival = min((contest.run(start, 30) for start in contest.rearrangements(best.gaussians)), key=contest.rank)
        n_collapsed, loss = contest.rank(rival.run(500))
        if (n_collapsed, loss + 1e-6) >= contest.rank(best):
            break
        best = rival
    return best.gaussians


MIXTURE_SEARCHES: dict[str | None, MixtureSearch | None] = {
    None: None,
    "auto": try_sphered_starts,
    "thorough": search_thoroughly,
}
