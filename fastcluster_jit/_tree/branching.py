"""Hierarchical k-means (Fukunaga and Narendra 1975): a tree of any fan-out, grown a level at a time.

At each level the leaves share out the clusters in proportion to their costs, and all are split in one run of Lloyd's
algorithm.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._assignment.shortlists import GroupedRows, Shortlists
from .._assignment.small import PlainAssigner
from .._centers.rules import CenterRule
from .._data.members import list_members, sums_by_label
from .._data.points import Points
from .._distances.costs import rounding_cost
from .._distances.kernels.norms import Norm
from .._lloyd.lloyd import Lloyd
from .._loop import StepSolver
from .splits import Splits
from .trees import Leaves, Tree

_SAMPLE_PER_CHILD = 64
_HARTIGAN_STEPS = 2  # They loosen small clusters in many columns, which each row pulls towards itself.
_MOST_REDRAWS = 2
_MOST_BRANCHES = 256


class Siblings(PlainAssigner):
    """A row chooses among the children of its parent."""

    def __init__(self, points: Points, norm: Norm, parents: np.ndarray, counts: np.ndarray) -> None:
        super().__init__(points, norm)
        self.parents, self.counts, self.lists = (
            parents,
            counts,
            Shortlists.of_ranges(np.cumsum(counts) - counts, counts),
        )
        self.grouped = GroupedRows(points, norm, parents, len(counts))
        self.known: np.ndarray | None = None  # The labels of the next centres, if seeding has found them.
        self.sizes: np.ndarray | None = None  # For Hartigan's rule.

    def search(self, centers: np.ndarray) -> np.ndarray:
        known, self.known = self.known, None
        return self.grouped.assign(centers, self.lists, self.labels, self.sizes)[0] if known is None else known

    def draw(self, shares: np.ndarray, parents: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row of each of these ascending parents, by `shares`. One parent's come from equal parts of its total."""
        points, n_parents = self.points, len(self.counts)
        members, ends = list_members(points, self.parents, n_parents)
        totals = sums_by_label(points, self.parents, shares, n_parents)[1]
        running = np.cumsum((points.weighted(shares) / np.where(totals > 0, totals, 1)[self.parents])[members])
        ranks, starts = np.arange(len(parents)) - parents.searchsorted(parents), np.concatenate([[0], running])[ends]
        targets = starts[parents] + (ranks + rng.random(len(parents))) / np.bincount(parents)[parents]
        places = np.clip(running.searchsorted(targets, side="right"), ends[parents], ends[parents + 1] - 1)
        return points.gather(members[places])


def _seeds(siblings: Siblings, rng: np.random.Generator, in_rounds: bool) -> np.ndarray:
    """Rows drawn by weight, and then by cost: in rounds that double them, and for any that won no row."""
    points, ends, owners = siblings.points, siblings.lists.ends, np.arange(len(siblings.counts)).repeat(siblings.counts)
    centers, costs = np.empty((len(owners), points.n_columns), points.dtype), np.ones(points.size, points.dtype)
    ranks, has_rows = np.arange(len(owners)) - ends[owners], np.zeros(len(owners), bool)
    most = int(siblings.counts.max())
    limits = [2**turn for turn in range((most - 1).bit_length())] if in_rounds else []
    for limit in [*limits, *[most] * (1 + _MOST_REDRAWS)]:
        drawn, names = np.flatnonzero((ranks < limit) & ~has_rows), np.flatnonzero(ranks < limit).astype(np.int32)
        centers[drawn] = siblings.draw(costs, owners[drawn], rng)
        labels, costs = siblings.grouped.assign(centers, Shortlists(names, names.searchsorted(ends)))
        has_rows = np.bincount(labels, minlength=len(owners)) > 0
        if limit == most and has_rows.mean() > 0.98:  # The next level makes up for a few.
            break
    siblings.known = labels
    return centers


def random_seeds(siblings: Siblings, rng: np.random.Generator) -> np.ndarray:
    return _seeds(siblings, rng, in_rounds=False)


