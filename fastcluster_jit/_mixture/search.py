"""Better starts for EM, found by contests between short runs on a sample."""

import functools
import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._data.arrays import FLOAT64
from .._data.points import Points
from .._data.sampling import draw_evenly
from .._data.validation import overflows
from .._data.views import MatrixView
from .._distances.kernels.norms import squared_norm
from .._gaussians.model import Gaussians
from .._gaussians.moments import Statistics
from .._seeding.coresets import as_sample, draw_coreset
from .em import EM
from .problem import MixtureProblem
from .starts import START_METHODS, StartMethod, natural_affine, partition_recipe

MixtureSearch = Callable[[MixtureProblem, Gaussians, np.random.Generator], Gaussians]

_MOST_SPHERED_COLUMNS = 32  # In more, sphering drowns the few directions that part the clusters.
_TIGHT_TOL = 1e-8
_CRISP = 0.005  # Components that overlap less than this leave nothing to gain.
_BLURRED = 0.11  # Slices of one smooth hump overlap more than this.
_CLEARER = 0.2  # A rival must cut the overlap to this share, or by as much as that.
_LIKELIER = 0.05  # And it must gain this much in the mean log-likelihood.
_VARIED = 0.25  # Of the first start's. A rival with less has only set a few outliers apart.
_LOUD = 20
_ALIKE = 2  # Scales within this factor of each other give k-means much the same view.


class _Verdict(NamedTuple):
    likelihood: float  # The mean log-likelihood, without any windfall.
    variety: float  # The entropy of the weights.
    overlap: float  # The mean entropy of the responsibilities, over that.
    model: Gaussians


def _even_sample(problem: MixtureProblem, size: int, rng: np.random.Generator) -> MixtureProblem:
    points = problem.points
    return problem if points.size <= 2 * size else problem.on(as_sample(points, draw_evenly(points, size, rng), None))


def _coreset(problem: MixtureProblem, n_components: int, size: int, rng: np.random.Generator) -> MixtureProblem:
    points = problem.points
    if points.size <= 2 * size:
        return problem
    natural = points.but(affine=natural_affine(problem))
    natural = natural.but(dtype=FLOAT64) if overflows(natural) else natural
    return problem.on(as_sample(points, *draw_coreset(natural, squared_norm(points.has_gaps), n_components, size, rng)))


class _Contest:
    def __init__(self, problem: MixtureProblem, n_components: int, rng: np.random.Generator) -> None:
        self._n_components, self._rng = n_components, rng
        self.problem = problem
        self._rows = problem.points.gather_all().astype(np.float64)
        self._gaps = np.isnan(self._rows) if problem.points.has_gaps else None
        if self._gaps is not None:
            self._rows = problem.points.gather(np.arange(len(self._rows))).astype(np.float64)
        self._weights = problem.points.weights if len(problem.points.weights) else None
        shares = problem.points.weighted(np.full(len(self._rows), 1 / problem.points.total_weight))
        self._offsets = self._rows - np.einsum("n,nd->d", shares, self._rows)
        variances = np.einsum("n,nd->d", shares, np.square(self._offsets))
        self.deviations = np.sqrt(variances + problem.scales.floors + problem.scales.least)

    @functools.cached_property
    def other_scales(self) -> list[np.ndarray]:
        """The columns' natural scales and their deviations, where those differ from the user's units and each other."""
        found = [np.ones(len(self.deviations))]
        for scales in (self.problem.scales.typical, self.deviations):
            if all((ratios := scales / other).max() > _ALIKE * ratios.min() for other in found):
                found.append(scales)
        return found[1:]

    def _view(self, rows: np.ndarray) -> Points:
        points = self.problem.points
        view = Points(rows, points.workers, points.dtype, source_weights=self._weights)
        return view.but(dtype=FLOAT64) if np.abs(rows).max() > 1e12 else view.but(source=rows.astype(points.dtype))

    def scaled(self, scales: np.ndarray | float) -> Points:
        view = self._view(self._offsets / scales)
        if self._gaps is None:
            return view
        return view.but(source=MatrixView(np.where(self._gaps, np.nan, view.source), fill=np.zeros(view.n_columns)))

    @functools.cached_property
    def one_component(self) -> Gaussians:
        return self.problem.from_partition(np.zeros(len(self._rows), np.int32), self._rows[:1])

    def baseline(self) -> float:
        """The mean log-likelihood of one component."""
        variances = self.one_component.pivots() if self.problem.kind.dense else self.deviations**2
        return -float(np.log(2 * np.pi * np.e * variances).sum()) / 2

    def sphered(self) -> Points:
        """The rows, whitened by their covariance. The covariance type must be dense."""
        return self._view(np.einsum("ni,ij->nj", self._offsets, self.one_component.expanded_factors()[0]))

    def start(self, view: Points, method: StartMethod) -> Gaussians:
        recipe = partition_recipe(view, self._n_components, min(method.lloyd_steps, 20), self._rng)
        labels = recipe.finish(recipe.plain(method.seed)).source_labels()
        members = np.zeros(self._n_components, np.intp)
        members[labels] = np.arange(len(labels))
        return self.problem.from_partition(labels, self._rows[members])

    def run(self, model: Gaussians, max_iter: int) -> EM:
        return EM(self.problem, model, _TIGHT_TOL, accelerate=True).run(max_iter)

    def _windfall(self, model: Gaussians, variances: np.ndarray) -> float:
        """The likelihood that components gain by sitting on one value of a column, as a flag invites them to."""
        problem = self.problem
        pinned = variances < 1.5 * problem.least + 20 * np.maximum(problem.scales.floors, problem.floors)
        if not (model.kind.scale_free and pinned.any()):
            return 0.0
        gains = np.maximum(np.log(self.deviations**2 / variances), 0) + 1
        return float(np.einsum("k,kd->", model.weights, pinned * gains)) / 2

    def judge(self, model: Gaussians) -> _Verdict:
        logs = np.log(model.weights + 1e-300)
        statistics = self.problem.statistics(model._replace(log_weights=logs))
        likelihood = statistics.log_likelihood - self._windfall(model, model.pivots())
        variety = max(-np.einsum("k,k", model.weights, logs), 1e-300)
        return _Verdict(likelihood, variety, statistics.entropy / variety, model)

    def rank(self, run: EM) -> tuple[int, float]:
        """Less is better. A component that has shrunk onto a few rows, or onto a plane, buys likelihood falsely."""
        model, problem = run.gaussians, self.problem
        variances = model.pivots()
        floors = problem.scales.floors if model.kind.scale_free else problem.scales.floors.mean()
        flat = (variances < 20 * np.maximum(floors, problem.floors)).any(axis=1)
        thin = (variances < 5e-3 * np.einsum("k,kd->d", model.weights, variances)).any(axis=1)
        support = model.weights * len(self._rows) / (model.means.shape[1] + 1 if model.kind.dense else 2)
        return int(np.count_nonzero(flat | (thin & (support < 5)))), run.loss() + self._windfall(model, variances)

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


