"""A norm that is a user's function, which kernels call by its address."""

from typing import NamedTuple

import numpy as np

from ..._runtime.foreign import call_tile
from ..._simd.block import Block
from ..._simd.lanes import bits, lowest_bit, where
from ..._simd.memory import Ahead, load, store
from ..._simd.tracing import traced
from .norms import norm_that


@traced
def _is_sound(costs: Block) -> Block:
    """One minus a cosine can round to just below 0, and costs must leave room for their sums."""
    limits = np.finfo(costs.dtype)
    return (costs >= -16 * float(limits.eps)) & (costs < float(limits.max) * 2.0**-32)


@traced
def _first_fault(costs: Block, which: Block) -> tuple[Block, Block]:
    """The lanes, and the point, of a row of the tile that has a cost which is not sound."""
    lanes = point = bits(costs[0] < 0) * 0
    for row in range(costs.height):
        faults = bits(where(_is_sound(costs[row]), costs[row] * 0, 1) != 0)
        lanes, point = where(faults != 0, faults, lanes), where(faults != 0, which[row].astype(np.int64), point)
    return lanes, point


@norm_that("is_opaque")
class Opaque(NamedTuple):
    """Nothing is known of it but what the user declares."""

    address: int  # See `call_tile`.
    culprits: np.ndarray  # (3, d), in the tile's dtype: a flag, and the two rows for which the function failed.
    obeys_triangle_inequality: bool
    power: int = 1

    @staticmethod
    def root(cost: Block) -> Block:
        return cost

    def lanes_to_pack(self, count: int) -> int:
        """The function must never see what an earlier use left in a strip."""
        return 64

    def pair_costs(
        self, total: Block, panel: np.ndarray, lane: int, points: np.ndarray, which: Block, ahead: Ahead
    ) -> Block:
        costs = call_tile(self.address, self.culprits, total, panel, lane, points, which)
        lanes, point = _first_fault(costs, which)
        if lanes and not self.culprits[0, 0]:
            self.culprits[0, 0] = 1
            for column in range(len(panel)):
                store(self.culprits, (1, column), load(panel, (column, lane + lowest_bit(lanes))))
                store(self.culprits, (2, column), load(points, (point, column)))
        return where(_is_sound(costs) & (costs > 0), costs, 0)
