"""What it would gain to split a cluster of dense rows about two means, and what it would lose to remove it."""

import math
from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows, first_bits, members_of, weight_at
from ..._distances.kernels.norms import Norm
from ..._distances.kernels.tile import clear, nearest_other, pack_strip, strips
from ..._runtime.helpers import helper, record
from ..._runtime.lists import append_bits
from ..._runtime.scratch import Scratch, empty, flat
from ..._simd.across import row_totals
from ..._simd.lanes import bits, multiply_add
from ..._simd.memory import full_like, load, registers, row_numbers, store

SPLIT_STEPS = 4
REPAIR_STEPS, REPAIR_TOL = 12, 2e-3
MOST_ROUNDS = 16
WORTHWHILE = 0.2  # A round that saves less than this share of a mean cluster's cost is a letdown.
# Both estimates of a swap leave out how the neighbours adapt, so it can pay although its gain is below its loss.
LONG_SHOT = 0.55
_MEAN, _PART, _DIRECTION, _CENTER = range(4)


class _Workspace(NamedTuple):
    """For one tile of a cluster's rows."""

    positions: np.ndarray
    matrix: np.ndarray
    values: np.ndarray  # Costs or products.
    numbers: np.ndarray  # Labels or lanes.


@record
class EstimateSwaps(NamedTuple):
    """A chunk is a cluster, whose rows stay in cache from one step of its split to the next."""

    rows: Rows
    weights: np.ndarray  # Empty if all are 1.
    norm: Norm  # That of removals. Splits are always judged by squares.
    unit: bool  # Whether centres are normalised means.
    labels: np.ndarray
    members: np.ndarray  # As `list_members` gives them, or empty. With them, it estimates only splits.
    ends: np.ndarray
    centers: np.ndarray
    sizes: np.ndarray  # Each cluster's weight.
    thresholds: np.ndarray  # The first cut is across the row at which the cluster's running cost passes this.
    halves: np.ndarray  # Out, (k, 2, d).
    gains: np.ndarray  # Out.
    other_costs: np.ndarray  # Out: what each cluster's rows cost at their next nearest centres.
    neighbours: np.ndarray  # Out: the centre that would take most of its rows.

    def located(self, members: np.ndarray, first: int, positions: np.ndarray, matrix: np.ndarray) -> int:
        count = min(TILE, len(members) - first)
        store(positions, 0, load(members, first, TILE, count))
        self.rows.locate(positions, (count + 15) & -16, matrix)
        return count

    def remove(self, cluster: int, members: np.ndarray, work: _Workspace, scratch: Scratch) -> None:
        (positions, matrix, costs, labels), (n_clusters, n_columns) = work, self.centers.shape
        blank = strips(matrix, 4)
        strip = empty(scratch, (n_columns, blank.width), matrix.dtype)
        votes, own = empty(scratch, n_clusters, np.int32), full_like(strips(matrix, 1), cluster, np.int32)
        clear(votes)
        total, neighbour = 0.0, np.int32(cluster == 0)
        for first in range(0, len(members), TILE):
            count = self.located(members, first, positions, matrix)
            for lane in range(0, count, blank.width):
                pack_strip(matrix, positions, lane, count, strip)
                cost, label = nearest_other(self.norm, blank, strip, self.centers, own)
                store(costs, lane, cost)
                store(labels, lane, label)
            for at in range(count):
                total += costs[at] * weight_at(self.weights, members[first + at])
                votes[labels[at]] += 1
                neighbour = labels[at] if votes[labels[at]] > votes[neighbour] else neighbour
        self.other_costs[cluster], self.neighbours[cluster] = total, neighbour

    def project(self, work: _Workspace, count: int, vectors: np.ndarray, onto_itself: bool) -> None:
        """Find the product of each located row's offset with the direction, or with itself."""
        (positions, matrix, products, _), blank, n_columns = work, registers(vectors, 8, 1), self.centers.shape[1]
        for at in range(0, count, 8):
            rows, totals = load(positions, at + row_numbers(blank)), blank
            for column in range(0, n_columns, blank.width):
                values = load(matrix, (rows, column), blank, n_columns - column)
                offsets = values - load(vectors, (_CENTER, column), blank)
                if onto_itself:
                    totals = multiply_add(offsets, offsets, totals)
                else:
                    totals = multiply_add(offsets, load(vectors, (_DIRECTION, column), blank), totals)
            store(products, at, row_totals(totals))

    def add_offset(self, matrix: np.ndarray, row: int, share: float, vectors: np.ndarray, target: int) -> None:
        blank, n_columns = registers(vectors, 1, 2), self.centers.shape[1]
        for column in range(0, n_columns, blank.width):
            offset = load(matrix, (row, column), blank, n_columns - column) - load(vectors, (_CENTER, column), blank)
            store(vectors, (target, column), multiply_add(offset, share, load(vectors, (target, column), blank)))

    def add_side(self, cluster: int, members: np.ndarray, work: _Workspace, vectors: np.ndarray, cut: float) -> float:
        """Sum the offsets of the rows beyond the cut, as shares of the cluster's weight. Returns their share.

        With no cut, that is every row, and one of them is drawn for the direction.
        """
        (positions, matrix, products, listed), unit_share = work, 1 / self.sizes[cluster]
        left, beyond = self.thresholds[cluster] if cut == -math.inf else -1.0, 0.0
        clear(vectors[_PART])
        for first in range(0, len(members), TILE):
            count, mask = self.located(members, first, positions, matrix), -1
            if left >= 0 or cut > -math.inf:
                self.project(work, count, vectors, cut == -math.inf)
                mask = bits(load(products, 0, TILE) > cut)
            for place in range(append_bits(listed, 0, 0, mask & first_bits(count))):
                at = listed[place]
                weight = weight_at(self.weights, members[first + at])
                self.add_offset(matrix, positions[at], weight * unit_share, vectors, _PART)
                beyond += weight * unit_share
                if left >= 0:
                    left -= weight * products[at]
                    if left < 0:
                        self.add_offset(matrix, positions[at], 1.0, vectors, _DIRECTION)
        return beyond

    def split(self, cluster: int, members: np.ndarray, work: _Workspace, scratch: Scratch) -> None:
        center, halves, n_columns = self.centers[cluster], self.halves[cluster], self.centers.shape[1]
        vectors = empty(scratch, (4, (n_columns + 31) & -32), center.dtype)
        for column in range(vectors.shape[1]):
            vectors[_CENTER, column], vectors[_DIRECTION, column] = center[column] if column < n_columns else 0, 0
        self.add_side(cluster, members, work, vectors, -math.inf)
        cut = length = self.gains[cluster] = 0.0
        for column in range(n_columns):
            halves[0, column] = halves[1, column] = center[column]
            vectors[_MEAN, column] = vectors[_PART, column]
            cut += vectors[_MEAN, column] * vectors[_DIRECTION, column]
            mean = center[column] + vectors[_MEAN, column]
            length += mean * mean
        # Unit rows cost twice their weight less the length of their sum, which a split lengthens by about this more.
        scale = self.sizes[cluster] / (max(math.sqrt(length), 0.05) if self.unit else 1.0)
        share = 0.0
        for _ in range(SPLIT_STEPS):
            before, share = share, self.add_side(cluster, members, work, vectors, cut)
            if share == before or not 1e-12 < share < 1 - 1e-12:
                break
            cut = gap = 0.0
            for column in range(n_columns):
                far = vectors[_PART, column] / share
                near = (vectors[_MEAN, column] - vectors[_PART, column]) / (1 - share)
                halves[0, column], halves[1, column] = center[column] + near, center[column] + far
                vectors[_DIRECTION, column] = far - near
                cut, gap = cut + (far - near) * (far + near) / 2, gap + (far - near) * (far - near)
            self.gains[cluster] = scale * share * (1 - share) * gap

    def run(self, cluster: int, scratch: Scratch) -> None:
        positions, matrix = self.rows.open(TILE, scratch)
        work = _Workspace(positions, matrix, empty(scratch, TILE, matrix.dtype), empty(scratch, TILE + 16, np.int32))
        if len(self.members):
            members = self.members[self.ends[cluster] : self.ends[cluster + 1]]
        else:
            size, count, members = self.rows.size, 0, empty(scratch, self.rows.size + TILE, np.int32)
            for start in range(0, size, TILE):
                count = append_bits(members, count, start, members_of(self.labels, start, size, cluster))
            members = members[:count]
            if len(self.centers) > 1:
                self.remove(cluster, members, work, scratch)
        self.split(cluster, members, work, scratch)


