"""One pass of EM over the rows, and the statistics that it gathers."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import FLOAT32, FLOAT64
from .._data.kernels.rows import TILE
from .._data.points import SMALL, Points, ceil_div
from .._runtime.threads import Workers
from .covariances import CovarianceType
from .kernels.moments import Expect, Moments
from .model import Gaussians
lazy from . import gaps

_ROUNDING = {dtype: float(np.finfo(dtype).eps) / 2 for dtype in (FLOAT32, FLOAT64)}
_MOST_SLOTS = 32
_MOST_STEPS_PER_CHUNK = 5 * 10**7


class Statistics(NamedTuple):
    """What the M step sees. A component with no weight has its anchor for a mean, and no spread."""

    log_likelihood: float  # Per unit of weight.
    shares: np.ndarray  # (k,), which sum to 1.
    means: np.ndarray  # (k, d)
    covariances: np.ndarray  # (k, d, d) or (k, d), about the means.
    entropy: float = 0.0  # Of the responsibilities, per unit of weight. Only a variational model asks for it.

    def as_model(self, kind: CovarianceType, workers: Workers) -> Gaussians:
        covariances = kind.constrain(self.covariances, self.shares)
        return Gaussians(kind, self.shares, self.means, covariances, kind.factorise(covariances, workers))

    def scatter(self, offset: np.ndarray) -> np.ndarray:
        return offset[..., :, None] * offset[..., None, :] if self.covariances.ndim == 3 else offset**2

    def split(self, donor: int, column: int, other: int) -> None:
        """Cut a component in two across a column, in place. `other` gets one half."""
        shares, means, covariances = self[1:4]
        direction = covariances[donor, column] * (1 if covariances.ndim == 3 else np.arange(means.shape[1]) == column)
        # The halves of a normal distribution have their means 0.8 deviations out.
        step = 0.8 * direction / math.sqrt(direction[column]) if direction[column] > 0 else 0 * direction
        means[other], means[donor] = means[donor] + step, means[donor] - step
        covariances[other] = covariances[donor] = covariances[donor] - self.scatter(step)
        shares[other] = shares[donor] = (shares[donor] + shares[other]) / 2

    def merge(self, kept: int, freed: int) -> None:
        """Pour one component into another, in place."""
        shares, means, covariances = self[1:4]
        part, gap = shares[freed] / (shares[kept] + shares[freed]), means[freed] - means[kept]
        covariances[kept] += part * (covariances[freed] - covariances[kept] + (1 - part) * self.scatter(gap))
        means[kept] += part * gap
        shares[kept], shares[freed] = shares[kept] + shares[freed], 0


def _new_moments(points: Points, n_components: int, dense: bool, steps: float) -> Moments:
    padded = (points.n_columns + 3) & -4
    slot_size = n_components * padded * (padded if dense else 2)
    affordable = max(2, max(SMALL, points.n_bytes // 8) // (8 * slot_size))
    n_slots = max(1, min(_MOST_SLOTS, affordable, int(steps) // max(200_000, 20 * slot_size), points.n_tiles))
    n_slots = 1 << n_slots.bit_length() - 1  # A power of two divides evenly among most thread counts.
    sums, squares = np.zeros((n_slots, n_components, padded)), np.zeros((n_slots, n_components, padded))
    products = np.zeros((n_slots if dense else 0, n_components, padded, padded))
    return Moments(np.zeros((n_slots, 2)), np.zeros((n_slots, n_components)), sums, squares, products)


class Totals(NamedTuple):
    """Weighted sums about some anchors. Those of different rows add up."""

    objectives: np.ndarray  # The log-likelihood and the entropy.
    total_weight: float
    weights: np.ndarray  # (k,)
    sums: np.ndarray  # (k, d)
    squares: np.ndarray  # (k, d), or (k, d, d) and filled on and above the diagonal.

    def statistics(self, anchors: np.ndarray) -> Statistics:
        inverses = 1 / (self.weights + (self.weights == 0))[:, None]  # Where there is no weight, the sums are 0 too.
        shifts = self.sums * inverses
        if self.squares.ndim == 3:
            columns = np.arange(anchors.shape[1])
            products = np.where(columns[:, None] <= columns, self.squares, self.squares.swapaxes(1, 2))
            covariances = products * inverses[:, :, None] - shifts[:, :, None] * shifts[:, None, :]
        else:
            covariances = self.squares * inverses - shifts * shifts
        shares = self.weights / self.weights.sum()
        log_likelihood, entropy = (total / self.total_weight for total in self.objectives.tolist())
        return Statistics(log_likelihood, shares, anchors + shifts, covariances, entropy)


def gather(points: Points, model: Gaussians, anchors: np.ndarray, labels: np.ndarray) -> Totals:
    """The sums of the model's responsibilities, or of hard `labels` if any. `anchors` have the rows' dtype."""
    (n_components, n_columns), dense, dtype = anchors.shape, model.kind.dense, points.dtype
    steps_per_row = 2 * model.steps_per_row()
    moments = _new_moments(points, n_components, dense, points.size * steps_per_row)
    n_slots = len(moments.weights)
    # A block's rows and responsibilities stay in cache.
    block_tiles = min(max(2**18 // (TILE * (n_components + n_columns) * dtype.itemsize), 4 if dense else 1), 32)
    chunk_tiles = min(ceil_div(points.n_tiles, n_slots), int(_MOST_STEPS_PER_CHUNK / (TILE * steps_per_row)) + 1)
    # Dropping these changes a component's weight by less than a rounding error.
    negligible = np.log(_ROUNDING[dtype] * model.weights + 1e-300).astype(dtype)
    moment_steps = 0.12 + (n_columns / 64 if dense else 0)
    sparse_share = moment_steps * n_columns / ((moment_steps + 0.3) * n_columns + 4)
    mixture = model.for_kernel(dtype)
    task = Expect(
        rows=points.rows,
        weights=points.weights,
        mixture=mixture,
        labels=labels,
        anchors=anchors,
        negligible=negligible,
        sparse_share=sparse_share,
        with_entropy=model.log_weights is not None,
        block_size=TILE * min(block_tiles, chunk_tiles),
        chunk_size=TILE * chunk_tiles,
        moments=moments,
    )
    points.run(task, task.chunk_size, steps_per_row, wave=n_slots)

    squares = moments.products[..., :n_columns, :] if dense else moments.squares
    parts = moments.objectives, moments.weights, moments.sums[..., :n_columns], squares[..., :n_columns]
    objectives, weights, sums, squares = (part[0] if n_slots == 1 else part.sum(axis=0) for part in parts)
    return Totals(objectives, points.total_weight, weights, sums, squares)


class SplitRows:
    """Rows of which some have gaps, ready for many passes."""

    def __init__(self, points: Points, kind: CovarianceType) -> None:
        self.dtype, self._patterns = points.dtype, gaps.Patterns.of(points, kind.dense)
        complete, incomplete, _ = self._patterns
        self._complete = _in_order(points.take(complete)) if len(complete) else None
        self._incomplete = _in_order(points.but(dtype=FLOAT64).take(incomplete)) if len(incomplete) else None

    def gather(self, model: Gaussians, anchors: np.ndarray, labels: np.ndarray) -> Totals:
        (complete, incomplete, most_gaps), parts = self._patterns, list[Any]()
        if self._complete is not None:
            parts.append(gather(self._complete, model, anchors, labels[complete] if len(labels) else labels))
        if self._incomplete is not None:
            own = labels[incomplete] if len(labels) else labels
            parts.append(gaps.sums_with_gaps(self._incomplete, most_gaps, model, anchors, own))
        return Totals(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]


def _in_order(points: Points) -> Points:
    return points.compact() if points.may_copy(points.n_bytes) else points
