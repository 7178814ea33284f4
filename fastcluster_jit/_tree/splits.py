"""How a batch of clusters is cut in two: the first pairs of centres, and the runs from them."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import _loop
from .._centers.rules import CenterRule
from .._data.points import Points
from .._distances.costs import own_costs
from .._distances.kernels.norms import Norm
from .._lloyd.fused import Rehearsal, can_rehearse
from .._lloyd.two_means import draw_from_each, halving

# From rows, their clusters in ascending order and the number of clusters, two centres for each: (m, 2, d).
PairSeeder = Callable[[Points, Norm, np.ndarray, int, np.random.Generator], np.ndarray]
_TRIALS = 3
_SAMPLE = 2048  # Rows of a large cluster, on which its cut begins.
_MOST_REHEARSED = 8  # More clusters are quicker to cut together.


def _ends_of(parents: np.ndarray, count: int) -> np.ndarray:
    return parents.searchsorted(np.arange(count + 1, dtype=np.int32))


def _draw_by_weight(points: Points, parents: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    if len(points.weights):
        return draw_from_each(points, parents, points.weights, uniforms)
    ends = _ends_of(parents, uniforms.shape[1])
    return ends[:-1] + (uniforms * np.diff(ends)).astype(np.intp)


def _row_costs(points: Points, norm: Norm, picks: np.ndarray, parents: np.ndarray) -> np.ndarray:
    return own_costs(points, norm, points.gather(picks), parents)


def random_pairs(points: Points, norm: Norm, parents: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    picks = _draw_by_weight(points, parents, rng.random((2, count)))
    pairs = points.gather(picks.T.ravel()).reshape(count, 2, -1)
    twins = np.flatnonzero((pairs[:, 0] == pairs[:, 1]).all(axis=1))
    if len(twins):
        others = points.weighted(_row_costs(points, norm, picks[0], parents) > 0)
        seconds = draw_from_each(points, parents, others, rng.random((1, count)))[0]
        pairs[twins, 1] = points.gather(np.where(seconds < 0, picks[0], seconds)[twins])
    return pairs


def plusplus_pairs(points: Points, norm: Norm, parents: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    firsts = _draw_by_weight(points, parents, rng.random((1, count)))[0]
    costs = _row_costs(points, norm, firsts, parents)
    trials = draw_from_each(points, parents, points.weighted(costs), rng.random((_TRIALS, count)))
    trials = np.where(trials < 0, firsts, trials)
    totals = [
        np.bincount(parents, points.weighted(np.minimum(costs, _row_costs(points, norm, trial, parents))), count)
        for trial in trials
    ]
    seconds = trials[np.argmin(totals, axis=0), np.arange(count)]
    return points.gather(np.column_stack([firsts, seconds]).ravel()).reshape(count, 2, -1)


class Cutter(NamedTuple):
    """What is the same for every cut."""

    norm: Norm
    rule: CenterRule
    seed: PairSeeder
    n_starts: int
    tol: float
    max_iter: int
    by_size: bool  # Whether a cluster's score is its weight, and not its cost.
    rng: np.random.Generator

    def _begun_on_sample(self, points: Points, parents: np.ndarray, halves: np.ndarray, tol: float) -> np.ndarray:
        """The halves that an even sample of each cluster leads to, if that is much smaller than the whole."""
        ends = _ends_of(parents, len(halves))
        strides = np.maximum(np.diff(ends) // _SAMPLE, 1)
        if points.sparse or 3 * (np.diff(ends) // strides).sum() > points.size:
            return halves
        positions = np.concatenate(list(map(np.arange, ends[:-1], ends[1:], strides, strict=True)))
        return self._halve(points.take(positions), parents[positions], halves, tol).centers.reshape(halves.shape)

    def _halve(self, points: Points, parents: np.ndarray, halves: np.ndarray, tol: float) -> Cuts:
        if len(halves) <= _MOST_REHEARSED and can_rehearse(points, self.norm, self.rule, 2):
            return self._one_by_one(points, parents, halves, tol)
        lloyd = halving(points, self.norm, self.rule, parents, halves, tol)
        n_iter = _loop.run(lloyd, self.max_iter).iteration
        return Cuts(lloyd.labels, lloyd.centers, lloyd.cluster_costs(), lloyd.cluster_weights(), n_iter)

    def _one_by_one(self, points: Points, parents: np.ndarray, halves: np.ndarray, tol: float) -> Cuts:
        spans = itertools.pairwise(_ends_of(parents, len(halves)).tolist())
        runs = [
            Rehearsal(points.take(np.arange(*span)), pair, tol).run(self.max_iter)
            for span, pair in zip(spans, halves, strict=True)
        ]
        parts = zip(
            *((run.labels, run.centers, run.cluster_costs(), run.cluster_weights()) for run in runs), strict=True
        )
        labels, centers, costs, weights = map(np.concatenate, parts)
        return Cuts(labels + 2 * parents, centers, costs, weights, max(len(run.path) - 1 for run in runs))

    def cut(self, points: Points, parents: np.ndarray, count: int) -> Cuts:
        # A step saves its squared shift, so this stops when a step saves less than `tol` of the cost.
        best, tol = None, self.tol * points.n_columns
        for _ in range(self.n_starts):
            halves = self.seed(points, self.norm, parents, count, self.rng)
            cuts = self._halve(points, parents, self._begun_on_sample(points, parents, halves, tol), tol)
            best = cuts if best is None else best.or_better(cuts)
        assert best is not None
        return best


class Cuts(NamedTuple):
    labels: np.ndarray
    centers: np.ndarray  # These three are by half.
    costs: np.ndarray
    weights: np.ndarray
    n_iter: int

    def or_better(self, other: Cuts) -> Cuts:
        own, rival = (cuts.costs.reshape(-1, 2).sum(axis=1) for cuts in (self, other))
        better = (rival < own * (1 - 1e-6)).repeat(2)
        masks = better[self.labels], better[:, None], better, better
        parts = (np.where(mask, new, old) for mask, new, old in zip(masks, other[:4], self[:4], strict=True))
        return Cuts._make([*parts, max(self.n_iter, other.n_iter)])
