"""Lays new centres out in their groups' panels, and finds how far they have moved."""

from typing import NamedTuple

import numpy as np

from ..._distances.kernels.norms import add_term, to_distance
from ..._distances.kernels.tile import pack
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import max_lanes
from ..._simd.lanes import as_float32, as_integer, where
from ..._simd.memory import lane_numbers, load, store, zeros
from .panels import DIGITS, ERROR, PANEL, SCALE, SQUARE
from .yinyang import Groups


@record
class Repack(NamedTuple):
    """A chunk is a group."""

    groups: Groups
    centers: np.ndarray
    words: np.ndarray  # The same, quantised; or no rows.
    digit_bias: int  # What turns a word of digits into one of a panel's.
    exact: np.ndarray  # See `ExactPanels`. In: the old centres.
    quantised: np.ndarray  # See `QuantisedPanels`.
    drift: np.ndarray  # Out: an upper bound for each centre, which allows for rounding and underflow.
    group_drift: np.ndarray  # Out: the most for each group.
    group_errors: np.ndarray  # Out, likewise.

    def replace_exact(self, panel: int, names: np.ndarray, count: int, fresh: np.ndarray) -> float:
        """Returns the greatest drift."""
        values, norm = self.exact[panel], self.groups.norm
        pack(self.centers, names, 0, fresh, 0)
        costs = zeros(values, 1, PANEL)
        real = lane_numbers(costs) < count
        for column in range(len(values)):
            new = load(fresh, (column, 0), PANEL)
            costs = add_term(norm, costs, new, load(values, (column, 0), PANEL))
            store(values, (column, 0), where(real, new, np.inf))
        costs = where(real, costs + np.finfo(values.dtype).tiny * len(values), 0)
        store(fresh, (0, 0), to_distance(norm, costs) * (1 + self.groups.margin))
        for lane in range(count):
            self.drift[names[lane]] = fresh[0, lane]
        return max_lanes(load(fresh, (0, 0), PANEL))

    def replace_rounded(self, panel: int, names: np.ndarray, count: int) -> float:
        """Returns the greatest error."""
        values = self.quantised[panel]
        pack(self.words, names, 0, values, 0)
        for word in range(DIGITS, len(values) if self.digit_bias else 0):
            store(values, (word, 0), load(values, (word, 0), PANEL) ^ self.digit_bias)
        squares = as_float32(load(values, (SQUARE, 0), PANEL))
        store(values, (SQUARE, 0), as_integer(where(lane_numbers(squares) < count, squares, np.inf)))
        store(values, (SCALE, 0), as_integer(as_float32(load(values, (SCALE, 0), PANEL)) * -2))
        return max_lanes(as_float32(load(values, (ERROR, 0), PANEL)))

    def run(self, group: int, scratch: Scratch) -> None:
        fresh, first = empty(scratch, self.exact.shape[1:], self.exact.dtype), group * self.groups.panels_per_group
        drift = error = 0.0
        for panel in range(first, min(first + self.groups.panels_per_group, len(self.exact))):
            names = self.groups.names[panel * PANEL : (panel + 1) * PANEL]
            count = min(PANEL, len(self.centers) - panel * PANEL)
            drift = max(drift, self.replace_exact(panel, names, count, fresh))
            if len(self.words):
                error = max(error, self.replace_rounded(panel, names, count))
        self.group_drift[group], self.group_errors[group] = drift, error
