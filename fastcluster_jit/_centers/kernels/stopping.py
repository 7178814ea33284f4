"""The stopping rule of k-means, which kernels and Python both call."""

import math
from typing import Any

from ..._runtime.helpers import helper


@helper
def movement_of(squared_shifts: Any, scatters: Any, weights: Any, n_columns: int) -> Any:
    """A squared shift over its own cluster's variance, so that outliers elsewhere do not loosen the rule."""
    return squared_shifts / (abs(scatters) / (weights * n_columns) + 1e-6 * squared_shifts + 1e-300)


@helper
def is_small_step(movement: float, tol: float, n_spread: int) -> bool:
    """Clusters of identical rows, such as lone outliers, never move and would thin out the mean."""
    return tol > 0 and movement <= tol * max(n_spread, 1)


@helper
def is_settled(moved_share: float, tol: float) -> bool:
    return moved_share <= math.sqrt(tol)
