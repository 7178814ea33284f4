"""The metrics. Each is one record."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data.charts import Chart, Columns, Globe
from .._distances.kernels.norms import Absolute, Norm, Observed, Squared
from .._options import choose
from .._runtime.threads import Workers
from .rules import CenterRule, means, medians, unit_means
lazy from .._distances.functions import norm_of_function
lazy from .._distances.kernels.opaque import Opaque

_SLAB = 2**16  # Ctrl-C can act between slabs.


class Metric(NamedTuple):
    norm: Norm  # Kernels minimise and prune with this.
    center_rule: CenterRule  # The centre that minimises the cost, if one is known.
    unit_rows: bool = False  # Whether rows and centres are scaled to length 1 first.
    cost_factor: float = 1.0  # The metric's cost over the norm's.
    rooted: bool = False  # Whether the metric's distance is the root of its cost, and not the cost itself.
    chart: Chart | None = None  # What rows and centres go through first.
    function: Callable[..., Any] | None = None  # A user's, which `for_rows` turns into the norm.

    def costs(self, distances: np.ndarray) -> np.ndarray:
        costs, power = np.empty(len(distances)), self.norm.power if self.rooted else 1
        for start in range(0, len(costs), _SLAB):
            costs[start : start + _SLAB] = distances[start : start + _SLAB].astype(np.float64) ** power
        return costs

    def for_rows(self, n_columns: int, dtype: np.dtype) -> Metric:
        return self if self.function is None else self._replace(norm=norm_of_function(self.function, n_columns, dtype))

    def view(self, X: Any, workers: Workers) -> Any:
        """The rows as the norm sees them."""
        return X if self.chart is None else self.chart.rows(X, workers)

    @property
    def is_curved(self) -> bool:
        return self.chart is not None and not self.chart.is_flat

    @property
    def columns(self) -> Columns:
        return self.chart if isinstance(self.chart, Columns) else Columns()

    def scaled(self, offsets: np.ndarray, scales: np.ndarray) -> Metric:
        if self.is_curved:
            raise ValueError('metric="geographic" measures in kilometres, so scale must be None.')
        return self._replace(chart=replace(self.columns, offsets=offsets, scales=scales))

    def with_gaps(self, fill: np.ndarray) -> Metric:
        """It measures over the observed values. `fill` completes a row that becomes a centre."""
        if self.unit_rows or self.norm.is_opaque:
            raise ValueError(
                "X has gaps, and a direction, a place or a function's distance needs every column. With "
                'missing="ignore", use the Euclidean or the Manhattan metric.'
            )
        return self._replace(norm=Observed(self.norm), chart=replace(self.columns, fill=fill))


METRICS = {
    "euclidean": Metric(Squared(), means, rooted=True),
    "manhattan": Metric(Absolute(), medians),
    # Between unit vectors, one minus the cosine is half the squared distance.
    "cosine": Metric(Squared(), unit_means, unit_rows=True, cost_factor=0.5),
    "geographic": Metric(Squared(), unit_means, unit_rows=True, rooted=True, chart=Globe()),
}


def as_metric(given: Any, allows_function: bool = True) -> Metric:
    """From a name, or from a function of two rows."""
    if callable(given) and allows_function:
        return Metric(Opaque, means, chart=Columns(is_fixed=True), function=given)
    return choose(given, "metric", METRICS)