@helper
def _least_free(values: np.ndarray, sign: float, taken: np.ndarray) -> int:
    """Takes the first with the least signed value. -1 if none is left."""
    best = -1
    for at in range(len(values)):
        if not taken[at] and (best < 0 or sign * values[at] < sign * values[best]):
            best = at
    if best >= 0:
        taken[best] = 1
    return best


@record
class PairUp(NamedTuple):
    """Finds swaps of a centre to remove and a cluster to split, best first, that do not touch each other."""

    gains: np.ndarray
    losses: np.ndarray
    neighbours: np.ndarray
    least_ratio: float  # Of a gain to its loss.
    swaps: np.ndarray  # Out, (k, 2): the removed and the split, until a row of -1.

    def run(self, chunk: int, scratch: Scratch) -> None:
        flags = empty(scratch, (3, len(self.gains)), np.int32)
        clear(flat(flags))
        busy, not_to_split, not_to_remove, count = flags[0], flags[1], flags[2], 0
        while count < len(self.swaps) - 1:
            split = _least_free(self.gains, -1.0, not_to_split)
            removed = _least_free(self.losses, 1.0, not_to_remove)
            while removed >= 0 and (removed == split or busy[self.neighbours[removed]]):
                removed = _least_free(self.losses, 1.0, not_to_remove)
            if split < 0 or removed < 0 or self.gains[split] <= self.least_ratio * max(self.losses[removed], 0.0):
                break
            self.swaps[count, 0], self.swaps[count, 1], count = removed, split, count + 1
            busy[removed] = busy[split] = not_to_split[removed] = not_to_remove[split] = 1
            not_to_remove[self.neighbours[removed]] = 1
        self.swaps[count, 0] = -1
