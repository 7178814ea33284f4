"""Hamerly's bound (Hamerly 2010), kept as one number for each row.

A row's own centre is nearer than any other by at least its bound. Each move of the centres takes something
from that, and the row needs no search while it stays positive.
"""

from typing import Any

from ..._runtime.helpers import helper
from .norms import Norm, to_distance


@helper
def bound_between(norm: Norm, least_cost: Any, next_cost: Any, margin: float) -> Any:
    """The bound of a row with these two least costs. `margin` is the relative rounding error of a distance."""
    return to_distance(norm, next_cost) * (1 - margin) - to_distance(norm, least_cost) * (1 + margin)


@helper
def bound_loss(drift: Any, most: Any, second_most: Any) -> Any:
    """What a bound loses: the drift of the row's own centre, plus the largest drift of any other.

    Kernels call it on numbers, and Python on arrays.
    """
    return most + drift * (drift < second_most) + second_most * (drift >= second_most)
