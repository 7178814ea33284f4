"""Mixtures of rows that are seen only in passes."""

import functools
from typing import Any

import numpy as np

from .._assignment.nearest import nearest
from .._data.arrays import FLOAT64
from .._data.points import NO_INDEX, Points
from .._distances.kernels.norms import squared_norm
from .._gaussians import moments
from .._gaussians.covariances import CovarianceType
from .._gaussians.model import Gaussians
from .._io.blocks import RowBlock
from .._io.passes import Passes, add
from .._seeding.pass_samples import draw_sample
from .problem import MixtureProblem
from .scales import Scales, pass_scales
from .starts import natural_affine
from .steps import MixtureSteps, require_room, require_variance


def _gather(
    points: Points, block: RowBlock, model: Gaussians, anchors: np.ndarray, affine: np.ndarray | None
) -> moments.Totals:
    labels = NO_INDEX
    if affine is not None:
        centers = (model.means - affine[:, 0]) * affine[:, 1]
        labels = nearest(
            points.but(dtype=FLOAT64, affine=affine), squared_norm(points.has_gaps), centers, False, with_costs=False
        )[0]
    if points.has_gaps:
        return moments.SplitRows(points, model.kind).gather(model, anchors, labels)
    return moments.gather(points, model, anchors, labels)


class PassMixtureProblem(MixtureSteps):
    points: Passes

    def __init__(self, passes: Passes, kind: CovarianceType, n_components: int, reg_covar: float | None) -> None:
        require_room(kind, n_components, passes.n_columns)
        ranged, self._safe_scale = passes.in_range()
        require_variance(self._safe_scale)
        (lightest, heaviest), self.total_weight = passes.weight_range, passes.total_weight
        super().__init__(passes.but(dtype=ranged.dtype, weight_unit=heaviest), kind, reg_covar, lightest / heaviest)

    @functools.cached_property
    def scales(self) -> Scales:
        return pass_scales(self.points)

    def _totals(self, model: Gaussians, anchors: np.ndarray, partition: Any) -> moments.Totals:
        """A partition is the affine map under which each row goes to the nearest mean."""
        return self.points.reduce(_gather, add, model, anchors, partition)

    def from_nearest(self, centers: np.ndarray) -> Gaussians:
        return self.from_partition(np.tile([0.0, self._safe_scale], (centers.shape[1], 1)), centers)

    def on_sample(self, n_components: int, rng: np.random.Generator) -> MixtureProblem:
        natural = self.points.but(dtype=FLOAT64, affine=natural_affine(self))
        problem = MixtureProblem(
            *draw_sample(natural, squared_norm(natural.has_gaps), n_components, rng),
            self.kind,
            n_components,
            self._reg_covar,
            self.points.workers,
            natural.fill,
        )
        problem.scales = self.scales
        return problem