def _other_views(contest: _Contest, n_components: int) -> Iterator[Points]:
    """One loud column decides a k-means start, which also cuts across long clusters that lie askew to the columns."""
    yield from map(contest.scaled, contest.other_scales)
    if contest.problem.kind.dense and len(contest.deviations) <= _MOST_SPHERED_COLUMNS:
        yield from [contest.sphered()] * (2 if n_components < 8 else 1)


def _winners(contest: _Contest, first: _Verdict, rivals: list[_Verdict]) -> list[_Verdict]:
    second_loudest, loudest = np.sort(contest.deviations)[-2:]
    # A start that saw one column alone, and found no gaps in it, has nothing to defend.
    blind = loudest > _LOUD * second_loudest and first.overlap > _BLURRED
    most_overlap = np.inf if blind else max(_CLEARER * first.overlap, first.overlap - _BLURRED)
    likelier = (rival for rival in rivals if rival.likelihood > first.likelihood + _LIKELIER)
    return [rival for rival in likelier if rival.overlap < most_overlap and rival.variety > _VARIED * first.variety]


def try_other_scales(problem: MixtureProblem, model: Gaussians, rng: np.random.Generator) -> Gaussians:
    """A start from rescaled rows replaces `model` only if it is both likelier and far better separated.

    Likelihood alone would choose to split a flag or a skewed column, and to pass over the real groups.
    """
    n_components, n_columns = model.means.shape
    if not (problem.kind.scale_free and n_components > 1 and n_columns > 1):
        return model
    contest = _Contest(_even_sample(problem, max(2048, 32 * n_components), rng), n_components, rng)
    if not (problem.kind.dense or contest.other_scales):
        return model
    first = contest.judge(model)
    if first.overlap < _CRISP:
        return model
    rivals = [
        contest.judge(contest.start(view, START_METHODS["kmeans"])) for view in _other_views(contest, n_components)
    ]
    if rivals and not _winners(contest, first, rivals) and first.likelihood < contest.baseline():
        # The first start only cuts up noise. A rival that has seen more may need some steps to show it.
        likeliest = max(rivals, key=lambda rival: rival.likelihood).model
        rivals = [contest.judge(EM(contest.problem, likeliest, 1e-3, accelerate=True).run(20).gaussians)]
    return max(_winners(contest, first, rivals), key=lambda rival: rival.likelihood, default=first).model


def search_thoroughly(problem: MixtureProblem, model: Gaussians, rng: np.random.Generator) -> Gaussians:
    n_components = len(model.weights)
    if n_components == 1:
        return model
    sample = _coreset(problem, n_components, max(16384, 64 * n_components), rng)
    contest = _Contest(sample, n_components, rng)
    views = [contest.scaled(contest.deviations.max()), contest.scaled(contest.deviations)]
    views += [contest.sphered()] if problem.kind.dense else []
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
    "auto": try_other_scales,
    "thorough": search_thoroughly,
}
