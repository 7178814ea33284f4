"""What it would gain to split a cluster of dense rows about two means, and what it would lose to remove it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .norms import Squared
from .rows import TILE, Rows, members_of
from .runtime.helpers import record
from .runtime.scratch import Scratch, empty
from .simd.across import sum_lanes
from .simd.lanes import multiply_add
from .simd.lists import append_bits
from .simd.memory import load, registers, store
from .tile import nearest, pack, strips

SPLIT_STEPS = 4
_MEAN, _PART, _DIRECTION, _CENTER = range(4)


@record
class Appraise(NamedTuple):
    """A chunk is a cluster, whose rows stay in cache from one step of its split to the next."""

    rows: Rows
    weights: np.ndarray  # Empty if all are 1.
    norm: Squared
    unit: bool  # Whether centres are normalised means.
    labels: np.ndarray
    centers: np.ndarray
    sizes: np.ndarray  # Each cluster's weight.
    thresholds: np.ndarray  # The first cut is across the row at which the cluster's running cost passes this.
    halves: np.ndarray  # Out, (k, 2, d).
    gains: np.ndarray  # Out.
    other_costs: np.ndarray  # Out: what each cluster's rows cost at their next nearest centres.
    heirs: np.ndarray  # Out: the centre that would take most of its rows.

    def located(self, members: np.ndarray, first: int, positions: np.ndarray, matrix: np.ndarray) -> int:
        count = min(TILE, len(members) - first)
        store(positions, 0, load(members, first, TILE, count))
        self.rows.locate(positions, TILE, matrix)
        return count

    def remove(self, cluster: int, members: np.ndarray, room: Any, scratch: Scratch) -> None:
        (positions, matrix), (n_clusters, n_columns) = room, self.centers.shape
        panel, costs = empty(scratch, (n_columns, TILE), matrix.dtype), empty(scratch, TILE, matrix.dtype)
        others, labels = empty(scratch, n_clusters - 1, np.int32), empty(scratch, TILE, np.int32)
        votes, blank = empty(scratch, n_clusters, np.int32), strips(panel, 4)
        for at in range(n_clusters - 1):
            others[at] = at + (at >= cluster)
            votes[others[at]] = 0
        total, heir = 0.0, others[0]
        for first in range(0, len(members), TILE):
            count = self.located(members, first, positions, matrix)
            pack(matrix, positions[: (count + 15) & -16], 0, panel, 0)
            for lane in range(0, count, blank.width):
                cost, label = nearest(self.norm, blank, panel, lane, self.centers, others, ())
                store(costs, lane, cost)
                store(labels, lane, label)
            for at in range(count):
                total += costs[at] * (self.weights[members[first + at]] if len(self.weights) else 1.0)
                votes[labels[at]] += 1
                heir = labels[at] if votes[labels[at]] > votes[heir] else heir
        self.other_costs[cluster], self.heirs[cluster] = total, heir

    def offset(self, matrix: np.ndarray, row: int, column: int, vectors: np.ndarray) -> Any:
        center = load(vectors, (_CENTER, column), registers(vectors, 1, 2))
        return load(matrix, (row, column), center, matrix.shape[1] - column) - center

    def add_side(self, cluster: int, members: np.ndarray, room: Any, vectors: np.ndarray, cut: float) -> float:
        """Sum the offsets of the rows beyond the cut, as shares of the cluster's weight. Returns their share.

        With no cut, that is every row, and one of them is drawn for the direction.
        """
        (positions, matrix), blank, n_columns = room, registers(vectors, 1, 2), self.centers.shape[1]
        drawing, left, beyond = cut == -math.inf, self.thresholds[cluster], 0.0
        for column in range(0, n_columns, blank.width):
            store(vectors, (_PART, column), blank)
        for first in range(0, len(members), TILE):
            for at in range(self.located(members, first, positions, matrix)):
                row, weight = positions[at], self.weights[members[first + at]] if len(self.weights) else 1.0
                products = blank
                for column in range(0, n_columns, blank.width):
                    offset = self.offset(matrix, row, column, vectors)
                    if drawing and left >= 0:
                        store(vectors, (_DIRECTION, column), offset)
                    products = multiply_add(offset, load(vectors, (_DIRECTION, column), blank), products)
                product = sum_lanes(products)
                share = weight * (product > cut) / self.sizes[cluster]
                left, beyond = left - weight * product, beyond + share
                # Passing over a narrow row would save less than the branch costs.
                for column in range(0, n_columns if n_columns < 64 or product > cut else 0, blank.width):
                    offset = self.offset(matrix, row, column, vectors)
                    store(vectors, (_PART, column), multiply_add(offset, share, load(vectors, (_PART, column), blank)))
        return beyond

    def split(self, cluster: int, members: np.ndarray, room: Any, scratch: Scratch) -> None:
        center, halves, n_columns = self.centers[cluster], self.halves[cluster], self.centers.shape[1]
        vectors = empty(scratch, (4, (n_columns + 31) & -32), center.dtype)
        for column in range(vectors.shape[1]):
            vectors[_CENTER, column], vectors[_DIRECTION, column] = center[column] if column < n_columns else 0, 0
        self.add_side(cluster, members, room, vectors, -math.inf)
        cut = length = self.gains[cluster] = 0.0
        for column in range(n_columns):
            halves[0, column] = halves[1, column] = center[column]
            vectors[_MEAN, column] = vectors[_PART, column]
            cut += vectors[_MEAN, column] * vectors[_DIRECTION, column]
            mean = center[column] + vectors[_MEAN, column]
            length += mean * mean
        # Unit rows cost twice their weight less the length of their sum, which a split lengthens by about this more.
        scale = self.sizes[cluster] / (max(math.sqrt(length), 0.05) if self.unit else 1.0)
        for _ in range(SPLIT_STEPS):
            share = self.add_side(cluster, members, room, vectors, cut)
            if not 1e-12 < share < 1 - 1e-12:
                break
            cut = gap = 0.0
            for column in range(n_columns):
                far, near = (
                    vectors[_PART, column] / share,
                    (vectors[_MEAN, column] - vectors[_PART, column]) / (1 - share),
                )
                halves[0, column], halves[1, column] = center[column] + near, center[column] + far
                vectors[_DIRECTION, column] = far - near
                cut, gap = cut + (far - near) * (far + near) / 2, gap + (far - near) * (far - near)
            self.gains[cluster] = scale * share * (1 - share) * gap

    def run(self, cluster: int, scratch: Scratch) -> None:
        size, count = self.rows.size, 0
        members, room = empty(scratch, size + TILE, np.int32), self.rows.open(TILE, scratch)
        for start in range(0, size, TILE):
            count = append_bits(members, count, start, members_of(self.labels, start, size, cluster))
        if len(self.centers) > 1:
            self.remove(cluster, members[:count], room, scratch)
        self.split(cluster, members[:count], room, scratch)
