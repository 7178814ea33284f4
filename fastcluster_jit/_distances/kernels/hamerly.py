"""Hamerly's bound (Hamerly 2010), kept as one number for each row.

A row's own centre is nearer than any other by at least its bound. Each move of the centres takes something
from that, and the row needs no search while it stays positive.
"""

from typing import Any

import numpy as np

from ..._data.kernels.rows import TILE
from ..._runtime.helpers import helper
from ..._runtime.lists import append_bits
from ..._simd.across import keep_least_two
from ..._simd.lanes import bits, cast, minimum, where
from ..._simd.memory import full_like, load, row_numbers, store, zeros
from .norms import Norm, to_distance
from .tile import lanes_to_pack, pack_strip, pair_costs, strips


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


@helper
def list_doubtful(
    labels: np.ndarray, bounds: np.ndarray, losses: np.ndarray, margin: float, spare: np.ndarray, listed: np.ndarray
) -> int:
    """Take the losses from whole tiles of bounds. List and count the rows that have none left, and add a tile of zeros.

    `losses` begin with one for rows that have no cluster. `spare` has room for a tile of bounds.
    """
    n_listed = 0
    for start in range(0, len(bounds), TILE):
        for lane in range(TILE):
            spare[lane] = losses[labels[start + lane] + 1]
        left = load(bounds, start, TILE) * (1 - margin) - load(spare, 0, TILE)
        store(bounds, start, left)
        n_listed = append_bits(listed, n_listed, start, ~bits(left > 0))
    store(listed, n_listed, zeros(listed, 1, TILE))
    return n_listed


@helper
def search_tile(
    norm: Norm,
    matrix: np.ndarray,
    positions: np.ndarray,
    count: int,
    centers: np.ndarray,
    margin: float,
    panel: np.ndarray,
    labels: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Write the labels and new bounds of the rows at the first `count` of a tile of `positions`."""
    blank = strips(panel, 4)
    pack_strip(matrix, positions, 0, lanes_to_pack(norm, count), panel)
    for lane in range(0, count, blank.width):
        least = runner_up = full_like(strips(panel, 1), np.inf)
        label = full_like(least, 0, np.int32)
        for center in range(0, len(centers), 4):
            which = center + row_numbers(blank)
            costs = pair_costs(norm, blank, panel, lane, centers, minimum(which, len(centers) - 1), ())
            costs = costs if center + 4 <= len(centers) else where(which < len(centers), costs, np.inf)
            least, label, runner_up = keep_least_two(costs, cast(which, np.int32), least, label, runner_up)
        store(labels, lane, label)
        store(bounds, lane, bound_between(norm, least, runner_up, margin))
