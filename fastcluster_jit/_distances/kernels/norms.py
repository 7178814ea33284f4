"""How column differences add up to a cost, and how a cost becomes a distance.

A norm's methods run on blocks while a kernel compiles. Distances obey the triangle inequality.
"""

from typing import NamedTuple

from ..._runtime.helpers import record
from ..._simd.across import stack
from ..._simd.block import Block
from ..._simd.lanes import multiply_add, sqrt
from ..._simd.tracing import traced


@record
class Squared(NamedTuple):
    power: int = 2

    @property
    def has_scatter(self) -> bool:
        """Whether a cluster's cost, and the effect of moving one row, follow from its count, sum and scatter."""
        return True

    @property
    def has_dot_products(self) -> bool:
        """Whether a cost follows from lengths and a dot product, which narrower numbers can estimate."""
        return True

    @staticmethod
    def add(total: Block, difference: Block) -> Block:
        return multiply_add(difference, difference, total)

    @staticmethod
    def root(cost: Block) -> Block:
        return sqrt(cost)

    @staticmethod
    def add_overlap(total: Block, first: Block, second: Block) -> Block:
        return multiply_add(first, second * -2, total)


@record
class Absolute(NamedTuple):
    power: int = 1

    @property
    def has_scatter(self) -> bool:
        return False

    @property
    def has_dot_products(self) -> bool:
        return False

    @staticmethod
    def add(total: Block, difference: Block) -> Block:
        return total + abs(difference)

    @staticmethod
    def root(cost: Block) -> Block:
        return cost

    @staticmethod
    def add_overlap(total: Block, first: Block, second: Block) -> Block:
        return total + (abs(first - second) - abs(first) - abs(second))


Norm = Squared | Absolute


@traced
def add_term(norm: Norm, total: Block, first: Block, second: Block) -> Block:
    """Add the cost of one column. It goes row by row, so that few differences wait in registers."""
    rows = range(total.height)
    return stack([norm.add(total[row], first[row % first.height] - second[row % second.height]) for row in rows])


@traced
def add_overlap(norm: Norm, total: Block, first: Block, second: Block) -> Block:
    """Add the cost between two entries, less the cost from each to zero."""
    return norm.add_overlap(total, first, second)


@traced
def to_distance(norm: Norm, cost: Block) -> Block:
    return norm.root(cost)
