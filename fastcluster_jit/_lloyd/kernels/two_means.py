"""Kernels for 2-means within clusters, in which a row chooses between a pair of centres."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE
from ..._distances.kernels.hamerly import bound_between
from ..._runtime.helpers import record
from ..._runtime.lists import append_bits
from ..._runtime.scratch import Scratch, empty
from ..._simd.lanes import bits, cast, maximum, minimum
from ..._simd.memory import load, store

_BATCH = 4 * TILE


@record
class ChooseHalves(NamedTuple):
    """Gives each row the nearer centre of its pair, if the pair has moved enough to change its choice."""

    paired: Any
    travelled: np.ndarray  # For each centre: all that Hamerly's bounds have lost to it and its twin.
    margin: float  # The relative rounding error of a distance.
    chunk_size: int
    labels: np.ndarray  # In whole tiles. Centres 2i and 2i + 1 are a pair.
    bound_ends: np.ndarray  # In whole tiles: each row's bound, plus the travel when it was set.
    moved: np.ndarray  # Out: a bit for each row whose label changed.

    def doubtful(self, start: int, travels: np.ndarray) -> int:
        label, limits = self.labels[start], load(self.bound_ends, start, TILE)
        if not bits((load(self.labels, start, TILE) | 1) != label | 1):
            return bits(limits <= self.travelled[label])
        for lane in range(TILE):
            travels[lane] = self.travelled[self.labels[start + lane]]
        return bits(limits <= load(travels, 0, TILE))

    def run(self, chunk: int, scratch: Scratch) -> None:
        paired, dtype = self.paired, self.paired.centers.dtype
        positions, matrix = paired.rows.open(_BATCH, scratch)
        listed, travels = empty(scratch, _BATCH + 16, np.int32), empty(scratch, _BATCH, np.float64)
        costs, firsts = empty(scratch, (2, _BATCH), dtype), empty(scratch, _BATCH, np.int32)
        starts, before = empty(scratch, 32, np.int64), empty(scratch, (32, TILE), np.int32)
        start, stop = chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, paired.rows.size)
        while start < stop:
            count = n_tiles = 0
            while start < stop and count <= _BATCH - TILE and n_tiles < len(starts):
                self.moved[start // TILE], mask = 0, self.doubtful(start, travels)
                if mask:
                    store(before, (n_tiles, 0), load(self.labels, start, TILE))
                    starts[n_tiles], n_tiles, count = start, n_tiles + 1, append_bits(listed, count, start, mask)
                start += TILE
            for at in range(0, count, TILE):
                store(positions, at, load(listed, at, TILE))
            paired.rows.locate(positions, count, matrix)
            for at in range(count):
                firsts[at] = self.labels[listed[at]] & -2
            paired.measure(matrix, positions, firsts, count, costs)
            for at in range(0, count, 16):
                one, other = load(costs, (0, at), 16), load(costs, (1, at), 16)
                bounds = bound_between(paired.norm, minimum(one, other), maximum(one, other), self.margin)
                store(travels, at, cast(bounds, np.float64))
            for at in range(count):
                position, label = listed[at], firsts[at] | (costs[1, at] < costs[0, at])
                self.labels[position] = label
                self.bound_ends[position] = (self.travelled[label] + travels[at]) * (1 - 1e-15)
            for tile in range(n_tiles):
                self.moved[starts[tile] // TILE] = bits(
                    load(self.labels, starts[tile], TILE) != load(before, (tile, 0), TILE)
                )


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
