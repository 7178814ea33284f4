"""The metrics. Each is one record."""

from typing import NamedTuple

import numpy as np

from .._distances.kernels.norms import Absolute, Norm, Squared
from .rules import CenterRule, means, medians, unit_means

_SLAB = 2**16  # Ctrl-C can act between slabs.


class Metric(NamedTuple):
    norm: Norm  # Kernels minimise and prune with this.
    center_rule: CenterRule  # The centre that minimises the cost.
    unit_rows: bool = False  # Whether rows and centres are scaled to length 1 first.
    cost_factor: float = 1.0  # The metric's cost over the norm's.
    rooted: bool = False  # Whether the metric's distance is the root of its cost, and not the cost itself.

    def costs(self, distances: np.ndarray) -> np.ndarray:
        costs, power = np.empty(len(distances)), self.norm.power if self.rooted else 1
        for start in range(0, len(costs), _SLAB):
            costs[start : start + _SLAB] = distances[start : start + _SLAB].astype(np.float64) ** power
        return costs


METRICS = {
    "euclidean": Metric(Squared(), means, rooted=True),
    "manhattan": Metric(Absolute(), medians),
    # Between unit vectors, one minus the cosine is half the squared distance.
    "cosine": Metric(Squared(), unit_means, unit_rows=True, cost_factor=0.5),
}
