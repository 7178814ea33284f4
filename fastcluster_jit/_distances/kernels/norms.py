"""How column differences add up to a cost, and how a cost becomes a distance.

A norm's methods run on blocks while a kernel compiles. Distances obey the triangle inequality, unless they are opaque.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._data.kernels.columns import CODE_UNIT
from ..._runtime.helpers import record
from ..._simd.across import stack
from ..._simd.block import Block
from ..._simd.lanes import multiply_add, sqrt, where
from ..._simd.tracing import traced

_TRAITS = (
    "has_scatter",  # A cluster's cost, and the effect of moving one row, follow from its count, sum and scatter.
    "has_dot_products",  # A cost follows from lengths and a dot product, which integers can estimate.
    "has_boxes",  # A box's corners bound the costs within it, and any row can serve as a centre.
    "has_bounds",  # Yinyang's panels and bounds work.
    "is_opaque",  # It sees whole rows, and not one column's difference.
)


def norm_that[Record: type](*traits: str) -> Callable[[Record], Record]:
    """Makes a record with a flag for each trait, by which a strategy asks what the norm allows."""

    def decorate(cls: Record) -> Record:
        for name in _TRAITS:
            setattr(cls, name, vars(cls).get(name, name in traits))
        return record(cls)

    return decorate


@norm_that("has_scatter", "has_dot_products", "has_boxes", "has_bounds")
class Squared(NamedTuple):
    power: int = 2

    @staticmethod
    def add(total: Block, difference: Block) -> Block:
        return multiply_add(difference, difference, total)

    @staticmethod
    def root(cost: Block) -> Block:
        return sqrt(cost)

    @staticmethod
    def add_overlap(total: Block, first: Block, second: Block) -> Block:
        return multiply_add(first, second * -2, total)


@norm_that("has_boxes", "has_bounds")
class Absolute(NamedTuple):
    power: int = 1

    @staticmethod
    def add(total: Block, difference: Block) -> Block:
        return total + abs(difference)

    @staticmethod
    def root(cost: Block) -> Block:
        return cost

    @staticmethod
    def add_overlap(total: Block, first: Block, second: Block) -> Block:
        return total + (abs(first - second) - abs(first) - abs(second))


@norm_that()
class Mixed(NamedTuple):
    """Squares for numbers, and one price for each category that differs (Huang 1998)."""

    root_price: float
    power: int = 2

    def add(self, total: Block, difference: Block) -> Block:
        return Squared.add(total, where(abs(difference) >= CODE_UNIT, self.root_price, difference))

    @staticmethod
    def root(cost: Block) -> Block:
        return sqrt(cost)


@norm_that()
class Observed(NamedTuple):
    """Another norm, over the columns that are not NaN."""

    whole: Any

    @property
    def power(self) -> int:
        return self.whole.power

    @property
    def has_bounds(self) -> bool:
        return self.whole.has_bounds

    def add(self, total: Block, difference: Block) -> Block:
        return self.whole.add(total, where(difference == difference, difference, 0))

    def root(self, cost: Block) -> Block:
        return self.whole.root(cost)


Norm = Any  # One of the records above, or `Opaque`.


def squared_norm(has_gaps: bool) -> Norm:
    return Observed(Squared()) if has_gaps else Squared()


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
