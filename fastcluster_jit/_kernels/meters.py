"""Kernels in which each row meets only one or two centres of its own, for dense and sparse rows alike."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .norms import Norm, add_term, to_distance
from .rows import TILE, Rows, prefetch_row
from .runtime.helpers import record
from .runtime.scratch import Scratch, empty
from .simd.across import sum_lanes
from .simd.lanes import bits, cast
from .simd.lists import append_bits
from .simd.memory import load, registers, store

_BATCH = 4 * TILE


@record
class Meter(NamedTuple):
    """Gives the cost from one located row to one centre."""

    rows: Rows
    norm: Norm
    centers: np.ndarray

    def prefetch(self, matrix: np.ndarray, row: int) -> None:
        prefetch_row(matrix, row)

    def cost(self, matrix: np.ndarray, row: int, center: int) -> float:
        total, n_columns = registers(self.centers, 1, 1), self.centers.shape[1]
        for column in range(0, n_columns, total.width):
            values = load(matrix, (row, column), total, n_columns - column)
            total = add_term(self.norm, total, values, load(self.centers, (center, column), total, n_columns - column))
        return sum_lanes(total)


@record
class OwnCosts(NamedTuple):
    """Finds each row's cost to the centre that its label names."""

    meter: Any
    labels: np.ndarray
    chunk_size: int
    costs: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows = self.meter.rows
        positions, matrix = rows.open(TILE, scratch)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size), TILE):
            rows.span(start, positions, matrix)
            for lane in range(min(TILE, rows.size - start)):
                self.costs[start + lane] = self.meter.cost(matrix, positions[lane], self.labels[start + lane])


@record
class ChooseHalves(NamedTuple):
    """Gives each row the nearer centre of its pair, if the pair has moved enough to change its choice."""

    meter: Any
    travelled: np.ndarray  # For each centre: how far it and its twin have moved in all.
    margin: float  # The relative rounding error of a distance.
    chunk_size: int
    labels: np.ndarray  # In whole tiles. Centres 2i and 2i + 1 are a pair.
    safe_until: np.ndarray  # In whole tiles: the travel up to which each row's choice stands.
    moved: np.ndarray  # Out: a bit for each row whose label changed.

    def doubtful(self, start: int, travels: np.ndarray) -> int:
        label, limits = self.labels[start], load(self.safe_until, start, TILE)
        if not bits((load(self.labels, start, TILE) | 1) != label | 1):
            return bits(limits <= self.travelled[label])
        for lane in range(TILE):
            travels[lane] = self.travelled[self.labels[start + lane]]
        return bits(limits <= load(travels, 0, TILE))

    def run(self, chunk: int, scratch: Scratch) -> None:
        meter, dtype = self.meter, self.meter.centers.dtype
        positions, matrix = meter.rows.open(_BATCH, scratch)
        listed, travels = empty(scratch, _BATCH + 16, np.int32), empty(scratch, _BATCH, np.float64)
        costs = empty(scratch, (2, _BATCH), dtype)
        start, stop = chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, meter.rows.size)
        while start < stop:
            count = 0
            while start < stop and count <= _BATCH - TILE:
                self.moved[start // TILE], mask = 0, self.doubtful(start, travels)
                count, start = append_bits(listed, count, start, mask) if mask else count, start + TILE
            for at in range(0, count, TILE):
                store(positions, at, load(listed, at, TILE))
            meter.rows.locate(positions, count, matrix)
            for at in range(count):
                meter.prefetch(matrix, positions[min(at + 8, count - 1)])
                first = self.labels[listed[at]] & -2
                costs[0, at] = meter.cost(matrix, positions[at], first)
                costs[1, at] = meter.cost(matrix, positions[at], first + 1)
            for at in range(0, count, 16):
                one, other = load(costs, (0, at), 16), load(costs, (1, at), 16)
                one, other = to_distance(meter.norm, one), to_distance(meter.norm, other)
                store(travels, at, cast(abs(one - other) - (one + other) * self.margin, np.float64))
            for at in range(count):
                position = listed[at]
                old = self.labels[position]
                new = self.labels[position] = old & -2 | (costs[1, at] < costs[0, at])
                self.moved[position >> 6] |= np.int64(new ^ old) << (position & 63)
                self.safe_until[position] = (self.travelled[old] + travels[at]) * (1 - 1e-15)


@record
class Descend(NamedTuple):
    """Takes each row down a tree of centres, to the nearer child at each fork."""

    meter: Any
    children: np.ndarray  # For each node: its first child, beside which the second lies; or ~label at a leaf.
    chunk_size: int
    labels: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        meter, dtype = self.meter, self.meter.centers.dtype
        positions, matrix = meter.rows.open(TILE, scratch)
        lanes, forks = empty(scratch, TILE, np.int32), empty(scratch, TILE, np.int32)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, meter.rows.size), TILE):
            meter.rows.span(start, positions, matrix)
            count = min(TILE, meter.rows.size - start)
            for lane in range(count):
                lanes[lane], forks[lane], self.labels[start + lane] = lane, self.children[0], 0
            # A tile goes down level by level, so that one row's steps do not wait for each other.
            while count and self.children[0] >= 0:
                n_left = 0
                for at in range(count):
                    lane, first = lanes[at], forks[at]
                    one = dtype.type(meter.cost(matrix, positions[lane], first))
                    other = dtype.type(meter.cost(matrix, positions[lane], first + 1))
                    fork = self.children[first + (other < one)]
                    lanes[n_left], forks[n_left], self.labels[start + lane] = lane, fork, ~fork
                    n_left += fork >= 0
                count = n_left


@record
class DrawFromEach(NamedTuple):
    """Draws a row from each cluster in proportion to its share. A cluster whose shares are all zero gets -1."""

    labels: np.ndarray
    shares: np.ndarray  # float64
    uniforms: np.ndarray  # (n_chunks, k)
    picks: np.ndarray  # Out, likewise.

    def run(self, chunk: int, scratch: Scratch) -> None:
        picks = self.picks[chunk]
        left = empty(scratch, len(picks), np.float64)
        for cluster in range(len(picks)):
            left[cluster], picks[cluster] = 0.0, -1
        for position in range(len(self.labels)):
            left[self.labels[position]] += self.shares[position]
        for cluster in range(len(picks)):
            left[cluster] *= self.uniforms[chunk, cluster]
        for position in range(len(self.labels)):
            cluster = self.labels[position]
            if left[cluster] >= 0 and self.shares[position] > 0:
                picks[cluster] = position
                left[cluster] -= self.shares[position]