def plusplus_seeds(siblings: Siblings, rng: np.random.Generator) -> np.ndarray:
    return _seeds(siblings, rng, in_rounds=True)


class Brancher(NamedTuple):
    """What is the same for every level."""

    norm: Norm
    rule: CenterRule
    seed: Callable[[Siblings, np.random.Generator], np.ndarray]
    n_starts: int
    tol: float  # A level ends when an iteration saves less than twice the root of this share of its cost.
    max_iter: int
    by_size: bool
    rng: np.random.Generator

    def _run(self, siblings: Siblings, centers: np.ndarray, max_iter: int) -> Splits:
        """Its last assignment is a plain one, which a descent repeats."""
        lloyd = Lloyd(siblings, self.rule, centers, 0)
        lloyd.reseeds, n_iter = False, 0
        while n_iter < max_iter and not lloyd.converged:
            is_plain = n_iter >= min(_HARTIGAN_STEPS, max_iter - 1) or not self.norm.has_scatter
            siblings.sizes, before, n_iter = None if is_plain else lloyd.cluster_weights(), lloyd.loss(), n_iter + 1
            lloyd.step(last=False)
            if lloyd.converged and n_iter > 1:  # No centre moved, so the rows are still where the step before put them.
                siblings.sizes, is_plain = None, True
                lloyd.sums.move_rows(siblings.assign(lloyd.centers))
            lloyd.converged = is_plain and before - lloyd.loss() <= 2 * math.sqrt(self.tol) * before
        return Splits(lloyd.labels.copy(), lloyd.centers, lloyd.cluster_costs(), lloyd.cluster_weights(), n_iter)

    def split(self, points: Points, parents: np.ndarray, counts: np.ndarray, may_sample: bool) -> Splits:
        whole = trained = Siblings(points, self.norm, parents, counts)
        sizes = np.bincount(parents)
        strides = np.maximum(sizes // (_SAMPLE_PER_CHILD * counts), 1)
        if may_sample and 2 * (sizes // strides).sum() <= points.size:
            members, ends = list_members(points, parents, len(counts))
            positions = np.sort(
                members[np.concatenate(list(map(np.arange, ends[:-1], ends[1:], strides, strict=True)))]
            )
            trained = Siblings(points.take(positions).copied(), self.norm, parents[positions], counts)
        best = self._run(trained, self.seed(trained, self.rng), self.max_iter)
        for _ in range(1, self.n_starts):
            best = best.or_better(self._run(trained, self.seed(trained, self.rng), self.max_iter), counts)
        if trained is not whole:
            best = self._run(whole, best.centers, 0)._replace(n_iter=best.n_iter)
        if (centers := best.reseeded(points, self.norm, parents, counts)) is not None:
            best = best.or_better(self._run(whole, centers, self.max_iter), counts)
        return best


def _share_out(total: int, scores: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """From 1 to its limit for each, and `total` in all if the limits allow, in proportion to the scores."""

    def shares(log_factor: float) -> np.ndarray:
        return np.clip(np.rint(np.exp(np.minimum(logs + log_factor, 40))), 1, limits).astype(np.int64)

    logs = np.log(np.maximum(scores, 1e-300))
    low, high = -logs.max(), 40 - logs.min()
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if shares(middle).sum() <= total else (low, middle)
    fewer, spare = shares(low), shares(high) - shares(low)
    return fewer + np.clip(total - fewer.sum() - (np.cumsum(spare) - spare), 0, spare)


def automatic_branches(n_clusters: int) -> int:
    """Two levels, with room for a costly node's share, up to some 50,000 clusters."""
    return min(2 * math.isqrt(n_clusters) + 2, _MOST_BRANCHES)


class Branching(StepSolver[Leaves]):
    """A solver whose step is one level. Its leaves are always in order from left to right."""

    def __init__(
        self,
        points: Points,
        brancher: Brancher,
        n_clusters: int,
        n_branches: int,
        inertia: Callable[[float], float] = float,
    ) -> None:
        self.points, self._brancher, self._inertia = points.copied(), brancher, inertia
        self._n_clusters, self._n_branches, self.most_steps, self.n_iter = n_clusters, n_branches, 3 * n_clusters, 0
        self._centers, self._children, self._widths = (
            points.gather(np.zeros(1, np.intp)),
            np.full(1, -1),
            np.zeros(1, int),
        )
        self._labels = np.zeros(points.size, np.int32)
        self._leaves = np.zeros(1, [("node", int), ("cost", float), ("weight", float), ("n_failures", int)])
        self._leaves["cost"] = self._leaves["weight"] = points.total_weight

    def _child_counts(self) -> np.ndarray:
        leaves, points = self._leaves, self.points
        rounding = rounding_cost(points.dtype) * leaves["weight"] if points.unit else 0
        can_split = (leaves["cost"] > rounding) & (leaves["n_failures"] < 2)
        # In d dimensions, q centres leave a cost in proportion to q to the power -2/d.
        power = points.n_columns / (points.n_columns + self._brancher.norm.power)
        scores = leaves["weight"] if self._brancher.by_size else np.maximum(leaves["cost"], 0) ** power
        quotas = _share_out(self._n_clusters, scores, np.where(can_split, np.bincount(self._labels), 1))
        n_levels = np.maximum(np.ceil(np.log(quotas) / math.log(self._n_branches) - 1e-9), 1)
        return np.ceil(quotas ** (1 / n_levels) - 1e-9).astype(np.int64)

    def step(self, last: bool) -> None:
        leaves, is_root, counts = self._leaves, len(self._centers) == 1, self._child_counts()
        chosen = (counts > 1) | is_root
        if not chosen.any():
            self.converged = True
            return
        positions = np.flatnonzero(chosen[self._labels])
        parents = (np.cumsum(chosen, dtype=np.int32) - 1)[self._labels[positions]]
        points = self.points if chosen.all() else self.points.take(positions)
        splits = self._brancher.split(points, parents, counts[chosen], not leaves["n_failures"][chosen].any())
        owners = np.flatnonzero(chosen).repeat(counts[chosen])
        kept = np.bincount(splits.labels, minlength=len(owners)) > 0
        widths = np.bincount(owners[kept], minlength=len(leaves))
        is_split = (widths > 1) | is_root
        kept &= is_split[owners]
        leaves["n_failures"] += chosen & ~is_split

        self._children[leaves["node"][is_split]] = len(self._centers) + (np.cumsum(widths[is_split]) - widths[is_split])
        self._widths[leaves["node"][is_split]], n_new = widths[is_split], int(kept.sum())
        origins = np.arange(len(leaves)).repeat(np.where(is_split, widths, 1))
        self._leaves, places = leaves[origins], np.flatnonzero(is_split[origins])
        new = len(self._centers) + np.arange(n_new), splits.costs[kept], splits.weights[kept], np.zeros(n_new, int)
        self._leaves[places] = np.rec.fromarrays(new, leaves.dtype)
        self._centers = np.concatenate([self._centers, splits.centers[kept]])
        self._children, self._widths = (
            np.append(self._children, [-1] * n_new).astype(int),
            np.pad(self._widths, (0, n_new)),
        )

        firsts = origins.searchsorted(np.arange(len(leaves))).astype(np.int32)
        successors = firsts[owners]
        successors[kept] = places
        self._labels = firsts[self._labels]
        self._labels[positions] = successors[splits.labels]
        self.n_iter, self.converged = max(self.n_iter, splits.n_iter), len(self._leaves) == self._n_clusters

    def loss(self) -> float:
        return float(self._leaves["cost"].sum())

    def objective(self) -> float:
        return self._inertia(self.loss())

    def model(self) -> Leaves:
        nodes, children = self._leaves["node"], self._children.astype(np.int32)
        children[nodes] = ~np.arange(len(nodes))
        tree = Tree(self._centers, children, self._widths.astype(np.int32))
        return Leaves.padded(tree, self._labels, self._centers[nodes], self._leaves["weight"], self._n_clusters)
