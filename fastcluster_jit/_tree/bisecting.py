"""Bisecting k-means (Steinbach, Karypis and Kumar 2000): the worst cluster is split in two, again and again.

How a cluster is split does not depend on the others. So all whose turn may soon come are split together,
and each split waits until its turn does come.
"""

import heapq
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from .._centers.sparse_sums import sums_of
from .._data.members import list_members
from .._data.points import NO_INDEX, Points
from .._distances.costs import paired_costs, rounding_cost
from .._loop import StepSolver
from .splits import Splitter
from .trees import Leaves, Tree

_SOON = 1 / 3  # A cluster's turn may soon come if its score is this share of the best.
_MOST_FAILURES = 3
_BATCH_BYTES = 2**24  # A batch's rows and centres stay in cache from one iteration to the next.


class _Node:
    __slots__ = ("center", "cost", "halves", "n_failures", "positions", "weight")

    def __init__(self, positions: np.ndarray, center: np.ndarray, cost: float, weight: float) -> None:
        self.positions, self.center, self.cost, self.weight = positions, center, cost, weight
        self.halves: tuple[_Node, _Node] | None = None
        self.n_failures = 0


class Bisection(StepSolver[Leaves]):
    """A solver whose step is one batch of splits, and every turn that those allow."""

    def __init__(self, points: Points, splitter: Splitter, n_clusters: int, inertia: Callable[[float], float]) -> None:
        self._inertia, self.most_steps = inertia, n_clusters * (1 + 2 * _MOST_FAILURES)
        self.points, self._splitter, self._n_clusters = points.copied(), splitter, n_clusters
        # The root's own centre and cost are found only if it is never split.
        first_row = points.gather(np.zeros(1, np.intp))[0]
        root = _Node(np.arange(points.size, dtype=np.int32), first_row, np.inf, points.total_weight)
        self._nodes, self._children = [root], [-1]
        self._waiting: list[tuple[float, int]] = []
        self._enqueue(0)
        self.n_iter, self.converged = 0, False

    def _enqueue(self, number: int) -> None:
        node = self._nodes[number]
        rounding = rounding_cost(self.points.dtype) * node.weight if self.points.unit else 0
        if node.cost > rounding and len(node.positions) > 1 and node.n_failures < _MOST_FAILURES:
            heapq.heappush(self._waiting, (-(node.weight if self._splitter.by_size else node.cost), number))

    @property
    def _n_turns_left(self) -> int:
        return self._n_clusters - (len(self._nodes) + 1) // 2

    def _split(self, batch: list[_Node]) -> None:
        positions = np.concatenate([node.positions for node in batch])
        parents = np.arange(len(batch), dtype=np.int32).repeat([len(node.positions) for node in batch])
        points = self.points if len(self._nodes) == 1 else self.points.take(positions)
        splits = self._splitter.split(points, parents, len(batch))
        members, ends = list_members(points, splits.labels, 2 * len(batch))
        positions, ends, self.n_iter = positions.take(members), ends.tolist(), max(self.n_iter, splits.n_iter)
        spans = [positions[start:stop] for start, stop in itertools.pairwise(ends)]
        halves = list(map(_Node, spans, splits.centers, splits.costs.tolist(), splits.weights.tolist(), strict=True))
        for node, first, second in zip(batch, halves[::2], halves[1::2], strict=True):
            if len(first.positions) and len(second.positions):
                node.halves = first, second
            else:
                node.n_failures += 1

    def _batches(self, nodes: list[_Node]) -> Iterator[list[_Node]]:
        points = self.points
        row_bytes, pair_bytes = 24 + points.entries_per_row * points.dtype.itemsize, 64 * points.n_columns
        ends = np.cumsum([len(node.positions) * row_bytes + pair_bytes for node in nodes]) // _BATCH_BYTES
        for _, members in itertools.groupby(range(len(nodes)), ends.tolist().__getitem__):
            yield [nodes[at] for at in members]

    def step(self, last: bool) -> None:
        waiting, nodes, soon = self._waiting, self._nodes, list[int]()
        threshold = waiting[0][0] * _SOON if waiting else 0
        while waiting and waiting[0][0] <= threshold and len(soon) < self._n_turns_left:
            soon.append(heapq.heappop(waiting)[1])
        for batch in self._batches([nodes[number] for number in sorted(soon) if nodes[number].halves is None]):
            self._split(batch)
        for number in soon:
            self._enqueue(number)
        while self._n_turns_left and waiting and (halves := nodes[waiting[0][1]].halves):
            number = heapq.heappop(waiting)[1]
            self._children[number], nodes[number].positions = len(nodes), NO_INDEX
            for half in halves:
                nodes.append(half)
                self._children.append(-1)
                self._enqueue(len(nodes) - 1)
        self.converged = not (self._n_turns_left and waiting)
        if self.converged and len(nodes) == 1:
            self._settle_root()

    def _settle_root(self) -> None:
        root, points, labels = self._nodes[0], self.points, np.zeros(self.points.size, np.int32)
        self._splitter.rule(sums_of(points, root.center[None], labels), root.center[None], np.zeros(1, np.intp))
        costs = paired_costs(points, self._splitter.norm, root.center[None], labels)
        root.cost = float(points.weighted(costs).sum(dtype=float))

    def loss(self) -> float:
        return sum(node.cost for node, child in zip(self._nodes, self._children, strict=True) if child < 0)

    def objective(self) -> float:
        return self._inertia(self.loss())

    def model(self) -> Leaves:
        """Leaves count from left to right."""
        children, leaves, unvisited = np.array(self._children, np.int32), list[_Node](), [0]
        while unvisited:
            number = unvisited.pop()
            if self._children[number] < 0:
                children[number] = ~len(leaves)
                leaves.append(self._nodes[number])
            else:
                unvisited += [self._children[number] + 1, self._children[number]]
        labels = np.empty(self.points.size, np.int32)
        for label, leaf in enumerate(leaves):
            labels[leaf.positions] = label
        tree, centers = (
            Tree(np.array([node.center for node in self._nodes]), children),
            [leaf.center for leaf in leaves],
        )
        return Leaves.padded(
            tree, labels, np.array(centers), np.array([leaf.weight for leaf in leaves]), self._n_clusters
        )
