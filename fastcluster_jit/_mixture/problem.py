"""The rows of a mixture's fit, in memory."""

import copy
import functools
from typing import Any

import numpy as np

from .._data.points import NO_INDEX, Points
from .._data.validation import required, rows_that_count, validate
from .._data.views import MatrixView
from .._gaussians import moments
from .._gaussians.covariances import CovarianceType
from .._gaussians.model import Gaussians
from .._options import count_weighted, require_enough_rows
from .._runtime.threads import Workers
from .scales import Scales, column_scales
from .steps import MixtureSteps, require_room, require_variance


class MixtureProblem(MixtureSteps):
    """Rows in memory. A partition is a label for each position."""

    points: Points

    def __init__(
        self,
        X: np.ndarray,
        weights: np.ndarray | None,
        kind: CovarianceType,
        most_components: int,
        reg_covar: float | None,
        workers: Workers,
        fill: np.ndarray | None = None,
    ) -> None:
        """With `fill`, a typical row, NaN marks gaps."""
        require_enough_rows(len(X), count_weighted(X, weights), most_components, "n_components")
        require_room(kind, most_components, X.shape[1])
        source = X if fill is None else MatrixView(X, fill=fill)
        given = Points(source, workers, source_weights=None if weights is None else weights / weights.max())
        points, self.safe_scale, blank = validate(given)
        require_variance(self.safe_scale)
        points = required(rows_that_count(points if self.safe_scale == 1 else given, blank)[0])
        require_enough_rows(points.size, points.size, most_components, "n_components")
        self._working_copy: Any = None
        self.total_weight = points.size if weights is None else float(weights.sum() - weights[blank].sum())
        super().__init__(points, kind, reg_covar, points.weights.min(initial=1))

    @functools.cached_property
    def scales(self) -> Scales:
        return column_scales(self.points)

    def on(self, sample: Points) -> MixtureProblem:
        """The same problem, with the same scales, on other rows."""
        problem = copy.copy(self)
        problem.points, problem.scales, problem._working_copy = sample, self.scales, None
        return problem

    def lend_points(self) -> Points:
        """For a start that may make a working copy of its own."""
        self._working_copy = None
        return self.points

    def _totals(self, model: Gaussians, anchors: np.ndarray, partition: np.ndarray | None) -> moments.Totals:
        if self._working_copy is None or self._working_copy.dtype != self.points.dtype:
            points = self.lend_points()
            self._working_copy = moments.SplitRows(points, self.kind) if points.has_gaps else points.copied()
        arguments = model, anchors, NO_INDEX if partition is None else partition
        return (
            self._working_copy.gather(*arguments)
            if self.points.has_gaps
            else moments.gather(self._working_copy, *arguments)
        )
