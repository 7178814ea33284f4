"""How a batch of clusters is split in two: the first pairs of centres, and the runs from them."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._centers.rules import CenterRule
from .._data.points import Points
from .._distances.costs import paired_costs
from .._distances.kernels.norms import Norm
from .._lloyd.fused import FusedLloyd, can_fuse
from .._lloyd.two_means import draw_from_each, two_means

# From rows, their clusters in ascending order and the number of clusters, two centres for each: (m, 2, d).
PairSeeder = Callable[[Points, Norm, np.ndarray, int, np.random.Generator], np.ndarray]
_TRIALS = 3
_SAMPLE = 2048  # Rows of a large cluster, on which its split begins.
_MOST_FUSED = 8  # More clusters are quicker to split together.


def _ends_of(parents: np.ndarray, count: int) -> np.ndarray:
    return parents.searchsorted(np.arange(count + 1, dtype=np.int32))


def _draw_by_weight(points: Points, parents: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    if len(points.weights):
        return draw_from_each(points, parents, points.weights, uniforms)
    ends = _ends_of(parents, uniforms.shape[1])
    return ends[:-1] + (uniforms * np.diff(ends)).astype(np.intp)


def _row_costs(points: Points, norm: Norm, picks: np.ndarray, parents: np.ndarray) -> np.ndarray:
    return paired_costs(points, norm, points.gather(picks), parents)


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


class Splitter(NamedTuple):
    """What is the same for every split."""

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
        return self._two_means(points.take(positions), parents[positions], halves, tol).centers.reshape(halves.shape)

    def _two_means(self, points: Points, parents: np.ndarray, halves: np.ndarray, tol: float) -> Splits:
        if len(halves) <= _MOST_FUSED and can_fuse(points, self.norm, self.rule, 2):
            return self._one_by_one(points, parents, halves, tol)
        lloyd = two_means(points, self.norm, self.rule, parents, halves, tol)
        n_iter = lloyd.advance(self.max_iter, last=True)
        return Splits(lloyd.labels, lloyd.centers, lloyd.cluster_costs(), lloyd.cluster_weights(), n_iter)

    def _one_by_one(self, points: Points, parents: np.ndarray, halves: np.ndarray, tol: float) -> Splits:
        spans = itertools.pairwise(_ends_of(parents, len(halves)).tolist())
        runs = [
            FusedLloyd(points.take(np.arange(*span)), pair, tol).run(self.max_iter)
            for span, pair in zip(spans, halves, strict=True)
        ]
        parts = zip(
            *((run.labels, run.centers, run.cluster_costs(), run.cluster_weights()) for run in runs), strict=True
        )
        labels, centers, costs, weights = map(np.concatenate, parts)
        return Splits(labels + 2 * parents, centers, costs, weights, max(run.n_iter for run in runs))

    def split(self, points: Points, parents: np.ndarray, count: int) -> Splits:
        # A step saves its squared shift, so this stops when a step saves less than `tol` of the cost.
        best, tol, counts = None, self.tol * points.n_columns, np.full(count, 2)
        for _ in range(self.n_starts):
            halves = self.seed(points, self.norm, parents, count, self.rng)
            splits = self._two_means(points, parents, self._begun_on_sample(points, parents, halves, tol), tol)
            best = splits if best is None else best.or_better(splits, counts)
        assert best is not None
        if (centers := best.reseeded(points, self.norm, parents, counts)) is not None:
            best = best.or_better(self._two_means(points, parents, centers.reshape(count, 2, -1), tol), counts)
        return best


class Splits(NamedTuple):
    labels: np.ndarray
    centers: np.ndarray  # These three are by child.
    costs: np.ndarray
    weights: np.ndarray
    n_iter: int

    def reseeded(self, points: Points, norm: Norm, parents: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
        """If one child took all of a parent's rows, the centres with another child on the costliest of them.

        That happens where rows are mostly zeros: the children's medians all become zero.
        """
        firsts, is_used = np.cumsum(counts) - counts, self.weights > 0
        is_unsplit = np.add.reduceat(is_used, firsts, dtype=np.int64) < np.minimum(counts, 2)
        is_unsplit &= np.add.reduceat(self.costs, firsts) > 0
        if not is_unsplit.any():
            return None
        costs, positions = paired_costs(points, norm, self.centers, self.labels), np.flatnonzero(is_unsplit[parents])
        positions = positions[np.argsort(-costs[positions], stable=True)]
        costliest = positions[np.unique(parents[positions], return_index=True)[1]]
        centers, firsts = self.centers.copy(), firsts[is_unsplit]
        centers[firsts + is_used[firsts]] = points.gather(costliest)
        return centers

    def or_better(self, other: Splits, counts: np.ndarray) -> Splits:
        """For each parent, which has so many children, the better of its two splits."""
        own, rival = (np.add.reduceat(splits.costs, np.cumsum(counts) - counts) for splits in (self, other))
        better = (rival < own * (1 - 1e-6)).repeat(counts)
        masks = better[self.labels], better[:, None], better, better
        parts = (np.where(mask, new, old) for mask, new, old in zip(masks, other[:4], self[:4], strict=True))
        return Splits._make([*parts, max(self.n_iter, other.n_iter)])
